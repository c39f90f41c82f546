"""Firth's estimate for a small and well-behaved logistic regression, without building a kernel.

At a thousand rows, a kernel's basis and checks cost more than the whole search. Anything out of
the ordinary makes this give up, and the kernel's careful search takes over.
"""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.support import BINARY
from lossprior.priors.factor import InformationRule
from lossprior.priors.regression.construction import RegressionPrior

_MOST_CELLS = 2**17
_MOST_STEPS = 12
_TOLERANCE = 2e-11  # Of the squared distance that is left, in posterior sds.
_APART, _LEAST_PIVOT = 0.02, 1e-6  # These leave five digits in single precision, and ten in double.
_RULES = (InformationRule("independent"), InformationRule("det"))


def firth_mode(prior: RegressionPrior) -> Floats | None:
    """Return the coefficients at the mode, or None if this shortcut does not apply."""
    model = prior.model
    if model.family.support != BINARY or model.link != "logit" or len(prior.encoded) != 1:
        return None
    if (
        not prior.response.is_binary
        or prior.prior_belief
        or model.design
        or prior.is_held
        or prior.learning_rate != 1
    ):
        return None
    predictors, records, _ = prior.encoded[0]
    rows, size = predictors.matrix, predictors.matrix.shape[1]
    is_plain = predictors.offset is None and records.truncation is None and prior.factor in _RULES
    if not (is_plain and 30 * size**2 <= rows.size <= _MOST_CELLS and records.is_exact.all()):
        return None
    return _newton(np.ascontiguousarray(rows.T), 2 * records.low - 1, records.weights)


def _newton(columns: Floats, signs: Floats, weights: Floats) -> Floats | None:
    # In half the coefficients the chance is (1 + tanh) / 2, and no factor of 2 or 4 is left.
    half, before, penalty = np.zeros(len(columns)), np.inf, None
    weighted = columns * weights
    gram, gradient = weighted @ columns.T, weighted @ signs
    for _ in range(_MOST_STEPS):
        triangle, step, failed = lapack.dposv(gram, gradient)
        if failed or not (decrement := step @ gradient) < max(before, 1.0):
            return None
        if before == np.inf:
            # This step is least squares, which falls short by about the share that it explains.
            step *= 1 + decrement / weights.sum()
            # Only the likelihood's gradient needs all its digits, unless the columns are alike.
            dtype: Any = np.float32 if _least_pivot(triangle, gram) > _APART else np.float64
            rough, rough_weighted = columns.astype(dtype), weighted.astype(dtype)
        half = half + step
        if before < 30 and decrement * min(decrement / before + 1e-4, 1.0) < _TOLERANCE:
            least = _LEAST_PIVOT if dtype is np.float64 else _APART / 10
            return 2 * half if _least_pivot(triangle, gram) > least else None
        centred = 1 - 2 / (1 + np.exp(2 * half @ columns))  # Twice as quick as tanh.
        bends = (1 - centred * centred).astype(dtype)
        scaled = rough_weighted * bends
        gram, gradient = scaled @ rough.T, weighted @ (signs - centred)
        if decrement < 30:
            inverse = lapack.dposv(gram, np.eye(len(gram)))[1].astype(dtype)
            leverages = np.einsum("ij,ij->j", inverse @ scaled, rough)
            gradient -= columns @ (leverages * centred)
            if penalty is None:  # Its curvature is small and changes little.
                penalty = rough * (leverages * (3 * bends - 2)) @ rough.T
            gram += penalty
        before = decrement
    return None


def _least_pivot(triangle: Floats, gram: Floats) -> float:
    """Return the least share of a column's squared length that the earlier ones leave."""
    return float((triangle.diagonal() ** 2 / gram.diagonal()).min())
