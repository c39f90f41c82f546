"""The next outcome at new rows: the family, averaged over weighted draws of its parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from lossprior.catalogue.inversion import invert
from lossprior.catalogue.member import Distribution
from lossprior.inference.existence.regression import Prober
from lossprior.inference.prediction.derived import AtRows, Members
from lossprior.inference.prediction.grid_averages import absolute_size
from lossprior.models.regression.information import entries
from lossprior.models.regression.rows import Predictors
from lossprior.numerics.arrays import Floats, Mask, draws_shape, floats
from lossprior.numerics.distributions.drawn import Drawn, existing
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.sampling.draws import Draws
from lossprior.numerics.sampling.importance import condensed, mean_and_covariance, scattered
from lossprior.priors.regression.kernel import Kernel
from lossprior.symbolic.domains import Domain

_BLOCK = 2**18
_N_SCOUTS, _N_CONDENSED = 64, 512
_SETTLED = 0.1  # The posterior's variance at a row, over that of one outcome's own estimate.
_quietly = np.errstate(all="ignore")


@dataclass(frozen=True, eq=False, repr=False)
class Predictive(Univariate):
    """At rows that are `settled`, the draws move the family so little that a few of them do."""

    members: Members
    shape: tuple[int, ...]
    points: Floats
    weights: Floats
    prober: Prober
    settled: Mask | bool = False

    def __repr__(self) -> str:
        return f"<predictive distribution at {int(np.prod(self.shape))} rows>"

    @cached_property
    def _family(self) -> Any:
        return self.members(self.points[:1], slice(1), False).family

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        """Whether the outcome is a whole number."""
        return bool(self._family.discrete)

    @_quietly
    def member_means(self) -> Drawn:
        """Return the distribution of each row's mean, for its quantiles alone."""
        return Drawn(floats(self.members(self.points, slice(None), False).mean()), self.weights, 0)

    @cached_property
    def _condensed(self) -> tuple[Floats, Floats]:
        few = condensed(self.points, self.weights, _N_CONDENSED)
        return few, np.full(_N_CONDENSED, 1 / _N_CONDENSED)

    @_quietly
    def _by_row(self, compute: Callable[[AtRows, Floats, Floats], Floats], x: Floats) -> Floats:
        """Apply `compute` to the family, the draws' weights and values, for blocks of rows."""
        count = int(np.prod(self.shape))
        x, rows = np.broadcast_arrays(x, np.arange(count).reshape(self.shape))
        flat, rows, result = x.ravel(), rows.ravel(), np.empty(x.size)
        settled = np.broadcast_to(self.settled, count)[rows]
        for is_settled in np.unique(settled):
            points, weights = self._condensed if is_settled else (self.points, self.weights)
            places, width = np.flatnonzero(settled == is_settled), max(_BLOCK // len(points), 1)
            for block in np.split(places, range(width, len(places), width)):
                family = self.members(points, rows[block], False)
                result[block] = compute(family, weights, flat[block])
        return result.reshape(x.shape)

    def _log_density(self, x: Floats) -> Floats:
        return self._by_row(lambda f, w, at: logsumexp(f.logpdf(at), 0, w[:, None]), x)

    def _tail(self, x: Floats, upper: bool) -> Floats:
        return self._by_row(lambda f, w, at: np.minimum(w @ f._tail(at, upper), 1), x)

    def _point(self, q: Floats, upper: bool) -> Floats:
        support = self._family.support
        domain = Domain(support.low, support.high)

        def solve(f: AtRows, shares: Floats, level: Floats) -> Floats:
            inner = np.where((level > 0) & (level < 1), level, 0.5)
            # Work in the nearer tail, where the probability keeps its digits.
            from_above, mass = (inner > 0.5) != upper, np.minimum(inner, 1 - inner)

            def excess(u: list[Floats], weights: Floats, x: Floats) -> Floats:
                """Only the entries that have moved are worked out again."""
                moved, seen[:] = x != seen, x
                for side, is_side in ((1, ~from_above), (-1, from_above)):
                    if (some := moved & is_side).any():
                        part = Distribution(
                            f.family, [e[:, some] if e.shape[1] > 1 else e for e in u]
                        )
                        tail = weights @ (part.cdf if side > 0 else part.sf)(x[some])
                        known[some] = side * np.log(tail / mass[some])
                return known.copy()

            few = scattered(shares, _N_SCOUTS)
            scouts = [each[few] for each in f.u]
            typical = Distribution(f.family, [each[:: _N_SCOUTS // 2 - 1] for each in scouts])
            low, high = (np.median(domain.coordinate(typical.ppf(p)), 0) for p in (0.2, 0.8))
            start, step = np.broadcast_arrays((low + high) / 2, high - low, level)[:2]
            if not np.isfinite(step).all():  # One of them is at an atom.
                start = np.nan_to_num(
                    np.where(np.isfinite(low), low, high) + 0 * level, nan=0, posinf=0, neginf=0
                )
                step = np.ones_like(start)
            # A few draws come close for little, which leaves all of them only a few steps.
            for u, weights, tolerance in (
                (scouts, np.full(_N_SCOUTS, 1 / _N_SCOUTS), 1e-2),
                (f.u, shares, 1e-6),
            ):
                seen, known = np.full((2, len(level)), np.nan)
                found = invert(partial(excess, u, weights), f.family, start, step, tolerance)
                nearer = domain.coordinate(found + f.family.discrete / 2)
                start, step = np.where(np.isfinite(nearer), nearer, start), step / 20
            least, greatest = typical.ppf(0.0).min(0), typical.ppf(1.0).max(0)
            return np.where(inner == level, found, np.where((level == 0) == upper, greatest, least))

        return self._by_row(solve, q)

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        shape = draws_shape(shape, self.shape)
        picks = rng.choice(len(self.weights), shape, p=self.weights)
        chosen, levels = (
            each.reshape(-1, int(np.prod(self.shape))) for each in (picks, rng.random(shape))
        )
        columns = [
            self.members(self.points[draws.astype(int)], slice(row, row + 1), False).ppf(
                level[:, None]
            )
            for row, (draws, level) in enumerate(zip(chosen.T, levels.T, strict=True))
        ]
        return np.hstack(columns).reshape(shape)

    @_quietly
    def _exists(self, fn: Callable[[AtRows], Floats]) -> Any:
        if self._family.support.high - self._family.support.low < np.inf:
            return np.ones(self.shape, dtype=bool)

        count = int(np.prod(self.shape))
        some = slice(None, None, count // _N_SCOUTS + 1)
        probes = self.prober(lambda points: fn(self.members(points, some, False)))
        points = np.vstack([probes.near, probes.far, self.weights @ self.points])
        found, width = [], _BLOCK // len(points) + 1
        for start in range(0, count, width):
            values = fn(self.members(points, slice(start, start + width), False))
            near, far = np.split(values[:-1], 2)
            found.append(probes.n_moments(near, far, values[-1]) > 0)
        return np.concatenate(found).reshape(self.shape)

    @cached_property
    def _mean(self) -> Any:
        mean = self._by_row(lambda f, w, _: w @ f.mean(), floats(0))
        return existing(mean, mean, self._exists(absolute_size))[0]

    def mean(self) -> Any:
        return self._mean

    def var(self) -> Any:
        second = self._by_row(
            lambda f, w, m: w @ (f.var() + (f.mean() - m) ** 2), floats(self._mean)
        )
        return existing(second, second, self._exists(lambda f: np.fmax(f.var(), f.mean() ** 2)))[0]


@_quietly
def settled_rows(kernel: Kernel, draws: Draws, rows: Predictors) -> Mask | bool:
    """Say at which rows the posterior is narrow, beside what one outcome could show."""
    size = kernel.size
    if 12 * size > _N_CONDENSED:
        return False
    centre, covariance = mean_and_covariance(draws.points, draws.weights)
    rows, entry = kernel.layout.in_basis(rows), entries(kernel.response)
    eta, *rest = rows.arguments(centre)
    found = entry(0.0 if entry.is_flat else eta, *rest)
    informations = [each for each, (i, j) in zip(found, entry.pairs, strict=True) if i == j]
    variances = [
        *(np.vecdot(rows.matrix[:, s] @ covariance[s, s], rows.matrix[:, s]) for s in rows.spans),
        *covariance.diagonal()[size:],
    ]
    # On a log or logit scale a wide spread is never harmless, however little an outcome shows.
    floors = [0.25 * (kernel.response.link != "identity"), *[0.25] * len(kernel.response.auxiliary)]
    shares = map(np.multiply, variances, map(np.maximum, informations, floors))
    return np.asarray(sum(shares) < _SETTLED)


@dataclass(frozen=True, eq=False, repr=False)
class CountedPredictive(Predictive):
    """For one sample, whose `prober` counts the moments of a function of the family."""

    prober: Any

    def _exists(self, fn: Callable[[Any], Floats]) -> Any:
        return self.prober(fn) > 0
