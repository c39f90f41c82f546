"""Whether a program survives single precision."""

from functools import lru_cache
from typing import Any

import numpy as np

from lossprior.export.program.arrays import Arrays
from lossprior.export.program.build import Program

_N_TRIALS = 8
_MOST_NOISE = 0.1  # In the log-density, or in standard deviations of a parameter.


class _Single(Arrays):
    def constant(self, values: Any) -> Any:
        array = np.asarray(values)
        return array.astype(np.float32) if array.dtype.kind == "f" else array


@lru_cache(maxsize=64)
@np.errstate(all="ignore")
def needs_double_precision(program: Program) -> bool:
    """Return whether rounding would blur the density, or the values, at typical points."""
    trials = np.random.default_rng(0).standard_normal((_N_TRIALS, program.size)).astype(np.float32)
    errors = []
    for output in (program.log_density, program.chart.values):
        rough = np.array([program.forward(_Single(), free, output) for free in trials])
        exact = np.array([program.forward(Arrays(), np.float64(free), output) for free in trials])
        errors.append((rough - exact).std(0) / (exact.std(0) if exact.ndim > 1 else 1))
    return not np.max(np.hstack(errors)) < _MOST_NOISE
