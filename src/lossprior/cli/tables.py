"""Findings as blocks of text."""

from collections.abc import Mapping, Sequence
from typing import Any

from lossprior.cli.printing import aligned, figure

Row = Mapping[str, float]


def _headings(row: Row) -> list[str]:
    _, low, high, *others = row
    return ["median", f"{low[1:]}%", f"{high[1:]}%", *others]


def _figures(row: Row) -> list[str]:
    _, low, high, *_ = row.values()
    return [figure(value, high - low) for value in row.values()]


def description(facts: Mapping[str, str]) -> str:
    """Return the lines that say what was fitted."""
    return aligned(facts.items(), n_labels=2)


def parameters(stages: Mapping[str, Mapping[str, Row] | None], ratios: Sequence[str] = ()) -> str:
    """Return a line for each parameter at each stage, such as prior and posterior, that has one."""
    shown = {stage: rows for stage, rows in stages.items() if rows}
    if not shown:
        return ""
    last = list(shown.values())[-1]
    lines = [
        [(f"exp({name})" if name in ratios else name) * (i == 0), stage, *_figures(rows[name])]
        for name in last
        for i, (stage, rows) in enumerate(shown.items())
    ]
    return aligned([["parameter", "", *_headings(next(iter(last.values())))], *lines], n_labels=2)


def derived(quantiles: Sequence[Row], survival: Sequence[Row]) -> str:
    """Return a line for each quantile and each chance of survival that was asked for."""
    labelled = [(f"{100 * row['probability']:.10g}% quantile", row) for row in quantiles]
    labelled += [(f"survival at {row['at']:.15g}", row) for row in survival]
    rows = [(label, dict(list(row.items())[1:])) for label, row in labelled]
    if not rows:
        return ""
    lines = [[label, *_figures(row)] for label, row in rows]
    return aligned([["quantity", *_headings(rows[0][1])], *lines])


def next_observation(rows: Sequence[Mapping[str, Any]], is_count: bool) -> str:
    """Return the belief's quantiles above the predictive's."""
    lines = [["next observation", *(f"{100 * row['probability']:.10g}%" for row in rows)]]
    for source in ("belief", "predictive"):
        values = [row[source] for row in rows]
        if values[0] is not None:
            spread = values[-1] - values[0]
            lines.append(
                [source, *(f"{v:.15g}" if is_count else figure(v, spread) for v in values)]
            )
    return aligned(lines)


def predictions(found: Mapping[str, Any], model: Any) -> list[str]:
    """Return the blocks for `findings.predictions`."""
    if "predictive" not in found:
        return []
    return [
        derived(found["quantiles"], found["survival"]),
        next_observation(found["predictive"], model.discrete),
    ]
