"""The predictors' distribution, m(x), as weighted rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
from scipy.special import ndtr

from lossprior.beliefs.base import Belief
from lossprior.beliefs.convert import as_belief
from lossprior.beliefs.stated import shares
from lossprior.beliefs.wrapped import is_distribution
from lossprior.errors import InputError
from lossprior.models.regression.frames import as_frame
from lossprior.models.regression.matrices import as_matrix
from lossprior.models.regression.rules import exact_nodes
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.support import Support
from lossprior.numerics.quadrature.thinning import gauss_rule
from lossprior.numerics.sampling.importance import quasi_normals

_MOST_ROWS = 4096
_MOST_NODES = 40
_NEAR_ZERO, _LOG_STEP = 0.15, 0.3


@dataclass(frozen=True, eq=False)
class Design:
    """Rows of predictors, as a frame or a matrix, with weights that sum to 1.

    Attributes
    ----------
    typical
        Equally likely rows, from which to learn knots and centres.
    is_continuous
        Whether the rows are quadrature nodes for some continuous column.
    """

    frame: Any
    weights: Floats
    typical: Any
    is_continuous: bool = False


def read_design(value: Any, as_arrays: bool, role: str = "design") -> Design | None:
    """Return a table of rows, or a mapping with a distribution for each column, as a design."""
    if value is None or isinstance(value, Design):
        return value
    if isinstance(value, Mapping) and any(
        is_distribution(each) or isinstance(each, Mapping) for each in value.values()
    ):
        design = _independent_columns(value)
        if not as_arrays:
            return design
        nodes, typical = as_matrix(design.frame, role), as_matrix(design.typical, role)
        return Design(nodes, design.weights, typical, design.is_continuous)
    frame = as_matrix(value, role) if as_arrays else as_frame(value, role).copy()
    if not len(frame):
        raise InputError(f"{role} has no rows. Give at least one, or leave it out.")
    return Design(frame, np.full(len(frame), 1 / len(frame)), frame)


def _column(name: str, value: Any, is_alone: bool) -> tuple[Any, Floats, bool]:
    """Return a column's values, their chances, and whether they stand for a continuum."""
    if isinstance(value, Mapping) and all(isinstance(key, str | bool) for key in value):
        chances = shares(list(value.values()), f"The chances of the levels of {name}")
        return np.array(list(value), dtype=object), chances / chances.sum(), False
    if not (is_distribution(value) or isinstance(value, Mapping)):
        values, counts = np.unique(np.atleast_1d(value), return_counts=True)
        return values, counts / counts.sum(), False
    belief = as_belief(value, Support(-inf, inf))
    if not np.isfinite(belief.var()):
        raise InputError(
            f"The design's {name} has no variance, so the information is infinite. Give it "
            "lighter tails."
        )
    centre, spread = belief.mean(), belief.std()

    def ripples(x: Floats) -> Floats:
        """A rule that resolves these also resolves a steep logistic curve anywhere in the bulk."""
        z = (x - centre) / spread
        return 2 + np.cos(np.outer([5, 12], z) + 1) * np.exp(-((z / 4) ** 2))

    points, weights = exact_nodes(belief, None if belief.discrete else ripples)
    if is_alone and not belief.discrete and belief.pdf(np.array([-1e-9, 1e-9]) * spread).any():
        points, weights = _graded_toward_zero(belief, points, weights, spread)
    if belief.discrete and (points == np.floor(points)).all():
        points = points.astype(np.int64)
    return points, weights, not belief.discrete


def _graded_toward_zero(
    belief: Belief, points: Floats, weights: Floats, spread: float
) -> tuple[Floats, Floats]:
    """Return the rule with nodes at every scale near 0, where a steep slope's information lies."""

    def share(x: Floats) -> Floats:
        return np.exp(-((x / (_NEAR_ZERO * spread)) ** 2))

    sizes = spread * np.exp(np.arange(-32, np.log(7 * _NEAR_ZERO), _LOG_STEP))
    near = np.concatenate([-sizes[::-1], sizes])
    masses = belief.pdf(near) * share(near) * np.abs(near)
    rest = weights * (1 - share(points))
    points, weights = (
        np.append(points, near),
        np.append(rest, masses / masses.sum() * (1 - rest.sum())),
    )
    order = points.argsort()[weights[points.argsort()] > 0]
    return points[order], weights[order]


def _independent_columns(stated: Mapping[str, Any]) -> Design:
    import pandas as pd

    columns = {name: _column(name, value, len(stated) == 1) for name, value in stated.items()}
    levels = ndtr(quasi_normals(len(columns), 0, _MOST_ROWS)).T
    typical = pd.DataFrame(
        {
            name: values[chances.cumsum()[:-1].searchsorted(level)]
            for (name, (values, chances, _)), level in zip(columns.items(), levels, strict=True)
        }
    )
    long = [
        n
        for n, (v, _, smooth) in columns.items()
        if smooth or (len(v) > 40 and v.dtype.kind in "if")
    ]
    room = _MOST_ROWS / np.prod(
        [len(c[0]) for n, c in columns.items() if n not in long], dtype=float
    )
    count = int(room ** (1 / max(len(long), 1)))
    is_continuous = any(smooth for _, _, smooth in columns.values())
    if count < (2 if long else 1):
        return Design(typical, np.full(_MOST_ROWS, 1 / _MOST_ROWS), typical, is_continuous)
    rules = {name: column[:2] for name, column in columns.items()}
    for name in long:
        points, chances = rules[name]
        if len(points) > count:
            rules[name] = gauss_rule(points.astype(float), chances, min(count, _MOST_NODES))
    places = np.indices([len(values) for values, _ in rules.values()]).reshape(len(rules), -1)
    chosen = list(zip(rules.items(), places, strict=True))
    frame = pd.DataFrame({name: values[place] for (name, (values, _)), place in chosen})
    weights = np.prod([chances[place] for (_, (_, chances)), place in chosen], axis=0)
    kept = weights > 1e-30
    return Design(frame[kept], weights[kept] / weights[kept].sum(), typical, is_continuous)
