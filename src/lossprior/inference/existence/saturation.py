"""Data that the effects alone can fit perfectly, which leaves a spread unbounded."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from lossprior.inference.existence.ends import binding
from lossprior.inference.existence.ray_rates import Effects
from lossprior.inference.solution import Propriety
from lossprior.messages import InPython, PriorFor
from lossprior.models.hierarchy.rows import GroupedRows
from lossprior.models.regression.limits import shrinking
from lossprior.numerics.arrays import Floats, Mask

_FIRST_ROWS = 2000


def _effects_matrix(rows: GroupedRows) -> Any:
    """Return Z, with columns of unit length."""
    from scipy import sparse

    matrix = sparse.vstack([each.adder(each.z) for each in rows.members]).T.tocsr()
    lengths = np.sqrt((matrix * matrix).sum(0))
    return (matrix * (1 / np.where(lengths > 0, lengths, 1))).tocsr()


def _residuals(rows: GroupedRows, targets: Floats, exact: Mask) -> Floats:
    """Return what is left of the targets on the exact rows, after coefficients and effects."""
    members, table = rows.members[0], np.vstack([rows.matrix.T, targets]) * exact
    if len(rows.members) == 1 and len(members.z) == 1:
        z = members.z[0] * exact
        sizes = members.totals(z * z)
        table -= z * (members.totals(table * z) / np.where(sizes > 0, sizes, 1))[:, members.codes]
        gram = table[:-1] @ table.T
        sizes, axes = np.linalg.eigh(gram[:, :-1])
        kept = sizes > 1e-13 * len(targets)
        return (
            table[-1] - (axes[:, kept] @ (gram[:, -1] @ axes[:, kept] / sizes[kept])) @ table[:-1]
        )
    from scipy import sparse
    from scipy.sparse.linalg import lsmr

    system = sparse.hstack([_effects_matrix(rows), rows.matrix / len(targets) ** 0.5]).tocsr()[
        exact
    ]
    left = targets[exact]
    for tolerance in (1e-3, 1e-14, 1e-14):  # A rough solution settles nearly every case.
        left = left - system @ lsmr(system, left, atol=tolerance, btol=tolerance, maxiter=2000)[0]
        if np.linalg.norm(system.T @ left) < 1e-3 * np.linalg.norm(left):
            break
    return left


def effects_of(rows: GroupedRows) -> Effects:
    """Return what the rules for further predictors need of the groups."""
    return Effects(_effects_matrix(rows), lambda chosen: _can_fit(rows[chosen]))


def _can_fit(rows: GroupedRows) -> bool:
    """Say whether the coefficients and the effects can fit every outcome exactly."""
    rows = replace(rows, records=binding(rows))
    response, records = rows.response, rows.records
    exact, support = records.is_exact, response.family.support
    is_inside = exact | (records.low > support.low) & (records.high < support.high)
    if not is_inside.any():
        return False
    targets = response.linked(np.where(is_inside, records.low / 2 + records.high / 2, np.nan))
    if rows.layout.offset is not None:
        targets -= rows.layout.offset[rows.index]
    unit = np.ptp(targets[is_inside])
    if exact.any():
        rounding = 1e-14 * np.abs(targets[exact]).max() + 1e-10 * np.ptp(targets[exact])
        targets -= 0 if rows.layout.level is None else targets[exact][0]
        if np.abs(_residuals(rows, np.where(exact, targets, 0.0), exact)).max() > rounding:
            return False
    return not _is_contradicted(rows, unit or 1.0)


def exact_fit(rows: GroupedRows, names: Sequence[str]) -> Propriety | None:
    """Refuse data on which a continuous family can shrink onto the predictor and the effects."""
    if (place := shrinking(rows.response)) is None or not _can_fit(rows):
        return None
    return Propriety(
        False if rows.records.is_exact.all() else None,
        "The coefficients and the group effects can fit the "
        f"outcomes exactly, so nothing tells {names[rows.layout.size + place]} from the spread "
        "between groups. Add rows within the groups, give each row's se, or give a belief that has "
        "some spread.",
    )


def _is_contradicted(rows: GroupedRows, unit: float) -> bool:
    """Say whether censored rows rule out every predictor that passes through the exact ones."""
    records, support = rows.records, rows.response.family.support
    if records.is_exact.all():
        return False
    from scipy import sparse
    from scipy.optimize import LinearConstraint, milp

    ends = [
        rows.response.linked(each.clip(support.low, support.high))
        for each in (records.low, records.high)
    ]
    offset = 0.0 if rows.layout.offset is None else rows.layout.offset[rows.index]
    system = sparse.hstack([_effects_matrix(rows), rows.matrix])
    within = LinearConstraint(system, (ends[0] - offset) / unit, (ends[1] - offset) / unit)
    return bool(milp(np.zeros(system.shape[1]), constraints=within, bounds=(-inf, inf)).status == 2)


def separation(rows: GroupedRows, bounds: tuple[Mask, Mask]) -> Propriety | None:
    """Refuse outcomes that some effects put all on the right side, so that their sds run off."""
    floor, ceiling = bounds
    if not len(rows) or (floor & ceiling).any():
        return None
    from scipy.optimize import LinearConstraint, milp

    signs = 1.0 * floor - ceiling
    order = np.argsort(rows.members[0].codes, kind="stable")
    system = (_effects_matrix(rows) * signs[:, None]).tocsr()[order[signs[order] != 0]]
    for part in (system[:_FIRST_ROWS], system):
        found = milp(
            np.zeros(part.shape[1]), constraints=LinearConstraint(part, 1), bounds=(-inf, inf)
        )
        if found.status == 2:
            return None
    return Propriety(
        False,
        "The group effects together separate the outcomes perfectly, so the likelihood does not "
        "fall as their sds grow. Drop a group term, add rows, or give "
        + InPython("effects= a prior", PriorFor("", is_effect=True))
        + " for each.",
    )
