"""A construction with its rows counted as belief, or set apart from it."""

from dataclasses import replace
from typing import Any

from lossprior.errors import InputError
from lossprior.priors.categorical import CategoricalPrior
from lossprior.priors.construction import Construction
from lossprior.priors.hierarchy.construction import HierarchyPrior
from lossprior.priors.multivariate_normal import NormalVectorPrior
from lossprior.priors.one_sample import SamplePrior
from lossprior.priors.regression.construction import RegressionPrior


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
