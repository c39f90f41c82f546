"""Firth's estimate for a small and well-behaved logistic regression, without building a kernel.

At a thousand rows, a kernel's basis and checks cost more than the whole search. Anything out of
the ordinary makes this give up, and the kernel's careful search takes over.
"""

import numpy as np
from scipy.linalg import lapack

from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.support import BINARY
from lossprior.priors.factor import InformationRule
from lossprior.priors.regression.construction import RegressionPrior

_MOST_CELLS = 2**17
_MOST_STEPS = 12
_TOLERANCE = 2e-11  # Of the squared distance that is left, in posterior sds.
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
        half, decrement = half + step, step @ gradient
        if failed or not decrement < before:
            return None
        if before < 30 and decrement * min(decrement / before + 1e-4, 1.0) < _TOLERANCE:
            is_sound = (triangle.diagonal() ** 2 > 1e-6 * gram.diagonal()).all()
            return 2 * half if is_sound else None
        centred = np.tanh(half @ columns)
        bends = 1 - centred * centred
        scaled = weighted * bends
        gram, gradient = scaled @ columns.T, weighted @ (signs - centred)
        if decrement < 30:
            inverse = lapack.dposv(gram, np.eye(len(gram)))[1]
            leverages = np.einsum("ij,ij->j", inverse @ scaled, columns)
            gradient -= columns @ (leverages * centred)
            if penalty is None:  # Its curvature is small and changes little.
                penalty = columns * (leverages * (3 * bends - 2)) @ columns.T
            gram += penalty
        before = decrement
    return None
