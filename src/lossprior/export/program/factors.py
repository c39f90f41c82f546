"""A prior's factor as an expression: its closed form if it has one, or else an interpolant."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

from lossprior.export.program.chart import value_at
from lossprior.export.program.code import Code
from lossprior.export.program.functions import is_portable
from lossprior.export.program.interpolant import Axis, interpolant
from lossprior.priors.factor import Factor
from lossprior.priors.score import JointScorePrior
from lossprior.priors.stated_factor import StatedFactor
from lossprior.symbolic.domains import Domain, in_coordinates
from lossprior.symbolic.numpy_code import compiled


@np.errstate(all="ignore")
def coordinate_range(domain: Domain, ends: Sequence[float]) -> Domain:
    """Return a range of values as one of coordinates."""
    return Domain(*domain.coordinate(np.clip(ends, domain.low, domain.high)).tolist())


def portable(code: Code, expression: sp.Expr, axes: Sequence[Axis]) -> sp.Expr:
    """Return a sum in the axes' symbols, with the terms that some tool lacks interpolated."""
    terms, symbols = sp.Add.make_args(expression), [axis.symbol for axis in axes]
    hard = sp.Add(*(t for t in terms if t.free_symbols <= set(symbols) and not is_portable(t)))
    if not hard.free_symbols:
        return expression
    function = compiled(symbols, hard)
    return expression - hard + interpolant(code, lambda u: function(*u), axes)


def log_factor(
    code: Code, factor: Factor, domains: Mapping[str, Domain], axes: Sequence[Axis]
) -> sp.Expr:
    """Return the log of the factor, short of a constant, in the coordinates that are the axes."""
    axes = [
        axis._replace(corners=domain.coordinate(np.array(factor.corners.get(name, ()))).tolist())
        for (name, domain), axis in zip(domains.items(), axes, strict=True)
    ]
    coordinates = {
        domain.symbol(name): (axis.symbol, domain)
        for (name, domain), axis in zip(domains.items(), axes, strict=True)
    }

    def written(log_density: sp.Expr | None, function: Any, among: Sequence[Axis]) -> sp.Expr:
        if log_density is None:
            return interpolant(code, function, among)
        used = {each: coordinates[each] for each in log_density.free_symbols}
        return portable(code, in_coordinates(log_density, used), among)

    def whole(part: Factor) -> sp.Expr:
        closed = None if part.expression is None else sp.log(part.expression, evaluate=False)
        return written(closed, part.log_density, axes)

    if not isinstance(factor, StatedFactor):
        return whole(factor)

    total = sp.S.Zero if factor.rest is None else whole(factor.rest)
    for j, margin in factor.margins.items():
        total += written(margin.log_expression, lambda u, f=margin.log_density: f(*u), [axes[j]])
    if factor.joint is None:
        return total
    closed, joined = factor.joint_log_expression(), [axes[j] for j in factor.joined]
    own = [factor.domains[j] for j in factor.joined]
    if closed is None and isinstance(factor.joint, JointScorePrior):
        values = [value_at(axis.symbol, domain) for axis, domain in zip(joined, own, strict=True)]
        return total + _radial(code, factor.joint, values)

    def log_joint(u: Any) -> Any:
        return factor.joint.logpdf(np.column_stack(list(map(Domain.value, own, u))))

    return total + written(closed, log_joint, joined)


def _radial(code: Code, joint: JointScorePrior, values: Sequence[sp.Expr]) -> sp.Expr:
    """Return a joint score prior, which depends only on the total distance from its centre."""
    distance = sum(abs(each - centre) for each, centre in zip(values, joint.centre, strict=True))
    axis = Axis(code.formula(distance, "distance"), joint.reach / 2, Domain(0, joint.reach))
    form = joint.form
    return interpolant(code, lambda t: form.profile.log_height(t[0] / form.unit), [axis])
