"""Log determinants of sums of weighted outer products."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import lapack

from lossprior.numerics.arrays import Floats

_LOST = 1e-10  # A pivot this far below the largest diagonal entry has kept only six digits.
_LOST_IN_SINGLE = 3e-4  # And one this far below its own entry has kept only three of seven.
_FEW = 16  # Matrices, which LAPACK factorises in less time than a step of elimination takes.
_DEPENDENT = 1e-7  # The share of a column's length below which it adds no direction.


def log_determinants(matrices: Floats) -> Any:
    """Return each positive matrix's, from its lower triangle; minus infinity if it is singular."""
    if matrices.shape[-1] == 1:
        return np.log(matrices[..., 0, 0])
    return 2 * np.log(_pivots(matrices)).sum(-1)


def checked_log_determinants(matrices: Floats, size: int, apart: Any) -> Floats:
    """Return the same, with NaN where rounding has spoilt one of the first `size` pivots.

    The rows and columns `apart`, which are among those, are known to form a diagonal block.
    """
    diagonals = matrices.diagonal(0, -1, -2)
    if len(apart):
        rest = np.setdiff1d(np.arange(matrices.shape[-1]), apart)[:, None]
        roots = np.sqrt(diagonals[:, apart])
        across = matrices[:, np.maximum(rest, apart), np.minimum(rest, apart)] / roots[:, None]
        reduced = matrices[:, rest, rest.T] - across @ across.swapaxes(1, 2)
        pivots = np.hstack([roots, _pivots(reduced)])
    else:
        pivots = _pivots(matrices)
    is_sound = pivots[..., :size].min(-1) ** 2 > _LOST * diagonals[..., :size].max(-1)
    is_sound &= _has_digits(pivots, diagonals)
    return np.where(is_sound, 2 * np.log(pivots).sum(-1), np.nan)


def blocked_log_determinants(matrices: Floats, spans: Sequence[slice], divided: bool) -> Floats:
    """Return the same where each span has a unit of its own; if `divided`, over the first's."""
    diagonals, pivots = matrices.diagonal(0, -1, -2), _pivots(matrices)
    is_sound = np.ones(len(matrices), dtype=bool) & _has_digits(pivots, diagonals)
    for span in spans:
        least = pivots[:, span].min(-1, initial=np.inf)
        is_sound &= least**2 > _LOST * diagonals[:, span].max(-1, initial=0)
    return np.where(is_sound, 2 * np.log(pivots[:, spans[0].stop * divided :]).sum(-1), np.nan)


def _has_digits(pivots: Floats, diagonals: Floats) -> Any:
    return pivots.dtype == float or (pivots * pivots > _LOST_IN_SINGLE * diagonals).all(-1)


def _pivots(matrices: Floats) -> Floats:
    if matrices.ndim == 2:
        triangle, failed = lapack.dpotrf(matrices, lower=True)
        return triangle.diagonal() * (not failed)
    # Elimination across the whole batch: unlike LAPACK's, it survives a singular member.
    is_by_member = matrices.strides[0] > matrices.strides[-1]
    if len(matrices) <= _FEW or (matrices.shape[-1] > 12 and is_by_member):
        try:
            return np.asarray(np.linalg.cholesky(matrices).diagonal(0, 1, 2))
        except np.linalg.LinAlgError:
            return np.array([_pivots(each) for each in matrices])
    work = matrices.transpose(1, 2, 0).copy()
    for k in range(len(work)):
        column = work[k:, k]
        if k:
            column -= np.einsum("ijb,jb->ib", work[k:, :k], work[k, :k])
        column /= np.sqrt(column[0])
    return np.fmax(work.diagonal(), 0)


def heaviest_basis(columns: Floats, order: Any) -> list[int]:
    """Return the first columns, taken in the given order, that are independent."""
    chosen, axes = list[int](), np.empty((0, len(columns)))
    start, stop = 0, 8 * len(columns)
    while len(chosen) < len(columns) and start < len(order):  # The first few mostly suffice.
        left = columns[:, order[start:stop]]
        least = _DEPENDENT * np.linalg.norm(left, axis=0)
        left = left - axes.T @ (axes @ left)
        while len(chosen) < len(columns) and (is_new := np.linalg.norm(left, axis=0) > least).any():
            first = int(is_new.argmax())
            axis = left[:, first] / np.linalg.norm(left[:, first])
            left, axes = left - axis[:, None] * (axis @ left), np.vstack([axes, axis])
            chosen.append(int(order[start + first]))
        start, stop = stop, 8 * stop
    return chosen


def graded_log_determinants(columns: Floats, log_weights: Floats) -> Floats:
    """Return log det Σ weight × x xᵀ for each row of weights, however many powers of ten they span.

    The axes come from the heaviest independent columns in turn, so a heavy one has exactly no part
    along a lighter one, and its rounding cannot swamp that direction. Each row of weights may
    have its own columns.

    Examples
    --------
    >>> columns = np.array([[1.0, 1, 1], [1, 1, 2]])
    >>> graded_log_determinants(columns, np.array([[0, 0, -900.0], [0, 0, -np.inf]])).round(6)
    array([-899.306853,        -inf])
    """
    every, least = np.arange(len(log_weights)), _DEPENDENT * np.linalg.norm(columns, axis=-2)
    left = np.broadcast_to(columns, (len(every), *columns.shape[-2:])).copy()
    scaled, total = np.empty_like(left), np.zeros(len(every))
    with np.errstate(all="ignore"):
        for k in range(columns.shape[-2]):
            lengths = np.linalg.norm(left, axis=1)
            eligible = np.where(lengths > least, log_weights, -np.inf)
            first = eligible.argmax(1)
            axis = left[every, :, first] / lengths[every, first, None]
            parts, heaviest = np.einsum("pi,pin->pn", axis, left), eligible[every, first]
            left -= axis[:, :, None] * parts[:, None]
            scaled[:, k], total = (
                parts * np.exp((eligible - heaviest[:, None]) / 2),
                total + heaviest,
            )
        values = total + np.linalg.slogdet(scaled @ scaled.swapaxes(1, 2))[1]
    return np.where(np.isfinite(total), values, -np.inf)
