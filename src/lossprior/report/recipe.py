"""The Python that states a prior again. Rows and functions appear as names, not as values."""

import keyword
import re
from typing import Any

from lossprior.export.saving.entry import Json
from lossprior.export.saving.writing import write_prior
from lossprior.priors.one_sample import SamplePrior
from lossprior.report.subject import Subject, attempt

_USUAL = {"information": "independent", "gamma": 0.5}


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_value(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return value if isinstance(value, _Code) or value in ("inf", "-inf") else repr(value)


class _Code(str):
    """Text that is Python already."""


def _call(function: str, /, *arguments: Any, **keywords: Any) -> _Code:
    parts = list(map(_value, arguments))
    for key, each in keywords.items():
        is_name = key.isidentifier() and not keyword.iskeyword(key)
        parts.append(f"{key}={_value(each)}" if is_name else f"**{_value({key: each})}")
    return _Code(f"{function}({', '.join(parts)})")


def _only(saved: Json, *keys: str) -> Json:
    return {key: saved[key] for key in keys if saved.get(key, False) is not False}


def _family(saved: Json) -> Any:
    family = saved["name"]
    if "log_density" in saved:
        given = (saved[key] for key in ("log_density", "parameters", "support"))
        family = _call("lp.Family", family, *given, **_only(saved, "location", "cdf", "discrete"))
    settings = saved.get("ranges", {}) | saved.get("fixed", {})
    settings |= _only(saved, "categories", "dimension")
    return _call("lp.family", family, **settings) if settings else family


def _distribution(saved: Json, role: str) -> Any:
    shape = {"complete": False} if "complete" in saved else {}
    limits = _only(saved, "support", "discrete") | shape
    match saved["kind"]:
        case "quantiles":
            pairs = dict(zip(saved["probabilities"], saved["values"], strict=True))
            return _call("lp.from_quantiles", pairs, **limits)
        case "moments":
            return _call("lp.from_moments", **_only(saved, "mean", "sd"), **limits)
        case "histogram":
            return _call("lp.from_histogram", saved["edges"], saved["counts"], **shape)
        case "pool":
            parts = [_distribution(each, f"{role}_{i}") for i, each in enumerate(saved["beliefs"])]
            return _call("lp.pool", parts, saved["weights"])
        case "categories":
            return dict(zip(saved["labels"], saved["chances"], strict=True))
        case "member":
            return _call(
                _call("lp.family", _family(saved["family"])) + ".at", **saved["parameters"]
            )
        case "scipy":
            return _call(f"stats.{saved['name']}", **saved["arguments"])
        case "score_prior":
            return _call("lp.score_prior", **{k: v for k, v in saved.items() if k != "kind"})
    return _Code(role)


def _model(saved: Json) -> Any:
    if "family" in saved:
        return _family(saved["family"])
    given = saved["regression"]
    settings = _only(given, "link", "parameter", "offset", "trials", "se", "predictors")
    settings |= {"success": given["success"]} if "success" in given else {}
    settings |= {"design": _Code("design")} if "design" in given else {}
    return _call("lp.Regression", given.get("formula"), _family(given["family"]), **settings)


def _prior(saved: Json, model: Any, is_named: bool = False) -> _Code | None:
    factor = dict(saved["factor"])
    kind, keywords = factor.pop("kind"), {}
    if "belief" in saved:
        c = saved["c"]
        keywords["belief"] = (
            _Code("belief") if is_named else _distribution(saved["belief"], "effect_belief")
        )
        keywords["c"] = _distribution(c, "worths") if isinstance(c, dict) else c
    keywords |= {"where": _Code("where")} if "where" in saved else {}
    if effects := saved.get("effects"):
        each = {label: _prior(one, _model(one)) for label, one in effects.items()}
        keywords["effects"] = {k: one or _Code("second_level") for k, one in each.items()}
    keywords |= _only(saved, "spread")
    stated = {k: _distribution(v, "stated") for k, v in factor.get("distributions", {}).items()}
    is_partial = kind == "stated" and "joint" not in factor and (keywords or "default" in factor)
    if kind == "information" or is_partial:
        rule = factor.get("default", {}) if is_partial else factor
        changed = {key: rule[key] for key in _USUAL if rule.get(key, _USUAL[key]) != _USUAL[key]}
        changed |= {"information": None} if rule.get("information") == "none" else {}
        return _call(
            "lp.loss_matching",
            model,
            **keywords,
            **changed,
            **_only({"priors": stated or False}, "priors"),
        )
    if keywords or kind == "finite":
        return None
    if kind == "stated":
        joint = {"joint": _distribution(factor["joint"], "joint")} if "joint" in factor else {}
        return _call("lp.prior", model, stated, **joint)
    if kind == "maximum_entropy":
        pairs = zip(factor.pop("expressions"), factor.pop("expectations"), strict=True)
        factor["constraints"] = dict(pairs)
    return _call(f"lp.{kind}", model, **factor)


def _update(subject: Subject) -> str:
    core, prior = subject.core, subject.prior
    every = [table.records for table in core.data] if core.is_regression else []
    every += [core.records] if isinstance(core, SamplePrior) and not core.is_summarised else []
    is_used = {
        "censored": any(not each.is_exact.all() for each in every),
        "truncated": any(each.truncation is not None for each in every),
        "weights": any((each.weights != 1).any() for each in every),
    }
    keywords: Json = {role: _Code(role) for role in is_used if is_used[role]}
    if prior.internals.settings.sandwich or prior.learning_rate != 1:
        keywords["learning_rate"] = (
            "sandwich" if prior.internals.settings.sandwich else prior.learning_rate
        )
    keywords |= _only({"method": prior.internals.settings.method or False}, "method")
    return _call(".update", _Code("data"), **keywords)


def recipe(subject: Subject, file_name: str) -> str:
    """Return a short program that writes the same report."""
    before = subject.before.prior
    stated = before.internals
    saved, _ = attempt(lambda: write_prior(stated.construction, stated.settings))
    if saved and (call := _prior(saved, _Code("model"), is_named=True)):
        vague = (
            [_prior(saved["vague"], _Code("model")) or _Code("vague")] if "vague" in saved else []
        )
        wary = _call(".robust", saved["robust"], *vague) if "robust" in saved else ""
        lines = [f"model = {_value(_model(saved))}", f"prior = {call}{wary}"]
        if "belief" in saved and (belief := _value(_distribution(saved["belief"], ""))):
            lines.insert(1, f"belief = {belief}")
    else:
        lines = ["prior = ...  # As it was stated; see the table at the top."]
    lines.append("prior" + _update(subject) * bool(subject.prior.n) + _call(".report", file_name))
    text = "\n".join(lines)
    imports = ["from math import inf"] * bool(re.search(r"\binf\b", text))
    imports += ["from scipy import stats"] * ("stats." in text)
    return "\n".join([*imports, "import lossprior as lp", "", text])
