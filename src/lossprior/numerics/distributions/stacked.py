"""Several distributions of one number, used as a batch or one at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats, draws_shape
from lossprior.numerics.distributions.univariate import Univariate


class Stacked(Univariate):
    """Entry k is `make(k)`, built when it is first needed. Arguments broadcast against the entries.

    Chances and quantiles come from `together`, if there is such a batch.
    """

    def __init__(
        self, make: Callable[[int], Univariate], count: int, together: Univariate | None = None
    ) -> None:
        self._make, self._together = make, together
        self._entries: list[Univariate | None] = [None] * count

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, index: int) -> Univariate:
        entry = self._entries[index] or self._make(range(len(self))[index])
        self._entries[index] = entry
        return entry.drawn_from(vars(self).get("_source", self))

    def __iter__(self) -> Iterator[Univariate]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<{len(self)} distributions with medians {np.array2string(self.median())}>"

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        """Whether every entry is."""
        return self._together.discrete if self._together else all(e.discrete for e in self)

    def _each(self, method: str, at: Floats) -> Floats:
        if at.ndim and at.shape[-1] not in (1, len(self)):
            raise InputError(
                f"There are {len(self)} entries, but {at.shape[-1]} values. For each value at "
                "every entry, give a column, as in ppf([[0.05], [0.95]])."
            )
        if self._together is not None:
            return getattr(self._together, method)(at)
        at = at + np.zeros(len(self))
        return np.stack([getattr(each, method)(at[..., k]) for k, each in enumerate(self)], -1)

    def _density(self, x: Floats) -> Floats:
        return self._each("pdf", x)

    def _tail(self, x: Floats, upper: bool) -> Floats:
        return self._each("sf" if upper else "cdf", x)

    def _point(self, q: Floats, upper: bool) -> Floats:
        return self._each("isf" if upper else "ppf", q)

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        return super()._draw(draws_shape(shape, (len(self),)), rng)

    def mean(self) -> Any:
        return np.array([each.mean() for each in self])

    def var(self) -> Any:
        return np.array([each.var() for each in self])
