"""How fast mass falls along a ray of a further predictor's coefficients, given all the others.

On a ray each row's parameter goes to one of its ends, at a speed of its own. The rate of fall is
the rows' loss of likelihood and the factor's fall, less the growth of the volume that is left to
the main coefficients. A volume or a determinant changes as its slowest independent rows do, by the
Cauchy-Binet formula. docs/method.md has the derivation.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from math import inf
from typing import Any, NamedTuple

import numpy as np

from lossprior.inference.existence.ends import binding, counted, untruncated
from lossprior.inference.existence.faults import fits_within, rounding_of
from lossprior.models.regression.information import entries
from lossprior.models.regression.layout import DesignMatrix
from lossprior.models.regression.limits import limits, shrinking
from lossprior.models.regression.location_scale import tail_index
from lossprior.numerics.arrays import Floats, Mask
from lossprior.numerics.determinants import heaviest_basis
from lossprior.priors.factor import InformationRule
from lossprior.priors.regression.average import AtAverage
from lossprior.priors.regression.kernel import Kernel

_FAR = np.array([12.0, 14.0, 16.0])  # In a coordinate. Much further, terms cancel to noise.
_NEARER = np.array([6.0, 10.0])  # For an information, which may take an integral.
_MOST_DENSE = 120  # Records: a dense fit with group effects costs their cube.
_CLEARLY = 1e3  # Of a residual over its rounding, to be sure without a careful fit.
_AMPLE = 50.0  # A fall this fast leaves every moment, so a bound on it is enough.


class Side(NamedTuple):
    """What happens in each unit of distance toward one end of a parameter.

    Attributes
    ----------
    losses
        Each record's loss of weighted log-likelihood.
    widening, narrowing
        The growth, or the fall, of the log of the width to which a row holds the main predictor.
    toward
        1 or -1 if the main predictor can then wander only up, or only down.
    growths
        For each of the response's variables, the growth of the log of a row's information on it.
    is_certain
        Whether these are the rates themselves, rather than bounds.
    """

    losses: Floats
    widening: float
    narrowing: float
    toward: int
    growths: Floats
    is_certain: bool


class Ray(NamedTuple):
    """Along `step`, a direction of points, mass falls as exp(-rate × distance).

    On the way the main coefficients spread along each row of `spokes` as exp(speed × distance).
    `weight` is that of the rows that it moves, and `is_fitted` says that some are fitted exactly.
    `least_widening` is that of the row whose spread grows most slowly. If it `is_held`, a normal
    prior that the rate leaves out makes it harmless, but for moments of an exponential.
    """

    step: Floats
    rate: float
    spokes: Floats
    speeds: Floats
    least_widening: float
    toward: int
    weight: float
    is_fitted: bool
    is_certain: bool
    is_held: bool


class Effects(NamedTuple):
    """Group effects, which help to fit rows exactly.

    `matrix` is sparse, with a row for each of the first records and a column for each effect. `fit`
    says whether the effects and the coefficients can fit some of those records exactly.
    """

    matrix: Any
    fit: Callable[[Any], bool]


def free_axes(part: DesignMatrix, is_free: Mask) -> Floats:
    """Return orthonormal columns that span some of one predictor's coefficients."""
    return np.asarray(np.linalg.qr(part.from_stated(np.eye(part.size)[is_free]).T)[0])


class RayRates:
    """The rays of predictor `place`. The default factor `rule` covers the `free` coefficients."""

    def __init__(
        self,
        kernel: Kernel,
        place: int,
        rule: InformationRule,
        free: Mask,
        effects: Effects | None = None,
    ) -> None:
        self._effects = effects
        self.kernel, self.place, self.rule = kernel, place, rule
        self.records, layout = binding(kernel.likelihood), kernel.layout
        self._axes = [
            free_axes(part, free[span])
            for part, span in zip(layout.parts, layout.spans, strict=True)
        ]
        self._blocks = [a.T @ p.columns for a, p in zip(self._axes, layout.parts, strict=True)]
        support = kernel.response.family.support
        self._inside = (self.records.low > support.low) & (self.records.high < support.high)
        self._is_held = kernel.factor.default.holds(place)
        self.sides = {sign: self._side(sign) for sign in (-1, 1)}

    def _side(self, sign: int) -> Side:
        response, records = self.kernel.response, self.records
        own = response.plain.names.index(list(response.further)[self.place - 1])
        limit = next(each for each in limits(response.plain) if each[:2] == (own, sign))
        growths = self._growths(sign)
        if limit.fall == inf and own == shrinking(response.plain):
            narrowing = max(growths[0], 0.5) / 2
            losses = tail_index(response) * narrowing * records.weights
            return Side(losses, 0.0, narrowing, 0, growths, True)
        is_plain, is_whole = self._inside & records.is_exact, untruncated(self.kernel)
        is_ruled = is_plain & is_whole & ~np.isnan(limit.fall)
        losses = np.full(len(records), limit.fall)
        if not is_ruled.all():
            losses = np.where(is_ruled, losses, self._measured(sign))
        widening = limit.fall if limit.sides else np.isnan(limit.fall) * max(-growths[0], 0)
        if widening:
            losses = np.where(counted(self.kernel), losses, 0.0)
        is_certain = bool(limit.sides) or (not growths.any() or self.rule.option is None)
        is_certain = is_certain and bool(is_whole.all()) and not np.isnan(limit.fall)
        return Side(losses * records.weights, widening, 0.0, sum(limit.sides), growths, is_certain)

    def _measured(self, sign: int) -> Floats:
        """Return each record's loss in a unit of distance, with the main predictor at its start."""
        variables = self.kernel.layout.variables(self.kernel.start)
        start, values = variables[self.place], []
        for far in _FAR:
            variables[self.place] = start + sign * far
            values.append(self.kernel.likelihood.record_terms(variables[0], variables[1:]).value)
        near, far = -np.diff(values, axis=0) / (_FAR[1] - _FAR[0])
        is_speeding = (values[-1] == -inf) | (far > np.maximum(1.1 * near, 1))
        return np.where(is_speeding, inf, np.fmax(far.round(2), 0.0))

    def _growths(self, sign: int) -> Floats:
        response = self.kernel.response
        count, information = len(response.variables), entries(response)
        at = [sign * _NEARER * (j == self.place) for j in range(count)]
        found = information(*at, *[1.0] * len(response.constants))
        pairs = zip(information.pairs, found, strict=True)
        logs = np.log([each * np.ones(2) for (j, k), each in pairs if j == k])
        slopes = np.diff(logs)[:, 0] / np.diff(_NEARER)
        return np.round(2 * np.nan_to_num(slopes, posinf=0, neginf=0)) / 2

    def _by_sign(self, moves: Floats, field: str, place: Any = ...) -> Floats:
        """Return a field of the side that each row moves toward, times its speed."""
        down, up = (np.asarray(getattr(self.sides[sign], field))[place] for sign in (-1, 1))
        return np.where(moves == 0, 0.0, np.where(moves > 0, up, down) * np.abs(moves))

    def along(self, direction: Floats, exactly: bool = False) -> Ray | None:
        """Return the ray of the predictor's γ, or None if mass falls faster than exponentially."""
        layout = self.kernel.layout
        by_row = direction @ layout.parts[self.place].columns
        speed = np.abs(by_row).max() or 1.0
        by_row = np.where(np.abs(by_row) > 1e-8 * speed, by_row / speed, 0.0)
        moves = self.kernel.likelihood.by_record(by_row)
        losses, narrowings = self._by_sign(moves, "losses"), self._by_sign(moves, "narrowing")
        rate = float(losses[narrowings == 0].sum())
        rate += min(self._shrunk(losses, narrowings)) if narrowings.any() else 0.0
        if not rate < inf:
            return None
        widenings, size = self._by_sign(moves, "widening"), len(self._blocks[0])
        spokes, speeds = np.empty((0, layout.main.size)), np.empty(0)
        most = max(side.widening + np.abs(side.growths).max() for side in self.sides.values())
        bound = rate - most * (1 + self.rule.power) * len(self.kernel.names)
        if bound > _AMPLE and not exactly:
            rate = bound
        else:
            if widenings.any() and size:
                spokes, speeds = self._wandering(widenings)
            rate += self._of_factor(by_row, bool(len(speeds))) - speeds.sum()
        step = np.zeros(len(self.kernel.names))
        step[layout.spans[self.place]] = direction / speed
        used = [side for sign, side in self.sides.items() if (sign * moves > 0).any()]
        return Ray(
            step,
            rate,
            spokes,
            speeds,
            float(widenings.min()) if len(moves) else max(s.widening for s in self.sides.values()),
            sum(side.toward for side in used),
            float(self.records.weights @ (moves != 0)),
            bool(narrowings.any()),
            all(side.is_certain for side in used),
            self._is_held and bool(np.ptp(by_row) > 1e-8),
        )

    def _wandering(self, widenings: Floats) -> tuple[Floats, Floats]:
        """Return the directions in which the main coefficients spread, and how fast they do."""
        columns = self.kernel.likelihood.by_record(self._blocks[0])
        # A row that is only a bound leaves the predictor free on one side.
        chosen = heaviest_basis(columns, np.lexsort([widenings, ~self._inside]))
        speeds = np.where(self._inside[chosen], widenings[chosen], widenings.max())
        spokes = np.linalg.pinv(columns[:, chosen]) @ self._axes[0].T
        return spokes[speeds > 0], speeds[speeds > 0]

    def _of_factor(self, moves: Floats, wanders: bool) -> float:
        """Return the factor's rate of fall, bounded by Fischer's inequality for its blocks."""
        rule, rows = self.rule, np.flatnonzero(self.kernel.design)
        if rule.option is None:
            return 0.0
        is_divided = rule.option == "independent" and entries(self.kernel.response).is_flat
        term = self.kernel.factor.default
        if isinstance(term, AtAverage) and not term.has_firth(self.place):
            moves, rows = np.array([moves @ self.kernel.design]), rows[:1] * 0
            if not wanders:
                return abs(moves[0]) * term.fall(self.place, 1 if moves[0] > 0 else -1)
        falls = []
        for j in range(is_divided, len(self.kernel.response.variables)):
            costs = -self._by_sign(moves[rows], "growths", j)
            if j and wanders:  # The rows' other information need not fall out there.
                costs *= self._by_sign(moves[rows], "widening") == 0
            if j < len(self._blocks) and len(rows) > 1 and costs.any() and rule.option != "sum":
                falls.append(costs[heaviest_basis(self._blocks[j][:, rows], costs.argsort())].sum())
            else:
                falls.append(costs.min())
        return rule.power * float(min(falls) if rule.option == "sum" else sum(falls))

    @cached_property
    def _targets(self) -> Floats:
        """The ends of each record on the scale of the main predictor, less its offset."""
        response, layout, records = self.kernel.response, self.kernel.layout, self.records
        support = response.family.support
        ends = response.linked(np.clip([records.low, records.high], support.low, support.high))
        offset = 0 if layout.offset is None else self.kernel.likelihood.by_record(layout.offset)
        return ends - offset

    def _is_scattered(self, columns: Floats, moved: Any) -> bool:
        """Say whether a few of these records already lie on no plane, as is usual."""
        few = moved[:: len(moved) // (4 * len(columns)) + 1]
        few = few[self.records.is_exact[few]]
        y, matrix = self._targets[0, few], columns[:, few].T
        rounding = rounding_of(self.kernel.response, y)
        for _ in range(2):
            y = y - matrix @ np.linalg.lstsq(matrix, y)[0]
        return bool(np.abs(y).max(initial=0) > _CLEARLY * rounding)

    def _effect_columns(self, moved: Any) -> list[Floats]:
        """Return the columns, at some records, of each effect that bears on them."""
        if self._effects is None:
            return []
        count = self._effects.matrix.shape[0]
        rows = self._effects.matrix[moved.clip(max=count - 1)]
        return [rows[:, np.unique(rows.indices)].toarray().T * (moved < count)]

    def _shrunk(self, losses: Floats, narrowings: Floats) -> Iterator[float]:
        """Yield the rate of the rows whose spread shrinks, for planes through many of them."""
        moved = np.flatnonzero(narrowings)
        columns = self.kernel.likelihood.by_record(self.kernel.layout.main.columns)
        if self._effects is None and losses[moved[0]] == inf and self._is_scattered(columns, moved):
            yield inf
            return
        if self._effects is not None and len(moved) > _MOST_DENSE:
            count, width = self._effects.matrix.shape
            n_left = max(len(moved) - width - len(columns), 1)
            is_fitted = moved[-1] < count and self._effects.fit(moved)
            yield 0.0 if is_fitted else float(np.sort(losses[moved])[:n_left].sum())
            return
        moved = moved[np.argsort(-narrowings[moved], kind="stable")]
        columns = np.vstack([columns[:, moved], *self._effect_columns(moved)])
        (low, high), weights = self._targets[:, moved], self.records.weights[moved]
        losses, narrowings, is_exact = (
            losses[moved],
            narrowings[moved],
            self.records.is_exact[moved],
        )
        exact, bounds = np.flatnonzero(is_exact), np.flatnonzero(~is_exact)
        orders = [exact]
        if len(exact) and np.isfinite(losses[exact[0]]):  # Heavy tails can ignore all but ties.
            _, kinds, counts = np.unique(low[exact], return_inverse=True, return_counts=True)
            orders.append(exact[np.argsort(-counts[kinds], kind="stable")])
        for order in orders:
            chosen = heaviest_basis(columns, order)
            inverse, gaps = np.linalg.pinv(columns[:, chosen]), np.stack([low, high])
            for _ in range(2):  # The second pass recovers the digits that the first one loses.
                gaps = gaps - gaps[0, chosen] @ inverse @ columns
            is_on = np.abs(gaps[0, exact]) <= rounding_of(self.kernel.response, low[exact])
            on, rate = exact[is_on], float(losses[exact[~is_on]].sum())
            if len(bounds) and rate < inf:
                gaps[:, on], rows = 0.0, np.append(on, bounds)
                fits = fits_within(columns[:, rows].T, gaps[0, rows], gaps[1, rows])
                rate += 0.0 if fits else losses[bounds].min()
            if rate < inf:
                rate += (
                    narrowings[heaviest_basis(columns, on)].sum() - (weights * narrowings)[on].sum()
                )
            yield rate
