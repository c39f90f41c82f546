"""The symbolic forms of a declared log-density, from which its numerical code is derived."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from math import inf
from typing import Any

import numpy as np
import sympy as sp

from lossprior.catalogue.builtin import BUILT_IN
from lossprior.catalogue.declaration import Declaration, Range
from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.support import Support
from lossprior.symbolic.domains import Coordinates, Domain, in_coordinates
from lossprior.symbolic.numpy_code import compiled
from lossprior.symbolic.parse import MAX_LENGTH, number, parse

_N_TRIAL_POINTS = 40


class Form(ABC):
    """All of a `Family` that its kernels need; `Family` adds what is built on those."""

    def _set_up(
        self,
        declaration: Declaration,
        fixed: Mapping[str, float] | None = None,
        ranges: Mapping[str, Range] | None = None,
    ) -> None:
        self.declaration = declaration
        self.name = declaration.name
        self.discrete = declaration.discrete
        self.fixed = dict(fixed or {})
        self.names = tuple(name for name in declaration.parameters if name not in self.fixed)
        self.domains = tuple(Domain(*declaration.parameters[name]) for name in self.names)
        stated = {**declaration.ranges, **(ranges or {})}
        self.ranges = {name: stated[name] for name in self.names if name in stated}
        self._key = (declaration, tuple(sorted(self.fixed.items())), tuple(self.ranges.items()))
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Form) and self._key == other._key)

    def __repr__(self) -> str:
        parts = [
            f"{name}={self.fixed[name]:g}"
            if name in self.fixed
            else name + (f" in {Domain(*self.ranges[name])}" if name in self.ranges else "")
            for name in (*self.declaration.parameters, *self.declaration.constants)
        ]
        own = self.declaration.partition
        return f"{self.name}({', '.join(parts)})" + (f" with {own.describe()}" if own else "")

    @property
    def is_built_in(self) -> bool:
        """Whether it is one of ours, whose stability and peaks are known."""
        return BUILT_IN.get(self.name) == self.declaration

    @abstractmethod
    def given(self, **settings: float | Range) -> "Form":
        """Return the same with parameters fixed (a number) or held to a range (a pair)."""

    @cached_property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        """The free parameters."""
        return tuple(map(Domain.symbol, self.domains, self.names))

    @cached_property
    def u(self) -> tuple[sp.Symbol, ...]:
        """The free parameters' unconstrained coordinates.

        Equal families share cached expressions, so they must have equal symbols.
        """
        index = abs(self._hash)
        return tuple(sp.Dummy(f"u_{name}", index, real=True) for name in self.names)

    @cached_property
    def unset(self) -> tuple[sp.Symbol, ...]:
        """The constants that have no value yet; they stay in the expressions as symbols."""
        missing = (name for name in self.declaration.constants if name not in self.fixed)
        return tuple(sp.Symbol(name, positive=True) for name in missing)

    @cached_property
    def _variables(self) -> dict[str, sp.Expr]:
        named = {symbol.name: symbol for symbol in (*self.symbols, *self.unset)}
        return named | {name: number(value) for name, value in self.fixed.items()}

    @cached_property
    def ends(self) -> tuple[sp.Expr, sp.Expr]:
        """The ends of the support, which may hold parameters."""
        low, high = (
            parse(end, self._variables) if isinstance(end, str) else number(end)
            for end in self.declaration.support
        )
        return low, high

    @cached_property
    def support(self) -> Support:
        """Every value that one observation can take, whatever the parameters."""
        low, high = self.ends
        return Support(
            float(low) if low.is_number else 0.0 if low.is_nonnegative else -inf,
            float(high) if high.is_number else 0.0 if high.is_nonpositive else inf,
            self.discrete,
        )

    @cached_property
    def x(self) -> sp.Symbol:
        """The observation."""
        if (self.discrete or self.declaration.atom == 0) and self.support.low == 0:
            return sp.Symbol("x", nonnegative=True)
        return Domain(self.support.low, self.support.high).symbol("x")

    def expression(self, text: str, *extra: sp.Symbol) -> sp.Expr:
        """Return text in `x` and the parameters as SymPy, with the fixed values put in."""
        symbols = {"x": self.x, **self._variables, **{each.name: each for each in extra}}
        return parse(text, symbols, inf if self.declaration.partition else MAX_LENGTH)

    @cached_property
    def log_density(self) -> sp.Expr:
        """The log-density in the stated parameters, valid on the support."""
        return self.expression(self.declaration.log_density)

    @cached_property
    def conditions(self) -> tuple[sp.Expr, ...]:
        """Expressions, monotone in x, that must be positive; none unless the support moves."""
        low, high = self.ends
        every = [self.x - low, high - self.x]
        if self.declaration.inside:
            every.append(self.expression(self.declaration.inside))
        return tuple(each for each in every if each.has(*self.symbols))

    def stable(self, expression: sp.Expr) -> sp.Expr:
        """Return an expression in the coordinates `u`, in a form that holds in the far tails."""
        return in_coordinates(
            expression, dict(zip(self.symbols, zip(self.u, self.domains, strict=True), strict=True))
        )

    def coordinates(self, values: Sequence[Any]) -> list[Any]:
        """Return the coordinates of parameter values."""
        return list(map(Domain.coordinate, self.domains, values))

    def values(self, u: Coordinates) -> list[Any]:
        """Return the parameter values at coordinates."""
        return list(map(Domain.value, self.domains, u))

    @cached_property
    def _bounds(self) -> Any:
        lows, highs = [self.ends[0]], [self.ends[1]]
        if self.declaration.inside:
            inside = self.expression(self.declaration.inside)
            is_logged = inside.has(sp.log(self.x))
            inside = inside.xreplace({sp.log(self.x): self.x})
            rate = inside.diff(self.x)
            edge = -inside.subs(self.x, 0) / rate if rate != 0 else sp.S.Zero
            edge = sp.exp(edge) if is_logged else edge
            lows.append(sp.Piecewise((edge, rate > 0), (-sp.oo, True)))
            highs.append(sp.Piecewise((edge, rate < 0), (sp.oo, True)))
        arguments = [*self.symbols, *self.unset]
        return compiled(arguments, lows), compiled(arguments, highs)

    def bounds(self, u: Coordinates) -> tuple[Any, Any]:
        """Return the ends of the support at coordinates, which any unset constants follow."""
        if not self.conditions and not self.unset and not self.declaration.inside:
            return self.support.low, self.support.high
        values = [np.asarray(each) for each in (*self.values(u), *u[len(self.names) :])]
        lows, highs = (ends(*values) for ends in self._bounds)
        return np.maximum(lows[0], lows[-1]), np.minimum(highs[0], highs[-1])

    @cached_property
    def trial_points(self) -> list[Floats]:
        """Coordinates of a few ordinary members of the family, at which to test a property."""
        draws = np.random.default_rng(0).uniform(-0.6, 0.9, (len(self.names), _N_TRIAL_POINTS))
        points = [
            domain.ordinary + row / 3 if domain.ordinary else row
            for row, domain in zip(draws, self.domains, strict=True)
        ]
        with np.errstate(all="ignore"):
            low, high = self.bounds([*points, *[7.0] * len(self.unset)])
        valid = np.broadcast_to(low < high, _N_TRIAL_POINTS)
        if not valid.any():
            raise InputError(f"The support of {self.name} is empty. Its lower end comes first.")
        return [row[valid][:4] for row in points]
