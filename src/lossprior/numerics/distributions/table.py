"""A costly continuous distribution, interpolated for use inside another integral."""

from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.distributions.transformed import Affine, Reciprocal, scores_of
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.interpolation.monotone import RisingCurve
from lossprior.symbolic.domains import Domain

_RUNGS = np.concatenate([np.arange(0.25, 3, 0.25), 3 * 1.25 ** np.arange(25)])
_MOST_KNOTS = 3000


def quick(part: Univariate) -> Univariate:
    """Return the distribution in a form that is cheap to evaluate many times."""
    if isinstance(part, Affine):
        return Affine(quick(part.base), part.scale, part.shift)
    if isinstance(part, Reciprocal):
        return Reciprocal(quick(part.base))
    if not part.table_reach or part.discrete:
        return part
    return vars(part).setdefault("_table", _Table(part.with_tolerance(part.table_reach)))


def _interpolated(scores: Floats, places: Floats) -> RisingCurve:
    from scipy.interpolate import CubicSpline

    rising = np.isfinite(scores)
    scores, places = scores[rising], places[rising]
    rising = scores > np.append(-np.inf, np.maximum.accumulate(scores)[:-1] + 1e-12)
    scores, places = scores[rising], places[rising]
    rates = CubicSpline(places, scores)(places, 1)
    return RisingCurve(scores, places, 1 / np.maximum(rates, 1e-300))


class _Table(Univariate):
    """A curve from the normal score to a place: asinh of the scaled coordinate on the support."""

    def __init__(self, exact: Univariate) -> None:
        self.exact = exact

    @cached_property
    def _domain(self) -> Domain:
        return Domain(*np.ravel(self.exact.support()).tolist())

    @cached_property
    @np.errstate(all="ignore")
    def _centre_and_unit(self) -> tuple[float, float]:
        ends = self._domain.low, self._domain.high  # A quartile may have rounded to one of these.
        inside = self.exact._ppf(floats([0.25, 0.75])).clip(*np.nextafter(ends, ends[::-1]))
        quartiles = self._domain.coordinate(inside)
        return float(quartiles.mean()), float(np.ptp(quartiles)) or 1.0

    def _value(self, places: Floats) -> Floats:
        centre, unit = self._centre_and_unit
        return self._domain.value(centre + unit * np.sinh(places))

    def _place(self, x: Floats) -> Floats:
        centre, unit = self._centre_and_unit
        u = self._domain.coordinate(np.clip(x, self._domain.low, self._domain.high))
        return np.arcsinh((u - centre) / unit)

    def _ladder(self) -> tuple[Floats, Floats]:
        """Return rising places, and their scores, out to where each tail is past the reach."""
        places, scores = [], []
        for side in (-1, 1):
            for rungs in np.array_split(side * _RUNGS - 0.125 * side, len(_RUNGS) // 3):
                places.append(rungs)
                scores.append(scores_of(self.exact, self._value(rungs)))
                if not side * scores[-1][-1] < -ndtri(self.exact.table_reach):
                    break
        order = np.concatenate(places).argsort()
        return np.concatenate(places)[order], np.concatenate(scores)[order]

    @cached_property
    @np.errstate(all="ignore")
    def _curve(self) -> RisingCurve:
        reach, (places, scores) = self.exact.table_reach, self._ladder()
        rough = np.ones(len(places) - 1, dtype=bool)
        while True:
            curve, tails = _interpolated(scores, places), ndtr(-np.abs(scores))
            rough &= (np.maximum(tails[:-1], tails[1:]) > reach) & (np.diff(places) > 1e-11)
            if not rough.any() or len(places) > _MOST_KNOTS:
                return curve
            middles = ((places[:-1] + places[1:]) / 2)[rough]
            x = self._value(middles)
            found, guessed = scores_of(self.exact, x), curve.inverse(middles)
            # Close to an end, neighbouring floats are far apart in place.
            blur = np.abs(self._place(x + 4 * np.spacing(x)) - self._place(x))
            gaps = np.abs(ndtr(found) - ndtr(guessed)) - blur
            missed = (gaps > reach) & ((gaps > 2e-7) | (np.abs(found - guessed) > 1e-3))
            order = np.argsort(np.append(places, middles))
            places, scores = np.append(places, middles)[order], np.append(scores, found)[order]
            beside = np.append(np.zeros(len(order) - len(middles), dtype=bool), missed)[order]
            rough = beside[:-1] | beside[1:]

    @np.errstate(all="ignore")
    def _score(self, x: Floats) -> Floats:
        return self._curve.inverse(self._place(x))

    @np.errstate(all="ignore")
    def _density(self, x: Floats) -> Floats:
        score, (centre, unit) = self._score(x), self._centre_and_unit
        u = self._domain.coordinate(x)
        stretch = self._curve.slope(score) * np.hypot(unit, u - centre)
        density = np.exp(-(score**2) / 2 - self._domain.log_slope(u)) / np.sqrt(2 * np.pi) / stretch
        return np.where(np.isfinite(u), density, 0.0)

    def _cdf(self, x: Floats) -> Floats:
        return ndtr(self._score(x))

    def _sf(self, x: Floats) -> Floats:
        return ndtr(-self._score(x))

    @np.errstate(all="ignore")
    def _ppf(self, q: Floats) -> Floats:
        return self._value(self._curve(ndtri(q)))

    @np.errstate(all="ignore")
    def _isf(self, q: Floats) -> Floats:
        return self._value(self._curve(-ndtri(q)))

    def mean(self) -> float:
        return self.exact.mean()

    def var(self) -> float:
        return self.exact.var()
