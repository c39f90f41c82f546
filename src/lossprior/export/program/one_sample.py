"""A one-sample prior as a program."""

from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np
import sympy as sp

from lossprior.beliefs.records import Records
from lossprior.export.program.chart import Chart, Density, robust_spread
from lossprior.export.program.code import Code
from lossprior.export.program.factors import coordinate_range, log_factor, portable
from lossprior.export.program.interpolant import Axis, interpolant
from lossprior.export.program.limits import Condition, Parameter, Placed, place
from lossprior.export.program.rows import row_term
from lossprior.inference.sample.space import Space
from lossprior.models.censoring import Terms, sorted_terms
from lossprior.models.sums import merged
from lossprior.numerics.arrays import Floats
from lossprior.priors.one_sample import SamplePrior
from lossprior.symbolic.domains import Domain
from lossprior.symbolic.numpy_code import compiled
from lossprior.symbolic.statistics import Statistic, separate

_N_PROBES = 48
_LIGHTEST = 1e-17  # Lighter nodes of a belief could only overflow in single precision.


class SampleChart:
    """A chart in the loss's frame, which keeps to the prior's ranges and to a moving support."""

    @np.errstate(all="ignore")
    def __init__(self, prior: SamplePrior, draws: Floats | None) -> None:
        self.family = family = prior.model
        space = Space(prior, prior.loss)
        self.frame, self.draws = space.loss.frame, draws
        offsets = space.outward([0.0] * len(family.names))
        fields = zip(family.symbols, family.domains, space.limits, offsets, strict=True)
        parameters = [
            Parameter(symbol, domain, ends, space.width, offset, space.stretches[j])
            for j, (symbol, domain, ends, offset) in enumerate(fields)
        ]
        conditions = [
            Condition(condition.subs(family.x, x), is_framed)
            for condition, x, is_framed in space.conditions()
            if len(condition.free_symbols - {family.x}) > 1
        ]
        self.chart = chart = Chart.of_size(len(parameters))
        self.placed: Placed = place(chart, parameters, conditions, space.order)
        chart.values = chart.code.join(self.placed.values, "values")
        chart.recovered = chart.code.join(self.placed.recovered)
        if draws is None:
            self.centre = space.origin()[np.argsort(space.order)]
            self.root = np.full(len(parameters), space.width)
        else:
            self.centre, self.root = robust_spread(np.array(list(map(chart.point_of, draws))))
        self._framed_axes = self._axes(self.placed.framed, space.limits, [1.0] * len(offsets))
        limits = [
            coordinate_range(domain, prior.limits.get(name, (-inf, inf)))
            for name, domain in zip(family.names, family.domains, strict=True)
        ]
        ends = [(each.low, each.high) for each in limits]
        self._outer_axes = self._axes(self.placed.coordinates, ends, space.stretches)

    def _axes(self, symbols: Sequence[sp.Expr], limits: Any, units: Sequence[float]) -> list[Axis]:
        centres = self.chart.at(self.centre, *symbols)
        fields = zip(symbols, centres, limits, units, self.family.domains, strict=True)
        return [
            Axis(symbol, float(centre), Domain(*ends), unit=unit if domain.is_line else None)
            for symbol, centre, ends, unit, domain in fields
        ]

    def density(self, log_kernel: sp.Expr) -> Density:
        """Return the chart with a density on it."""
        return Density(self.chart, log_kernel, self.centre, self.root)

    @np.errstate(all="ignore")
    def log_kernel(self, prior: SamplePrior) -> sp.Expr:
        """Return the factor and the loss of a prior for this family, short of a constant."""
        family, code = self.family, self.chart.code
        domains = dict(zip(family.names, family.domains, strict=True))
        return log_factor(code, prior.factor, domains, self._outer_axes) + self.loss(prior)

    @np.errstate(all="ignore")
    def loss(self, prior: SamplePrior) -> sp.Expr:
        """Return the log-likelihood of the belief and the rows, short of a constant."""
        probes = None
        if prior.needs_probes and self.draws is not None:
            probes = self.family.coordinates(list(self.draws[:_N_PROBES].T))
        atoms, support = prior.atoms, self.family.support
        parts = [self._sum(prior, atoms, each) for each in sorted_terms(atoms, support)]
        nodes = prior.measure(probes)
        nodes = nodes[: len(nodes) - len(atoms)]
        parts += [self._sum(prior, nodes, each, True) for each in sorted_terms(nodes, support)]
        return portable(self.chart.code, sp.Add(*parts), self._framed_axes)

    def _sum(
        self, prior: SamplePrior, records: Records, group: Terms, is_belief: bool = False
    ) -> sp.Expr:
        family, code, u = self.family, self.chart.code, self.placed.framed
        ends, weights = merged([self.frame.x(each) for each in group.ends], group.weights(records))
        term = row_term(family, group._replace(ends=ends))
        if group.kind != "density":
            rows = [code.datum(each, "x") for each in ends]
            return code.total(code.datum(weights, "weights") * term(*rows, *u))
        statistics, total = separate(term(family.x, *u), family.x, u)
        sums = {
            each.symbol: self._mean_distance(prior, each)
            if is_belief and each.kind == "distance" and each.expression in u
            else _statistic(code, each, family.x, Records.exactly(ends[0], weights))
            for each in statistics
        }
        return total.xreplace(sums)

    def _mean_distance(self, prior: SamplePrior, statistic: Statistic) -> sp.Expr:
        """Return the belief's sum of |x - a location|, whose corner no fixed nodes can follow."""
        belief, frame, axis = prior.stated_belief, self.frame, self._framed_axes[statistic.needs[0]]
        assert belief is not None
        atoms = belief.atoms()
        atoms = atoms[atoms.is_exact]

        def at(location: float) -> float:
            corner = np.array([frame.shift + frame.unit * location])
            whole = belief.integral(lambda x: np.abs(frame.x(x) - location), corner)
            return whole - float(np.abs(frame.x(atoms.low) - location) @ atoms.weights)

        # In logs, the sum grows in a straight line on the panels' scale.
        log_ratio = interpolant(self.chart.code, lambda u: np.log(list(map(at, u[0]))), [axis])
        return prior.c * prior.learning_rate * at(axis.centre) * sp.exp(log_ratio)


def _statistic(code: Code, statistic: Statistic, x: sp.Symbol, rows: Records) -> sp.Expr:
    expression, in_logs = statistic.expression, statistic.kind == "log_sum"
    if statistic.kind == "distance":
        expression = abs(x - expression)
    if not statistic.needs:
        values = compiled([x], expression)(rows.low) + 0 * rows.weights
        terms = values + np.log(rows.weights) if in_logs else values * rows.weights
        return code.total(code.datum(terms), in_logs)
    if not in_logs:
        rows = rows[rows.weights > _LIGHTEST * rows.weights.max()]
    term = expression.xreplace({x: code.datum(rows.low, "x")})
    if in_logs:
        return code.total(term + code.datum(np.log(rows.weights), "log_weights"), True)
    return code.total(term * code.datum(rows.weights, "weights"))


def density(prior: SamplePrior, draws: Floats | None) -> Density:
    """Return the prior's chart and density."""
    chart = SampleChart(prior, draws)
    return chart.density(chart.log_kernel(prior))
