"""Importance sampling of a costly density in a few dimensions, through a polynomial stand-in.

A smooth log-density near its peak is fitted from a few hundred values. The fit is judged by how
well it predicts each value that is left out of it, and then weights thousands of draws for free.
"""

from functools import lru_cache
from itertools import combinations_with_replacement
from math import comb, log, pi
from typing import NamedTuple

import numpy as np

from lossprior.errors import Declined
from lossprior.numerics.arrays import Floats
from lossprior.numerics.sampling.draws import Draws
from lossprior.numerics.sampling.importance import (
    LEAST_ESS,
    LogDensity,
    effective_size,
    evaluated,
    normalised,
    quasi_normals,
)

TOLERANCE = 0.008  # Of the log-density's error; it bounds a mean's error, in sds.
_MOST_TERMS = 220
_N_DRAWS = 8192
_DESIGN_SD, _FIT_SD, _DRAW_SD = 1.55, 1.2, 1.25
_HEAVIEST = 8.0  # A weight this many times the mean shows a tail that the draws do not cover.


class _Plan(NamedTuple):
    """Standardised points, the terms of the polynomial at them, and its least-squares map."""

    design: Floats
    terms: Floats
    solver: Floats
    leverages: Floats
    draws: Floats
    terms_at_draws: Floats


def _terms(points: Floats, degree: int) -> Floats:
    padded = np.vstack([np.ones(len(points)), points.T / 2])
    powers = combinations_with_replacement(range(len(padded)), degree)
    return np.transpose([padded[list(each)].prod(0) for each in powers])


@lru_cache(maxsize=8)
def _plan(size: int, degree: int) -> _Plan:
    half = _DESIGN_SD * quasi_normals(size, 0, int(1.5 * comb(size + degree, degree)) + 8)
    design, draws = np.vstack([half, -half]), _DRAW_SD * quasi_normals(size, 0, _N_DRAWS // 2)
    draws, terms = np.vstack([draws, -draws]), _terms(design, degree)
    roots = np.exp((design**2).sum(1) * (_DESIGN_SD**-2 - _FIT_SD**-2) / 4)
    solver = np.linalg.pinv(terms * roots[:, None]) * roots
    return _Plan(design, terms, solver, (terms * solver.T).sum(1), draws, _terms(draws, degree))


def by_polynomial(log_density: LogDensity, centre: Floats, root: Floats) -> Draws:
    """Return draws around a Laplace approximation, or decline if no polynomial passes the checks.

    Examples
    --------
    >>> gamma = lambda u: 50 * u[:, 0] - np.exp(u[:, 0])
    >>> found = by_polynomial(gamma, np.log([50.0]), np.array([[50**-0.5]]))
    >>> round(float(found.weights @ np.exp(found.points[:, 0])), 1)
    50.0
    """
    size = len(centre)
    for degree in (4, 6):
        if comb(size + degree, degree) > _MOST_TERMS:
            break
        plan = _plan(size, degree)
        values = evaluated(log_density, centre + plan.design @ root.T)
        top = values.max()
        if not np.isfinite(values.min()):
            break
        coefficients = plan.solver @ (values - top)
        misses = (values - top - plan.terms @ coefficients) / (1 - plan.leverages)
        radii = (plan.design**2).sum(1) / (2 * _DESIGN_SD**2)
        shares = normalised(values - np.minimum(misses, 0) + radii)[0]
        error = float(np.sqrt(shares @ misses**2))
        if error < TOLERANCE:
            logs = plan.terms_at_draws @ coefficients + np.einsum(
                "ij,ij->i", plan.draws, plan.draws
            ) / (2 * _DRAW_SD**2)
            weights, log_mean = normalised(logs)
            ess = effective_size(weights)
            if ess < LEAST_ESS or weights.max() * _N_DRAWS > _HEAVIEST * 1.1**size:
                break
            volume = size * log(2 * pi * _DRAW_SD**2) / 2 + np.log(root.diagonal()).sum()
            method = "importance sampling of a fitted polynomial"
            found = {"method": method, "ess": ess, "fit_error": error, "n_draws": _N_DRAWS}
            points, log_total = centre + plan.draws @ root.T, float(top + log_mean + volume)
            return Draws(points, weights, found, log_density, None, log_total)
        if error > 15 * TOLERANCE:
            break
    raise Declined("No polynomial of low degree fits the log-density.")
