"""What exists for one sample whose hazard is constant between cuts.

The likelihood is at most a product of one factor for each rate, and nears that bound along each
axis. So the axes alone decide, however many there are.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from lossprior.inference.existence.sample import Existence
from lossprior.inference.solution import Propriety
from lossprior.messages import C
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.drawn import moments_below
from lossprior.numerics.tails.integrals import DivergentDirection
from lossprior.symbolic.domains import Coordinates

_NEAR, _FAR = 30.0, 40.0  # In a log rate.
_LOW = 10.0  # The other log rates are lowered so far that most lives outlast their intervals.


class RateExistence(Existence):
    """Paths run down each log rate, then up each."""

    @cached_property
    @np.errstate(all="ignore")
    def _paths(self) -> tuple[Floats, Floats, Floats]:
        """A central point, each path's direction, and the rate at which mass falls along it."""
        prior, size = self.prior, len(self.prior.names)
        intervals, marks = prior.model.declaration.partition, prior.factor.starting_points
        ordinary = 1 / (max(intervals.cuts, default=prior.loss.records.low.max(initial=0)) or 1.0)
        centre = np.log([np.median(marks.get(name, ordinary)) for name in prior.names])
        centre, axes = np.nan_to_num(centre), np.vstack([-np.eye(size), np.eye(size)])
        near, far = (
            prior.log_kernel(list(np.exp(u).T)) + u.sum(1)
            for u in (centre + _NEAR * axes, centre + _FAR * axes)
        )
        return centre, axes, np.where(far > -np.inf, (near - far) / (_FAR - _NEAR), np.inf)

    @cached_property
    def escape(self) -> DivergentDirection | None:
        falls, size = self._paths[2], len(self.prior.names)
        place = int(falls.argmin())
        return (
            None
            if falls[place] > 1e-6
            else DivergentDirection(place % size, 1 if place >= size else -1, True)
        )

    @property
    def propriety(self) -> Propriety:
        """The verdict, with its cause."""
        if (escape := self.escape) is None:
            return Propriety(True)
        family, name = self.prior.model, self.prior.names[escape.axis]
        low, high = family.declaration.partition.ends[[*family.declaration.parameters].index(name)]
        lack = "No one is known to be at risk" if escape.sign > 0 else "There is no event"
        return Propriety(
            False,
            f"{lack} between {low:g} and {high:g}, so the density of {name} is improper. Add "
            "data, drop a cut, or give a belief that reaches there, with " + C + " above 0.",
        )

    def moments(self, j: int) -> tuple[int, DivergentDirection | None]:
        count = moments_below(self._paths[2][len(self.prior.names) + j] - 1e-4)
        return count, None if count == 2 else DivergentDirection(j, 1, True)

    @np.errstate(all="ignore")
    def moments_of(self, function: Callable[[Coordinates], Any]) -> int:
        centre, axes, falls = self._paths
        size = len(centre)
        # All the rates may fall together too, as they must for a low quantile to grow.
        axes = np.vstack([axes, -np.ones(size), axes[:size]])
        falls = np.hstack([falls, falls[:size].sum(), falls[:size]])
        starts = centre - _LOW * (np.arange(len(axes)) > 2 * size)[:, None]
        near, far = (np.abs(function(list((starts + t * axes).T))) for t in (_NEAR, _FAR))
        growths = np.where(np.isinf(far), np.inf, np.log(far / near) / (_FAR - _NEAR))
        is_growing = (growths > 1e-6) & (falls < np.inf)
        return moments_below((falls / growths)[is_growing].min(initial=np.inf) - 1e-4)
