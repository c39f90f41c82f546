"""Refuse data that lie beyond a score prior's support: the answer would be confident and wrong."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any, NamedTuple

import numpy as np

from lossprior.errors import ConvergenceError, ImproperError, InputError, warn
from lossprior.inference.solve import solve
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.peak import Points, maximise
from lossprior.priors.construction import Construction, Settings
from lossprior.priors.score import ScorePrior
from lossprior.priors.score_shape import FLAT, resolve
from lossprior.priors.stated_factor import MOST_CONFINED, StatedFactor
from lossprior.symbolic.domains import Domain

_CLOSE = 2.0  # In log-likelihood.
_LEVEL = 0.01  # An edge this near the top of a ridge is taken to lie on it.
_MOST_UNSCREENED, _MOST_PROFILED, _FAR = 4, 3, 8.0
_MOSTLY_BEYOND, _PARTLY_BEYOND = 0.9, 0.05  # Of the posterior that there would be with no edge.
_ADVICE = (
    "Widen the prior with reach= or a larger domain, or use the Lomax shape, which is the "
    "default on an unbounded domain and has no edge."
)


class _Edge(NamedTuple):
    """A part of the support's boundary. `onto` moves values there, setting the one at `pinned`."""

    positions: list[int]
    support: str
    is_passed: bool
    onto: Callable[[list[Any]], list[Any]]
    pinned: int


def _pinned(j: int, end: Any, values: list[Any]) -> list[Any]:
    return [np.asarray(end) if i == j else each for i, each in enumerate(values)]


def _edges(factor: StatedFactor, best: Floats, ranges: Mapping[str, Any]) -> Iterator[_Edge]:
    for j, side, end in factor.cut_edges:
        if side * end >= side * ranges.get(factor.names[j], (-inf, inf))[side > 0]:
            continue  # The family's own range ends no later.
        support = str(Domain(*factor.limits[factor.names[j]]))
        yield _Edge([j], support, side * (best[j] - end) > 0, partial(_pinned, j, end), j)
    if factor.joint_reach is not None:
        positions, joint = factor.joint_reach
        offsets = best[positions] - joint.centre
        k = int(np.abs(offsets).argmax())

        def onto(values: list[Any]) -> list[Any]:
            gaps = [abs(values[j] - c) for j, c in zip(positions, joint.centre, strict=True)]
            room = joint.reach - sum(gaps[:k] + gaps[k + 1 :])
            end = np.where(room >= 0, joint.centre[k] + np.sign(offsets[k]) * room, np.nan)
            return _pinned(positions[k], end, values)

        support = f"a summed distance of {joint.reach:g} from {joint.centre}"
        yield _Edge(positions, support, np.abs(offsets).sum() > joint.reach, onto, positions[k])


def _nearest(
    edges: list[_Edge], flat: Construction, domains: Sequence[Domain], best: Floats, u: Floats
) -> list[_Edge]:
    """Return the few edges that matter most, by their distance in standard errors."""
    peak = maximise(lambda v: flat.log_kernel(list(map(Domain.value, domains, v))), u, 0.3)

    def distance(edge: _Edge) -> float:
        j = edge.pinned
        gap = abs(domains[j].coordinate(edge.onto(list(best))[j]) - u[j])
        size = float(np.nan_to_num(gap / np.hypot.reduce(peak.basis[j])))
        return -size if edge.is_passed else size

    ranked = sorted(edges, key=distance)[:_MOST_PROFILED]
    return [edge for edge in ranked if distance(edge) < _FAR or not peak.converged]


def _widened(prior: Any) -> tuple[Any, list[tuple[int, int, float]]]:
    """Return the prior with a Lomax shape for each score prior that has an edge, and the edges."""
    factor = getattr(prior, "factor", None)
    if not (isinstance(factor, StatedFactor) and factor.cut_edges):
        return prior, []
    given, joint = dict(factor.distributions), factor.joint
    for j, _, _ in factor.cut_edges:
        name, ends = factor.names[j], (factor.domains[j].low, factor.domains[j].high)
        if name in given:
            old = factor.distributions[name]
            stated = dict.fromkeys(old.stated) | {"w": 1.0, "shape": "lomax"}
            form = resolve(stated | {"scale": float(np.ptp(old.support()))}, inf, False)
            given[name] = ScorePrior(stated, form, ends, old.centre)
        else:
            stated = dict.fromkeys(joint.stated) | {"w": 1.0, "shape": "lomax"}
            joint = replace(joint, form=resolve(stated, inf, False))
    wide = replace(factor, distributions=given, joint=joint)
    return replace(prior, factor=wide), factor.cut_edges


def _check_hierarchy(prior: Any) -> None:
    """Fit once without the edges, since a hierarchy's likelihood has no quick maximum."""
    first, cuts = _widened(prior.first)
    edges, second = [(first.names[j], side, end) for j, side, end in cuts], {}
    for grouping, margins in prior.margins.items():
        for label, effect, margin in zip(grouping.labels, grouping.effects, margins, strict=True):
            if label in prior.second:
                second[label], cuts = _widened(prior.second[label])
                names = dict(zip(margin.shown, margin.names, strict=True))
                edges += [(names.get(j, effect), side, end) for j, side, end in cuts]
    if not (edges and prior.n):
        return
    with suppress(ImproperError, ConvergenceError):
        wide = solve(replace(prior, first=first, second=second), Settings()).checked()
        marginals = {name: wide.marginal(name) for name, _, _ in edges}
        beyond, name, end = max(
            (
                float(
                    0.5
                    + side
                    * (0.5 - marginals[name].cdf(np.clip(end, *marginals[name].ppf([0.01, 0.99]))))
                ),
                name,
                end,
            )
            for name, side, end in edges
        )
        fact = (
            f"without the edge at {end:.6g}, {name} would be about {marginals[name].median():.3g}"
        )
        if beyond > _MOSTLY_BEYOND:
            raise InputError(f"The data lie beyond the prior's support: {fact}. {_ADVICE}")
        if beyond > _PARTLY_BEYOND:
            warn(f"The answer depends on an edge of the prior's support: {fact}. {_ADVICE}")


@np.errstate(all="ignore")
def check_within_support(construction: Construction) -> None:
    """Refuse if the likelihood peaks outside the support, and warn if it is high at an edge."""
    if hasattr(construction, "second"):
        _check_hierarchy(construction)
        return
    factor = getattr(construction, "factor", None)
    if not (isinstance(factor, StatedFactor) and factor.cut_edges and construction.n):
        return
    names, domains = factor.names, factor.domains
    if len(names) > MOST_CONFINED:
        raise InputError(
            f"A score prior with a bounded support works with up to {MOST_CONFINED} parameters, "
            f"but there are {len(names)}. Use the Lomax shape, or a normal prior."
        )
    flats = {n: ScorePrior({"w": 1.0}, FLAT, (-inf, inf), 0.0) for n in names}
    flat = replace(construction, factor=StatedFactor(names, domains, flats))  # type: ignore[type-var]

    def climbed(start: Floats, free: list[int], onto: Callable[[Any], Any]) -> tuple[Floats, float]:
        def values_at(v: Points) -> list[Any]:
            u = dict(enumerate(start)) | dict(zip(free, v, strict=True))
            return onto([np.asarray(domains[j].value(each)) for j, each in u.items()])

        def log_likelihood(v: Points) -> Floats:
            return np.fmax(flat.log_kernel(values_at(v)), -inf)

        def tethered(v: Points) -> Floats:
            # Too slight to hold back a real maximum, but a level ridge is not followed for ever.
            squares = [(each - start[j]) ** 2 for j, each in zip(free, v, strict=True)]
            return log_likelihood(v) - sum(1e-4 * np.log1p(s) + 1e-20 * s for s in squares)

        point = maximise(tethered, start[free], 0.3, 0.02).point if free else start[free]
        return np.array(values_at(list(point))), float(log_likelihood(list(point)))

    def coordinates(values: Any) -> Floats:
        return np.nan_to_num(
            [d.coordinate(v) for d, v in zip(domains, values, strict=True)], posinf=30, neginf=-30
        )

    every = list(range(len(names)))
    typical = coordinates([np.median(factor.starting_points.get(name, np.nan)) for name in names])
    best = np.full(len(names), np.nan)
    with suppress(ImproperError, ConvergenceError):  # The maximum need not be unique.
        best = np.array(list(solve(flat, Settings()).mode().values()))
    is_unique = not np.isnan(best).any()
    if not is_unique:
        best = climbed(typical, every, list)[0]
    top, near = float(flat.log_kernel(list(map(np.asarray, best)))), []
    edges = list(_edges(factor, best, getattr(construction.model, "ranges", {})))
    if len(names) > _MOST_UNSCREENED:
        edges = _nearest(edges, flat, domains, best, coordinates(best))
    for edge in edges:
        free = [j for j in every if j != edge.pinned]
        fall = top - max(climbed(s, free, edge.onto)[1] for s in (coordinates(best), typical))
        estimate = ", ".join(f"{names[j]} = {best[j]:.6g}" for j in edge.positions)
        if edge.is_passed and (is_unique or fall > _LEVEL):
            raise InputError(
                f"The data lie beyond the prior's support: the likelihood peaks at {estimate}, "
                f"but the support is {edge.support}. The posterior would pile up at the edge. "
                + _ADVICE
            )
        if fall < _CLOSE:
            near.append(f"the likelihood peaks at {estimate}, and the support is {edge.support}")
    if near:
        warn(f"The answer depends on an edge of the prior's support: {near[0]}. {_ADVICE}")
