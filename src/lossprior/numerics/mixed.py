"""A weighted sum of distributions of one number, or of batches of them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lossprior.numerics.arrays import Floats, floats, plain
from lossprior.numerics.roots import root_between
from lossprior.numerics.univariate import Univariate

_NEGLIGIBLE = 1e-12


class Mixed(Univariate):
    """A moment is missing if any part lacks it, however small that part's weight is.

    Examples
    --------
    >>> import lossprior as lp
    >>> pair = Mixed([lp.from_moments(0, 1), lp.from_moments(4, 1)], np.array([0.5, 0.5]))
    >>> round(pair.median(), 6), round(pair.var(), 6)
    (2.0, 5.0)
    """

    def __init__(self, parts: Sequence[Univariate], weights: Floats) -> None:
        self.parts, self.weights, self.discrete = parts, weights, parts[0].discrete
        pairs = zip(parts, weights.tolist(), strict=True)
        self._held = [(part, weight) for part, weight in pairs if weight > _NEGLIGIBLE]

    def __repr__(self) -> str:
        return f"<mixture of {len(self.parts)} distributions>"

    def _average(self, of: Callable[[Univariate], Floats]) -> Floats:
        total = sum(weight * of(part) for part, weight in self._held)
        return floats(total / sum(weight for _, weight in self._held))

    def _density(self, x: Floats) -> Floats:
        return self._average(lambda part: part._density(x))

    def _cdf(self, x: Floats) -> Floats:
        return self._average(lambda part: part._cdf(x))

    def _sf(self, x: Floats) -> Floats:
        return self._average(lambda part: part._sf(x))

    def _ppf(self, q: Floats) -> Floats:
        return self._quantiles(lambda x: self._cdf(x) - q, [p._ppf(q) for p, _ in self._held])

    def _isf(self, q: Floats) -> Floats:
        return self._quantiles(lambda x: q - self._sf(x), [p._isf(q) for p, _ in self._held])

    @np.errstate(all="ignore")
    def _quantiles(self, excess: Callable[[Floats], Floats], own: list[Floats]) -> Floats:
        """Return where `excess` reaches 0, which is somewhere among the parts' `own` quantiles."""
        low, high = np.min(own, axis=0), np.max(own, axis=0)
        is_sought = low < high
        if not is_sought.any():
            return floats(low)
        if self.discrete:
            low, high = low - 1, np.minimum(high, 2.0**53)
            while (high - low > 1).any():
                middle = np.floor((low + high + 1) / 2)
                reached = excess(middle) >= -1e-13
                low, high = np.where(reached, low, middle), np.where(reached, middle, high)
            return np.where(is_sought, high, own[0])
        # A light part's quantile can be many powers of ten away, so search on a scale like a log's.
        centre = np.nan_to_num(own[int(np.argmax([weight for _, weight in self._held]))])
        gaps = np.abs(own - centre)
        unit = np.where(gaps > 0, gaps, np.inf).min(0)
        unit = np.where(np.isfinite(unit), unit, 1.0)
        is_positive = low > 0

        def value(y: Floats) -> Floats:
            return np.where(is_positive, centre * np.exp(y), centre + unit * np.sinh(y))

        def scaled(x: Floats) -> Floats:
            y = np.where(is_positive, np.log(x / centre), np.arcsinh((x - centre) / unit))
            return np.where(is_sought, y.clip(-600, 600), 0.0)

        ends = scaled(low), scaled(high)
        values = (
            np.minimum(excess(value(ends[0])), -1e-300),
            np.maximum(excess(value(ends[1])), 1e-300),
        )
        tolerance = 1e-9 * np.minimum(ends[1] - ends[0], 1)
        found = value(root_between(lambda y: excess(value(y)), ends, values, tolerance))
        return np.where(is_sought, found, low)

    def support(self) -> tuple[Any, Any]:
        lows, highs = zip(*(part.support() for part in self.parts), strict=True)
        return plain(np.min(lows, axis=0)), plain(np.max(highs, axis=0))

    def mean(self) -> Any:
        return plain(np.tensordot(self.weights, [part.mean() for part in self.parts], 1))

    @np.errstate(all="ignore")
    def var(self) -> Any:
        mean = self.mean()
        squares = [part.var() + (part.mean() - mean) ** 2 for part in self.parts]
        return plain(np.tensordot(self.weights, squares, 1))

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        weights = np.array([weight for _, weight in self._held])
        draws = self._held[0][0]._draw(shape, rng)
        chosen = rng.choice(len(weights), np.shape(draws), p=weights / weights.sum())
        for place, (part, _) in enumerate(self._held[1:], 1):
            if np.any(chosen == place):
                draws = np.where(chosen == place, part._draw(shape, rng), draws)
        return draws
