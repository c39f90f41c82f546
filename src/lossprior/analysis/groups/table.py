"""A user's table cut into groups, with the keywords that say how to read it."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from lossprior.analysis.groups.samples import Samples
from lossprior.beliefs.records import Records
from lossprior.errors import InputError, collected, warn
from lossprior.messages import Place
from lossprior.models.columns import check_aligned, column_of, converted
from lossprior.models.observed import DataOptions, Outcome, observe, report_missing
from lossprior.models.regression.frames import as_frame, missing_rows

if TYPE_CHECKING:
    import pandas as pd

MAX_GROUPS = 5_000_000
_BY_ROW = ("censored", "event", "weights")


@dataclass(frozen=True, eq=False)
class Part:
    """Some rows of a table. `places` has their positions in the whole of it."""

    frame: "pd.DataFrame"
    options: DataOptions
    places: Any

    def __getitem__(self, rows: Any) -> Self:
        def taken(values: Any) -> Any:
            return values[rows] if isinstance(values, np.ndarray) and values.ndim else values

        options = _mapped(self.options, lambda _, values: taken(values))
        return type(self)(self.frame.iloc[rows], options, self.places[rows])

    def in_whole(self, place: Place) -> Place:
        """Return a position among these rows as one in the whole table."""
        is_position = place.word == "position" and max(place.at) < len(self.places)
        return Place(place.word, self.places[place.at].tolist()) if is_position else place


def _mapped(options: DataOptions, change: Any) -> DataOptions:
    """Return the options with `change(role, value)` for each that may hold a value a row."""
    ends = options.truncated
    if isinstance(ends, tuple | list):
        ends = tuple(change("truncated", each) for each in ends)
    changed = {role: change(role, getattr(options, role)) for role in _BY_ROW}
    return replace(options, truncated=ends, **changed)


class GroupedTable:
    """`labels` has a row for each group, in order. The grouping columns are no part of the data."""

    def __init__(self, data: Any, by: Any, options: DataOptions) -> None:
        import pandas as pd

        frame, names = as_frame(data), by if isinstance(by, list) else [by]
        if not names or not all(map(np.isscalar, names)) or len(set(names)) < len(names):
            raise InputError(f"by is a column's name, or a list of different ones, not {by!r:.60}.")
        for name in names:
            column_of(frame, name, "by")
        if not len(frame):
            raise InputError("The table has no rows, so there are no groups.")
        report_missing(missing := missing_rows(frame, names), frame)
        owners = frame.groupby(names, observed=True, dropna=False).ngroup().to_numpy()
        self._order = np.flatnonzero(~missing)[owners[~missing].argsort(kind="stable")]
        self._edges = np.flatnonzero(np.diff(owners[self._order], prepend=-1, append=-1))
        if len(self) > MAX_GROUPS:
            raise InputError(
                f"There are {len(self):,} groups, and the most is {MAX_GROUPS:,}. Split the table."
            )
        self.labels = frame[names].iloc[self._order[self._edges[:-1]]].reset_index(drop=True)

        def as_rows(role: str, values: Any) -> Any:
            if not np.ndim(values):
                return values
            check_aligned({"The data": frame, role: values})
            if len(values) != len(frame):
                raise InputError(
                    f"{role} has {len(values)} values, but the data have {len(frame)} rows."
                )
            return np.asanyarray(
                converted(values), object if isinstance(values, list | tuple) else None
            )

        for name in options.variables(frame):  # One group may lack a label that an event names.
            if pd.api.types.infer_dtype(column_of(frame, name)) == "string":
                frame = frame.astype({name: "category"})
        options = _mapped(options, as_rows)
        self.whole = Part(frame.drop(columns=names), options, np.arange(len(frame)))

    def __len__(self) -> int:
        return len(self._edges) - 1

    def part(self, start: int, stop: int | None = None) -> Part:
        """Return the rows of one group, or of a run of them."""
        return self.whole[self._order[self._edges[start] : self._edges[stop or start + 1]]]

    def samples(self, outcome: Outcome) -> Samples:
        """Return each group's checked rows; a group has none if any of its rows is refused."""
        owners = np.repeat(np.arange(len(self)), np.diff(self._edges))
        parts, kept, runs = [], [owners[:0]], [(0, len(self))]
        dropped = np.zeros(len(self.whole.places), dtype=bool)
        while runs:
            start, stop = runs.pop()
            part = self.part(start, stop)
            try:
                with collected() as messages:
                    observed = observe(part.frame, outcome, part.options)
            except InputError:
                if stop - start > 1:
                    runs += [((start + stop) // 2, stop), (start, (start + stop) // 2)]
                continue
            parts.append(observed.records)
            kept.append(owners[self._edges[start] : self._edges[stop]][observed.kept])
            dropped[part.places] = observed.missing
            for message in messages[: len(messages) - bool(observed.n_dropped)]:
                warn(message)
        report_missing(dropped, self.whole.frame)
        return Samples.gathered(Records.joined(parts), np.concatenate(kept), len(self))
