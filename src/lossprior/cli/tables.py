"""Findings as blocks of text."""

from collections.abc import Mapping, Sequence
from typing import Any

from lossprior.cli.printing import aligned
from lossprior.numerics.distributions.support import BINARY
from lossprior.report.digits import figure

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


def groups(by: str, found: Mapping[str, Any]) -> str:
    """Return a line for each group and parameter."""
    lines = [
        [label, name, figure(group["n"]) if group["n"] % 1 else f"{group['n']:.0f}", *_figures(row)]
        for label, group in found.items()
        for name, row in group["parameters"].items()
    ]
    first = next(iter(next(iter(found.values()))["parameters"].values()))
    return aligned([[by, "parameter", "n", *_headings(first)], *lines], n_labels=2)


def quantile_label(probability: float) -> str:
    """Return the name of a quantile's line."""
    return f"{100 * probability:.10g}% quantile"


def survival_label(at: float) -> str:
    """Return the name of the line for a chance of survival."""
    return f"survival at {at:.15g}"


def quantity_label(entry: Mapping[str, Any]) -> str:
    """Return the name of the line for a quantile, a chance of survival or a mean."""
    label = survival_label(entry["at"]) if "at" in entry else "mean outcome"
    label = quantile_label(entry["probability"]) if "probability" in entry else label
    label = f"return level for {entry['period']:.15g}" if "period" in entry else label
    label = f"chance of {entry['outcome']}" if "outcome" in entry else label
    return f"{label} ({entry['row']})" if entry.get("row") else label


def derived(entries: Sequence[Row]) -> str:
    """Return a line for each quantity that was asked for."""
    stating = ("probability", "at", "period", "outcome", "row")
    lines = [(quantity_label(e), {k: v for k, v in e.items() if k not in stating}) for e in entries]
    return labelled("quantity", lines)


def labelled(heading: str, rows: Sequence[tuple[str, Row]]) -> str:
    """Return a line for each label and its distribution."""
    lines = [[label, *_figures(row)] for label, row in rows]
    return aligned([[heading, *_headings(rows[0][1])], *lines]) if rows else ""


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
    keys = ("means", "chances", "quantiles", "survival", "return_levels")
    blocks = [derived([each for key in keys for each in found.get(key, ())])]
    if "predictive" in found and model.support != BINARY:  # There the chance says it all.
        blocks.append(next_observation(found["predictive"], model.discrete))
    return blocks
