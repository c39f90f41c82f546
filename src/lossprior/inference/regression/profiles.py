"""Long tails that bend, which draws around the peak would pass by without a sign.

A hidden chance can fade to nothing in some rows while the other parameters make up for it. Its
profile is followed outward, as in Geweke's (1989, Econometrica 57) split densities, but with the
rest moved to their best, and each step gives a proposal one of its parts.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.optimise.ascent import Local, ascend, positive_inverse
from lossprior.numerics.optimise.modes import Laplace, Mode, lower_root

FAR = "A tail is far longer than a normal's."
_DISTANCES = 3.0 * 1.5 ** np.arange(9)  # In sds at the peak.
_NORMAL = 4.0  # In the log of a step's mass. The first step of a normal is further down than this.
_FADED = 7.5  # Past this, the rest of a tail cannot move a quantile.
_UNSEEN, _TELLING = 7.0, 0.01  # In sds; and in the peak's mass, which these normals overstate.
_SETTLED = 0.05  # Of the squared Newton decrement.

Evaluate = Callable[[Floats, bool], Local]


def long_tails(local: Evaluate, peak: Mode, functions: Floats) -> list[Mode]:
    """Return normals along each tail of some linear functions that is longer than a normal's."""
    return [
        each for row in functions for side in (1, -1) for each in _tail(local, peak, side * row)
    ]


def reaches_far(steps: Sequence[Mode], peak: Mode) -> bool:
    """Say whether they hold mass where a correction to the normal has no draws."""
    far = (each for each in steps if peak.laplace.distance(each.laplace.point) > _UNSEEN)
    return bool(sum(np.exp(each.log_mass - peak.log_mass) for each in far) > _TELLING)


def _tail(local: Evaluate, peak: Mode, function: Floats) -> Iterator[Mode]:
    point, root = peak.laplace
    scores = function @ root / np.linalg.norm(function @ root)
    across, along, reached = root @ np.linalg.svd(scores[None])[2][1:].T, root @ scores, 0.0
    for distance in _DISTANCES:
        start = point + (distance - reached) * along

        def reduced(steps: Floats, is_curved: bool, start: Floats = start) -> Local:
            value, gradient, bends, _ = local(start + across @ steps, is_curved)
            return Local(
                value, gradient @ across, None if bends is None else across.T @ bends @ across
            )

        origin = np.zeros(len(point) - 1)
        steps = ascend(reduced, origin, origin + distance, _SETTLED).point
        height, _, bends, _ = reduced(steps, True)
        if bends is None or not np.isfinite(height + bends.sum()):
            return
        # The next step goes on in the direction that this one took.
        along, point = (
            (start + across @ steps - point) / (distance - reached),
            start + across @ steps,
        )
        inverse = positive_inverse(bends + np.eye(len(bends)) / distance**2)
        rest = across @ floats(np.linalg.cholesky((inverse + inverse.T) / 2))
        found = Mode(
            Laplace(point, lower_root(np.column_stack([rest, along * distance / 4]))), height
        )
        if not found.log_mass > peak.log_mass - (_FADED if reached else _NORMAL):
            return
        reached = distance
        yield found
