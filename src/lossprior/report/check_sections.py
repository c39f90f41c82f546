"""What a report says of the model's fit, of a conflict with the belief, and of rival families."""

from typing import Any, NamedTuple

from lossprior.report.markup import Section, notes, table, text, verdict

_SOME, _STRONG = 0.05, 0.01  # Tail probabilities, by the usual conventions.


class Checks(NamedTuple):
    """What the analyses found, each with the reason if there is no result."""

    fit: tuple[Any, str] = (None, "")
    conflict: tuple[float | None, str] = (None, "")
    ranking: tuple[Any, str] = (None, "")
    own_model: str = ""


def _chance(p: float) -> str:
    return "below 0.0001" if p < 0.0001 else f"{p:.2g}"


def _graded(p: float, fault: str, detail: str) -> str:
    degree = "Strong" if p < _STRONG else "Some" if p < _SOME else "No sign of"
    return verdict(p < _SOME, f"{degree} {fault}.", detail)


def _goodness(found: Any, reason: str) -> tuple[float, list[str]]:
    """Return the tail probability of the worst test, allowing for their number, and the table."""
    if found is None:
        return 1.0, [text(reason)]
    rows = found.rows.items()
    lines = [[name, row["detail"], _chance(row["tail_probability"])] for name, row in rows]
    if not lines:
        return 1.0, [notes(found.notes)]
    p = min(row["tail_probability"] for _, row in rows) * len(lines)
    meaning = (
        "Each tail probability is the chance of as much misfit if the model is right, from data "
        "that were simulated from the fit and observed as these were."
    )
    shown = table(["test", "detail", "tail probability"], lines, look="tests")
    return p, [verdict(p < _SOME, found.notes[0]), shown, notes([meaning, *found.notes[1:]])]


def _conflict(p: float | None, reason: str) -> list[str]:
    if p is None:
        return [text(reason)]
    meaning = (
        "That is the chance of as much disagreement, were the parameters drawn from the prior. "
        f"Under {_SOME} counts as some conflict, and under {_STRONG} as strong. "
        "Few data can hide one."
    )
    return [_graded(p, "conflict", f"The tail probability is {_chance(p)}."), notes([meaning])]


def _ranking(found: Any, reason: str, own: str) -> list[str]:
    if found is None:
        return [text(reason)]
    ranked = {name: row for name, row in found.rows.items() if not row["reason"]}
    keys = {"difference": "loss above the best", "se": "its standard error"}
    keys = {"aic": "AIC"} | keys
    lines = [
        [
            name,
            f"{row['parameters']:g}",
            *(format(row[key], ".1f" if key == "aic" else ".3g") for key in keys),
        ]
        for name, row in ranked.items()
    ]
    return [
        text(
            "The models are ranked by the data alone, and this one is in bold. One whose AIC is "
            "within 2 of the best, or whose loss for one observation is within two standard "
            "errors, fits about as well."
        ),
        table(["model", "parameters", *keys.values()], lines, marked=own),
        # A reader needs the cause, and not the advice that follows it.
        notes(". ".join(note.split(". ")[:2]).removesuffix(".") + "." for note in found.notes),
    ]


def check_sections(checks: Checks) -> tuple[list[str], list[Section]]:
    """Return a warning for each check that failed, and the three sections."""
    (p_fit, goodness), p = _goodness(*checks.fit), checks.conflict[0]
    wary = [_graded(p_fit, "misfit", "See the checks below.")] * (p_fit < _SOME)
    if p is not None and p < _SOME:
        wary.append(_graded(p, "conflict", "The belief and the data disagree; see below."))
    conflict, ranking = _conflict(*checks.conflict), _ranking(*checks.ranking, checks.own_model)
    return wary, [
        Section("goodness", "Goodness of fit", "Does the model fit the data?", goodness),
        Section("conflict", "Conflict", "Do the belief and the data conflict?", conflict),
        Section("families", "Other families", "Would another family fit better?", ranking),
    ]
