"""From each kind of construction to what the user stated, and the rows."""

from collections.abc import Callable
from typing import Any

from lossprior.errors import InputError
from lossprior.export.saving.distributions import write_belief, write_distribution
from lossprior.export.saving.entry import Json, present, written
from lossprior.export.saving.families import write_family
from lossprior.export.saving.origin import Origin
from lossprior.export.saving.regression import Writer, function_name
from lossprior.export.saving.rows import write_outcomes, write_weights
from lossprior.export.saving.walk import objects_in
from lossprior.inference.mixture.construction import MixturePrior
from lossprior.models.regression.model import Regression
from lossprior.priors.categorical import CategoricalPrior
from lossprior.priors.construction import Construction, Settings
from lossprior.priors.factor import InformationRule
from lossprior.priors.finite import FinitePrior
from lossprior.priors.information_factor import InformationFactor
from lossprior.priors.multivariate_normal import NormalVectorPrior
from lossprior.priors.one_sample import SamplePrior
from lossprior.priors.regression.construction import RegressionPrior
from lossprior.priors.stated_factor import StatedFactor

_ROWS = ("dropped", "summarised", "data")


def write_prior(construction: Construction, settings: Settings) -> Json:
    """Return a prior. The device is left out, since it belongs to a machine."""
    saved, rate = _stated(construction), construction.core.learning_rate
    for each in objects_in(saved):
        if isinstance(origin := each.get("of"), Origin):
            each["of"] = write_prior(origin.construction, origin.settings)
    rows = {key: saved.pop(key) for key in _ROWS if saved.get(key)}
    options = present(
        learning_rate=None if rate == 1 else rate,
        sandwich=settings.sandwich or None,
        method=settings.method,
    )
    return {k: v for k, v in saved.items() if k not in _ROWS} | options | rows


def _stated(construction: Construction) -> Json:
    return _WRITERS[type(construction).__name__](construction)


def _information(option: str | None, power: float) -> Json:
    return {"kind": "information", "information": option or "none", "gamma": power}


def _factor(factor: Any) -> Json:
    match factor:
        case InformationFactor() | InformationRule():
            return _information(factor.option, factor.power)
        case StatedFactor():
            each = {
                name: write_distribution(stated, f"The prior for {name}")
                for name, stated in factor.distributions.items()
            }
            joint = factor.joint and write_distribution(factor.joint, "The joint prior")
            rest = None if factor.rule == InformationRule() else _factor(factor.rule)
            return present(kind="stated", distributions=each, joint=joint, default=rest)
    if statement := factor.statement():
        return statement
    raise InputError(f"The format has no place for the factor {factor.describe()}.")


def _sample(prior: SamplePrior) -> Json:
    return {
        "family": write_family(prior.model),
        "factor": _factor(prior.factor),
        **write_belief(prior.stated_belief, prior.c),
        **present(unread=(prior.earlier and prior.earlier.digests(())) or None),
        "dropped": prior.n_dropped,
        "summarised": prior.is_summarised,
        "data": [write_outcomes(prior.records)] if len(prior.records) else [],
    }


def _finite(prior: FinitePrior) -> Json:
    factor = {
        "kind": "finite",
        "description": prior.rule,
        "candidates": dict(zip(prior.names, written(prior.candidates.T), strict=True)),
        "log_weights": written(prior.log_weights),
    }
    return _sample(prior.sample) | {"factor": factor}


def _categorical(prior: CategoricalPrior) -> Json:
    saved: Json = {"family": write_family(prior.family), "factor": _information("det", prior.power)}
    if stated := prior.stated_belief:
        shares = {"kind": "categories", "labels": list(stated), "chances": list(stated.values())}
        saved |= {"belief": shares, "c": prior.c}
    counts = {"labels": list(prior.counts), "counts": list(prior.counts.values())}
    return saved | {"dropped": prior.n_dropped, "data": [counts] if prior.counts else []}


def _normal_vector(prior: NormalVectorPrior) -> Json:
    rows = present(matrix=written(prior.rows), names=prior.columns) | write_weights(prior.weights)
    return {
        "family": write_family(prior.model),
        "factor": _information(prior.option, prior.power),
        **write_belief(prior.stated_belief, prior.c),
        "dropped": prior.n_dropped,
        "data": [rows] if len(prior.rows) else [],
    }


def _regression(prior: RegressionPrior, model: Regression | None = None) -> Json:
    writer = Writer(prior, model or prior.model)
    return present(
        regression=writer.model_entry(),
        factor=_factor(prior.factor),
        **writer.belief(),
        terms=writer.terms(),
        dropped=sum(table.n_dropped for table in prior.data),
        data=writer.data(),
    )


def _hierarchy(prior: Any) -> Json:
    if prior.effect_belief is not None:
        raise InputError(
            f"The belief is the function {function_name(prior.effect_belief.function)} of (frame, "
            "effect), and a saved file holds no code. State it for a group whose effect is zero."
        )
    effects = {label: write_prior(each, Settings()) for label, each in prior.second.items()}
    return _regression(prior.first, prior.model) | present(
        effects=effects or None, spread=prior.spread
    )


def _mixture(prior: MixturePrior) -> Json:
    saved = _stated(prior.base)
    if prior.c_distribution is not None:
        saved["c"] = write_distribution(prior.c_distribution, "The distribution of c")
    if prior.vague is not None and prior.is_vague_given:
        vague = _stated(prior.vague)
        saved["vague"] = {key: each for key, each in vague.items() if key not in (*_ROWS, "terms")}
    return saved | present(robust=None if prior.vague is None else prior.vague_weight)


_WRITERS: dict[str, Callable[[Any], Json]] = {
    "CategoricalPrior": _categorical,
    "FinitePrior": _finite,
    "HierarchyPrior": _hierarchy,
    "MixturePrior": _mixture,
    "NormalVectorPrior": _normal_vector,
    "RegressionPrior": _regression,
    "SamplePrior": _sample,
}
