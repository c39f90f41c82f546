"""From a construction to the program that every tool's export is printed from."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np
import sympy as sp

from lossprior.errors import ConvergenceError, ImproperError, warn
from lossprior.export.draws import Sampler, effect_groups
from lossprior.export.program.arrays import Arrays
from lossprior.export.program.chart import Chart, Density
from lossprior.export.program.densities import density_of, typical_draws
from lossprior.inference.internals import Internals
from lossprior.inference.solution import Posterior, Weighted
from lossprior.numerics.arrays import Floats
from lossprior.priors.construction import Construction
from lossprior.priors.finite import FinitePrior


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
        Where each named parameter, and each vector of effects, lies in the chart's values.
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


def _standardised(found: Density, free: sp.Symbol) -> tuple[sp.Expr, sp.Expr, float]:
    """Return the point given the free vector, that given the stated values, and the log volume."""
    code, root = found.chart.code, found.root
    centre = code.datum(found.centre, "centre")
    offset = code.formula(found.chart.recovered - centre)
    if root.ndim == 1:
        scales = code.datum(root, "scales")
        return centre + scales * free, code.formula(offset / scales), np.log(root).sum()

    def times(matrix: Any, vector: sp.Expr) -> sp.Expr:
        head, rest = range(len(root)), range(len(root), len(found.centre))
        moved = code.product(matrix, code.take(vector, head))
        return code.join([moved, code.take(vector, rest)]) if rest else moved

    log_volume = np.linalg.slogdet(root)[1]
    return centre + times(root, free), times(np.linalg.inv(root), offset), log_volume


# A sampler runs its model many times.
_BUILT: WeakKeyDictionary[Internals, Program | Finite] = WeakKeyDictionary()


def program_of(prior: Internals) -> Program | Finite:
    """Return a prior's program. An improper one is allowed, since a likelihood may follow."""
    if prior not in _BUILT:
        _BUILT[prior] = _build(prior.construction, prior.engine)
    return _BUILT[prior]


def _build(construction: Construction, solution: Posterior) -> Program | Finite:
    is_proper, reason = solution.propriety
    names, facts = construction.names, construction.facts()
    if isinstance(construction, FinitePrior):
        if not is_proper:
            raise ImproperError(reason)
        return Finite(names, construction.candidates, cast(Weighted, solution).weights, facts)

    draws, log_normaliser = typical_draws(construction, solution), 0.0
    found = density_of(construction, draws)
    chart, code, sampler = found.chart, found.chart.code, Sampler(construction, solution)
    if draws is not None:
        with suppress(ConvergenceError):
            log_normaliser = solution.log_normaliser
    if not is_proper:
        facts["improper"] = reason
        warn("The exported prior is improper, so the model's likelihood must mend that. " + reason)

    def draw(n: int, rng: np.random.Generator) -> Floats:
        if not is_proper:
            raise ImproperError(reason)
        return sampler(n, rng)

    outputs: dict[str, int | slice] = {name: place for place, name in enumerate(names)}
    end = len(names)
    for label, groups in effect_groups(construction).items():
        outputs[f"{label}_effect"] = slice(end, end := end + len(groups))
        facts[f"order of {label}_effect"] = ", ".join(map(str, groups))
    free = code.symbol("free", found.centre.shape)
    point, recovered, log_volume = _standardised(found, free)
    return Program(
        chart,
        outputs,
        free,
        code.formula(point, "point"),
        recovered,
        code.formula(chart.log_jacobian + float(log_volume), "log_jacobian"),
        code.formula(found.log_kernel - log_normaliser, "log_density"),
        chart.at(found.centre, chart.values)[0],
        facts,
        draw,
    )
