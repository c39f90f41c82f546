"""The report on a prior or a posterior: the answer first, and the formula last."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from math import isfinite
from typing import Any

from lossprior.catalogue.family import Family
from lossprior.export.saving.origin import origin_of
from lossprior.numerics.distributions.support import BINARY
from lossprior.report import figures, markup
from lossprior.report.answer import Answer, worth
from lossprior.report.canvas import HEIGHT, TALL, Panel
from lossprior.report.check_sections import Checks, check_sections
from lossprior.report.curves import belief_points
from lossprior.report.digits import figure
from lossprior.report.display import summarise
from lossprior.report.markup import Section, notes, svg, table, tag, text
from lossprior.report.quantities import Quantity
from lossprior.report.recipe import Program, rows
from lossprior.report.shown import shown_notes
from lossprior.report.source import UnsaidError, body, call
from lossprior.report.subject import Stage, Subject, attempt

_USUAL_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
_UPPER_TAIL = re.compile(r"\.isf\(|\.ppf\(\[?0\.9")
_MEASURES = {
    "error": "estimated relative error",
    "ess": "effective number of draws",
    "n_draws": "draws",
    "nodes": "quadrature nodes",
    "pareto_k": "Pareto k of the weights",
    "largest_weight": "largest weight over the mean",
    "r_hat": "R-hat (near 1 when the chains agree)",
    "fit_error": "error of the fitted log-density",
    "n_spreads": "values of the spreads",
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


def summary(stage: Stage) -> list[str]:
    """Return the table of the parameters, with its notes."""
    subject = stage.subject
    compute = partial(summarise, stage.prior.internals, subject.view.level)
    found, reason = (None, stage.reason) if stage.reason else attempt(compute)
    if found is None:
        return [text(reason)]
    lines = [
        [name, *(figure(each, high - low) for each in (middle, low, high, *rest))]
        for name, row in found.rows.items()
        for middle, low, high, *rest in [row.values()]
    ]
    ends = (f"{100 * each:.10g}%" for each in subject.levels[::2])
    rough = shown_notes(subject.prior.internals) if stage.label == "prior" else []
    said = (line for line in found.notes if not line.startswith(("Data: ", "The prior gives")))
    return [
        table([stage.label, "median", *ends, "mean", "sd", "mode"], lines),
        notes([*said, *rough]),
    ]


def _places(subject: Subject) -> dict[str, Any]:
    """Return the rows at which a regression's belief holds, if they are few, by their values."""
    is_placed = subject.core.is_regression and not subject.core.has_no_rows
    rows = subject.covariates.with_stated([]) if is_placed else []
    return {each.label: subject.covariates.given(each.frame) for each in rows if each.is_believed}


def _quantiles(subject: Subject, stages: Sequence[Stage]) -> list[str]:
    """Return quantiles of the next observation, at the probabilities that the belief states."""
    belief, places = subject.belief, _places(subject)
    if isinstance(subject.core.model, Family):
        places = {"": None}
    elif not places or belief is None or subject.prior.internals.construction.has_groups:
        return []
    stated = () if belief is None else belief_points(belief)[1]
    levels = stated if 0 < len(stated) <= 7 else _USUAL_LEVELS
    sources = {"belief": belief} if belief is not None and not belief.is_only_a_mean else {}
    sources |= {
        f"{stage.label} predictive" + f" at {name}" * (len(places) > 1): stage.prior.predictive(row)
        for name, row in places.items()
        for stage in stages
        if not stage.reason
    }
    lines, said = [], []
    for label, source in sources.items():
        values, reason = attempt(partial(source.ppf, levels))
        if values is None:
            said.append(f"The {label} has no quantiles here. {reason}")
        elif subject.family.discrete:
            lines.append([label, *(f"{value:.15g}" for value in values)])
        else:
            lines.append([label, *(figure(value, values[-1] - values[0]) for value in values)])
    return [table([subject.outcome, *(f"{100 * e:.10g}%" for e in levels)], lines), notes(said)]


def _is_by_arm(subject: Subject) -> bool:
    """Say whether a regression compares censored times between arms, as a trial does."""
    rows = subject.covariates
    first = rows.predictors[:1]
    has_arms = first and (first[0] in rows.factors or rows.codes(first).max() == 1)
    is_stressed = rows.where is not None or rows.at is not None
    return bool(
        has_arms
        and not rows.records.is_exact.all()
        and (first[0] in rows.factors or not is_stressed)
    )


def _fit_panels(subject: Subject, asked: Iterable[Quantity], kind: str | None) -> list[Panel]:
    """Return the plot that was asked for or that suits the data, and one that is unlike it."""
    stage, family = subject.last, subject.family
    own = figures.data_panels(subject, [stage]) if subject.prior.n else []
    is_continuous = isinstance(family, Family) and not family.discrete
    has_rows = own and not (stage.reason or subject.core.is_summarised)
    has_groups = subject.prior.internals.construction.has_groups
    if kind is None and has_rows and is_continuous and not has_groups:
        is_upper = any(_UPPER_TAIL.search(body(e.fn, "f") or "") for e in asked if e.fn)
        kind = "return_level" if is_upper else "probability"
        if subject.core.is_regression and not is_upper and _is_by_arm(subject):
            kind = "survival"
    first = figures.kind_panels(subject, kind) if kind and not stage.reason else []
    drawn = {getattr(each.draw, "func", None) for each in first}
    panels = [*first, *(each for each in own if getattr(each.draw, "func", None) not in drawn)]
    return [
        each._replace(height=TALL) if first and each.height == HEIGHT else each for each in panels
    ]


def _fit(subject: Subject, panels: Sequence[Panel]) -> Section:
    # A regression's plots colour their curves differently, so each has a legend of its own.
    apart = [[each] for each in panels] if subject.core.is_regression else [panels]
    pictures = [svg(some, f"fit-{k}", "The fit to the data") for k, some in enumerate(apart)]
    tables = summary(subject.last) if subject.prior.n and not subject.last.reason else []
    return Section("posterior", "Fit", "The fit", [*pictures, *tables])


def _belief(subject: Subject) -> Section:
    prior = subject.prior
    whole, heading = prior.internals.construction, "The belief, and what the prior makes of it"
    if prior.n and not whole.holds_belief:
        panels = figures.parameter_panels(subject, [subject.last], has_joint=False)
        picture = "" if subject.last.reason else svg(panels, "parameters", "Each parameter")
        return Section("parameters", "Parameters", "The parameters", [picture])
    before, parts = subject.before, list[str]()
    if stated := whole.facts().get("belief"):
        parts += [
            text(tag("strong", stated)),
            text(
                "The belief says what one observation will look like",
                " (5%=20 would mean that 5% lie below 20)" * ("%=" in stated),
                ", and c is the number of observations that it counts for.",
                "".join(f" It holds at {each}." for each in _places(subject)),
                " The prior predictive is usually wider, since it also allows for doubt about the "
                "parameters." * (not before.reason),
            ),
        ]
    else:
        heading = "The prior"
    panels = []
    if not subject.last.reason or not before.reason or subject.has_shape(before):
        panels = figures.parameter_panels(subject, subject.stages, has_joint=not prior.n)
    is_binary = getattr(subject.family, "support", None) == BINARY  # Its chance says it all.
    has_curve = subject.belief is not None or not (before.reason or subject.core.is_regression)
    if has_curve and not is_binary:
        panels.insert(0, figures.belief_panel(subject, [before], with_data=False))
    parts += [
        svg(panels, "prior", "The belief, and each parameter"),
        *([] if is_binary else _quantiles(subject, subject.stages)),
    ]
    if before.prior.is_proper is False:
        parts.append(text("The prior is improper: it has no quantiles until it meets data."))
    else:
        parts += summary(before)
    is_plain = whole.informative is whole and not whole.is_stated
    if (
        isinstance(prior.model, Family)
        and len(prior.names) == 1
        and not (is_plain or before.reason)
    ):
        size = attempt(before.prior.ess)[0]
        parts += [] if size is None else worth(before.prior, size)
    return Section("belief", "Belief" if stated else "Prior", heading, parts)


def _method(stage: Stage) -> list[str]:
    found = None if stage.reason else attempt(lambda: stage.prior.diagnostics)[0]
    if found is None:
        return []

    def shown(value: Any) -> str:
        if isinstance(value, list):
            return ", ".join(map(shown, value))
        if isinstance(value, int | float) and isfinite(value):
            return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
        return str(value)

    # Beside draws, the error is only that of an inner integral.
    labels = _MEASURES | (
        {"error": "error of the integral within a draw"} if "ess" in found else {}
    )
    found = {k: v for k, v in found.items() if k != "declined" and (k != "c" or any(v))}
    return [markup.listed((labels.get(k, k.replace("_", " ")), shown(v)) for k, v in found.items())]


def _formula(subject: Subject) -> list[str]:
    """Return the prior's density, then that of any first level or main part within it."""
    prior = subject.prior.internals.construction.before_data()
    lines, core = [r"\text{density} \propto " + prior.formula(latex=True)], prior.core
    if core is not prior and not hasattr(prior.informative, "candidates"):
        part = core.formula(latex=True)
        if r"\pi(\theta)" in lines[0] and r"\pi(\theta)" not in part:
            lines.append(rf"\pi(\theta) \propto {part}")
    legend = "; ".join(words for mark, words in _SYMBOLS.items() if mark in " ".join(lines))
    return [*map(markup.mathml, lines), notes([f"Here {legend}."] * bool(legend))]


def _program(subject: Subject, asked: Sequence[Quantity], file: str, **keywords: Any) -> Section:
    program, internals, view = Program(), subject.prior.internals, subject.view
    name, derived = program.prior(internals.construction, internals.settings), {}
    for each in asked:
        if each.fn is not None:
            derived[each.name] = fn = program.function(each.fn, f"function for {each.name}", "f")
            try:
                derived |= (
                    {}
                    if each.new is None
                    else {each.name: call(f"{name}.derive", fn, rows(each.new))}
                )
            except (UnsaidError, ValueError):
                derived[each.name] = program.own(f"distribution of {each.name}")
        elif each.ask is not None:
            derived[each.name] = program.asked(name, origin_of(each.found))
        else:
            derived[each.name] = program.own(f"distribution of {each.name}")
    keywords |= {"unit": view.unit, "x": view.x, "at": None if view.at is None else rows(view.at)}
    keywords |= {"level": None if view.level == 0.95 else view.level}
    keywords |= {"derived": program.let("derived", derived)} if derived else {}
    return markup.reproduction(program.ending(name, file, keywords), program.lacking)


def page(
    subject: Subject,
    asked: Sequence[Quantity],
    checks: Checks,
    file: str,
    *,
    title: str | None,
    kind: str | None,
    command: str | None,
) -> str:
    """Return the page. It ends with the `command`, or else with a program."""
    prior, answer = subject.prior, Answer(subject, asked)
    facts = prior.internals.construction.facts()
    wary, checked = check_sections(checks)
    sections = [
        answer.section(wary),
        *answer.borrowing(),
        _fit(subject, _fit_panels(subject, asked, kind)),
        _belief(subject),
        *checked,
        Section("sensitivity", "Sensitivity", "How much does c matter?", answer.slider()),
        Section("method", "Method", "The method and its error", _method(subject.last)),
        Section("formula", "Formula", "The prior's formula", _formula(subject)),
        markup.reproduction(command)
        if command
        else _program(subject, asked, file, title=title, kind=kind),
    ]
    is_named = prior.internals.settings.outcome and not subject.core.is_regression
    usual = f"{subject.outcome}: {facts['model']}" if is_named else facts["model"]
    if subject.core.is_regression:
        usual = f"{prior.model.formulas}: {subject.family.name}"
    facts |= {"outcome": subject.outcome} if subject.view.unit else {}
    return markup.document(title or usual, facts.items(), sections)
