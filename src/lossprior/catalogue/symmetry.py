"""How a family's parameters follow a shift of x and a change of its unit, found by trial."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from lossprior.catalogue.density import log_density
from lossprior.catalogue.form import Form
from lossprior.numerics.arrays import Floats, distinct_rows
from lossprior.symbolic.domains import Coordinates, Domain

_SHIFT, _UNIT = 0.37, 1.21
_NUDGE = 1e-5
_IN_DECADES = float(1 / np.log(10))  # The power of a mean of log10 x.
_STRETCHES = None  # In place of a power: the parameter is on the line, in the unit of x.


@dataclass(frozen=True)
class Symmetry:
    """The maps of x that carry the family onto itself.

    Attributes
    ----------
    shifts
        Which parameters move with x + d, or None if no shift keeps the family.
    powers
        Under k x, each coordinate gains its power times log k, or, where the power is None, is
        multiplied by k. None if no change of unit keeps the family.
    """

    shifts: tuple[bool, ...] | None
    powers: tuple[float | None, ...] | None

    @property
    def location(self) -> int | None:
        """The first parameter that shifts x, or failing that the only one that shifts log x."""
        if self.shifts and any(self.shifts):
            return self.shifts.index(True)
        moving = [j for j, power in enumerate(self.powers or ()) if power != 0]
        is_one = self.powers and len(moving) == 1 and self.powers[moving[0]] is not _STRETCHES
        return moving[0] if is_one else None

    def moved(self, u: Coordinates, shift: Any, log_unit: Any) -> list[Any]:
        """Return the coordinates of shift + exp(log_unit) X, given those of X."""
        moved = list(u)
        for j, power in enumerate(self.powers or ()):
            if power != 0:
                moved[j] = u[j] * np.exp(log_unit) if power is None else u[j] + power * log_unit
        for j, moves in enumerate(self.shifts or ()):
            if moves:
                moved[j] = moved[j] + shift
        return moved

    def standardised(self, u: Coordinates) -> tuple[list[Any], Any, Any]:
        """Return a member at the origin in unit 1, and the shift and log unit that give `u`."""
        shift = next((u[j] for j, moves in enumerate(self.shifts or ()) if moves), 0.0)
        log_unit = next((u[j] / power for j, power in enumerate(self.powers or ()) if power), 0.0)
        return self.moved(self.moved(u, -shift, 0.0), 0.0, -log_unit), shift, log_unit


class Distinct(NamedTuple):
    """Standard members `u`, as flat arrays; member i is shift + exp(log_unit) X[rows[i]]."""

    u: list[Floats]
    rows: Any
    shift: Any
    log_unit: Any

    @property
    def size(self) -> int:
        """The number of standard members."""
        return len(self.u[0]) if self.u else 1


def distinct_members(family: Form, u: Coordinates) -> Distinct:
    """Return the members at `u`, keeping one of those that differ only by a shift or a unit."""
    if not len(u):
        return Distinct([], np.zeros((), dtype=np.intp), 0.0, 0.0)
    standard, shift, log_unit = symmetry(family).standardised(u)
    return Distinct(*distinct_rows(standard), shift, log_unit)


@lru_cache(maxsize=256)
def symmetry(family: Form) -> Symmetry:
    """Return the family's symmetry. Fixing a parameter removes the maps that would move it."""
    recipe = family.declaration.recipe  # Cuts stay put, though a trial may not reach them.
    has_cuts = any(e.declaration.partition for e in (family, *(recipe.parts if recipe else ())))
    if family.discrete or has_cuts or not family.names:
        return Symmetry(None, None)
    if not family.fixed:
        return _by_trial(family)
    parameters = family.declaration.parameters
    whole = symmetry(family.given(**{name: parameters[name] for name in family.fixed}))
    fixed = [family.fixed.get(name) for name in parameters]

    def kept(actions: tuple[Any, ...] | None) -> Any:
        pairs = list(zip(actions or (), fixed, strict=False))
        if any(v is not None and a != 0 and (a, v) != (_STRETCHES, 0) for a, v in pairs):
            return None
        return tuple(action for action, value in pairs if value is None) or None

    return Symmetry(kept(whole.shifts), kept(whole.powers))


@np.errstate(all="ignore")
def _by_trial(family: Form) -> Symmetry:
    """Fit the parameters' moves that match a small move of x, then try them on a large one."""
    u = [row[:, None] for row in family.trial_points]
    ends = [np.broadcast_to(end, u[0].shape) for end in family.bounds(u)]
    spots = np.linspace(-0.4, 0.9, max(3, len(u)))
    x = np.array([Domain(a, b).value(spots) for a, b in np.hstack(ends)])
    density = log_density(family)

    def traits(u: Coordinates, shift: float = 0.0, unit: float = 1.0) -> Floats:
        """Return the log-density and the ends of (X - shift) / unit."""
        moved = [np.broadcast_to((end - shift) / unit, ends[0].shape) for end in family.bounds(u)]
        return np.hstack([density(shift + unit * x, u) + np.log(unit), *moved])

    def slope(at: Callable[[float], Floats]) -> Floats:
        return np.nan_to_num((at(_NUDGE) - at(-_NUDGE)) / (2 * _NUDGE), posinf=0, neginf=0)

    def fitted(columns: list[Floats], change: Floats) -> Floats:
        matrix = np.reshape(columns, (len(columns), change.size)).T
        rates = np.linalg.lstsq(matrix, -change.ravel())[0]
        return np.where(
            np.abs(rates - _IN_DECADES) < 1e-3, _IN_DECADES, np.round(2 * rates) / 2 + 0.0
        )

    def holds(maps: Symmetry, shift: float, unit: float) -> bool:
        found = traits(maps.moved(u, shift, np.log(unit)), shift, unit)
        return np.allclose(found, traits(u), rtol=1e-9, atol=1e-9)

    every = range(len(u))
    slopes = [slope(lambda h, j=j: traits([*u[:j], u[j] + h, *u[j + 1 :]])) for j in every]  # type: ignore[misc]
    lines = [j for j in every if family.domains[j].is_line]
    moves = fitted([slopes[j] for j in lines], slope(lambda h: traits(u, h)))
    shifts = tuple(j in lines and bool(moves[lines.index(j)]) for j in every)
    rates = fitted(
        slopes + [slopes[j] * u[j] for j in lines], slope(lambda h: traits(u, 0.0, np.exp(h)))
    ).tolist()
    stretched = [j for j, rate in zip(lines, rates[len(u) :], strict=True) if rate]
    powers = tuple(_STRETCHES if j in stretched else rates[j] for j in every)
    return Symmetry(
        shifts if holds(Symmetry(shifts, None), _SHIFT, 1.0) else None,
        powers if holds(Symmetry(None, powers), 0.0, _UNIT) else None,
    )
