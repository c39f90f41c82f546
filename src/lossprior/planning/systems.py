"""The life of a system whose components fail independently.

References
----------
Barlow and Heidtmann (1984). Computing k-out-of-n system reliability. IEEE Transactions on
Reliability 33(4), 322-323.
"""

from itertools import pairwise
from math import inf
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from lossprior.catalogue.member import Lifetime
from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats, floats, plain
from lossprior.numerics.distributions.univariate import Inverted
from lossprior.numerics.optimise.roots import root_between

_LEVELS = expit([-16, -8, -3.5, -1, 1, 3.5, 8, 16, 30])
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(5)
_MOST_PIECES = 40
_NEGLIGIBLE, _N_FURTHER, _STRIDE = (
    1e-8,
    12,
    4.0,
)  # Of a moment; further pieces, and their log width.
_quietly = np.errstate(all="ignore")


class System(Inverted, Lifetime):
    """It works while at least `k` of the `components` do. Each may hold an array of members."""

    def __init__(self, k: int, components: tuple[Any, ...]) -> None:
        self.k, self.components = k, components

    def __repr__(self) -> str:
        return f"<life of a {self.k}-of-{len(self.components)} system>"

    def _working(
        self, x: Floats, with_density: bool = False, is_fine: bool = True
    ) -> tuple[list[Any], Any]:
        """Return the chance that 0, 1, ... and `k` or more work, and the life's density.

        Unless it `is_fine`, a small chance of failure is good only absolutely.
        """
        chances: list[Any] = [1.0] + [0.0] * self.k
        rates: list[Any] = [0.0] * (self.k + 1)  # With one more that is failing at x.
        for each in self.components:
            works = each.sf(x)
            fails = each.cdf(x) if is_fine else 1 - works
            if with_density:
                density = each.pdf(x)
                rates = [
                    a + density * b
                    for a, b in zip(_added(rates, works, fails), chances, strict=True)
                ]
            chances = _added(chances, works, fails)
        return chances, rates[-2]

    def _tail(self, x: Floats, upper: bool) -> Floats:
        *fewer, enough = self._working(x)[0]
        return floats(enough if upper else sum(fewer))

    def _density(self, x: Floats) -> Floats:
        return floats(self._working(x, True)[1])

    @_quietly
    def logsf(self, x: ArrayLike) -> Any:
        return plain(np.log(self.sf(x)))

    def _quantiles(self, below: Floats, above: Floats) -> Floats:
        # It fails no sooner than the first component, and no later than the last.
        count, is_low = len(self.components), below < above
        firsts = np.broadcast_arrays(*(each.ppf(below / count) for each in self.components))
        lasts = np.broadcast_arrays(*(each.isf(above / count) for each in self.components))
        is_positive = np.min(firsts) >= 0
        inward, outward = (np.log, np.exp) if is_positive else (np.arcsinh, np.sinh)
        ends = inward(np.min(firsts, 0)).clip(-700, 700), inward(np.max(lasts, 0)).clip(-700, 700)

        def excess(y: Floats) -> Floats:
            *fewer, enough = self._working(outward(y))[0]
            ratios = np.where(is_low, sum(fewer) / below, above / enough)
            return np.log(ratios)

        values = excess(ends[0]), excess(ends[1])
        found = outward(root_between(excess, ends, values, 1e-8 * (ends[1] - ends[0])))
        found = np.where(
            values[0] >= 0, np.min(firsts, 0), np.where(values[1] <= 0, np.max(lasts, 0), found)
        )
        if ((below == 0) | (above == 0)).any():
            found = np.where(below == 0, np.sort(firsts, 0)[-self.k], found)
            found = np.where(above == 0, np.sort(lasts, 0)[-self.k], found)
        return found

    @_quietly
    def _moment(self, power: int, about: Any, own: list[Any]) -> Any:
        """Return E (X - about)^power by parts, between the components' own quantiles.

        Its upper tail can only make it infinite if `k` components lack their `own` moment.
        """
        n_endless = sum(~np.isfinite(each) * 1 for each in own)
        marks = [each.ppf(level) for level in _LEVELS for each in self.components]
        edges = np.sort(np.broadcast_arrays(*marks), axis=0)
        edges = edges[np.unique(np.linspace(0, len(marks) - 1, _MOST_PIECES).astype(int))]
        is_positive = edges.min() >= 0
        ends = np.log(edges).clip(-300, 300) if is_positive else edges

        def integrand(y: Floats) -> Floats:
            x = np.exp(y) if is_positive else y
            slope = power * (x - about) ** (power - 1) * (x if is_positive else 1)
            survival = self._working(x, is_fine=False)[0][-1]
            return np.where(survival > 0, slope * survival, 0)

        def piece(low: Floats, high: Floats) -> Floats:
            values = [integrand(low + (high - low) * (1 + node) / 2) for node in _NODES]
            return np.tensordot(_WEIGHTS, values, 1) * (high - low) / 2

        total = ((np.exp(ends[0]) if is_positive else ends[0]) - about) ** power
        total = total + sum(piece(*pair) for pair in pairwise(ends))
        if not is_positive:  # Enough lives that may end far below 0 take the system with them.
            pairs = zip(own, self.components, strict=True)
            n_early = sum(~np.isfinite(moment) & (each.ppf(0) == -inf) for moment, each in pairs)
            total = np.where(n_early > len(own) - self.k, (-1) ** power * inf, total)
            return plain(np.where(n_endless >= self.k, inf, total))
        # A long tail is followed further, and from there on is a power of x, so exponential in y.
        y = ends[-1]
        for _ in range(_N_FURTHER):
            if np.all((integrand(y) < _NEGLIGIBLE * total) & (n_endless < self.k)):
                return plain(total)
            total, y = total + piece(y, y + _STRIDE), y + _STRIDE
        height = integrand(y)
        decay = np.log(integrand(y - 1) / height)
        rest = np.where(decay > 1e-6, height / decay, np.where(height == 0, 0, inf))
        return plain(total + rest)

    def mean(self) -> Any:
        """Return the mean time to failure, which may be infinite."""
        return self._moment(1, 0.0, [each.mean() for each in self.components])

    def var(self) -> Any:
        mean, own = self.mean(), [each.var() for each in self.components]
        return plain(np.where(np.isinf(mean), inf, self._moment(2, mean, own)))


def _added(chances: list[Any], works: Any, fails: Any) -> list[Any]:
    """Return the chances of each count after one more component; the last stands for any more."""
    stay = [*(each * fails for each in chances[:-1]), chances[-1]]
    return [stay[0], *(a + b * works for a, b in zip(stay[1:], chances[:-1], strict=True))]


def k_of_n(k: int, *components: Any) -> System:
    """Return the life of a system that works while at least `k` of its components do.

    A component is an `f` inside `derive`, any continuous distribution, or another system. The
    result has SciPy's method names, and `hazard` and `rmst`.

    Examples
    --------
    >>> import lossprior as lp
    >>> engine = lp.family("exponential").at(rate=1)
    >>> round(k_of_n(2, engine, engine, engine).mean(), 6)
    0.833333
    """
    for each in components:
        if not all(hasattr(each, name) for name in ("sf", "isf", "pdf")) or getattr(
            each, "discrete", False
        ):
            raise InputError(
                "A component is a continuous life, as in lp.joint(a, b).derive(lambda fa, fb: "
                f"lp.series(fa, fb).sf(100)), but got {type(each).__name__}."
            )
    if not (isinstance(k, Integral) and 1 <= k <= len(components)):
        raise InputError(
            f"k is a whole number from 1 to the {len(components)} components, not {k!r:.60}."
        )
    return System(int(k), components)


def series(*components: Any) -> System:
    """Return the life of a system that fails with its first component; see `k_of_n`."""
    return k_of_n(len(components), *components)


def parallel(*components: Any) -> System:
    """Return the life of a system that fails with its last component; see `k_of_n`."""
    return k_of_n(1, *components)
