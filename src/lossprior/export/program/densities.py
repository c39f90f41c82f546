"""Pick a construction's builder, and check what it writes against the construction itself."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import numpy as np
import sympy as sp

from lossprior.catalogue.partitions.base import partition_of
from lossprior.errors import ConvergenceError, InputError
from lossprior.export.draws import Sampler, split
from lossprior.export.program.chart import Density
from lossprior.export.program.code import Code
from lossprior.inference.solution import Posterior
from lossprior.numerics.arrays import Floats
from lossprior.priors.construction import Construction

# Each builder takes the construction and some draws, if there can be any, and returns a `Density`.
_BUILDERS = {
    "CategoricalPrior": "vector:categorical",
    "HierarchyPrior": "hierarchy:density",
    "MixturePrior": "mixture:density",
    "NormalVectorPrior": "vector:normal",
    "RegressionPrior": "regression:density",
    "SamplePrior": "one_sample:density",
}
_N_CHECKS = 6
_WORST_ERROR = 1e-4


def typical_draws(prior: Construction, solution: Posterior) -> Floats | None:
    """Return enough draws to scale a chart by, or None if there is no way to draw."""
    if not solution.propriety.is_proper:
        return None
    count = 200 + 4 * len(prior.names)
    try:
        return Sampler(prior, solution, count)(count, np.random.default_rng(0))
    except ConvergenceError:  # Another tool's sampler may yet succeed.
        return None


def _true_kernel(prior: Any, columns: Floats) -> Floats:
    values, effects = split(prior, columns)
    return prior.log_joint(values, effects) if effects else prior.log_kernel(list(columns))


@np.errstate(all="ignore")
def density_of(prior: Construction, draws: Floats | None) -> Density:
    """Return a chart, and on it the construction's `log_kernel`, constant included."""
    if type(prior).__name__ not in _BUILDERS:
        raise InputError(f"This kind of prior ({prior.facts()['model']}) has no exact export.")
    if prior.core.is_regression and partition_of(prior.model):
        raise InputError(
            f"A regression on the {prior.model.family.name} family cannot be exported as a "
            "program. Export its draws with to_arviz."
        )
    found: Density = resolve_name(f"{__package__}.{_BUILDERS[type(prior).__name__]}")(prior, draws)

    steps = np.random.default_rng(0).standard_normal((_N_CHECKS, len(found.centre))) / 2
    size = len(found.root)
    steps[:, :size] = steps[:, :size] @ found.root.T if found.root.ndim == 2 else steps * found.root
    rows = [found.chart.at(z, found.chart.values, found.log_kernel) for z in found.centre + steps]
    values, ours = map(np.array, zip(*rows, strict=True))
    theirs = _true_kernel(prior, values.T)
    kept = np.isfinite(theirs)
    gaps, spreads = (theirs - ours)[kept], values.std(0)
    # Values that are far larger than their spread lose digits on their way to the construction.
    rounding = 1e-14 * np.max(np.abs(values) / spreads, initial=0, where=spreads > 0)
    if not kept.any() or not np.ptp(gaps) < _WORST_ERROR + rounding + 1e-11 * max(abs(ours[kept])):
        raise ConvergenceError(
            "This prior's density could not be written for another tool to within "
            f"{_WORST_ERROR:g}. Export its draws with to_arviz instead."
        )
    return replace(found, log_kernel=found.log_kernel + float(np.median(gaps)))


def embedded(code: Code, found: Density, values: sp.Expr) -> sp.Expr:
    """Copy a density into other code, where `values` holds its parameters."""
    chart = found.chart
    outputs = list(chart.coordinates.values())
    coordinates = code.copied(chart.code, outputs, {chart.stated: values})
    given = dict(zip(chart.coordinates, coordinates, strict=True))
    return code.formula(code.copied(chart.code, [found.log_kernel], given)[0], "log_kernel")
