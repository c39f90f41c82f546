"""Weighted rows, each exact or censored: the form of observed data and of a belief's atoms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lossprior.beliefs.scipy_private import censored_parts
from lossprior.numerics.arrays import Floats, Mask, floats

MASKED = -1
ANY_AGE = 1e100  # A unit that never fails is still running at this age.


@dataclass(frozen=True, eq=False)
class Records:
    """Rows with positive weights.

    Row i is exactly `low[i]` where that equals `high[i]`, and otherwise is known only to lie in
    (`low[i]`, `high[i]`]; either end may be infinite. `truncation`, of shape (2, n), says that the
    row could only have been seen in (`window[0, i]`, `window[1, i]`], which is truncation.
    `causes` has the place of each failure's cause among competing ones, or `MASKED`.
    """

    low: Floats
    high: Floats
    weights: Floats
    truncation: Floats | None = None
    causes: Floats | None = None

    @classmethod
    def exactly(cls, values: ArrayLike = (), weights: ArrayLike = 1.0) -> Self:
        """Return uncensored rows; with no arguments, none."""
        array = floats(values)
        return cls(array, array, np.full(array.shape, weights, dtype=np.float64))

    @classmethod
    def from_censored_data(cls, data: Any) -> Self:
        """Return the rows of a `scipy.stats.CensoredData`."""
        exact, left, right, interval = censored_parts(data)
        low = np.concatenate([exact, np.full(len(left), -np.inf), right, interval[:, 0]])
        high = np.concatenate([exact, left, np.full(len(right), np.inf), interval[:, 1]])
        return cls(floats(low), floats(high), np.ones(len(low)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the rows of all the parts, in order."""
        filled = [part for part in parts if len(part)]
        if len(filled) < 2:
            return filled[0] if filled else cls.exactly()
        truncated = any(part.truncation is not None for part in filled)
        has_causes = any(part.causes is not None for part in filled)
        return cls(
            np.concatenate([part.low for part in filled]),
            np.concatenate([part.high for part in filled]),
            np.concatenate([part.weights for part in filled]),
            np.hstack([part.window_or_line() for part in filled]) if truncated else None,
            np.concatenate([part.causes_or_masked() for part in filled]) if has_causes else None,
        )

    def window_or_line(self) -> Floats:
        return (
            np.tile([[-np.inf], [np.inf]], len(self))
            if self.truncation is None
            else self.truncation
        )

    def causes_or_masked(self) -> Floats:
        return np.full(len(self), float(MASKED)) if self.causes is None else self.causes

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, rows: Any) -> Self:
        truncation = None if self.truncation is None else self.truncation[:, rows]
        causes = None if self.causes is None else self.causes[rows]
        return type(self)(self.low[rows], self.high[rows], self.weights[rows], truncation, causes)

    @cached_property
    def is_exact(self) -> Mask:
        """Which rows are not censored."""
        exact: Mask = self.low == self.high
        return exact

    @cached_property
    def total(self) -> float:
        """The sum of the weights."""
        return float(self.weights.sum())

    @property
    def censored_weight(self) -> float:
        """The sum of the censored rows' weights."""
        return float(self.weights @ ~self.is_exact)

    def scaled(self, factor: ArrayLike) -> Self:
        """Return the same rows with their weights multiplied by `factor`."""
        return replace(self, weights=self.weights * floats(factor))
