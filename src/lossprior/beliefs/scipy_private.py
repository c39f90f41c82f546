"""Every use of SciPy's private members. It has no public way to read any of these."""

from typing import Any


def censored_parts(data: Any) -> tuple[Any, Any, Any, Any]:
    """Return the exact, left-, right- and interval-censored values of a `CensoredData`."""
    return data._uncensored, data._left, data._right, data._interval


def histogram_edges(family: Any) -> Any:
    """Return the edges of an `rv_histogram`'s bins, or None for any other distribution."""
    return getattr(family, "_hbins", None)


def searches_for_quantiles(family: Any) -> bool:
    """Say whether a classic distribution lacks a `ppf` of its own."""
    return getattr(getattr(type(family), "_ppf", None), "__qualname__", "") == "rv_generic._ppf"


def unchecked_quantiles(frozen: Any, q: Any, upper: bool) -> Any:
    """Return a valid classic distribution's `ppf` or `isf` inside (0, 1), ten times as fast."""
    family = frozen.dist
    shapes, loc, scale = family._parse_args(*frozen.args, **frozen.kwds)
    return (family._isf if upper else family._ppf)(q, *map(float, shapes)) * scale + loc


def stated_parameters(variable: Any) -> dict[str, Any]:
    """Return the arguments from which a random variable was made."""
    return getattr(variable, "_original_parameters", {})


def classic_source(variable: Any) -> Any:
    """Return the distribution that `make_distribution` was given, if it was a classic one."""
    formulas = (variable._pdf_formula, variable._pmf_formula)
    owners = (getattr(each, "__self__", None) for each in formulas)
    return next((each for each in owners if hasattr(each, "name")), None)


def transformed_from(variable: Any) -> tuple[Any, str | None]:
    """Return what a transformed variable was made from, and any pattern such as "exp(***)"."""
    return getattr(variable, "_dist", None), getattr(variable, "_str_pattern", None)
