"""A hierarchy's prior as a program. Once it has seen rows, the groups' effects are part of it."""

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
import sympy as sp

from lossprior.export.draws import effect_groups, split
from lossprior.export.program import effects, regression
from lossprior.export.program.chart import Chart, Density, robust_spread
from lossprior.export.program.densities import density_of, embedded, typical_draws
from lossprior.export.program.factors import coordinate_range, log_factor
from lossprior.export.program.interpolant import Axis, interpolant
from lossprior.export.program.limits import Parameter, place
from lossprior.inference.solve import solve
from lossprior.models.hierarchy.space import Slot
from lossprior.models.regression.information import entries
from lossprior.numerics.arrays import Floats
from lossprior.priors.construction import Settings
from lossprior.priors.factor import Factor
from lossprior.priors.hierarchy.construction import HierarchyPrior
from lossprior.priors.hierarchy.spread import ExponentialSpread, InformationSpread
from lossprior.priors.regression.average import AtAverage
from lossprior.priors.regression.factors import Determinant, Shifting, Summed
from lossprior.symbolic.logs import log_of

_N_TRIALS = 200


@dataclass
class _Spread:
    """One effect's family in the program: its coordinates and values, and where it is centred."""

    slot: Slot
    u: list[sp.Expr]
    values: list[sp.Expr]
    centre: sp.Expr

    @property
    def log_sd(self) -> sp.Expr:
        """The log of a normal effect's sd."""
        t, margin = sp.Dummy("t", real=True), self.slot.margin
        bend = -effects.log_density_on_line(margin, t).diff(t, 2)
        return -log_of(bend).xreplace(dict(zip(margin.family.u, self.u, strict=True))) / 2


class _Writer:
    """The named parameters come first in the chart, in their stated order; then the effects."""

    def __init__(self, prior: HierarchyPrior, draws: Floats | None) -> None:
        self.prior, self.kernel, self.space = prior, prior.kernel, prior.kernel.space
        self.counts = {label: len(each) for label, each in effect_groups(prior).items()}
        self.chart = Chart.of_size(len(prior.names) + sum(self.counts.values()))
        self.code = self.chart.code
        self.draws = self._around_start() if draws is None else draws
        self.values: list[sp.Expr] = []
        self.recovered: list[sp.Expr] = []
        self.u: dict[str, sp.Expr] = {}
        self.axes: dict[str, Axis] = {}
        self.roots: list[sp.Matrix] = []
        self._place_parameters()
        self.spreads = {slot.margin.label: self._spread(slot) for slot in self.space.slots}
        own = {
            e.slot.coefficient: e.centre for e in self.spreads.values() if e.slot.margin.replaces
        }
        names = prior.first.names
        self.beta = [own[j] if j in own else self.u[names[j]] for j in range(self.space.size)]
        layout = self.space.layout
        further = zip(layout.parts[1:], self._gammas(layout)[1:], strict=True)
        self.v = [regression.predictor(self.code, part, gamma) for part, gamma in further]
        self.v += [self.u[name] for name in names[self.space.size :]]

    def _around_start(self) -> Floats:
        """Return rows that stand in for draws, to scale the chart of an improper prior."""
        steps = np.random.default_rng(0).normal(0, 0.2, (_N_TRIALS, self.space.dimension))
        steps[:, : self.space.size] *= self.kernel.unit
        named = np.transpose(self.space.stated(self.kernel.start + steps))
        return np.hstack([named, np.zeros((_N_TRIALS, sum(self.counts.values())))])

    def _place_parameters(self) -> None:
        prior, space, first = self.prior, self.space, self.prior.first
        domains = dict(zip(first.names, first.domains, strict=True))
        limits = dict(getattr(first.factor, "limits", {}))
        for margin, _, coefficient in space.slots:
            own = {j: f"{margin.label}_{name}" for j, name in enumerate(margin.family.names)}
            if margin.anchor is not None and not margin.replaces:
                own[margin.anchor] = first.names[coefficient or 0]
            stated = getattr(prior.second.get(margin.label), "limits", {})
            for j, name in enumerate(margin.family.names):
                domains[own[j]] = margin.family.domains[j]
                limits |= {own[j]: stated[name]} if name in stated else {}
        start = 0
        for level in space.levels:
            end = start + (not start) * (len(space.shown) + len(space.own.supports))
            end += sum(len(slot.margin.names) for slot in level.slots)
            names, parameters = prior.names[start:end], []
            for name, column in zip(names, self.draws.T[start:], strict=False):
                domain = domains[name]
                ends = coordinate_range(domain, limits.get(name, (-inf, inf)))
                low, middle, high = np.quantile(domain.coordinate(column), [0.16, 0.5, 0.84])
                width = (high - low) / 2
                self.axes[name] = Axis(sp.S.Zero, middle, ends, unit=width * domain.is_line or None)
                parameters.append(
                    Parameter(domain.symbol(name), domain, (ends.low, ends.high), width)
                )
            placed = place(self.chart, parameters, first=start)
            self.u |= dict(zip(names, placed.coordinates, strict=True))
            found = effects.correlations(self.chart, len(level.slots), level.grouping.pairs, end)
            self.values += placed.values + found.values
            self.recovered += placed.recovered + found.recovered
            self.roots.append(found.root)
            start = end + len(found.values)

    def _spread(self, slot: Slot) -> _Spread:
        margin, names = slot.margin, self.prior.names
        own = list(margin.names)
        if margin.anchor is not None and not margin.replaces:
            own.insert(margin.anchor, self.prior.first.names[slot.coefficient or 0])
        u, values = [self.u[name] for name in own], [self.values[names.index(n)] for n in own]
        if margin.replaces:
            centre = effects.centre_of(margin, u, [self.axes[name].centre for name in own])
            return _Spread(slot, u, values, self.code.formula(centre, "level"))
        return _Spread(slot, u, values, sp.S.Zero if margin.anchor is None else u[margin.anchor])

    def _gammas(self, layout: Any, intercept: Any = None) -> list[sp.Expr]:
        """Return each predictor's coefficients in a layout's basis, with any intercept set."""
        beta, held = list(self.beta), self.kernel.first.held
        if intercept is not None and held is not None:
            beta[held.coefficient or 0] = intercept
        gamma = self.code.product(layout.from_stated(np.eye(layout.size)).T, self.code.join(beta))
        return [self.code.take(gamma, range(span.start, span.stop)) for span in layout.spans]

    def _predictor(self, layout: Any, intercept: Any = None) -> sp.Expr:
        """Return eta at a layout's rows, where the effects are zero or the intercept is set."""
        return regression.predictor(self.code, layout.main, self._gammas(layout, intercept)[0])

    def _information(self, eta: sp.Expr, rows: Any) -> sp.Expr:
        """Return some rows' information on eta."""
        pooled = self.kernel.pooled
        return regression.row_entries(self.code, pooled, eta, self.v, rows)[0, 0]

    def log_first_level(self) -> sp.Expr:
        """Return log π(θ), as `FirstLevel` has it."""
        code, first, pooled, prior = (
            self.code,
            self.kernel.first,
            self.kernel.pooled,
            self.prior.first,
        )
        term, size, total = first.factor, pooled.size, sp.S.Zero
        count = len(pooled.response.further)
        u = [*self.beta, *self.v[count:]]
        if first.held is not None:
            u[first.held.coefficient or 0] = sp.Float(first.anchor)
        axes = [
            self.axes.get(name, Axis(each, first.anchor, unit=1.0))._replace(symbol=each)
            for name, each in zip(prior.names, u, strict=True)
        ]
        if isinstance(prior.factor, Factor):
            domains = dict(zip(prior.names, prior.domains, strict=True))
            total += log_factor(code, prior.factor, domains, axes)
        if isinstance(term, Shifting) and term.own:
            total += interpolant(code, regression.of_own(first.log_factor, size), axes[size:])
        elif isinstance(term, AtAverage):
            etas = [self._predictor(pooled.layout, first.anchor), *self.v[:count]]
            gammas = self._gammas(pooled.layout, first.anchor)
            total += regression.log_at_average(
                code, term, gammas, etas, self.v[count:], pooled.start, first.is_relative
            )
        elif isinstance(term, Determinant | Summed):
            eta, rows = self._predictor(pooled.layout, first.anchor), np.flatnonzero(pooled.design)
            log_j = regression.log_information(code, term, eta, self.v)
            if first.is_relative:
                shares = code.datum(pooled.design[rows], "design")
                v = regression.anchored(term, self.v)
                information = regression.row_entries(code, pooled, eta, v, rows)[0, 0]
                log_j -= term.size * sp.log(code.total(shares * information))
            total += term.rule.power * log_j
        if first.belief is not None:
            eta = self._predictor(pooled.layout)
            total += regression.log_likelihood(code, first.belief, eta, self.v)
        if first.joint is not None:
            eta = self._predictor(first.joint.layout, 0)
            total += regression.log_likelihood(code, first.joint.likelihood, eta, self.v)
        return total

    def log_second_level(self) -> sp.Expr:
        """Return log π(φ)."""
        code, total = self.code, sp.S.Zero
        for label, prior in self.prior.second.items():
            found = density_of(prior, typical_draws(prior, solve(prior, Settings())))
            total += embedded(code, found, code.join(self.spreads[label].values))
        for label, spread in self.kernel.spreads.items():
            if isinstance(spread, ExponentialSpread):
                total -= spread.rate * sp.exp(self.spreads[label].u[0])
        for level, members in zip(self.space.levels, self.prior.members, strict=False):
            for label in level.grouping.labels:
                if not isinstance(default := self.kernel.spreads.get(label), InformationSpread):
                    continue
                (log_sd,) = self.spreads[label].u
                eta, rows = self._predictor(self.space.layout), np.arange(len(members.codes))
                if not entries(self.kernel.response).is_flat:
                    loads = code.datum(default.loads, "loads") * self._information(eta, rows)
                    precisions, counts = code.by_group(loads, members.codes, len(members)), 1
                else:
                    has_constant = self.space.layout.constant is not None
                    common = 1 if has_constant else self._information(sp.S.Zero, None)
                    totals, repeats = np.unique(members.totals(default.loads), return_counts=True)
                    precisions, counts = code.datum(totals) * common, code.datum(1.0 * repeats)
                share = precisions / (precisions + code.formula(sp.exp(-2 * log_sd)))
                total += sp.log(code.total(counts * share**2)) / 2 - log_sd
        return total

    def _place_effect(self, spread: _Spread, first: int, weights: Floats, mean: Floats) -> sp.Expr:
        """Add an effect, standardised by a normal guess at its distribution given the parameters.

        That is the non-centred form where a group has little data, and the centred where much.
        `weights` is each group's information on the effect, and `mean` its typical value.
        """
        code, chart, margin = self.code, self.chart, spread.slot.margin
        coefficient = spread.slot.coefficient
        origin = spread.centre if margin.replaces else sp.S.Zero
        drift = sp.S.Zero if margin.replaces or coefficient is None else self.beta[coefficient]
        tightness = code.formula(effects.precision(margin, spread.centre, spread.u), "precision")
        usual = chart.at(self.centre, tightness, origin, drift)
        # The value that the group's own rows point to, times their information.
        pull = weights * (mean + usual[2]) + usual[0] * (mean - usual[1])
        known = code.datum(weights, "information")
        variance = code.formula(1 / (tightness + known))
        middle = code.formula(variance * (code.datum(pull) - known * drift + tightness * origin))
        places = range(first, first + len(mean))
        effect = code.formula(
            middle + sp.sqrt(variance) * code.take(chart.point, places), "effects"
        )
        chart.log_jacobian += code.total(sp.log(variance)) / 2
        stated = code.take(chart.stated, places)
        inverse = (stated - middle) / sp.sqrt(variance)
        self.recovered += code.copied(code, [inverse], chart.coordinates)
        chart.coordinates[effect] = stated
        self.values.append(effect)
        return effect

    def log_rows(self) -> sp.Expr:
        """Add the effects to the chart; return their log-density, and the rows' given them."""
        code, rows, layout = self.code, self.kernel.rows, self.space.layout
        values, drawn = split(self.prior, self.draws.T)
        usual = self.space.from_stated(np.median(list(values.values()), axis=1, keepdims=True))
        usual = usual if np.isfinite(usual).all() else self.kernel.start[None]
        information = self.kernel.first.row_information(self.kernel.first_points(usual))
        information = information[rows.index, 0] * rows.records.weights
        total, shifts, first = sp.S.Zero, sp.S.Zero, len(values)
        for level, members, root in zip(self.space.levels, rows.members, self.roots, strict=True):
            spreads, departures = [self.spreads[each] for each in level.grouping.labels], []
            for spread, z in zip(spreads, members.z, strict=True):
                margin = spread.slot.margin
                mean = np.median(drawn[margin.label], axis=0)
                effect = self._place_effect(spread, first, members.totals(information * z**2), mean)
                departures.append(code.formula(effect - spread.centre * int(margin.replaces)))
                shifts += code.take(departures[-1], members.codes) * (
                    1 if (z == 1).all() else code.datum(z, "z")
                )
                first += len(members)
            if level.is_normal:
                total += effects.log_normal(code, departures, [e.log_sd for e in spreads], root)
            else:
                t, (spread,) = sp.Dummy("t", real=True), spreads
                given = dict(zip(margin.family.u, spread.u, strict=True))
                given[t] = code.formula(departures[0] + spread.centre)
                total += code.total(effects.log_density_on_line(margin, t).xreplace(given))
        eta = code.formula(code.take(self._predictor(layout), rows.index) + shifts, "eta")
        return total + regression.log_likelihood(code, rows.terms, eta, self.v, by_record=True)

    def scale(self) -> None:
        """Find the named parameters' typical entries of the point, and their spread."""
        size = len(self.prior.names)
        self.chart.recovered = self.code.join(self.recovered)
        points = np.array([self.chart.point_of(row) for row in self.draws])
        is_line = [each.is_line for each in self.space.supports]
        middle, self.root = robust_spread(points[:, :size], np.where(is_line, inf, 1.0))
        self.centre = np.append(middle, np.zeros(sum(self.counts.values())))


def density(prior: HierarchyPrior, draws: Floats | None) -> Density:
    """Return the prior's chart and density."""
    writer = _Writer(prior, draws)
    writer.scale()
    total = writer.log_first_level() + writer.log_second_level()
    total += writer.log_rows() if writer.counts else 0
    chart = writer.chart
    chart.values = chart.code.join(writer.values, "values")
    chart.recovered = chart.code.join(writer.recovered)
    return Density(chart, total, writer.centre, writer.root)
