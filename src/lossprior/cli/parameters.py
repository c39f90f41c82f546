"""Distributions for a model's parameters, as they are typed."""

from typing import Any

import lossprior as lp
from lossprior.cli.notation import (
    read_belief,
    read_call,
    read_label,
    read_number,
    read_settings,
    split_items,
)
from lossprior.errors import InputError

FORMS = '"shape=lognormal(meanlog=0.7,sdlog=0.3)", "site_sd=halfnormal(0.5)" or "shape=5%=1,95%=3"'
# Distributions for a spread, which are not families of observations, under SciPy's names.
_HALVES = {"halfnormal": "halfnorm", "halfcauchy": "halfcauchy"}


def read_parameters(texts: list[str] | None) -> dict[str, Any]:
    """Return the distribution that each --parameter states."""
    given = {}
    for text in texts or ():
        name, stated = _named(text)
        if name in given:
            raise InputError(f"--parameter gives {name} twice. Keep one.")
        given[name] = read_distribution(stated, "--parameter")
    return given


def _named(text: str) -> tuple[str, str]:
    """Split at the first = outside brackets, since a coefficient's name may hold one."""
    depth = 0
    for place, letter in enumerate(text):
        depth += (letter in "([") - (letter in ")]")
        if letter == "=" and not depth and text[:place].strip():
            return text[:place].strip(), text[place + 1 :].strip()
    raise InputError(f"--parameter is written as {FORMS}, but got {text!r:.80}.")


def read_distribution(text: str, option: str) -> Any:
    """Return a distribution, quantiles, moments, or a saved hierarchy's new group."""
    if text.rstrip().endswith(")"):
        name, arguments = read_call(text, option, FORMS)
        key = name.lower().replace("-", "").replace("_", "").replace(" ", "")
        if key == "newgroup":
            return _new_group(arguments, option)
        if key in _HALVES:
            from scipy import stats

            number = read_number(arguments.removeprefix("scale=").removeprefix("sd="), option)
            if not 0 < number < float("inf"):
                raise InputError(f"{option} needs a scale above 0, as in {name}(0.5).")
            return getattr(stats, _HALVES[key])(scale=number)
    return read_belief(text, option)


def _new_group(arguments: str, option: str) -> Any:
    path, *rest = split_items(arguments) or [""]
    settings = read_settings(",".join(rest), option, fold=str)
    grouping, scale = settings.pop("grouping", None), settings.pop("scale", "response")
    at = {name: [read_label(value)] for name, value in settings.items()}
    return lp.load(path.strip().strip("'\"")).new_group(grouping, at or None, scale)
