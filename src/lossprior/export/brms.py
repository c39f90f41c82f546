"""The nearest independent standard priors as R text for brms, with how far off they are."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from lossprior.catalogue.partitions.base import partition_of
from lossprior.catalogue.traits import has_density_of
from lossprior.errors import InputError
from lossprior.export.comments import commented
from lossprior.export.r_formula import Script
from lossprior.export.r_terms import literal
from lossprior.export.standard import nearest
from lossprior.inference.solution import Posterior
from lossprior.models.hierarchy.groups import Grouping
from lossprior.models.regression.encoding import Encoding
from lossprior.models.regression.limits import rises
from lossprior.models.regression.rows import predictor_columns
from lossprior.numerics.arrays import Floats
from lossprior.priors.construction import Construction
from lossprior.priors.hierarchy.construction import HierarchyPrior
from lossprior.priors.one_sample import SamplePrior
from lossprior.priors.regression.construction import RegressionPrior
from lossprior.symbolic.domains import Domain

_FEWEST_DRAWS, _MOST_DRAWS = 4_000, 40_000
_MOST_WORK = 10**8  # A regression's draws each take a pass over its rows.
_LINE, _POSITIVE = Domain(), Domain(0, np.inf)
_LEAST = {"nu": 1}  # Where brms's own lower bound is not 0.


class _Counterpart(NamedTuple):
    """A brms family, its link, the linked mean, and each of its other classes, from our values."""

    family: str
    link: str
    intercept: Callable[..., Floats]
    classes: Mapping[str, Callable[..., Floats]] = {}
    note: str = ""
    is_shifted: bool = False  # Whether its predictor is ours plus a constant.


_FAMILIES = {
    "normal": _Counterpart("gaussian", "identity", lambda m, _: m, {"sigma": lambda _, sd: sd}),
    "normal_precision": _Counterpart(
        "gaussian", "identity", lambda m, _: m, {"sigma": lambda _, precision: precision**-0.5}
    ),
    "lognormal": _Counterpart("lognormal", "identity", lambda m, _: m, {"sigma": lambda _, s: s}),
    "student_t": _Counterpart(
        "student",
        "identity",
        lambda df, loc, scale: loc,
        {"sigma": lambda df, loc, scale: scale, "nu": lambda df, loc, scale: df},
    ),
    "exponential": _Counterpart("exponential", "log", lambda rate: -np.log(rate)),
    "gamma": _Counterpart("Gamma", "log", lambda a, r: np.log(a / r), {"shape": lambda a, _: a}),
    "weibull": _Counterpart(
        "weibull",
        "log",
        lambda shape, scale: np.log(scale) + special.gammaln(1 + 1 / shape),
        {"shape": lambda shape, _: shape},
        "brms models the Weibull's mean, not its scale, and the intercept here allows for that.",
        is_shifted=True,
    ),
    "inverse_gaussian": _Counterpart(
        "inverse.gaussian", "log", lambda m, _: np.log(m), {"shape": lambda _, shape: shape}
    ),
    "beta": _Counterpart("Beta", "logit", lambda a, b: np.log(a / b), {"phi": np.add}),
    "bernoulli": _Counterpart("bernoulli", "logit", special.logit),
    "binomial": _Counterpart("binomial", "logit", special.logit),
    "poisson": _Counterpart("poisson", "log", np.log),
    "geometric": _Counterpart(
        "geometric", "log", lambda p: -special.logit(p), note="brms counts failures: model y - 1."
    ),
    "negative_binomial": _Counterpart(
        "negbinomial", "log", lambda m, _: np.log(m), {"shape": lambda _, size: size}
    ),
}


class _Slot(NamedTuple):
    """One prior in brms: its arguments to set_prior, and draws of what it is about."""

    arguments: dict[str, str]
    draws: Floats
    domain: Domain = _LINE


class _Model(NamedTuple):
    family: str
    slots: list[_Slot]
    advice: str
    lines: tuple[str, ...] = ()


def _counterpart(family: Any) -> _Counterpart | None:
    return _FAMILIES.get(family.name) if family.is_built_in else None


def _in_order(family: Any, values: Mapping[str, Any]) -> list[Floats]:
    known = {**family.fixed, **values}
    return list(np.broadcast_arrays(*(known[name] for name in family.declaration.parameters)))


def _classes(found: _Counterpart, values: list[Floats]) -> list[_Slot]:
    return [_Slot({"class": name}, of(*values), _POSITIVE) for name, of in found.classes.items()]


def _one_sample(family: Any, draws: dict[str, Floats]) -> _Model | None:
    if (found := _counterpart(family)) is None:
        return None
    values = _in_order(family, draws)
    slots = [_Slot({"class": "Intercept"}, found.intercept(*values)), *_classes(found, values)]
    outcome = f"y | trials({family.fixed['trials']:.0f})" if "trials" in family.fixed else "y"
    advice = f"Use: brm({outcome} ~ 1, data, family = family, prior = priors). {found.note}"
    return _Model(f'{found.family}(link = "{found.link}")', slots, advice)


def _regression(
    prior: RegressionPrior, draws: dict[str, Floats], groupings: tuple[Grouping, ...] = ()
) -> _Model | None:
    response, family, size = (
        prior.response,
        prior.response.family,
        len(prior.names) - len(prior.response.names),
    )
    if partition_of(prior.model):
        raise InputError(f"to_brms does not take the {family.name} family. Use to_arviz.")
    if response.further:
        raise InputError(
            f"to_brms does not take a predictor for {', '.join(response.further)}. Use to_stan, or "
            "export the draws with to_arviz."
        )
    found, coefficients = _counterpart(family), {name: draws[name] for name in prior.names[:size]}
    if found is None or not (response.is_usual and rises(response)):
        return None
    own = map(Domain.coordinate, response.domains, (draws[name] for name in prior.names[size:]))
    u = response.coordinates(0.0, *own, *[1.0] * len(response.constants))
    values = _in_order(family, dict(zip(family.names, family.values(u), strict=False)))
    if found.is_shifted:
        if "Intercept" not in coefficients:
            return None
        coefficients["Intercept"] = coefficients["Intercept"] + found.intercept(*values)
    script, encoding = _script(prior, groupings)
    side = script.side(encoding)
    zeros = [np.zeros_like(draws[prior.names[0]])] * len(side.spare)
    pairs = zip([*side.names, *side.spare], [*coefficients.values(), *zeros], strict=True)
    slots = [_Slot({"class": "b", "coef": name}, x) for name, x in pairs]
    slots += _classes(found, values) if prior.model.se is None else []
    right = side.text + script.offset()
    for grouping in groupings:
        group, names = ":".join(map(script.column, grouping.columns)), []
        for term, learnt in zip(grouping.terms, grouping.encodings or (), strict=False):
            effects = script.side(learnt, may_have_spare=False)
            right += f" + ({effects.text} {'|' if term.is_correlated else '||'} {group})"
            names += effects.names
        for name, label in zip(names, grouping.labels, strict=True):
            arguments = {"class": "sd", "group": group, "coef": name}
            slots.append(_Slot(arguments, draws[f"{label}_sd"], _POSITIVE))
    formula = f"formula <- bf({script.outcome()} ~ {right}, center = FALSE)"
    advice = (
        "Use: brm(formula, prepare(data), family = family, prior = priors). prepare gives the "
        "columns the levels, centres and knots that these priors assume. Without center = FALSE "
        "the intercept would mean something else. Centred predictors lose less correlation. "
        f"{found.note}"
    )
    lines = (formula, *script.prepare())
    return _Model(f'{found.family}(link = "{response.link}")', slots, advice, lines)


def _script(prior: RegressionPrior, groupings: tuple[Grouping, ...]) -> tuple[Script, Encoding]:
    model, encoding = prior.model, prior.encoding
    assert encoding is not None
    if model.formula is None:  # The user's data then have the columns y, x0, x1, ...
        model = replace(model, formula=f"y ~ 0 + {' + '.join(encoding.names)}", design=None)
        encoding = Encoding(model.formula or "", ())
    earlier = prior.prior_belief.tables if prior.prior_belief else ()
    tables = (*prior.data, *earlier, *filter(None, [model.design]))
    known = {name: None for each in tables for name in getattr(each.frame, "columns", ())}
    columns = [*model.left.variables, *predictor_columns(model, encoding.dot, known)]
    own = [each for grouping in groupings for each in grouping.encodings or ()]
    return Script(model, [encoding, *own], columns), encoding


def _hierarchy(prior: HierarchyPrior, draws: dict[str, Floats]) -> _Model:
    margins = [margin for own in prior.margins.values() for margin in own]
    is_usual = all(each.is_normal and has_density_of(each.family, "normal") for each in margins)
    shape = np.shape(next(iter(draws.values())))
    fixed = {f"{m.label}_sd": np.full(shape, m.family.fixed.get("sd", np.nan)) for m in margins}
    # Before any rows, an effect can only be taken for a number.
    groupings = tuple(
        each
        if each.encodings
        else replace(each, encodings=tuple(Encoding(t.effects, ()) for t in each.terms))
        for each in prior.groupings
    )
    is_usual = is_usual and prior.first.encoding is not None
    model = _regression(prior.first, fixed | draws, groupings) if is_usual else None
    if model is None:
        raise InputError(
            "brms has no model like this hierarchy: it needs normal effects, and a response "
            f"family of its own, but this is {prior.facts()['model']} with "
            f"{', '.join(each.family.name for each in margins)} effects. Use to_stan."
        )
    note = " Correlations of effects keep the uniform lkj(1), whatever the data have said of them."
    has_pairs = any(each.pairs for each in prior.groupings)
    return model._replace(advice=model.advice + note * has_pairs)


def _non_linear(prior: Construction, draws: dict[str, Floats]) -> _Model:
    """Return the parameters as they are, for a model that brms has no family for."""
    domains = prior.domains if isinstance(prior, RegressionPrior) else prior.model.domains
    slots, taken = [], set[str]()
    for place, name in enumerate(prior.names):
        word = re.sub(r"[^A-Za-z0-9]", "", name)
        word = word if word[:1].isalpha() else f"b{word}"
        while word in taken:
            word += "x"
        taken.add(word)
        slots.append(_Slot({"nlpar": word}, draws[name], domains[place]))
    advice = (
        "brms has no family with these parameters. They are given as non-linear parameters, for "
        "bf(..., nl = TRUE) with a custom_family."
    )
    return _Model("", slots, advice)


def _model(prior: Any, draws: dict[str, Floats]) -> _Model:
    if isinstance(prior, HierarchyPrior):
        return _hierarchy(prior, draws)
    is_regression = isinstance(prior, RegressionPrior)
    found = _regression(prior, draws) if is_regression else _one_sample(prior.model, draws)
    return found or _non_linear(prior, draws)


def _bounds(prior: Any, draws: dict[str, Floats], slots: list[_Slot]) -> list[tuple[float, float]]:
    """Return the range of what each prior is about, from the corners of the parameters' own."""
    core = prior.core
    if isinstance(core, RegressionPrior):
        domains, limits = core.domains, getattr(core.factor, "limits", {})
    else:
        domains, limits = core.model.domains, core.limits
    ranges = {n: limits.get(n, (d.low, d.high)) for n, d in zip(core.names, domains, strict=True)}
    own = list(ranges)[-4:]  # A family has no more parameters, and a coefficient takes no bounds.
    corners = dict(zip(own, np.array(list(product(*map(ranges.get, own)))).T, strict=True))  # type: ignore[arg-type]
    rest = {name: np.resize(ranges.get(name, (0, np.inf)), 2 ** len(own)) for name in draws}
    found = []
    for slot, ends in zip(slots, _model(prior, rest | corners).slots, strict=True):
        low, high = np.fmin.reduce(ends.draws), np.fmax.reduce(ends.draws)
        is_free = "coef" in slot.arguments  # brms bounds a whole class, or nothing.
        found.append(
            (
                low if low <= slot.draws.min() and not is_free else slot.domain.low,
                high if high >= slot.draws.max() and not is_free else slot.domain.high,
            )
        )
    return found


def _dependence(slots: list[_Slot], labels: list[str]) -> str:
    varying = [j for j, slot in enumerate(slots) if slot.draws.min() != slot.draws.max()]
    if len(varying) < 2:
        return "With one free parameter, no correlation is lost."
    scores = special.ndtri(
        stats.rankdata([slots[j].draws for j in varying], axis=1) / (len(slots[0].draws) + 1)
    )
    matrix = np.corrcoef(scores)
    i, j = np.unravel_index(np.abs(np.triu(matrix, 1)).argmax(), matrix.shape)
    widening = max(np.linalg.eigvalsh(matrix)[0], 1e-6) ** -0.5
    return (
        "These priors are independent, and the exact one is not. The strongest correlation lost "
        f"is {matrix[i, j]:.2f}, between {labels[varying[i]]} and {labels[varying[j]]}; that makes "
        f"one combination of the parameters about {widening:.3g} times too wide. Dependence of "
        "other kinds, such as a mean's spread on a scale, is lost too."
    )


@np.errstate(all="ignore")
def text(prior: Construction, solution: Posterior) -> str:
    """Return R code that defines `priors` and, if brms has them, `family` and `formula`."""
    facts, prior = prior.facts(), prior.informative
    if not isinstance(prior, SamplePrior | RegressionPrior | HierarchyPrior):
        raise InputError(
            f"brms has no prior near this one ({'; '.join(list(facts.values())[:2])}), "
            "whose parameters lie on a finite set, a simplex or a covariance matrix. Use to_stan."
        )
    n_rows = 1 if isinstance(prior, SamplePrior) else prior.n + 1
    count = int(np.clip(round(_MOST_WORK / n_rows, -3), _FEWEST_DRAWS, _MOST_DRAWS))
    draws = solution.sample(count, np.random.default_rng(0))
    family, slots, advice, definitions = _model(prior, draws)
    bounds = _bounds(prior, draws, slots)

    labels = [" ".join(slot.arguments.values()).removeprefix("b ") for slot in slots]
    fits, calls = [], []
    for slot, label, ends in zip(slots, labels, bounds, strict=True):
        fits.append(fit := nearest(slot.draws, slot.domain, label, ends))
        arguments = [literal(fit.text), *(f"{k} = {literal(v)}" for k, v in slot.arguments.items())]
        usual = (
            -np.inf if "nlpar" in slot.arguments else _LEAST.get(label, slot.domain.low),
            np.inf,
        )
        for side, end, default in zip(("lb", "ub"), ends, usual, strict=True):
            if end != default and not fit.text.startswith("constant"):
                arguments.append(f"{side} = {literal(float(f'{end:.12g}') + 0)}")
        calls.append(f"  set_prior({', '.join(arguments)})")
    gaps = ", ".join(f"{label} {fit.gap:.3f}" for label, fit in zip(labels, fits, strict=True))
    heading = [
        "The nearest standard priors to one from lossprior: an approximation. to_stan is exact.",
        *(f"{label}: {fact}" for label, fact in facts.items()),
        f"Distance from the exact prior, as the largest gap between the two cdfs: {gaps}. "
        f"These come from {count:,} draws, so a gap under {2 / count**0.5:.2f} may be noise.",
        _dependence(slots, labels),
        advice,
    ]
    lines = [*commented("#", heading), "library(brms)", *[f"family <- {family}"] * bool(family)]
    return "\n".join([*lines, *definitions, "priors <- c(", ",\n".join(calls), ")", ""])
