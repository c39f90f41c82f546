"""A stated conclusion, and the values of c at which it tips."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from operator import methodcaller
from typing import Any

import numpy as np

from lossprior.errors import InputError
from lossprior.priors.stated import positive_number

MOST_VALUES = 1000
_PRECISION = 1e-4
_CLAIM = re.compile(r"(.+?)\s*([<>])=?\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")


def read_worths(c: Any, stated: float) -> list[float]:
    """Return the values of c to try, in order; by default, 0 and multiples of the stated one."""
    if c is None:
        return [stated * factor for factor in (0, 0.25, 0.5, 1, 2, 4)]
    listed = [c] if isinstance(c, str) or not hasattr(c, "__len__") else c
    if not 0 < len(listed) <= MOST_VALUES:
        raise InputError(f"c lists from 1 to {MOST_VALUES:,} values, such as [0, 1, 5, 20].")
    return sorted({positive_number(each, "Each c", or_zero=True) for each in listed})


def _interval_clears(ask: Any, sign: str, bound: float, level: float, posterior: Any) -> bool:
    low, high = ask(posterior).interval(level)
    return bool(np.all(low > bound if sign == ">" else high < bound))


def _judged(conclusion: Callable[[Any], Any], posterior: Any) -> bool:
    verdict = conclusion(posterior)
    if not isinstance(verdict, bool | np.bool_):
        raise InputError(
            "A conclusion is True or False, as from lambda p: p.predictive().sf(100) > 0.9, but "
            f"gave {verdict!r:.60}."
        )
    return bool(verdict)


def read_conclusion(
    conclusion: Any, level: float, derived: Mapping[str, Any]
) -> Callable[[Any], bool] | None:
    """Return a test of a posterior. Text such as "rate < 2" is about the whole central interval."""
    if conclusion is None or callable(conclusion):
        return conclusion and partial(_judged, conclusion)
    is_text = isinstance(conclusion, str) and len(conclusion) < 1000
    if not (claim := _CLAIM.fullmatch(conclusion.strip()) if is_text else None):
        raise InputError(
            "A conclusion is text such as 'rate < 0.01', or a function of the posterior that gives "
            f"True or False, but got {conclusion!r:.60}."
        )
    ask = derived.get(claim[1], methodcaller("marginal", claim[1]))
    return partial(_interval_clears, ask, claim[2], float(claim[3]), level)


def brackets(verdicts: Mapping[float, bool]) -> Sequence[tuple[float, float, bool]]:
    """Return each pair of neighbours between which the verdict changes, with the first's."""
    pairs = pairwise(verdicts.items())
    return [(low, high, first) for (low, first), (high, second) in pairs if first != second]


def tipping_point(holds: Callable[[float], bool], bracket: tuple[float, float, bool]) -> float:
    """Return the c in a bracket at which the verdict changes, to four digits.

    Examples
    --------
    >>> round(tipping_point(lambda c: c < 3, (0, 10, True)), 3)
    3.0
    """
    low, high, first = bracket
    floor = 1e-9 * min(high, 1)
    while high - low > _PRECISION * high and high > floor:
        middle = (low * high) ** 0.5 if low else high / 8
        low, high = (middle, high) if holds(middle) == first else (low, middle)
    return (low + high) / 2 if low else 0.0
