"""The Python that states a prior or a design again, with its rows, and runs as it stands."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from math import inf, sqrt
from typing import Any

import numpy as np

from lossprior.errors import InputError
from lossprior.export.saving.document import FORMAT, VERSION
from lossprior.export.saving.entry import Json, present
from lossprior.export.saving.origin import origin_of
from lossprior.export.saving.rows import update_keywords, write_frame
from lossprior.export.saving.writing import write_prior
from lossprior.models.regression.frames import as_frame
from lossprior.report.source import Code, UnsaidError, call, function, value

MOST_VALUES = 20_000
_USUAL = {"information": "independent", "gamma": 0.5}
_IMPORTS = {
    r"\bjson\.dumps": "import json",
    r"\binf\b": "from math import inf",
    r"\bPath\(": "from pathlib import Path",
    r"\bnp\.": "import numpy as np",
    r"\bpd\.": "import pandas as pd",
    r"\bstats\.": "from scipy import stats",
}


def _only(saved: Json, *keys: str) -> Json:
    return {key: saved[key] for key in keys if saved.get(key, False) is not False}


def _numbers(saved: Any) -> Any:
    """Return saved numbers with their infinities, which a file holds as text."""
    if isinstance(saved, dict):
        return {key: _numbers(each) for key, each in saved.items()}
    if isinstance(saved, list | tuple):
        return list(map(_numbers, saved))
    return float(saved) if saved in ("inf", "-inf") else saved


def _family(saved: Json) -> Any:
    family, saved = saved["name"], _numbers(saved)
    if "composite" in saved:
        parts = {label: _family(each) for label, each in saved["parts"].items()}
        family = call(f"lp.{saved['composite']}", parts.get("", parts))
    elif "cuts" in saved:
        family = call(
            "lp.piecewise_exponential", *[saved["cuts"]] * isinstance(saved["cuts"], list)
        )
    elif "log_density" in saved:
        given = (saved[key] for key in ("log_density", "parameters", "support"))
        family = call("lp.Family", family, *given, **_only(saved, "location", "cdf", "discrete"))
    settings = saved.get("ranges", {}) | saved.get("fixed", {})
    settings |= _only(saved, "categories", "dimension")
    return call("lp.family", family, **settings) if settings else family


def _frame(saved: Json) -> Any:
    def column(each: Json) -> Any:
        values, levels = each["values"], each.get("levels")
        is_text = all(isinstance(level, str) for level in levels or ())
        is_plain = levels is None or (is_text and levels == sorted(set(values)))
        return values if is_plain else call("pd.Categorical", values, levels)

    if "matrix" not in saved:
        return {name: column(each) for name, each in saved["columns"].items()}
    if "names" in saved:
        return call("pd.DataFrame", saved["matrix"], columns=list(saved["names"]))
    return call("np.array", saved["matrix"])


def _design(saved: Json) -> Any:
    if set(saved) != {"rows"}:
        raise UnsaidError
    return _frame(saved["rows"])


def rows(given: Any) -> Any:
    """Return the source of a user's rows."""
    is_table = hasattr(given, "keys") or hasattr(given, "columns")
    return _frame(write_frame(as_frame(given) if is_table else np.asarray(given, float), None))


def _model(saved: Json) -> Any:
    if "family" in saved:
        return _family(saved["family"])
    given = saved["regression"]
    settings = {k: v for k, v in given.items() if k not in ("formula", "family", "design")}
    settings |= {"design": _design(given["design"])} if "design" in given else {}
    return call("lp.Regression", given.get("formula"), _family(given["family"]), **settings)


def _reading(records: Any, is_count: bool, is_flagged: bool) -> Json:
    """Return `update`'s keywords for some rows' weights, truncation and, if asked, censoring."""
    given = update_keywords(records.weights, records.truncation, is_count)
    ends = given["truncated"]
    return present(
        censored=(1 * ~records.is_exact).tolist() if is_flagged else None,
        truncated=ends and tuple(e.tolist() if (e != e[0]).any() else e[0] for e in ends),
        weights=records.weights.tolist() if (records.weights != 1).any() else None,
    )


def _sample(core: Any, name: str | None) -> tuple[Any, Json]:
    records, family = core.records, core.model
    if core.is_summarised and records.is_exact.all() and records.truncation is None:
        n, mean = records.total, np.average(records.low, weights=records.weights)
        squares = records.weights @ (records.low - mean) ** 2
        given = {"total": n * mean} if family.discrete else {"mean": mean}
        given |= {"sd": sqrt(squares / (n - 1))} if squares and family.support.low == -inf else {}
        return call("lp.summarised", n, **{k: float(f"{v:.14g}") for k, v in given.items()}), {}
    is_simple = (records.is_exact | (records.high == inf)).all()
    if core.is_summarised or (family.discrete and not records.is_exact.all()):
        raise UnsaidError
    keywords = _reading(records, family.discrete, is_simple and not records.is_exact.all())
    if records.causes is not None:
        labels = [*family.declaration.by_cause, None]
        keywords["cause"] = [labels[int(each)] for each in records.causes]
    if not is_simple:
        ends = {"low": records.low.tolist(), "high": records.high.tolist()}
        return ends, {"column": ("low", "high")} | keywords
    return {name: records.low.tolist()} if name else records.low.tolist(), keywords


def _table(core: Any, table: Any, saved: Json) -> tuple[Any, Json]:
    model, records = core.model, table.records
    data, is_count = _frame(saved["rows"]), model.family.discrete
    if (labels := table.labels) is not None:
        if not (model.formula and (name := model.left.values[0].column) and not model.left.roles):
            raise UnsaidError
        values = [labels.values[int(each)] for each in records.low]
        listed = call("pd.Categorical", values, list(labels.values)) if labels.is_listed else values
        return data | {name: listed}, _reading(records, True, False)
    if table.is_plain and (model.formula or model.success is None):
        data = data if model.formula else (data, records.low.tolist())
        return data, _reading(records, is_count, not records.is_exact.all())
    left = model.left if model.formula else None  # It may spell the censoring itself.
    if not (left and (left.roles or model.ends) and set(left.variables) <= set(table.frame)):
        raise UnsaidError
    keywords = _reading(records, is_count, False)
    spelt = {"weights": "weights" in left.roles, "truncated": "entry" in left.roles}
    try:
        data |= _frame(write_frame(table.frame, left.variables))
    except InputError:  # An interval has an open end.
        raise UnsaidError from None
    if not (model.ends or records.is_exact.all() or {"event", "censored", "seen"} & {*left.roles}):
        raise UnsaidError
    return data, {key: each for key, each in keywords.items() if not spelt[key]}


def _size(construction: Any) -> int:
    core = construction.core
    tables = getattr(core, "data", ())
    own = len(getattr(core, "records", ())) + np.size(getattr(core, "rows", ()))
    return int(own + sum(len(each.records) * (len(core.encoding.variables) + 1) for each in tables))


class Program:
    """Lines of Python. `lacking` says what the reader must supply, if anything."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.lacking: list[str] = []

    def let(self, name: str, source: Any) -> Code:
        """Add an assignment to a name that is not yet taken, and return that name."""
        count = sum(bool(re.match(rf"{name}(_\d+)? = ", line)) for line in self.lines)
        name += f"_{count + 1}" * bool(count)
        self.lines.append(f"{name} = {value(source)}")
        return Code(name)

    def _distribution(self, stated: Any, saved: Json) -> Any:
        shape = {"complete": False} if "complete" in saved else {}
        limits = _numbers(_only(saved, "support", "discrete")) | shape
        match saved["kind"]:
            case "quantiles":
                pairs = dict(zip(saved["probabilities"], saved["values"], strict=True))
                return call("lp.from_quantiles", pairs, **limits) if limits else pairs
            case "moments":
                return call("lp.from_moments", **_only(saved, "mean", "sd"), **limits)
            case "histogram":
                return call("lp.from_histogram", saved["edges"], saved["counts"], **shape)
            case "pool":
                parts = [self._distribution(None, each) for each in saved["beliefs"]]
                return call("lp.pool", parts, saved["weights"])
            case "categories" if "labels" in saved:
                return dict(zip(saved["labels"], saved["chances"], strict=True))
            case "member":
                family = call("lp.family", _family(saved["family"]))
                return call(f"{family}.at", **saved["parameters"])
            case "scipy":
                return call(f"stats.{saved['name']}", **_numbers(saved["arguments"]))
            case "score_prior":
                return call(
                    "lp.score_prior", **_numbers({k: saved[k] for k in saved if k != "kind"})
                )
            case "by_row" if "distribution" in saved:
                return Code(f"lambda rows: {self._distribution(None, saved['distribution'])}")
            case "own":
                self.lacking.append("own_belief stands for the function that gave the belief.")
                return Code("own_belief")
        if (origin := origin_of(getattr(stated, "source", stated))) is None:
            raise UnsaidError
        return self.asked(self.prior(origin.construction, origin.settings, "earlier"), origin)

    def asked(self, prior: str, origin: Any) -> Code:
        """Return the call that gives a marginal, a predictive or a new group."""
        at = origin.at if isinstance(origin.at, int | float | None) else rows(origin.at)
        keywords = present(at=at, scale=None if origin.scale == "response" else origin.scale)
        return call(f"{prior}.{origin.method}", *filter(None, [origin.name]), **keywords)

    def _stated(self, whole: Any, saved: Json, model: Any) -> Code:
        """Return the call that gives the prior before any data."""
        factor, whole = dict(saved["factor"]), whole.informative
        kind, keywords = factor.pop("kind"), dict[str, Any]()
        if "belief" in saved:
            c, belief, family = (
                saved["c"],
                saved["belief"],
                getattr(whole.model, "family", whole.model),
            )
            if "support" in belief and [*_numbers(belief["support"]), belief["discrete"]] == [
                family.support.low,
                family.support.high,
                family.discrete,
            ]:
                belief = {k: v for k, v in belief.items() if k not in ("support", "discrete")}
            keywords["belief"] = self.let("belief", self._distribution(None, belief))
            keywords["c"] = self._distribution(None, c) if isinstance(c, dict) else c
        keywords |= {"where": _design(saved["where"])} if "where" in saved else {}
        if effects := saved.get("effects"):
            keywords["effects"] = {
                label: self._updated(whole.second[label], None, each, "effect", "effect")
                for label, each in effects.items()
            }
        keywords |= _only(saved, "spread")
        given = getattr(getattr(whole.core, "factor", None), "distributions", {})
        stated = {
            k: self._distribution(given[k], v) for k, v in factor.get("distributions", {}).items()
        }
        is_partial = (
            kind == "stated" and "joint" not in factor and (keywords or "default" in factor)
        )
        if kind == "information" or is_partial:
            rule = factor.get("default", {}) if is_partial else factor
            changed = {k: rule[k] for k in _USUAL if rule.get(k, _USUAL[k]) != _USUAL[k]}
            changed |= {"information": None} if rule.get("information") == "none" else {}
            priors = present(priors=stated or None)
            return call("lp.loss_matching", model, **keywords, **changed, **priors)
        if keywords or kind == "finite":
            raise UnsaidError
        if kind == "stated":
            joint = factor.get("joint") and self._distribution(None, factor["joint"])
            return call("lp.prior", model, stated, **present(joint=joint))
        if kind == "maximum_entropy":
            pairs = zip(factor.pop("expressions"), factor.pop("expectations"), strict=True)
            factor["constraints"] = dict(pairs)
        return call(f"lp.{kind}", model, **factor)

    def _updated(self, whole: Any, settings: Any, saved: Json, before: str, after: str) -> Code:
        model = _model(saved)
        model = self.let("model", model) if isinstance(model, Code) else model
        stated, core, batches = self._stated(whole, saved, model), whole.core, saved.get("data", [])
        if "robust" in saved:
            vague = [self._stated(whole.vague, saved["vague"], model)] if "vague" in saved else []
            stated = call(f"{stated}.robust", round(saved["robust"], 14), *vague)
        found = self.let(before, stated)
        for k, batch in enumerate(batches):
            if core.is_regression:
                data, keywords = _table(core, core.data[k], batch)
            elif "labels" in batch:
                data, keywords = batch["labels"], {"weights": batch["counts"]}
            elif "matrix" in batch:
                data, keywords = _frame(batch), _only(batch, "weights")
            else:
                data, keywords = _sample(core, settings and settings.outcome)
            rate = "sandwich" if "sandwich" in saved else saved.get("learning_rate")
            keywords |= present(learning_rate=rate, method=saved.get("method"))
            found = call(f"{found}.update", self.let("data", data), **keywords)
        return self.let(after, found) if batches else found

    def prior(self, whole: Any, settings: Any, name: str | None = None) -> Code:
        """Add the lines that make a prior and update it, and return its name."""
        before, after = name or "prior", name or "posterior"
        file = f"{after}-{len(self.lines)}".removesuffix("-0") + ".lossprior.json"
        if _size(whole) > MOST_VALUES:
            self.lacking.append(
                f"The rows are too many to list: {after}.save({file!r}) keeps them."
            )
            return self.let(after, call("lp.load", file))
        try:
            saved = write_prior(whole, settings)
        except InputError:
            try:
                saved = write_prior(whole.with_prior_sample_size(0), settings)
                saved |= {"belief": {"kind": "own"}, "c": whole.prior_sample_size}
            except InputError:
                self.lacking.append(f"{after} stands for your own, which holds code of yours.")
                return Code(after)
        count = len(self.lines)
        with suppress(UnsaidError):
            return self._updated(whole, settings, saved, before, after)
        del self.lines[count:]  # No short call gives it, so the program holds the saved file.
        document = self.let("saved", {"format": FORMAT, "version": VERSION, "prior": saved})
        self.lines.append(f"Path({file!r}).write_text(json.dumps({document}))")
        return self.let(after, call("lp.load", file))

    def function(self, given: Callable[..., Any], role: str, *names: str) -> Code:
        """Return a user's function as a lambda, or else a name that stands for it."""
        try:
            return function(given, *names)
        except UnsaidError:
            return self.own(role)

    def own(self, role: str) -> Code:
        """Return a name for something that only the user's program has."""
        name = f"own_{len(self.lacking) + 1}"
        self.lacking.append(f"{name} stands for your own {role}.")
        return Code(name)

    def ending(self, subject: str, path: str, keywords: Mapping[str, Any]) -> str:
        """Return the whole text, which ends by writing the page."""
        lines: Sequence[str] = [*self.lines, call(f"{subject}.report", path, **present(**keywords))]
        text = "\n".join(lines)
        imports = [line for mark, line in _IMPORTS.items() if re.search(mark, text)]
        return "\n".join([*imports, "import lossprior as lp", "", text])
