"""A layout whose rows are held by JAX, so that the same block kernel runs on a GPU."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lossprior.models.regression.layout import DesignMatrix
from lossprior.numerics.arrays import Floats
from lossprior.symbolic.jax_code import jitted

_LEAST_DRAWS = 256


def has_gpu() -> bool:
    """Say whether JAX has found an accelerator."""
    return jax.default_backend() != "cpu"


def _doubles() -> Any:
    """Return a context for double precision, which leaves the user's own JAX settings alone."""
    return jax.enable_x64(True)


@jax.jit
def _gram(columns: Any, weights: Any) -> Any:
    return columns * weights @ columns.T


@jax.jit
def _quadratic(columns: Any, matrix: Any) -> Any:
    return (matrix @ columns * columns).sum(0)


class GpuDesignMatrix(DesignMatrix):
    """The same rows and basis. Blocks are large, and only their sums come back to NumPy."""

    xp = jnp
    cells = 2**27  # In the largest temporary: 1 GiB.

    def __init__(self, layout: DesignMatrix) -> None:
        vars(self).update(vars(layout))
        with _doubles():
            self._held = jax.device_put(self.columns)

    def columns_at(self, rows: Any) -> Any:
        return self._held[:, rows]

    def native(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return jitted(function) or (lambda *arrays: function(*map(np.asarray, arrays)))

    def _tile_shape(self, n_draws: int) -> tuple[int, int]:
        return self.cells // max(min(self.size**2 // 2, 2048), self.size, _LEAST_DRAWS), self.cells

    def tiles(self, n_draws: int, index: Any = None) -> Iterator[tuple[slice, Any, list[slice]]]:
        with _doubles():  # It lasts through the body of the caller's loop.
            yield from super().tiles(n_draws, index)

    def gram(self, weights: Floats, roughly: bool = False) -> Floats:
        with _doubles():
            return np.array(_gram(self._held, weights))

    def quadratic(self, matrix: Floats) -> Floats:
        with _doubles():
            return np.array(_quadratic(self._held, matrix))
