"""Normal and lognormal regression in closed form: t coefficients and a gamma precision."""

from functools import cached_property
from math import inf, lgamma, log, pi
from typing import Any

import numpy as np
from scipy import special

from lossprior.inference.existence.ends import spread_order
from lossprior.inference.methods.approximation import FROM_DRAWS, Approximation, MomentCount
from lossprior.inference.target import Target
from lossprior.models.regression.information import entries
from lossprior.models.regression.limits import spread_of
from lossprior.models.regression.location_scale import Spread, is_normal_about_predictor
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.exact import GammaPower, StudentT
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.optimise.ascent import positive_inverse
from lossprior.numerics.sampling.draws import Draws
from lossprior.numerics.sampling.importance import mirrored_normals
from lossprior.priors.factor import InformationRule
from lossprior.priors.regression.construction import RegressionPrior
from lossprior.priors.regression.kernel import Kernel

_quietly = np.errstate(all="ignore")


def is_conjugate(prior: RegressionPrior) -> bool:
    """Say whether the density is a power of the sd times a normal likelihood."""
    response, factor = prior.response, prior.factor
    if not is_normal_about_predictor(response) or response.family.ranges or response.further:
        return False
    is_bounded = response.family.support.high < inf or -inf < response.family.support.low != 0
    if not isinstance(factor, InformationRule) or prior.encoding is None or is_bounded:
        return False
    return (factor.option != "sum" or not response.v) and all(
        rows.records.is_exact.all() and rows.records.truncation is None for rows in prior.loss_rows
    )


class NormalLinear(Approximation):
    """Given the sd σ, γ is normal with covariance σ² G⁻¹; and 1/σ² is Gamma(ν/2, RSS/2)."""

    def __init__(self, target: Target, kernel: Kernel, rule: InformationRule) -> None:
        super().__init__(target)
        self.prior, self.kernel, self._rule = target.prior, kernel, rule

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
        return spread_order(self.kernel, self._spread, self._rule)

    @property
    def _variance(self) -> float:
        return 1.0 if self._df == inf else self._fit[2] / self._df

    def _point(self, variance: float) -> Floats:
        own = [self._power * np.log(variance) / 2] if self._df < inf else []
        return np.append(self._fit[0], own)

    @property
    def peak(self) -> Floats:
        """The maximum of the density of points."""
        return self._point(self._fit[2] / (self._df + self.kernel.size))

    @property
    def best(self) -> Floats | None:
        """That of the stated parameters' density, if it has one."""
        exponent = self._df + self.kernel.size + (self._power if self._df < inf else 0)
        return self._point(self._fit[2] / exponent) if exponent > 0 else None

    @property
    def diagnostics(self) -> dict[str, Any]:
        return {"method": "closed form", "error": 0.0, "df": self._df} | FROM_DRAWS

    @cached_property
    @_quietly
    def log_normaliser(self) -> float:
        kernel, root, squares, df = self.kernel, self._root, self._fit[2], self._df
        at_unit = self._point(self._variance)
        total = kernel.log_density(at_unit[None])[0]
        total += kernel.size / 2 * log(2 * pi * self._variance) + np.log(root.diagonal()).sum()
        if df < inf and squares:
            total += log(abs(self._power) / 2) + lgamma(df / 2) - df / 2 * log(df / 2) + df / 2
        return float(total)

    def _student(self, rows: Floats, shift: Any, noise: Any, raised: bool) -> StudentT:
        gamma, root = self._fit[0], self._root
        spread = ((rows @ root) ** 2).sum(-1) + noise
        return StudentT(self._df, rows @ gamma + shift, np.sqrt(self._variance * spread), raised)

    def marginal(self, j: int, n_moments: MomentCount, raised: bool) -> Univariate:
        if j == self.kernel.size:
            return GammaPower(self._df / 2, self._fit[2] / 2, -self._power / 2)
        return self._student(self.kernel.layout.to_stated[j], 0.0, 0.0, raised)

    def table(self, levels: Floats) -> Floats:
        own = range(self.kernel.size, len(self.prior.names))
        parts: list[Univariate] = [self._student(self.kernel.layout.to_stated, 0.0, 0.0, False)]
        parts += [self.marginal(j, int, False) for j in own]
        return np.vstack([np.vstack([e.ppf(levels[:, None]), e.mean(), e.std()]).T for e in parts])

    def predictive(self, new: Any) -> Univariate:
        rows = self.prior.new_rows(new)
        which = 0 if new is None and len(rows) == 1 else slice(None)
        offset = 0.0 if rows.offset is None else rows.offset[which]
        noise = self._known_variance(None if rows.constant is None else rows.constant[which])
        matrix = self.kernel.layout.rebased(rows.matrix)[which]
        return self._student(matrix, offset, noise, self.kernel.response.family.support.low == 0)

    @cached_property
    @_quietly
    def draws(self) -> Draws:
        points = self._from_normals(mirrored_normals(len(self.prior.names)))
        return Draws(points, np.full(len(points), 1 / len(points)), {}, self.kernel.log_density)

    def sample(self, n: int, rng: np.random.Generator) -> list[Floats]:
        return self.kernel.stated(
            self._from_normals(rng.standard_normal((n, len(self.prior.names))))
        )

    def _from_normals(self, normals: Floats) -> Floats:
        (gamma, _, squares), root = self._fit, self._root
        moves = normals[:, : len(gamma)] @ root.T
        if self._df == inf:
            return gamma + moves
        variances = squares / special.chdtri(self._df, special.ndtr(normals[:, -1:]))
        return np.hstack([gamma + np.sqrt(variances) * moves, self._power * np.log(variances) / 2])
