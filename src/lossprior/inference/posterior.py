"""The distribution of any model that has a density: a target, and the first method that answers."""

from collections.abc import Callable
from functools import cached_property, partial, wraps
from math import nan
from typing import Any, TypeVar, cast

import numpy as np

from lossprior.errors import ConvergenceError
from lossprior.inference.methods.approximation import Approximation, MomentCount
from lossprior.inference.methods.choice import Attempts
from lossprior.inference.solution import Posterior, Propriety
from lossprior.inference.target import Target
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.drawn import Drawn, QuantileSpline, Refined
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.sampling import importance
from lossprior.numerics.sampling.draws import Draws
from lossprior.numerics.sampling.proposals import Proposal
from lossprior.numerics.sampling.rare_events import Aimed, FarTail, aimed_tail, drawn_tail
from lossprior.symbolic.domains import Domain

_WORTH_SAYING = 0.001
_MOST_ENTRIES = 2000  # Aiming at one entry's tail computes them all, at every draw.

FarTails = Callable[[Drawn, Any, int], FarTail]
"""Gives a derived entry's far tail, from its ordinary draws, its index and the side."""
_Method = TypeVar("_Method", bound=Callable[..., Any])


def at_work(method: _Method) -> _Method:
    """Run a posterior's method with NumPy's warnings silenced, and on its target's threads."""

    @wraps(method)
    def run(self: "NumericalPosterior", *arguments: Any, **keywords: Any) -> Any:
        with np.errstate(all="ignore"), self.target.threads():
            return method(self, *arguments, **keywords)

    return cast(_Method, run)


def _coordinate(target: Target, j: int, raised: bool, points: Floats) -> Floats:
    own = target.coordinates(points)[j]
    return target.supports[j].value(own) if raised else own


@np.errstate(all="ignore")
def _tail(attempts: Attempts, quantity: Callable[[Floats], Floats], side: int) -> FarTail:
    """Return a far tail of a function of the target's points."""
    space = attempts.target.noncentred
    draws = attempts.first(lambda each: each.draws is not None or each.target.is_costly).draws
    if draws is None:  # Then the normal approximation is nearly right.
        normal = Proposal(space.centre, space.root, 30.0)
        normals = importance.quasi_normals(len(space.centre) + 1, 0, 2048)
        z, weights, *_ = importance.weigh(space.log_density, normal, normals)
    elif draws.reaches_tails:
        return drawn_tail(side * quantity(draws.points), draws.weights)
    else:
        z, weights = space.inverse(draws.points), draws.weights
    exactly = partial(space.log_density, roughly=False)
    return aimed_tail(exactly, z, weights, lambda z: side * quantity(space.points(z)))


class NumericalPosterior(Posterior):
    """Marginals come from the `approximation`; the rest from it too, or else from `draws`."""

    def __init__(self, target: Target, method: str | None = None) -> None:
        self.target, self.prior = target, target.prior
        self._attempts = Attempts(target, method)
        self._marginals: dict[tuple[str, bool], Univariate] = {}

    @cached_property
    def approximation(self) -> Approximation:
        """The first method's answer."""
        return self._attempts.first()

    @cached_property
    def _sampler(self) -> Approximation:
        return self._attempts.first(lambda each: each.draws is not None)

    @property
    def draws(self) -> Draws:
        """Weighted points of the target."""
        assert self._sampler.draws is not None
        return self._sampler.draws

    @cached_property
    def joint_draws(self) -> Draws:
        """The first draws from which the target can give the family at any rows."""
        found = self._attempts.first(lambda e: e.draws is not None and self.target.suffice(e.draws))
        assert found.draws is not None
        return found.draws

    @cached_property
    @at_work
    def propriety(self) -> Propriety:
        return self.target.propriety

    @property
    def lost_mass(self) -> float:
        return self.approximation.lost_mass if self.target.may_lose_mass else 0.0

    @cached_property
    @at_work
    def log_normaliser(self) -> float:
        found = self.approximation.log_normaliser
        if found is None:
            try:
                return NumericalPosterior(self.target, "importance").log_normaliser
            except ConvergenceError:
                raise ConvergenceError(
                    "Only a Markov chain can sample this posterior, and that gives no normalising "
                    "constant. Simplify the group terms."
                ) from None
        return found + self.approximation.log_constant

    @cached_property
    def _diagnostics(self) -> dict[str, Any]:
        found = self.approximation.diagnostics
        declined = self._attempts.declined_before(self.approximation)
        own = {} if "effects" in found else self.target.diagnostics()
        return found | own | ({"declined": declined} if declined else {})

    @property
    def diagnostics(self) -> dict[str, Any]:
        return self._diagnostics

    @cached_property
    @at_work
    def _mode(self) -> dict[str, float]:
        names, values = self.prior.names, self.target.best()
        return dict(
            zip(names, [nan] * len(names) if values is None else map(float, values), strict=True)
        )

    def mode(self) -> dict[str, float]:
        return self._mode

    @at_work
    def prior_share(self, along: Floats) -> Floats:
        return self.target.prior_share(along)

    @at_work
    def _marginal(self, name: str, n_moments: MomentCount, raised: bool) -> Univariate:
        if (name, raised) not in self._marginals:
            j, count = self.prior.names.index(name), np.errstate(all="ignore")(n_moments)
            found = self.approximation.marginal(j, count, raised)
            if isinstance(found, QuantileSpline):
                quantity = partial(_coordinate, self.target, j, raised)
                found = Aimed(found, found.domain, partial(_tail, self._attempts, quantity))
            self._marginals[name, raised] = found
        return self._marginals[name, raised]

    def marginal(self, name: str) -> Univariate:
        count = partial(self.target.n_moments, self.prior.names.index(name))
        return self._marginal(name, count, False)

    @at_work
    def table(self, levels: Floats) -> Floats | None:
        return self.approximation.table(levels)

    def exponentiated(self, name: str) -> Univariate | None:
        count = self.target.exponential_moments(self.prior.names.index(name))
        return count and self._marginal(name, count, True)

    @at_work
    def sample(self, n: int, rng: np.random.Generator) -> dict[str, Floats]:
        values = self.approximation.sample(n, rng) or self._sampler.sample(n, rng)
        values = values or self.target.stated(self.draws.resample(n, rng))
        return dict(zip(self.prior.names, values, strict=True))

    @at_work
    def derive(self, fn: Callable[[Any], Any], new: Any = None) -> Univariate:
        found = self.approximation.derived(fn, new)
        if found is not None:
            return found
        found = self.target.derived(fn, new, self.joint_draws)
        assert isinstance(found, Drawn)
        if found.discrete or found.values[0].size > _MOST_ENTRIES:
            return found
        tails = self._far_tails(fn, new)

        def entry(place: tuple[int, ...]) -> Univariate:
            index: Any = (slice(None), *place)
            bulk = Drawn(found.values[index], found.weights, found.n_moments) if place else found
            return bulk if bulk.discrete else Aimed(bulk, Domain(), partial(tails, bulk, index))

        return Refined.of(found, entry) if found.values.ndim > 1 else entry(())

    def _far_tails(self, fn: Callable[[Any], Any], new: Any) -> FarTails:
        quantity = self.target.quantity(fn, new)
        assert quantity is not None
        return lambda _, index, side: _tail(self._attempts, lambda at: quantity(at)[index], side)

    @at_work
    def predictive(self, new: Any = None) -> Univariate:
        found = self.approximation.predictive(new)
        return self.target.predictive(new, self.joint_draws) if found is None else found

    def _peak_notes(self) -> list[str]:
        """Return a line on how separate peaks share the parameter in which they differ most."""
        if self.target.pieces or not self.target.has_several_modes:
            return []
        points = np.array([each.laplace.point for each in self.target.modes])
        moves = self.target.laplace.point + self.target.laplace.root.T / 100
        places = np.array(self.target.coordinates(np.vstack([points, moves])))
        places, around = np.hsplit(places, [len(points)])
        sds = 100 * np.linalg.norm(around - places[:, :1], axis=1)
        j = int((np.ptp(places, axis=1) / sds).argmax())
        name, support, peaks = self.prior.names[j], self.target.supports[j], np.sort(places[j])
        peaks = peaks[np.diff(peaks, prepend=-np.inf) > 2 * sds[j]]
        below = (
            self.marginal(name)
            .with_tolerance(_WORTH_SAYING)
            .cdf(support.value((peaks[1:] + peaks[:-1]) / 2))
        )
        pairs = zip(np.diff(below, prepend=0, append=1), support.value(peaks), strict=True)
        parts = [f"{share:.1%} near {at:.3g}" for share, at in pairs if share >= _WORTH_SAYING]
        if len(parts) < 2:
            return []
        return [
            f"The posterior has several peaks, which are weighed together: {name} has "
            f"{' and '.join(parts)}. One interval may describe that badly, so look at a plot."
        ]

    @at_work
    def notes(self) -> list[str]:
        prior, lines = self.prior, self.target.notes(self.marginal) + self._peak_notes()
        family = getattr(prior.model, "family", prior.model)
        name, simpler = family.declaration.tends_to or ("", "")
        if name in prior.names and prior.n:
            median, upper = self.marginal(name).ppf([0.5, 0.975])
            if upper > 10 * median:
                lines.append(
                    f"The data put no upper limit on {name}: the simpler {simpler} family may do."
                )
        return lines
