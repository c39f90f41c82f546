"""The Dirichlet distribution of a categorical family's probabilities."""

from collections.abc import Callable, Iterator
from math import nan
from typing import Any

import numpy as np
from scipy.special import gammaln

from lossprior.catalogue.vector import CategoricalMember
from lossprior.inference.exact.conjugate import DEPTHS, N_PROBES, Marginal, derived, draw_count
from lossprior.inference.solution import ExactPosterior, Propriety, refuse_rows
from lossprior.messages import FamilyWith
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.listed import Listed
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.priors.categorical import UNKNOWN_CATEGORIES, CategoricalPrior

_MOST_EDGES = 200


class DirichletPosterior(ExactPosterior):
    """Each probability has a beta distribution."""

    def __init__(self, prior: CategoricalPrior) -> None:
        self.prior, self.alpha = prior, prior.concentrations

    @property
    def propriety(self) -> Propriety:
        if len(self.alpha) < 2:
            return Propriety(None, UNKNOWN_CATEGORIES)
        if self.alpha.min() > 0:
            return Propriety(True)
        return Propriety(
            False,
            f"The density has no finite integral as {self.prior.names[self.alpha.argmin()]} nears "
            "0. Use a gamma below 1, or give that category weight in the belief or the data.",
        )

    @property
    def log_normaliser(self) -> float:
        return float(gammaln(self.alpha).sum() - gammaln(self.alpha.sum()))

    def mode(self) -> dict[str, float]:
        excess = self.alpha - 1
        if len(excess) < 2 or excess.min() <= 0:
            return dict.fromkeys(self.prior.names, nan)
        return dict(zip(self.prior.names, (excess / excess.sum()).tolist(), strict=True))

    def marginal(self, name: str) -> Univariate:
        j = self.prior.names.index(name)
        return Marginal("beta", a=self.alpha[j], b=np.delete(self.alpha, j).sum())

    def sample(self, n: int, rng: np.random.Generator) -> dict[str, Floats]:
        return dict(zip(self.prior.names, rng.dirichlet(self.alpha, n).T, strict=True))

    def _edges(self, p: Floats) -> Iterator[tuple[float, Any, Any]]:
        """Yield the ways in which one probability, or all but one, go to 0."""
        for j in self.alpha.argsort()[:_MOST_EDGES]:
            alone = np.arange(len(self.alpha)) == j
            for shrinks in (alone, ~alone):
                scaled = [p * np.where(shrinks, depth, 1.0) for depth in DEPTHS]
                near, far = (each / each.sum(-1, keepdims=True) for each in scaled)
                family = self.prior.model
                yield (
                    self.alpha @ shrinks,
                    CategoricalMember(family, near),
                    CategoricalMember(family, far),
                )

    def derive(self, fn: Callable[[Any], Any], new: Any = None) -> Univariate:
        refuse_rows(new)
        n, rng = draw_count(len(self.alpha)), np.random.default_rng(0)
        draws = CategoricalMember(self.prior.model, rng.dirichlet(self.alpha, n))
        probes = rng.dirichlet(self.alpha + 1, N_PROBES)

        def members(logits: Floats) -> CategoricalMember:
            odds = np.exp(np.maximum(logits - logits.max(1, keepdims=True), -30))
            return CategoricalMember(self.prior.model, odds / odds.sum(1, keepdims=True))

        return derived(fn, draws, n, self._edges(probes), members, np.log(probes))

    def predictive(self, new: Any = None) -> Any:
        refuse_rows(new)
        p, labels = self.alpha / self.alpha.sum(), self.prior.model.categories or ()
        if any(isinstance(label, str) for label in labels):
            return CategoricalMember(self.prior.model, p)
        return Listed.of(np.array(labels, dtype=np.float64), p)

    def notes(self) -> list[str]:
        if self.prior.family.categories:
            return []
        return [
            (
                "The categories are those in the data. If there are others, list them with "
                + FamilyWith("categorical", "categories", "[...]")
                + "."
            )
        ]
