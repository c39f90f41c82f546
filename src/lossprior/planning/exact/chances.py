"""The posterior chance of each criterion's range, for any pair of totals near some probes."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats
from lossprior.planning.criteria import ONE_NUMBER, Criterion
from lossprior.planning.exact.arm import Arm, Posteriors
from lossprior.planning.exact.panels import covered, crossings

Gap = Callable[[Floats, Floats], Floats]
"""From the arms' coordinates to a number that is positive on one side of a criterion's bound."""


class Chances:
    """A chance is bilinear in the two posteriors' masses, with weights that no outcome changes."""

    def __init__(
        self, arms: Sequence[Arm], criteria: Sequence[Criterion], firsts: Floats, seconds: Floats
    ) -> None:
        self.first = first = Posteriors.resolving(arms[0], firsts)
        sides = [gaps_of(each, arms) for each in criteria]
        self.second, v = None, np.zeros(1)
        if len(arms) > 1:
            # The first arm's tail must be smooth on each of the second's panels too.
            second = Posteriors.resolving(arms[1], seconds)
            edges = [
                crossings(partial(_swapped, gap), second.u, first.axis.edges)[-1]
                for gaps in sides
                for gap in gaps
            ]
            self.second = second.split_at(np.concatenate(edges))
            v = self.second.u
        self._weights = []
        for gap, *more in sides:
            weights = covered(gap, first.axis, v)
            self._weights.append(weights + covered(more[0], first.axis, v) - 1 if more else weights)

    def given(self, seconds: Floats) -> Floats:
        """Return the chances by criterion, the second arm's total, and the first arm's node."""
        masses = np.ones((1, 1)) if self.second is None else self.second.masses(seconds)
        return np.array([masses @ weights.T for weights in self._weights])


def _swapped(gap: Gap, v: Floats, u: Floats) -> Floats:
    return gap(u, v)


def gaps_of(criterion: Criterion, arms: Sequence[Arm]) -> list[Gap]:
    """Return a function for each of the criterion's bounds."""

    def gap(side: int, bound: float, u: Floats, v: Floats) -> Floats:
        values = criterion.values(*map(Arm.member, arms, (u, v)))
        shape = np.broadcast_shapes(u.shape, v.shape)
        if values.ndim > len(shape) or values.size not in (u.size, v.size, np.prod(shape)):
            raise InputError(ONE_NUMBER)
        if not isinstance(criterion.quantity, str) and np.isnan(values).mean() > 0.5:
            raise InputError(f"The function in {criterion} is NaN. Make it defined everywhere.")
        return values - bound if side > 0 else bound - values

    bounds = ((1, criterion.above), (-1, criterion.below))
    return [partial(gap, side, bound) for side, bound in bounds if bound is not None]
