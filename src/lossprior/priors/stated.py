"""Checks of the numbers and options with which a user states a prior."""

from math import inf
from numbers import Real
from typing import Any

from lossprior.errors import InputError, unknown
from lossprior.messages import Argument, C, InPython, Keyword, Remedy

INFORMATION_OPTIONS = ("independent", "det", "sum", None)


def positive_number(value: Any, role: str | Remedy, *, or_zero: bool = False) -> float:
    """Return a finite number above 0, or from 0 up."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else -1.0
    if 0 < number < inf or (or_zero and number == 0):
        return number
    least = "0 or more" if or_zero else "above 0"
    raise InputError(role + f" must be a finite number, {least}, but got {value!r:.60}.")


def stated_worth(belief: Any, c: Any) -> float:
    """Return c, the number of observations that the belief is worth."""
    if c is None:
        if belief is not None:
            raise InputError(
                "A belief needs "
                + C
                + ", the number of observations that it is worth, such as "
                + Keyword("c", "3")
                + "."
            )
        return 0.0
    worth = positive_number(
        c, C + ", the number of observations the belief is worth,", or_zero=True
    )
    if belief is None and worth > 0:
        raise InputError(
            C
            + f" = {worth:g} needs "
            + InPython("a belief. Give one, or", Argument("belief") + ". Or")
            + " leave "
            + C
            + " out."
        )
    return worth


def read_rate(learning_rate: Any) -> tuple[float | None, bool | None]:
    """Return a user's rate, and whether it is to be calibrated; None leaves either as it is."""
    if not isinstance(learning_rate, str):
        return (
            (None, None)
            if learning_rate is None
            else (positive_number(learning_rate, "learning_rate"), False)
        )
    if learning_rate != "sandwich":
        raise InputError(
            f"learning_rate is a number above 0, or 'sandwich', not {learning_rate!r:.60}."
        )
    return 1.0, True


def information_option(information: Any) -> str | None:
    """Return one of `INFORMATION_OPTIONS`."""
    if not (information is None or isinstance(information, str)) or (
        information not in INFORMATION_OPTIONS
    ):
        raise unknown("information option", information, INFORMATION_OPTIONS)
    return information
