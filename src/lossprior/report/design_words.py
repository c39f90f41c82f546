"""A design's boundary in words, for its report and for the command line."""

from collections.abc import Iterable, Mapping
from typing import Any

ARMS = ("first arm", "second arm")


def stated_in(plan: Any, arm: int, unit: str | None) -> str:
    """Return the name of what an arm's boundary is stated in."""
    kind = "total" if plan.priors[arm].model.discrete else "mean"
    whose = f"{ARMS[arm]}'s " * (len(plan.priors) > 1)
    return whose + kind + " still to come" * any(plan.seen) + f" ({unit})" * bool(unit)


def _run(plan: Any, low: float, high: float) -> str:
    support = plan.priors[0].model.support
    most = support.high * (plan.sizes[0] if support.discrete else 1)
    if low >= high:
        return "none"
    if support.discrete:
        return f"{low + 1:.0f} or more" if high >= most else f"{low + 1:.0f} to {high:.0f}"
    ends = [f"above {low:.6g}"] * (low > support.low) + [f"up to {high:.6g}"] * (high < most)
    return ", ".join(ends) or "any"


def boundary_lines(
    plan: Any, rows: Iterable[Mapping[str, float]], unit: str | None = None
) -> list[list[str]]:
    """Return the headings, and then the cells for each of the rows of `Design.boundary`."""
    headings = [stated_in(plan, arm, unit) for arm in range(1, len(plan.priors))]
    return [
        [*headings, f"{stated_in(plan, 0, unit)} that succeeds"],
        *(
            [*(f"{row['second']:.6g}" for _ in headings), _run(plan, row["above"], row["at_most"])]
            for row in rows
        ),
    ]
