"""The base of every one-dimensional distribution that users receive."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from pkgutil import resolve_name
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats, Seed, floats, plain

MOST_LISTED_VALUES = 5_000_000
MAX_DRAWN_VALUES = 200_000_000
_quietly = np.errstate(all="ignore")


def probabilities(q: ArrayLike) -> Floats:
    """Return `q` as an array, after checking that it holds probabilities."""
    try:
        array = floats(q)
    except (TypeError, ValueError):
        raise InputError(f"A probability is a number from 0 to 1, but got {q!r}.") from None
    inside = (array >= 0) & (array <= 1)
    if not inside.all():
        value = array[~inside].flat[0]
        hint = f" For {value:g}%, write {value / 100:g}." if 1 < value <= 100 else ""
        raise InputError(f"A probability lies between 0 and 1, but got {value:g}.{hint}")
    return array


class Univariate(ABC):
    """A distribution of one number, with SciPy's method names.

    A subclass writes `_tail`, `_point` and a density. These take and return float arrays, can
    trust their input, and run with NumPy's warnings off. It may hold a batch of distributions, such
    as one for each row of new data; arguments then broadcast against the batch, as in SciPy. A
    moment that does not exist is NaN.

    `+`, `-`, `*` and `/` give the distribution of the result for independent quantities.
    """

    discrete: bool = False
    table_reach: float = 0.0
    """If this is costly to evaluate, the least tail probability that a table of it should hold."""
    __array_ufunc__ = None  # So that a NumPy number on the left defers to the operators below.

    @abstractmethod
    def _tail(self, x: Floats, upper: bool) -> Floats:
        """Return the chance of more than x if `upper`, and otherwise that of x or less."""

    @abstractmethod
    def _point(self, q: Floats, upper: bool) -> Floats:
        """Invert `_tail`."""

    @abstractmethod
    def mean(self) -> Any:
        """Return the mean, or NaN if there is none."""

    @abstractmethod
    def var(self) -> Any:
        """Return the variance, or NaN if there is none."""

    def _density(self, x: Floats) -> Floats:
        """Return the density, or the mass if discrete. A subclass writes this or its log."""
        return np.exp(self._log_density(x))

    def _log_density(self, x: Floats) -> Floats:
        return np.log(self._density(x))

    @_quietly
    def _cdf(self, x: Floats) -> Floats:
        return self._tail(x, False)

    @_quietly
    def _sf(self, x: Floats) -> Floats:
        return self._tail(x, True)

    @_quietly
    def _ppf(self, q: Floats) -> Floats:
        return self._point(q, False)

    @_quietly
    def _isf(self, q: Floats) -> Floats:
        return self._point(q, True)

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        return self._ppf(floats(rng.random(shape)))

    @_quietly
    def pdf(self, x: ArrayLike) -> Any:
        """Return the density at `x`; for a discrete distribution, the mass."""
        return plain(self._density(floats(x)))

    @_quietly
    def logpdf(self, x: ArrayLike) -> Any:
        """Return the log of `pdf`."""
        return plain(self._log_density(floats(x)))

    def pmf(self, x: ArrayLike) -> Any:
        """Return the chance of exactly `x`."""
        return plain(np.exp(self.logpmf(x)))

    def logpmf(self, x: ArrayLike) -> Any:
        """Return the log of `pmf`."""
        if not self.discrete:
            raise InputError("This distribution is continuous: use pdf or logpdf.")
        return self.logpdf(x)

    def cdf(self, x: ArrayLike) -> Any:
        """Return the chance of `x` or less."""
        return plain(self._cdf(floats(x)))

    def sf(self, x: ArrayLike) -> Any:
        """Return the chance of more than `x`."""
        return plain(self._sf(floats(x)))

    def ppf(self, q: ArrayLike) -> Any:
        """Return the quantile with probability `q` below it."""
        return plain(self._ppf(probabilities(q)))

    def isf(self, q: ArrayLike) -> Any:
        """Return the quantile with probability `q` above it."""
        return plain(self._isf(probabilities(q)))

    def median(self) -> Any:
        """Return the median."""
        return self.ppf(0.5)

    def std(self) -> Any:
        """Return the standard deviation, or NaN if there is none."""
        return plain(np.sqrt(self.var()))

    def interval(self, confidence: float = 0.95) -> tuple[Any, Any]:
        """Return the central interval that holds the given probability."""
        tail = (1 - probabilities(confidence)) / 2
        return self.ppf(tail), self.isf(tail)

    def support(self) -> tuple[Any, Any]:
        """Return the least and the greatest possible value."""
        return self.ppf(0.0), self.isf(0.0)

    @_quietly
    def rvs(
        self,
        size: int | tuple[int, ...] | None = None,
        random_state: Seed = None,
        *,
        rng: Seed = None,
    ) -> Any:
        """Return random draws; `rng`, or SciPy's `random_state`, is a seed or a generator."""
        generator = np.random.default_rng(random_state if rng is None else rng)
        shape = None if size is None else tuple(np.atleast_1d(size))
        if shape and not (min(shape) >= 0 and np.prod(floats(shape)) <= MAX_DRAWN_VALUES):
            raise InputError(f"size gives up to {MAX_DRAWN_VALUES:,} draws, but is {size!r}.")
        return plain(self._draw(shape, generator))

    @property
    def is_mixed(self) -> bool:
        """Whether there are both a density and values with mass of their own."""
        return False

    @property
    def sources(self) -> frozenset[Hashable]:
        """What this depends on; two distributions that share a source are not independent."""
        return frozenset([id(self.__dict__.get("_source", self))])

    def with_tolerance(self, least: float) -> "Univariate":
        """Return a quicker form, if any, whose tails below `least` are good only absolutely."""
        return self

    def _with(self, **changed: Any) -> Self:
        """Return a view that shares this one's caches."""
        view = object.__new__(type(self))
        vars(view).update(vars(self), **changed)
        return view

    def drawn_from(self, source: object) -> Self:
        """Mark this as one view of a joint distribution, and so as dependent on its other views."""
        self.__dict__["_source"] = source
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        # One that was asked of a prior holds compiled code, so it is pickled as that question.
        question = self.__dict__.get("_asked_of")
        return super().__reduce_ex__(protocol) if question is None else (question, ())

    def listing(self) -> tuple[Floats, Floats]:
        """Return a discrete distribution's values and their masses, short of the far tails."""
        for tail in (1e-15, 1e-12, 1e-9):
            low, high = floats(self.ppf(tail)).item(), floats(self.isf(tail)).item()
            if high - low < MOST_LISTED_VALUES:
                values = np.arange(low, high + 1)
                return values, self.pdf(values)
        raise InputError(
            f"This distribution has more than {MOST_LISTED_VALUES:,} likely values, too many for "
            "exact arithmetic. Combine draws from rvs() instead."
        )

    def __add__(self, other: "Univariate | float") -> "Univariate":
        return _combined(self, "+", other)

    def __sub__(self, other: "Univariate | float") -> "Univariate":
        return _combined(self, "-", other)

    def __mul__(self, other: "Univariate | float") -> "Univariate":
        return _combined(self, "*", other)

    def __truediv__(self, other: "Univariate | float") -> "Univariate":
        return _combined(self, "/", other)

    def __rsub__(self, other: float) -> "Univariate":
        return _combined(other, "-", self)

    def __rtruediv__(self, other: float) -> "Univariate":
        return _combined(other, "/", self)

    def __neg__(self) -> "Univariate":
        return _combined(self, "*", -1)

    __radd__ = __add__
    __rmul__ = __mul__


class Inverted(Univariate):
    """A distribution whose quantiles are solved for, in whichever tail keeps its digits."""

    @abstractmethod
    def _quantiles(self, below: Floats, above: Floats) -> Floats:
        """Return the values with these probabilities on either side."""

    def _point(self, q: Floats, upper: bool) -> Floats:
        return self._quantiles(1 - q, q) if upper else self._quantiles(q, 1 - q)


def _combined(left: Univariate | float, symbol: str, right: Univariate | float) -> Univariate:
    # Looked up by name when it is used, since its results are subclasses of ours.
    return resolve_name(f"{__package__}.arithmetic:combined")(left, symbol, right)
