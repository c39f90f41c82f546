"""From a user's weight, or distribution for c, to a mixture."""

from collections.abc import Mapping
from dataclasses import replace
from math import inf
from numbers import Real
from typing import Any

import numpy as np

from lossprior.beliefs.atoms import Atoms
from lossprior.beliefs.base import Belief
from lossprior.beliefs.convert import read_belief
from lossprior.beliefs.mixture import updated
from lossprior.beliefs.quantiles import from_quantiles
from lossprior.beliefs.records import Records
from lossprior.beliefs.stated import numbers, shares
from lossprior.beliefs.wrapped import is_distribution
from lossprior.errors import ImproperError, InputError, warn
from lossprior.inference.mixture.construction import MixturePrior
from lossprior.inference.mixture.parts import MOST_LISTED, believed_part
from lossprior.inference.solve import solve
from lossprior.messages import Call, Keyword
from lossprior.models.earlier import Unread
from lossprior.numerics.distributions.support import Support
from lossprior.priors.composite import information_factor
from lossprior.priors.construction import Construction, Settings
from lossprior.priors.factor import InformationRule
from lossprior.priors.finite import FinitePrior
from lossprior.priors.information_factor import InformationFactor
from lossprior.priors.one_sample import SamplePrior, match_loss
from lossprior.priors.regression.construction import RegressionPrior

_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)


def read_worths(c: Any) -> Belief | None:
    """Return c's distribution, or None if c is not one. A mapping gives each value's chance."""
    if isinstance(c, Mapping):
        values = numbers(list(c), "The values of c")
        chances = shares(list(c.values()), "The chances of c")
        c_distribution: Belief = updated(None, 0, Records.exactly(values, chances)[chances > 0])
    elif isinstance(c, Belief) or is_distribution(c):
        c_distribution = read_belief(c).on(Support(0, inf))
    else:
        return None
    if c_distribution.support()[0] < 0 or not c_distribution.support()[1] > 0:
        raise InputError(
            f"c counts observations, so its distribution lies above 0, but "
            f"{c_distribution.describe()} starts at {c_distribution.support()[0]:g}."
        )
    if c_distribution.is_mixed or (
        c_distribution.discrete and (c_distribution.listing()[1] > 1e-12).sum() > MOST_LISTED
    ):
        raise InputError(
            f"A distribution for c is continuous, or has at most {MOST_LISTED} likely values. "
            "Give one such as " + Call("scipy.stats.lognorm", "1, scale=5") + "."
        )
    return c_distribution


def typical_worth(c_distribution: Belief) -> float:
    """Return a c above 0 that stands for its distribution until the data are weighed."""
    return float(
        c_distribution.isf(c_distribution.sf(0.0) / 2)
        or c_distribution.isf(c_distribution.sf(0.0) / 4)
    )


def robust(
    construction: Construction, weight: Any, vague: Construction | None = None
) -> Construction:
    """Return the mixture that gives `weight` to a vague part. Rows so far count as belief."""
    if not isinstance(weight, Real) or isinstance(weight, bool) or not 0 <= float(weight) < 1:
        raise InputError(
            "weight is the chance that the prior is wrong, from 0 to below 1, but got "
            f"{weight!r:.60}."
        )
    if not weight:
        return construction
    if not isinstance(construction, MixturePrior):
        construction = MixturePrior(_before_more_rows(construction))
    if construction.n:
        raise InputError("This is a mixture already, with data. Call robust before update.")
    if construction.vague is not None and (vague is not None or construction.is_vague_given):
        raise InputError("This prior has a vague part already. Call robust once.")
    base = construction.base
    is_known = _has_density(base) and construction.c_distribution is None
    if is_known:
        _check_proper(base, "a proper prior")
    total = 1 - (1 - construction.vague_weight) * (1 - float(weight))
    part = _vague(base) if vague is None else _given_vague(base, vague)
    mixture = replace(construction, vague=part, vague_weight=total, is_vague_given=bool(vague))
    if is_known and mixture.why_not_robust:
        warn(mixture.why_not_robust)
    return mixture


def _before_more_rows(construction: Construction) -> Construction:
    if isinstance(construction, FinitePrior):
        raise InputError("robust is for a prior with a density. Use a smaller c instead.")
    return construction.as_prior() if construction.n else construction


def _has_density(construction: Construction) -> bool:
    """Say whether enough is known of the rows, before any update, to write the prior down."""
    is_unread = isinstance(getattr(construction, "stated_belief", None), Unread)
    return getattr(construction, "encoding", True) is not None and not is_unread


def _check_proper(construction: Construction, wanted: str) -> None:
    is_proper, reason = solve(believed_part(construction), Settings()).propriety
    if not is_proper:
        raise ImproperError(f"robust needs {wanted}. " + reason)


def _given_vague(base: Construction, vague: Construction) -> Construction:
    if isinstance(vague, MixturePrior):
        raise InputError("vague is one prior, not a mixture. Give it a plain c, and no robust.")
    if repr(vague.model) != repr(base.model):
        raise InputError(f"vague is for {vague.model!r}, but this prior is for {base.model!r}.")
    vague = _before_more_rows(vague).with_rate(base.core.learning_rate)
    if _has_density(vague):
        _check_proper(vague, "vague to be proper")
    return vague


def _vague(base: Construction) -> Construction:
    """Return a loss-matching construction with the same belief, or one that the prior implies."""
    is_partial = (
        bool(getattr(getattr(base, "factor", None), "unstated", None))
        and base.prior_sample_size > 0
    )
    if isinstance(base, SamplePrior) and not (
        isinstance(base.factor, InformationFactor) or is_partial
    ):
        if base.stated_belief is not None:
            return replace(base, factor=information_factor(base.model), c=1.0)
        vague = match_loss(base.model, typical_quantiles(base), 1.0, "independent", 0.5)
        return vague.with_rate(base.learning_rate)
    if not base.prior_sample_size:
        raise InputError(
            "robust needs a prior with a belief, as from "
            + Call("lp.loss_matching", "model, belief, c")
            + "; or give the vague part as "
            + Keyword("vague")
            + "."
        )
    # Before it has rows, a regression's stated distributions may yet leave some parameters out.
    if isinstance(base, RegressionPrior) and base.encoding and base.is_stated and not is_partial:
        return replace(base, factor=InformationRule())
    return base


def typical_quantiles(prior: SamplePrior, complete: bool = True) -> Any:
    """Return the family at the prior's medians, as a belief."""
    solution = solve(prior, Settings())
    member = prior.model.at(**{name: solution.marginal(name).median() for name in prior.names})
    if not member.discrete:
        values = member.ppf(_LEVELS).tolist()
        return from_quantiles(dict(zip(_LEVELS, values, strict=True)), complete=complete)
    counts, chances = member.listing()
    return Atoms.of(counts, np.asarray(chances))
