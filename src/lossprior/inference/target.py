"""A model's posterior as a log-density on the whole of R^d: all that a method sees of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lossprior.inference.ascents import climbed, in_steps, prior_led
from lossprior.inference.solution import Propriety
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.optimise.modes import Laplace, Mode, all_modes, lower_root
from lossprior.numerics.sampling import importance
from lossprior.numerics.sampling.draws import Draws
from lossprior.numerics.sampling.fitted import covering_mixture
from lossprior.numerics.sampling.proposals import Mixture, Proposal
from lossprior.numerics.sampling.ridges import missed_mass
from lossprior.numerics.threads import one_thread
from lossprior.symbolic.domains import Domain

_WORTH_THREADS = 2e7  # Rows times parameters squared.
_STEP = 1e-4  # Of a difference, in sds.
_MOST_STEPS = 24  # Of the places on ridges that a proposal covers.
_APART = 9.0  # In squared sds, beyond the number of parameters.


class Surrogate(NamedTuple):
    """A log-density with its gradient at many points; chains' draws are weighted if not exact."""

    with_gradients: Callable[[Floats], tuple[Floats, Floats]]
    is_exact: bool = True
    reach: int = 1


class Parameterisation(ABC):
    """A target in coordinates z that suit a sampler, with a normal approximation there.

    Subclasses remove funnels (Papaspiliopoulos, Roberts and Sköld 2007, Statistical Science 22).
    """

    centre: Floats
    root: Floats

    @abstractmethod
    def points(self, z: Floats) -> Floats:
        """Return the target's points."""

    @abstractmethod
    def inverse(self, points: Floats) -> Floats:
        """Invert `points`."""

    def around(self, mode: Laplace) -> Laplace:
        """Return the normal approximation at a mode of the target, in these coordinates."""
        ahead, behind = (self.inverse(mode.point + side * mode.root.T / 10) for side in (1, -1))
        basis = (ahead - behind).T * 5
        return Laplace(self.inverse(mode.point[None])[0], lower_root(basis))

    @abstractmethod
    def log_density(self, z: Floats, roughly: bool = True) -> Floats:
        """Return the log-density of z; `roughly`, it need only be good enough for a sampler."""

    def with_gradients(self, z: Floats) -> tuple[Floats, Floats]:
        """Return the log-density and its gradient at each row of z."""
        steps = _STEP * self.root.diagonal()
        moves = np.vstack([0 * steps, np.diag(steps), -np.diag(steps)])
        values = self.log_density((z + moves[:, None]).reshape(-1, len(steps)), False)
        values = values.reshape(-1, len(z))
        ahead, behind = np.split(values[1:], 2)
        return values[0], (ahead - behind).T / (2 * steps)

    def with_gradient(self, z: Floats) -> tuple[float, Floats]:
        """Return the same at one point."""
        (value,), (gradient,) = self.with_gradients(z[None])
        return value, gradient

    def surrogates(self) -> Iterator[Surrogate]:
        """Yield what Hamiltonian chains may follow, with the quickest first."""
        yield Surrogate(self.with_gradients)

    def metric(self) -> tuple[Floats, Floats]:
        """Return the centre and the root that chains in step start from."""
        return self.centre, self.root

    def draws(self, found: Draws) -> Draws:
        """Return draws of z as draws of the target's points."""
        return replace(found, transform=np.errstate(all="ignore")(self.points))


class Standardised(Parameterisation):
    """Steps of one sd from the mode, in which the density has no bad scale."""

    def __init__(self, target: "Target") -> None:
        self._mode, self._basis = target.laplace
        self._log_density = target.log_density
        self.centre, self.root = 0 * self._mode, np.eye(len(self._mode))

    def points(self, z: Floats) -> Floats:
        return self._mode + z @ self._basis.T

    def inverse(self, points: Floats) -> Floats:
        return floats(np.linalg.solve(self._basis, (points - self._mode).T).T)

    def log_density(self, z: Floats, roughly: bool = True) -> Floats:
        return self._log_density(self.points(z)) + np.log(self._basis.diagonal()).sum()


class Target(ABC):
    """A point has a free coordinate for each parameter. Callers silence NumPy's warnings.

    Only `propriety` and `best` are asked of an improper one.

    Attributes
    ----------
    kind
        Which of the methods are written for it.
    has_matrices
        Whether its work is much in products of matrices, so that BLAS's threads matter.
    is_linear
        Whether `coordinates` are `linear_map` times the point.
    is_costly
        Whether fresh draws would take long.
    may_lose_mass
        Whether it can be so nearly improper that its mass runs past floating point.
    """

    kind: ClassVar[str]
    has_matrices = True
    is_linear = True
    is_costly = False
    may_lose_mass = False

    def __init__(self, prior: Any) -> None:
        self.prior = prior

    def threads(self) -> AbstractContextManager[None]:
        """Return the context in which to work on it, which has one thread unless more would pay."""
        is_small = self.prior.n * len(self.prior.names) ** 2 < _WORTH_THREADS
        return one_thread() if is_small and self.has_matrices else nullcontext()

    # What exists.

    @property
    @abstractmethod
    def propriety(self) -> Propriety:
        """Whether the integral is finite."""

    @abstractmethod
    def n_moments(self, j: int) -> int:
        """Return how many of parameter j's first two moments exist."""

    def exponential_moments(self, j: int) -> Callable[[], int] | None:
        """Return a count of the moments of exp(parameter j), if that is a coefficient."""
        return None

    @abstractmethod
    def notes(self, marginal: Callable[[str], Univariate]) -> list[str]:
        """Return plain lines that belong under a summary."""

    # The density.

    @abstractmethod
    def log_density(self, points: Floats) -> Floats:
        """Return the log-density of each row of `points`, less `log_constant`."""

    @property
    @abstractmethod
    def log_constant(self) -> float:
        """What `log_density` leaves out."""

    @property
    @abstractmethod
    def first_mode(self) -> Mode:
        """The mode that is uphill from an ordinary start."""

    @property
    def stated_margins(self) -> Mapping[int, Any]:
        """By position, the stated distributions that could make a mode of their own."""
        return {}

    def starts(self, origin: Mode) -> Iterable[Floats]:
        """Yield any other points from which an ascent could reach a further mode."""
        return ()

    def for_ascents(self, points: Floats) -> Floats:
        """Return `log_density`, or a smooth function that has the same hills."""
        return self.log_density(points)

    def climb(self, start: Floats, origin: Laplace) -> list[Mode]:
        """Return the mode that is uphill from a point, if the ascent settles on one."""
        return climbed(self.for_ascents, start, origin.root)

    def _reached_from(self, known: Sequence[Mode]) -> Iterator[Mode]:
        origin = known[-1]
        margins = {j: (each, self.supports[j]) for j, each in self.stated_margins.items()}
        led = prior_led(self.for_ascents, self.coordinates, margins, origin.laplace)
        for start in chain(self.starts(origin), led):
            if all(each.laplace.distance(start) > 1 for each in known):
                yield from self.climb(start, origin.laplace)

    @cached_property
    def modes(self) -> list[Mode]:
        """Those that hold mass, with the heaviest first."""
        return all_modes(self.first_mode, self._reached_from)

    @property
    def has_several_modes(self) -> bool:
        """Whether a second one holds any mass."""
        return len(self.modes) > 1

    @property
    def laplace(self) -> Laplace:
        """The normal approximation at the heaviest mode."""
        return self.modes[0].laplace

    @cached_property
    def other_modes(self) -> list[Laplace]:
        """Those that lie too far from it for one proposal's tails to cover."""
        others, size = [each.laplace for each in self.modes[1:]], len(self.laplace.point)
        return [each for each in others if self.laplace.distance(each.point) ** 2 > _APART + size]

    @abstractmethod
    def best(self) -> Sequence[Any] | None:
        """Return the stated parameters at their density's interior maximum, if there is one."""

    @abstractmethod
    def prior_share(self, along: Floats) -> Floats:
        """Return the prior's share of what is known `along` rows of slopes in the coordinates."""

    # The stated parameters.

    @property
    @abstractmethod
    def supports(self) -> Sequence[Domain]:
        """Each parameter's range."""

    @cached_property
    def linear_map(self) -> Floats:
        """The map from a point to the `coordinates`, as far as that is linear."""
        return np.eye(len(self.prior.names))

    def coordinates(self, points: Floats) -> Sequence[Floats] | Floats:
        """Return each parameter's coordinate on its support."""
        return self.linear_map @ points.T

    def stated(self, points: Floats) -> list[Floats]:
        """Return each parameter's values."""
        return list(map(Domain.value, self.supports, self.coordinates(points)))

    @abstractmethod
    def derived(self, fn: Callable[[Any], Any], new: Any, draws: Draws) -> Univariate:
        """Return the distribution of a function of the family, at any new rows."""

    def quantity(self, fn: Callable[[Any], Any], new: Any) -> Callable[[Floats], Floats] | None:
        """Return that function as one of points, if it depends on nothing else."""
        return None

    @abstractmethod
    def predictive(self, new: Any, draws: Draws) -> Univariate:
        """Return the distribution of the next outcome, at any new rows."""

    # What helps a method, or rules it out.

    @cached_property
    def noncentred(self) -> Parameterisation:
        """The coordinates in which to integrate or to sample."""
        return Standardised(self)

    @property
    def for_chains(self) -> Parameterisation:
        """The same for Markov chains."""
        return self.noncentred

    @property
    def pieces(self) -> "Sequence[Target]":
        """Parts that no sampler could be trusted to cross between; none if there is only one."""
        return ()

    @property
    def skewed(self) -> list[int]:
        """The places in a point that are a parameter's own coordinate, and often skewed."""
        return []

    @property
    def curvature(self) -> Callable[[Floats], Floats] | None:
        """Roughly minus the Hessian at a point, which shows where else there is skew."""
        return None

    def objection(self, method: str, is_asked: bool) -> str | None:
        """Return why a method should not even be tried, if it should not."""
        return None

    @property
    def has_loose_parts(self) -> bool:
        """Whether a part of the family may be nearly empty, far from every mode."""
        return False

    @property
    def long_tails(self) -> Sequence[Mode]:
        """Normals along any tails that draws around the modes could miss."""
        return ()

    def importance_draws(self, is_asked: bool) -> importance.Weighted:
        """Return weighted draws of `noncentred`, which may not be sound."""
        space = self.noncentred
        if self.other_modes or self.long_tails:
            found = self._covering([*self.modes, *self.long_tails])
        else:
            found = importance.importance_sample(space.log_density, space.centre, space.root)
        if isinstance(found.proposal, Proposal) or not (self.has_loose_parts and found.is_sound()):
            return found
        # The ridges' masses are too rough to count, but they show where else to draw.
        points = space.points(found.points[found.weights > 0])
        centre, sds = self.laplace.point, np.hypot.reduce(self.laplace.root, axis=1)
        _, steps = missed_mass(
            in_steps(self.log_density, centre, np.diag(sds)),
            (points - centre) / sds,
            found.weights[found.weights > 0],
            found.log_normaliser - np.log(sds).sum(),
        )
        steps = sorted(steps, key=lambda each: -each.log_mass)[:_MOST_STEPS]
        beyond = [
            Mode(Laplace(centre + sds * at, sds[:, None] * root), h) for (at, root), h in steps
        ]
        return self._covering([*self.modes, *self.long_tails, *beyond], found)

    def between(self, modes: Sequence[Mode]) -> Mixture:
        """Return a proposal in `noncentred` with a part at each mode, sized roughly by its mass."""
        parts = [Proposal(*self.noncentred.around(each.laplace), 5.0) for each in modes]
        shares = np.exp([(each.log_mass - modes[0].log_mass) / 4 for each in modes])
        return Mixture(tuple(parts), shares / shares.sum())

    def _covering(
        self, modes: Sequence[Mode], *earlier: importance.Weighted
    ) -> importance.Weighted:
        """Return draws from an adapted mixture, which keeps a share for each of the modes."""
        density, fixed = self.noncentred.log_density, self.between(modes)
        pilot = importance.weigh(density, fixed, importance.quasi_normals(fixed.size + 1, 0, 4096))
        return importance.by_mixture(density, [*earlier, pilot], partial(covering_mixture, fixed))

    def suffice(self, draws: Draws) -> bool:
        """Say whether these draws are enough for `derived` and `predictive`."""
        return True

    def confirm(self, draws: Draws) -> bool:
        """Check draws. False asks for new ones, since the density has been refined."""
        return True

    def diagnostics(self) -> dict[str, Any]:
        """Return what the model adds to a method's measures of its error."""
        return {}
