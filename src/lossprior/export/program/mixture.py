"""A mixture from `robust` or from a learnt c, as a program."""

from dataclasses import replace
from math import inf
from typing import Any

import numpy as np
import sympy as sp

from lossprior.errors import InputError
from lossprior.export.program.chart import Density
from lossprior.export.program.code import Code
from lossprior.export.program.densities import density_of, embedded, typical_draws
from lossprior.export.program.functions import LOG_ZERO, where
from lossprior.inference.mixture.construction import MixturePrior
from lossprior.inference.mixture.parts import Part
from lossprior.numerics.arrays import Floats
from lossprior.priors.hierarchy.construction import HierarchyPrior
from lossprior.priors.information_factor import InformationFactor
from lossprior.priors.one_sample import SamplePrior
from lossprior.symbolic.domains import Domain


def _conditions(prior: Any) -> frozenset[sp.Expr]:
    """Return what is positive on a part's support, in symbols that have the parameters' names."""
    factor = getattr(prior, "factor", None)
    found = set(getattr(factor, "conditions", ()))
    limits = dict(getattr(prior, "limits", None) or getattr(factor, "limits", {}))
    if isinstance(prior, SamplePrior):
        family = prior.model
        for condition in family.conditions:
            rate, (first, last) = condition.diff(family.x), prior.extremes
            ends = [first if rate > 0 else last] if rate.is_number else [first, last]
            found |= {condition.subs(family.x, x) for x in ends if abs(x) < inf}
    for name, (low, high) in limits.items():
        symbol = Domain().symbol(name)
        found |= {gap for gap in (symbol - low, high - symbol) if not gap.has(sp.oo)}
    return frozenset(found)


def _confined(code: Code, part: Part, values: sp.Expr, known: frozenset[sp.Expr]) -> sp.Expr:
    """Return a part's kernel on a chart that keeps only to the `known` conditions."""
    prior = part.construction
    found = density_of(prior, typical_draws(prior, part.solution))
    tests = [
        each.xreplace({s: code.take(values, prior.names.index(s.name)) for s in each.free_symbols})
        for each in sorted(_conditions(prior) - known, key=str)
    ]
    if not tests:
        return embedded(code, found, values)
    # Outside its support the part is taken at its centre, so that nothing there is NaN.
    is_inside = sp.And(*(code.formula(each) > 0 for each in tests))
    centre = code.datum(found.chart.at(found.centre, found.chart.values)[0], "centre")
    safe = code.formula(where(is_inside, values, centre))
    return code.formula(where(is_inside, embedded(code, found, safe), LOG_ZERO))


@np.errstate(all="ignore")
def density(prior: MixturePrior, draws: Floats | None) -> Density:
    """Return the chart of the part with the widest support, and on it the mixture."""
    if isinstance(prior.base, HierarchyPrior) and prior.n:
        raise InputError(
            "A mixture of hierarchies has no exact export. Give c as a number, and apply robust to "
            "the prior in effects= instead; or export its draws with to_arviz."
        )
    parts = [prior.parts[j] for j in np.argsort(-prior.weights, kind="stable")]
    shared = frozenset.intersection(*(_conditions(each.construction) for each in parts))
    widest = next((e.construction for e in parts if _conditions(e.construction) == shared), None)
    if widest is None:
        base = prior.base
        assert isinstance(base, SamplePrior)
        flat = InformationFactor(base.model, None)
        widest = replace(base, factor=flat, stated_belief=None, c=0.0, cuts={})
    outer = density_of(widest, draws)
    code, values, known = outer.chart.code, outer.chart.values, _conditions(widest)
    # Given the coordinates, the values follow without the point, so the parts may read them.
    outer.chart.coordinates[values] = outer.chart.stated

    kernels: dict[Part, sp.Expr] = {}

    def kernel(part: Part) -> sp.Expr:
        if part not in kernels:
            kernels[part] = _confined(code, part, values, known)
        return kernels[part]

    # A log kernel is usually linear in c, so that the parts at the two ends give all between.
    informative = prior.parts[: len(prior.parts) - (prior.vague is not None)]
    ladder = [each for each in informative if each.construction.prior_sample_size] or informative
    first, last = ladder[0], ladder[-1]
    probes = list(last.solution.sample(5, np.random.default_rng(0)).values())
    ends = [each.construction.log_kernel(probes) for each in (first, last)]
    terms = []
    for part in prior.parts:
        if part in ladder[1:-1]:
            low, own, high = (each.construction.prior_sample_size for each in (first, part, last))
            share = (own - low) / (high - low)
            truth = part.construction.log_kernel(probes)
            gaps = truth - (1 - share) * ends[0] - share * ends[1]
            if np.ptp(gaps) < 1e-9 + 1e-13 * np.abs(truth).max():
                blend = (1 - share) * kernel(first) + share * kernel(last)
                terms.append(blend + (float(gaps.mean()) + part.log_scale))
                continue
        terms.append(kernel(part) + part.log_scale)
    return replace(outer, log_kernel=code.total(code.join(terms, "parts"), in_logs=True))
