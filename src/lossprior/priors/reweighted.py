"""A construction with other weights on its belief, its rows or its whole loss."""

from dataclasses import replace
from functools import singledispatch
from typing import Any

from lossprior.errors import InputError
from lossprior.priors.categorical import CategoricalPrior
from lossprior.priors.construction import Construction
from lossprior.priors.finite import FinitePrior
from lossprior.priors.hierarchy.construction import HierarchyPrior
from lossprior.priors.multivariate_normal import NormalVectorPrior
from lossprior.priors.one_sample import SamplePrior
from lossprior.priors.regression.construction import RegressionPrior


@singledispatch
def with_worth(construction: Construction, c: float) -> Construction:
    """Return the construction with its stated belief worth `c`; the data stay as they are."""
    source: Any = construction
    if not construction.worth:
        raise InputError(
            "This prior has no belief to weigh. Build it with lp.loss_matching(model, belief, c), "
            "with c above 0."
        )
    if isinstance(construction, FinitePrior):
        return replace(source, sample=with_worth(construction.sample, c))
    if isinstance(construction, HierarchyPrior) and construction.effect_belief:
        stated = replace(construction.effect_belief, c=c) if c else None
        return replace(source, effect_belief=stated)
    if isinstance(construction, HierarchyPrior):
        return replace(source, first=with_worth(construction.first, c))
    if isinstance(construction, RegressionPrior):
        return replace(source, prior_belief=source.prior_belief.worth(c) if c else None)
    if isinstance(construction, SamplePrior) and not c:
        return replace(source, c=0.0, stated_belief=None, cuts={})
    return replace(source, c=c)


@singledispatch
def with_rate(construction: Construction, rate: float) -> Any:
    """Return the construction with this learning rate."""
    source: Any = construction
    if isinstance(construction, FinitePrior):
        return replace(source, sample=with_rate(construction.sample, rate))
    if isinstance(construction, HierarchyPrior):
        return replace(source, first=with_rate(construction.first, rate))
    return replace(source, learning_rate=rate)


@singledispatch
def rate_of(construction: Construction) -> float:
    """Return the construction's learning rate."""
    if isinstance(construction, HierarchyPrior):
        return construction.first.learning_rate
    source = construction.sample if isinstance(construction, FinitePrior) else construction
    return float(getattr(source, "learning_rate", 1.0))


def as_prior(posterior: Construction) -> Construction:
    """Return the same distribution with its rows counted as belief: Mn, worth c + n."""
    if not posterior.n:
        return posterior
    if isinstance(posterior, HierarchyPrior):
        raise InputError(
            "A hierarchy already discounts its earlier groups. To borrow from them, give "
            "new_group() to lp.prior; or make the prior in effects= robust, before any data."
        )
    before: Any = posterior.before_data()
    if isinstance(posterior, RegressionPrior):
        return replace(posterior, prior_belief=posterior.belief, data=(), encoded=())
    return replace(before, stated_belief=posterior.belief, c=posterior.worth + posterior.n)


def split_at(prior: Construction, posterior: Construction) -> tuple[Construction, Construction]:
    """Return a prior on its posterior's design, and the rows that it lacks, with no belief."""
    if isinstance(prior, SamplePrior) and isinstance(posterior, SamplePrior):
        rows = posterior.records[len(prior.records) :]
        return prior, SamplePrior(prior.model, prior.factor, records=rows)
    if isinstance(prior, CategoricalPrior) and isinstance(posterior, CategoricalPrior):
        counts = {k: v - prior.counts.get(k, 0.0) for k, v in posterior.counts.items()}
        family = posterior.model
        return replace(prior, family=family), CategoricalPrior(family, prior.power, counts=counts)
    if isinstance(prior, NormalVectorPrior) and isinstance(posterior, NormalVectorPrior):
        new_rows = slice(len(prior.weights), None)
        values, weights = posterior.rows[new_rows], posterior.weights[new_rows]
        return prior, replace(posterior, stated_belief=None, c=0.0, rows=values, weights=weights)
    if not (isinstance(prior, RegressionPrior) and isinstance(posterior, RegressionPrior)):
        return prior, posterior
    seen = 0 if prior.is_held else len(prior.data)
    new = replace(posterior, data=posterior.data[seen:], encoded=posterior.encoded[seen:])
    # The earlier rows become part of the belief, and the new ones serve only as its design.
    return replace(new, prior_belief=prior.belief, is_held=True), replace(new, prior_belief=None)
