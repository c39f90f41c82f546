"""Stacks of matrices, against LAPACK."""

import numpy as np
import pytest

from lossprior.numerics import stacks


@pytest.mark.parametrize("size", [1, 3, 9])
def test_each_matrix_of_a_stack_is_treated_as_lapack_treats_it(size):
    rng = np.random.default_rng(size)
    halves, vector = rng.normal(size=(size, size + 2, 6)), rng.normal(size=(size, 1))
    matrices = stacks.squared(halves)
    root, inverse = stacks.cholesky(matrices), stacks.inverse(matrices)
    solved = stacks.solve_upper(root, stacks.solve_lower(root, vector))
    for k in range(6):
        matrix = halves[..., k] @ halves[..., k].T
        assert root[..., k] == pytest.approx(np.linalg.cholesky(matrix))
        assert inverse[..., k] == pytest.approx(np.linalg.inv(matrix))
        assert solved[:, k] == pytest.approx(np.linalg.solve(matrix, vector[:, 0]))
        assert stacks.times(matrices, vector)[:, k] == pytest.approx(matrix @ vector[:, 0])
