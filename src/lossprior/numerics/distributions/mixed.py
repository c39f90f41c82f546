"""A weighted sum of distributions of one number, or of batches of them."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from lossprior.errors import ConvergenceError
from lossprior.numerics.arrays import Floats, floats, plain
from lossprior.numerics.distributions.univariate import Inverted, Univariate
from lossprior.numerics.optimise.roots import least_integer, rising_root

_NEGLIGIBLE = 1e-12
_TABLE_REACH = 1e-11  # Just short of the parts that are left out.
_FARTHEST = 740.0  # Powers of e; beyond, a float is 0 or infinite.
_TOO_FAR = (
    "This is too far into a tail to compute, since the prior is only just proper at the least c. "
    "Ask for a nearer point, add data, or give c a distribution on larger values."
)


class Searched(Inverted):
    """A distribution whose quantiles are sought from those of a `guide` that resembles it."""

    @property
    @abstractmethod
    def guide(self) -> Univariate:
        """A distribution whose own quantiles are quick."""

    def _quantiles(self, below: Floats, above: Floats) -> Floats:
        (low, high), is_inside = self.support(), (below > 0) & (above > 0)
        ends = np.where(below == 0, low, high)
        below, above = np.where(is_inside, below, 0.5), np.where(is_inside, above, 0.5)
        blunt = self.with_tolerance(float(np.minimum(below, above).min(initial=0.5)))
        is_high = above < 1e-6  # There the mass below has too few digits.

        def excess(x: Floats) -> Floats:
            found = ndtri(blunt._cdf(x).clip(0, 1)) - ndtri(below)
            if is_high.any():
                found = np.where(is_high, ndtri(above) - ndtri(blunt._sf(x).clip(0, 1)), found)
            return found

        start = self.guide._ppf(below.clip(0.01, 0.99))
        if self.discrete:
            found = least_integer(lambda x: excess(x) >= -1e-12, start, np.min(low), np.max(high))
        else:
            found = self._root(excess, start)
        self._check(found, np.minimum(below, above))
        return np.where(is_inside, np.where(np.abs(found) < 1e-300, 0.0, found), ends)

    def unplaced(self, x: Floats) -> Any:
        """Return the mass that may lie on either side of x, since it is too far out to compute."""
        return 0.0

    def _check(self, x: Floats, tails: Floats) -> None:
        if np.any(self.unplaced(x) > 0.01 * tails + 1e-7):
            raise ConvergenceError(_TOO_FAR)

    def cdf(self, x: ArrayLike) -> Any:
        found = super().cdf(x)
        self._check(floats(x), np.minimum(found, 1 - found))
        return found

    def sf(self, x: ArrayLike) -> Any:
        found = super().sf(x)
        self._check(floats(x), np.minimum(found, 1 - found))
        return found

    def _root(self, excess: Callable[[Floats], Floats], start: Floats) -> Floats:
        # A quantile can be many powers of ten from the guide's, so search on a scale like a log's.
        low, high = self.guide.interval(0.5)
        is_positive = (self.support()[0] >= 0) & (start > 0)
        unit = np.where(high > low, high - low, 1.0)
        step = np.where(is_positive, np.minimum(unit / start, 1.0), 1.0) / 4

        def value(y: Floats) -> Floats:
            return np.where(is_positive, np.exp(np.log(start) + y), start + unit * np.sinh(y))

        def bounded(y: Floats) -> Floats:
            inside = excess(value(y).clip(-1e308, 1e308)).clip(-50, 50)
            return np.where(np.abs(y) < _FARTHEST, inside, np.sign(y))

        found = value(rising_root(bounded, np.zeros(np.shape(start)), step, 1e-8))
        if not (np.abs(found) < 1e300).all():
            raise ConvergenceError(_TOO_FAR)
        return np.where(is_positive, np.maximum(found, 1e-305), found)


class Mixed(Searched):
    """A moment is missing if any part lacks it, however small that part's weight is.

    The first `n_nodes` parts may be the nodes of a rule over an open range. A moment is then also
    missing if the outermost of them still add to it.

    Examples
    --------
    >>> import lossprior as lp
    >>> pair = Mixed([lp.from_moments(0, 1), lp.from_moments(4, 1)], np.array([0.5, 0.5]))
    >>> round(pair.median(), 6), round(pair.var(), 6)
    (2.0, 5.0)
    """

    def __init__(self, parts: Sequence[Univariate], weights: Floats, n_nodes: int = 0) -> None:
        self.parts, self.weights, self.discrete = parts, weights, parts[0].discrete
        # Its quantiles are searched for, so inside another integral it is worth a table.
        self.table_reach = max(_TABLE_REACH, *(part.table_reach for part in parts))
        self._ends = [0, n_nodes - 1] if n_nodes else []
        pairs = zip(parts, weights.tolist(), strict=True)
        self._held = [(part, weight) for part, weight in pairs if weight > _NEGLIGIBLE]

    def __repr__(self) -> str:
        return f"<mixture of {len(self.parts)} distributions>"

    @property
    def guide(self) -> Univariate:
        return self.parts[int(self.weights.argmax())]

    def with_tolerance(self, least: float) -> "Mixed":
        parts = [part.with_tolerance(least / weight) for part, weight in self._held]
        return Mixed(parts, np.array([weight for _, weight in self._held]))

    def unplaced(self, x: Floats) -> Any:
        return sum(w * part.unplaced(x) for part, w in self._held if isinstance(part, Searched))

    def _density(self, x: Floats) -> Floats:
        # Far into its own tail a part adds little, so it need only resolve the whole's.
        below = self.with_tolerance(1.0)._cdf(x)
        tails = np.minimum(below, 1 - below)
        least = float(tails[tails > 0].min(initial=1.0))
        return floats(sum(w * part.with_tolerance(least / w)._density(x) for part, w in self._held))

    def _tail(self, x: Floats, upper: bool) -> Floats:
        total = sum(weight * part._tail(x, upper) for part, weight in self._held)
        return floats(total / sum(weight for _, weight in self._held))

    def support(self) -> tuple[Any, Any]:
        lows, highs = zip(*(part.support() for part in self.parts), strict=True)
        return plain(np.min(lows, axis=0)), plain(np.max(highs, axis=0))

    def _moment(self, values: list[Any], scale: Any = 0.0) -> Any:
        terms = (np.transpose(values) * self.weights).T
        is_settled = np.abs(terms[self._ends]).sum(0) <= 1e-3 * (np.abs(terms).sum(0) + scale)
        return plain(np.where(is_settled, terms.sum(0), np.nan))

    def mean(self) -> Any:
        spread = np.subtract(*self.guide.interval(0.5)[::-1]) if self._ends else 0.0
        return self._moment([part.mean() for part in self.parts], spread)

    @np.errstate(all="ignore")
    def var(self) -> Any:
        mean = self.mean()
        return self._moment([part.var() + (part.mean() - mean) ** 2 for part in self.parts])

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        weights = np.array([weight for _, weight in self._held])
        draws = self._held[0][0]._draw(shape, rng)
        chosen = rng.choice(len(weights), np.shape(draws), p=weights / weights.sum())
        for place, (part, _) in enumerate(self._held[1:], 1):
            if np.any(chosen == place):
                draws = np.where(chosen == place, part._draw(shape, rng), draws)
        return draws
