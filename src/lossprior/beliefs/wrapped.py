"""A belief that a user gives as a distribution."""

import re
from dataclasses import dataclass
from functools import cached_property
from math import isfinite
from typing import Any

import numpy as np

from lossprior.beliefs.atoms import Atoms
from lossprior.beliefs.base import Belief, Delegating
from lossprior.beliefs.counts import MOST_LISTED
from lossprior.beliefs.foreign import (
    Foreign,
    ForeignContinuous,
    ForeignCount,
    is_discrete,
    method_of,
)
from lossprior.errors import InputError
from lossprior.numerics.arrays import floats
from lossprior.numerics.distributions.support import Support


def is_distribution(value: object) -> bool:
    """Say whether the value has the methods that a belief is read from."""
    return all(method_of(value, name) for name in ("cdf", "ppf")) and (
        hasattr(value, "pdf") or hasattr(value, "pmf")
    )


@dataclass(frozen=True, eq=False, repr=False)
class Wrapped(Delegating):
    """A SciPy or PreliZ distribution, or any object with SciPy's method names.

    `ends` replaces its own support where that is off by rounding.
    """

    distribution: Any
    ends: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        self.inner  # noqa: B018 (refuses invalid parameters now)

    def _ends(self) -> tuple[float, float]:
        source = self.distribution
        unset = InputError(
            f"The belief {self.describe()} has no parameter values. Give it some, as in "
            "scipy.stats.gamma(3, scale=20)."
        )
        if getattr(source, "is_frozen", True) is False or isinstance(source, type):
            raise unset
        stated = getattr(source, "support", None)
        try:
            if stated is None:
                stated = (
                    source.ppf(0.0) + is_discrete(source) * (source.cdf(source.ppf(0.0)) == 0),
                    source.ppf(1.0),
                )
            with np.errstate(all="ignore"):
                low, high = stated() if callable(stated) else stated
        except TypeError:
            raise unset from None
        median = (
            0.0 if hasattr(source, "dist") and callable(stated) else method_of(source, "ppf")(0.5)
        )
        if np.ndim(low) or np.ndim(high) or np.ndim(median):
            raise InputError(
                f"The belief {self.describe()} is an array of distributions. Give one, with a "
                "single number for each parameter, or combine several with lp.pool. For a "
                "regression's predictive d at one row, give dict(zip(levels, d.ppf(levels)))."
            )
        if not (low <= high and isfinite(median)):
            raise InputError(
                f"The belief {self.describe()} has invalid parameters. Check that each is finite "
                "and in its range; a scale, for one, must be positive."
            )
        return float(low), float(high)

    @cached_property
    def inner(self) -> Belief:
        source = self.distribution
        low, high = ends = self.ends or self._ends()
        if not is_discrete(source):
            return ForeignContinuous(source, ends)
        listed = getattr(source, "dist", source)
        if hasattr(listed, "xk"):  # scipy.stats.rv_discrete(values=...)
            return Atoms.of(floats(listed.xk) + (low - listed.xk[0]), floats(listed.pk))
        count = ForeignCount(source, ends)
        if high - low < MOST_LISTED:
            values = np.arange(low, high + 1)
            weights = count.pdf(values)
            if abs(weights.sum() - 1) < 1e-6:
                return Atoms.of(values, weights)
        elif count.median() % 1 == 0:
            return count
        raise InputError(
            f"The belief {self.describe()} is discrete, but its mass on the whole numbers does "
            "not sum to 1. Check its parameters, or list its values with "
            "scipy.stats.rv_discrete(values=...)."
        )

    def on(self, support: Support, open_tails: bool = False) -> Belief:
        source, (low, high) = self.distribution, self.support()
        overshoot = max(
            support.low - low if low < support.low else 0,
            high - support.high if high > support.high else 0,
        )
        if not overshoot or self.discrete or not hasattr(source, "kwds"):
            return self
        # A truncated normal's end is loc + a * scale, which can miss 0 by a rounding error.
        count = source.dist.numargs
        loc = source.args[count] if len(source.args) > count else source.kwds.get("loc", 0)
        if overshoot <= 1e-15 * max(
            abs(loc), high if high > support.high and isfinite(high) else 0
        ):
            return Wrapped(source, (max(low, support.low), min(high, support.high)))
        return self

    def describe(self) -> str:
        source = self.distribution
        if hasattr(source, "kwds") and hasattr(source, "dist"):
            stated = [_short(value) for value in source.args]
            stated += [f"{name}={_short(value)}" for name, value in source.kwds.items()]
            return f"{source.dist.name}({', '.join(stated)})"
        text = " ".join(re.sub(r"\x1b\[\d+m", "", str(source)).split())  # PreliZ prints in bold.
        return getattr(source, "name", type(source).__name__) if " at 0x" in text else text

    def _moment(self, name: str, order: int) -> float | None:
        return self.inner.moment(name, order) if isinstance(self.inner, Foreign) else None

    def mean(self) -> float:
        own = self._moment("mean", 1)
        return super().mean() if own is None else own

    def var(self) -> float:
        own = self._moment("var", 2)
        return super().var() if own is None else own


def _short(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, int | float | np.number) else str(value)
