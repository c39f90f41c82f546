"""What a response's density does toward each end of its parameters, found by trial."""

from functools import lru_cache
from math import inf
from typing import Any, NamedTuple

import numpy as np

from lossprior.catalogue.density import log_density
from lossprior.catalogue.information import information
from lossprior.catalogue.traits import TRIAL_COORDINATES
from lossprior.models.regression.location_scale import Spread, scale_of
from lossprior.models.regression.response import Response
from lossprior.numerics.arrays import Floats
from lossprior.symbolic.domains import Domain

_FAR = np.array([[8.0], [10.0], [12.0]])  # In a coordinate. Much further, terms cancel to noise.
_ETAS = np.array([0.2, -0.3, 0.5])
_TRIALS = 7.0  # Enough for the trial outcomes to lie inside.
_AT_ZERO = -30.0  # The log of a positive threshold that no trial can tell from 0.


class Limit(NamedTuple):
    """Toward `sign` × infinity in own coordinate `place`, for an outcome inside the support.

    Attributes
    ----------
    fall
        The log-density's fall in each unit of distance: 0, positive, infinite, or NaN if unclear.
    settling
        If `fall` is 0, the density nears its limit as exp(-settling × distance).
    sides
        The ways, -1 and 1, in which eta can wander as far as exp(fall × distance) at no cost.
    """

    place: int
    sign: int
    fall: float
    settling: float = 0.0
    sides: tuple[int, ...] = ()


def _outcomes(response: Response, of_trials: bool = False) -> Floats:
    """Return ordinary outcomes inside the support; NaN where it has none, or rows set its end."""
    support = response.family.support
    if not support.discrete:
        return response.outcomes.value(TRIAL_COORDINATES[:, 0])
    y = np.minimum(max(support.low, 0) + np.arange(1.0, 4.0), support.high - 1)
    return np.where((y > support.low) & (of_trials or not response.family.unset), y, np.nan)


def _log_density(response: Response, y: Any, eta: Any, place: int = 0, moved: Any = 0.0) -> Floats:
    v = [moved * (k == place) for k in range(len(response.auxiliary))]
    for k, (name, domain) in enumerate(response.auxiliary.items()):
        if name == response.threshold:  # It lies at 0, below the trial outcomes.
            v[k] = v[k] + (domain.coordinate(0.0) if domain.low < 0 else _AT_ZERO)
    trials = _TRIALS if response.family.unset else 1.0
    u = response.coordinates(eta, *v, *[trials] * len(response.constants))
    return log_density(response.family)(y, u)


def _limit(response: Response, place: int, sign: int) -> Limit:
    y = _outcomes(response, of_trials=True)
    near, far = -np.diff(_log_density(response, y, _ETAS, place, sign * _FAR), axis=0) / 2
    if (~np.isfinite(far) | (far > np.maximum(1.5 * near, 1))).all() and np.isfinite(y).all():
        return Limit(place, sign, inf)
    if (np.abs(far) < np.minimum(np.abs(near) / 2, 0.1)).all():
        return Limit(place, sign, 0.0, round(float(np.median(np.log(near / far)))) / 2)
    fall = round(float(far[0]), 1)
    if not (fall > 0 and np.allclose([near, far], fall, atol=0.02)):
        return Limit(place, sign, np.nan)

    def is_free(side: int, distance: float) -> bool:
        etas = np.array([[0.0], [side * np.exp(fall * _FAR[-1, 0]) / 10]])
        here, there = _log_density(response, y, etas, place, sign * distance)
        return bool((there > here - 3).all())

    if is_free(-1, 0.0) or is_free(1, 0.0):  # Then the spread is not what lets it wander.
        return Limit(place, sign, np.nan)
    return Limit(place, sign, fall, 0.0, tuple(s for s in (-1, 1) if is_free(s, _FAR[-1, 0])))


@lru_cache(maxsize=256)
@np.errstate(all="ignore")
def limits(response: Response) -> tuple[Limit, ...]:
    """Return both ends of each own parameter. Where a scale shrinks, the fall is infinite."""
    if response.family.has_several_parts:  # One part's end leaves the others as they are.
        return ()
    if response.further:
        names = response.plain.names
        own = (each for each in limits(response.plain) if names[each.place] in response.names)
        return tuple(each._replace(place=response.names.index(names[each.place])) for each in own)
    scale, found = scale_of(response), []
    for place, (name, domain) in enumerate(zip(response.names, response.domains, strict=True)):
        for sign, end in ((-1, domain.low), (1, domain.high)):
            is_narrow = scale and name == scale.name and sign * scale.power < 0 and end in (0, inf)
            found.append(Limit(place, sign, inf) if is_narrow else _limit(response, place, sign))
    return tuple(found)


def spread_of(response: Response) -> Spread | None:
    """Return the parameter that widens y about the predictor, if there is one."""
    response = response.plain
    wide = next((each for each in limits(response) if each.sides), None)
    if (scale := scale_of(response)) or wide is None:
        return scale
    name, power = response.names[wide.place], wide.sign / wide.fall
    return Spread(name, power, len(wide.sides), sum(wide.sides))


def shrinking(response: Response) -> int | None:
    """Return the place of an own parameter that can put all the mass on one value, if any."""
    if response.family.discrete:
        return None
    scale = scale_of(response)
    steep = (each.place for each in limits(response) if each.fall == inf)
    return next((k for k in steep if not scale or response.names[k] == scale.name), None)


def is_shift(response: Response, name: str) -> bool:
    """Say whether a parameter only shifts y or log y, in the part of the family that has it."""
    if name == response.threshold:
        return name == response.modelled and response.domain.is_line
    part, own, _ = response.family.holder(name)
    if (j := information(part).location) is None or part.parts:
        return False
    return own == part.names[j] or (own == "mean" and part.names[j] in part.declaration.by_mean)


def is_spread(response: Response, name: str) -> bool:
    """Say whether a parameter is the one that can put all the mass on one value."""
    place = shrinking(response.plain)
    return place is not None and response.plain.names[place] == name


@lru_cache(maxsize=256)
@np.errstate(all="ignore")
def falls_both_ways(response: Response) -> bool:
    """Say whether an outcome inside the support loses without bound as eta goes either way."""
    etas = np.array([-40.0, -20.0, 20.0, 40.0])[:, None]
    values = np.maximum(_log_density(response, _outcomes(response), etas), -1e300)
    is_falling = (values[[0, 3]] < values[[1, 2]] - 1) | (values[[0, 3]] < -1e6)
    return bool(scale_of(response) or is_falling.all())


@lru_cache(maxsize=256)
@np.errstate(all="ignore")
def rises(response: Response) -> bool:
    """Say whether a larger eta makes y larger, as a mean does and a rate does not."""
    support = response.family.support
    y = max(support.low, 0) + np.arange(2.0) if support.discrete else _outcomes(response)[:2]
    values = _log_density(response, y, np.array([[0.0], [0.5]]))
    return bool(np.diff(np.diff(values, axis=0)).item() > 0)


@lru_cache(maxsize=256)
@np.errstate(all="ignore")
def is_near_its_link(response: Response) -> bool:
    """Say whether an outcome is best explained by about the eta that the link gives it."""
    support = response.family.support
    y = Domain(support.low, support.high).value(np.array([2.0, 3.0]))
    y = np.ceil(y) if support.discrete else y
    values = _log_density(response, y, response.linked(y) + np.array([[0.0], [-2.5], [2.5]]))
    return bool((values.argmax(0) == 0).all())


@lru_cache(maxsize=256)
@np.errstate(all="ignore")
def is_log_concave(response: Response) -> bool:
    """Say whether a row's log-likelihood is concave in eta, so that no row can be ignored."""
    if response.further or response.family.has_several_parts:  # A spread or a part can.
        return False
    etas, y = np.linspace(-12, 12, 49)[:, None], np.nan_to_num(_outcomes(response), nan=1.0)
    bends = [
        np.diff(_log_density(response, y, etas, place, moved), 2, axis=0)
        for place in range(max(len(response.v), 1))
        for moved in (-2.0, 0.0, 2.0)
    ]
    return not (np.array(bends) > 1e-6).any()
