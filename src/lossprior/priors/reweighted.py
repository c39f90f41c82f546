"""A construction with another weight on its belief, or on its whole loss."""

from dataclasses import replace
from typing import Any

from lossprior.errors import InputError
from lossprior.priors.construction import Construction
from lossprior.priors.finite import FinitePrior
from lossprior.priors.one_sample import SamplePrior
from lossprior.priors.regression.construction import RegressionPrior


def with_worth(construction: Construction, c: float) -> Construction:
    """Return the construction with its stated belief worth `c`; the data stay as they are."""
    source: Any = construction
    if not construction.worth:
        raise InputError(
            "This prior has no belief to weigh. Build it with lp.loss_matching(model, belief, c), "
            "with c above 0."
        )
    if isinstance(construction, FinitePrior):
        return replace(construction, sample=with_worth(construction.sample, c))  # type: ignore[arg-type]
    if isinstance(construction, RegressionPrior):
        return replace(construction, prior_belief=source.prior_belief.worth(c) if c else None)
    if c:
        return replace(source, c=c)
    blank = {
        name: {} for name in ("cuts", "stated_belief") if isinstance(vars(source).get(name), dict)
    }
    return replace(source, **{"c": 0.0, "stated_belief": None, **blank})


def with_rate(construction: Construction, rate: float) -> Construction:
    """Return the construction with this learning rate."""
    source: Any = construction
    if isinstance(construction, FinitePrior):
        return replace(construction, sample=replace(construction.sample, learning_rate=rate))
    return replace(source, learning_rate=rate)


def split_at(prior: Construction, posterior: Construction) -> tuple[Construction, Construction]:
    """Return a prior on its posterior's design, and the rows that it lacks with no belief at all."""
    if isinstance(prior, SamplePrior) and isinstance(posterior, SamplePrior):
        rows = posterior.records[len(prior.records) :]
        return prior, SamplePrior(prior.model, prior.factor, records=rows)
    if not (isinstance(prior, RegressionPrior) and isinstance(posterior, RegressionPrior)):
        return prior, posterior
    seen = 0 if prior.is_held else len(prior.data)
    new = replace(posterior, data=posterior.data[seen:], encoded=posterior.encoded[seen:])
    # The earlier rows become part of the belief, and the new ones serve only as its design.
    return replace(new, prior_belief=prior.belief, is_held=True), replace(new, prior_belief=None)
