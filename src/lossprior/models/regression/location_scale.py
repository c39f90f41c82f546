"""Whether a response is a location and scale family, and how heavy its tails are, found by trial.

All of it is on the scale of the linear predictor: that of y, log y or logit y.
"""

from functools import lru_cache
from math import inf
from typing import Any, NamedTuple

import numpy as np

from lossprior.catalogue.traits import (
    TRIAL_COORDINATES,
    coordinate_log_density,
    is_normal,
    least_tail_index,
)
from lossprior.models.regression.response import Response
from lossprior.numerics.arrays import Floats
from lossprior.symbolic.domains import Domain

_SHIFT, _LOG_UNIT = 0.37, 0.19
_POWERS = (1, -1, 2, -2)


class Spread(NamedTuple):
    """An own parameter that is σ to the `power`. A row's information on eta falls as σ^-`decay`.

    `side` is 1 or -1 if the predictor can wander only up, or only down.
    """

    name: str
    power: float
    decay: int = 2
    side: int = 0


def _log_density(response: Response, z: Any, u: list[Any]) -> Floats:
    return coordinate_log_density(response.family, z, u)


def _with(u: list[Any], j: int, value: Any) -> list[Any]:
    return [*u[:j], value, *u[j + 1 :]]


def _centred(response: Response) -> tuple[list[Any], int] | None:
    """Return trial coordinates and the tied one's place, if it shifts y; there it is 0."""
    family = response.family
    if family.discrete or response.substitution or response.link in ("probit", "cloglog"):
        return None
    j = family.names.index(response.modelled)
    u = _with(list(family.trial_points), j, 0.0)
    moved = _log_density(response, TRIAL_COORDINATES + _SHIFT, _with(u, j, _SHIFT))
    return (u, j) if np.allclose(moved, _log_density(response, TRIAL_COORDINATES, u)) else None


@lru_cache(maxsize=256)
@np.errstate(all="ignore")
def scale_of(response: Response) -> Spread | None:
    """Return the parameter that stretches y about the predictor, if there is one."""
    if (centred := _centred(response)) is None:
        return None
    u, family = centred[0], response.family
    expected = _log_density(response, TRIAL_COORDINATES, u) - _LOG_UNIT
    for j, (name, domain) in enumerate(zip(family.names, family.domains, strict=True)):
        for power in _POWERS if j != centred[1] and domain == Domain(0, inf) else ():
            moved = _with(u, j, u[j] + power * _LOG_UNIT)
            if np.allclose(
                _log_density(response, TRIAL_COORDINATES * np.exp(_LOG_UNIT), moved), expected
            ):
                return Spread(name, power)
    return None


@lru_cache(maxsize=256)
@np.errstate(all="ignore")
def tail_index(response: Response) -> float:
    """Return the least α for which a tail falls as |y - eta|^-α; infinite if all fall faster."""
    if _centred(response) is None:
        return inf
    shapes, scale = dict(response.auxiliary), scale_of(response)
    shapes.pop(scale.name if scale else "", None)
    return least_tail_index(response.family, shapes)


@lru_cache(maxsize=256)
@np.errstate(all="ignore")
def is_normal_about_predictor(response: Response) -> bool:
    """Say whether y's coordinate is normal with the mean eta, and any own parameter its scale."""
    if not is_normal(response.family) or (centred := _centred(response)) is None:
        return False
    up, down = (_log_density(response, side * TRIAL_COORDINATES, centred[0]) for side in (1, -1))
    scale = scale_of(response)
    return np.allclose(up, down) and set(response.auxiliary) <= {scale and scale.name}
