"""Jaynes's prior: the density of greatest entropy that has given expectations."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from lossprior.catalogue.family import Family
from lossprior.errors import ConvergenceError, InputError
from lossprior.messages import FamilyWith
from lossprior.numerics.arrays import Floats, Mask
from lossprior.numerics.optimise.roots import rising_root
from lossprior.numerics.quadrature.panels import interval_rule
from lossprior.numerics.sampling.tilting import balancing_rates, tilted
from lossprior.priors.derived import DerivedFactor, Form, in_parameters, kinks_of
from lossprior.symbolic.logs import log_of
from lossprior.symbolic.numpy_code import compiled
from lossprior.symbolic.parse import number

_PANELS = {1: 90, 2: 22, 3: 7}  # On each axis, by the number of parameters that are linked.
_PASSES = 6


@dataclass(frozen=True)
class EntropyFactor(DerivedFactor):
    """base x exp(sum of multiplier x g), with each E g as stated in `constraints`."""

    kind = "maximum_entropy"
    holds_belief = True
    constraints: tuple[tuple[str, float], ...]
    base: str = "1"

    def statement(self) -> dict[str, Any]:
        texts, values = ([pair[j] for pair in self.constraints] for j in (0, 1))
        return {"kind": self.kind, "expressions": texts, "expectations": values, "base": self.base}

    def describe(self) -> str:
        stated = ", ".join(f"E[{text}] = {value:g}" for text, value in self.constraints)
        base = "" if self.base == "1" else f", relative to {self.base}"
        return f"maximum entropy with {stated or 'no constraint'}{base}"

    @cached_property
    def _solved(self) -> tuple[sp.Expr, dict[str, tuple[float, ...]]]:
        """The exponent, and each parameter's quartiles."""
        family, exponent = self.family, sp.S.Zero
        quartiles: dict[str, tuple[float, ...]] = {}
        offsets = constraint_offsets(family, self.constraints)
        base = in_parameters(family, self.base, "base")
        for block in _blocks(family, offsets, sp.Mul.make_args(sp.factor_terms(base))):
            with np.errstate(all="ignore"):
                rates, marks = _solve(family, block)
            quartiles |= marks
            for rate, offset in zip(rates.tolist(), block.offsets, strict=True):
                exponent += number(rate) * offset.as_independent(*family.symbols, as_Add=True)[1]
        return exponent, quartiles

    def derive(self) -> Form:
        family, exponent = self.family, self._solved[0]
        base = in_parameters(family, self.base, "base")
        log_density = compiled(family.u, log_of(family.stable(base)) + family.stable(exponent))
        return Form(log_density, base * sp.exp(exponent))

    @property
    def starting_points(self) -> Mapping[str, tuple[float, ...]]:
        return self._solved[1]


def constraint_offsets(family: Family, constraints: tuple[tuple[str, float], ...]) -> list[sp.Expr]:
    """Return each constrained function less its stated expectation."""
    offsets = []
    for text, value in constraints:
        function = in_parameters(family, text, "A constraint")
        if not function.has(*family.symbols):
            raise InputError(f"The constraint on {text!r} holds no free parameter. Leave it out.")
        offsets.append(function - number(value))
    return offsets


def no_maximiser(names: str) -> InputError:
    """Return the refusal of constraints that no density of greatest entropy meets."""
    return InputError(
        f"No distribution of {names} has the greatest entropy under these constraints. Either "
        "they cannot all hold, or they leave it free to spread without end: a parameter on the "
        "line needs a mean and a second moment, and a positive one a mean, with an sd no larger. "
        "Change the constraints, or bound the parameter with " + FamilyWith(None, "name") + "."
    )


class _Block(NamedTuple):
    """Parameters that constraints link, with their offsets and their share of the base."""

    positions: list[int]
    offsets: list[sp.Expr]
    base: sp.Expr


def _blocks(family: Family, offsets: list[sp.Expr], bases: tuple[sp.Expr, ...]) -> Iterator[_Block]:
    groups = [{symbol} for symbol in family.symbols]
    for linked in (each.free_symbols for each in (*offsets, *bases) if each.free_symbols):
        joined = set().union(*(group for group in groups if group & linked))
        groups = [group for group in groups if not group & linked] + [joined]
    for group in groups:
        if len(group) not in _PANELS:
            raise InputError(f"Constraints may link {max(_PANELS)} parameters, not {len(group)}.")
        yield _Block(
            [j for j, symbol in enumerate(family.symbols) if symbol in group],
            [each for each in offsets if each.free_symbols & group],
            sp.Mul(*(each for each in bases if each.free_symbols & group)),
        )


class _Axis(NamedTuple):
    """A coordinate, centre + width sinh(t), out to `span` on either side."""

    centre: float
    width: float
    span: float


class _Integrals:
    """The offsets and the base's log weights on a product of axes."""

    def __init__(self, family: Family, block: _Block) -> None:
        self.domains = [family.domains[j] for j in block.positions]
        self.names = [family.names[j] for j in block.positions]
        u = [family.u[j] for j in block.positions]
        self.offsets = compiled(u, [family.stable(each) for each in block.offsets])
        self.log_base = compiled(u, log_of(family.stable(block.base)))
        corners = kinks_of(sp.Tuple(block.base, *block.offsets), family.symbols, family.domains)
        self.ends, self.corners = [], []
        for name, domain in zip(self.names, self.domains, strict=True):
            ends = domain.coordinate(np.array(family.ranges.get(name, (domain.low, domain.high))))
            self.ends.append(ends if domain.is_line else np.clip(ends, -600, 100))
            self.corners.append(domain.coordinate(np.array(corners.get(name, ()))))

    def on(self, axes: list[_Axis], extra: int = 0) -> tuple[list[Floats], Floats, Floats, Mask]:
        """Return each axis's nodes, the offsets, the log weights, and which nodes are outermost."""
        nodes, logs, outer = [], [], []
        for (centre, width, span), domain, ends, corners in zip(
            axes, self.domains, self.ends, self.corners, strict=True
        ):
            reached = np.clip([centre - span, centre + span], *ends)
            first, last = np.arcsinh((reached - centre) / width)
            edges = np.linspace(first, last, _PANELS[len(axes)] + extra + 1)
            edges = np.union1d(edges, np.clip(np.arcsinh((corners - centre) / width), first, last))
            t, weights = (each.ravel() for each in interval_rule(edges[:-1], edges[1:]))
            nodes.append(centre + width * np.sinh(t))
            logs.append(np.log(weights * width * np.cosh(t)) + domain.log_slope(nodes[-1]))
            is_open = (reached != ends) | np.isin(ends, (-600, 100))
            outer.append((t < edges[0] + 0.1) & is_open[0] | (t > edges[-1] - 0.1) & is_open[1])
        grid = np.meshgrid(*nodes, indexing="ij")
        log_weights = (reduce(np.add.outer, logs) + self.log_base(*grid)).ravel()
        offsets = np.reshape(self.offsets(*grid), (-1, log_weights.size))
        if np.isnan(offsets).any() or np.isnan(log_weights).any():
            raise InputError(
                f"A constraint is undefined, or the base negative, for some values of "
                f"{' and '.join(self.names)}. Correct it, or narrow the parameter's range."
            )
        outermost = reduce(np.logical_or.outer, outer).ravel()
        return nodes, np.clip(offsets, -1e140, 1e140), np.fmax(log_weights, -1e300), outermost


def _first_axes(family: Family, block: _Block, integrals: _Integrals) -> list[_Axis]:
    """Centre each axis where a constraint on it alone is met, and spread it widely."""
    axes = []
    for k, (j, domain) in enumerate(zip(block.positions, integrals.domains, strict=True)):
        roots = []
        for row, offset in enumerate(block.offsets):
            if offset.free_symbols == {family.symbols[j]}:
                signs = np.array([1.0, -1.0])

                def signed(u: Floats, row: int = row, signs: Floats = signs) -> Floats:
                    return signs * integrals.offsets(*[u] * len(block.positions))[row]

                found = rising_root(signed, np.zeros(2), 1.0)
                roots += found[np.isfinite(found)][:1].tolist()
        centre = float(np.clip(roots[0] if roots else 0.0, *integrals.ends[k]))
        size = (max(map(abs, roots), default=0.0) or 1.0) if domain.is_line else 1.0
        width = 1e-3 ** (3 - len(block.positions)) * size / 2
        axes.append(_Axis(centre, width, size * (100 if domain.is_line else 12)))
    return axes


def _solve(family: Family, block: _Block) -> tuple[Floats, dict[str, tuple[float, ...]]]:
    """Return the multipliers, and each parameter's quartiles.

    A multiplier may be exactly 0 with any more making the integral infinite, as for an sd equal to
    the mean. Newton's steps cannot settle there, so each is then tried at 0.
    """
    integrals, rows = _Integrals(family, block), np.arange(len(block.offsets))
    axes = _first_axes(family, block, integrals)
    try:
        return _solve_for(rows >= 0, integrals, list(axes))
    except (InputError, ConvergenceError):
        for row in rows:
            with suppress(InputError, ConvergenceError):
                return _solve_for(rows != row, integrals, list(axes))
        raise


def _solve_for(
    active: Mask, integrals: _Integrals, axes: list[_Axis]
) -> tuple[Floats, dict[str, tuple[float, ...]]]:
    """Solve on a grid, fit the next grid to that answer, and stop when the next agrees."""
    rates: Floats | None = None
    marks: dict[str, tuple[float, ...]] = {}
    refusal = no_maximiser(" and ".join(integrals.names))
    for attempt in range(_PASSES):
        nodes, offsets, log_weights, outermost = integrals.on(axes, attempt % 2)
        if rates is not None:
            masses = tilted(offsets, log_weights, rates)
            sizes = np.abs(offsets) @ masses
            escaping = (np.abs(offsets) @ (masses * outermost) > 1e-9 * sizes).any()
            escaping |= masses[outermost].sum() > 1e-9
            tolerance = 1e-9 if len(axes) == 1 else 1e-6
            if (
                attempt > 1
                and not escaping
                and (np.abs(offsets @ masses) <= tolerance * sizes).all()
            ):
                break
            rates = None if escaping else rates
        start = None if rates is None else rates[active]
        found = balancing_rates(offsets[active], log_weights, start) if active.any() else 0.0
        if found is None:
            raise refusal
        rates = np.zeros(len(active))
        rates[active] = found
        masses = tilted(offsets, log_weights, rates)
        escaping = masses[outermost].sum() > 1e-9
        # A multiplier that is only rounding must not decide how the tail falls.
        rates = np.where(np.abs(rates) * (np.abs(offsets) @ masses) < 1e-9, 0.0, rates)
        table = masses.reshape([len(each) for each in nodes])
        for k, (line, domain) in enumerate(zip(nodes, integrals.domains, strict=True)):
            running = table.sum(axis=tuple(set(range(len(nodes))) - {k})).cumsum()
            first, low, middle, high, last = np.interp(
                [1e-9, 0.25, 0.5, 0.75, 1 - 1e-9], running, line
            )
            marks[integrals.names[k]] = tuple(domain.value(np.array([low, middle, high])).tolist())
            farthest = max(last - middle, middle - first)
            margin = 4 if not domain.is_line else 1e8 if farthest > 30 * (high - low) else 30
            axes[k] = _Axis(middle, high - low, farthest * margin)
    else:
        if escaping or np.abs(offsets @ masses / sizes).max(initial=0) > 1e-3:
            raise refusal
        raise ConvergenceError(
            f"The constraints on {' and '.join(integrals.names)} could not be met to six digits. "
            "Write them with smooth functions, or on one parameter each."
        )
    return rates, marks
