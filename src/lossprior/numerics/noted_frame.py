"""A pandas table that prints its notes."""

from html import escape

import pandas as pd


class NotedFrame(pd.DataFrame):
    """A frame that shows `attrs["notes"]` under itself. What is made from it is a plain frame."""

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *self.attrs.get("notes", ())])

    def _repr_html_(self) -> str | None:
        table = super()._repr_html_()
        return table and table + "".join(f"<p>{escape(n)}</p>" for n in self.attrs.get("notes", ()))
