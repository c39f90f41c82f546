"""Sums, differences, products and ratios of independent distributions and numbers."""

import operator
from collections.abc import Hashable
from dataclasses import dataclass
from math import isfinite
from numbers import Real

import numpy as np

from lossprior.errors import InputError
from lossprior.numerics.distributions.convolution import Product, Sum
from lossprior.numerics.distributions.listed import Listed
from lossprior.numerics.distributions.transformed import Affine, Reciprocal, moments
from lossprior.numerics.distributions.univariate import MOST_LISTED_VALUES, Univariate

_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
MOST_SOURCES = 50


@dataclass(frozen=True, eq=False, repr=False)
class _Outcomes(Listed):
    """A list that remembers the distributions it was made from."""

    operands: tuple[Univariate, ...] = ()

    @property
    def sources(self) -> frozenset[Hashable]:
        return frozenset().union(*(operand.sources for operand in self.operands))


def _number(value: float) -> _Outcomes:
    return _Outcomes(np.array([float(value)]), np.ones(1))


def combined(left: Univariate | float, symbol: str, right: Univariate | float) -> Univariate:
    """Return the distribution of ``left symbol right``; at most one of the two is a number.

    Examples
    --------
    >>> import lossprior as lp
    >>> gain = lp.from_moments(10, 3) - lp.from_moments(5, 4)
    >>> gain.std(), round(gain.sf(0), 6)
    (5.0, 0.841345)
    """
    for operand in (left, right):
        if not (
            isinstance(operand, Univariate) or (isinstance(operand, Real) and isfinite(operand))
        ):
            raise InputError(
                "A distribution can be combined with another of lossprior's, or with a finite "
                f"number, but got {operand!r:.100}. lp.pool([...]) converts one of SciPy's."
            )
    first, second = (x if isinstance(x, Univariate) else _number(x) for x in (left, right))
    if symbol == "/" and second.discrete and np.any(second.pmf(0) > 0):
        raise InputError(
            f"The divisor is 0 with probability {np.max(second.pmf(0)):.3g}, so there is no "
            "ratio. Compare the two by their difference."
        )
    if not first.discrete and not isinstance(right, Univariate):
        return _with_number(first, symbol, float(right))
    if not second.discrete and not isinstance(left, Univariate):
        if symbol == "-":
            return Affine(second, -1.0, float(left))
        return _with_number(
            _inverted(second) if symbol == "/" else second, symbol.replace("/", "*"), left
        )
    _check_pair(first, second)
    if first.discrete and second.discrete:
        return _enumerated(first, symbol, second)
    if symbol in "+-":
        return Sum(first, -second if symbol == "-" else second)
    return Product(first, _inverted(second) if symbol == "/" else second)


def _with_number(distribution: Univariate, symbol: str, number: float) -> Univariate:
    if symbol in "+-":
        scale, shift = 1.0, _OPERATIONS[symbol](0.0, number)
    else:
        scale, shift = _OPERATIONS[symbol](1.0, number), 0.0
    if scale == 0:
        return _number(0)
    if isinstance(distribution, Affine):
        return Affine(
            distribution.base, distribution.scale * scale, distribution.shift * scale + shift
        )
    return Affine(distribution, scale, shift)


def _inverted(distribution: Univariate) -> Univariate:
    if distribution.discrete:
        return combined(1, "/", distribution)
    _check_single(distribution)
    if distribution.support()[1] <= 0:  # Only a positive quantity keeps its digits in both tails.
        return -Reciprocal(-distribution)
    return distribution.base if isinstance(distribution, Reciprocal) else Reciprocal(distribution)


def _check_single(distribution: Univariate) -> None:
    if (count := np.size(distribution.support()[0])) > 1:
        raise InputError(
            f"This is a batch of {count} distributions, one for each row. Take one at a time."
        )
    if distribution.is_mixed:
        raise InputError(
            "This distribution has both a density and values with mass of their own, and can only "
            "be shifted or scaled. Combine draws from rvs() instead."
        )


def _check_pair(first: Univariate, second: Univariate) -> None:
    _check_single(first)
    _check_single(second)
    if first.sources & second.sources:
        raise InputError(
            "Both sides depend on the same quantity or posterior, so they are not independent. "
            "Write the expression with each used once, as a / b - 1 for (a - b) / b, or use "
            "derive() for a function of one posterior's parameters."
        )
    if len(first.sources | second.sources) > MOST_SOURCES:
        raise InputError(
            f"At most {MOST_SOURCES} distributions can be combined. Use draws from rvs() instead."
        )


def _enumerated(first: Univariate, symbol: str, second: Univariate) -> Univariate:
    """List every outcome with the operation itself, so that a tie such as 49 / 49 is exact."""
    (values, weights), (others, other_weights) = first.listing(), second.listing()
    if len(values) * len(others) > 4 * MOST_LISTED_VALUES:
        raise InputError(
            f"These distributions have {len(values):,} and {len(others):,} likely values, too "
            "many pairs to list. Combine draws from rvs() instead."
        )
    others, other_weights = others[other_weights > 0], other_weights[other_weights > 0]
    # The lists stop short of the far tails, so the moments come from the operands' own.
    if symbol == "/":
        exact = moments(Product(first, Listed.of(1 / others, other_weights)))
    elif symbol == "-":
        exact = moments(Sum(first, Affine(second, -1.0, 0.0)))
    else:
        exact = moments((Sum if symbol == "+" else Product)(first, second))
    outcomes = _OPERATIONS[symbol](values[:, None], others).ravel()
    listed = Listed.of(outcomes, np.outer(weights, other_weights).ravel())
    return _Outcomes(listed.values, listed.weights, exact, (first, second))
