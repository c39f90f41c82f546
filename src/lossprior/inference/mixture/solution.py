"""A mixture's distribution, from those of its parts."""

from collections.abc import Callable
from functools import cached_property
from math import inf, nan
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from lossprior.catalogue.vector import CategoricalMember
from lossprior.errors import ImproperError, InputError
from lossprior.inference.mixture.construction import MixturePrior
from lossprior.inference.mixture.parts import Part
from lossprior.inference.sample.target import SampleTarget
from lossprior.inference.solution import Posterior, Propriety, Weighted
from lossprior.inference.solve import solve as solve_one
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.listed import Listed
from lossprior.numerics.distributions.mixed import Mixed
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.optimise.peak import Peak, Points, polish
from lossprior.priors.construction import Settings


class MixturePosterior(Weighted):
    """Every result is the parts' own, averaged with the weights that the data give them."""

    def __init__(self, prior: MixturePrior, settings: Settings) -> None:
        self.prior, self.settings = prior, settings
        self._marginals: dict[str, Univariate] = {}

    @cached_property
    def _solutions(self) -> list[Posterior]:
        if self.settings.method is None and self.settings.device is None:
            return [part.solution for part in self.prior.parts]
        return [solve_one(part.construction, self.settings) for part in self.prior.parts]

    @property
    def _is_normalised(self) -> bool:
        """Whether this is a prior over a continuous c, which needs no rule for its evidence."""
        c_distribution = self.prior.c_distribution
        return not (
            self.prior.n or c_distribution is None or c_distribution.discrete or self.prior.vague
        )

    @cached_property
    def propriety(self) -> Propriety:
        try:
            self.prior.check_whole()
            if self._is_normalised and self.prior.priors[0].ladder:
                return Propriety(True)
            verdicts = [part.solution.propriety for part in self.prior.parts]
        except ImproperError as error:
            return Propriety(False, str(error))
        return next((each for each in verdicts if not each.is_proper), Propriety(True))

    @property
    def weights(self) -> Floats:
        """Each part's probability: the informative ones by rising c, then any vague one."""
        return self.prior.weights.copy()

    @property
    def log_normaliser(self) -> float:
        if self._is_normalised:
            return 0.0
        return float(logsumexp([part.log_mass for part in self.prior.parts]))

    @property
    def lost_mass(self) -> float:
        if self._is_normalised:
            return 0.0
        return float(self.weights @ [part.solution.lost_mass for part in self.prior.parts])

    @property
    def diagnostics(self) -> dict[str, Any]:
        heaviest = self._solutions[int(self.weights.argmax())].diagnostics
        sizes = [part.construction.prior_sample_size for part in self.prior.parts]
        return heaviest | {"c": sizes, "weights": self.weights.tolist()}

    def _mixed(self, of: Callable[[Posterior], Any]) -> Any:
        parts = list(map(of, self._solutions))
        if isinstance(parts[0], CategoricalMember):
            return CategoricalMember(self.prior.model, self.weights @ [part.p for part in parts])
        if isinstance(parts[0], Listed):
            values, chances = zip(*(part.listing() for part in parts), strict=True)
            return Listed.of(
                np.concatenate(values),
                np.concatenate(list(map(np.multiply, chances, self.weights))),
            )
        if not isinstance(parts[0], Univariate):
            raise InputError(
                "A mixture gives the distribution of one number at a time. Use sample."
            )
        return Mixed(parts, self.weights, len(self.prior.rule.parts) if self.prior.rule else 0)

    def marginal(self, name: str) -> Univariate:
        if name not in self._marginals:
            self._marginals[name] = self._mixed(lambda each: each.marginal(name))
        return self._marginals[name]

    def prior_share(self, along: Floats) -> Floats:
        total = np.zeros(len(along))
        for part, solution, weight in zip(
            self.prior.parts, self._solutions, self.weights, strict=True
        ):
            if weight > 1e-6 and part.construction.holds_belief:
                total += weight * solution.prior_share(along)
        return total

    def exponentiated(self, name: str) -> Univariate | None:
        if self._solutions[0].exponentiated(name) is None:
            return None
        return self._mixed(lambda each: each.exponentiated(name))

    def derive(self, fn: Callable[[Any], Any], new: Any = None) -> Univariate:
        return self._mixed(lambda each: each.derive(fn, new))

    def predictive(self, new: Any = None) -> Univariate:
        return self._mixed(lambda each: each.predictive(new))

    def sample(self, n: int, rng: np.random.Generator) -> dict[str, Floats]:
        chosen = rng.choice(len(self.weights), n, p=self.weights)
        draws = {name: np.empty(n) for name in self.prior.names}
        for place in np.unique(chosen):
            rows = chosen == place
            for name, values in self._solutions[place].sample(int(rows.sum()), rng).items():
                draws[name][rows] = values
        return draws

    def mode(self) -> dict[str, float]:
        if not self.propriety.is_proper:
            raise ImproperError(self.propriety.reason)
        return dict(zip(self.prior.names, self._mode, strict=True))

    @cached_property
    @np.errstate(all="ignore")
    def _mode(self) -> list[float]:
        """Climb from the heaviest informative part's mode and the vague one's; keep the higher."""
        weights, has_vague = self.weights, self.prior.vague is not None
        if weights.max() > 1 - 1e-10:
            return list(self._solutions[int(weights.argmax())].mode().values())
        starts = [int(weights[: len(weights) - has_vague].argmax()), *[-1] * has_vague]
        peaks = [self._climbed(self._solutions[each]) for each in starts if weights[each] > 1e-6]
        return max(peaks, key=lambda peak: peak[0])[1]

    def _climbed(self, part: Posterior) -> tuple[float, list[float]]:
        draws = np.array(list(part.sample(400, np.random.default_rng(0)).values()))
        start = np.array(list(part.mode().values()))
        start = start if np.isfinite(start).all() else np.median(draws, axis=1)
        # The nearer half of the draws give the axes; a constraint, as on shares, leaves one out.
        spreads = np.median(np.abs(draws - start[:, None]), axis=1, keepdims=True)
        scaled = (draws - start[:, None]) / spreads
        nearer = scaled[:, np.abs(scaled).max(0).argsort()[: len(scaled.T) // 2]]
        sizes, axes = np.linalg.eigh(np.atleast_2d(np.cov(nearer)))
        basis = spreads * (axes * np.sqrt(np.abs(sizes)))[:, sizes > 1e-13 * sizes[-1]]

        def log_kernel(z: Points) -> Floats:
            values = list(start[:, None] + basis @ np.asarray(z))
            return logsumexp([_near_its_peak(each, values) for each in self.prior.parts], axis=0)

        size = basis.shape[1]
        near = Peak(np.zeros(size), np.eye(size), 0.0, True)
        z = polish(log_kernel, near)
        z = polish(log_kernel, near, has_kinks=True) if z is None and size < 4 else z
        if z is None or not np.isfinite(height := float(log_kernel(list(z[:, None]))[0])):
            return -inf, [nan] * len(start)
        return height, (start + basis @ z).tolist()

    @cached_property
    def prior_sample_size(self) -> Univariate:
        """The distribution of the informative part's c."""
        if self.prior.rule:
            return self.prior.rule.posterior()
        parts = self.prior.parts[: len(self.weights) - (self.prior.vague is not None)]
        values = np.array([part.construction.prior_sample_size for part in parts])
        return Listed.of(values, softmax([part.log_mass for part in parts]))

    def notes(self) -> list[str]:
        prior, lines = self.prior, []
        for each in dict.fromkeys([0, int(self.weights.argmax()), len(self.weights) - 1]):
            lines += self._solutions[each].notes()
        for name in prior.names if prior.rule else ():
            is_lacking = np.isnan(self.marginal(name).var())
            if is_lacking and not any(line.startswith((f"{name} ", f"{name}:")) for line in lines):
                lines.append(
                    f"{name} lacks a moment, or its tail is too long to compute it: it grows "
                    "without limit toward the least c. Use the median and the interval."
                )
        if prior.c_distribution is not None and prior.n:
            middle, low, high = self.prior_sample_size.ppf([0.5, 0.025, 0.975])
            lines.append(f"c is learnt: median {middle:.3g}, 95% from {low:.3g} to {high:.3g}.")
        if prior.why_not_robust:
            lines.append(prior.why_not_robust)
        elif prior.vague is not None and prior.n:
            worth = f" (c = {prior.parts[-1].construction.prior_sample_size:g})" * (
                not prior.is_vague_given
            )
            lines.append(
                f"The vague part{worth} had the weight {prior.vague_weight:g}, and the data make "
                f"that {self.weights[-1]:.3g}."
            )
        return list(dict.fromkeys(lines))


def _near_its_peak(part: Part, values: list[Floats]) -> Floats:
    """Return a part's log kernel, on the nodes that were fitted to its peak if it has such."""
    target = getattr(part.solution, "target", None)
    if isinstance(target, SampleTarget):
        prior = target.prior
        if prior.needs_probes and not (prior.limits or prior.model.conditions):
            u, loss = prior.model.coordinates(values), target.integration.space.loss
            return part.log_scale + np.fmax(prior.factor.log_density(u) + loss(u), -inf)
    return part.log_scale + part.construction.log_kernel(values)


def solve(prior: MixturePrior, settings: Settings) -> Posterior:
    """Return the mixture's distribution; its parts' engine says which settings are allowed."""
    solve_one(prior.base, settings)
    return MixturePosterior(prior, settings)
