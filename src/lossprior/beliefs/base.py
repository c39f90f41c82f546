"""What every belief offers: a distribution's methods, and the means to integrate over it."""

from abc import abstractmethod
from collections.abc import Callable
from math import inf, nan
from typing import Any, TypeAlias

import numpy as np

from lossprior.beliefs.records import Records
from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.distributions.support import Support
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.tails.divergence import Tail as Tail
from lossprior.numerics.tails.divergence import diverges as diverges

Integrand: TypeAlias = Callable[[Floats], Floats]

LARGEST = 1e150  # No node is larger, so that its square is finite.


def elementwise(fn: Callable[[Any], Any]) -> Integrand:
    """Return a user's function of one number, or of an array, as a function of an array."""

    def values(x: Floats) -> Floats:
        with np.errstate(all="ignore"):
            try:
                result = floats(fn(x))
            except (TypeError, ValueError):  # It uses `math`, `max` or `if` on its argument.
                result = floats([_overflowing(fn, each) for each in x])
        if result.shape not in ((), x.shape):
            raise InputError(
                f"The function must give one number for each value, but gave shape {result.shape} "
                f"for {len(x)} values."
            )
        return np.broadcast_to(result, x.shape)

    return values


def _overflowing(fn: Callable[[Any], Any], x: float) -> Any:
    try:
        return fn(x)
    except OverflowError:
        return inf


class Belief(Univariate):
    """The distribution of one observation: listed atoms, plus diffuse mass.

    The weights of `atoms` and `nodes` together sum to 1.
    """

    complete: bool = False
    """Whether it is a partial statement, whose own shape gives way to a family's."""

    @property
    def statement(self) -> "Belief":
        """What the user stated, before any family completed it."""
        return self

    @property
    def has_shape(self) -> bool:
        """Whether it is a whole distribution, which a lone quantile is not."""
        return all(leaf is self or leaf.has_shape for leaf, _ in self.leaves())

    def starting_points(self, q: Any) -> Any:
        """Return quantiles to start a search from; with no shape, a value that was stated."""
        if self.has_shape:
            return self.ppf(q)
        lone = next(leaf for leaf, _ in self.leaves() if not leaf.has_shape)
        return lone.statement.cells().high[0] + 0 * floats(q)

    def cells(self) -> Records:
        """Return the intervals whose masses the belief states, in order, if it is of that kind."""
        return Records.exactly()

    def leaves(self) -> list[tuple["Belief", float]]:
        """Return the beliefs that this one is a sum of, each with its share."""
        return [(self, 1.0)]

    def mapped(self, change: Callable[["Belief"], "Belief"]) -> "Belief":
        """Return the belief with a change made to each of its `leaves`."""
        return change(self)

    def atoms(self) -> Records:
        """Return the mass that is a finite list of exact or censored values."""
        return Records.exactly()

    @abstractmethod
    def nodes(
        self, integrand: Callable[[Floats], Floats] | None = None, tolerance: float = 1e-9
    ) -> tuple[Floats, Floats]:
        """Return points and positive weights that integrate over the mass outside `atoms`.

        Without `integrand`, the rule suits powers, logs and exponentials of x. With one, which
        maps n points to an array of shape (k, n), it is refined until all k integrals are good
        to `tolerance`.
        """

    @abstractmethod
    def tails(self) -> tuple[Tail, ...]:
        """Return each end that the diffuse mass approaches, to judge if an integral is finite."""

    @abstractmethod
    def describe(self) -> str:
        """Return the belief in one line, as the user stated it."""

    @abstractmethod
    def integral(self, fn: Integrand, breaks: Floats) -> float:
        """Return E fn(X), or NaN, for a function of arrays that may jump just after `breaks`."""

    @abstractmethod
    def check_within(self, support: Support) -> None:
        """Raise an `InputError` if any mass lies outside the support."""

    def on(self, support: Support, open_tails: bool = False) -> "Belief":
        """Return the belief with what the user left unsaid taken from a family's support."""
        return self

    def span(self) -> tuple[float, float]:
        """Return the ends of the mass that `nodes` covers, or (inf, -inf) if there is none."""
        return self.support()

    @property
    def is_only_a_mean(self) -> bool:
        """Whether the belief, or a part of it, states a mean and nothing else."""
        return False

    def expect(self, fn: Callable[[Any], Any] = lambda x: x) -> float:
        """Return the expectation of ``fn(X)``, or NaN if it is not finite.

        The function may have kinks and jumps.

        Examples
        --------
        >>> import lossprior as lp
        >>> demand = lp.from_moments(100, 20)
        >>> round(demand.expect(lambda x: np.maximum(x - 100, 0)), 6)
        7.978846
        """
        if not callable(fn):
            raise InputError(f"expect takes a function, such as lambda x: x**2, but got {fn!r}.")
        value = self.integral(elementwise(fn), np.empty(0))
        return value if np.isfinite(value) else nan

    def mean(self) -> float:
        """Return the mean, or NaN if there is none."""
        return self.expect()

    def var(self) -> float:
        """Return the variance, or NaN if there is none."""
        mean = self.mean()
        return nan if np.isnan(mean) else self.expect(lambda x: (x - mean) ** 2)

    def listing(self) -> tuple[Floats, Floats]:
        values = np.unique(self.atoms().low[self.atoms().is_exact])
        if self.span()[0] <= self.span()[1]:
            values = np.union1d(values, super().listing()[0])
        return values, self.pdf(values)

    def __repr__(self) -> str:
        return f"<belief: {self.describe()}>"


class Delegating(Belief):
    """A belief that keeps what the user stated, and leaves the numbers to another."""

    @property
    @abstractmethod
    def inner(self) -> Belief: ...

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        """Whether all the mass is on separate values."""
        return self.inner.discrete

    @property
    def is_mixed(self) -> bool:
        return self.inner.is_mixed

    def atoms(self) -> Records:
        return self.inner.atoms()

    def nodes(
        self, integrand: Integrand | None = None, tolerance: float = 1e-9
    ) -> tuple[Floats, Floats]:
        return self.inner.nodes(integrand, tolerance)

    def tails(self) -> tuple[Tail, ...]:
        return self.inner.tails()

    def integral(self, fn: Integrand, breaks: Floats) -> float:
        return self.inner.integral(fn, breaks)

    def check_within(self, support: Support) -> None:
        self.inner.check_within(support)

    def span(self) -> tuple[float, float]:
        return self.inner.span()

    def support(self) -> tuple[float, float]:
        return self.inner.support()

    def _density(self, x: Floats) -> Floats:
        return self.inner._density(x)

    def _log_density(self, x: Floats) -> Floats:
        return self.inner._log_density(x)

    def _tail(self, x: Floats, upper: bool) -> Floats:
        return self.inner._tail(x, upper)

    def _point(self, q: Floats, upper: bool) -> Floats:
        return self.inner._point(q, upper)

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        return self.inner._draw(shape, rng)
