"""M0 is the distribution that meets every statement and is nearest to the family."""

from functools import lru_cache, partial

import numpy as np
import sympy as sp

from lossprior.beliefs.base import Belief
from lossprior.beliefs.completed import Completed, Unfilled
from lossprior.beliefs.counts import listed_if_few
from lossprior.beliefs.moments import Moments
from lossprior.beliefs.quantiles import Quantiles
from lossprior.beliefs.records import Records
from lossprior.beliefs.rescaled import CountMember, Rescaled
from lossprior.catalogue.family import Family
from lossprior.catalogue.form import Form
from lossprior.catalogue.kernels import kernels
from lossprior.catalogue.member import Distribution
from lossprior.errors import InputError
from lossprior.models.completion import nearest
from lossprior.symbolic.statistics import split


def completed(family: Family, belief: Belief) -> Belief:
    """Return a belief on the family's support, with each of its partial statements completed."""
    return belief.mapped(partial(_completed, family))


@lru_cache(maxsize=256)
def moments_needed(family: Family) -> int | None:
    """Return 1 or 2 if the expected loss depends on no more of a belief's moments than that."""
    terms = split(kernels(family).log_density_expression, family.x, expand_data=True)
    used = {term for term, weight in terms.items() if (term * weight).has(*family.u)}
    powers = [sp.S.One, family.x, family.x**2]
    return next((order for order in (1, 2) if used <= set(powers[: order + 1])), None)


@np.errstate(all="ignore")
def _completed(family: Family, stated: Belief) -> Belief:
    if not stated.complete or (stated.discrete and not family.discrete):
        return stated
    if family.declaration.partition and stated.has_shape and not stated.is_only_a_mean:
        return Completed(stated, family, stated, remark="in a shape that no cuts change")
    if isinstance(stated, Moments):
        is_settled = stated.is_only_a_mean or moments_needed(family) or family.conditions
        return stated if is_settled else by_moments(family, stated)
    if family.conditions:  # A member's own ends would bind the posterior for good.
        return Unfilled(stated, family, stated)
    if isinstance(stated, Quantiles) and family.discrete:
        return _by_counts(family, stated)
    cells = stated.cells()
    found = _by_cells(family, np.array([cells.low, cells.high, cells.weights]).tobytes())
    return Completed(stated, family, *found) if found else Unfilled(stated, family, stated)


@lru_cache(maxsize=32)  # The search costs as much as a fit, and a simulation repeats it.
def _by_cells(family: Family, table: bytes) -> tuple[Belief, Distribution] | None:
    cells = Records(*np.frombuffer(table).reshape(3, -1))
    member, is_met = nearest.to_cells(family, cells)
    if member is None:
        return None
    shape = _usable(Rescaled.whole(member) if is_met else Rescaled(member, cells), family)
    return None if shape is None else (shape, member)


def by_moments(family: Family, stated: Moments) -> Completed:
    """Return the member with the stated moments, or else the belief of greatest entropy."""
    member = None
    if stated.limits == family.support:
        member = nearest.to_moments(family, stated.stated_mean, stated.stated_sd)
    if shape := member and _as_belief(member):
        return Completed(stated, family, shape, member)
    remark = f"by maximum entropy, since these do not pick one {family.name}"
    return Completed(stated, family, stated, remark=remark)


def _by_counts(family: Family, stated: Quantiles) -> Belief:
    is_single = len(stated.levels) == 1
    member = None
    if stated.limits == family.support and len(stated.levels) >= len(family.names):
        member = nearest.to_counts(family, np.array(stated.levels), np.array(stated.values))
    if shape := member and _as_belief(member):
        return Completed(stated, family, shape, member)
    if is_single or len(stated.levels) < len(family.names):
        return Unfilled(stated, family, stated)
    remark = f"as a rounded curve, since no {family.name} has these quantiles"
    return Completed(stated, family, stated, remark=remark)


def _as_belief(member: Distribution) -> Belief | None:
    if member.discrete:
        return listed_if_few(CountMember(member, member.support()))
    return _usable(Rescaled.whole(member), member.family)


def _usable(shape: Belief, family: Form) -> Belief | None:
    """Return the shape, unless much of its mass lies where floating point cannot hold it."""
    try:
        shape.check_within(family.support)
    except InputError:
        return None
    return shape
