"""A hierarchy's distribution, by the cheapest method that passes its own checks."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from math import inf, nan
from typing import Any, Self

import numpy as np

from lossprior.errors import ConvergenceError, InputError, unknown
from lossprior.inference.hierarchy import groups, joint
from lossprior.inference.hierarchy.gibbs import by_gibbs
from lossprior.inference.hierarchy.hamiltonian import Whole
from lossprior.inference.hierarchy.marginal import TOLERANCE, Marginal
from lossprior.inference.hierarchy.new_group import NewGroup, new_group
from lossprior.inference.hierarchy.share import of_hierarchy
from lossprior.inference.hierarchy.tails import HierarchyTails
from lossprior.inference.regression.ends import moments_below
from lossprior.inference.regression.predictive import Predictive
from lossprior.inference.regression.quantities import derived
from lossprior.inference.regression.tails import missing_moments
from lossprior.inference.solution import Grouped, Propriety
from lossprior.models.hierarchy.integral import Batch
from lossprior.models.regression.frames import as_frame
from lossprior.numerics import drawn, near_normal, surrogate
from lossprior.numerics.arrays import Floats
from lossprior.numerics.importance import evenly, quasi_normals
from lossprior.numerics.proposals import Proposal
from lossprior.numerics.sampling import Draws
from lossprior.numerics.univariate import Univariate
from lossprior.priors.construction import Settings
from lossprior.priors.factor import Factor
from lossprior.priors.hierarchy.construction import NO_GROUPS, HierarchyPrior
from lossprior.symbolic.domains import Domain

METHODS = ("auto", "importance", "nuts", "gibbs")
_LEAST_ORDER = 20  # With heavier tails than this, a normal approximation is not tried.
_CLOSE = 0.004  # Within this chi-squared distance, draws come from the corrected normal.
_quietly = np.errstate(all="ignore")


class HierarchySolution(Grouped):
    """Marginals come from a corrected Laplace approximation if it holds, and else from draws."""

    def __init__(self, prior: HierarchyPrior, method: str | None) -> None:
        self.prior, self.method = prior, method
        self._marginals: dict[tuple[str, bool], Univariate] = {}

    def checked(self) -> Self:
        for level in (self.prior.first, *self.prior.second.values()):
            if isinstance(factor := getattr(level, "factor", None), Factor):
                factor.check_one_peak("a hierarchy")
        return super().checked()

    @cached_property
    def tails(self) -> HierarchyTails:
        """The rules for what exists."""
        return HierarchyTails(self.prior)

    @cached_property
    @_quietly
    def propriety(self) -> Propriety:
        return self.tails.propriety if self.prior.has_kernel else Propriety(False, NO_GROUPS)

    @cached_property
    @_quietly
    def _marginal(self) -> Marginal:
        return Marginal(self.prior.kernel, self.tails.has_wide_groups)

    @property
    def _is_integrable(self) -> bool:
        """Whether the effects are to be integrated out, and can be."""
        marginal = self._marginal
        if marginal.integral is None:
            return True
        is_accurate = not marginal.integral.is_approximate and marginal.error < TOLERANCE
        return is_accurate and self.method not in ("gibbs", "nuts")

    @property
    def _may_be_normal(self) -> bool:
        # An own parameter's heavy tail, toward a simpler family, may hold no mass worth counting.
        space = self._marginal.space
        own = len(space.shown) + np.arange(len(space.own.supports))
        is_light = (np.delete(self.tails.orders, own) >= _LEAST_ORDER).all()
        return not self.method and self._is_integrable and bool(is_light)

    @cached_property
    @_quietly
    def _fitted(self) -> Draws | None:
        marginal = self._marginal
        if not self._may_be_normal or len(marginal.peak) > surrogate.MOST_DIMENSIONS:
            return None
        found = surrogate.by_polynomial(marginal.log_density, marginal.peak, marginal.root)
        if found is None:
            return None
        # Fresh draws cost the true density, which is worth it only while that is cheap.
        is_cheap = marginal.integral is None or marginal.integral.cost < 1e4
        proposal = Proposal(marginal.peak, marginal.root, 30.0) if is_cheap else None
        return replace(found, proposal=proposal)

    @cached_property
    @_quietly
    def _near_normal(self) -> near_normal.NearNormal | None:
        space, marginal = self._marginal.space, self._marginal
        if not self._may_be_normal or space.dimension <= 4 or self._fitted is not None:
            return None
        functions = np.eye(space.dimension)
        functions[: space.size, : space.size] = space.layout.to_stated
        found = near_normal.near_normal(
            marginal.log_density, marginal.peak, marginal.root, functions
        )
        return found if found and (space.is_linear or found.distance < _CLOSE) else None

    def _from_normals(self, normals: Floats) -> Floats:
        """Return points with the corrected marginals, joined as the normal joins them."""
        close, layout = self._near_normal, self._marginal.space.layout
        assert close is not None
        loadings = np.vstack(
            [layout.to_stated @ close.root[: layout.size], close.root[layout.size :]]
        )
        scores = loadings @ normals.T / np.hypot.reduce(loadings, axis=1)[:, None]
        values = np.transpose([close.curve(place)(z) for place, z in enumerate(scores)])
        return np.hstack([layout.from_stated(values[:, : layout.size]), values[:, layout.size :]])

    @property
    def _is_normal(self) -> bool:
        return self._near_normal is not None and self._near_normal.distance < _CLOSE

    @cached_property
    @_quietly
    def _sampled(self) -> Draws | joint.JointDraws:
        marginal = self._marginal
        if self._fitted is not None:
            return self._fitted
        if self._is_normal:
            points = self._from_normals(quasi_normals(len(marginal.peak), 0, 2**14))
            return Draws(points, np.full(len(points), 1 / len(points)), {}, marginal.log_density)
        found: Draws | joint.JointDraws | None = (
            marginal.draws(not self._may_be_normal) if self._is_integrable else None
        )
        integral = marginal.integral
        if integral is not None and integral.is_approximate and self.method in (None, "importance"):
            joint.check_size(marginal, "Sampling several groupings")
            found = joint.by_importance(
                marginal, bool(self.method) or not Whole(marginal).suits_hmc
            )
        if found is not None:
            return found
        if integral is None or self.method == "importance":
            raise ConvergenceError(
                "Importance sampling failed its checks on this distribution."
                + " Leave method out, so that a Markov chain can take over."
                * (integral is not None)
            )
        if self.method is not None:
            return by_gibbs(marginal) if self.method == "gibbs" else Whole(marginal).by_nuts()
        # Chains that run side by side are far quicker than NUTS, when they mix.
        try:
            return Whole(marginal).by_hmc() or by_gibbs(marginal)
        except ConvergenceError:
            return Whole(marginal).by_nuts()

    @property
    def diagnostics(self) -> dict[str, Any]:
        found = (self._near_normal or self._sampled).diagnostics
        marginal = self._marginal
        if marginal.integral is None:
            return found
        if self._near_normal is None and isinstance(self._sampled, joint.JointDraws):
            return found | {"effects": "sampled"}
        return found | {
            "effects": f"integrated {marginal.integral.method}",
            "error": marginal.error,
        }

    @cached_property
    @_quietly
    def log_normaliser(self) -> float:
        found = (self._near_normal or self._sampled).log_normaliser
        if found is None:
            try:
                return HierarchySolution(self.prior, "importance").log_normaliser
            except ConvergenceError:
                raise ConvergenceError(
                    "Only a Markov chain can sample this posterior, and that gives no normalising "
                    "constant. Simplify the group terms."
                ) from None
        return found + self._marginal.log_constant

    @cached_property
    @_quietly
    def _mode(self) -> list[float]:
        point = None
        if self.prior.has_kernel and (self.propriety.is_proper or len(self.prior.kernel.rows)):
            try:
                point = self._marginal.mode()
            except ConvergenceError:
                if self.propriety.is_proper:
                    raise
        if point is None:
            return [nan] * len(self.prior.names)
        return [float(each[0]) for each in self._marginal.space.stated(point[None])]

    def mode(self) -> dict[str, float]:
        return dict(zip(self.prior.names, self._mode, strict=True))

    @cached_property
    def _coordinates(self) -> list[Floats]:
        return self._marginal.space.coordinates(self._sampled.points)

    @_quietly
    def _scored(self, place: int, domain: Domain, n_moments: int) -> Univariate:
        if self._marginal.space.is_linear and self._near_normal is not None:
            return self._near_normal.marginal(place, domain, lambda: n_moments)
        weights = self._sampled.weights
        return drawn.smoothed(self._coordinates[place], weights, domain, lambda: n_moments)

    @_quietly
    def marginal(self, name: str) -> Univariate:
        if (name, False) not in self._marginals:
            place = self.prior.names.index(name)
            support, order = self._marginal.space.supports[place], self.tails.orders[place]
            self._marginals[name, False] = self._scored(place, support, moments_below(order))
        return self._marginals[name, False]

    def prior_share(self) -> Floats:
        return of_hierarchy(self.prior, self._marginal)

    @_quietly
    def exponentiated(self, name: str) -> Univariate | None:
        place, space = self.prior.names.index(name), self._marginal.space
        if place >= len(space.shown):
            return None
        if (name, True) not in self._marginals:
            n_moments = self.tails.exponential_moments(space.shown[place])
            self._marginals[name, True] = self._scored(place, Domain(0, inf), n_moments)
        return self._marginals[name, True]

    @_quietly
    def sample(self, n: int, rng: np.random.Generator) -> dict[str, Floats]:
        space = self._marginal.space
        if self._is_normal:
            points = self._from_normals(rng.standard_normal((n, space.dimension)))
        elif isinstance(found := self._sampled, Draws):
            points = found.resample(n, rng) if n else found.points[:0]
        else:
            order = rng.permutation(len(found.weights))
            points = found.points[
                rng.permutation(order[evenly(found.weights[order], n, rng.random())])
            ]
        return dict(zip(self.prior.names, space.stated(points), strict=True))

    @cached_property
    @_quietly
    def effect_draws(self) -> groups.EffectDraws:
        """Equally likely points, with the effects at them."""
        found, integral = self._sampled, self._marginal.integral
        if isinstance(found, joint.JointDraws):

            def stored() -> Iterator[Batch]:
                for j, each in enumerate(found.effects):
                    yield Batch(j, slice(0, each.shape[1]), each.copy)

            return groups.EffectDraws(found.kept, stored)
        work = integral.cost + 4 * sum(map(len, integral.rows.members)) if integral else 1
        count = 1 << int(np.clip(np.log2(4e6 / work), 12, 15))
        order = np.argsort(found.points[:, -1])  # So that a spread's tail is evenly covered.
        chosen = np.random.default_rng(0).permutation(order[evenly(found.weights[order], count)])
        points = found.points[chosen]
        return groups.EffectDraws(
            points, lambda: integral.batches(points) if integral else iter(())
        )

    def few_effect_draws(self, count: int) -> groups.EffectDraws:
        """Return the first `count` of `effect_draws`, or all of them if they are stored."""
        whole, integral = self.effect_draws, self._marginal.integral
        if integral is None or isinstance(self._sampled, joint.JointDraws):
            return whole
        points = whole.points[:count]
        return groups.EffectDraws(points, lambda: integral.batches(points))

    @_quietly
    def effects(self, probabilities: list[float]) -> dict[str, Any]:
        """Return the columns of the table of group effects."""
        if not len(self.prior.kernel.rows):
            raise InputError(
                "There are no groups yet. Update the prior with data, or use new_group."
            )
        return groups.effect_table(self.tails, self.effect_draws, np.array(probabilities))

    @_quietly
    def new_group(self, name: str | None, at: Any = None, scale: str = "response") -> NewGroup:
        """Return the distribution of a new group's level."""
        names = [each.name for each in self.prior.groupings]
        if name is None and len(names) > 1:
            raise InputError(f"Say which grouping is meant, as in new_group({names[0]!r}).")
        if name is not None and name not in names:
            raise unknown("grouping", name, names)
        found, j = self._sampled, names.index(name) if name else 0
        return new_group(self.tails, j, found.points, found.weights, at, scale)

    @_quietly
    def _at(self, new: Any) -> tuple[Any, ...]:
        if new is not None:
            frame = as_frame(new, "new")
        elif self.prior.n:
            import pandas as pd

            frame = pd.concat([table.frame for table in self.prior.first.data])
        else:
            raise InputError("Give the rows to predict at, with their groups, as new.")
        members, points, probes = groups.at_rows(self.tails, self.effect_draws, frame)
        return members, len(frame), points, np.full(len(points), 1 / len(points)), lambda _: probes

    def derive(self, fn: Callable[[Any], Any], new: Any = None) -> Univariate:
        return derived(fn, *self._at(new))

    def predictive(self, new: Any = None) -> Univariate:
        members, count, *rest = self._at(new)
        return Predictive(members, (count,), *rest)

    @_quietly
    def notes(self) -> list[str]:
        prior, integral = self.prior, self._marginal.integral
        notes = missing_moments(prior.names, self.tails.orders) + prior.few_groups()
        if integral is not None and integral.is_approximate:
            notes.append("The mode is that of Laplace's approximation to the effects' integral.")
        return notes


def solve(prior: HierarchyPrior, settings: Settings) -> HierarchySolution:
    """Return the distribution; nothing is computed until it is asked for."""
    if settings.method not in (None, *METHODS):
        raise unknown("method", settings.method, METHODS)
    if settings.device not in (None, "cpu"):
        raise InputError(f"A hierarchy runs on device='cpu', not {settings.device!r}.")
    return HierarchySolution(prior, None if settings.method == "auto" else settings.method)
