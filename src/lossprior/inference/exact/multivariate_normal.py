"""The normal-inverse-Wishart distribution of a multivariate normal's mean and covariance."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import log, nan, pi, sqrt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri, multigammaln, ndtri, softmax, stdtr

from lossprior.catalogue.vector import NormalMember
from lossprior.inference.exact.conjugate import DEPTHS, N_PROBES, Marginal, derived, draw_count
from lossprior.inference.solution import ExactPosterior, Propriety, refuse_rows
from lossprior.numerics.arrays import Floats, Seed, floats
from lossprior.numerics.distributions.convolution import Product
from lossprior.numerics.distributions.exact import StudentT
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.optimise.roots import rising_root
from lossprior.priors.multivariate_normal import UNKNOWN_DIMENSION, NormalVectorPrior


@dataclass(frozen=True, eq=False)
class StudentVector:
    """SciPy's multivariate t, taken in each coordinate's own unit so that no scale is too small."""

    loc: Floats
    shape: Floats
    df: float

    @property
    def _units(self) -> Floats:
        return np.sqrt(self.shape.diagonal())

    @cached_property
    def _standard(self) -> Any:
        from scipy.stats import multivariate_t

        return multivariate_t(shape=self.shape / np.outer(self._units, self._units), df=self.df)

    def logpdf(self, x: ArrayLike) -> Any:
        """Return the log-density at points, which have their coordinates on the last axis."""
        return (
            self._standard.logpdf((floats(x) - self.loc) / self._units) - np.log(self._units).sum()
        )

    def pdf(self, x: ArrayLike) -> Any:
        """Return the density."""
        return np.exp(self.logpdf(x))

    def cdf(self, x: ArrayLike) -> Any:
        """Return the chance that no coordinate exceeds that of x, by seeded quasi-Monte Carlo."""
        return self._standard.cdf((floats(x) - self.loc) / self._units, random_state=0)

    def rvs(self, size: int = 1, random_state: Seed = None, *, rng: Seed = None) -> Floats:
        """Return `size` random rows; `rng`, or SciPy's `random_state`, is a seed or a generator."""
        generator = np.random.default_rng(random_state if rng is None else rng)
        return self.loc + self._units * np.reshape(self._standard.rvs(size, generator), (size, -1))

    def mean(self) -> Floats:
        """Return the mean vector, or NaN if there is none."""
        return self.loc * (1.0 if self.df > 1 else nan)

    def cov(self) -> Floats:
        """Return the covariance matrix, or NaN if there is none."""
        return self.shape * (self.df / (self.df - 2) if self.df > 2 else nan)

    def marginal(self, j: int) -> Univariate:
        """Return the distribution of coordinate j."""
        return StudentT(self.df, self.loc[j], self._units[j]).drawn_from(self)


@dataclass(frozen=True, eq=False)
class _Covariance(Product):
    """(`centre` + `unit` t) / w, where w is chi-squared on `df`, and t is Student's on one more.

    There are many such entries, so quantiles come from one fixed rule in log w where that will do.
    """

    df: float
    centre: float
    unit: float

    def __repr__(self) -> str:
        return "<distribution of a covariance>"

    def _point(self, q: Floats, upper: bool) -> Floats:
        found = self._quick_quantiles(1 - q if upper else q)
        return super()._point(q, upper) if found is None else found

    def _quick_quantiles(self, q: Floats) -> Floats | None:
        df, offset = self.df, self.centre / self.unit
        low, high = np.log(chdtri(df, [1 - 1e-13, 1e-13]) / df)
        count = (high - low) * 4 * max(df**0.5 / 2, abs(offset) + 4)
        if not (count < 4000 and 0 < q.size < 100 and (np.abs(q - 0.5) < 0.4999).all()):
            return None
        logs = np.linspace(low, high, int(count))
        w, weights = np.exp(logs), softmax(df / 2 * (logs - np.expm1(logs)))

        def chances(y: Floats) -> Floats:
            return stdtr(df + 1, np.multiply.outer(y, w) - offset)

        spread = np.hypot(1, offset * (2 / df) ** 0.5)
        y = rising_root(
            lambda y: ndtri(chances(y) @ weights) - ndtri(q),
            offset + spread * ndtri(q),
            spread,
            1e-9,
        )
        by_half = chances(y)[..., ::2] @ weights[::2] * 2  # The whole rule's error is its square.
        return y * self.unit / df if (np.abs(by_half - q) < 1e-6).all() else None


class InverseWishartPosterior(ExactPosterior):
    """cov is inverse-Wishart(`df`, `scatter`), and given that, mean is N(`centre`, cov / N)."""

    def __init__(self, prior: NormalVectorPrior) -> None:
        self.prior, self.size, self.total = prior, prior.model.dimension or 0, prior.total
        self.df = self.total + 2 * prior.exponent - self.size - 2
        self.t_df = self.df - self.size + 1
        if prior.belief is not None:
            self.centre, self.scatter = prior.belief.mean(), prior.belief.cov() * self.total

    @cached_property
    def _flatness(self) -> str:
        """Why the belief and the data do not spread in every direction, if they do not."""
        if self.prior.belief is None:
            return "There is no belief and there are no data."
        sd = np.sqrt(np.diag(self.scatter))
        labels = np.array([f"column {each!r}" for each in self.prior.columns or range(self.size)])
        if not sd.all():
            return f"The data have no spread in {labels[sd.argmin()]}."
        eigenvalues, axes = np.linalg.eigh(self.scatter / np.outer(sd, sd))
        if eigenvalues[0] > 1e-13 * self.size:
            return ""
        involved = ", ".join(labels[np.abs(axes[:, 0]) > 1e-6])
        return f"The rows are too few, or collinear: they have no spread across {involved}."

    @property
    def propriety(self) -> Propriety:
        if not self.size:
            return Propriety(False, UNKNOWN_DIMENSION)
        if self._flatness:
            return Propriety(False, f"{self._flatness} Add rows, or a belief with spread.")
        if self.t_df > 0:
            return Propriety(True)
        return Propriety(
            False,
            f"The belief and the data have a total weight of {self.total:g}, and in {self.size} "
            f"dimensions more than {self.total - self.t_df:g} is needed. Add rows, or raise c.",
        )

    @property
    def log_normaliser(self) -> float:
        size, df = self.size, self.df
        normal = size * (log(2 * pi / self.total) - self.total * log(2 * pi)) / 2
        wishart = df * (size * log(2) - np.linalg.slogdet(self.scatter)[1]) / 2
        return float(normal + wishart + multigammaln(df / 2, size))

    def _named(self, mean: Floats, cov: Floats) -> dict[str, Any]:
        parameters = NormalMember(self.prior.model, mean, cov).parameters
        return {name: parameters[name] for name in self.prior.names}

    def mode(self) -> dict[str, float]:
        if self._flatness:
            return dict.fromkeys(self.prior.names, nan)
        found = self._named(self.centre, self.scatter / (self.df + self.size + 2))
        return {name: float(value) for name, value in found.items()}

    def marginal(self, name: str) -> Univariate:
        position, scatter = self.prior.names.index(name), self.scatter
        if position < self.size:
            scale = sqrt(scatter[position, position] / (self.total * self.t_df))
            return StudentT(self.t_df, self.centre[position], scale)
        i, j = self.prior.model.pairs[position - self.size]
        variance = Marginal("inverse_gamma", shape=self.t_df / 2, scale=scatter[i, i] / 2)
        if i == j:
            return variance
        # The slope of j on i has a t distribution, and is independent of the variance of i.
        slope = scatter[i, j] / scatter[i, i]
        scale = sqrt((scatter[j, j] / scatter[i, i] - slope**2) / (self.t_df + 1))
        ratio = StudentT(self.t_df + 1, slope, scale)
        return _Covariance(variance, ratio, self.t_df, scatter[i, i] * slope, scatter[i, i] * scale)

    @np.errstate(all="ignore")
    def _draw(self, n: int, rng: np.random.Generator, last: float | None = None) -> NormalMember:
        """Draw by Bartlett's decomposition; `last` sets the chi-square that governs the tails."""
        size, diagonal = self.size, np.arange(self.size)
        triangle = np.tril(rng.standard_normal((n, size, size)))
        normals = rng.standard_normal((n, size, 1))
        squares = np.maximum(rng.chisquare(self.df - diagonal, (n, size)), 1e-300)
        squares[:, -1] = last or squares[:, -1]
        triangle[:, diagonal, diagonal] = np.sqrt(squares)
        root = np.linalg.cholesky(self.scatter) @ np.linalg.inv(triangle.swapaxes(1, 2))
        mean = self.centre + (root @ normals)[..., 0] / sqrt(self.total)
        return NormalMember(self.prior.model, mean, root @ root.swapaxes(1, 2))

    def sample(self, n: int, rng: np.random.Generator) -> dict[str, Floats]:
        member = self._draw(n, rng)
        return self._named(member.mean(), member.cov())

    def derive(self, fn: Callable[[Any], Any], new: Any = None) -> Univariate:
        refuse_rows(new)
        n = draw_count(4 * self.size**2)
        near, far = (self._draw(N_PROBES, np.random.default_rng(1), depth) for depth in DEPTHS)
        rng, typical = np.random.default_rng(0), self.scatter / self.df
        draws, variances = self._draw(n, rng), np.diag(typical.diagonal())

        def members(z: Floats) -> NormalMember:
            """The last coordinate shrinks the covariances, to just past 0."""
            mean = self.centre + z[:, :-1] * np.sqrt(typical.diagonal() / self.total)
            share = 1 - (1 + 0.5 / self.size) * np.tanh(z[:, -1, None, None] / 10) ** 2
            return NormalMember(self.prior.model, mean, variances + share * (typical - variances))

        points = rng.standard_normal((N_PROBES, self.size + 1))
        return derived(fn, draws, n, [(self.t_df / 2, near, far)], members, points)

    def predictive(self, new: Any = None) -> Any:
        refuse_rows(new)
        shape = self.scatter * (self.total + 1) / (self.total * self.t_df)
        return StudentVector(self.centre, shape, self.t_df)

    def notes(self) -> list[str]:
        needs = {"mean": (1, 2), "cov": (2, 4)}
        lines = [
            f"The entries of {name} have no {'sd' if self.t_df > first else 'mean or sd'}: their "
            f"tails are too heavy up to a total weight of {self.total - self.t_df + second:g}."
            for name, (first, second) in needs.items()
            if self.t_df <= second
        ]
        columns = self.prior.facts().get("columns")
        return lines + ([f"The columns are {columns}."] if columns else [])
