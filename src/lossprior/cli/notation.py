"""Families and beliefs as they are typed. Nothing here is evaluated as code."""

import re
from decimal import Decimal
from math import isnan
from typing import Any

import lossprior as lp
from lossprior.errors import InputError

MAX_LENGTH = 10_000
BELIEF_FORMS = (
    '"5%=20,50%=70,95%=160", "mean=90", "mean=90,sd=30" or "lognormal(meanlog=4.2,sdlog=0.6)"'
)
_CALL = re.compile(r"([A-Za-z][\w -]*)(?:\((.*)\))?", re.DOTALL)
_SEPARATOR = re.compile(r"[,;](?![^()]*\))")


def as_float(text: str) -> float | None:
    """Return the number that the text spells, which may be infinite, or None."""
    try:
        value = float(text.replace("−", "-"))
    except ValueError:
        return None
    return None if isnan(value) else value


def _number(text: str, option: str) -> float:
    value = as_float(text)
    if value is None:
        raise InputError(f"{option} has {text.strip()!r} where a number belongs, such as 2.5.")
    return value


def _trimmed(text: str, option: str) -> str:
    if len(text) > MAX_LENGTH:
        raise InputError(f"{option} may have {MAX_LENGTH:,} characters, but has {len(text):,}.")
    return text.strip()


def _settings(text: str, option: str) -> dict[str, str]:
    settings: dict[str, str] = {}
    for item in filter(str.strip, _SEPARATOR.split(text)):
        name, equals, value = map(str.strip, item.partition("="))
        if not (name and equals):
            raise InputError(
                f"{option} has {item.strip()!r} where NAME=VALUE belongs. Commas separate the "
                "entries, so write numbers as in 1234.5."
            )
        if name.lower() in settings:
            raise InputError(f"{option} gives {name} twice. Keep one.")
        settings[name.lower()] = value
    return settings


def read_family(text: str) -> lp.Family:
    """Return the family for a name, with any fixed values and ranges in brackets.

    Examples
    --------
    >>> read_family("gev(scale=2, shape=(-0.3, 0.5))")
    gev(loc, scale=2, shape in (-0.3, 0.5))
    """
    call = _CALL.fullmatch(_trimmed(text, "--family"))
    if call is None:
        raise InputError(
            f'--family is a name, as in weibull, "normal(sd=2)" or "gev(shape=(-0.3,0.5))", '
            f"but got {text!r:.80}."
        )
    given = _settings(call[2] or "", "--family")
    return lp.family(call[1], **{name: _value_or_range(value) for name, value in given.items()})


def _value_or_range(text: str) -> float | tuple[float, ...]:
    if text.startswith("(") and text.endswith(")"):
        return tuple(_number(end, "--family") for end in text[1:-1].split(","))
    return _number(text, "--family")


def read_belief(text: str) -> Any:
    """Return quantiles, a mean, moments or a distribution, in a form that the library takes.

    Examples
    --------
    >>> read_belief("0.5%=8, median=70, 0.95=160")
    {0.005: 8.0, 0.5: 70.0, 0.95: 160.0}
    """
    text = _trimmed(text, "--belief")
    if (mean := as_float(text)) is not None:
        return mean
    if (call := _CALL.fullmatch(text)) and call[2] is not None:
        return _distribution(lp.family(call[1]), call[2])
    if "=" not in text:
        raise InputError(f"--belief is written as {BELIEF_FORMS}, but got {text!r:.80}.")
    given = {key: _number(value, "--belief") for key, value in _settings(text, "--belief").items()}
    if given.keys() == {"mean"}:
        return given["mean"]
    if given.keys() == {"mean", "sd"}:
        return lp.from_moments(given["mean"], given["sd"])
    if given.keys() & {"mean", "sd"}:
        raise InputError(
            f"--belief takes quantiles, or a mean, or a mean and an sd, but got {', '.join(given)}."
        )
    quantiles = {read_probability(key, "--belief"): value for key, value in given.items()}
    if len(quantiles) < len(given):
        raise InputError(f"--belief gives one probability twice among {', '.join(given)}.")
    return quantiles


def _distribution(family: lp.Family, arguments: str) -> Any:
    constants = family.declaration.constants
    given = {k: _number(v, "--belief") for k, v in _settings(arguments, "--belief").items()}
    if given.keys() != {*family.names, *constants}:
        wanted = ",".join(f"{name}=…" for name in (*family.names, *constants))
        raise InputError(
            f'A {family.name} belief is written "{family.name}({wanted})", but --belief has '
            f"{', '.join(given) or 'no values'}."
        )
    return lp.family(family, **{name: given.pop(name) for name in constants}).at(**given)


def read_probability(text: str, option: str) -> float:
    """Return a fraction, or a percentage with its sign, as a number strictly between 0 and 1."""
    text = "50%" if text == "median" else text.strip()
    value = as_float(text.removesuffix("%"))
    if value is not None and text.endswith("%"):
        value = float(Decimal(repr(value)) / 100)  # So that 2.9% is the same float as 0.029.
    if value is not None and 0 < value < 1:
        return value
    is_percent = value is not None and 1 <= value < 100 and not text.endswith("%")
    raise InputError(
        f"{option} needs a probability between 0 and 1, such as 0.1 or 10%, but got {text!r:.60}."
        + (f" For a percentage, write {text}%." if is_percent else "")
    )
