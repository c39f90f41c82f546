"""Summaries as tables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from lossprior.numerics.noted_frame import NotedFrame
from lossprior.report.display import Summary, quantile_headings


def noted_table(
    rows: Sequence[Mapping[str, Any]],
    notes: Iterable[str],
    labels: Sequence[str] | None = None,
    heading: str | None = None,
) -> pd.DataFrame:
    """Return rows with the same keys as a table, indexed by `labels` if there are any."""
    table = NotedFrame(
        [list(row.values()) for row in rows],
        index=None if labels is None else pd.Index(labels, name=heading),
        columns=list(rows[0]),
    )
    table.attrs["notes"] = list(notes)
    return table


def summary_table(summary: Summary) -> pd.DataFrame:
    """Return a row for each parameter."""
    rows = list(summary.rows.values())
    table = NotedFrame(
        np.array([list(row.values()) for row in rows], dtype=float),
        index=pd.Index(list(summary.rows), dtype=str, name="parameter"),
        columns=_headings(*rows[0]).view(),
        copy=False,
    )
    table.attrs["notes"] = list(summary.notes)
    return table


@lru_cache(maxsize=16)
def _headings(*names: str) -> pd.Index:
    """Return an index of text, which costs pandas as much as a small fit's method does."""
    return pd.Index(names)


def effects_table(effects: Callable[[list[float]], dict[str, Any]], level: float) -> pd.DataFrame:
    """Return a row for each group and term, from a hierarchy's columns at some probabilities."""
    levels = quantile_headings(level)
    found = effects(list(levels.values()))
    index = pd.Index(found["group"], name="group")
    table = NotedFrame(found["numbers"], index=index, columns=[*levels, "mean", "sd"])
    if table["sd"].isna().any():
        table.attrs["notes"] = ["A mean or sd is missing where the tail is too heavy for it."]
    table["grouping"], table["term"] = found["grouping"], found["term"]
    return table
