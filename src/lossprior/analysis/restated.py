"""A partial belief in a form that favours none of the families that are compared under it."""

from dataclasses import replace

import numpy as np

from lossprior.beliefs.base import Belief
from lossprior.beliefs.mixture import updated
from lossprior.beliefs.moments import Moments
from lossprior.catalogue.family import Family
from lossprior.models.completion.rules import by_moments
from lossprior.priors.construction import Construction


def restated(posterior: Construction) -> tuple[Construction, float]:
    """Return the construction to fit, and what to take off its log-likelihood.

    A statement then counts as a divergence, which is 0 for any family that can hold it: that of
    its cells' masses, or for moments that of the family's own completion.
    """
    core = posterior.core
    if not posterior.prior_sample_size:
        return posterior, 0.0
    if isinstance(getattr(core, "stated_belief", None), Belief):
        belief, least = _as_divergence(core.model, core.stated_belief)
        return replace(core, stated_belief=belief), core.c * least
    joint = core.prior_belief if core.is_regression else None
    if not (joint and joint.stated and isinstance(joint.stated.belief, Belief)):
        return posterior, 0.0
    if core.model.trials is not None or core.model.se is not None:  # Only one family has these.
        return posterior, 0.0
    belief, least = _as_divergence(core.model.family, joint.stated.belief)
    changed = replace(joint, stated=replace(joint.stated, belief=belief))
    return posterior.with_core(lambda each: replace(each, prior_belief=changed)), joint.c * least


@np.errstate(all="ignore")
def _as_divergence(family: Family, belief: Belief) -> tuple[Belief, float]:
    """Return the belief as it counts, and the greatest expected log-likelihood that it allows."""
    forms: dict[Belief, Belief] = {}
    total = 0.0
    for leaf, share in belief.leaves():
        stated = leaf.statement
        if not stated.complete:
            continue
        if isinstance(stated, Moments):
            form = forms[leaf] = by_moments(family, stated) if leaf is stated else leaf
            total += share * form.expect(form.logpdf)
        else:
            cells = stated.cells()
            forms[leaf] = updated(None, 0, cells)
            total += share * float(cells.weights @ np.log(cells.weights))
    return belief.mapped(lambda leaf: forms.get(leaf, leaf)), total
