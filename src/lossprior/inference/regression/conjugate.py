"""Normal and lognormal regression in closed form: t coefficients and a gamma precision."""

from dataclasses import dataclass
from functools import cached_property
from math import inf, lgamma, log, pi
from typing import Any

import numpy as np
from scipy import special

from lossprior.inference.regression.ends import moments_below, spread_order
from lossprior.inference.regression.posterior import RegressionSolution
from lossprior.models.regression.information import entries
from lossprior.models.regression.limits import spread_of
from lossprior.models.regression.location_scale import Spread, is_normal_about_predictor
from lossprior.numerics.arrays import Floats, draws_shape
from lossprior.numerics.ascent import Peak, positive_inverse
from lossprior.numerics.drawn import existing
from lossprior.numerics.sampling import Draws
from lossprior.numerics.univariate import Univariate
from lossprior.priors.factor import InformationRule
from lossprior.priors.regression.construction import RegressionPrior

_quietly = np.errstate(all="ignore")


def is_conjugate(prior: RegressionPrior) -> bool:
    """Say whether the density is a power of the sd times a normal likelihood."""
    response, factor = prior.response, prior.factor
    if not is_normal_about_predictor(response) or response.family.ranges:
        return False
    is_bounded = response.family.support.high < inf or -inf < response.family.support.low != 0
    if not isinstance(factor, InformationRule) or prior.encoding is None or is_bounded:
        return False
    return (factor.option != "sum" or not response.v) and all(
        rows.records.is_exact.all() and rows.records.window is None for rows in prior.loss_rows
    )


@dataclass(frozen=True, eq=False)
class StudentT(Univariate):
    """A t distribution, which is normal at infinite `df`; or with `raised`, its exponential."""

    df: float
    loc: Any
    scale: Any
    raised: bool = False

    def _score(self, x: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return ((np.log(np.maximum(x, 0)) if self.raised else x) - self.loc) / self.scale

    @_quietly
    def _log_density(self, x: Floats) -> Floats:
        z, df = self._score(x), self.df
        if df == inf:
            value = -(z**2) / 2 - log(2 * pi) / 2
        else:
            value = -special.betaln(df / 2, 0.5) - log(df) / 2 - (df + 1) / 2 * np.log1p(z**2 / df)
        value = value - np.log(self.scale)
        return np.where(x <= 0, -inf, value - np.log(x)) if self.raised else value

    def _density(self, x: Floats) -> Floats:
        return np.exp(self._log_density(x))

    def _cdf(self, x: Floats) -> Floats:
        return special.stdtr(self.df, self._score(x))

    def _sf(self, x: Floats) -> Floats:
        return special.stdtr(self.df, -self._score(x))

    @_quietly
    def _at(self, q: Floats, side: int) -> Floats:
        z = np.where((q == 0) | (q == 1), (q - 0.5) * inf, special.stdtrit(self.df, q))
        value = self.loc + side * self.scale * z
        return np.exp(value) if self.raised else value

    def _ppf(self, q: Floats) -> Floats:
        return self._at(q, 1)

    def _isf(self, q: Floats) -> Floats:
        return self._at(q, -1)

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        return super()._draw(draws_shape(shape, np.shape(self.loc)), rng)

    @cached_property
    @_quietly
    def _moments(self) -> tuple[Any, Any]:
        if not self.raised:
            variance = np.divide(self.scale**2, 1 - 2 / self.df)
            return existing(self.loc, variance, moments_below(self.df))
        mean = np.exp(self.loc + self.scale**2 / 2)
        return existing(mean, mean**2 * np.expm1(self.scale**2), 2 * (self.df == inf))

    def mean(self) -> Any:
        return self._moments[0]

    def var(self) -> Any:
        return self._moments[1]


@dataclass(frozen=True, eq=False)
class GammaPower(Univariate):
    """G to the `power`, where G has a gamma distribution."""

    shape: float
    rate: float
    power: float

    @_quietly
    def _standard(self, x: Floats) -> Floats:
        return self.rate * np.maximum(x, 0) ** (1 / self.power)

    @_quietly
    def _density(self, x: Floats) -> Floats:
        g = self._standard(x)
        value = np.exp(self.shape * np.log(g) - g - lgamma(self.shape)) / abs(self.power) / x
        return np.where((x <= 0) | np.isinf(x) | np.isinf(g), 0.0, value)

    def _tail(self, x: Floats, lower: bool) -> Floats:
        tail = special.gammainc if lower == (self.power > 0) else special.gammaincc
        return tail(self.shape, self._standard(x))

    @_quietly
    def _point(self, q: Floats, lower: bool) -> Floats:
        inverse = special.gammaincinv if lower == (self.power > 0) else special.gammainccinv
        return (inverse(self.shape, q) / self.rate) ** self.power

    def _cdf(self, x: Floats) -> Floats:
        return self._tail(x, True)

    def _sf(self, x: Floats) -> Floats:
        return self._tail(x, False)

    def _ppf(self, q: Floats) -> Floats:
        return self._point(q, True)

    def _isf(self, q: Floats) -> Floats:
        return self._point(q, False)

    def _moment(self, order: int) -> float:
        power = order * self.power
        if self.shape + power <= 1e-9:
            return np.nan
        return float(special.poch(self.shape, power) / self.rate**power)

    def mean(self) -> float:
        return self._moment(1)

    def var(self) -> float:
        return self._moment(2) - self._moment(1) ** 2


class ConjugateSolution(RegressionSolution):
    """Given the sd σ, γ is normal with covariance σ² G⁻¹; and 1/σ² is Gamma(ν/2, RSS/2)."""

    @cached_property
    @_quietly
    def _fit(self) -> tuple[Floats, Floats, float]:
        """The least-squares γ, each row's precision, and RSS; a known sd is folded into G."""
        kernel, layout = self.kernel, self.kernel.layout
        records = kernel.likelihood.records
        by_row = self._known_variance(layout.constant) ** -1 + np.zeros(layout.n_rows)
        weights = records.weights * kernel.likelihood.by_record(by_row)
        gamma, residuals = kernel.least_squares(kernel.response.linked(records.low), weights)
        return gamma, kernel.likelihood.row_weights * by_row, float(weights @ residuals**2)

    @cached_property
    def _root(self) -> Any:
        """A square root of G⁻¹, which only a proper posterior has."""
        inverse = positive_inverse(self.kernel.layout.gram(self._fit[1]))
        return np.linalg.cholesky((inverse + inverse.T) / 2)

    @property
    def _power(self) -> float:
        """The power of σ that is the family's own parameter."""
        return self._spread.power

    @property
    def _spread(self) -> Spread:
        spread = spread_of(self.kernel.response)
        assert spread is not None
        return spread

    def _known_variance(self, se: Floats | None) -> Any:
        """Return a row's variance, where any own parameter is 1."""
        response = self.kernel.response
        return 1 / entries(response)(0.0, *[0.0] * len(response.v), *[se] * (se is not None))[0]

    @cached_property
    def _df(self) -> float:
        if not self.kernel.response.v:
            return inf
        return spread_order(self.kernel, self._spread, self.tails.rule)

    @property
    def _variance(self) -> float:
        return 1.0 if self._df == inf else self._fit[2] / self._df

    def _point(self, variance: float) -> Floats:
        own = [self._power * np.log(variance) / 2] if self._df < inf else []
        return np.append(self._fit[0], own)

    @cached_property
    @_quietly
    def peak(self) -> Peak:
        point = self._point(self._fit[2] / (self._df + self.kernel.size))
        return Peak(point, np.nan, 0.0)

    @cached_property
    def mode_point(self) -> Floats | None:
        if not self.propriety.is_proper:
            return RegressionSolution(self.prior, self.settings).mode_point
        exponent = self._df + self.kernel.size + (self._power if self._df < inf else 0)
        return self._point(self._fit[2] / exponent) if exponent > 0 else None

    @property
    def diagnostics(self) -> dict[str, Any]:
        return {"method": "closed form", "error": 0.0, "df": self._df}

    @cached_property
    @_quietly
    def log_normaliser(self) -> float:
        kernel, root, squares, df = self.kernel, self._root, self._fit[2], self._df
        at_unit = self._point(self._variance)
        total = kernel.log_density(at_unit[None])[0] + kernel.log_constant
        total += kernel.size / 2 * log(2 * pi * self._variance) + np.log(root.diagonal()).sum()
        if df < inf and squares:
            total += log(abs(self._power) / 2) + lgamma(df / 2) - df / 2 * log(df / 2) + df / 2
        return float(total)

    def _student(self, rows: Floats, shift: Any, noise: Any, raised: bool) -> StudentT:
        gamma, root = self._fit[0], self._root
        spread = ((rows @ root) ** 2).sum(-1) + noise
        return StudentT(self._df, rows @ gamma + shift, np.sqrt(self._variance * spread), raised)

    def _marginal(self, place: int) -> Univariate:
        if place == self.kernel.size:
            return GammaPower(self._df / 2, self._fit[2] / 2, -self._power / 2)
        return self._student(self.kernel.layout.to_stated[place], 0.0, 0.0, False)

    def _exponentiated(self, place: int) -> Univariate:
        return self._student(self.kernel.layout.to_stated[place], 0.0, 0.0, True)

    def predictive(self, new: Any = None) -> Univariate:
        rows = self.prior.new_rows(new)
        which = 0 if new is None and len(rows) == 1 else slice(None)
        offset = 0.0 if rows.offset is None else rows.offset[which]
        noise = self._known_variance(None if rows.constant is None else rows.constant[which])
        matrix = self.kernel.layout.rebased(rows.matrix)[which]
        return self._student(matrix, offset, noise, self.kernel.response.family.support.low == 0)

    _is_normal = True

    @cached_property
    @_quietly
    def draws(self) -> Draws:
        return self._exact_draws()

    def _from_normals(self, normals: Floats) -> Floats:
        (gamma, _, squares), root = self._fit, self._root
        moves = normals[:, : len(gamma)] @ root.T
        if self._df == inf:
            return gamma + moves
        variances = squares / special.chdtri(self._df, special.ndtr(normals[:, -1:]))
        return np.hstack([gamma + np.sqrt(variances) * moves, self._power * np.log(variances) / 2])
