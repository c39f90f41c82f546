"""A pandas table that prints its notes."""

from html import escape

import pandas as pd


class NotedFrame(pd.DataFrame):
    """A frame that shows `attrs["notes"]` under itself. What is made from it is a plain frame."""

    def __repr__(self) -> str:
        with pd.option_context("display.max_columns", None, "display.expand_frame_repr", False):
            table = super().__repr__()  # pandas would hide the middle columns, with the answer.
        return "\n".join([table, *self.attrs.get("notes", ())])

    def _repr_html_(self) -> str | None:
        table = super()._repr_html_()
        return table and table + "".join(f"<p>{escape(n)}</p>" for n in self.attrs.get("notes", ()))
