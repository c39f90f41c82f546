"""From a construction to the program that every tool's export is printed from."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import sympy as sp

from lossprior.errors import ConvergenceError, ImproperError, InputError, warn
from lossprior.export.program.arrays import Arrays
from lossprior.export.program.chart import Chart, Density
from lossprior.inference.solution import Solution
from lossprior.numerics.arrays import Floats
from lossprior.priors.construction import Construction
from lossprior.priors.finite import FinitePrior

# Each builder takes the construction and some draws, if there can be any, and returns a `Density`.
_BUILDERS = {
    "CategoricalPrior": "vector.categorical",
    "NormalVectorPrior": "vector.normal",
    "RegressionPrior": "regression.density",
    "SamplePrior": "one_sample.density",
}
_N_DRAWS, _N_CHECKS = 200, 6
_WORST_ERROR = 1e-4


@dataclass(frozen=True)
class Finite:
    """A distribution on the rows of `candidates`."""

    names: tuple[str, ...]
    candidates: Floats
    weights: Floats
    facts: dict[str, str]


@dataclass(frozen=True, eq=False)
class Program:
    """A density of the parameters, and a map onto them from a `free` vector that is near N(0, I).

    Attributes
    ----------
    outputs
        Where each named parameter lies in the chart's values.
    point, recovered, log_jacobian
        The chart's point given `free`, `free` given the stated values, and the whole map's.
    log_density
        `Prior.logpdf`, or `Prior.log_kernel` if that has no integral, in the chart's coordinates.
    start
        Typical values of the parameters.
    """

    chart: Chart
    outputs: dict[str, int | slice]
    free: sp.Symbol
    point: sp.Expr
    recovered: sp.Expr
    log_jacobian: sp.Expr
    log_density: sp.Expr
    start: Floats
    facts: dict[str, str]
    draw: Callable[[int, np.random.Generator], Floats]

    @property
    def size(self) -> int:
        """The length of the free vector."""
        return self.chart.code.shapes[self.free][0]

    def forward(self, arrays: Arrays, free: Any, output: sp.Expr) -> Any:
        """Return the values, the log Jacobian or the log-density, at a free vector."""
        (point,) = arrays.run(self.chart.code, [self.point], {self.free: free})
        return arrays.run(self.chart.code, [output], {self.chart.point: point})[0]

    def backward(self, arrays: Arrays, values: Any) -> Any:
        """Return the free vector that has these values."""
        return arrays.run(self.chart.code, [self.recovered], {self.chart.stated: values})[0]

    def log_density_at(self, arrays: Arrays, values: Any) -> Any:
        """Return the log-density at stated values, or minus infinity outside their space."""
        chart = self.chart
        outputs = [chart.recovered, *chart.coordinates.values()]
        point, *coordinates = arrays.run(chart.code, outputs, {chart.stated: values})
        given = dict(zip(chart.coordinates, coordinates, strict=True))
        (found,) = arrays.run(chart.code, [self.log_density], given)
        is_inside = (abs(point) < np.inf).all() & (found > -np.inf)
        return arrays.call("where", is_inside, found, arrays.constant(-np.inf))


@np.errstate(all="ignore")
def constant_part(found: Density, log_kernel: sp.Expr, truth: Callable[[Any], Any]) -> float:
    """Return what an expression lacks of the true kernel, after checking that it is a constant."""
    steps = np.random.default_rng(0).standard_normal((_N_CHECKS, len(found.centre)))
    points = found.centre + (steps @ found.root.T if found.root.ndim == 2 else steps * found.root)
    rows = [found.chart.at(point, found.chart.values, log_kernel) for point in points]
    values, ours = map(np.array, zip(*rows, strict=True))
    theirs = truth(list(values.T))
    gaps = (theirs - ours)[np.isfinite(theirs)]
    # Values that are far larger than their spread have lost digits on their way to `truth`.
    rounding = 1e-14 * np.max(np.abs(values) / values.std(0), initial=0, where=values.std(0) > 0)
    allowed = _WORST_ERROR + rounding + 1e-11 * np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    if not len(gaps) or not np.ptp(gaps) < allowed:
        raise ConvergenceError(
            "This prior's density could not be written for another tool to within "
            f"{_WORST_ERROR:g}. Export its draws with to_arviz instead."
        )
    return float(np.median(gaps))


def build(construction: Construction, solution: Solution) -> Program | Finite:
    """Return a prior's program. An improper one is allowed, since a likelihood may follow."""
    is_proper, reason = solution.propriety
    names, facts = construction.names, construction.facts()
    if isinstance(construction, FinitePrior):
        if not is_proper:
            raise ImproperError(reason)
        return Finite(names, construction.candidates, solution.weights, facts)  # type: ignore[attr-defined]
    if type(construction).__name__ not in _BUILDERS:
        raise InputError(f"This kind of prior ({facts['model']}) has no export. Use to_arviz.")

    def draw(n: int, rng: np.random.Generator) -> Floats:
        if not is_proper:
            raise ImproperError(reason)
        return np.column_stack(list(solution.sample(n, rng).values()))

    draws, log_normaliser = None, 0.0
    with suppress(ImproperError, ConvergenceError):  # Another tool's sampler may yet succeed.
        draws, log_normaliser = draw(_N_DRAWS, np.random.default_rng(0)), solution.log_normaliser
    module, _, builder = _BUILDERS[type(construction).__name__].partition(".")
    found: Density = getattr(import_module(f"{__package__}.{module}"), builder)(construction, draws)
    chart, code = found.chart, found.chart.code
    constant = constant_part(found, found.log_kernel, construction.log_kernel) - log_normaliser
    if not is_proper:
        facts["improper"] = reason
        warn(f"The exported prior is improper, so the model's likelihood must mend that. {reason}")

    free, centre = code.symbol("free", found.centre.shape), code.datum(found.centre, "centre")
    offset = code.formula(chart.recovered - centre)
    if found.root.ndim == 2:
        point, log_volume = (
            centre + code.product(found.root, free),
            np.linalg.slogdet(found.root)[1],
        )
        recovered = code.product(np.linalg.inv(found.root), offset)
    else:
        scales, log_volume = code.datum(found.root, "scales"), np.log(found.root).sum()
        point, recovered = centre + scales * free, code.formula(offset / scales)

    outputs: dict[str, int | slice] = {name: place for place, name in enumerate(names)}
    ends = np.cumsum([len(names), *found.vectors.values()]).tolist()
    outputs |= dict(zip(found.vectors, map(slice, ends, ends[1:]), strict=False))
    return Program(
        chart,
        outputs,
        free,
        code.formula(point, "point"),
        recovered,
        code.formula(chart.log_jacobian + float(log_volume), "log_jacobian"),
        code.formula(found.log_kernel + constant, "log_density"),
        chart.at(found.centre, chart.values)[0],
        facts,
        draw,
    )
