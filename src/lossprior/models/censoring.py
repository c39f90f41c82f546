"""Exact, censored and truncated rows, sorted into the terms of a log-likelihood."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from lossprior.beliefs.records import Records
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.support import Support

Kind = Literal["density", "cdf", "sf", "between"] | int
"""A term is the family's `log_term` of this kind. A number is the density of that cause."""


class Terms(NamedTuple):
    """Terms of one kind, for the records at `places`: positions, or a slice of them all.

    `ends` has the kernel's one or two arguments. `sign` is -1 for truncation's divisors.
    """

    sign: int
    kind: Kind
    ends: list[Floats]
    places: Any

    def weights(self, records: Records) -> Floats:
        """Return what each term is multiplied by."""
        return self.sign * records.weights[self.places]


def sorted_terms(records: Records, support: Support) -> list[Terms]:
    """Return the terms, with any densities first. An interval that covers the support has none.

    Examples
    --------
    >>> records = Records(np.array([1.0, 2]), np.array([1.0, np.inf]), np.ones(2))
    >>> [each.kind for each in sorted_terms(records, Support(0, np.inf))]
    ['density', 'sf']
    """
    exact = records.is_exact
    is_masked = True if records.causes is None else records.causes < 0
    found = list(_chosen(1, "density", [records.low], exact & is_masked))
    for cause in () if records.causes is None else np.unique(records.causes[records.causes >= 0]):
        found += _chosen(1, int(cause), [records.low], records.causes == cause)
    if not exact.all():
        found += _intervals(1, records.low, records.high, ~exact, support)
    if records.truncation is not None:
        found += _intervals(-1, records.truncation[0], records.truncation[1], True, support)
    return found


def _chosen(sign: int, kind: Kind, ends: list[Floats], chosen: Any) -> Iterator[Terms]:
    if chosen.any():
        places = slice(None) if chosen.all() else np.flatnonzero(chosen)
        yield Terms(sign, kind, [each[places] for each in ends], places)


def _intervals(
    sign: int, low: Floats, high: Floats, among: Any, support: Support
) -> Iterator[Terms]:
    if support.discrete:
        low, high = np.floor(low), np.floor(high)
    from_start = low < support.low if support.discrete else low <= support.low
    to_end = high >= support.high
    yield from _chosen(sign, "sf", [low], among & to_end & ~from_start)
    yield from _chosen(sign, "cdf", [high], among & from_start & ~to_end)
    yield from _chosen(sign, "between", [low, high], among & ~(from_start | to_end))
