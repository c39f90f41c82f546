"""Further peaks: heavy tails can either follow a cluster of outlying rows or ignore it."""

import numpy as np

from lossprior.models.regression.location_scale import scale_of
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.optimise.ascent import positive_inverse
from lossprior.numerics.optimise.modes import Laplace, lower_root
from lossprior.priors.regression.kernel import Kernel

_N_SUBSETS, _N_REFINED, _N_CLIMBED = 64, 8, 3
_N_TRIMMED = 20  # The columns with the most outlying values.
_LEAST_ROWS, _ROWS_A_COEFFICIENT = 500, 6
_APART = 9.0  # In squared sds, beyond the number of coefficients.


def laplace_covariance(kernel: Kernel, point: Floats) -> Floats | None:
    """Return the inverse of the curvature at a peak, or None if it is not finite."""
    value, _, curvature, _ = kernel.local(point, True)
    if curvature is None or not np.isfinite(value + curvature.sum()):
        return None
    covariance = positive_inverse(curvature)
    return (covariance + covariance.T) / 2


def resistant_starts(kernel: Kernel, near: Laplace) -> list[Floats]:
    """Return a few points (γ, v) whose planes fit many rows, and differ from that of `near`."""
    size, response, starts = kernel.layout.main.size, kernel.response, list[Floats]()
    if kernel.likelihood.records.is_exact.sum() <= 2 * size or response.family.discrete:
        return []
    root = lower_root(near.root[:size])
    seen = [near.point[:size]]
    for gamma, scale in zip(*_resistant_fits(kernel), strict=True):
        if (
            len(starts) < _N_CLIMBED
            and Laplace(gamma, root).distance(np.array(seen)).min() ** 2 > _APART + size
        ):
            start = np.concatenate(
                [gamma, near.point[size : kernel.size], np.zeros(len(response.v))]
            )
            if (own := scale_of(response)) and own.name in response.names:
                place = response.names.index(own.name)
                coordinate = response.domains[place].coordinate(scale**own.power)
                start[kernel.size + place] = np.nan_to_num(coordinate, posinf=0, neginf=0)
            starts, seen = [*starts, start], [*seen, gamma]
    return starts


def _resistant_fits(kernel: Kernel) -> tuple[Floats, Floats]:
    """Return planes that pass close to many rows, and their residuals' scales.

    They start through random sets of as many rows as coefficients, some of which hold no outlier,
    and from the rows that are central in each column. The steps are those of Rousseeuw and Van
    Driessen (2006), Data Mining and Knowledge Discovery 12, with soft weights.
    """
    likelihood, layout, rng = kernel.likelihood, kernel.layout.main, np.random.default_rng(0)
    records = likelihood.records
    chosen = np.flatnonzero(records.is_exact)
    most = max(_LEAST_ROWS, _ROWS_A_COEFFICIENT * layout.size)
    if len(chosen) > most or np.ptp(records.weights[chosen]):
        shares = records.weights[chosen]
        chosen = rng.choice(chosen, most, p=shares / shares.sum())
    rows = chosen if likelihood.index is None else likelihood.index[chosen]
    matrix = layout.columns[:, rows].T
    y = kernel.response.linked(records.low[chosen])
    y = y - (0 if layout.offset is None else layout.offset[rows])
    ridge = 1e-9 * np.eye(layout.size)

    def steps(rows: Floats, weights: Floats, residuals: Floats) -> Floats:
        weighted = rows.swapaxes(-1, -2) * weights[:, None]
        totals = weighted @ residuals[..., None]
        return floats(np.linalg.solve(weighted @ rows + ridge, totals)[..., 0])

    centre = np.linalg.lstsq(matrix, y)[0]
    y, subsets = y - matrix @ centre, rng.integers(len(y), size=(_N_SUBSETS, layout.size + 1))
    fits = steps(matrix[subsets], np.ones(subsets.shape), y[subsets])
    columns = matrix @ layout.from_stated(np.eye(layout.size)).T
    gaps = np.abs(columns - np.median(columns, axis=0))
    outlying = np.argsort(np.median(gaps, axis=0) / (gaps.mean(0) + 1e-300))[:_N_TRIMMED]
    gaps = np.column_stack(
        [gaps[:, outlying], np.linalg.norm(matrix, axis=1), np.abs(y - np.median(y))]
    )
    fits = np.vstack([fits, steps(matrix, floats(gaps <= np.quantile(gaps, 0.6, axis=0)).T, y)])
    rank = (2 * len(y)) // 5 + layout.size // 2
    for turn in range(6):
        residuals = y - fits @ matrix.T
        scales = np.partition(np.abs(residuals), rank, axis=1)[:, rank] + 1e-9 * np.abs(y).max()
        best = scales.argsort()[:_N_REFINED]
        fits, residuals, scales = fits[best], residuals[best], scales[best]
        if turn < 5:
            fits = fits + steps(matrix, 1 / (1 + (residuals / scales[:, None] / 3) ** 2), residuals)
    return centre + fits, 1.5 * scales
