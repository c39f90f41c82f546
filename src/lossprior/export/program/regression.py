"""A regression's prior as a program."""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

import numpy as np
import sympy as sp

from lossprior.errors import InputError
from lossprior.export.program.chart import Chart, Density
from lossprior.export.program.code import Code
from lossprior.export.program.factors import coordinate_range, log_factor
from lossprior.export.program.functions import LOG_ZERO, where
from lossprior.export.program.interpolant import Axis, interpolant
from lossprior.export.program.limits import Condition, Parameter, place
from lossprior.export.program.rows import row_term
from lossprior.messages import Call, Keyword
from lossprior.models.censoring import sorted_terms
from lossprior.models.regression.information import entries
from lossprior.models.regression.layout import DesignMatrix
from lossprior.models.regression.likelihood import Likelihood
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.ascent import positive_inverse
from lossprior.priors.factor import Factor
from lossprior.priors.regression.average import AtAverage, log_jacobian
from lossprior.priors.regression.construction import RegressionPrior
from lossprior.priors.regression.factors import Determinant, Shifting, Summed
from lossprior.priors.regression.kernel import Kernel
from lossprior.priors.regression.term import Term
from lossprior.symbolic.domains import Domain, slope
from lossprior.symbolic.logs import log_of


def log_likelihood(
    code: Code, likelihood: Likelihood, eta: sp.Expr, v: Any, by_record: bool = False
) -> sp.Expr:
    """Return the weighted log-likelihood, given eta by row or by record, and the own v.

    Any further predictors come first in v, by row.
    """
    response, layout, total = likelihood.response, likelihood.layout, sp.S.Zero
    family, records = response.family, likelihood.records
    for group in sorted_terms(records, family.support):
        places = np.arange(len(records))[group.places]
        rows = places if likelihood.index is None else likelihood.index[places]
        constants = [code.datum(each, "constant") for each in layout.constants(rows)]
        count, at = len(response.further), places if by_record else rows
        etas = [code.take(eta, at, "eta"), *(code.take(each, rows, "eta") for each in v[:count])]
        arguments = (*etas, *v[count:], *constants)
        given = dict(zip(response.arguments, arguments, strict=True))
        ends = [code.datum(each, "y") for each in group.ends]
        if group.kind == "density":
            term = response.log_density.xreplace(given | {family.x: ends[0], -sp.oo: LOG_ZERO})
        else:
            u = [code.formula(each.xreplace(given)) for each in response.coordinate_expressions]
            term = row_term(family, group)(*ends, *u)
        total += code.total(code.datum(group.weights(records), "weights") * term)
    return total


def predictor(code: Code, layout: DesignMatrix, gamma: sp.Expr) -> sp.Expr:
    """Return eta at each of the layout's rows."""
    eta = code.product(layout.columns.T, gamma, "eta")
    return eta if layout.offset is None else code.formula(eta + code.datum(layout.offset), "eta")


def of_own(log_values: Callable[[Floats], Floats], size: int) -> Callable[[list[Floats]], Floats]:
    """Return a function of points in which the coefficients play no part, as one of v alone."""
    return lambda v: log_values(np.column_stack([np.zeros((len(v[0]), size)), *v]))


def row_entries(
    code: Code, kernel: Kernel | Term, eta: sp.Expr, v: list[sp.Expr], rows: Any
) -> dict[tuple[int, int], sp.Expr]:
    """Return the information's entries at some rows; with None, at the scalar `eta`."""
    response, found = kernel.response, entries(kernel.response)
    if found.expressions is None:
        raise InputError(
            f"A regression's information for the {response.family.name} family has no closed "
            "form and differs in every row, so it cannot be exported. Use "
            + Keyword("information", "None")
            + ", or "
            + Call("lp.prior")
            + "."
        )
    at = [eta, *v]
    if rows is not None:
        count = len(response.further)
        at = [*(code.take(each, rows) for each in at[: 1 + count]), *v[count:]]
        at += [*map(code.datum, kernel.layout.constants(rows))]
    given = dict(zip(response.arguments, at, strict=True))
    return dict(zip(found.pairs, (e.xreplace(given) for e in found.expressions), strict=True))


def log_information(
    code: Code, term: Determinant | Summed, eta: sp.Expr, v: list[sp.Expr]
) -> sp.Expr:
    """Return log J, where it depends on the coefficients."""
    response, rows = term.response, np.flatnonzero(term.design)
    if response.further:
        raise InputError(
            f"With a predictor for {', '.join(response.further)}, this factor cannot be exported. "
            "Use the default " + Keyword("information") + ", with a formula that varies, or state "
            "the priors with " + Call("lp.prior") + "."
        )
    v = anchored(term, v)
    shares, by_row = (
        code.datum(term.design[rows], "design"),
        row_entries(code, term, eta, v, rows),
    )
    entry = {pair: shares * each for pair, each in by_row.items()}
    slopes = [slope(each, *domain.ends()) for each, domain in zip(v, response.domains, strict=True)]
    if isinstance(term, Summed):
        by = [code.datum(term.row_sums[rows])]
        by += [int(k in term.own) / each for k, each in enumerate(slopes)]
        terms = ((1 + (i != j)) * by[i] * by[j] * each for (i, j), each in entry.items())
        return sp.log(code.total(sp.Add(*terms)))

    columns, crossed, of_coefficients = term.free_columns[:, rows], {}, sp.S.Zero
    if term.size:
        scales = sp.sqrt(shares) * sp.exp(log_of(by_row[0, 0]) / 2)
        root = code.cholesky(code.gram(code.datum(columns.T, "matrix"), scales))
        of_coefficients = 2 * code.total(sp.log(code.diagonal(root)))
        crossed = {
            j: code.solve(root, code.product(columns, each))
            for (i, j), each in entry.items()
            if i == 0 < j and each != 0
        }
    # What is left of the own parameters' information once the coefficients are known.
    rest = sp.zeros(len(v))
    for (i, j), each in entry.items():
        if i:
            shared = code.total(crossed.get(i, sp.S.Zero) * crossed.get(j, sp.S.Zero))
            rest[i - 1, j - 1] = rest[j - 1, i - 1] = code.formula(code.total(each) - shared)
    own = sp.log(rest.extract(term.own, term.own).det())
    return of_coefficients + own - 2 * sum(log_of(slopes[k]) for k in term.own)


@np.errstate(all="ignore")
def log_at_average(
    code: Code,
    term: AtAverage,
    gammas: list[Any],
    etas: list[Any],
    v: list[Any],
    centre: Floats,
    is_relative: bool = False,
) -> sp.Expr:
    """Return the factor, given each predictor's coefficients and values, and a typical point.

    If it `is_relative`, as in a hierarchy, the main predictor's own information is divided out.
    """
    response, family = term.response, term.family
    averages = [code.total(code.datum(term.design, "design") * eta) for eta in etas] + v
    at = [sp.Float(term.anchors[j]) if j in term.anchors else e for j, e in enumerate(averages)]
    given = dict(zip(response.variables, at, strict=True))
    typical = response.coordinates(*term.averages(centre), *[1.0] * len(response.constants))
    pairs = zip(response.coordinate_expressions, typical[: len(family.names)], strict=False)
    axes = [Axis(code.formula(each.xreplace(given)), float(middle)) for each, middle in pairs]
    total = log_factor(
        code, term.factor, dict(zip(family.names, family.domains, strict=True)), axes
    )
    total += log_jacobian(response).xreplace(given)
    for axis, domain in zip(axes, family.domains, strict=True):
        total += log_of(slope(axis.symbol, *domain.ends()))
    total -= sum(log_of(slope(v[k], *response.domains[k].ends())) for k in term.own)
    if is_relative:
        constants = dict.fromkeys(response.constants, sp.S.One)
        weight = row_entries(code, term, at[0], at[1:], None)[0, 0].xreplace(constants)
        total -= term.rule.power * log_of(weight)
    for each in term.departures:
        squares = code.total(code.product(each.root, gammas[each.place]) ** 2)
        unit = None if each.log_unit is None else each.log_unit.xreplace(given)
        total += each.log_values(squares, unit, sp)
        if each.firth:
            penalty = log_information(code, each.firth, etas[each.place], [])
            total += each.firth.rule.power * penalty
            total -= term.rule.power * log_of(slope(at[each.place], sp.S.Zero, sp.S.One))
    return total + sum(where(gap.xreplace(given) > 0, 0, LOG_ZERO) for _, gap in term.ordered)


def anchored(term: Determinant | Summed, v: list[sp.Expr]) -> list[sp.Expr]:
    """Return the own coordinates, with each that the default factor holds put in its place."""
    places = enumerate(v, term.layout.size)
    return [sp.Float(term.held[j]) if j in term.held else each for j, each in places]


@np.errstate(all="ignore")
def _typical(kernel: Kernel, is_proper: bool) -> tuple[Floats, Any]:
    """Return a point (γ, v) and a root of the covariance there: Laplace's, if there is a peak."""
    point = kernel.climb(kernel.start).point if is_proper else kernel.start
    curvature = kernel.local(point, True).curvature if is_proper else None
    if curvature is None or not np.isfinite(curvature).all():
        return point, np.eye(len(point))
    covariance = positive_inverse(curvature)
    return point, np.linalg.cholesky((covariance + covariance.T) / 2)


def density(prior: RegressionPrior, draws: Floats | None) -> Density:
    """Return the prior's chart and density."""
    kernel, factor = prior.kernel, prior.factor
    layout, size = kernel.layout, kernel.size
    domains = dict(zip(prior.names, prior.domains, strict=True))
    limits = factor.limits if isinstance(factor, Factor) else {}
    conditions = list(map(Condition, factor.conditions)) if isinstance(factor, Factor) else []
    chart = Chart.of_size(len(domains))
    code, to_gamma = chart.code, layout.from_stated(np.eye(size)).T

    centre, root = _typical(kernel, draws is not None)
    centre_of_points, to_coordinates = centre, np.eye(len(domains))
    to_coordinates[:size, :size] = layout.to_stated
    typical, spreads = to_coordinates @ centre, np.hypot.reduce(to_coordinates @ root, axis=1)
    if draws is not None and (limits or conditions):  # The peak may lie on a limit.
        coordinates = np.array(list(map(Domain.coordinate, prior.domains, draws.T)))
        low, typical, high = np.quantile(coordinates, [0.16, 0.5, 0.84], axis=1)
        spreads = (high - low) / 2
    ranges = [coordinate_range(d, limits.get(name, (-inf, inf))) for name, d in domains.items()]
    parameters = [
        Parameter(domain.symbol(name), domain, (ends.low, ends.high), spread)
        for (name, domain), ends, spread in zip(domains.items(), ranges, spreads, strict=True)
    ]

    if limits or conditions:
        placed = place(chart, parameters, conditions)
        u, values, recovered = placed.coordinates, placed.values, placed.recovered
        gamma = code.product(to_gamma, code.join(u[:size]))
        centre, root = typical, to_coordinates @ root
        root *= np.minimum(spreads / np.hypot.reduce(root, axis=1), 1)[:, None]
    else:  # The layout's basis keeps the digits that uncentred predictors would lose.
        placed = place(chart, parameters[size:], first=size)
        gamma = code.product(np.eye(size, len(domains)), chart.point, "gamma")
        beta = code.product(layout.to_stated, gamma, "coefficients")
        given = code.product(to_gamma, code.take(chart.stated, range(size)))
        chart.coordinates[gamma] = given
        chart.log_jacobian += layout.log_volume
        u = [*(code.take(beta, j) for j in range(size)), *placed.coordinates]
        values, recovered = [beta, *placed.values], [given, *placed.recovered]
    chart.values, chart.recovered = code.join(values, "values"), code.join(recovered)

    gammas = [code.take(gamma, range(span.start, span.stop)) for span in layout.spans]
    eta, *further = map(partial(predictor, code), layout.parts, gammas)
    fields = zip(u, chart.at(centre, *u), ranges, spreads, prior.domains, strict=True)
    axes = [
        Axis(symbol, float(middle), ends, unit=spread if domain.is_line else None)
        for symbol, middle, ends, spread, domain in fields
    ]

    total = log_likelihood(code, kernel.likelihood, eta, [*further, *u[size:]])
    if isinstance(factor, Factor):
        total += log_factor(code, factor, domains, axes)
    term = kernel.factor.default
    is_of_own = isinstance(term, Shifting) or (isinstance(term, Determinant) and term.is_of_own)
    if isinstance(term, AtAverage):
        total += log_at_average(code, term, gammas, [eta, *further], u[size:], centre_of_points)
    elif isinstance(term, Determinant | Summed) and not is_of_own:
        total += term.rule.power * log_information(code, term, eta, u[size:])
    elif isinstance(term, Shifting | Determinant) and term.own:
        total += interpolant(code, of_own(term.log_values, size), axes[size:])
    return Density(chart, total, centre, root)
