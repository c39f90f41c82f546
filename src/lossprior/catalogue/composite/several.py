"""Composites of several families: a mixture, and the first of competing causes."""

from collections.abc import Mapping
from functools import reduce

from lossprior.catalogue.builtin import UNIT
from lossprior.catalogue.composite.assembly import assembled, held
from lossprior.catalogue.composite.part import Part
from lossprior.catalogue.declaration import Recipe
from lossprior.catalogue.family import Family
from lossprior.errors import InputError

MOST_PARTS = 3  # Past this, the peaks are too many to find.


def _parts(kind: str, families: Mapping[str, Family]) -> tuple[Part, ...]:
    if not 2 <= len(families) <= MOST_PARTS:
        raise InputError(f"{kind} takes from 2 to {MOST_PARTS} families, not {len(families)}.")
    first = next(iter(families.values()))
    for label, family in families.items():
        if not (isinstance(label, str) and label.isidentifier()):
            raise InputError(f"{label!r} cannot begin a name. Use letters, digits and underscores.")
        if family.conditions:
            raise InputError(f"{kind} cannot hold {family.name}, whose support moves.")
        if (family.ends, family.discrete) != (first.ends, first.discrete):
            raise InputError(
                f"The families in {kind} need one support, but {first} has {first.support} and "
                f"{family} has {family.support}."
            )
    return tuple(held(kind, family, label) for label, family in families.items())


def _log_sum(logs: list[str]) -> str:
    return reduce(lambda first, second: f"log_add({first}, {second})", logs)


def mixture(families: Mapping[str, Family]) -> Family:
    """Return the mixture. Each weight after the first is a share of what the earlier ones leave."""
    parts = _parts("mixture", families)
    shares = [f"{p.label}_{'share' if k else 'weight'}" for k, p in enumerate(parts[:-1])]
    weights = [
        "*".join([*(f"(1 - {each})" for each in shares[:k]), *shares[k : k + 1]])
        for k in range(len(parts))
    ]
    pairs = list(zip(weights, parts, strict=True))
    between = " + ".join(
        f"{w}*{v}*({p.mean} - {q.mean})**2" for k, (w, p) in enumerate(pairs) for v, q in pairs[:k]
    )
    within = " + ".join(f"{w}*{p.variance}" for w, p in pairs)
    return assembled(
        Recipe("mixture", parts, tuple(shares)),
        list(families.values()),
        dict.fromkeys(shares, UNIT),
        log_density=_log_sum([f"log({w}) + {p.log_density()}" for w, p in pairs]),
        cdf=f"exp({_log_sum([f'log({w}) + log({p.cdf()})' for w, p in pairs])})",
        sf=f"exp({_log_sum([f'log({w}) + log({p.sf()})' for w, p in pairs])})",
        mean=" + ".join(f"{w}*{p.mean}" for w, p in pairs),
        variance=f"where({within} < inf, {within} + {between}, inf)",
    )


def competing(families: Mapping[str, Family]) -> Family:
    """Return the least of independent lifetimes."""
    parts = _parts("competing", families)
    if parts[0].declaration.discrete:
        raise InputError("competing needs continuous lifetimes, since counts could tie.")
    by_cause = {
        p.label: " + ".join(q.log_density() if q is p else f"log({q.sf()})" for q in parts)
        for p in parts
    }
    firsts = [
        " + ".join([f"log({p.cdf()})", *(f"log({q.sf()})" for q in parts[:k])])
        for k, p in enumerate(parts)
    ]
    return assembled(
        Recipe("competing", parts),
        list(families.values()),
        {},
        log_density=_log_sum(list(by_cause.values())),
        by_cause=by_cause,
        cdf=f"exp({_log_sum(firsts)})",
        sf=f"exp({' + '.join(f'log({p.sf()})' for p in parts)})",
    )
