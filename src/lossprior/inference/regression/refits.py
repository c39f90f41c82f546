"""Maximum-likelihood fits of a regression's rows, under many weightings at once."""

from dataclasses import replace

import numpy as np

from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.ascent import positive_inverse
from lossprior.priors.regression.construction import RegressionPrior
from lossprior.priors.regression.factors import InformationRule
from lossprior.priors.regression.kernel import Kernel

_BLOCK = 2**16
_MOST_STEPS = 80
_SHARED_STEPS = 12  # Until then, a weighting's own first curvature serves all its steps.


def loss_kernel(prior: RegressionPrior) -> Kernel:
    """Return the kernel of the belief and the data alone, with no factor and no learning rate.

    Its `likelihood.records` are the weighted rows, the data's first; `climb(start, False)` is the
    maximum-likelihood fit, and `stated` turns points into parameters.
    """
    return replace(prior, factor=InformationRule(None), learning_rate=1.0).kernel


@np.errstate(all="ignore")
def scores(kernel: Kernel, point: Floats) -> Floats:
    """Return each record's unweighted gradient by (γ, v), as a row."""
    layout = kernel.layout
    terms = kernel.likelihood.record_terms(
        layout.predictor(point[: kernel.size]), list(point[kernel.size :])
    )
    columns = kernel.likelihood.by_record(layout.columns)
    return np.vstack([columns * terms[1], terms[2:]]).T


@np.errstate(all="ignore")
def refit(kernel: Kernel, start: Floats, weights: Floats, tolerance: float = 1e-8) -> Floats:
    """Return the best point for each row of `weights`, or NaN where none was found.

    A row has a weight for each record, and `start` is the fit under their usual weights.
    """
    columns = kernel.likelihood.by_record(kernel.layout.columns)
    products = (
        (columns[:, None] * columns).reshape(-1, columns.shape[1]).T if kernel.size <= 30 else None
    )
    height = max(_BLOCK // weights.shape[1], 1)
    blocks = (weights[first : first + height] for first in range(0, len(weights), height))
    return np.vstack([_refit(kernel, columns, products, start, each, tolerance) for each in blocks])


def _refit(
    kernel: Kernel,
    columns: Floats,
    products: Floats | None,
    start: Floats,
    weights: Floats,
    tolerance: float,
) -> Floats:
    size, count = kernel.size, len(weights)
    found = np.full((count, len(start)), np.nan)
    active, points = np.arange(count), np.tile(start, (count, 1))
    heights, steps = np.full(count, -np.inf), np.zeros_like(points)
    inverses = np.empty((count, len(start), len(start)))
    for attempt in range(_MOST_STEPS):
        at = start[None] if attempt == 0 else points[active]
        afresh = attempt < 2 or attempt >= _SHARED_STEPS
        eta, own = kernel.layout.predictor(at[:, :size]), list(at[:, size:].T[:, :, None])
        terms = kernel.likelihood.record_terms(eta, own, 1 + afresh) * weights[active]
        values = terms[0].sum(-1)
        worse = ~(values >= heights[active] - 1e-12 * np.abs(values))
        gradients = np.hstack([terms[1] @ columns.T, terms[2 : 2 + len(own)].sum(-1).T])
        if afresh:
            inverses[active] = _inverses(
                _curvatures(terms[2 + len(own) :], columns, products, len(own))
            )
        forward = (inverses[active] @ gradients[..., None])[..., 0]
        done = ~worse & ((forward * gradients).sum(-1) < tolerance)
        forward /= np.maximum(np.abs(forward[:, size:]).max(1, initial=0), 1)[:, None]
        # A step that lost height is halved: the point goes back by half of it.
        moves = np.where(worse[:, None], -steps[active] / 2, forward)
        points[active] += moves
        steps[active] = np.where(worse[:, None], -moves, moves)
        heights[active] = np.where(worse, heights[active], values)
        found[active[done]] = points[active[done]]
        active = active[~done]
        if not len(active):
            break
    return found


def _curvatures(terms: Floats, columns: Floats, products: Floats | None, n_own: int) -> Floats:
    size = len(columns)
    matrices = np.empty((terms.shape[1], size + n_own, size + n_own))
    if products is None:
        matrices[:, :size, :size] = [columns * row @ columns.T for row in terms[0]]
    else:
        matrices[:, :size, :size] = (terms[0] @ products).reshape(-1, size, size)
    for (i, j), term in list(zip(np.transpose(np.triu_indices(n_own + 1)), terms, strict=True))[1:]:
        first, total = (size + i - 1, term.sum(-1)) if i else (slice(size), term @ columns.T)
        matrices[:, first, size + j - 1] = matrices[:, size + j - 1, first] = total
    return matrices


def _inverses(matrices: Floats) -> Floats:
    try:
        np.linalg.cholesky(matrices)
        return floats(np.linalg.inv(matrices))
    except np.linalg.LinAlgError:
        return np.array([positive_inverse(each) for each in matrices])
