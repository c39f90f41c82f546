"""A summary as a pandas table that prints its notes."""

from html import escape

import pandas as pd

from lossprior.report.display import Summary


class NotedFrame(pd.DataFrame):
    """A frame that shows `attrs["notes"]` under itself. What is made from it is a plain frame."""

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *self.attrs.get("notes", ())])

    def _repr_html_(self) -> str | None:
        table = super()._repr_html_()
        return table and table + "".join(f"<p>{escape(n)}</p>" for n in self.attrs.get("notes", ()))


def summary_table(summary: Summary) -> pd.DataFrame:
    """Return a row for each parameter."""
    rows = list(summary.rows.values())
    table = NotedFrame(
        [list(row.values()) for row in rows],
        index=pd.Index(list(summary.rows), name="parameter"),
        columns=list(rows[0]),
    )
    table.attrs["notes"] = list(summary.notes)
    return table
