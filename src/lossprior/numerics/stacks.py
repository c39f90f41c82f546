"""Linear algebra on very many tiny matrices, whose own two axes come first.

LAPACK's cost for each call would swamp matrices of size 1 to 4, so the loops here run over the
entries, and NumPy's over the stack. For larger matrices they run over whole rows.
"""

from typing import Any

import numpy as np

from lossprior.numerics.arrays import Floats

_TINY = 4


def cholesky(matrices: Floats) -> Floats:
    """Return the lower triangular roots, with NaN where there is none.

    Examples
    --------
    >>> cholesky(np.array([[4.0, 2.0], [2.0, 10.0]]))
    array([[2., 0.],
           [1., 3.]])
    """
    if len(matrices) == 1:
        return np.sqrt(matrices)
    root = np.zeros(matrices.shape)
    if len(root) > _TINY:
        for j in range(len(root)):
            rest = matrices[j:, j] - np.einsum("ik...,k...->i...", root[j:, :j], root[j, :j])
            root[j:, j] = rest / np.sqrt(rest[0])
        return root
    for i, j in ((row, k) for row in range(len(root)) for k in range(row + 1)):
        rest = matrices[i, j] - sum(root[i, k] * root[j, k] for k in range(j))
        root[i, j] = np.sqrt(rest) if i == j else rest / root[j, j]
    return root


def solve_lower(root: Floats, vectors: Any) -> Floats:
    """Return root⁻¹ × vector."""
    if len(root) > _TINY:
        solved = np.empty((len(root), *np.broadcast_shapes(root.shape[2:], np.shape(vectors[0]))))
        for i, rest in enumerate(vectors):
            solved[i] = (rest - np.einsum("k...,k...->...", root[i, :i], solved[:i])) / root[i, i]
        return solved
    found: list[Floats] = []
    for i, rest in enumerate(vectors):
        for k, known in enumerate(found):
            rest = rest - root[i, k] * known
        found.append(rest / root[i, i])
    return _stacked(found)


def solve_upper(root: Floats, vectors: Any) -> Floats:
    """Return (rootᵀ)⁻¹ × vector."""
    return solve_lower(root.swapaxes(0, 1)[::-1, ::-1], vectors[::-1])[::-1]


def times(matrices: Floats, vectors: Any) -> Floats:
    """Return matrix × vector."""
    if len(vectors) > _TINY:
        return np.asarray(np.einsum("ik...,k...->i...", matrices, vectors))
    return _stacked([inner(row, vectors) for row in matrices])


def inner(first: Any, second: Any) -> Floats:
    """Return the inner products."""
    total = first[0] * second[0]
    for k in range(1, len(first)):
        total = total + first[k] * second[k]
    return total


def squared(matrices: Floats) -> Floats:
    """Return matrix × matrixᵀ."""
    if len(matrices) > _TINY:
        stack = np.ascontiguousarray(np.moveaxis(matrices, (0, 1), (-2, -1)))
        return np.moveaxis(stack @ stack.swapaxes(-1, -2), (-2, -1), (0, 1))
    return _stacked([times(matrices, row) for row in matrices])


def inverse(matrices: Floats) -> Floats:
    """Return the inverses of positive definite matrices."""
    half = solve_lower(cholesky(matrices), identity(len(matrices), matrices.ndim - 2))
    return squared(half.swapaxes(0, 1))


def log_determinant(root: Floats) -> Floats:
    """Return the log determinants of triangular matrices."""
    return sum((np.log(root[k, k]) for k in range(1, len(root))), np.log(root[0, 0]))


def identity(size: int, n_axes: int) -> Floats:
    """Return the identity, to broadcast against a stack with this many axes of its own."""
    return np.eye(size).reshape(size, size, *[1] * n_axes)


def _stacked(entries: list[Floats]) -> Floats:
    if len(entries) == 1:
        return entries[0][None]
    is_even = all(each.shape == entries[0].shape for each in entries)
    return np.array(entries if is_even else np.broadcast_arrays(*entries))
