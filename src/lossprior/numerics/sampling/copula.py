"""A proposal for a density that is skewed along many known axes, and all but normal across them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.sampling.importance import mean_and_covariance
from lossprior.numerics.sampling.proposals import Proposal

_MARK = 1.5  # The normal score of the quantiles that set each side's slope.
_MOST_SKEW = 0.7
_DF = 60.0
_FURTHEST = 12.0  # In the sinh, past which a draw is thousands of sds out, and is given no weight.


def _bend(skew: Floats) -> Floats:
    return 0.15 + 0.45 * np.abs(skew)


@dataclass(frozen=True)
class Copula:
    """Along each row of `axes`, a point is `middle` + `unit` × (z + `skew` × (√(1 + z²) − 1)).

    So each side of an axis has a slope of its own. The scores z come from `inner`, with tails
    that lengthen with the skew, since a skewed density's long side is seldom a normal's.
    """

    axes: Floats
    middle: Floats
    unit: Floats
    skew: Floats
    inner: Proposal

    @property
    def size(self) -> int:
        """The dimension."""
        return len(self.middle)

    def points(self, normals: Floats) -> tuple[Floats, Floats]:
        """Return points and their log-density, from normal scores with one column to spare."""
        scores, logs = self.inner.points(normals)
        bend = _bend(self.skew)
        z = np.sinh((bend * scores).clip(-_FURTHEST, _FURTHEST)) / bend
        logs -= np.log(np.hypot(1, bend * z)).sum(1)
        logs[(np.abs(bend * scores) > _FURTHEST).any(1)] = np.inf
        lengths = np.sqrt(1 + z * z)
        along = self.middle + self.unit * (z + self.skew * (lengths - 1))
        logs -= np.log(self.unit * (1 + self.skew * z / lengths)).sum(1)
        return along @ np.linalg.inv(self.axes).T, logs + np.linalg.slogdet(self.axes)[1]


def fitted_copula(axes: Floats, points: Floats, weights: Floats) -> Copula:
    """Return the proposal that has three of these points' quantiles along each axis."""
    along, levels = points @ axes.T, ndtr([-_MARK, 0, _MARK])
    low, middle, high = np.quantile(along, levels, 0, method="inverted_cdf", weights=weights)
    unit = (high - low) / (2 * _MARK) + 1e-300
    skew = (high + low - 2 * middle) / (2 * unit * (np.hypot(1, _MARK) - 1))
    skew = skew.clip(-_MOST_SKEW, _MOST_SKEW)
    shifted = (along - middle) / unit + skew
    z = (shifted - skew * np.sqrt(shifted**2 + 1 - skew**2)) / (1 - skew**2)
    centre, covariance = mean_and_covariance(np.arcsinh(_bend(skew) * z) / _bend(skew), weights)
    inner = Proposal(centre, floats(np.linalg.cholesky(covariance)), _DF)
    return Copula(axes, middle, unit, skew, inner)
