"""From version 1 to 2: what was then the only choice is stated, so that the numbers stay."""

from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np

from lossprior.analysis.fitting.one_sample import SampleFit
from lossprior.errors import collected, warn
from lossprior.export.saving.distributions import read_distribution
from lossprior.export.saving.entry import Entry, Json
from lossprior.export.saving.families import read_family
from lossprior.export.saving.reading import read_prior
from lossprior.export.saving.regression import read_regression
from lossprior.export.saving.walk import objects_in
from lossprior.export.saving.writing import write_prior
from lossprior.inference.mixture.building import typical_quantiles
from lossprior.inference.mixture.parts import Priors
from lossprior.priors.construction import Settings
from lossprior.priors.one_sample import match_loss

_PARTIAL = ("quantiles", "histogram", "moments")
_ASKED = ("marginal", "new_group")
_LEVELS = np.array([0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99])
_MATERIAL = 0.05  # In probability.
# Whatever is wrong with a file is left for the reader to report, with its place.
_MALFORMED = (ValueError, ArithmeticError, LookupError, TypeError, AttributeError, RecursionError)


def from_version_1(prior: Json, package: Any) -> None:
    """Rewrite the statement in place."""
    objects = list(objects_in(prior))
    for each in objects:
        if each.get("kind") in _PARTIAL:
            each["complete"] = False
        elif each.get("kind") == "new_group":
            each["at"] = 0
        elif each.get("kind") == "stated" and isinstance(each.get("distributions"), dict):
            for stated in each["distributions"].values():
                if isinstance(stated, dict) and stated.get("kind") in _ASKED:
                    stated["as_is"] = True
    for each in reversed(objects):  # Inner priors first, since an outer one may be read here.
        for step in (_keep_spread, _keep_vague, _compare_completions) if "factor" in each else ():
            with suppress(*_MALFORMED):
                step(each, package)


def _entry(value: Any, package: Any) -> Entry:
    return Entry(deepcopy(value), package)  # Reading takes the members out.


def _keep_spread(prior: Json, package: Any) -> None:
    with collected():
        model = read_regression(_entry(prior["regression"], package))
    if model.group_terms and model.link != "identity":
        prior["spread"] = "information"


def _keep_vague(prior: Json, package: Any) -> None:
    """State the vague part of a prior with no belief: a fixed shape, worth a c that could be 0."""
    if "robust" not in prior or "belief" in prior:
        return
    with collected():
        plain = read_prior(_entry({key: prior[key] for key in ("family", "factor")}, package))
        belief = typical_quantiles(plain.internals.construction, complete=False)
        vague = match_loss(plain.model, belief, 1.0, "independent", 0.5)
    rate = prior.get("learning_rate", 1)
    least = Priors(vague.with_rate(rate)).least_whole
    prior["vague"] = write_prior(vague.with_prior_sample_size(least), Settings())


def _compare_completions(prior: Json, package: Any) -> None:
    """Warn of each partial belief that the family would now centre somewhere else."""
    waiting, model = [prior["belief"]], prior.get("regression", prior)
    while waiting:
        stated = waiting.pop()
        waiting += [*stated.get("beliefs", ()), *([stated["belief"]] if "belief" in stated else ())]
        if stated["kind"] not in _PARTIAL or "trials" in model:
            continue
        with collected():
            family = read_family(_entry(model["family"], package))
            old, new = (
                match_loss(
                    family,
                    read_distribution(_entry(stated | {"complete": each}, package)),
                    1.0,
                    None,
                    0.0,
                )
                for each in (False, True)
            )
            is_same = _agree(old, new)
        if not is_same:
            stated_as = old.belief and old.belief.describe()
            warn(
                f"This file's belief, {stated_as}, keeps the fixed shape that it was saved with. "
                f"The {family.name} family would complete it differently, and more faithfully: "
                "state the belief again, and update it with the same data."
            )


@np.errstate(all="ignore")
def _agree(old: Any, new: Any) -> bool:
    if not any(leaf.statement is not leaf for leaf, _ in new.belief.leaves()):
        return True
    try:
        first, second = (old.model.at(**SampleFit(each).parameters) for each in (old, new))
    except ValueError:  # The statement alone does not fix a member.
        return False
    at = second.ppf(_LEVELS)
    return bool(np.abs(first.cdf(at) - second.cdf(at)).max() <= _MATERIAL)
