"""A family that a composite holds, as text in the composite's names."""

from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from typing import Any

import numpy as np

from lossprior.catalogue.custom import as_text
from lossprior.catalogue.declaration import Declaration
from lossprior.catalogue.family import declared
from lossprior.catalogue.kernels import kernels
from lossprior.catalogue.symmetry import symmetry
from lossprior.symbolic.domains import Domain
from lossprior.symbolic.functions import SPECIAL, special_function

_LEADING = {"log_cdf": 1, "log_sf": 1, "quantile": 2, "mean": 0, "variance": 0}


def _computed(declaration: Declaration, kernel: str, *arguments: Any) -> Any:
    family, count = declared(declaration), _LEADING[kernel]
    values = [np.asarray(each, dtype=np.float64) for each in arguments]
    own, constants = values[count:][: len(family.names)], values[count + len(family.names) :]
    return getattr(kernels(family), kernel)(*values[:count], [*family.coordinates(own), *constants])


@dataclass(frozen=True)
class Part:
    """Its parameters have the `label` as a prefix, if there is one.

    What it declares no formula for is a call of its numerical kernel.
    """

    declaration: Declaration
    label: str = ""

    def __post_init__(self) -> None:
        for kernel in _LEADING:
            if (name := self._function(kernel)) not in SPECIAL:
                special_function(name, partial(_computed, self.declaration, kernel))

    def __reduce__(self) -> tuple[Any, ...]:
        return Part, (self.declaration, self.label)  # Another process needs the functions too.

    def _function(self, kernel: str) -> str:
        return f"{kernel}_{sha256(repr(self.declaration).encode()).hexdigest()[:8]}"

    @property
    def names(self) -> dict[str, str]:
        """Each parameter's name in the composite, by its own."""
        prefix = f"{self.label}_" * bool(self.label)
        return {name: prefix + name for name in self.declaration.parameters}

    def text(self, formula: Any, **values: str) -> str:
        """Return one of its formulas in brackets, with text for any of its other variables."""
        given = {name: f"({value})" for name, value in values.items()}
        return f"({as_text(formula, 'A formula', self.names | given)})"

    def _call(self, kernel: str, *leading: str) -> str:
        arguments = (*leading, *self.names.values(), *self.declaration.constants)
        return f"{self._function(kernel)}({', '.join(arguments)})"

    def log_density(self, x: str = "x") -> str:
        """Return the log-density at x."""
        return self.text(self.declaration.log_density, x=x)

    def _tail(self, own: str | None, other: str | None, kernel: str, x: str) -> str:
        if own or other:
            return self.text(own or f"1 - ({other})", x=x)
        return f"exp({self._call(kernel, x)})"

    def cdf(self, x: str = "x") -> str:
        """Return P(X <= x)."""
        return self._tail(self.declaration.cdf, self.declaration.sf, "log_cdf", x)

    def sf(self, x: str = "x") -> str:
        """Return P(X > x)."""
        return self._tail(self.declaration.sf, self.declaration.cdf, "log_sf", x)

    def quantile(self, log_p: str = "log_p", log_q: str = "log_q") -> str:
        """Return the point with these log chances below and above it."""
        if text := self.declaration.quantile:
            return self.text(text, log_p=log_p, log_q=log_q)
        # A standard member's is worked out, so that the place and the unit stay in plain sight.
        family, standard = declared(self.declaration), {}
        maps, shift, unit = symmetry(family), "0", "1"
        moving = [j for j, power in enumerate(maps.powers or ()) if power]
        if sum(maps.shifts or ()) == 1:
            shift = self.names[family.names[maps.location or 0]]
            standard[shift] = "0"
        stretching = [family.names[j] for j, power in enumerate(maps.powers or ()) if power is None]
        if maps.powers and len(moving) == 1 and len(stretching) == len(standard):
            name, domain = self.names[family.names[moving[0]]], family.domains[moving[0]]
            if domain.is_line or domain == Domain(0, np.inf):
                unit = f"{'exp' * domain.is_line}({name})**{1 / (maps.powers[moving[0]] or 1)}"
                standard[name] = "0" if domain.is_line else "1"
        call = as_text(self._call("quantile", "log_p", "log_q"), "A formula", standard)
        call = as_text(call, "A formula", {"log_p": log_p, "log_q": log_q})
        return f"({shift} + {unit}*{call})"

    @property
    def mean(self) -> str:
        """The mean."""
        return self.text(text) if (text := self.declaration.mean) else self._call("mean")

    @property
    def variance(self) -> str:
        """The variance."""
        return self.text(text) if (text := self.declaration.variance) else self._call("variance")
