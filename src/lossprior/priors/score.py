"""Distributions whose score is constant, for one parameter or for several."""

from dataclasses import dataclass
from functools import cached_property
from math import inf, isfinite, lgamma, log, nan
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lossprior.errors import ImproperError, InputError
from lossprior.numerics.arrays import Floats, Seed, floats, plain
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.optimise.lines import log_sum_exp
from lossprior.priors.score_shape import Shape

_quietly = np.errstate(all="ignore")


@dataclass(frozen=True, eq=False, repr=False)
class _Scored:
    """`stated` holds the arguments of `score_prior` that rebuild this."""

    stated: dict[str, Any]
    form: Shape

    @property
    def shape(self) -> str:
        """One of "peak", "smooth", "flat", "bowl" and "lomax"."""
        return self.form.name

    @property
    def u0(self) -> float | None:
        """The value at the centre of u, where the density is proportional to exp(-u)."""
        return self.form.u0

    @property
    def c(self) -> float | None:
        """The constant in u'**2 = c exp(u) - 2 w (1 + u)."""
        return self.form.c

    @property
    def reach(self) -> float:
        """The distance from the centre at which the density reaches 0."""
        return self.form.reach

    @property
    def w(self) -> float:
        """The weight of the log score."""
        return float(self.stated["w"])

    def _described(self, where: str) -> str:
        if self.shape == "lomax":
            return f"lomax score prior on {where}, scale={self.form.unit:g}"
        numbers = {"u0": self.u0, "c": self.c, "w": self.w, "reach": self.reach}
        listed = ", ".join(f"{name}={value:.7g}" for name, value in numbers.items())
        return f"{self.shape} score prior on {where}, {listed}"


def flat_is_improper() -> ImproperError:
    """Return the error for a result that a flat prior on an unbounded domain lacks."""
    return ImproperError(
        "A flat prior on an unbounded domain has no finite mass. Bound the domain, choose another "
        "shape, or pass it to lp.prior and update it with data."
    )


@dataclass(frozen=True, eq=False, repr=False)
class ScorePrior(_Scored, Univariate):
    """A profile around `centre`, cut to `domain` and then normalised."""

    domain: tuple[float, float]
    centre: float

    def describe(self) -> str:
        """Return the resolved shape in one line."""
        low, high = self.support()
        return f"{self._described(f'({low:.7g}, {high:.7g})')}, centre={self.centre:g}"

    def __repr__(self) -> str:
        return f"<{self.describe()}>"

    def support(self) -> tuple[float, float]:
        low, high = self.domain
        return max(low, self.centre - self.reach), min(high, self.centre + self.reach)

    @property
    def corners(self) -> tuple[float, ...]:
        """The points inside the support at which the density is not smooth."""
        low, high = self.support()
        return (self.centre,) * (self.shape in ("peak", "lomax") and low < self.centre < high)

    @property
    def is_proper(self) -> bool:
        """Whether the density has a finite integral."""
        return self.shape != "flat" or isfinite(self.domain[1] - self.domain[0])

    @cached_property
    def _ends(self) -> tuple[float, float]:
        """How far the support runs to the left and to the right, in the profile's unit."""
        form, (low, high) = self.form, self.domain
        left, right = (
            form.profile.reach if room >= form.reach else room / form.unit
            for room in (self.centre - low, high - self.centre)
        )
        return left, right

    @cached_property
    @_quietly
    def _masses(self) -> tuple[float, float]:
        if not self.is_proper:
            raise flat_is_improper()
        left, right = self.form.profile.head(np.array(self._ends)).tolist()
        return left, right

    def _log_density(self, x: Floats) -> Floats:
        form, (low, high) = self.form, self.support()
        y = np.minimum(np.abs(x - self.centre) / form.unit, max(self._ends))
        log_total = log(sum(self._masses)) + log(form.unit) if self.is_proper else 0.0
        return np.where((x < low) | (x > high), -inf, form.profile.log_height(y) - log_total)

    def _tail(self, x: Floats, upper: bool) -> Floats:
        profile, near, far = self.form.profile, self._ends[upper], self._ends[not upper]
        outward = (x - self.centre) / (self.form.unit if upper else -self.form.unit)
        mass, before = np.empty(np.shape(x)), outward > 0
        mass[before] = profile.between(np.minimum(outward[before], near), near)
        mass[~before] = self._masses[upper] + profile.head(np.minimum(-outward[~before], far))
        mass = np.clip(mass / sum(self._masses), 0, 1)
        low, high = self.support()
        return np.where(x <= low, upper, np.where(x >= high, not upper, mass)) + 0.0

    def _point(self, q: Floats, upper: bool) -> Floats:
        profile, mass = self.form.profile, floats(q * sum(self._masses))
        outward, before = np.empty(np.shape(q)), mass < self._masses[upper]
        outward[before] = profile.between_inverse(mass[before], self._ends[upper])
        outward[~before] = -profile.head_inverse(mass[~before] - self._masses[upper])
        ends = self.support()
        x = np.clip(self.centre + outward * (self.form.unit if upper else -self.form.unit), *ends)
        return np.where(q == 0, ends[upper], np.where(q == 1, ends[not upper], x))

    @cached_property
    @_quietly
    def _moments(self) -> tuple[float, float]:
        total = sum(self._masses)
        if inf in self._ends:
            return nan, nan
        sides = [(sign, end) for sign, end in zip((-1, 1), self._ends, strict=True) if end]
        rules = [(sign, *self.form.profile.rule(end)) for sign, end in sides]
        mean = sum(sign * float(y @ (weights / total)) for sign, y, weights in rules)
        spread = sum(float((sign * y - mean) ** 2 @ (each / total)) for sign, y, each in rules)
        return self.centre + mean * self.form.unit, spread * self.form.unit**2

    def mean(self) -> float:
        return self._moments[0]

    def var(self) -> float:
        return self._moments[1]


@dataclass(frozen=True, eq=False, repr=False)
class JointScorePrior(_Scored):
    """A density h(t), t = sum |theta_j - centre_j|, on a product of half-lines and lines.

    Points have the parameters on their last axis. The coordinates are dependent.
    """

    domains: tuple[tuple[float, float], ...]
    centre: tuple[float, ...]

    @property
    def dim(self) -> int:
        """The number of parameters."""
        return len(self.domains)

    @property
    def is_proper(self) -> bool:
        """Whether the density has a finite integral."""
        return self.shape != "flat"

    def describe(self) -> str:
        """Return the resolved shape in one line."""
        return self._described(" × ".join(f"({low:g}, {high:g})" for low, high in self.domains))

    def __repr__(self) -> str:
        return f"<{self.describe()}>"

    def support(self) -> list[tuple[float, float]]:
        """Return each parameter's range. Together they also need t below `reach`."""
        return [
            (max(low, centre - self.reach), min(high, centre + self.reach))
            for (low, high), centre in zip(self.domains, self.centre, strict=True)
        ]

    @cached_property
    def directions(self) -> Floats:
        """The side of its centre on which each parameter lies; 0 for both."""
        pairs = zip(self.domains, self.centre, strict=True)
        return np.array(
            [float((low == centre) - (high == centre)) for (low, high), centre in pairs]
        )

    @_quietly
    def _log_moment(self, order: int) -> float:
        """Return the log of the integral of t**order h(t), in the profile's unit."""
        t, weights = self.form.profile.rule(self.form.profile.reach)
        return float(log_sum_exp(order * np.log(t) + np.log(weights)))

    @cached_property
    def _log_total(self) -> float:
        if not self.is_proper:
            return 0.0
        radial = -log(self.dim) if self.shape == "lomax" else self._log_moment(self.dim - 1)
        lines = int((self.directions == 0).sum())
        return radial - lgamma(self.dim) + lines * log(2) + self.dim * log(self.form.unit)

    @_quietly
    def logpdf(self, x: ArrayLike) -> Any:
        """Return the log of `pdf`."""
        points, profile = floats(x), self.form.profile
        if points.shape[-1:] != (self.dim,):
            raise InputError(f"A point has {self.dim} values, but got the shape {points.shape}.")
        offsets, (low, high) = points - self.centre, np.transpose(self.domains)
        t = np.minimum(np.abs(offsets).sum(axis=-1) / self.form.unit, profile.reach)
        power = (self.dim + 1) / 2 if self.shape == "lomax" else 1
        outside = ((points < low) | (points > high)).any(axis=-1)
        return plain(np.where(outside, -inf, power * profile.log_height(t) - self._log_total))

    def pdf(self, x: ArrayLike) -> Any:
        """Return the density at points."""
        return plain(np.exp(self.logpdf(x)))

    def _radial_mean(self, order: int) -> float:
        if not self.is_proper:
            raise flat_is_improper()
        if self.shape == "lomax":
            return nan
        log_ratio = self._log_moment(self.dim - 1 + order) - self._log_moment(self.dim - 1)
        return float(np.exp(log_ratio)) * self.form.unit**order

    def mean(self) -> Floats:
        """Return each parameter's mean, or NaN if it has none."""
        return self.centre + self.directions * self._radial_mean(1) / self.dim

    def cov(self) -> Floats:
        """Return the covariance matrix, or NaN if there is none."""
        pairs = np.outer(self.directions, self.directions)
        cross = self._radial_mean(2) / (self.dim * (self.dim + 1))
        second = cross * np.where(np.eye(self.dim), 2.0, pairs)
        return second - pairs * (self._radial_mean(1) / self.dim) ** 2

    @_quietly
    def _radii(self, n: int, rng: np.random.Generator) -> Floats:
        """Draw t by rejection, under a staircase above h."""
        if self.shape == "lomax":
            return rng.standard_gamma(self.dim, n) / rng.standard_exponential(n)
        profile, found = self.form.profile, np.empty(0)
        edges = profile.edges(profile.reach)
        volumes, tops = (edges / profile.reach) ** self.dim, profile.log_height(edges[:-1])
        shares = np.diff(volumes) * np.exp(tops)
        while len(found) < n:
            step = rng.choice(len(shares), n - len(found), p=shares / shares.sum())
            t = profile.reach * rng.uniform(volumes[step], volumes[step + 1]) ** (1 / self.dim)
            kept = rng.random(len(t)) < np.exp(profile.log_height(t) - tops[step])
            found = np.append(found, t[kept])
        return found

    def rvs(
        self,
        size: int | tuple[int, ...] | None = None,
        random_state: Seed = None,
        *,
        rng: Seed = None,
    ) -> Floats:
        """Return random points; `rng`, or SciPy's `random_state`, is a seed or a generator."""
        if not self.is_proper:
            raise flat_is_improper()
        generator = np.random.default_rng(random_state if rng is None else rng)
        shape = () if size is None else tuple(np.atleast_1d(size))
        return self._draws(int(np.prod(shape)), generator).reshape(*shape, self.dim)

    def _draws(self, n: int, rng: np.random.Generator) -> Floats:
        sizes = self._radii(n, rng)[:, None] * rng.dirichlet(np.ones(self.dim), n)
        signs = np.where(self.directions, self.directions, rng.choice([-1, 1], sizes.shape))
        return self.centre + signs * sizes * self.form.unit
