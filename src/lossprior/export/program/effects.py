"""A grouping's effects in a program: their correlations, their chart and their density."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from lossprior.catalogue.kernels import kernels
from lossprior.export.program.chart import Chart
from lossprior.export.program.code import Code
from lossprior.models.hierarchy.second_level import Margin
from lossprior.symbolic import functions as fn
from lossprior.symbolic.domains import in_coordinates, slope


class Correlations(NamedTuple):
    """The correlations' Cholesky root, their values, and their entries of the point given those."""

    root: sp.Matrix
    values: list[sp.Expr]
    recovered: list[sp.Expr]


def correlations(
    chart: Chart, size: int, pairs: Sequence[tuple[int, int]], first: int
) -> Correlations:
    """Add correlations to a chart from entry `first` on, each partial one being a tanh."""
    code, root, given = chart.code, sp.eye(size), sp.eye(size)
    values, recovered = [], []
    for place, (i, j) in enumerate(pairs, first):
        w = code.take(chart.point, place)
        log_sech = code.formula(sp.log(2) - w - fn.softplus(-2 * w))
        root[i, j] = code.formula(root[i, i] * sp.tanh(w))
        root[i, i] = code.formula(root[i, i] * sp.exp(log_sech))
        values.append(root[i, : j + 1].dot(root[j, : j + 1]))
        chart.log_jacobian += (1 + sum(column == j for _, column in pairs)) * log_sech

        explained = sum(given[i, k] * given[j, k] for k in range(j))
        given[i, j] = code.formula((code.take(chart.stated, place) - explained) / given[j, j])
        partial = code.formula(given[i, j] / given[i, i])
        given[i, i] = code.formula(given[i, i] * sp.sqrt(1 - partial**2))
        recovered.append(code.formula(sp.atanh(partial)))
        chart.coordinates[w] = recovered[-1]
    return Correlations(root, values, recovered)


def log_density_on_line(margin: Margin, t: sp.Symbol) -> sp.Expr:
    """Return the log-density of t, the coordinate of one draw from the margin's family."""
    family = margin.family
    stretch = sp.log(slope(t, *margin.scale.ends()), evaluate=False)
    log_density = kernels(family).log_density_expression + stretch
    return in_coordinates(log_density, {family.x: (t, margin.scale)})


def precision(margin: Margin, middle: sp.Expr, u: Sequence[sp.Expr]) -> sp.Expr:
    """Return the precision of a normal that resembles the effect's distribution at `middle`."""
    t = sp.Dummy("t", real=True)
    rate = log_density_on_line(margin, t).diff(t)
    corners = dict.fromkeys(rate.atoms(sp.sign), 1)
    size = abs(rate.xreplace(corners).diff(t)) + rate.xreplace(corners) ** 2
    return size.xreplace({t: middle, **dict(zip(margin.family.u, u, strict=True))})


def centre_of(margin: Margin, u: Sequence[sp.Expr], typical: Sequence[float]) -> sp.Expr:
    """Return the coefficient that a family of rates or chances stands for; it is linear in u."""
    at = np.array(typical)[:, None] + 1e-4 * np.eye(len(u), len(u) + 1)
    centres: Any = margin.from_coordinates(list(at))[0]
    rates = np.round((centres[:-1] - centres[-1]) / 1e-4, 6)
    constant = float(centres[-1] - rates @ typical)
    return sp.Add(*(float(rate) * each for rate, each in zip(rates, u, strict=True))) + constant


def log_normal(
    code: Code, effects: Sequence[sp.Expr], log_sds: Sequence[sp.Expr], root: sp.Matrix
) -> sp.Expr:
    """Return the log-density of every group's jointly normal effects, short of a constant."""
    scores: list[sp.Expr] = []
    total, count = sp.S.Zero, code.shape(effects[0])[0]
    for i, (effect, log_sd) in enumerate(zip(effects, log_sds, strict=True)):
        rest = effect * code.formula(sp.exp(-log_sd)) - sum(map(sp.Mul, root[i, :i], scores))
        scores.append(code.formula(rest / root[i, i], "scores"))
        total -= code.total(scores[-1] ** 2) / 2 + count * (log_sd + sp.log(root[i, i]))
    return total
