"""What a family's density shows by trial: its form, and how heavy its tails are.

Tails and normality are those of x's coordinate on the support: of x, log x or logit x.
"""

from collections.abc import Mapping
from functools import lru_cache
from math import inf
from typing import Any

import numpy as np

from lossprior.catalogue import lookup
from lossprior.catalogue.density import log_density
from lossprior.catalogue.family import Family
from lossprior.numerics.arrays import Floats
from lossprior.numerics.quadrature.grid import crossed
from lossprior.symbolic.domains import Domain

TRIAL_COORDINATES = np.array([[-0.4], [0.3], [0.9]])
_FAR_ON_A_LINE = 1e10 ** np.arange(1.0, 4.0)
_FAR_ON_A_LOG = np.array([150.0, 300.0, 600.0])  # Any further, x itself overflows.
_EXTREMES = np.array([-12.0, 0.0, 12.0])  # Of a shape's coordinate.


def coordinate_log_density(family: Family, z: Any, u: list[Any]) -> Floats:
    """Return the log-density of x's coordinate `z`."""
    support = Domain(family.support.low, family.support.high)
    return log_density(family)(support.value(z), u) + support.log_slope(z)


@lru_cache(maxsize=256)
@np.errstate(all="ignore")
def is_normal(family: Family) -> bool:
    """Say whether x's coordinate is normal under every member."""
    if family.discrete or family.conditions:
        return False
    values = coordinate_log_density(family, np.arange(-3.0, 4.0)[:, None], family.trial_points)
    return bool(np.allclose(np.diff(values, 3, axis=0), 0))


@lru_cache(maxsize=256)
@np.errstate(all="ignore")
def has_density_of(family: Family, name: str) -> bool:
    """Say whether the family, whatever it is called, is this continuous built-in one."""
    other, declared = lookup.family(name), family.declaration
    if (family.support, list(declared.parameters.values())) != (
        other.support,
        list(other.declaration.parameters.values()),
    ):
        return False
    values = dict(zip(family.names, family.values(family.trial_points), strict=True)) | family.fixed
    u = other.coordinates([values[each] for each in declared.parameters])
    own = coordinate_log_density(family, TRIAL_COORDINATES, family.trial_points)
    return bool(np.allclose(own, coordinate_log_density(other, TRIAL_COORDINATES, u)))


@np.errstate(all="ignore")
def least_tail_index(family: Family, shapes: Mapping[str, Domain]) -> float:
    """Return the least α for which a tail falls as |z|^-α; infinite if all fall faster.

    The `shapes` range over their domains. The other parameters only shift and stretch z.
    """
    is_line = Domain(family.support.low, family.support.high).is_line
    far = _FAR_ON_A_LINE if is_line else _FAR_ON_A_LOG

    def indices(axes: list[Floats]) -> Floats:
        """Return the index between each two far values, on each side; NaN after an overflow."""
        values = coordinate_log_density(family, np.outer(far, [-1, 1])[..., None], axes)
        return np.diff(-values, axis=0) / np.log(far[1] / far[0]) - 1

    pairs = zip(family.names, family.trial_points, strict=True)
    near, further = indices([each * (name in shapes) for name, each in pairs])
    is_power = (np.isclose(near, further, rtol=0.01, atol=0.01) & np.isfinite(further)).all(-1)
    if not is_power.any():
        return inf
    axes = [
        domain.coordinate(shapes[name].value(_EXTREMES)) if name in shapes else np.zeros(1)
        for name, domain in zip(family.names, family.domains, strict=True)
    ]
    corners = [each.ravel() for each in np.broadcast_arrays(*crossed(axes))]
    return max(round(float(np.fmin.reduce(indices(corners)[-1][is_power], axis=None)), 3), 0.0)
