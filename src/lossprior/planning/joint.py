"""A function of several independent posteriors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lossprior.catalogue.family import Family
from lossprior.catalogue.member import Distribution
from lossprior.errors import InputError
from lossprior.inference.internals import Internals
from lossprior.inference.solution import refuse_rows
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.drawn import Drawn, moments_in_tail
from lossprior.numerics.distributions.stacked import Stacked
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.planning.vectors import as_table, at, drawn, drawn_member, weighted_values

MOST_POSTERIORS = 100
_N_DRAWS, _MOST_VALUES = 100_000, 20_000_000
_TAIL = 200  # The largest draws, whose spacing shows a power tail.


class Joint:
    """Independent posteriors; see `joint`."""

    def __init__(self, parts: Sequence[Internals]) -> None:
        if not 1 <= len(parts) <= MOST_POSTERIORS:
            raise InputError(f"joint takes from 1 to {MOST_POSTERIORS} priors, not {len(parts)}.")
        for model in (each.construction.model for each in parts):
            if not isinstance(getattr(model, "family", model), Family):
                raise InputError(f"joint is for outcomes that are one number, unlike {model}.")
        self._parts = parts

    def __repr__(self) -> str:
        return f"<joint distribution of {len(self._parts)} posteriors>"

    def derive(self, fn: Callable[..., Any], new: Sequence[Any] | None = None) -> Univariate:
        """Return the distribution of ``fn(fa, fb, ...)``, each as for `Prior.derive`, from draws.

        `new` has an entry for each posterior: one row for a regression, and otherwise None.
        """
        if not callable(fn):
            raise InputError(f"derive takes a function of each posterior's f, not {fn!r:.60}.")
        rows = [None] * len(self._parts) if new is None else new
        if not isinstance(rows, list | tuple) or len(rows) != len(self._parts):
            raise InputError(
                f"new lists a row, or None, for each of {len(self._parts)} posteriors."
            )
        members = list(map(self._member, self._parts, rows))
        few = [at(each, np.s_[:3]) for each in members]
        if (table := as_table(fn, few)) is None:
            fn(*few)  # Its own error says more, if it has one.
            raise InputError("derive needs one number for each parameter value, or a list of them.")
        shape = table(*few).shape[1:]
        found = drawn(table, [at(e, np.s_[: _MOST_VALUES // max(shape or [1])]) for e in members])

        def entry(*k: int) -> Univariate:
            index: Any = (slice(None), *k)

            def one(*members: Distribution) -> Floats:
                return table(*members)[index]

            values = found.values[index]
            return Drawn(values, found.weights, lambda: self._moments(one, members, values))

        return Stacked(entry, shape[0], found) if shape else entry()

    def _member(self, part: Internals, row: Any) -> Distribution:
        """Return the family at draws, which are the same wherever one posterior is given."""
        sources = [each.construction for each in self._parts]
        rng, model = (
            np.random.default_rng(sources.index(part.construction)),
            part.construction.model,
        )
        if isinstance(model, Family):
            refuse_rows(row)
            return drawn_member(model, part.solution, _N_DRAWS, rng)
        families = []

        def coordinates(f: Distribution) -> Floats:
            families.append(f.family)
            if row is None or np.shape(f.u[0])[1] != 1:
                raise InputError("A regression needs one row, as in new=[{'load': [40]}, None].")
            return np.hstack(f.u)

        values, weights = weighted_values(part.solution.derive(coordinates, row))
        picked = values.reshape(len(values), -1)[rng.choice(len(weights), _N_DRAWS, p=weights)]
        return Distribution(families[0], list(picked.T))

    @np.errstate(all="ignore")
    def _moments(
        self, fn: Callable[..., Floats], members: Sequence[Distribution], values: Floats
    ) -> int:
        """Return how many moments exist: in the draws' tail, and over each posterior alone."""
        count = moments_in_tail(np.sort(np.abs(values - np.median(values)))[-_TAIL:])
        typical = values.argsort()[len(values) // 2]
        for part in {id(each.construction): each for each in self._parts}.values():
            if not count or not isinstance(part.construction.model, Family):
                continue

            def alone(f: Distribution, source: Any = part.construction) -> Floats:
                held = np.full(len(f.u[0]), typical)
                pairs = zip(self._parts, members, strict=True)
                return fn(*(f if e.construction is source else at(m, held) for e, m in pairs))

            found = part.solution.derive(alone)
            count = min(count, int(np.isfinite([found.mean(), found.var()]).sum()))
        return count
