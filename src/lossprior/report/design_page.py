"""The report on a design, to go into an analysis plan."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from lossprior.errors import collected, warn
from lossprior.report import markup, page
from lossprior.report.answer import worth
from lossprior.report.design_plots import Operating
from lossprior.report.design_words import ARMS, boundary_lines
from lossprior.report.markup import Section, notes, table, tag, text
from lossprior.report.recipe import Program, rows
from lossprior.report.source import body, call
from lossprior.report.subject import Subject, attempt

_MOST_LINES, _MOST_KINDS = 40, 6
_MEASURES = {
    "sf": "survival at",
    "ppf": "quantile at",
    "hazard": "hazard at",
    "rmst": "restricted mean at",
}
_COMPARED = {
    "difference": "the first arm's mean less the second's",
    "ratio": "the ratio of the first arm's mean to the second's",
    "odds_ratio": "the odds ratio of the first arm to the second",
}


def _arguments(design: Any) -> tuple[str, ...]:
    return ("f",) if len(design.priors) == 1 else ("f1", "f2")


def _rule(design: Any, rule: Any) -> str:
    name = rule.quantity
    if not callable(name):
        name = _COMPARED.get(name, name) if len(design.priors) > 1 else name
    elif (own := getattr(name, "__name__", "<lambda>")) == "<lambda>":
        name = body(name, *_arguments(design)) or "the stated quantity"
        if plain := re.fullmatch(rf"f\.({'|'.join(_MEASURES)})\(([^()]*)\)", name):
            name = f"the {_MEASURES[plain[1]]} {plain[2]}"
    else:
        name = own
    ends = {"above": rule.above, "below": rule.below}
    bounds = " and ".join(f"{word} {end:g}" for word, end in ends.items() if end is not None)
    return f"the posterior probability is over {rule.probability:g} that {name} is {bounds}"


def _statement(design: Any, unit: str | None) -> str:
    plan = design.plan
    if plan.has_rows:
        counts = design.n.value_counts(sort=False)
        parts = (
            f"{count:,} with " + ", ".join(f"{k} = {v}" for k, v in zip(design.n, row, strict=True))
            for row, count in counts.items()
        )
        size = f"{len(design.n):,} rows" + f" ({'; '.join(parts)})" * (len(counts) <= _MOST_KINDS)
    else:
        pairs = zip(plan.sizes, ARMS, strict=False)
        size = " and ".join(
            f"n = {n:,g}" + f" in the {e}" * (len(plan.sizes) > 1) for n, e in pairs
        )
    size += " still to come" * any(plan.seen)
    size += (
        ""
        if plan.duration is None
        else f", and stops at {plan.duration:g}" + f" {unit}" * bool(unit)
    )
    rules = ", and ".join(_rule(design, each) for each in design.success)
    return f"The study has {size}. It succeeds if {rules}."


def _percent(chance: Any, is_exact: bool) -> str:
    return f"{100 * chance:.1f}%" if is_exact else f"{100 * chance:.1f}% ± {100 * chance.error:.1f}"


def _usual_cases(found: Operating) -> tuple[Sequence[Mapping[str, Any]], Any]:
    """Return a few truths along the middle curve, and the chances there."""
    design, curve = found.design, found.curves[len(found.curves) // 2]
    if not design.is_exact:
        return [each.values for each in design.plan.truths(curve.truths)[0]], curve.chances
    x = np.round(MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(curve.x[0], curve.x[-1]), 12)
    nulls = [b for e in design.success if e.quantity == found.name for b in (e.above, e.below)]
    x = np.union1d(x, [each for each in (*curve.truths[1:], *nulls) if each is not None])
    truths = [x[(x >= curve.x[0]) & (x <= curve.x[-1])], *curve.truths[1:]]
    return [each.values for each in design.plan.truths(truths)[0]], design.power(*truths)


def _alike(found: Operating) -> str:
    if (chances := found.alike) is None:
        return ""
    x = found.curves[0].x
    return text(
        f"If both arms have the same {found.name}, from {x[0]:.2g} to {x[-1]:.2g}, the chance of "
        f"success is at most {chances.max():.1%}, near {x[chances.argmax()]:.2g}."
    )


def _operating(found: Operating) -> list[str]:
    design = found.design
    cases, chances = (found.cases, found.chances) if found.cases else _usual_cases(found)
    columns = {
        f"true {name}" + f", {arm}" * (len(cases) > 1): values
        for arm, each in zip(ARMS, cases, strict=False)
        for name, values in each.items()
    }
    lines = [
        [*(f"{each[k]:.6g}" for each in columns.values()), _percent(chances[k], design.is_exact)]
        for k in range(min(len(chances), _MOST_LINES))
    ]
    meaning = "That is the power, or the type I error where the truth does not meet the criterion."
    cut = f"These are the first {_MOST_LINES} of {len(chances):,} truths." * (
        len(chances) > _MOST_LINES
    )
    if not design.is_exact:
        meaning += f" Each is from {chances.replications:,} simulated studies."
    return [
        table([*columns, "chance of success"], lines, look="numbers"),
        notes([meaning, cut]),
        _alike(found),
    ]


def _assurance(found: Operating) -> str:
    design = found.design
    chance = attempt(partial(design.assurance, **found.effort))[0]
    if chance is None or not any(
        e.internals.construction.holds_belief or e.n for e in design.priors
    ):
        return ""
    name = "predictive probability of success" if any(design.plan.seen) else "assurance"
    words = f"The {name} is {_percent(chance, design.is_exact)}"
    return text(
        tag("strong", words), ": the chance of success with each truth drawn from its prior."
    )


def _boundary(found: Operating) -> list[str]:
    whole, reason = attempt(lambda: found.boundary)
    if whole is None:
        return [text(reason)]
    shown = whole.iloc[:: -(-len(whole) // _MOST_LINES)].to_dict("records")
    headings, *lines = boundary_lines(found.design.plan, shown, found.unit)
    cut = f"These are {len(lines)} of its {len(whole):,} rows; boundary() gives them all."
    return [table(headings, lines, look="numbers"), notes([cut] * (len(lines) < len(whole)))]


def _arm(prior: Any, heading: str) -> list[str]:
    stage, facts = Subject.of(prior).last, prior.internals.construction.facts()
    parts = [tag("h3", heading) if heading else "", markup.listed(facts.items())]
    if prior.is_proper is False:
        return [*parts, text("It needs the study's rows before it can be summarised.")]
    size = attempt(prior.ess)[0] if len(prior.names) == 1 else None
    return [*parts, *page.summary(stage), *([] if size is None else worth(prior, size))]


def _program(found: Operating, file: str, **keywords: Any) -> Section:
    program, plan, design = Program(), found.design.plan, found.design
    names = ("first", "second") if len(plan.priors) > 1 else (None,)
    priors = list(map(program.prior, plan.priors, plan.settings, names))
    rules = [
        call(
            "lp.criterion",
            program.function(e.quantity, "criterion", *_arguments(design))
            if callable(e.quantity)
            else e.quantity,
            **{
                key: each for key, each in vars(e).items() if key != "quantity" and each is not None
            },
        )
        for e in plan.criteria
    ]
    n, more = (
        rows(design.n) if plan.has_rows else design.n,
        [plan.duration] * (plan.duration is not None),
    )
    name = program.let("plan", call("lp.design", priors, n, program.let("success", rules), *more))
    truths = [{key: values.tolist() for key, values in each.items()} for each in found.cases]
    keywords |= {"truth": (tuple(truths) if len(truths) > 1 else truths[0]) if truths else None}
    keywords |= {"unit": found.unit, "replications": found.effort.get("replications")}
    if (seed := found.effort.get("rng")) is not None:
        keywords["rng"] = seed if isinstance(seed, int) else program.own("generator")
    return markup.reproduction(program.ending(name, file, keywords), program.lacking)


def design_page(
    found: Operating, file: str, title: str | None, said: Sequence[str], command: str | None
) -> str:
    """Return the page, with the user's own lines `said` under its chances."""
    design = found.design
    with collected() as cautions:
        chances, reason = attempt(partial(_operating, found))
    for each in cautions:  # The page's reader needs them as much as its writer.
        warn(each)
    headings = [f"The {arm}" for arm in ARMS] if len(design.priors) > 1 else [""]
    method = (
        "The chances are exact: the outcomes are enumerated or integrated, and none is simulated."
        if design.is_exact
        else "Each chance is the share of simulated studies that succeed, ± its standard error."
    )
    opening = [text(_statement(design, found.unit), look="lead"), *(chances or [text(reason)])]
    opening.append(notes(dict.fromkeys(cautions)))
    picture = markup.svg(found.panels(), "design", "The chance of success") if chances else ""
    sections = [
        Section("answer", "", "The design", [*opening, _assurance(found), *map(text, said)]),
        Section("power", "Power", "Operating characteristics", [picture]),
        Section(
            "boundary",
            "Boundary",
            "The decision boundary",
            _boundary(found) if design.is_exact else [],
        ),
        Section(
            "priors",
            "Priors",
            "The prior" + "s" * (len(headings) > 1),
            [e for each in map(_arm, design.priors, headings) for e in each],
        ),
        Section("method", "Method", "The method", [text(method)]),
        markup.reproduction(command)
        if command
        else _program(found, file, title=title, notes=list(said) or None),
    ]
    return markup.document(title or "A study's design", (), sections)
