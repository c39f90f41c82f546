"""Read a user's own family into a declaration, and refuse one that is not a distribution."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy as sp

from lossprior.catalogue.declaration import Declaration, Range
from lossprior.catalogue.form import Form
from lossprior.catalogue.kernels import integrated, kernels
from lossprior.catalogue.numerical import integrator
from lossprior.errors import InputError, unknown
from lossprior.symbolic.domains import Domain

MAX_PARAMETERS = 8


def as_text(expression: Any, role: str, renamed: Mapping[str, str] | None = None) -> str:
    """Return text, a number or a SymPy expression as text, with any names replaced."""
    if not isinstance(expression, str | sp.Expr | int | float):
        raise InputError(f"{role} is text or a SymPy expression, but got {expression!r:.80}.")
    names = renamed or {}
    return re.sub(r"[^\W\d]\w*", lambda word: names.get(word[0], word[0]), str(expression))


def as_range(ends: Any, role: str) -> Range:
    """Return a rising pair of numbers."""
    try:
        low, high = map(float, ends)
    except (TypeError, ValueError):
        low = high = np.nan
    if not low < high:
        raise InputError(f"{role} is a rising pair of numbers, such as (0, inf), but got {ends!r}.")
    return low, high


def declare(
    name: str,
    log_density: Any,
    parameters: Mapping[Any, Any],
    support: Any,
    location: Any,
    cdf: Any,
    discrete: bool,
) -> Declaration:
    """Return the arguments of `Family` as a declaration."""
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"A family's first argument is its name, but got {name!r:.80}.")
    if not isinstance(parameters, Mapping) or not 1 <= len(parameters) <= MAX_PARAMETERS:
        raise InputError(
            f"parameters maps 1 to {MAX_PARAMETERS} names to their domains, such as "
            f"{{'rate': (0, inf)}}, but got {parameters!r:.80}."
        )
    domains = {str(key): as_range(ends, f"The domain of {key}") for key, ends in parameters.items()}
    for parameter in domains:
        if not parameter.isidentifier() or parameter == "x":
            raise InputError(
                f"{parameter!r} cannot name a parameter. Use letters, digits and underscores, "
                "and leave x for the observation."
            )
    if location is not None and str(location) not in domains:
        raise unknown("parameter", str(location), domains)

    # A SymPy expression may call the observation anything, if it is the one symbol left over.
    spare = {str(each) for each in getattr(log_density, "free_symbols", ())} - set(domains)
    renamed = dict.fromkeys(spare, "x") if len(spare) == 1 else {}
    return Declaration(
        name,
        as_text(log_density, "log_density", renamed),
        domains,
        _support(support, bool(discrete)),
        discrete=bool(discrete),
        location=None if location is None else str(location),
        cdf=None if cdf is None else as_text(cdf, "cdf", renamed),
    )


def _support(support: Any, discrete: bool) -> tuple[float | str, float | str]:
    def end(value: Any) -> float | str:
        try:
            return float(value)
        except (TypeError, ValueError):
            return as_text(value, "An end of the support")

    if not isinstance(support, tuple | list) or len(support) != 2:
        raise InputError(f"support is a pair of ends, such as (0, inf), but got {support!r:.80}.")
    low, high = map(end, support)
    if isinstance(low, float) and isinstance(high, float):
        as_range(support, "support")
    if discrete and not all(isinstance(e, float) and e == np.floor(e) for e in (low, high)):
        raise InputError(
            f"A discrete family's support has whole or infinite ends, not {support!r}."
        )
    return low, high


@np.errstate(all="ignore")
def check_density(family: Form) -> None:
    """Refuse a family whose density does not integrate to 1, or disagrees with its cdf."""
    for symbol in family.symbols:
        if not any(each.has(symbol) for each in (family.log_density, *family.ends)):
            raise InputError(f"The log-density of {family.name} does not use {symbol}. Remove it.")
    u = family.trial_points
    masses = integrator(family).masses(u)
    worst = int(np.argmax(np.nan_to_num(np.abs(masses - 1), nan=np.inf)))
    values = zip(family.names, family.values([row[worst] for row in u]), strict=True)
    where = ", ".join(f"{name} = {value:.4g}" for name, value in values)
    if not abs(masses[worst] - 1) < 1e-6:
        total = f"{masses[worst]:.7g}" if masses[worst] < 1e30 else "infinity"
        raise InputError(
            f"The density of {family.name} must {'sum' if family.discrete else 'integrate'} to 1, "
            f"but gives {total} at {where}. Give the log of the whole density, constants "
            "included, and check the support and the parameters' domains."
        )
    if family.declaration.cdf is not None:
        first = [row[:1] for row in u]
        low, high = (float(np.ravel(end)[0]) for end in family.bounds(first))
        x = Domain(low, high).value(np.array([-1.0, 0.2, 1.1]))
        x = np.floor(x) if family.discrete else x
        stated = np.exp(kernels(family).log_cdf(x, first))
        found = np.exp(integrated(family, x, first)[0])
        if not np.allclose(stated, found, atol=1e-6):
            raise InputError(
                f"The cdf of {family.name} disagrees with its density: {stated[1]:.6g} against "
                f"{found[1]:.6g} at x = {x[1]:.4g}. Correct it, or leave it out."
            )
