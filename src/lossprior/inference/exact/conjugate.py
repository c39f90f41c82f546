"""What the Dirichlet and the normal-inverse-Wishart solutions share."""

from collections.abc import Callable, Iterable
from math import inf, log, nan
from typing import Any

import numpy as np

from lossprior.catalogue import lookup
from lossprior.catalogue.member import Distribution
from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.distributions.drawn import Drawn, moments_in_tail
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.tails.poles import lines_through, moments_past_poles

N_PROBES = 64
DEPTHS = (1e-7, 1e-11)
_MOST_DRAWS, _MOST_VALUES = 400_000, 40_000_000
_FEWEST_FOR_POLES = 1000  # With room for fewer draws, there is none for the search.


class Marginal(Distribution):
    """A built-in distribution as a marginal, whose moments are NaN where they are infinite."""

    def __init__(self, family: str, **values: float) -> None:
        member = lookup.family(family).at(**values)
        super().__init__(member.family, member.u)

    def mean(self) -> float:
        mean = super().mean()
        return mean if abs(mean) < inf else nan

    def var(self) -> float:
        variance = super().var()
        return variance if variance < inf else nan


def draw_count(values_a_draw: int) -> int:
    """Return how many draws stand for the distribution of a derived quantity."""
    return min(_MOST_DRAWS, _MOST_VALUES // values_a_draw)


def _applied(fn: Callable[[Any], Any], member: Any, n: int) -> Floats:
    result = fn(member)
    if np.shape(result) not in ((), (n,)):
        raise InputError(
            "derive needs one number for each parameter value, but got the shape "
            f"{np.shape(result)}. Draws run along the first axis, so index with [..., 0]."
        )
    return np.broadcast_to(floats(result), n)


@np.errstate(all="ignore")
def derived(
    fn: Callable[[Any], Any],
    draws: Any,
    n: int,
    edges: Iterable[tuple[float, Any, Any]],
    members: Callable[[Floats], Any],
    points: Floats,
) -> Univariate:
    """Return the distribution of a function, from `n` draws of the family.

    Each of the `edges` is a way to an edge of the parameter space, within ε of which the mass is
    ε ** index: the index, and the family at the two `DEPTHS`. Those tell which moments exist. A
    pole inside the space, as in a ratio of means, is sought in coordinates in which `members` gives
    the family, and of which `points` are a few draws. The draws' own tail has the last word.
    """
    values = _applied(fn, draws, n)
    if np.isnan(values).any():
        raise InputError("The function is NaN for some parameter values. Make it defined for all.")
    centre = np.median(values)
    sizes = np.sort(np.abs(values - centre))
    n_moments = moments_in_tail(sizes[-max(n // 1000, 30) :])
    for index, *pair in edges:
        near, far = (np.abs(_applied(fn, each, N_PROBES)) + sizes[n // 2] for each in pair)
        powers = np.where(far == inf, inf, np.nan_to_num(np.log(far / near))) / log(
            DEPTHS[0] / DEPTHS[1]
        )
        power = float(np.quantile(powers, 0.75, method="nearest"))
        if power > 0.15:  # Slower growth is that of a logarithm.
            n_moments = min(n_moments, sum(order * power < 0.995 * index for order in (1, 2)))
    if n_moments and n >= _FEWEST_FOR_POLES:
        lines = lines_through(points, np.full(len(points), 1 / len(points)), 3)
        left = moments_past_poles(lambda at: _applied(fn, members(at), len(at)), *lines)
        n_moments = min(n_moments, int(left[0]))
    return Drawn(values, np.full(n, 1 / n), n_moments)
