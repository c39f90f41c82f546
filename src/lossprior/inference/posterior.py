"""The distribution of any model that has a density: a target, and the first method that answers."""

from collections.abc import Callable
from functools import cached_property, partial
from math import nan
from typing import Any

import numpy as np

from lossprior.errors import ConvergenceError
from lossprior.inference.methods.approximation import Approximation, MomentCount
from lossprior.inference.methods.choice import Attempts
from lossprior.inference.solution import Propriety, Solution
from lossprior.inference.target import Target
from lossprior.numerics.arrays import Floats
from lossprior.numerics.sampling import Draws
from lossprior.numerics.univariate import Univariate


class Posterior(Solution):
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
    @np.errstate(all="ignore")
    def propriety(self) -> Propriety:
        return self.target.propriety

    @property
    def lost_mass(self) -> float:
        return self.approximation.lost_mass if self.target.may_lose_mass else 0.0

    @cached_property
    @np.errstate(all="ignore")
    def log_normaliser(self) -> float:
        found = self.approximation.log_normaliser
        if found is None:
            try:
                return Posterior(self.target, "importance").log_normaliser
            except ConvergenceError:
                raise ConvergenceError(
                    "Only a Markov chain can sample this posterior, and that gives no normalising "
                    "constant. Simplify the group terms."
                ) from None
        return found + self.target.log_constant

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
    @np.errstate(all="ignore")
    def _mode(self) -> dict[str, float]:
        names, values = self.prior.names, self.target.best()
        return dict(
            zip(names, [nan] * len(names) if values is None else map(float, values), strict=True)
        )

    def mode(self) -> dict[str, float]:
        return self._mode

    @np.errstate(all="ignore")
    def prior_share(self) -> Floats:
        return self.target.prior_share()

    @np.errstate(all="ignore")
    def _marginal(self, name: str, n_moments: MomentCount, raised: bool) -> Univariate:
        if (name, raised) not in self._marginals:
            j, count = self.prior.names.index(name), np.errstate(all="ignore")(n_moments)
            self._marginals[name, raised] = self.approximation.marginal(j, count, raised)
        return self._marginals[name, raised]

    def marginal(self, name: str) -> Univariate:
        count = partial(self.target.n_moments, self.prior.names.index(name))
        return self._marginal(name, count, False)

    def exponentiated(self, name: str) -> Univariate | None:
        count = self.target.exponential_moments(self.prior.names.index(name))
        return count and self._marginal(name, count, True)

    @np.errstate(all="ignore")
    def sample(self, n: int, rng: np.random.Generator) -> dict[str, Floats]:
        values = self.approximation.sample(n, rng) or self._sampler.sample(n, rng)
        values = values or self.target.stated(self.draws.resample(n, rng))
        return dict(zip(self.prior.names, values, strict=True))

    @np.errstate(all="ignore")
    def derive(self, fn: Callable[[Any], Any], new: Any = None) -> Univariate:
        found = self.approximation.derived(fn, new)
        return self.target.derived(fn, new, self.draws) if found is None else found

    @np.errstate(all="ignore")
    def predictive(self, new: Any = None) -> Univariate:
        found = self.approximation.predictive(new)
        return self.target.predictive(new, self.draws) if found is None else found

    @np.errstate(all="ignore")
    def notes(self) -> list[str]:
        prior, lines = self.prior, self.target.notes(self.marginal)
        family = getattr(prior.model, "family", prior.model)
        name, simpler = family.declaration.tends_to or ("", "")
        if name in prior.names and prior.n:
            median, upper = self.marginal(name).ppf([0.5, 0.975])
            if upper > 10 * median:
                lines.append(
                    f"The data put no upper limit on {name}: the simpler {simpler} family may do."
                )
        return lines
