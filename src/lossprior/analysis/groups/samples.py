"""The rows of many groups, kept end to end."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from lossprior.beliefs.records import Records
from lossprior.models.sums import merged
from lossprior.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class Samples:
    """Distinct rows, sorted by group and then by value. `owners` has each row's group."""

    records: Records
    owners: Any
    count: int

    @classmethod
    def gathered(cls, records: Records, owners: Any, count: int) -> Self:
        """Return rows that come in any order, with a group's equal rows merged."""
        if not len(records):
            return cls(records, owners, count)
        truncation = [] if records.truncation is None else list(records.truncation)
        keys, weights = merged([owners, records.low, records.high, *truncation], records.weights)
        owners, low, high, *truncation = keys
        return cls(
            Records(low, high, weights, np.array(truncation) if truncation else None), owners, count
        )

    @cached_property
    def sizes(self) -> Any:
        """The number of distinct rows in each group."""
        return np.bincount(self.owners, minlength=self.count)

    @cached_property
    def starts(self) -> Any:
        """The position of each group's first row."""
        return self.sizes.cumsum() - self.sizes

    def total(self, values: Any) -> Floats:
        """Return each group's sum of a value for each row."""
        return np.bincount(self.owners, values, self.count).astype(np.float64)

    def __getitem__(self, group: int) -> Records:
        return self.records[self.starts[group] : self.starts[group] + self.sizes[group]]

    def some(self, groups: Any) -> Self:
        """Return these groups alone, numbered afresh."""
        sizes = self.sizes[groups]
        owners = np.repeat(np.arange(len(groups)), sizes)
        rows = np.arange(len(owners)) + (self.starts[groups] - sizes.cumsum() + sizes)[owners]
        return replace(self, records=self.records[rows], owners=owners, count=len(groups))

    def padded(self, rows: Any) -> tuple[Any, Any]:
        """Return some rows as a table with a line for each group, and which cells are real.

        The cells are positions in `rows`. A short line repeats a row, its own if it has one.
        """
        sizes = np.bincount(self.owners[rows], minlength=self.count)[:, None]
        places, starts = np.arange(sizes.max()), sizes.cumsum(0) - sizes
        return np.minimum(starts + np.where(places < sizes, places, 0), len(rows) - 1), (
            places < sizes
        )
