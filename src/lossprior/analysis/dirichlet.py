"""The Dirichlet process: uncertainty about a whole distribution, with no model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil, inf, isnan, log, nan, sqrt
from numbers import Integral
from typing import Any

import numpy as np

from lossprior.beliefs.atoms import Atoms
from lossprior.beliefs.base import Belief
from lossprior.beliefs.convert import as_belief, read_belief
from lossprior.beliefs.mixture import Updated, updated
from lossprior.beliefs.records import Records
from lossprior.beliefs.redistribution import mass_between
from lossprior.beliefs.stated import Range, number, read_range
from lossprior.errors import ImproperError, InputError
from lossprior.models.observed import DataOptions, Outcome, observe
from lossprior.numerics.arrays import Floats, Seed
from lossprior.numerics.distributions.listed import Listed
from lossprior.numerics.distributions.support import Support
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.progress import progress
from lossprior.numerics.tails.divergence import diverges

MOST_ATOMS_DRAWN = 2_000_000_000
MOST_ATOMS_HELD = 100_000_000
_LEFT_UNBROKEN = 1e-7  # Of the stick; it goes to the last atom.
_BATCH = 200_000


@dataclass(frozen=True, eq=False, init=False, repr=False)
class DirichletProcess:
    """A random distribution F that is centred on `belief`, and is worth `c` observations.

    Parameters
    ----------
    belief : belief or None
        The expected F. It can be left out when `c` is 0, which gives the Bayesian bootstrap.
    c : float
        Var F(A) = M(A) (1 - M(A)) / (c + 1), where M is the belief.
    support : (low, high), optional
        The range of the data, which a belief given as quantiles or moments takes as its own.
    discrete : bool
        Whether the data are counts.

    Examples
    --------
    >>> process = DirichletProcess({0.1: 20, 0.9: 80}, c=2).update([41, 65])
    >>> process.c, round(process.mean().mean(), 6)
    (4.0, 51.5)
    """

    belief: Belief | None
    c: float
    support: Support | None

    def __init__(
        self,
        belief: Any = None,
        c: float | None = None,
        *,
        support: Range = None,
        discrete: bool = False,
    ) -> None:
        if c is None and belief is not None:
            raise InputError("Give c, the number of observations that the belief is worth.")
        worth, limits = 0.0 if c is None else number(c, "c"), read_range(support, discrete)
        if worth < 0 or (worth > 0 and belief is None):
            raise InputError(f"c is {worth:g}, but it must be 0, or positive with a belief.")
        object.__setattr__(self, "belief", whole_belief(belief, limits) if worth else None)
        object.__setattr__(self, "c", worth)
        object.__setattr__(self, "support", limits)

    def __repr__(self) -> str:
        return f"DirichletProcess({self.belief!r}, c={self.c:g})"

    def update(
        self,
        data: Any,
        *,
        column: Any = None,
        censored: Any = None,
        event: Any = None,
        truncated: Any = None,
        weights: Any = None,
    ) -> "DirichletProcess":
        """Return the posterior; the keywords are those of `Prior.update`."""
        support = self.support or Support()
        options = DataOptions(column, censored, event, truncated, weights)
        records = observe(data, Outcome(support), options).records
        if not len(records):
            return self
        belief = updated(self.belief, self.c, records, support.discrete)
        return DirichletProcess(belief, self.c + records.total, support=self.support)

    def mean(self) -> Belief:
        """Return the expected distribution, which is also that of the next observation."""
        if self.belief is None:
            raise ImproperError("With c = 0 and no data there is no distribution. Add either.")
        return self.belief

    @cached_property
    def _parts(self) -> Updated:
        """The stated belief and the rows, with weights that count observations."""
        belief = self.mean()
        if not isinstance(belief, Updated):
            return Updated(belief, self.c, Records.exactly())
        factor = self.c / (belief.c + belief.records.total)
        records = belief.records.scaled(factor)
        if records.truncation is not None and np.isfinite(records.truncation).any():
            kind = "truncated"
        elif (records.high[~records.is_exact] < inf).any():
            kind = "left- or interval-censored"
        else:
            return Updated(belief.belief, belief.c * factor, records)
        raise InputError(
            f"With {kind} rows, only mean() is available: the posterior is then a mixture of "
            "Dirichlet processes with no closed form. Fit a family for the uncertainty."
        )

    @cached_property
    def _censored(self) -> Records:
        rows = self._parts.records[~self._parts.records.is_exact]
        return rows[np.argsort(rows.low)]

    @cached_property
    def _exact(self) -> Records:
        rows = self._parts.records[self._parts.records.is_exact]
        return rows[np.argsort(rows.low)]

    def var(self, low: float = -inf, high: float = inf) -> float:
        """Return the variance of the chance that F gives to values above `low`, up to `high`."""
        if not (np.ndim(low) == np.ndim(high) == 0 and low <= high):
            raise InputError(f"var takes two numbers with low ≤ high, but got {low} and {high}.")
        parts, rows, exact = self._parts, self._censored, self._exact
        mean = float(mass_between(self.mean(), np.array(float(low)), np.array(float(high))))
        if not len(rows):
            return mean * (1 - mean) / (self.c + 1)
        if mean == 0:
            return 0.0
        # The chances of outliving each cell, once in it, are independent and beta-distributed.
        edges = np.unique(np.concatenate([[-inf, low, high], rows.low[rows.low < high]]))
        known = _weight_from(exact, edges, "right")
        if parts.belief is not None:
            known += parts.c * parts.belief._sf(edges)
        ending = known[:-1] - known[1:]
        surviving = known[1:] + _weight_from(rows, edges[1:], "left")
        at_risk, before = ending + surviving, edges[1:] <= low
        with np.errstate(divide="ignore", invalid="ignore"):
            chance = np.where(at_risk > 0, surviving / at_risk, 0.0)
            # The log of one plus each chance's variance over its squared mean.
            spread = np.where(chance > 0, np.log1p(ending / (surviving * (at_risk + 1))), 0.0)
        reach, reach_spread = chance[before].prod(), np.expm1(spread[before].sum())
        passing_variance = chance[~before].prod() ** 2 * np.expm1(spread[~before].sum())
        return float(mean**2 * reach_spread + reach**2 * (1 + reach_spread) * passing_variance)

    def _pieces(self) -> list[tuple[float, Callable[[Floats], Floats]]]:
        """Return the stated belief's worth, and its quantiles, on each side of the last bound.

        A censored row can put real mass where the belief has very little, so that side needs
        atoms of its own.
        """
        belief, c = self._parts.belief, self._parts.c
        if len(self._censored):
            self.mean().rvs(rng=0)  # Refuses if nothing says what lies beyond the last bound.
        if belief is None:
            return []
        bound = self._censored.low[-1] if len(self._censored) else inf
        below, above = belief.cdf(bound), belief.sf(bound)
        pieces: list[tuple[float, Callable[[Floats], Floats]]] = [
            (c * below, lambda u: belief._ppf(u * below)),
            (c * above, lambda u: belief._isf(u * above)),
        ]
        return [piece for piece in pieces if piece[0] > 0]

    def _draws(self, n: int, rng: Seed, limit: int) -> Iterator[Atoms]:
        if not isinstance(n, Integral) or n < 1:
            raise InputError(f"The number of draws must be a whole number from 1, not {n!r}.")
        generator, pieces, exact = np.random.default_rng(rng), self._pieces(), self._exact
        sticks = [ceil((size := -log(_LEFT_UNBROKEN) * c) + 4 * sqrt(size)) + 2 for c, _ in pieces]
        n_atoms = sum(sticks) + len(self._parts.records)
        if n * n_atoms > limit or n_atoms > MOST_ATOMS_HELD // 5:
            raise InputError(
                f"{n:,} draws of {n_atoms:,} atoms each are too many: the limit is {limit:,} in "
                f"all and {MOST_ATOMS_HELD // 5:,} in one. Ask for fewer, or lower c."
            )
        batch = max(_BATCH // n_atoms, 1)
        for done in range(0, n, batch):
            count = min(batch, n - done)
            values = [np.broadcast_to(exact.low, (count, len(exact)))]
            log_weights = [_log_gamma(exact.weights, count, generator)]
            for (c, quantile), size in zip(pieces, sticks, strict=True):
                values.append(quantile(generator.uniform(1e-17, 1, (count, size))))
                total = np.maximum(_log_gamma(np.array([c]), count, generator), -1e6)
                log_weights.append(total + _log_broken_stick(c, count, size, generator))
            extra = _log_gamma(self._censored.weights, count, generator)
            for row in zip(np.hstack(values), np.hstack(log_weights), extra, strict=True):
                yield _with_censored(*row, self._censored.low)

    def sample(self, n: int, rng: Seed = None) -> list[Belief]:
        """Return `n` draws of F, each a discrete distribution; `rng` is a seed or a generator."""
        return list(self._draws(n, rng, MOST_ATOMS_HELD))

    def derive(self, fn: Callable[[Belief], float], draws: int = 4000, rng: Seed = 0) -> Univariate:
        """Return the distribution of ``fn(F)``, from `draws` draws of F.

        Its mean and variance are NaN where the belief's tails are too heavy for them.

        Examples
        --------
        >>> process = DirichletProcess().update([1, 2, 4, 9, 12])
        >>> process.derive(lambda f: f.median()).median()
        4.0
        """
        found = []
        with progress("Drawing distributions", draws) as advance:
            for each in self._draws(draws, rng, MOST_ATOMS_DRAWN):
                found.append(_one_number(fn, each))
                advance(1)
        results = np.array(found)
        if not np.isfinite(results).all():
            raise InputError("The function gave NaN or infinity for some draws of F.")
        plain = Listed.of(results, np.ones(draws))
        mean, variance = plain.mean(), plain.var()
        # F is far out in a tail about as often as the belief is, when one atom takes all the mass.
        for tail in self.mean().tails():
            centre, shares = self.mean().median(), np.array([1e-3, 1 - 1e-3])
            with np.errstate(all="ignore"):
                far = [
                    _one_number(fn, Atoms.of(np.array([centre, x]), shares)) for x in tail.points
                ]
                no_mean, no_variance = diverges(np.outer([1, 2], np.log(np.abs(far))), tail)
            mean = nan if no_mean else mean
            variance = nan if no_variance or isnan(mean) else variance
        return Listed(plain.values, plain.weights, (mean, variance))


def whole_belief(value: Any, support: Support | None) -> Belief:
    """Return a belief for use with no family, which a mean alone on the whole line is not."""
    belief = read_belief(value) if support is None else as_belief(value, support)
    if belief.is_only_a_mean and not belief.tails() and not len(belief.atoms()) > 1:
        raise InputError(
            f"The belief {belief.describe()} does not say how values spread. Give quantiles, a "
            "distribution, or lp.from_moments(mean, sd)."
        )
    return belief


def _one_number(fn: Callable[[Belief], float], distribution: Belief) -> float:
    result = np.asarray(fn(distribution))
    if result.size != 1 or result.dtype.kind not in "biuf":
        raise InputError(
            f"The function must give one number, as lambda f: f.mean() does, not {result!r:.100}."
        )
    return float(result.item())


def _weight_from(rows: Records, points: Floats, side: Any) -> Floats:
    """Return the weight of the sorted rows above each point; with side "left", or at it."""
    return np.append(np.cumsum(rows.weights[::-1])[::-1], 0)[rows.low.searchsorted(points, side)]


def _log_gamma(shapes: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Return the logs of gamma draws, which for a small shape would themselves underflow."""
    size = count, len(shapes)
    return np.log(rng.standard_gamma(shapes + 1, size)) - _log_steps(shapes, size, rng)


def _log_steps(rate: Floats | float, size: tuple[int, int], rng: np.random.Generator) -> Floats:
    return rng.standard_exponential(size) / np.maximum(rate, 1e-290)


def _log_broken_stick(c: float, count: int, size: int, rng: np.random.Generator) -> Floats:
    steps = _log_steps(c, (count, size - 1), rng)
    left = np.hstack([np.zeros((count, 1)), -np.cumsum(steps, axis=1)])
    left[:, :-1] += np.log(-np.expm1(-steps))
    return left


def _with_censored(values: Floats, log_weights: Floats, log_extra: Floats, bounds: Floats) -> Atoms:
    """Give each censored row's weight to the atoms above its bound, from the last row back."""
    if len(bounds):
        order = np.argsort(values)
        values, log_weights = values[order], log_weights[order]
        first = values.searchsorted(bounds, "right")
        later = np.append(np.logaddexp.accumulate(log_extra[::-1])[::-1], -inf)
        # Lifting a minute mass beyond the last bound, still to nothing, keeps its digits.
        top = log_weights[first[-1] :]
        top[:] = top - top.max() + max(top.max(), later[-2] - 50)
        above = np.logaddexp.accumulate(log_weights[::-1])[::-1][first]
        gains = np.logaddexp(above, later[:-1]) - np.logaddexp(above, later[1:])
        log_weights += np.cumsum(np.bincount(first, gains, len(values)))
    return Atoms.of(values, np.exp(log_weights - log_weights.max()))
