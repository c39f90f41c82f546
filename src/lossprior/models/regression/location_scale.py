"""Whether a response is a location and scale family, and how heavy its tails are, found by trial.

All of it is on the scale of the linear predictor: that of y, log y or logit y.
"""

from functools import lru_cache
from math import inf
from typing import Any, NamedTuple

import numpy as np

from lossprior.catalogue.density import log_density
from lossprior.models.regression.response import Response
from lossprior.numerics.arrays import Floats
from lossprior.numerics.grid import crossed
from lossprior.symbolic.domains import Domain

_RESIDUALS = np.array([[-0.4], [0.3], [0.9]])
_SHIFT, _LOG_UNIT = 0.37, 0.19
_POWERS = (1, -1, 2, -2)
_FAR_ON_A_LINE = 1e10 ** np.arange(1.0, 4.0)
_FAR_ON_A_LOG = np.array([150.0, 300.0, 600.0])  # Any further, y itself overflows.
_EXTREMES = np.array([-12.0, 0.0, 12.0])  # Of a shape's coordinate.


class Spread(NamedTuple):
    """An own parameter that is σ to the `power`. A row's information on eta falls as σ^-`decay`.

    `side` is 1 or -1 if the predictor can wander only up, or only down.
    """

    name: str
    power: int
    decay: int = 2
    side: int = 0


def _log_density(response: Response, z: Any, u: list[Any]) -> Floats:
    family = response.family
    support = Domain(family.support.low, family.support.high)
    return log_density(family)(support.value(z), u) + support.log_slope(z)


def _with(u: list[Any], j: int, value: Any) -> list[Any]:
    return [*u[:j], value, *u[j + 1 :]]


def _centred(response: Response) -> tuple[list[Any], int] | None:
    """Return trial coordinates and the tied one's place, if it shifts y; there it is 0."""
    family = response.family
    if family.discrete or response.substitution or response.link in ("probit", "cloglog"):
        return None
    j = family.names.index(response.tied)
    u = _with(list(family.trial_points), j, 0.0)
    moved = _log_density(response, _RESIDUALS + _SHIFT, _with(u, j, _SHIFT))
    return (u, j) if np.allclose(moved, _log_density(response, _RESIDUALS, u)) else None


@lru_cache(maxsize=256)
@np.errstate(all="ignore")
def scale_of(response: Response) -> Spread | None:
    """Return the parameter that stretches y about the predictor, if there is one."""
    if (centred := _centred(response)) is None:
        return None
    u, family = centred[0], response.family
    expected = _log_density(response, _RESIDUALS, u) - _LOG_UNIT
    for j, (name, domain) in enumerate(zip(family.names, family.domains, strict=True)):
        for power in _POWERS if j != centred[1] and domain == Domain(0, inf) else ():
            moved = _with(u, j, u[j] + power * _LOG_UNIT)
            if np.allclose(_log_density(response, _RESIDUALS * np.exp(_LOG_UNIT), moved), expected):
                return Spread(name, power)
    return None


@lru_cache(maxsize=256)
@np.errstate(all="ignore")
def tail_index(response: Response) -> float:
    """Return the least α for which a tail falls as |y - eta|^-α; infinite if all fall faster."""
    if (centred := _centred(response)) is None:
        return inf
    (u, j), family, scale = centred, response.family, scale_of(response)
    is_line = Domain(family.support.low, family.support.high).is_line
    far = _FAR_ON_A_LINE if is_line else _FAR_ON_A_LOG

    def indices(u: list[Any]) -> Floats:
        """Return the index between each two far values, on each side; NaN after an overflow."""
        z = np.outer(far, [-1, 1])[..., None]
        return np.diff(-_log_density(response, z, u), axis=0) / np.log(far[1] / far[0]) - 1

    near, further = indices(u)
    is_power = np.isclose(near, further, rtol=0.01, atol=0.01).all(-1) & np.isfinite(further).all(
        -1
    )
    if not is_power.any():
        return inf
    ranges = dict(zip(response.names, response.domains, strict=True))
    axes = [
        domain.coordinate(ranges[name].value(_EXTREMES))
        if name in ranges and not (scale and name == scale.name)
        else np.zeros(1)
        for name, domain in zip(family.names, family.domains, strict=True)
    ]
    corners = [each.ravel() for each in np.broadcast_arrays(*crossed(axes))]
    least = np.fmin.reduce(indices(_with(corners, j, 0.0))[-1][is_power], axis=None)
    return max(round(float(least), 3), 0.0)
