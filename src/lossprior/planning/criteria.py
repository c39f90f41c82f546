"""What a study must show to succeed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf, isfinite
from numbers import Real
from typing import Any

import numpy as np

from lossprior.errors import InputError, unknown
from lossprior.numerics.arrays import Floats, floats
from lossprior.priors.construction import Construction

ONE_NUMBER = "A criterion's function gives one number for each parameter value."
CLOSEST = 1e-6  # To 0 or 1, for a probability that the quadrature can still tell from it.


def _odds(f: Any) -> Any:
    support, mean = f.family.support, f.mean()
    return (mean - support.low) / (support.high - mean)


COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "difference": lambda first, second: first.mean() - second.mean(),
    "ratio": lambda first, second: np.divide(first.mean(), second.mean()),
    "odds_ratio": lambda first, second: np.divide(_odds(first), _odds(second)),
}


@dataclass(frozen=True)
class Criterion:
    """It holds if the posterior chance that `quantity` lies in its range exceeds `probability`."""

    quantity: str | Callable[..., Any]
    above: float | None
    below: float | None
    probability: float

    def __repr__(self) -> str:
        name = getattr(self.quantity, "__name__", self.quantity)
        name = "the quantity" if name == "<lambda>" else name
        if self.below is None:
            return f"P({name} > {self.above:g}) > {self.probability:g}"
        start = "" if self.above is None else f"{self.above:g} < "
        return f"P({start}{name} < {self.below:g}) > {self.probability:g}"

    @property
    def is_monotone(self) -> bool:
        """Whether it is known to turn only once as the first arm's mean rises."""
        return isinstance(self.quantity, str) and None in (self.above, self.below)

    @np.errstate(all="ignore")
    def values(self, *members: Any) -> Floats:
        """Return the quantity, for each arm's family at arrays of parameter values."""
        if callable(self.quantity):
            try:
                found = self.quantity(*members)
            except ValueError as error:
                if "broadcast" not in str(error):  # NumPy's word, as for f.sf([50, 100]).
                    raise
                raise InputError(ONE_NUMBER) from error
        elif len(members) == 1:
            found = members[0].parameters[self.quantity]
        else:
            found = COMPARISONS[self.quantity](*members)
        try:
            return floats(found)
        except (TypeError, ValueError):
            raise InputError(f"A criterion's function gives numbers, not {found!r:.60}.") from None

    def contains(self, values: Floats) -> Any:
        """Say which values lie in the range; an infinite one is beyond any bound."""
        is_above = True if self.above is None else values > self.above
        return is_above & (True if self.below is None else values < self.below)


def criterion(
    quantity: str | Callable[..., Any],
    above: float | None = None,
    below: float | None = None,
    probability: float = 0.95,
) -> Criterion:
    """Return a rule for `design`: the posterior chance of a range must exceed `probability`.

    Parameters
    ----------
    quantity
        For one arm, a parameter's name or ``fn(f)`` as for `Prior.derive`. For two, "difference",
        "ratio" or "odds_ratio" of the first arm's mean to the second's, or ``fn(f1, f2)``.
    above, below
        The ends of the range. With both, the quantity must lie between them.

    Examples
    --------
    >>> criterion("difference", above=0, probability=0.975)
    P(difference > 0) > 0.975
    """
    if not (isinstance(quantity, str) or callable(quantity)):
        raise InputError(
            f"quantity is a name, such as 'difference', or a function, but got {quantity!r:.60}."
        )
    ends: dict[str, Any] = {"above": above, "below": below}
    for name, end in ends.items():
        if end is not None and not (isinstance(end, Real) and isfinite(end)):
            raise InputError(f"{name} is one finite number, but got {end!r:.60}.")
    if above is None and below is None:
        raise InputError("Give above or below, as in criterion('difference', above=0).")
    if above is not None and below is not None and above >= below:
        raise InputError(
            f"This criterion cannot be met: no value is both above {above:g} and below {below:g}."
        )
    if not isinstance(probability, Real) or not CLOSEST <= probability <= 1 - CLOSEST:
        raise InputError(
            f"probability lies from {CLOSEST:g} to {1 - CLOSEST:g}, such as 0.95, but got "
            f"{probability!r:.60}."
        )
    return Criterion(quantity, above, below, float(probability))


def read_criteria(success: Any, priors: Sequence[Construction]) -> tuple[Criterion, ...]:
    """Return one criterion or a list as a tuple, after checking that they suit the arms."""
    criteria = tuple(success) if isinstance(success, list | tuple) else (success,)
    if not criteria or not all(isinstance(each, Criterion) for each in criteria):
        raise InputError(
            f"success is an lp.criterion(...), or a list of them, but got {success!r:.60}."
        )
    for each in criteria:
        if callable(each.quantity):
            continue
        low, high = _range(each.quantity, priors)
        least, most = -inf if each.above is None else each.above, each.below
        if least >= high or (most is not None and most <= low):
            raise InputError(f"{each} cannot be met: {each.quantity} lies in ({low:g}, {high:g}).")
    return criteria


def _range(name: str, priors: Sequence[Any]) -> tuple[float, float]:
    if len(priors) == 1:
        (prior,) = priors
        if name in COMPARISONS and name not in prior.names:
            raise InputError(f"{name!r} compares two arms. Give two priors, or name a parameter.")
        if name not in prior.names:
            raise unknown("parameter", name, prior.names)
        domains = getattr(prior.model, "domains", None)
        domain = domains and domains[prior.names.index(name)]
        return (domain.low, domain.high) if domain else (-inf, inf)
    if name not in COMPARISONS:
        raise unknown("comparison of two arms", name, COMPARISONS)
    first, second = (each.model.support for each in priors)
    if name == "difference":
        return first.low - second.high, first.high - second.low
    if name == "odds_ratio" and max(first.high - first.low, second.high - second.low) == inf:
        raise InputError("An odds_ratio is for chances. Use 'ratio' or 'difference'.")
    return 0 if name == "odds_ratio" or min(first.low, second.low) >= 0 else -inf, inf
