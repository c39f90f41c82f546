"""One self-contained HTML page about a prior."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from functools import partial
from hashlib import sha256
from importlib.resources import files
from math import isfinite
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, StrictUndefined

from lossprior.beliefs.convert import as_stated
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.priors.finite import FinitePrior
from lossprior.priors.one_sample import SamplePrior
from lossprior.report.digits import figure
from lossprior.report.display import describe_distribution, share_in_words, summarise
from lossprior.report.figures import data_panel, parameter_panels
from lossprior.report.markup import mathml, svg
from lossprior.report.shown import SAMPLED_DESIGN, has_sampled_design
from lossprior.report.slider import slider_panels, stops
from lossprior.report.subject import Stage, Subject, attempt

_USUAL_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
_MOST_LINES = 30
_MEASURES = {
    "error": "estimated relative error",
    "ess": "effective number of draws",
    "n_draws": "draws",
    "nodes": "quadrature nodes",
    "pareto_k": "Pareto k of the weights (under 0.7 is reliable)",
    "largest_weight": "Largest weight over the mean (under 8 is reliable, whatever k is)",
    "r_hat": "R-hat (near 1 when the chains agree)",
    "df": "degrees of freedom",
}
_SYMBOLS = {
    r"(\theta)": "θ stands for the parameters",
    r"\pi(\theta)": "π(θ) is the prior that the top of this page describes",
    r"\pi_c": "π_c is that prior at a given c",
    r"\pi_v": "π_v is its vague part",
    r"\phi": "φ stands for the parameters of the group effects",
    "J(": "J comes from the Fisher information",
    "E{": "E is an expectation under the belief, of which X is a draw",
    "E_": "E is an expectation under the belief, and f is the model's density",
    "E[": "E is an expectation under the belief",
    "w_j": "w is each candidate's weight",
}


class Table(NamedTuple):
    """Headings and cells as text, and the lines that belong under them."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    marked: int | None = None


class Checks(NamedTuple):
    """What the analyses found, each with the reason if there is no result."""

    conflict: tuple[float | None, str]
    ranking: tuple[Any, str]
    own_model: str


def _figures(values: Sequence[float]) -> list[str]:
    """Return numbers whose second and third are an interval's ends, to the digits that it needs."""
    return [figure(value, values[2] - values[1]) for value in values]


def _summary(stage: Stage) -> Table:
    prior = stage.prior
    found, reason = (
        (None, stage.reason) if stage.reason else attempt(lambda: summarise(prior.internals))
    )
    if found is None:
        return Table((), (), [reason])
    rows = [[name, *_figures(list(row.values()))] for name, row in found.rows.items()]
    is_sampled = stage.label == "prior" and has_sampled_design(stage.subject.prior.internals)
    notes = [*found.notes, *[SAMPLED_DESIGN] * is_sampled]
    return Table(["parameter", "median", "2.5%", "97.5%", "mean", "sd", "mode"], rows, notes)


def _derived(quantities: Mapping[str, Univariate]) -> Table:
    rows = [
        [
            name,
            *_figures([np.asarray(v).item() for v in describe_distribution(each, 0.95).values()]),
        ]
        for name, each in quantities.items()
    ]
    return Table(["quantity", "median", "2.5%", "97.5%", "mean", "sd"], rows)


def _quantiles(subject: Subject, stages: Sequence[Stage]) -> Table:
    """Return quantiles of the next observation, at the probabilities that the belief states."""
    if not isinstance(subject.core, SamplePrior):
        return Table((), ())
    belief, stated = subject.belief, getattr(as_stated(subject.belief), "levels", ())
    levels = stated if 0 < len(stated) <= 7 else _USUAL_LEVELS
    sources = {"belief": belief} if belief is not None and not belief.is_only_a_mean else {}
    sources |= {f"{s.label} predictive": s.prior.predictive() for s in stages if not s.reason}
    rows, notes = [], []
    for label, source in sources.items():
        values, reason = attempt(partial(source.ppf, levels))
        if values is None:
            notes.append(f"The {label} has no quantiles here. {reason}")
        elif subject.core.model.discrete:
            rows.append([label, *(f"{value:.15g}" for value in values)])
        else:
            rows.append([label, *(figure(value, values[-1] - values[0]) for value in values)])
    return Table(["one observation", *(f"{100 * each:.10g}%" for each in levels)], rows, notes)


def _ranking(found: Any, own: str) -> Table:
    ranked = {name: row for name, row in found.rows.items() if not row["reason"]}
    keys = {"difference": "loss above the best", "se": "its standard error"}
    if "bayes_factor" in next(iter(ranked.values())):
        keys["bayes_factor"] = "Bayes factor against the first"
    rows = [
        [name, f"{row['parameters']:g}", *(f"{row[key]:.3g}" for key in keys)]
        for name, row in ranked.items()
    ]
    # A reader needs the cause, and not the advice that follows it.
    notes = [". ".join(note.split(". ")[:2]).removesuffix(".") + "." for note in found.notes]
    marked = list(ranked).index(own) if own in ranked else None
    return Table(["model", "parameters", *keys.values()], rows, notes, marked)


def _method(stage: Stage) -> Table:
    found, reason = (
        (None, stage.reason) if stage.reason else attempt(lambda: stage.prior.diagnostics)
    )
    if found is None:
        return Table((), (), [reason])

    def shown(value: Any) -> str:
        if isinstance(value, int | float) and isfinite(value):
            return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
        return str(value)

    # Beside draws, the error is only that of an inner integral.
    labels = _MEASURES | (
        {"error": "error of the integral within a draw"} if "ess" in found else {}
    )
    declined = found.pop("declined", {})
    rows = [[labels.get(key, key.replace("_", " ")), shown(each)] for key, each in found.items()]
    rows += [[f"not by {name}", reason] for name, reason in declined.items()]
    return Table((), rows)


def _formulas(prior: Any) -> list[str]:
    """Return the prior's density, then that of any first level or main part within it."""
    lines, core = [r"\text{density} \propto " + prior.formula(latex=True)], prior.core
    if core is not prior and not isinstance(prior.informative, FinitePrior):
        part = core.formula(latex=True)
        if r"\pi(\theta)" in lines[0] and r"\pi(\theta)" not in part:
            lines.append(rf"\pi(\theta) \propto {part}")
    return lines


def _legend(latex: str) -> str:
    """Return what the formula's symbols mean."""
    return "; ".join(text for mark, text in _SYMBOLS.items() if mark in latex)


def _slider(subject: Subject) -> Mapping[str, Any] | None:
    positions, n = stops(subject), subject.prior.n
    if not (panels := slider_panels(subject, positions)):
        return None

    def table(stage: Stage) -> Table:
        if stage.reason:
            return Table((), (), [stage.reason])
        every = stage.prior.names
        rows = [
            [name, *_figures(stage.prior.marginal(name).ppf([0.5, 0.025, 0.975]))]
            for name in (every if len(every) <= _MOST_LINES else subject.names)
        ]
        return Table(["parameter", "median", "2.5%", "97.5%"], rows)

    def share(stage: Stage) -> str:
        is_known = n and not stage.reason and stage.prior.internals.construction.holds_belief
        return share_in_words(stage.prior.prior_share) if is_known else ""

    return {
        "picture": svg(panels, "slider", "Each parameter's distribution at the chosen c"),
        "start": next(i for i, stop in enumerate(positions) if stop.is_stated),
        "stops": [
            {
                "c": f"{stop.c:.3g}" if stop.c < 1000 else f"{stop.c:,.0f}",
                "share": share(stop.stage),
                "table": table(stop.stage),
            }
            for stop in positions
        ],
    }


def page(
    subject: Subject, checks: Checks, derived: Mapping[str, Univariate], version: str, **recipe: Any
) -> str:
    """Return the page. `recipe` is a `command`, or a `program`."""
    prior, stages, before = subject.prior, subject.stages, subject.before
    construction = prior.internals.construction
    pictures, formulas = {}, _formulas(before.prior.internals.construction)
    if not before.reason or subject.has_shape(before):
        shape = parameter_panels(subject, [before])
        pictures["prior"] = svg(shape, "prior", "The prior of each parameter")
    if not before.reason or subject.belief is not None:
        implied = [data_panel(subject, [before], with_data=False)]
        pictures["implied"] = svg(implied, "implied", "The belief and the prior predictive")
    if prior.n and (not stages[-1].reason or subject.has_shape(stages[-1])):
        panels = [*parameter_panels(subject, stages), data_panel(subject, stages)]
        pictures["posterior"] = svg(panels, "posterior", "The posterior, and its fit to the data")

    folder = files(__package__) / "template"
    text, style, script = (
        (folder / n).read_text("utf-8") for n in ("page.html", "page.css", "slider.js")
    )
    template = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    ).from_string(text)
    found, why_unranked = checks.ranking
    return template.render(
        style=style,
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        version=version,
        facts=construction.facts(),
        has_data=bool(prior.n),
        has_belief=bool(construction.informative.prior_sample_size),
        is_stated=construction.holds_belief,
        is_proper=before.prior.is_proper,
        formulas=list(map(mathml, formulas)),
        legend=_legend(" ".join(formulas)),
        pictures=pictures,
        prior_summary=_summary(before),
        implied=_quantiles(subject, [before]),
        posterior_summary=_summary(stages[-1]) if prior.n else None,
        predicted=_quantiles(subject, stages[1:]) if prior.n else None,
        derived=_derived(derived),
        conflict=checks.conflict,
        slider=_slider(subject),
        ranking=Table((), (), [why_unranked])
        if found is None
        else _ranking(found, checks.own_model),
        method=_method(stages[-1]),
        **recipe,
    )
