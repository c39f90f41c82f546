"""The default factor of a composite, or of several predictors: one sample's, at the average row.

Each predictor is its average over the design, plus departures from that. The averages and the own
parameters have the family's one-sample default, so no row needs the family's information. The
departures' prior depends only on their mean square, as Zellner's (1986) g-prior does, so it is free
of the predictors' coding. It is flat for a location or a spread, which the rows always bound.
"""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import sympy as sp

from lossprior.catalogue import lookup
from lossprior.catalogue.information import information
from lossprior.catalogue.kernels import kernels
from lossprior.catalogue.symmetry import symmetry
from lossprior.models.regression.derivatives import Derivatives
from lossprior.models.regression.layout import DesignMatrix
from lossprior.models.regression.likelihood import Likelihood
from lossprior.models.regression.limits import is_shift, is_spread
from lossprior.models.regression.response import Response, response, usual_parameter
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.optimise.ascent import Local, by_differences
from lossprior.priors.composite import information_factor
from lossprior.priors.factor import InformationRule
from lossprior.priors.regression.factors import Determinant
from lossprior.priors.regression.term import InformationTerm
from lossprior.priors.ties import like_pairs, needs_tie, ordering
from lossprior.symbolic.domains import Domain
from lossprior.symbolic.logs import log_of, stabilise
from lossprior.symbolic.numpy_code import compiled
from lossprior.symbolic.stable import softplus

SD = 2.5  # Of a log or a logit, for each sd of a column: rstanarm's weakly informative default.
SHAPE_SD = 1.5  # A shape often has a limit that the rows cannot rule out, where mass would gather.
CHANCE_SD = 10.0  # Firth's penalty does the work here, and this only cuts its far spikes off.
# A hidden chance's information falls as its square near 0, so Firth's power would leave most of the
# mass where the rows cannot tell it from 0. Twice that power would shrink steep slopes.
_HIDDEN = 1.6
DF = 3  # Where the unit is a spread, a steep slope may be many of them.
_MOST_TRIALS = 100  # More would hardly change the prior, and each costs a term in a sum.
_STEP = 3e-3
_FAR = np.array([7.0, 11.0])  # In a coordinate. Much further, an information is lost in rounding.


class Departures(NamedTuple):
    """The proper prior of predictor `place` about its average.

    With γ its coefficients, the free ones' mean square departure is |`root` γ|², over `rank`
    directions. It is normal in the unit `sd`, unless it has a `log_unit`, which is a function of
    the averages and makes it a t. A chance has Firth's penalty too.
    """

    place: int
    root: Floats
    rank: int
    sd: float
    log_unit: sp.Expr | None
    firth: Determinant | None

    def log_values(self, squares: Any, log_unit: Any, xp: Any = np) -> Any:
        """Return the log-density without Firth's penalty, in NumPy's functions or SymPy's."""
        if self.log_unit is None:
            return -squares / (2 * self.sd**2)
        spread = xp.log(1 + squares * xp.exp(-2 * log_unit) / (DF * self.sd**2))
        return -(DF + self.rank) / 2 * spread - self.rank * log_unit


@lru_cache(maxsize=256)
def log_jacobian(response: Response) -> sp.Expr:
    """Return the log determinant of the family's coordinates by the response's variables."""
    u = sp.Matrix(response.coordinate_expressions[: len(response.family.names)])
    return log_of(stabilise(abs(u.jacobian(response.variables).det(method="berkowitz"))))


@lru_cache(maxsize=256)
def _compiled(response: Response, expressions: tuple[sp.Expr, ...]) -> Callable[..., list[Any]]:
    return compiled(response.variables, list(expressions))


def _log_unit(response: Response, name: str) -> sp.Expr:
    """Return the log of a change that matters to one row, in a parameter on the whole line."""
    part, own, places = response.family.holder(name)
    j, powers = part.names.index(own), symmetry(part).powers or ()
    ordinary = [np.float64(each.ordinary) for each in part.domains]
    found = sp.Float(-np.log(information(part).in_coordinates(ordinary)[j, j]) / 2)
    scales = [(places[k], power) for k, power in enumerate(powers) if power and powers[j] is None]
    return found + sum(response.coordinate_expressions[k] / power for k, power in scales[:1])


class AtAverage(InformationTerm):
    """A point's averages are `to_averages` @ point + `offsets`.

    Attributes
    ----------
    anchors
        The value that stands in for each average that the user's distributions decide.
    is_tied
        Whether several parts are held near each other, since one may have given no row.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        design: Floats,
        rule: InformationRule,
        held: Mapping[int, float] | None = None,
    ) -> None:
        super().__init__(likelihood.response, likelihood.layout, design, rule, held)
        response, layout, family = self.response, self.layout, self.response.family
        self._likelihood, self._names = likelihood, (response.modelled, *response.auxiliary)
        self._falls: dict[tuple[int, int], float] = {}
        count, n_etas = len(response.variables), len(layout.spans)
        self.to_averages = np.eye(count, layout.size + len(response.v), layout.size - n_etas)
        self.to_averages[:n_etas] = 0
        self.offsets, self.anchors = np.zeros(count), dict[int, float]()
        self.offsets[0] = 0 if layout.offset is None else layout.offset @ design
        for j, (part, span) in enumerate(zip(layout.parts, layout.spans, strict=True)):
            self.to_averages[j, span] = part.columns @ design
            if not (self._has_level(j) or is_shift(response, self._names[j])):
                stated = np.array([self.held.get(k, 0.0) for k in range(span.start, span.stop)])
                average = self.to_averages[j, span] @ part.from_stated(stated)
                self.anchors[j] = float(average + self.offsets[j])
        first = layout.size - n_etas
        self.anchors |= {j - first: at for j, at in self.held.items() if j >= layout.size}
        self.is_tied = family.has_several_parts and not self._has_ample_causes()
        if family.unset and layout.constant is not None:
            trials = np.clip(layout.constant @ design, 2, _MOST_TRIALS)
            family = family.given(**{family.unset[0].name: float(np.ceil(trials))})
        self.family = family
        self.factor = information_factor(family, rule.option, rule.power, is_tied=self.is_tied)
        self.departures = [each for j in range(n_etas) if (each := self._departures(j))]
        units = (each.log_unit or sp.S.Zero for each in self.departures)
        self._log_units = _compiled(response, tuple(units))
        u = response.coordinate_expressions[: len(family.names)]
        self._coordinates = _compiled(response, (log_jacobian(response), *u))

    def _has_level(self, j: int) -> bool:
        """Say whether a predictor's free coefficients can move all its rows alike."""
        part = self.layout.parts[j]
        is_free = self.is_free[self.layout.spans[j]]
        return part.level is not None and bool(is_free[part.involved(part.level)].all())

    def _has_ample_causes(self) -> bool:
        """Say whether the failures that name each cause would bound its parameters alone."""
        likelihood, records = self._likelihood, self._likelihood.records
        if records.causes is None or needs_tie(self.response.family, records, self.n_slopes):
            return False
        return all(
            part.unseen_direction(likelihood.by_row(1.0 * (records.causes == cause))) is None
            for cause, part in zip(self._owners, self.layout.parts, strict=True)
        )

    @cached_property
    def _owners(self) -> list[int]:
        """The place, among competing causes, of each predictor's."""
        family = self.response.family
        owners = {j: k for k, (_, places) in enumerate(family.parts) for j in places}
        return [owners[family.names.index(name)] for name in self._names[: len(self.layout.parts)]]

    @property
    def n_slopes(self) -> Floats:
        """The number of each competing cause's coefficients, beyond one a predictor."""
        counts = [part.size - 1 for part in self.layout.parts]
        return floats(np.bincount(self._owners, counts, len(self.response.family.parts)))

    def through(self, cast: Callable[[DesignMatrix], DesignMatrix]) -> Self:
        moved = copy(self)
        moved.departures = [
            each._replace(firth=each.firth and each.firth.through(cast)) for each in self.departures
        ]
        return moved

    def holds(self, place: int) -> bool:
        response, name = self.response, self._names[place]
        if response.family.has_several_parts:
            return self.is_tied or not is_shift(response, name)
        return not (is_shift(response, name) or is_spread(response, name))

    def fall(self, place: int, sign: int) -> float:
        """Return the rate at which the density falls as one average goes toward an end."""
        if (place, sign) not in self._falls:
            at = np.outer(sign * _FAR, np.arange(len(self.offsets)) == place)
            near, far = self._of_averages(at, [0.0] * len(self.departures))
            self._falls[place, sign] = round(4 * np.nan_to_num(near - far) / np.ptp(_FAR)) / 4
        return self._falls[place, sign]

    @property
    def loose(self) -> list[int]:
        """The parameters that may near a limit which the rows cannot rule out."""
        places = self.layout.places(len(self._names))
        is_hidden = bool(self.response.family.parts)
        held = [places[e.place] for e in self.departures if e.place or (e.firth and is_hidden)]
        every = [*held, *places[len(self.layout.spans) :]]
        return [j for each in every for j in range(each.start, each.stop)]

    @property
    def has_hidden_slopes(self) -> bool:
        """Whether a hidden chance varies from row to row."""
        return any(each.firth and self._is_hidden(each.place) for each in self.departures)

    def has_firth(self, place: int) -> bool:
        """Say whether a predictor is a chance's, whose prior follows it at every row."""
        return any(each.place == place and each.firth for each in self.departures)

    def _departures(self, j: int) -> Departures | None:
        part, span, response = self.layout.parts[j], self.layout.spans[j], self.response
        is_free = self.is_free[span]
        if not (self.holds(j) and (rank := int(is_free.sum()) - self._has_level(j))):
            return None
        mean = self.to_averages[j, span]
        sizes, axes = np.linalg.eigh(part.gram(self.design) - np.outer(mean, mean))
        root = (axes * sizes.clip(0) ** 0.5).T
        if not is_free.all():
            root = root @ part.from_stated(np.eye(part.size)[is_free]).T @ part.to_stated[is_free]
        domain = response.auxiliary[self._names[j]] if j else response.domain
        if domain != Domain(0, 1):
            log_unit = _log_unit(response, self._names[j]) if domain.is_line else None
            family, name, _ = response.family.holder(self._names[j])
            sd = SD if not j or name == usual_parameter(family) else SHAPE_SD
            return Departures(j, root, rank, sd, log_unit, None)
        return Departures(j, root, rank, CHANCE_SD, None, self._firth(j))

    def _firth(self, j: int) -> Determinant:
        """Return Jeffreys's prior for a logistic regression on a predictor's distinct rows."""
        part, span = self.layout.parts[j], self.layout.spans[j]
        keys = np.sqrt(np.arange(part.size) + 1.7) @ part.columns
        keys = keys + sum(part.constants()) + (0 if part.offset is None else part.offset)
        _, first, kinds = np.unique(keys, True, True)
        design: Any = np.bincount(first[kinds], self.design, part.n_rows)
        held = {k - span.start: at for k, at in self.held.items() if span.start <= k < span.stop}
        logistic = response(lookup.family("bernoulli" if part.constant is None else "binomial"))
        power = self.rule.power * (_HIDDEN if self._is_hidden(j) else 1)
        return Determinant(logistic, part, design, replace(self.rule, power=power), held)

    def _is_hidden(self, j: int) -> bool:
        """Say whether some rows may or may not have met a composite's chance, for all they show."""
        holder, name, _ = self.response.family.holder(self._names[j])
        if len(holder.parts) != 1:
            return bool(holder.parts)
        # A hurdle's chance is the whole mass at 0, whatever its part's parameters are.
        u: list[Any] = [*holder.trial_points, *[7.0] * len(holder.unset)]
        place = holder.names.index(name)
        return not np.allclose(kernels(holder).log_cdf(np.zeros(1), u), -softplus(-u[place]))

    @cached_property
    def ordered(self) -> list[tuple[Any, sp.Expr]]:
        """Each pair of parts that only their order tells apart, with what must be positive."""
        family, layout = self.response.family, self.layout
        if self.held or (self._likelihood.records.causes_or_masked() >= 0).any():
            return []
        parts = dict(zip(self._names, layout.parts, strict=False))

        def is_alike(one: str, other: str) -> bool:
            a, b = (parts.get(name) for name in (one, other))
            if any(each is not None and each.offset is not None for each in (a, b)):
                return False
            first, second = (
                np.ones((1, layout.n_rows)) if e is None else e.columns for e in (a, b)
            )
            both = np.vstack([first, second])
            return (
                len(first) == len(second) == np.linalg.matrix_rank(both @ both.T, 1e-8 * both.size)
            )

        pairs = like_pairs(family.parts[0][0] if len(family.parts) == 1 else family)
        return [
            (pair, self.response.stable(condition))
            for pair, condition in zip(pairs, ordering(family), strict=False)
            if all(map(is_alike, *(each.names.values() for each in pair)))
        ]

    def averages(self, points: Floats) -> Floats:
        """Return the response's variables at the average row, on a last axis."""
        return points @ self.to_averages.T + self.offsets

    def _of_averages(self, averages: Floats, squares: list[Any]) -> Floats:
        """Return all but Firth's penalties, given each predictor's mean square departure."""
        at = [self.anchors.get(j, each) + 0 * each for j, each in enumerate(averages.T)]
        total, *u = np.broadcast_arrays(*self._coordinates(*at))
        total = total + self.factor.log_density_of_coordinates(u, self.family.domains)
        for k in self.own:
            total = total - self.response.domains[k].log_slope(at[len(self.layout.spans) + k])
        for each, square, unit in zip(self.departures, squares, self._log_units(*at), strict=True):
            total = total + each.log_values(square, unit)
            if each.firth:  # The penalty has the average's prior in it too.
                total = total - self.rule.power * Domain(0, 1).log_slope(at[each.place])
        return total

    def log_growth(self, points: Floats) -> Any:
        """Return the log of what the main predictor's average adds, by its own information."""
        at = [self.anchors.get(j, each) for j, each in enumerate(self.averages(points).T)]
        return self.rule.power * self._entries.log_of_weight(
            *at, *[1.0] * len(self.response.constants)
        )

    def _values(self, points: Floats, roughly: bool) -> Floats:
        own = [(each, points[:, self.layout.spans[each.place]]) for each in self.departures]
        averages = self.averages(points)
        total = self._of_averages(averages, [((g @ e.root.T) ** 2).sum(1) for e, g in own])
        for each, gamma in own:
            if each.firth:
                total += (each.firth.rough_log_values if roughly else each.firth.log_values)(gamma)
        conditions = tuple(condition for _, condition in self.ordered)
        for gap in _compiled(self.response, conditions)(*averages.T):
            total[~(gap > 0)] = -np.inf
        return total

    def log_values(self, points: Floats) -> Floats:
        return self._values(points, False)

    def rough_log_values(self, points: Floats) -> Floats:
        return self._values(points, True)

    def add_slopes(self, slopes: Derivatives, point: Floats, variables: list[Any]) -> Local:
        """Return the derivatives without the parts' order, so that an ascent can cross it."""
        averages, is_curved = self.averages(point), bool(slopes.curvature)
        moves = [each.root @ point[self.layout.spans[each.place]] for each in self.departures]
        squares = [each @ each for each in moves]
        steps = _STEP * np.exp(np.array(self._log_steps(*averages), dtype=float))
        value, by_average, bends, _ = by_differences(
            lambda at: self._of_averages(at, squares), averages, steps, is_curved
        )
        gradient = by_average @ self.to_averages
        curvature = None if bends is None else self.to_averages.T @ bends @ self.to_averages
        at = [self.anchors.get(j, each) for j, each in enumerate(averages)]
        for each, move, log_unit in zip(self.departures, moves, self._log_units(*at), strict=True):
            span, variance = self.layout.spans[each.place], each.sd**2
            if each.log_unit is not None:
                variance = (DF * variance * np.exp(2 * log_unit) + move @ move) / (DF + each.rank)
            pull, bend = -move @ each.root / variance, each.root.T @ each.root / variance
            if each.firth:
                own = Derivatives(0.0, [0.0], {(0, 0): 0.0} if is_curved else {})
                each.firth.add_slopes(own, point[span], [variables[each.place]])
                local = own.local(each.firth.layout)
                value, pull = value + local.value, pull + local.gradient
                bend = bend + (0 if local.curvature is None else local.curvature)
            gradient[span] += pull
            if curvature is not None:
                curvature[span, span] += bend
        return Local(value, gradient, curvature)

    @cached_property
    def _log_steps(self) -> Callable[..., list[Any]]:
        """The log of a change that matters in each average."""
        response = self.response
        pairs = zip(self._names, (response.domain, *response.auxiliary.values()), strict=True)
        is_moved = response.family.has_several_parts
        logs = (_log_unit(response, n) if d.is_line and is_moved else sp.S.Zero for n, d in pairs)
        return _compiled(response, tuple(logs))
