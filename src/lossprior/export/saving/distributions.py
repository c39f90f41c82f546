"""Beliefs, and the distributions that a user states for parameters or for c."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lossprior.beliefs.atoms import Atoms
from lossprior.beliefs.base import Belief
from lossprior.beliefs.completed import Completed
from lossprior.beliefs.convert import as_stated, pool, read_belief
from lossprior.beliefs.histogram import Histogram, from_histogram
from lossprior.beliefs.mixture import Pool, Updated, updated
from lossprior.beliefs.moments import Moments, from_moments
from lossprior.beliefs.quantiles import Quantiles, from_quantiles
from lossprior.beliefs.scipy_private import histogram_edges
from lossprior.beliefs.stated import numbers, shares
from lossprior.beliefs.vector import VectorBelief, moments_of
from lossprior.beliefs.wrapped import Wrapped
from lossprior.catalogue.member import Distribution
from lossprior.catalogue.vector import NormalMember
from lossprior.errors import InputError
from lossprior.export.saving import foreign
from lossprior.export.saving.entry import Entry, Json, present, written
from lossprior.export.saving.families import read_family, write_family
from lossprior.export.saving.origin import origin_of
from lossprior.export.saving.rows import (
    read_outcomes,
    read_weights,
    write_frame,
    write_outcomes,
    write_weights,
)
from lossprior.export.saving.scales import Carried
from lossprior.inference.exact.multivariate_normal import StudentVector
from lossprior.messages import Call
from lossprior.models.belief_loss import belief_for
from lossprior.models.regression.frames import as_frame
from lossprior.numerics.distributions.support import Support
from lossprior.priors.score import JointScorePrior, ScorePrior
from lossprior.priors.stated import positive_number

_SCORE_NUMBERS = ("u0", "reach", "c", "w", "scale", "centre", "domain")


def _limits(limits: Support | None) -> Json:
    if limits is None:
        return {}
    return {"support": written([limits.low, limits.high]), "discrete": limits.discrete}


def _completion(stated: Belief) -> Json:
    return {} if stated.complete else {"complete": False}


def _read_limits(entry: Entry) -> Json:
    return {
        "complete": entry.get("complete", Entry.flag, True),
        "support": entry.get("support", Entry.pair),
        "discrete": entry.get("discrete", Entry.flag, False),
    }


def write_distribution(stated: Any, role: str) -> Json:
    """Return a distribution in the form in which it was stated; `role` names it in a refusal."""
    match stated:
        case Mapping():
            return write_distribution(read_belief(stated), role)
        case Quantiles():
            pairs = {"probabilities": list(stated.levels), "values": list(stated.values)}
            return {"kind": "quantiles"} | pairs | _limits(stated.limits) | _completion(stated)
        case Moments():
            moments = present(kind="moments", mean=stated.stated_mean, sd=stated.stated_sd)
            return moments | _limits(stated.limits) | _completion(stated)
        case Histogram():
            chips = {"edges": list(stated.edges), "counts": list(stated.counts)}
            return {"kind": "histogram"} | chips | _completion(stated)
        case Completed():
            given = write_distribution(stated.statement, role)
            return {"kind": "completed", "belief": given, "family": write_family(stated.family)}
        case Carried():
            return write_distribution(stated.source, role)
        case Atoms():
            return present(
                kind="listed", values=written(stated.values), chances=written(stated.weights)
            )
        case Pool():
            parts = [write_distribution(part, role) for part in stated.parts]
            return {"kind": "pool", "beliefs": parts, "weights": list(stated.weights)}
        case Updated():
            saved = {"kind": "observations", "outcomes": write_outcomes(stated.records)}
            return saved | write_belief(stated.belief, stated.c, role)
        case VectorBelief():
            saved = present(kind="vectors", matrix=written(stated.rows), names=stated.columns)
            saved |= write_weights(stated.weights)
            return saved | write_belief(stated.distribution, stated.c, role)
        case Wrapped():
            return write_distribution(stated.distribution, role)
        case ScorePrior() | JointScorePrior():
            given = present(**stated.stated)
            numeric = {key: written(given[key]) for key in _SCORE_NUMBERS if key in given}
            return {"kind": "score_prior"} | numeric | {"shape": stated.shape}
        case Distribution() if not stated.family.unset:
            values = {name: written(stated.parameters[name]) for name in stated.family.names}
            return {"kind": "member", "family": write_family(stated.family), "parameters": values}
        case NormalMember():
            arguments = dict(zip(("mean", "cov"), map(written, moments_of(stated)), strict=True))
            return {"kind": "scipy", "name": "multivariate_normal", "arguments": arguments}
        case StudentVector():
            arguments = {key: written(getattr(stated, key)) for key in ("loc", "shape", "df")}
            return {"kind": "scipy", "name": "multivariate_t", "arguments": arguments}
    return _write_other(stated, role)


def write_belief(belief: Any, c: float, role: str = "The belief") -> Json:
    """Return a belief with its worth, or nothing if there is none."""
    return {} if belief is None else {"belief": write_distribution(as_stated(belief), role), "c": c}


def _write_other(stated: Any, role: str) -> Json:
    if origin := origin_of(stated):
        at = origin.at
        if at is not None and not isinstance(at, int | float):
            at = write_frame(as_frame(at, "at"), None)
        scale = None if origin.scale == "response" else origin.scale
        # The writer of priors, which called us, puts the origin's prior in its place.
        return present(kind=origin.method, name=origin.name, at=at, scale=scale, of=origin)
    if saved := foreign.write_foreign(stated):
        return saved
    family = getattr(stated, "dist", stated)
    if type(family).__module__.startswith("scipy."):
        if hasattr(family, "xk"):  # scipy.stats.rv_discrete(values=...)
            return write_distribution(Wrapped(stated).inner, role)
        if (bins := histogram_edges(family)) is not None:  # It may be shifted and scaled.
            edges, chances = (
                np.interp(bins, bins[[0, -1]], stated.support()),
                np.diff(family.cdf(bins)),
            )
            return write_distribution(from_histogram(edges, chances, complete=False), role)
    raise InputError(
        f"{role} is a {type(family).__name__}, which only its own code could rebuild, and a "
        "saved file holds no code. State it with "
        + Call("lp.from_quantiles")
        + " or "
        + Call("lp.from_histogram")
        + ", or as one of SciPy's or PreliZ's named distributions."
    )


def _quantiles(entry: Entry) -> Any:
    levels = entry["probabilities"].numbers().tolist()
    if len(set(levels)) < len(levels):
        raise InputError("A probability stands twice.")
    values = entry["values"].numbers(len(levels)).tolist()
    return from_quantiles(dict(zip(levels, values, strict=True)), **_read_limits(entry))


def _moments(entry: Entry) -> Any:
    return from_moments(
        entry["mean"].number(), entry.get("sd", Entry.number), **_read_limits(entry)
    )


def _histogram(entry: Entry) -> Any:
    complete = entry.get("complete", Entry.flag, True)
    return from_histogram(entry["edges"].numbers(), entry["counts"].numbers(), complete=complete)


def _completed(entry: Entry) -> Any:
    return belief_for(read_family(entry["family"]), read_distribution(entry["belief"]))[0]


def _listed(entry: Entry) -> Any:
    values = numbers(entry["values"].numbers(), "The values")
    return Atoms.of(values, shares(entry["chances"].numbers(len(values)), "The chances"))


def _pool(entry: Entry) -> Any:
    return pool(list(map(read_distribution, entry["beliefs"].items())), entry["weights"].numbers())


def read_earlier(entry: Entry, read: Callable[[Entry], Any]) -> tuple[Any, float]:
    """Return the belief that some rows were added to, and its worth; or None and 0."""
    if "belief" not in entry:
        return None, 0.0
    return read(entry["belief"]), positive_number(entry["c"].number(), "c")


def _observations(entry: Entry) -> Any:
    belief, c = read_earlier(entry, lambda each: read_belief(read_distribution(each)))
    return updated(belief, c, read_outcomes(entry["outcomes"]))


def _vectors(entry: Entry) -> VectorBelief:
    (belief, c), rows = read_earlier(entry, read_distribution), entry["matrix"].matrix()
    width = rows.shape[1] if belief is None else len(moments_of(belief)[0])
    names = entry.get("names", lambda each: tuple(each.labels()))
    if not width or not np.isfinite(rows).all() or len(names or range(width)) != width:
        raise InputError("A belief about a vector has finite rows, with a name for each column.")
    return VectorBelief(
        belief, c, rows.reshape(len(rows), width), read_weights(entry, len(rows)), names
    )


def _score_prior(entry: Entry) -> Any:
    given = {key: entry[key].array() for key in _SCORE_NUMBERS if key in entry}
    return entry.package.score_prior(shape=entry["shape"].text(), **given)


def _member(entry: Entry) -> Any:
    return read_family(entry["family"]).at(**entry["parameters"].members(Entry.array))


READERS: dict[str, Callable[[Entry], Any]] = {
    "quantiles": _quantiles,
    "moments": _moments,
    "histogram": _histogram,
    "completed": _completed,
    "listed": _listed,
    "pool": _pool,
    "observations": _observations,
    "vectors": _vectors,
    "score_prior": _score_prior,
    "member": _member,
    **foreign.READERS,
}


def read_distribution(entry: Entry, readers: Mapping[str, Callable[[Entry], Any]] = READERS) -> Any:
    """Return the distribution, made by the function that users call for its kind."""
    with entry.checking():
        return entry["kind"].choice(readers)(entry)
