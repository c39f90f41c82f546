"""From the arguments of `score_prior` to a shape and its profile."""

from dataclasses import dataclass, replace
from math import exp, inf, log, log1p, sqrt
from typing import Any

import numpy as np

from lossprior.errors import InputError, unknown
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.optimise.roots import rising_root, root_between
from lossprior.priors.profiles import (
    LEVEL,
    Bowl,
    Flat,
    Lomax,
    Plateau,
    Profile,
    Shoulder,
    exp_remainder,
)
from lossprior.priors.stated import positive_number

_USES = {
    "peak": ("u0", "reach", "c", "w"),
    "smooth": ("u0", "reach", "w"),
    "flat": ("u0", "w"),
    "bowl": ("c", "w"),
    "lomax": ("scale",),
}
_MOST_U0 = {"peak": 400.0, "smooth": 1e160}
_REACHES = (1e-75, 1e100)  # In the unit 1 / sqrt(w).
_LONGEST_CURVE = 40.0


@dataclass(frozen=True)
class Shape:
    """A resolved shape. The profile's distances are in `unit`; None marks what does not apply."""

    name: str
    profile: Profile
    unit: float
    u0: float | None = None
    c: float | None = None
    reach: float = inf


FLAT = Shape("flat", Flat(), 1.0, 0.0, 2.0)


def resolve(stated: dict[str, Any], farthest: float, is_line: bool) -> Shape:
    """Return the shape for the stated arguments; `farthest` is from the centre to the far end."""
    given = {
        role: positive_number(stated[role], role, or_zero=role in ("u0", "c"))
        for role in ("u0", "reach", "c", "w", "scale")
        if stated[role] is not None
    }
    if given["w"] == 1:
        del given["w"]
    name = _default_name(given, farthest, is_line) if stated["shape"] is None else stated["shape"]
    if not isinstance(name, str) or name not in _USES:
        raise unknown("shape", name, _USES)
    for role, value in given.items():
        if role not in _USES[name] or ((name, role) in (("flat", "u0"), ("bowl", "c")) and value):
            users = [shape for shape in ("peak", "smooth", "lomax") if role in _USES[shape]]
            raise InputError(
                f"The {name} shape does not use {role}={value:g}. Leave it out, or choose "
                f"shape={users[0]!r}."
            )
    w = given.get("w", 1.0)
    if name == "lomax":
        return Shape(name, Lomax(), given.get("scale", 1.0))
    if name == "flat":
        return replace(FLAT, c=2 * w)
    if name == "bowl":
        if farthest == inf:
            raise InputError(
                "A bowl (c = 0) keeps rising, so it needs a bounded domain, such as (-2, 2)."
            )
        return Shape(name, Bowl(farthest * sqrt(w)), 1 / sqrt(w), -1.0, 0.0)
    return _bounded_shape(name, given, w, farthest)


def _default_name(given: dict[str, float], farthest: float, is_line: bool) -> str:
    if "c" in given:
        return "peak" if given["c"] else "bowl"
    if given.get("u0") == 0:
        return "flat"
    if farthest == inf and "u0" not in given and "reach" not in given:
        return "lomax"
    return "smooth" if is_line else "peak"


def _bounded_shape(name: str, given: dict[str, float], w: float, farthest: float) -> Shape:
    if "u0" in given and "reach" in given:
        raise InputError("Give u0 or reach, not both: each fixes the other.")
    c = given.get("c", 2 * w) / w if name == "peak" else None
    if c is not None and not 1e-100 < c < 1e100:
        raise InputError(f"A peak needs c / w between 1e-100 and 1e100, but it is {c:g}.")
    if "u0" in given:
        u0 = given["u0"]
        profile = _from_u0(name, u0, c, w)
        reach = profile.reach / sqrt(w)
    else:
        reach = given.get("reach", farthest)
        if reach == inf:
            raise InputError(
                f"On an unbounded domain the {name} shape needs u0 or reach, such as reach=100. "
                "Its support is bounded; the default Lomax shape has none."
            )
        shoulder = _from_reach(name, reach, c, w)
        level = max(reach * sqrt(w) - _LONGEST_CURVE, 0.0) if c in (None, 2) else 0.0
        profile, u0 = Plateau(level, shoulder) if level else shoulder, shoulder.u0 * exp(-level)
    return Shape(name, profile, reach / profile.reach, u0, w * (c or _smooth_c(u0)), reach)


def _smooth_c(u0: float) -> float:
    """Return the c / w of a smooth centre, which is also the least that a peak can have."""
    return 2 * (1 + u0) * exp(-u0)


def _shoulder(u0: float, c: float | None) -> Shoulder:
    """Return the profile of a peak with this c / w, or of a smooth centre if it is None."""
    if c is None:
        return Shoulder(u0, 0.0)
    if u0 > 1:
        squared = c * exp(u0) - 2 * (1 + u0)
    else:
        squared = (c - 2) * exp(u0) + 2 * float(exp_remainder(floats(u0)))
    return Shoulder(u0, sqrt(max(squared, 0.0)))


def _from_u0(name: str, u0: float, c: float | None, w: float) -> Profile:
    if not 0 < u0 <= _MOST_U0[name]:
        raise InputError(
            f"The {name} shape needs u0 above 0 and at most {_MOST_U0[name]:g}, but got {u0:g}. "
            "For u0 = 0 use shape='flat'."
        )
    if c is not None and c < _smooth_c(u0) * (1 - 1e-15):
        raise InputError(
            f"With u0 = {u0:g} a peak needs c of at least 2w(1 + u0)exp(-u0) = "
            f"{w * _smooth_c(u0):.10g}, but got {w * c:g}. Raise c, or leave it out."
        )
    if u0 < LEVEL and c in (None, 2):
        return Plateau(log(LEVEL) - log(u0), _shoulder(LEVEL, c))
    return _shoulder(u0, c)


def _least_u0(c: float) -> float:
    """Return the u0 at which a peak with this c / w becomes smooth; for c / w above 2, about 0."""
    if c > 2:
        return 1e-30

    def excess(log_u0: Floats) -> Floats:
        u0 = exp(min(float(log_u0), 10))
        fall = log1p(float(exp_remainder(floats(u0))) / (1 + u0)) if u0 < 1 else u0 - log1p(u0)
        return floats(fall + log(c / 2))

    return exp(rising_root(excess, 0.0, 1.0, 1e-15))


@np.errstate(all="ignore")
def _from_reach(name: str, reach: float, c: float | None, w: float) -> Shoulder:
    """Return the profile, less any plateau that a long reach begins with."""
    length = reach * sqrt(w)
    if not _REACHES[0] <= length <= _REACHES[1]:
        raise InputError(
            f"reach times the root of w must lie between {_REACHES[0]:g} and {_REACHES[1]:g}, but "
            f"is {length:g}. Change w, or the unit."
        )
    is_free = c in (None, 2)
    curve = min(length, _LONGEST_CURVE) if is_free else length

    def excess(log_u0: Floats) -> Floats:
        return floats(log(curve / _shoulder(exp(log_u0), c).length()))

    if c is None or is_free:
        short = log(5 / curve**2) if c is None else log(2 * log1p(1.5 / curve))
        guess = short if curve < 1.5 else (1.6 if c is None else 0.9) - curve
        return _shoulder(exp(rising_root(excess, guess, 0.1, 1e-13)), c)
    ends = floats(log(_least_u0(c))), floats(log(_MOST_U0[name]))
    values = excess(ends[0]), excess(ends[1])
    if not values[0] < 0 < values[1]:
        longest, shortest = (reach * exp(-value) for value in values)
        raise InputError(
            f"With c = {c * w:g} the reach lies between {shortest:.3g} and {longest:.10g}, so no "
            f"u0 gives {reach:g}. Leave c out, which allows any reach, or give u0."
        )
    return _shoulder(exp(root_between(excess, ends, values, 1e-15)), c)
