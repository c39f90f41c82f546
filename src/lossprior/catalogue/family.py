"""`Family`: one normalised log-density, as users declare it and ask for its members."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from lossprior.catalogue.custom import check_density, declare
from lossprior.catalogue.declaration import Declaration, Range
from lossprior.catalogue.form import Form
from lossprior.catalogue.member import Distribution
from lossprior.errors import InputError, unknown
from lossprior.numerics.arrays import named_values
from lossprior.symbolic.domains import Domain


class Family(Form):
    """A family of distributions for one observation, from its log-density.

    Everything else is derived: scores, information, the cdf, draws and starting values.

    Parameters
    ----------
    name : str
    log_density : str or SymPy expression
        The normalised log-density, or log mass, in `x` and the parameters.
    parameters : mapping
        Each parameter's name, and the pair of ends of its open domain.
    support : pair
        The ends of the support. One that moves with the parameters is an expression.
    location : str, optional
        The parameter that shifts x or log x. By default it is found from the density.
    cdf : str or SymPy expression, optional
        Makes censored data faster; by default the density is integrated.
    discrete : bool
        Whether x is a whole number, in which case the support includes its ends.

    Attributes
    ----------
    names, domains
        The free parameters, in order.
    fixed, ranges
        The values that are not learnt, and the ranges that are narrower than a domain.

    Examples
    --------
    >>> from math import inf
    >>> rayleigh = Family("rayleigh", "log(x/s**2) - x**2/(2*s**2)", {"s": (0, inf)}, (0, inf))
    >>> round(rayleigh.at(s=2).median(), 6)
    2.35482
    """

    def __init__(
        self,
        name: str,
        log_density: Any,
        parameters: Mapping[str, Range],
        support: tuple[Any, Any],
        location: str | None = None,
        cdf: Any = None,
        discrete: bool = False,
    ) -> None:
        self._set_up(declare(name, log_density, parameters, support, location, cdf, discrete))
        check_density(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return declared, self._key

    @cached_property
    def parts(self) -> list[tuple["Family", tuple[int, ...]]]:
        """Each family that a composite holds, and where its free parameters are in `names`."""
        found = []
        for part in self.declaration.recipe.parts if self.declaration.recipe else ():
            names = part.names | {name: name for name in part.declaration.constants}
            fixed, ranges = (
                tuple((own, settings[name]) for own, name in names.items() if name in settings)
                for settings in (self.fixed, self.ranges)
            )
            family = declared(part.declaration, fixed, ranges)
            found.append((family, tuple(self.names.index(names[own]) for own in family.names)))
        return found

    @property
    def has_several_parts(self) -> bool:
        """Whether it is a composite of several families, or holds one."""
        return len(self.parts) > 1 or any(part.has_several_parts for part, _ in self.parts)

    def holder(self, name: str) -> tuple["Family", str, tuple[int, ...]]:
        """Return the innermost family that has a parameter, its name there, and that's places."""
        for part, places in self.parts:
            is_added = name not in self.names  # A regression's mean, say, which a lone part has.
            if is_added or (j := self.names.index(name)) in places:
                inner, own, within = part.holder(name if is_added else part.names[places.index(j)])
                return inner, own, tuple(places[k] for k in within)
        return self, name, tuple(range(len(self.names)))

    def given(self, **settings: float | Range) -> "Family":
        """Return the family with parameters fixed (a number) or held to a range (a pair)."""
        fixed, ranges = dict(self.fixed), dict(self.ranges)
        for name, setting in settings.items():
            value = self._checked_setting(name, setting)
            if isinstance(value, tuple):
                fixed.pop(name, None)
                ranges[name] = value
            else:
                fixed[name] = value
        return declared(self.declaration, tuple(fixed.items()), tuple(ranges.items()))

    def at(self, **values: Any) -> Distribution:
        """Return the distribution at parameter values, which may be arrays."""
        with np.errstate(all="ignore"):
            u = self.coordinates(named_values(self.names, values))
        for name, domain, coordinate in zip(self.names, self.domains, u, strict=True):
            if not np.isfinite(coordinate).all():
                raise InputError(f"{name} lies in {domain}, but got {values[name]!r}.")
        return Distribution(self, u)

    def _checked_setting(self, name: str, setting: Any) -> float | Range:
        parameters, constants = self.declaration.parameters, self.declaration.constants
        if name not in parameters and name not in constants:
            raise unknown(f"{self.name} parameter", name, [*parameters, *constants])
        try:
            values = np.asarray(setting, dtype=float)
        except (TypeError, ValueError):
            values = np.array(np.nan)
        if name in constants:
            if values.ndim == 0 and values >= 1 and float(values).is_integer():
                return float(values)
            raise InputError(f"{name} is a whole number from 1 up, but got {setting!r}.")
        low, high = parameters[name]
        if values.ndim == 0 and low < values < high:
            return float(values)
        if values.shape == (2,) and low <= values[0] < values[1] <= high:
            return float(values[0]), float(values[1])
        raise InputError(
            f"The {self.name} family's {name} lies in {Domain(low, high)}, but got {setting!r}. "
            "Give a number there to fix it, or a rising pair to set its range."
        )


@lru_cache(maxsize=256)
def declared(
    declaration: Declaration,
    fixed: tuple[tuple[str, float], ...] = (),
    ranges: tuple[tuple[str, Range], ...] = (),
) -> Family:
    """Return the family; equal requests share one object, and so its compiled code."""
    family = Family.__new__(Family)
    family._set_up(declaration, dict(fixed), dict(ranges))  # noqa: SLF001
    return family
