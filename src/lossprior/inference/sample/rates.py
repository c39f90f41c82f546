"""Piecewise-constant hazards in closed form: each rate has its own gamma distribution."""

from collections.abc import Sequence
from functools import cached_property
from math import inf
from typing import Any

import numpy as np
from scipy import special

from lossprior.inference.methods.approximation import FROM_DRAWS, Approximation, MomentCount
from lossprior.inference.sample.target import SampleTarget
from lossprior.inference.share import shares
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.exact import GammaPower
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.optimise.modes import Laplace, Mode
from lossprior.numerics.sampling.draws import Draws
from lossprior.numerics.sampling.importance import mirrored_normals
from lossprior.priors.information_factor import InformationFactor
from lossprior.priors.one_sample import SamplePrior


def is_conjugate(prior: SamplePrior) -> bool:
    """Say whether the density is a power of each rate times its exponential."""
    intervals, factor = prior.model.declaration.partition, prior.factor
    if (
        intervals is None
        or prior.model != intervals.family
        or type(factor) is not InformationFactor
    ):
        return False
    rows = prior.measure()
    is_open = (rows.is_exact | (rows.high == inf)).all() and (rows.window_or_line()[1] == inf).all()
    return bool(is_open and factor.option != "sum")


class RatesTarget(SampleTarget):
    """A point holds the log rates. Each has its events and its time at risk as shape and rate."""

    kind = "rates"
    is_conjugate = True

    def __init__(self, prior: SamplePrior) -> None:
        super().__init__(prior)
        intervals, rows, factor = prior.model.declaration.partition, prior.measure(), prior.factor
        power = factor.power * bool(factor.option)  # type: ignore[attr-defined]
        self.shapes = intervals.holding(rows.low) @ (rows.weights * rows.is_exact) + 1 - power
        self.times, self.may_lose_mass = intervals.at_risk(rows).sum(1), False

    def __reduce__(self) -> tuple[Any, ...]:
        return RatesTarget, (self.prior,)

    @cached_property
    def conjugate(self) -> Approximation:
        """The closed form."""
        return _Gammas(self)

    def log_density(self, points: Floats) -> Floats:
        return points @ self.shapes - np.exp(points) @ self.times

    @property
    def log_constant(self) -> float:
        return 0.0

    @cached_property
    def modes(self) -> list[Mode]:
        point = np.log(self.shapes / self.times)
        return [Mode(Laplace(point, np.diag(self.shapes**-0.5)), float(self.log_density(point)))]

    def best(self) -> Sequence[Any] | None:
        is_inside = (self.shapes > 1).all() and self.times.all()
        return list((self.shapes - 1) / self.times) if is_inside else None

    def prior_share(self, along: Floats) -> Floats:
        prior, rates = self.prior, self.shapes / self.times
        seen = prior.model.declaration.partition.at_risk(prior.records).sum(1) * prior.learning_rate
        return shares(np.diag(rates * (self.times - seen)), np.diag(rates * seen), along)

    def coordinates(self, points: Floats) -> Sequence[Floats]:
        return list(points.T)

    def confirm(self, draws: Draws) -> bool:
        return True


class _Gammas(Approximation):
    target: RatesTarget

    @property
    def diagnostics(self) -> dict[str, Any]:
        return {"method": "closed form"} | FROM_DRAWS

    @property
    def log_normaliser(self) -> float:
        shapes = self.target.shapes
        return float(special.gammaln(shapes).sum() - shapes @ np.log(self.target.times))

    def marginal(self, j: int, n_moments: MomentCount, raised: bool) -> Univariate:
        return GammaPower(float(self.target.shapes[j]), float(self.target.times[j]), 1.0)

    @cached_property
    def draws(self) -> Draws:
        target = self.target
        levels = special.ndtr(mirrored_normals(len(target.shapes)))
        points = np.log(special.gammaincinv(target.shapes, levels) / target.times)
        return Draws(points, np.full(len(points), 1 / len(points)), {}, target.log_density)

    def sample(self, n: int, rng: np.random.Generator) -> list[Floats]:
        shapes, times = self.target.shapes[:, None], self.target.times[:, None]
        return list(rng.gamma(shapes, 1 / times, (len(shapes), n)))
