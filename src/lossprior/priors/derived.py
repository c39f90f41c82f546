"""What the factors that are worked out from a family have in common."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import sympy as sp

from lossprior.catalogue.custom import as_text
from lossprior.catalogue.family import Family
from lossprior.catalogue.information import information
from lossprior.errors import InputError
from lossprior.messages import Call
from lossprior.priors.factor import Factor
from lossprior.symbolic.domains import Coordinates, Domain
from lossprior.symbolic.logs import log_of
from lossprior.symbolic.numpy_code import compiled
from lossprior.symbolic.parse import number, parse

Function = TypeVar("Function", bound=Callable[..., Any])

_OBJECTIVES: set[Callable[..., Any]] = set()


class Form(NamedTuple):
    """A log-density as a function of the coordinates, any closed form, and how it was found."""

    log_density: Callable[..., Any]
    expression: sp.Expr | None = None
    note: str = ""


@dataclass(frozen=True)
class DerivedFactor(Factor):
    """Its fields are what the user stated; the density is derived from them once.

    `kind` names the public function, marked `objective`, that takes the family and the other
    fields by their names. That is all that saving, reports and ``--objective`` need.
    """

    kind: ClassVar[str]
    family: Family

    def __post_init__(self) -> None:
        self.form  # noqa: B018 (refuses now what does not exist)

    @abstractmethod
    def derive(self) -> Form: ...

    def statement(self) -> dict[str, Any]:
        return {"kind": self.kind} | {e.name: getattr(self, e.name) for e in fields(self)[1:]}

    @cached_property
    def form(self) -> Form:
        """The result of the derivation, which equal factors share."""
        return _form(self)

    def log_density(self, u: Coordinates) -> Any:
        return self.form.log_density(*u)

    @property
    def expression(self) -> sp.Expr | None:
        return self.form.expression

    @cached_property
    def corners(self) -> Mapping[str, tuple[float, ...]]:
        family, expression = self.family, self.expression
        return {} if expression is None else kinks_of(expression, family.symbols, family.domains)


def objective(function: Function) -> Function:
    """Let saved files and the command line call a public function of a model, by its name."""
    _OBJECTIVES.add(function)
    return function


def objective_named(package: Any, name: str) -> Callable[..., Any] | None:
    """Return the function that the package exports under a name, if it is marked `objective`."""
    function = getattr(package, name) if name in package.__all__ else None
    return function if function in _OBJECTIVES else None


@lru_cache(maxsize=256)
@np.errstate(all="ignore")
def _form(factor: DerivedFactor) -> Form:
    return factor.derive()


def closed_form(family: Family, density: sp.Expr, note: str = "") -> Form:
    """Return the form of a density in the parameters' symbols, less its constant."""
    shape = density.as_independent(*family.symbols, as_Add=False)[1]
    return Form(compiled(family.u, log_of(family.stable(shape))), shape, note)


def in_parameters(family: Family, text: Any, role: str) -> sp.Expr:
    """Return a user's expression in the family's parameters."""
    fixed = {name: number(value) for name, value in family.fixed.items()}
    return parse(as_text(text, role), fixed | dict(zip(family.names, family.symbols, strict=True)))


def kinks_of(
    expression: sp.Expr, symbols: Sequence[sp.Symbol], domains: Sequence[Domain]
) -> dict[str, tuple[float, ...]]:
    """Return the values of single parameters at which an expression bends or jumps."""
    switches = [each.args[0] for each in expression.atoms(sp.Abs, sp.sign)]
    switches += [each.args[0] - each.args[1] for each in expression.atoms(sp.Rel, sp.Max, sp.Min)]
    found = {}
    for symbol, domain in zip(symbols, domains, strict=True):
        linear = [s for s in switches if s.free_symbols == {symbol} and s.diff(symbol).is_number]
        roots = {float(-each.subs(symbol, 0) / each.diff(symbol)) for each in linear}
        if inside := sorted(root for root in roots if domain.low < root < domain.high):
            found[symbol.name] = tuple(inside)
    return found


def stated_slopes(family: Family) -> list[sp.Expr]:
    """Return each parameter's derivative by its coordinate, short of a constant."""
    return [
        sp.Mul(*(gap for gap in (symbol - low, high - symbol) if not gap.has(sp.oo, -sp.oo)))
        for symbol, (low, high) in zip(
            family.symbols, (domain.ends() for domain in family.domains), strict=True
        )
    ]


def log_slopes(family: Family, u: Coordinates) -> Any:
    """Return what turns a log-density of the parameters into one of their coordinates."""
    return sum(domain.log_slope(each) for domain, each in zip(family.domains, u, strict=True))


def require_information(family: Family, prior: str) -> None:
    """Refuse a family that has no Fisher information."""
    if jumps := information(family).jumps:
        raise InputError(
            f"{prior} rests on Fisher information, which does not exist for the {family.name} "
            f"family: its density jumps at a point that moves with {family.names[jumps[0]]}. Use "
            + Call("lp.loss_matching")
            + ", or "
            + Call("lp.reference")
            + "."
        )
