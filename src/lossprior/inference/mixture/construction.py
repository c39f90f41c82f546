"""A mixture of one construction at several values of c, and perhaps a vague one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp, softmax

from lossprior.beliefs.base import Belief
from lossprior.errors import ImproperError, InputError, collected
from lossprior.inference.mixture.parts import Part, Priors, WorthRule
from lossprior.inference.solve import solve
from lossprior.messages import Keyword
from lossprior.models.observed import DataOptions
from lossprior.numerics.arrays import Floats
from lossprior.priors.construction import Construction, Settings
from lossprior.priors.one_sample import SamplePrior


@dataclass(frozen=True, eq=False)
class MixturePrior(Construction):
    """The sum of weight x normalised prior x likelihood. Weights need integrals, so it lives here.

    Attributes
    ----------
    base
        The informative part, with the data so far.
    c_distribution
        The distribution of `base`'s c, which is cut to where the prior is proper; or None.
    vague, vague_weight
        A part with the same data, and its weight before them. Its c is replaced by the least
        whole number that makes it proper, which for a regression is not known until the data are.
    is_vague_given
        Whether the user gave that part, which then stays as it is.
    """

    base: Construction
    c_distribution: Belief | None = None
    vague: Construction | None = None
    vague_weight: float = 0.0
    is_vague_given: bool = False

    @property
    def model(self) -> Any:
        """The parts' model."""
        return self.base.model

    @property
    def names(self) -> tuple[str, ...]:
        return self.base.names

    @property
    def n(self) -> float:
        return self.base.n

    @cached_property
    def priors(self) -> tuple[Priors, Priors]:
        """The informative part before the data, and the vague one."""
        return Priors(self.base, self.c_distribution), Priors(self.vague or self.base)

    @cached_property
    def rule(self) -> WorthRule | None:
        """The rule over c, if that has a continuous distribution."""
        if self.c_distribution is None or self.c_distribution.discrete:
            return None
        return WorthRule(self.base, self.priors[0], 1 - self.vague_weight)

    @property
    def why_not_robust(self) -> str:
        """Why the vague part is the prior itself, or "" if it is not."""
        vague, base = self.vague, self.base
        if vague is None or self.is_vague_given or self.c_distribution is not None:
            return ""
        if self.priors[1].least_whole < base.prior_sample_size:
            return ""
        if getattr(vague.core, "factor", None) is not getattr(base.core, "factor", None):
            return ""
        return (
            f"robust leaves this prior as it is: its c is {base.prior_sample_size:g}, and no "
            "smaller whole c is clearly proper. It already yields to the data as readily as it can."
        )

    def check_whole(self) -> None:
        """Refuse a mixture whose parts leave coefficients flat, unless data can weigh them."""
        own, vague = (getattr(each.base, "columns", None) for each in self.priors)
        if not self.base.is_regression or own == vague is None:
            return
        if not self.n:
            raise ImproperError(solve(self.base, Settings()).propriety.reason)
        if own != vague:
            raise ImproperError(
                "One part of the mixture is flat in a coefficient that the other is not, so the "
                "data cannot weigh them. State both beliefs at the same rows, with "
                + Keyword("where")
                + "."
            )

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """The informative parts, by rising c, then any vague one."""
        self.check_whole()
        (priors, vague_priors), rest = self.priors, 1 - self.vague_weight
        if self.rule:
            parts = list(self.rule.parts)
        else:
            listed = (
                [(self.base.prior_sample_size, 1.0)]
                if self.c_distribution is None
                else priors.listing()
            )
            parts = [priors.part(self.base, c, rest * chance) for c, chance in listed]
        if self.vague is not None:
            if self.is_vague_given or self.why_not_robust:
                c = (self.vague if self.is_vague_given else self.base).prior_sample_size
            else:  # With no belief of its own, a stated prior's centre is lost at c = 0.
                c = max(vague_priors.least_whole, not self.base.prior_sample_size)
            parts.append(vague_priors.part(self.vague, c, self.vague_weight))
        return tuple(parts)

    @cached_property
    def weights(self) -> Floats:
        """Each part's probability, given the data."""
        return softmax([part.log_mass for part in self.parts])

    @cached_property
    def prior_sample_size(self) -> float:
        """The mean of c over the parts; the median, if c's distribution has no mean."""
        try:
            sizes = np.array([part.construction.prior_sample_size for part in self.parts])
        except ImproperError:
            return self.base.prior_sample_size
        if self.c_distribution is None or isfinite(self.c_distribution.mean()):
            return float(self.weights @ sizes)
        order = sizes.argsort()
        return float(
            np.interp(0.5, self.weights[order].cumsum() - self.weights[order] / 2, sizes[order])
        )

    @property
    def informative(self) -> Construction:
        return self.base

    @property
    def summands(self) -> list[tuple[float, Any]]:
        return [(part.log_scale, part.construction) for part in self.parts]

    @property
    def holds_belief(self) -> bool:
        return self.base.holds_belief

    @property
    def core(self) -> Any:
        return self.base.core

    def with_core(self, change: Callable[[Any], Any]) -> Self:
        base, vague = self.base.with_core(change), self.vague
        vague = base if vague is self.base else vague and vague.with_core(change)
        return replace(self, base=base, vague=vague)

    def _with_prior_sample_size(self, c: float) -> Construction:
        base = self.base.with_prior_sample_size(c)
        return (
            base if self.vague is None or not c else replace(self, base=base, c_distribution=None)
        )

    @property
    def settled(self) -> Construction:
        """The one construction whose belief has the worth that the mixture gives it."""
        return (
            self.base.with_prior_sample_size(self.prior_sample_size)
            if self.base.prior_sample_size
            else self.base
        )

    @property
    def belief(self) -> Any:
        return self.settled.belief

    def updated(self, data: Any, options: DataOptions, learning_rate: float | None = None) -> Self:
        base = self.base.updated(data, options, learning_rate)
        vague = self.vague and base
        if self.vague is not None and self.vague is not self.base:
            with collected():  # `base` has just given the same warnings.
                vague = self.vague.updated(data, options, learning_rate)
            if _coding(vague) != _coding(base):
                raise InputError(
                    "The vague part's coefficients mean something else than this prior's: their "
                    "levels, knots or centres were learnt from other rows. Give both models the "
                    "same design=."
                )
        posterior = replace(self, base=base, vague=vague)
        is_same = isinstance(base, SamplePrior) and base.stated_belief is self.core.stated_belief
        if is_same and learning_rate is None:  # The rows leave these alone.
            vars(posterior)["priors"] = self.priors
        return posterior

    def before_data(self) -> Self:
        vague = self.vague and self.vague.before_data()
        prior = replace(self, base=self.base.before_data(), vague=vague)
        vars(prior)["priors"] = self.priors
        return prior

    def entries(self, values: Mapping[str, Any]) -> Mapping[str, Any]:
        return self.base.entries(values)

    @np.errstate(all="ignore")
    def log_kernel(self, values: Sequence[Floats]) -> Floats:
        terms = [scale + part.log_kernel(values) for scale, part in self.summands]
        return logsumexp(np.broadcast_arrays(*terms), axis=0)

    def formula(self, latex: bool = False) -> str:
        pi, times = (r"\pi", r" \cdot ") if latex else ("π", " · ")
        theta = r"(\theta)" if latex else "(θ)"
        average = r"\int \pi_c(\theta)\, p(c)\, dc" if latex else "∫ π_c(θ) p(c) dc"
        text = pi + theta if self.c_distribution is None else average
        if self.vague is not None:
            weight = self.vague_weight
            text = f"[{1 - weight:g}{times}{text} + {weight:g}{times}{pi}_v{theta}]"
        return text + (times + (r"\text{likelihood}" if latex else "likelihood")) * bool(self.n)

    def facts(self) -> dict[str, str]:
        facts = self.base.facts()
        if self.c_distribution is not None:
            stated = facts["belief"].rpartition(", worth c = ")[0]
            facts["belief"] = f"{stated}, worth a c that is learnt"
            facts["c"] = self.c_distribution.describe()
        if self.vague is not None:
            facts["robust"] = f"weight {self.vague_weight:g} on a vague part, before the data"
        if self.vague is not None and self.is_vague_given:
            own = self.vague.facts()
            facts["vague part"] = "; ".join(own[k] for k in own if k not in ("model", "data"))
        return facts


def _coding(part: Construction) -> Any:
    """Return what fixes the meaning of the parameters."""
    return part.names, getattr(getattr(part.core, "encoding", None), "transforms", None)
