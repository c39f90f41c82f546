"""A costly continuous distribution, interpolated for use inside another integral."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.distributions.drawn import QuantileSpline
from lossprior.numerics.distributions.transformed import Affine, Reciprocal, moments, scores_of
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
    if "_table" not in vars(part):
        vars(part)["_table"] = _table(part.with_tolerance(part.table_reach))
    return vars(part)["_table"]


def _interpolated(scores: Floats, places: Floats) -> RisingCurve:
    from scipy.interpolate import CubicSpline

    rising = np.isfinite(scores)
    scores, places = scores[rising], places[rising]
    rising = scores > np.append(-np.inf, np.maximum.accumulate(scores)[:-1] + 1e-12)
    scores, places = scores[rising], places[rising]
    rates = CubicSpline(places, scores)(places, 1)
    return RisingCurve(scores, places, 1 / np.maximum(rates, 1e-300))


@dataclass(frozen=True)
class _Stretched(Domain):
    """Its coordinate is the asinh of the usual one, about a centre and in a unit."""

    centre: float = 0.0
    unit: float = 1.0

    def value(self, u: Any) -> Any:
        return super().value(self.centre + self.unit * np.sinh(u))

    def coordinate(self, value: Any) -> Any:
        usual = super().coordinate(np.clip(value, self.low, self.high))
        return np.arcsinh((usual - self.centre) / self.unit)

    def log_slope(self, u: Any) -> Any:
        usual = self.centre + self.unit * np.sinh(u)
        return super().log_slope(usual) + np.log(self.unit * np.cosh(u))


def _around_quartiles(exact: Univariate) -> _Stretched:
    low, high = np.ravel(exact.support()).tolist()  # A quartile may have rounded to one of these.
    inside = exact._ppf(floats([0.25, 0.75])).clip(*np.nextafter([low, high], [high, low]))
    quartiles = Domain(low, high).coordinate(inside)
    return _Stretched(low, high, float(quartiles.mean()), float(np.ptp(quartiles)) or 1.0)


def _ladder(exact: Univariate, domain: Domain) -> tuple[Floats, Floats]:
    """Return rising places, and their scores, out to where each tail is past the reach."""
    places, scores = [], []
    for side in (-1, 1):
        for rungs in np.array_split(side * _RUNGS - 0.125 * side, len(_RUNGS) // 3):
            places.append(rungs)
            scores.append(scores_of(exact, domain.value(rungs)))
            if not side * scores[-1][-1] < -ndtri(exact.table_reach):
                break
    order = np.concatenate(places).argsort()
    return np.concatenate(places)[order], np.concatenate(scores)[order]


@np.errstate(all="ignore")
def _table(exact: Univariate) -> QuantileSpline:
    """Halve the gaps between the knots, until the curve is right in the middle of each."""
    reach, domain = exact.table_reach, _around_quartiles(exact)
    places, scores = _ladder(exact, domain)
    rough = np.ones(len(places) - 1, dtype=bool)
    while True:
        curve, tails = _interpolated(scores, places), ndtr(-np.abs(scores))
        rough &= (np.maximum(tails[:-1], tails[1:]) > reach) & (np.diff(places) > 1e-11)
        if not rough.any() or len(places) > _MOST_KNOTS:
            return QuantileSpline(curve, domain, partial(moments, exact))
        middles = ((places[:-1] + places[1:]) / 2)[rough]
        x = domain.value(middles)
        found, guessed = scores_of(exact, x), curve.inverse(middles)
        # Close to an end, neighbouring floats are far apart in place.
        blur = np.abs(domain.coordinate(x + 4 * np.spacing(x)) - domain.coordinate(x))
        gaps = np.abs(ndtr(found) - ndtr(guessed)) - blur
        missed = (gaps > reach) & ((gaps > 2e-7) | (np.abs(found - guessed) > 1e-3))
        order = np.argsort(np.append(places, middles))
        places, scores = np.append(places, middles)[order], np.append(scores, found)[order]
        beside = np.append(np.zeros(len(order) - len(middles), dtype=bool), missed)[order]
        rough = beside[:-1] | beside[1:]
