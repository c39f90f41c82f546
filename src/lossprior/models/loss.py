"""The weighted log-likelihood of rows under a family: minus N times the expected loss."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np

from lossprior.beliefs.records import ANY_AGE, Records
from lossprior.catalogue.family import Family
from lossprior.catalogue.kernels import kernels
from lossprior.catalogue.symmetry import Symmetry, symmetry
from lossprior.models.censoring import Terms, sorted_terms
from lossprior.models.sums import RowSum, merged, row_sum
from lossprior.numerics.arrays import Floats
from lossprior.numerics.quadrature.thinning import thin
from lossprior.symbolic.domains import Coordinates, Domain

_WORTH_THINNING = 20


class Standardisation(NamedTuple):
    """An origin and a unit for x that the family's symmetry allows, so that no digits are lost."""

    maps: Symmetry
    shift: float = 0.0
    unit: float = 1.0

    @classmethod
    def around(
        cls, family: Family, records: Records, centre: float | None = None
    ) -> "Standardisation":
        """Return a frame in which the rows, or `centre`, are near 0 with a spread near 1."""
        maps = symmetry(family)
        if family.declaration.atom == np.inf:
            records = records[records.low < ANY_AGE]
        if not len(records) or (maps.shifts is None and maps.powers is None):
            return cls(maps)
        some = records[:: len(records) // 1000] if len(records) > 2000 else records
        values = np.where(some.low > family.support.low, some.low, some.high)
        values = np.where(np.isfinite(values), values, 0.0)
        order = values.argsort()
        running = some.weights[order].cumsum()
        low, middle, high = values[order[running.searchsorted(_QUARTILES * running[-1])]].tolist()
        middle = middle if centre is None else centre
        shift = middle if maps.shifts else 0.0
        unit = (high - low) / 1.35 if maps.shifts else abs(middle)
        unit = (
            unit or float(some.weights @ np.abs(values - shift) / running[-1]) or abs(middle) or 1.0
        )
        return cls(maps, shift, unit if maps.powers else 1.0)

    def x(self, values: Any) -> Any:
        """Return observations in the frame."""
        return (values - self.shift) / self.unit

    def inward(self, u: Coordinates) -> list[Any]:
        """Return a member's coordinates in the frame."""
        return self.maps.moved(self.maps.moved(u, -self.shift, 0.0), 0.0, -np.log(self.unit))

    def outward(self, u: Coordinates) -> list[Any]:
        """Invert `inward`."""
        return self.maps.moved(u, self.shift, np.log(self.unit))


_QUARTILES = np.array([0.25, 0.5, 0.75])


class Loss:
    """The sum over rows of weight x log-likelihood, at the family's coordinates.

    The density is not cut off at a support that moves with the parameters: callers keep to where
    `edges` lie inside it. They also silence NumPy's floating-point warnings.
    `weights` may replace the records' own, with a row for each of many samples.
    """

    def __init__(
        self,
        family: Family,
        records: Records,
        frame: Standardisation | None = None,
        weights: Floats | None = None,
    ) -> None:
        self.family, self.records = family, records
        self.frame = frame or Standardisation.around(family, records)
        weights = records.weights if weights is None else weights
        self.terms = [
            (sign, row_sum(family, kind, rows, weights[..., at]))
            for sign, kind, rows, at in term_groups(family, records, self.frame)
        ]
        has_density = records.is_exact & (records.low != family.declaration.atom)
        self.constant = -float(records.weights @ has_density) * np.log(self.frame.unit)

    def __call__(self, u: Coordinates) -> Any:
        return self.in_frame(self.frame.inward(u)) + self.constant

    @property
    def is_nonseparable(self) -> bool:
        """Whether it takes a pass over the rows for every combination of the parameters."""
        return any(term.is_nonseparable for _, term in self.terms)

    def in_frame(self, u: Coordinates, extended: bool = False) -> Any:
        """Return the log-likelihood of the rows in the frame, which is short of `constant`."""
        total = 0.0
        for sign, term in self.terms:
            total = total + term(u, extended) if sign > 0 else total - term(u, extended)
        return total

    def with_rounding(self, u: Coordinates, chosen: Any = 0) -> tuple[Any, Any]:
        """Return `in_frame`, and a bound on its rounding error."""
        total, rounding = 0.0, 0.0
        for sign, term in self.terms:
            value, error = term.with_rounding(u, chosen)
            total, rounding = total + sign * value, rounding + error
        return total, rounding

    def thinned(self, probes: Coordinates, tolerances: Floats, scattered: bool = False) -> "Loss":
        """Return the loss on fewer rows, within a tolerance at each probe in the frame.

        A sum that needs one parameter is cheap on a grid, but not at `scattered` points.
        """
        thinner = copy(self)
        thinner.terms = [
            (
                sign,
                self._thinned(term, probes, tolerances)
                if term.is_nonseparable or (scattered and term.takes_a_pass)
                else term,
            )
            for sign, term in self.terms
        ]
        return thinner

    def _thinned(self, term: RowSum, probes: Coordinates, tolerances: Floats) -> RowSum:
        family = self.family
        if len(term.rows) > 1 or len(term.weights) < _WORTH_THINNING:
            return term
        if family.discrete and term.kind != "density":
            return term
        # Most densities are smoothest in the support's coordinate, such as log x.
        low, high = self.frame.x(family.support.low), self.frame.x(family.support.high)
        (x,), weights = (
            (term.rows, term.weights) if term.is_nonseparable else merged(term.rows, term.weights)
        )
        domain = Domain(low - 1, np.inf) if x[0] <= low else Domain(low, high)
        if not np.isfinite(domain.coordinate(x[[0, -1]])).all():
            return term

        def sums(y: Floats, weights: Floats) -> Floats:
            return row_sum(family, term.kind, [domain.value(y)], weights)(probes)

        y, weights = thin(domain.coordinate(x), weights, sums, tolerances)
        return row_sum(family, term.kind, [domain.value(y)], weights)


def term_groups(family: Family, records: Records, frame: Standardisation) -> list[Terms]:
    """Return the records' terms, with their ends in the frame."""
    found = sorted_terms(records, family.support)
    return [each._replace(ends=list(map(frame.x, each.ends))) for each in found]


def record_values(
    family: Family, records: Records, frame: Standardisation, u: Coordinates
) -> Floats:
    """Return each record's log-likelihood in the frame. The last axis of `u` is theirs, or is 1."""
    values = np.zeros(np.broadcast_shapes(*map(np.shape, u), len(records)))
    for sign, kind, rows, at in term_groups(family, records, frame):
        own = [each[..., at] if np.shape(each)[-1:] == (len(records),) else each for each in u]
        if kind == "density":  # A belief's nodes for a count need not be whole numbers.
            values[..., at] += kernels(family).log_density.unbounded(*rows, *own)
        else:
            values[..., at] += sign * kernels(family).log_term(kind)(*rows, own)
    return values
