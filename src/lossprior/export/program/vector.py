"""The priors for the categorical and the multivariate normal families as programs."""

import numpy as np
import sympy as sp

from lossprior.errors import ImproperError
from lossprior.export.program.chart import Chart, Density
from lossprior.numerics.arrays import Floats
from lossprior.priors.categorical import UNKNOWN_CATEGORIES, CategoricalPrior
from lossprior.priors.multivariate_normal import UNKNOWN_DIMENSION, NormalVectorPrior
from lossprior.symbolic.stable import trigamma_excess


def categorical(prior: CategoricalPrior, draws: Floats | None) -> Density:
    """Return the chart of log odds against the likeliest category, and the density."""
    size, counts = len(prior.names), prior.concentrations
    if size < 2:
        raise ImproperError(UNKNOWN_CATEGORIES)
    chart, base = Chart.of_size(size - 1, size), int(counts.argmax())
    code, others = chart.code, np.delete(np.arange(size), base)
    odds = code.take(code.join([chart.point, 0]), np.insert(np.arange(size - 1), base, size - 1))
    log_p = code.formula(odds - code.total(odds, in_logs=True), "log_p")
    given = code.formula(sp.log(chart.stated))
    chart.coordinates[log_p] = given
    chart.values, chart.log_jacobian = code.formula(sp.exp(log_p), "values"), code.total(log_p)
    chart.recovered = code.formula(code.take(given, others) - code.take(given, base))
    sizes = np.maximum(counts, 1.0)
    spreads = np.sqrt(trigamma_excess(sizes[others]) + 1 / sizes[others])
    log_kernel = code.total(code.datum(counts - 1, "powers") * log_p)
    return Density(chart, log_kernel, np.log(sizes[others] / sizes[base]), spreads)


def normal(prior: NormalVectorPrior, draws: Floats | None) -> Density:
    """Return the chart of the mean and the covariance's Cholesky factor, and the density.

    Both are taken in the frame in which the belief and the data have mean 0 and variances 1.
    """
    size, belief = prior.model.dimension, prior.belief
    if size is None:
        raise ImproperError(UNKNOWN_DIMENSION)
    middle, scatter = (belief.mean(), belief.cov()) if belief else (np.zeros(size), np.eye(size))
    units = np.sqrt(np.where(np.diag(scatter) > 0, np.diag(scatter), 1.0))
    scatter = scatter / np.outer(units, units)
    i, j = np.triu_indices(size)
    chart = Chart.of_size(size + len(i))
    code, means, rest = chart.code, range(size), range(size, size + len(i))
    is_diagonal, pair_units = code.datum(1.0 * (i == j)), code.datum(units[i] * units[j], "units")
    packed = np.full((size, size), len(i))
    packed[i, j] = np.arange(len(i))

    entries = code.take(chart.point, rest)
    entries = sp.Piecewise((sp.exp(entries), is_diagonal > 0), (entries, True))
    padded = code.join([entries, 0])
    root = code.square(code.take(padded, packed.T.ravel()))
    cov = code.gram(code.square(code.take(padded, packed.ravel())), code.datum(np.ones(size)))
    mean = code.take(chart.point, means, "mean")
    stated_mean = code.formula(mean * code.datum(units)) + code.datum(middle)
    stated_cov = code.take(code.flatten(cov), i * size + j) * pair_units
    chart.values = code.join([stated_mean, stated_cov], "values")
    log_diagonal = sp.log(code.diagonal(root))
    chart.log_jacobian = code.total(code.datum(size + 1.0 - np.arange(size)) * log_diagonal)
    chart.log_jacobian += size * np.log(2) + (size + 2) * np.log(units).sum()

    gap = code.formula(code.take(chart.stated, means) - code.datum(middle))
    given_mean = code.formula(gap / code.datum(units))
    given_cov = code.formula(code.take(chart.stated, rest) / pair_units)
    symmetric = np.minimum(packed, packed.T).ravel()
    given_root = code.cholesky(code.square(code.take(given_cov, symmetric)))
    lower = code.take(code.flatten(given_root), j * size + i)
    logs = sp.Piecewise((sp.log(lower), is_diagonal > 0), (lower, True))
    chart.recovered = code.join([given_mean, logs])
    chart.coordinates |= {mean: given_mean, root: given_root}

    sizes, axes = np.linalg.eigh(scatter)
    spread = code.flatten(code.solve(root, code.datum(axes * np.sqrt(np.maximum(sizes, 0)))))
    distance = code.total(spread**2) + code.total(code.solve(root, mean) ** 2)
    log_kernel = -(2 * prior.exponent + prior.total) * code.total(log_diagonal)
    typical = np.linalg.cholesky(scatter + np.eye(size) * (1 if draws is None else 1e-12))[j, i]
    centre = np.concatenate(
        [np.zeros(size), np.where(i == j, np.log(np.abs(typical) + (i != j)), typical)]
    )
    scales = np.full(len(centre), (1 + prior.total) ** -0.5)
    return Density(chart, log_kernel - prior.total / 2 * distance, centre, scales)
