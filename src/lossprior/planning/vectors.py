"""The distribution of a function that returns several numbers, such as a table of return levels."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from lossprior.catalogue.family import Family
from lossprior.catalogue.member import Distribution
from lossprior.errors import InputError
from lossprior.inference.solution import Posterior
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.distributions.drawn import Drawn, Refined
from lossprior.numerics.distributions.stacked import Stacked
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.sampling.rare_events import Aimed

MOST_ENTRIES = 2000
_MOST_DRAWS, _FEWEST_DRAWS, _MOST_VALUES = 200_000, 10_000, 2_000_000
_BLOCK = 8192  # Draws at a time, so that the temporaries stay in the cache.
_FEW = 16  # Entries, up to which quadrature over one or two parameters is as quick as draws.


def drawn_member(family: Family, solution: Posterior, count: int, rng: Any) -> Distribution:
    """Return the family at draws of its parameters."""
    draws = solution.sample(count, rng)
    with np.errstate(all="ignore"):
        return Distribution(family, family.coordinates([draws[name] for name in family.names]))


def at(member: Distribution, index: Any) -> Distribution:
    """Return some of a member's entries."""
    return Distribution(member.family, [each[index] for each in np.broadcast_arrays(*member.u)])


@np.errstate(all="ignore")
def as_table(
    fn: Callable[..., Any], members: Sequence[Distribution]
) -> Callable[..., Floats] | None:
    """Return `fn` with a row for each parameter value and any entries after it; None if unlike.

    It may give a list of quantities, or pass an array to a method, as in ``f.sf([50, 100])``.
    """

    def listed(*members: Distribution) -> Floats:
        return np.moveaxis(floats(fn(*members)), 0, -1)

    def spread(*members: Distribution) -> Floats:
        return floats(fn(*(at(each, np.s_[:, None]) for each in members)))

    def stacked(*members: Distribution) -> Floats:
        return floats(fn(*members))

    for form in (stacked, listed, spread):
        # Two sizes tell the parameter values from entries that happen to be as many.
        with suppress(ValueError, TypeError):
            shapes = [form(*(at(each, np.s_[:n]) for each in members)).shape for n in (2, 3)]
            if shapes == [(n, *shapes[0][1:2]) for n in (2, 3)]:
                if (shapes[0][1:] or (1,))[0] > MOST_ENTRIES:
                    break
                return form
    return None


def derive(family: Any, solution: Posterior, fn: Callable[[Any], Any], new: Any) -> Univariate:
    """Return the distribution of fn(f); for one sample, with an entry for each of its numbers."""
    try:
        return solution.derive(fn, new)
    except InputError:
        if not isinstance(family, Family) or new is not None:
            raise
        few = drawn_member(family, solution, 3, np.random.default_rng(0))
        table = as_table(fn, [few])
        if table is None or not (shape := table(few).shape[1:]):
            raise
    (count,), together = shape, None

    @cache
    def entry(k: int) -> Univariate:
        return solution.derive(lambda f: table(f)[:, k])

    if count > _FEW or len(family.names) > 2:
        n_draws = int(np.clip(_MOST_VALUES // count, _FEWEST_DRAWS, _MOST_DRAWS))
        batch = drawn(table, [drawn_member(family, solution, n_draws, np.random.default_rng(0))])
        together = Refined.of(batch, lambda place: entry(int(place[0])))
    return Stacked(entry, count, together)


@np.errstate(all="ignore")
def drawn(table: Callable[..., Floats], members: Sequence[Distribution]) -> Drawn:
    """Return the distribution of a function's values at draws, with no moments."""
    starts = range(0, len(members[0].u[0]), _BLOCK)
    values = np.concatenate(
        [table(*(at(e, np.s_[k : k + _BLOCK]) for e in members)) for k in starts]
    )
    if np.isnan(values).any():
        raise InputError(
            f"The function is NaN for parameter values that hold "
            f"{np.isnan(values).mean(0).max():.2g} of the probability. Make it defined for all."
        )
    return Drawn(values, np.full(len(values), 1 / len(values)), 0)


def weighted_values(found: Any) -> tuple[Floats, Floats]:
    """Return the draws and weights behind a regression's derived quantity, or a mixture's."""
    found = found.bulk if isinstance(found, Aimed) else found
    if isinstance(found, Drawn):
        return found.values, found.weights
    values, weights = zip(*map(weighted_values, found.parts), strict=True)
    return np.concatenate(values), np.concatenate(list(map(np.multiply, weights, found.weights)))
