"""One family's log-likelihood of many samples at once, each with weights or values of its own."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from lossprior.beliefs.records import Records
from lossprior.catalogue.family import Family
from lossprior.catalogue.kernels import kernels
from lossprior.models.censoring import Kind
from lossprior.models.loss import Standardisation, term_groups
from lossprior.models.sums import Distances, separation
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.lines import log_sum_exp
from lossprior.symbolic.domains import Coordinates

Sum = Callable[..., tuple[Any, Any]]
"""From coordinates of shape (samples, probes...) and the samples' positions, to each sum over the
rows and the size of the terms that cancel in it. A third argument of False skips the size."""


def record_values(
    family: Family, records: Records, frame: Standardisation, u: Coordinates
) -> Floats:
    """Return each record's log-likelihood in the frame, on a last axis after those of `u`."""
    columns = [np.asarray(each)[..., None] for each in u]
    values = np.zeros((*np.shape(u[0]), len(records)))
    for sign, kind, rows, at in term_groups(family, records, frame):
        if kind == "density":  # A belief's nodes for a count need not be whole numbers.
            values[..., at] += kernels(family).log_density.unbounded(*rows, *columns)
        else:
            values[..., at] += sign * kernels(family).log_term(kind)(*rows, columns)
    return values


def batch_sum(family: Family, kind: Kind, rows: Sequence[Floats], weights: Floats) -> Sum:
    """Return a kind of term summed with each row of `weights`; `rows` may have that shape too."""

    def summed(term: Callable[..., Any], in_logs: bool, u: Coordinates, chosen: Any) -> Any:
        if u and u[0].ndim > 2:
            u = np.broadcast_arrays(*u)
            flat = [each.reshape(len(each), -1) for each in u]
            return summed(term, in_logs, flat, chosen).reshape(u[0].shape)
        x = [each if each.ndim == 1 else each[chosen, None] for each in rows]
        values, w = term(*x, *(each[..., None] for each in u)), weights[chosen]
        if in_logs:
            return log_sum_exp(values + np.log(w)[:, None])
        if np.shape(values)[-1:] != w.shape[-1:]:
            values = values * np.ones(w.shape[-1])
        return (values @ w[:, :, None]).reshape(len(w), -1)

    parts = separation(family, kind)
    if parts is None:
        method, count = kernels(family).log_term(kind), len(rows)

        def direct(u: Coordinates, chosen: Any, sized: bool = True) -> tuple[Any, Any]:
            total = summed(lambda *a: method(*a[:count], a[count:]), False, u, chosen)
            return total, np.abs(total) if sized else None

        return direct

    sums: list[Any] = []
    for statistic, function in zip(parts.statistics, parts.functions, strict=True):
        if statistic.kind == "distance" and rows[0].ndim == 1:
            sums.append(Distances(function, rows[0], weights))
            continue
        term = partial(_distance, function) if statistic.kind == "distance" else function
        each = partial(summed, term, statistic.kind == "log_sum")
        sums.append(each if statistic.needs else each((), slice(None)))

    def separated(u: Coordinates, chosen: Any, sized: bool = True) -> tuple[Any, Any]:
        at = (chosen, ..., *[None] * (np.ndim(u[0]) - 2))
        found = [
            each([u[j] for j in statistic.needs], chosen) if statistic.needs else each[at]
            for each, statistic in zip(sums, parts.statistics, strict=True)
        ]
        return parts.total(*u, *found), parts.magnitude(*u, *found) if sized else None

    return separated


def _distance(centre: Callable[..., Any], x: Floats, *u: Any) -> Any:
    return np.abs(x - centre(0.0, *u))


def reweighted(family: Family, records: Records, frame: Standardisation, weights: Floats) -> Sum:
    """Return the records' log-likelihood in the frame, with each row of `weights` for their own."""
    terms = [
        (sign, batch_sum(family, kind, rows, weights[:, at]))
        for sign, kind, rows, at in term_groups(family, records, frame)
    ]

    def total(u: Coordinates, chosen: Any) -> tuple[Any, Any]:
        found = [(sign, *term(u, chosen)) for sign, term in terms]
        return sum(sign * value for sign, value, _ in found), sum(size for *_, size in found)

    return total
