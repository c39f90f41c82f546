"""Where a family's expected loss under a belief is finite, judged from the belief's tails."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from math import inf
from typing import Any

import numpy as np
import sympy as sp

from lossprior.beliefs.base import Belief
from lossprior.beliefs.convert import as_belief, as_stated
from lossprior.catalogue.declaration import Range
from lossprior.catalogue.family import Family
from lossprior.errors import InputError, warn
from lossprior.messages import Call, FamilyWith, StatedQuantiles
from lossprior.models.completion.rules import completed, moments_needed
from lossprior.models.observed import Outcome
from lossprior.models.sums import separation
from lossprior.numerics.optimise.bisection import least_where
from lossprior.numerics.tails.divergence import Tail, diverges, speeds_up
from lossprior.symbolic.domains import Domain
from lossprior.symbolic.functions import in_plain_functions
from lossprior.symbolic.statistics import Statistic

IS_OPENING = ContextVar("is_opening", default=False)
"""Whether a saved file is being read. One whose loss is never finite opens as an improper prior."""

_LADDER = np.arange(-40.0, 41.0, 8.0)


@lru_cache(maxsize=256)
@np.errstate(all="ignore")
def outcome_of(family: Family) -> Outcome:
    """Return what one observation may be. An end is open if the log-density is infinite there."""
    support = family.support
    ends = np.array([[support.low], [support.high]])
    parts = separation(family, "density")
    assert parts is not None
    closed = np.isfinite(ends[:, 0])
    for statistic, function in zip(parts.statistics, parts.functions, strict=True):
        values = function(ends, *(family.trial_points[j] for j in statistic.needs)) + 0 * ends
        closed &= (np.isfinite(values) | (statistic.kind == "log_sum") & (values < 0)).all(-1)
    owner, causes = f"The {family.name} family", tuple(family.declaration.by_cause)
    open_ends, is_cure = (not closed[0], not closed[1]), family.declaration.atom == inf
    return Outcome(support, owner, open_ends, causes=causes, may_be_infinite=is_cure)


def belief_for(family: Family, stated: Any) -> tuple[Belief, dict[str, Range]]:
    """Return the completed belief, and the ranges outside which its loss is infinite."""
    belief = as_belief(as_stated(stated), family.support, open_tails=bool(family.conditions))
    if belief.is_only_a_mean:
        _check_mean_suffices(family)
    belief = completed(family, belief)
    if any(outcome_of(family).open_ends):
        _check_open_ends(family, belief)
    if family.conditions:
        _check_bounded(family, belief)
    ranges: dict[str, Range] = {}
    for tail in belief.tails():
        for name, (low, high) in _finite_ranges(family, tail).items():
            earlier = ranges.get(name, (-inf, inf))
            ranges[name] = max(low, earlier[0]), min(high, earlier[1])
    for name, (low, high) in ranges.items():
        warn(
            f"The belief's tail is so heavy that the {family.name} loss is infinite unless {name} "
            f"lies in {Domain(low, high)}. The prior is zero elsewhere, whatever the data say. "
            "Give a belief with a lighter tail if you do not mean that."
        )
    return belief, ranges


def _check_mean_suffices(family: Family) -> None:
    if moments_needed(family) != 1:
        raise InputError(
            f"A mean alone does not settle a prior for the {family.name} family, which also "
            "needs to know the spread. Give quantiles, such as "
            + StatedQuantiles()
            + ", or a mean and an sd with "
            + Call("lp.from_moments")
            + "."
        )


def _check_open_ends(family: Family, belief: Belief) -> None:
    atoms, support = belief.atoms(), family.support
    for end, is_open in zip((support.low, support.high), outcome_of(family).open_ends, strict=True):
        mass = atoms.weights[atoms.is_exact & (atoms.low == end)].sum() if len(atoms) else 0
        if is_open and mass:
            raise InputError(
                f"The belief puts {mass:.3g} of its mass at exactly {end:g}, outside the "
                f"{family.name} family's support {support}. Leave those values out of the belief, "
                "or choose a family that allows them."
            )


@np.errstate(all="ignore")
def _check_bounded(family: Family, belief: Belief) -> None:
    """Refuse a belief that is unbounded on a side where some members' support ends."""
    spots = np.array([-8.0, -2.0, -0.3, 0.4, 2.0, 8.0])
    values = np.meshgrid(
        *(
            Domain(*family.ranges.get(name, (domain.low, domain.high))).value(spots)
            for name, domain in zip(family.names, family.domains, strict=True)
        )
    )
    lows, highs = family.bounds(family.coordinates(values))
    (low, high), support = belief.span(), family.support
    open_below = low <= support.low and np.any(lows > support.low)
    if open_below or (high >= support.high and np.any(highs < support.high)):
        raise InputError(
            f"The {family.name} family's support ends at a point that depends on its parameters, "
            f"and must hold all of the belief, which has no {'lower' if open_below else 'upper'} "
            "bound. Give the belief as quantiles, which say nothing of its tails, or as a "
            "bounded distribution; or use c = 0; or use gumbel or exponential; or set a shape "
            "range that leaves that side unbounded, such as "
            + FamilyWith("gev", "shape", "(0, 1)")
            + "."
        )
    binds = (low > support.low and np.any(lows > support.low)) or (
        high < support.high and np.any(highs < support.high)
    )
    if binds and (low, high) == belief.support():
        warn(
            f"The belief gives weight to all of ({low:g}, {high:g}), so the {family.name} support "
            "must cover that range, whatever the data say."
        )


@np.errstate(all="ignore")
def _finite_ranges(family: Family, tail: Tail) -> dict[str, Range]:
    """Return the ranges in which one tail's loss is finite, or refuse if there are none."""
    parts = separation(family, "density")
    assert parts is not None
    ranges = {}
    every = zip(parts.statistics, parts.functions, parts.is_idle, strict=True)
    for statistic, function, is_idle in every:
        if is_idle or (not statistic.expression.has(family.x) and statistic.kind != "distance"):
            continue

        def is_infinite(*u: Any, kind: str = statistic.kind, f: Any = function) -> Any:
            values = tail.points if kind == "distance" else f(tail.points, *u)
            return diverges(values if kind == "log_sum" else np.log(np.abs(values)), tail)

        if statistic.kind == "log_sum" and len(statistic.needs) == 1:
            j = statistic.needs[0]
            infinite = is_infinite(_LADDER[:, None])
            if infinite.any() and not infinite.all():
                edge = _edge(is_infinite, infinite)
                ranges[family.names[j]] = _cut(edge, bool(infinite[-1]), family.domains[j])
                # A rate that keeps rising passes 1 in the end, however small it starts.
                infinite |= speeds_up(function(tail.points, edge), tail)
            if infinite.all() and IS_OPENING.get():
                ranges[family.names[j]] = (family.domains[j].low,) * 2
                continue
        elif statistic.needs and family.conditions:
            continue  # The support was checked, and inside it these losses grow as log x.
        else:
            infinite = is_infinite(*(family.trial_points[j][:, None] for j in statistic.needs))
            if infinite.any() and statistic.kind == "sum" and statistic.needs:
                infinite = infinite & _overflow_is_real(function, statistic.needs, family, tail)
        if infinite.all():
            raise InputError(
                f"The {family.name} family needs the belief to have a finite "
                f"E[{_named(family, statistic)}], but its tail toward {_end(tail)} is too heavy: "
                "the expected loss is infinite for every parameter value. Give a belief with a "
                "lighter or bounded tail, such as a histogram, or a family with a heavier one."
            )
    return ranges


def _overflow_is_real(
    function: Callable[..., Any], needs: tuple[int, ...], family: Family, tail: Tail
) -> Any:
    """Say whether the tail's two nearer points already show the growth; the third may overflow."""
    values = function(tail.points, *(family.trial_points[j][:, None] for j in needs))
    rise = np.log(np.abs(values[..., 1] / values[..., 0]))
    return np.isfinite(values[..., 2]) | ~(rise < 0.5 * (tail.log_mass[0] - tail.log_mass[1]))


def _edge(is_infinite: Callable[[Any], Any], infinite: Any) -> Any:
    """Return the coordinate at which the verdicts along the ladder change."""
    return least_where(lambda u: is_infinite(u[..., None]) == infinite[-1], _LADDER[0], _LADDER[-1])


def _cut(edge: Any, above: bool, domain: Domain) -> Range:
    """Return the range of a parameter on the finite side of an edge."""
    # `diverges` keeps a margin of 1e-4, so round to the tail index that the belief most likely has.
    found = float(domain.value(edge))
    value = rounded if abs((rounded := float(f"{found:.3g}")) / found - 1) < 2e-4 else found
    return (domain.low, value) if above else (value, domain.high)


def _named(family: Family, statistic: Statistic) -> str:
    if statistic.kind == "distance":
        return "|X|"
    expression = (
        sp.exp(statistic.expression) if statistic.kind == "log_sum" else statistic.expression
    )
    stated = {
        u: symbol if domain.is_line else sp.log(symbol)
        for u, symbol, domain in zip(family.u, family.symbols, family.domains, strict=True)
    }
    return str(in_plain_functions(expression.xreplace(stated | {family.x: sp.Symbol("X")})))


def _end(tail: Tail) -> str:
    first, _, last = tail.points
    return (
        f"{last:.3g}"
        if 1e-6 < abs(last) < 1e3 * abs(first) + 1
        else ("0" if abs(last) < abs(first) else "infinity" if last > 0 else "minus infinity")
    )
