"""A hierarchy as a target: its parameters, with the effects integrated out where they can be."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from lossprior.catalogue.partitions.base import partition_of
from lossprior.errors import ConvergenceError, Declined, InputError
from lossprior.inference.existence.further import Ridges
from lossprior.inference.existence.hierarchy import HierarchyTails
from lossprior.inference.existence.partitioned_hierarchy import PartitionedHierarchyTails
from lossprior.inference.existence.regression import missing_moments
from lossprior.inference.hierarchy.hamiltonian import Whole
from lossprior.inference.hierarchy.marginal import TOLERANCE, Marginal
from lossprior.inference.hierarchy.nested import (
    Nested,
    against_nesting,
)
from lossprior.inference.hierarchy.nested_effects import nested_effects
from lossprior.inference.hierarchy.noncentred import NonCentredHierarchy
from lossprior.inference.hierarchy.peaks import along_spreads, from_resistant_fits, given_effects
from lossprior.inference.hierarchy.share import of_hierarchy
from lossprior.inference.prediction import groups
from lossprior.inference.prediction.derived import derived
from lossprior.inference.prediction.predictive import Predictive
from lossprior.inference.regression.profiles import FAR, reaches_far
from lossprior.inference.regression.target import RegressionTarget
from lossprior.inference.solution import Propriety
from lossprior.inference.target import Parameterisation, Target
from lossprior.models.hierarchy.integral import Batch
from lossprior.models.hierarchy.laplace import Laplace as Sparse
from lossprior.models.regression.frames import as_frame
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.drawn import moments_below
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.optimise.modes import Laplace, Mode
from lossprior.numerics.sampling import importance
from lossprior.numerics.sampling.copula import fitted_copula
from lossprior.numerics.sampling.draws import Draws
from lossprior.numerics.sampling.importance import evenly, scattered
from lossprior.numerics.sampling.proposals import Proposal
from lossprior.priors.hierarchy.construction import NO_GROUPS, HierarchyPrior
from lossprior.priors.regression.average import AtAverage
from lossprior.symbolic.domains import Domain

_LIGHT = 20  # With moments up to this order, the tails may be a normal's.
_CHEAP = 3e5  # The cells of work that go into more draws than the accuracy strictly needs.
_SLIGHT = 200  # Cells of work at one point, below which thousands of points take little time.
_FEW_PARAMETERS = 4
_MANY_GROUPS = 70  # In the order of moments that they give; a polynomial then mostly passes.
_COSTLY = 1e4  # Cells of work at one point.
_MOST_FOR_ONE_T = 24  # In more dimensions a single long-tailed proposal wastes most of its draws.
_MOST_FOR_MIXTURES = 8  # In more, each of them skewed, a mixture would need too many parts.
_ROUGH = "The effects cannot be integrated out accurately enough."


class HierarchyTarget(Target):
    """A point is γ, then v, then each grouping's own parameters."""

    kind = "hierarchy"
    prior: HierarchyPrior

    @cached_property
    def tails(self) -> HierarchyTails:
        """The rules for what exists."""
        is_partitioned = partition_of(self.prior.model)
        return (PartitionedHierarchyTails if is_partitioned else HierarchyTails)(self.prior)

    @cached_property
    def propriety(self) -> Propriety:
        return self.tails.propriety if self.prior.has_kernel else Propriety(False, NO_GROUPS)

    @cached_property
    def _ridges(self) -> Ridges | None:
        further = self.tails.further
        return further.ridges(self.log_density, lambda: self.laplace) if further else None

    @cached_property
    def _orders(self) -> Floats:
        orders = self.tails.orders.copy()
        if self._ridges:
            shown = self.prior.kernel.space.shown
            orders[: len(shown)] = orders[: len(shown)].clip(max=self._ridges.orders[shown])
        return orders

    def n_moments(self, j: int) -> int:
        return moments_below(self._orders[j])

    def exponential_moments(self, j: int) -> Callable[[], int] | None:
        shown = self.prior.kernel.space.shown
        if isinstance(tails := self.tails, PartitionedHierarchyTails):
            shown = [*filter(tails.pooled.is_logarithm, range(len(self.prior.first.names)))]
        return (lambda: self.tails.exponential_moments(shown[j])) if j < len(shown) else None

    def notes(self, marginal: Callable[[str], Univariate]) -> list[str]:
        prior, integral = self.prior, self.prior.kernel.integral
        notes = missing_moments(prior.names, self._orders) + prior.few_groups()
        if integral is not None and integral.is_approximate:
            notes.append("The mode is that of Laplace's approximation to the effects' integral.")
        return notes

    @cached_property
    def _nest(self) -> Nested | str:
        kernel = self.prior.kernel
        try:
            if reason := against_nesting(kernel, self.stated_margins):
                return reason
            if getattr(kernel.pooled.factor.default, "has_hidden_slopes", False):
                pooled = RegressionTarget(self.prior.first)
                if pooled.propriety.is_proper and reaches_far(pooled.long_tails, pooled.modes[0]):
                    return FAR
            found = Nested(kernel, self.tails.least_order)
            _ = found.draws  # They make the last checks.
            return found
        except Declined as declined:
            return str(declined)

    @cached_property
    def nested(self) -> Nested | str:
        """The nested Laplace approximation, or the reason for doing without."""
        integral = self.prior.kernel.integral
        if integral is None:
            return "There are no groups."
        size = len(self.prior.names)
        is_exact, is_few = integral.method == "exactly", size <= _FEW_PARAMETERS
        if is_exact and is_few and integral.cost < _SLIGHT:
            return "The exact density is as quick."
        is_quick = integral.cost < (_COSTLY / 2 if is_few else _SLIGHT) or (is_few and is_exact)
        if is_quick and min(self._orders) >= _MANY_GROUPS and not integral.is_approximate:
            return "With many groups, a nearly normal posterior is quicker to fit."
        return self._nest

    def insist_on_nesting(self) -> None:
        """Try it even where other methods are quick."""
        self.nested = self._nest

    @property
    def has_several_modes(self) -> bool:
        return isinstance(self.nested, str) and super().has_several_modes

    @cached_property
    def _nested_effects(self) -> tuple[Floats, list[Floats]] | None:
        """Several groupings' effects, unless each point's own exact draw would be quick."""
        integral = self.prior.kernel.integral
        if isinstance(self.nested, Nested) and isinstance(integral, Sparse):
            with suppress(Declined):
                if integral.is_approximate or integral.cost > _COSTLY:
                    return nested_effects(self.nested)
        return None

    def _effects_with(self, draws: Draws) -> tuple[Floats, list[Floats]] | None:
        is_nested = isinstance(self.nested, Nested) and draws is self.nested.draws
        return self._nested_effects if is_nested else draws.effects

    def suffice(self, draws: Draws) -> bool:
        integral = self.prior.kernel.integral
        return not (integral and integral.is_approximate) or bool(self._effects_with(draws))

    @cached_property
    def _first(self) -> Marginal:
        return Marginal(self.prior.kernel, self.tails.has_wide_groups)

    @cached_property
    def first_mode(self) -> Mode:
        first = self._first
        return Mode(Laplace(first.peak, first.root), float(first.log_density(first.peak[None])[0]))

    @cached_property
    def marginal(self) -> Marginal:
        """The density, with its integral prepared around the heaviest mode."""
        if self.modes[0] is self.first_mode:
            return self._first
        return Marginal(self.prior.kernel, self.tails.has_wide_groups, self.laplace)

    @cached_property
    def stated_margins(self) -> Mapping[int, Any]:
        prior, found = self.prior, {}
        for label, level in (("", prior.first), *prior.second.items()):
            for each in getattr(getattr(level, "factor", None), "proper_margins", {}).values():
                if (name := f"{label}_{each.name}".removeprefix("_" * (not label))) in prior.names:
                    found[prior.names.index(name)] = each
        return found

    @cached_property
    def _first_noncentred(self) -> NonCentredHierarchy:
        return NonCentredHierarchy(self._first)

    def starts(self, origin: Mode) -> Iterable[Floats]:
        if origin is not self.first_mode or self._first.integral is None:
            return ()
        return [*along_spreads(self._first_noncentred), *from_resistant_fits(self._first)]

    def log_density(self, points: Floats) -> Floats:
        return vars(self).get("marginal", self._first).log_density(points)

    @property
    def log_constant(self) -> float:
        return self.marginal.log_constant

    def best(self) -> Sequence[Any] | None:
        if not (
            self.prior.has_kernel and (self.propriety.is_proper or len(self.prior.kernel.rows))
        ):
            return None
        try:
            if self.propriety.is_proper and isinstance(self.nested, Nested):
                point = self.nested.mode()
                return None if point is None else [each[0] for each in self.stated(point[None])]
            modes = self.modes if self.propriety.is_proper else [self.first_mode]
            point = self._first.mode(max(modes, key=lambda each: each.height).laplace)
        except ConvergenceError:
            if self.propriety.is_proper:
                raise
            return None
        return None if point is None else [each[0] for each in self.stated(point[None])]

    def prior_share(self, along: Floats) -> Floats:
        return of_hierarchy(self.prior, self.marginal, along)

    @property
    def supports(self) -> Sequence[Domain]:
        return self.prior.kernel.space.supports

    @property
    def is_linear(self) -> bool:  # type: ignore[override]
        return self.prior.kernel.space.is_linear

    @cached_property
    def linear_map(self) -> Floats:
        space = self.prior.kernel.space
        functions = np.eye(space.dimension)
        functions[: space.size, : space.size] = space.layout.to_stated
        return functions

    def coordinates(self, points: Floats) -> Sequence[Floats]:
        return self.prior.kernel.space.coordinates(points)

    def effect_draws(self, draws: Draws, most: int | None = None) -> groups.EffectDraws:
        """Return equally likely points with the effects at them: `most`, unless they are stored."""
        if found := self._effects_with(draws):
            points, effects = found
            stored = [
                Batch(j, slice(0, each.shape[1]), each.copy) for j, each in enumerate(effects)
            ]
            return groups.EffectDraws(points, lambda: iter(stored))
        integral = self.marginal.integral
        work = integral.cost + 4 * sum(map(len, integral.rows.members)) if integral else 1
        count = 1 << int(np.clip(np.log2(4e6 / work), 12, 15))
        order = np.argsort(draws.points[:, -1])  # So that a spread's tail is evenly covered.
        chosen = np.random.default_rng(0).permutation(order[evenly(draws.weights[order], count)])
        points = draws.points[chosen[:most]]
        return groups.EffectDraws(
            points, lambda: integral.batches(points) if integral else iter(())
        )

    def frame(self, new: Any) -> Any:
        """Return the rows to predict at, which are by default the data's."""
        if new is not None:
            return as_frame(new, "new")
        if not self.prior.n:
            raise InputError("Give the rows to predict at, with their groups, as new.")
        import pandas as pd

        return pd.concat([table.frame for table in self.prior.first.data])

    def _at(self, new: Any, draws: Draws) -> tuple[Any, ...]:
        frame = self.frame(new)
        members, points, probes = groups.at_rows(self.tails, self.effect_draws(draws), frame)
        return members, len(frame), points, np.full(len(points), 1 / len(points)), lambda _: probes

    def derived(self, fn: Callable[[Any], Any], new: Any, draws: Draws) -> Univariate:
        return derived(fn, *self._at(new, draws))

    def predictive(self, new: Any, draws: Draws) -> Univariate:
        members, count, *rest = self._at(new, draws)
        return Predictive(members, (count,), *rest)

    @cached_property
    def noncentred(self) -> NonCentredHierarchy:
        return (
            self._first_noncentred
            if self.marginal is self._first
            else NonCentredHierarchy(self.marginal)
        )

    @cached_property
    def for_chains(self) -> Parameterisation:
        return Whole(self.noncentred) if self.marginal.integral else self.noncentred

    @property
    def _cost(self) -> float:
        return self.marginal.integral.cost if self.marginal.integral else 0.0

    @property
    def is_costly(self) -> bool:  # type: ignore[override]
        return self._cost >= _COSTLY

    @property
    def is_cheap(self) -> bool:
        """Whether there are few enough groups, and rows, for many exact draws to be worthwhile."""
        integral = self.prior.kernel.integral
        return bool(integral and integral.cost < 2 * _SLIGHT and min(self._orders) < _LIGHT)

    @property
    def _is_light(self) -> bool:
        # An own parameter's heavy tail, toward a simpler family, may hold no mass worth counting.
        space = self.marginal.space
        own = len(space.shown) + np.arange(len(space.own.supports))
        return bool((np.delete(self._orders, own) >= _LIGHT).all())

    def objection(self, method: str, is_asked: bool) -> str | None:
        if self._ridges and (reason := self._ridges.objection(self.prior.first.response.further)):
            return reason
        if method == "nested Laplace":
            return None
        integral = self.marginal.integral
        is_rough = integral and (integral.is_approximate or not self.marginal.error < TOLERANCE)
        if method in ("polynomial", "Laplace", "importance") and is_rough:
            return _ROUGH
        is_guessed = method in ("polynomial", "Laplace") and not is_asked
        if is_guessed and reaches_far(self.long_tails, self.modes[0]):
            return FAR
        if method in ("polynomial", "Laplace") and not (is_asked or self._is_light):
            return "There are too few groups for a normal's tails."
        if method == "Laplace" and not is_asked and len(self.prior.names) <= _FEW_PARAMETERS:
            return "With so few parameters, importance sampling is as quick."
        if method == "Gibbs" and integral is None:
            return "There are no groups whose effects could be sampled."
        return None

    @cached_property
    def long_tails(self) -> Sequence[Mode]:
        kernel = self.prior.kernel
        term, own = kernel.pooled.factor.default, kernel.space.own
        is_plain = own.supports == own.domains and len(kernel.space.shown) == kernel.space.size
        if not (isinstance(term, AtAverage) and is_plain and self.marginal.integral):
            return ()
        return given_effects(self.marginal, term.loose)

    def importance_draws(self, is_asked: bool) -> importance.Weighted:
        """Try a t with long tails, on which moments rest; then any proposal that can be adapted."""
        space, size = self.noncentred, len(self.prior.names)
        if self.other_modes or self.long_tails:
            return super().importance_draws(is_asked)
        density, proposal = space.log_density, Proposal(space.centre, space.root, 3.0 + size / 2)
        pilot = importance.weigh(density, proposal, importance.quasi_normals(size + 1, 0, 512))
        if size > _MOST_FOR_ONE_T or not importance.effective_size(pilot.weights) > 200:
            if size > _MOST_FOR_MIXTURES and space.guides:
                adapt = partial(fitted_copula, space.row_axes())
                if (found := importance.by_mixture(density, pilot, adapt, 2**15)).is_sound():
                    return found
            return super().importance_draws(is_asked)
        # Where the density is cheap, many more evenly spread points cost little.
        count = _CHEAP / (8 + self._cost) * (10 if is_asked else not self._is_light)
        count = 1 << int(np.log2(np.clip(count, 2**13, 2**16)))
        better = importance.matched(pilot.points, pilot.weights, proposal)
        proposal = Proposal(better.centre, 0.93 * better.root, proposal.df)
        found = importance.weigh(density, proposal, importance.quasi_normals(size + 1, 0, count))
        return found if found.is_sound() else importance.by_mixture(density, found)

    def confirm(self, draws: Draws) -> bool:
        is_unchanged = self.marginal.check(lambda: draws.points[scattered(draws.weights, 64)])
        if is_unchanged and not self.marginal.error < TOLERANCE:
            raise Declined(_ROUGH)
        return is_unchanged

    def diagnostics(self) -> dict[str, Any]:
        if (integral := self.marginal.integral) is None:
            return {}
        return {"effects": f"integrated {integral.method}", "error": self.marginal.error}
