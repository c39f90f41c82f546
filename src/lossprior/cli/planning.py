"""A design's criteria, truths and summarised data, as they are typed."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import lossprior as lp
from lossprior.cli.notation import (
    as_float,
    read_number,
    read_probability,
    read_settings,
    split_items,
)
from lossprior.cli.parameters import read_distribution
from lossprior.errors import InputError

CRITERIA = '"difference > 0", "P(0.8 < ratio < 1.25) > 0.9" or "P(survival(500) > 0.95) > 0.9"'
_METHODS = {"survival": "sf", "quantile": "ppf", "hazard": "hazard", "rmst": "rmst"}


def read_numbers(text: str, option: str) -> list[float]:
    """Return the numbers between commas."""
    return [read_number(each, option) for each in split_items(text) or [""]]


def read_criterion(text: str, names: tuple[str, ...], n_arms: int) -> Any:
    """Return a criterion. For two arms, a measure such as rmst(12) stands for its difference.

    Examples
    --------
    >>> read_criterion("P(0.8 < ratio < 1.25) > 90%", ("rate",), 2)
    P(0.8 < ratio < 1.25) > 0.9
    """
    whole = re.fullmatch(r"\s*P\((.*)\)\s*>([^<>]*)", text)
    chance = {"probability": read_probability(whole[2].strip(), "--criterion")} if whole else {}
    parts = [each.strip() for each in re.split(r"([<>])", whole[1] if whole else text)]
    place = next((k for k in range(0, len(parts), 2) if as_float(parts[k]) is None), None)
    ends: dict[str, Any] = {}
    for side in (-1, 1) if place is not None else ():
        if 0 <= (at := (place or 0) + 2 * side) < len(parts):
            is_above = (parts[at - side] == ">") == (side > 0)
            ends["above" if is_above else "below"] = as_float(parts[at])
    if place is None or not ends or len(ends) != len(parts) // 2 or None in ends.values():
        raise InputError(f"--criterion is written as {CRITERIA}, but got {text!r:.80}.")
    return lp.criterion(_quantity(parts[place], names, n_arms), **ends, **chance)


def _quantity(name: str, names: tuple[str, ...], n_arms: int) -> str | Callable[..., Any]:
    call = re.fullmatch(rf"({'|'.join(_METHODS)})\((.*)\)", name)
    if not (call or (name in ("mean", "median") and (name not in names or n_arms > 1))):
        return name
    read = read_probability if call and call[1] == "quantile" else read_number
    method, at = (_METHODS[call[1]], [read(call[2], "--criterion")]) if call else (name, [])

    def measure(*arms: Any) -> Any:
        first, *others = (getattr(f, method)(*at) for f in arms)
        return first - sum(others)

    measure.__name__ = name if n_arms == 1 else f"difference in {name}"
    return measure


def read_truth(text: str) -> list[Any]:
    """Return each arm's truth: numbers between commas, or settings between semicolons."""
    if "=" not in text:
        return read_numbers(text.replace(";", ","), "--truth")
    arms = (read_settings(each, "--truth", fold=str) for each in text.split(";"))
    return [{name: read_number(value, "--truth") for name, value in e.items()} for e in arms]


def read_drawn(text: str) -> Any:
    """Return what one arm's truth is drawn from: a distribution, a saved prior or one value."""
    if (number := as_float(text)) is not None:
        return number
    if text.rstrip().endswith(")") or "=" in text:
        stated = read_distribution(text, "--truth-from")
        return lp.from_quantiles(stated) if isinstance(stated, dict) else stated
    return lp.load(text)


def read_summary(text: str, option: str) -> Any:
    """Return summarised data, such as ``n=23,total=16``."""
    given = read_settings(text, option) if "=" in text else {}
    if set(given) - {"sd"} not in ({"n", "total"}, {"n", "mean"}):
        raise InputError(
            f'{option} is written as "n=23,total=16" or "n=10,mean=3,sd=2", but got {text!r:.60}.'
        )
    return lp.summarised(**{name: read_number(value, option) for name, value in given.items()})
