"""The distribution of the groups' effects, and its parameters.

An effect is always held as a shift of the linear predictor from the coefficient on which it is
centred. Arrays of effects have the axes (effect, group, node, draw).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from math import inf, log, pi
from typing import Any

import numpy as np
import sympy as sp
from scipy.special import ndtr

from lossprior.catalogue import lookup
from lossprior.catalogue.declaration import Range
from lossprior.catalogue.family import Family
from lossprior.catalogue.kernels import kernels
from lossprior.catalogue.symmetry import symmetry
from lossprior.catalogue.traits import (
    coordinate_log_density,
    has_density_of,
    is_normal,
    least_tail_index,
)
from lossprior.models.regression.response import economical
from lossprior.numerics import stacks
from lossprior.numerics.arrays import Floats
from lossprior.symbolic.domains import Coordinates, Domain, in_coordinates, slope
from lossprior.symbolic.numpy_code import compiled
from lossprior.symbolic.stable import softplus


class Confined:
    """Parameters that a prior holds within limits, each with a free coordinate w between them."""

    def __init__(
        self, names: Sequence[str], domains: Sequence[Domain], limits: Mapping[str, Range]
    ) -> None:
        self.domains = list(domains)
        self.supports = [
            Domain(*limits[name]) if name in limits else domain
            for name, domain in zip(names, domains, strict=True)
        ]

    def outward(self, w: Coordinates) -> list[Any]:
        """Return the coordinates on the parameters' whole domains."""
        return _recoded(w, self.supports, self.domains)

    def inward(self, u: Coordinates) -> list[Any]:
        """Invert `outward`."""
        return _recoded(u, self.domains, self.supports)

    def log_jacobian(self, w: Coordinates) -> Any:
        """Return the log of the stated values' derivatives by w."""
        return sum(map(Domain.log_slope, self.supports, w))


def _recoded(values: Coordinates, old: list[Domain], new: list[Domain]) -> list[Any]:
    triples = zip(values, old, new, strict=True)
    return [each if a == b else b.coordinate(a.value(each)) for each, a, b in triples]


class Margin:
    """One effect's family. Its parameters are a centre, if it can shift, and the coordinates w.

    Attributes
    ----------
    is_centred
        Whether the centre is the coefficient with the effect's name. If not, the effect is a draw
        from the family as it stands.
    replaces
        Whether the family is on a rate or a chance, so that its own parameters are reported in
        place of that coefficient.
    shown
        The positions of the family's parameters that are reported under `names`.
    """

    def __init__(self, label: str, family: Family | None, limits: Mapping[str, Range]) -> None:
        self.label = label
        self.family = family = family or lookup.family("normal", mean=0)
        self.scale = Domain(family.support.low, family.support.high)
        self.is_beta = has_density_of(family, "beta") and len(family.names) == 2
        self.is_gamma = has_density_of(family, "gamma")
        maps = symmetry(family)
        self.powers = maps.powers or (0.0,) * len(family.names)
        steps = maps.shifts if self.scale.is_line else maps.powers
        self._steps = [float(each or 0) for each in steps or [0] * len(family.names)]
        self.anchor = next((j for j, step in enumerate(self._steps) if step), None)
        self.is_centred = self.is_beta or self.anchor is not None
        self.replaces = self.is_centred and not self.scale.is_line
        self._free = [j for j in range(len(family.names)) if j != self.anchor][self.is_beta :]
        self.shown = list(range(len(family.names))) if self.replaces else self._free
        self.names = tuple(f"{label}_{family.names[j]}" for j in self.shown)
        still = [name for name, step in zip(family.names, self._steps, strict=True) if not step]
        self.confined = Confined(
            [family.names[j] for j in self._free],
            [family.domains[j] for j in self._free],
            {} if self.is_beta else {name: limits[name] for name in still if name in limits},
        )
        self.size = len(self._free)

    @cached_property
    def _normal(self) -> tuple[float, float] | None:
        """For an effect that is normal about zero: its log sd at coordinate 0, and its slope."""
        if len(self._free) > 1 or not is_normal(self.family):
            return None
        u = [np.arange(3.0) * (j in self._free) for j in range(len(self.family.names))]
        z = np.array([[-1.0], [0.0], [1.0]])
        low, middle, high = coordinate_log_density(self.family, z, u) + np.zeros(3)
        log_sd = (-np.log(2 * middle - low - high) / 2).round(12)
        is_plain = np.allclose(low, high) and np.allclose(np.diff(log_sd, 2), 0)
        return (log_sd[0], log_sd[1] - log_sd[0]) if is_plain else None

    @property
    def is_normal(self) -> bool:
        """Whether the effect is normal about zero."""
        return self._normal is not None

    @cached_property
    def tail_index(self) -> float:
        """The order below which the effect has moments, whatever its parameters."""
        family, pairs = self.family, zip(self._free, self.confined.supports, strict=True)
        shapes = {family.names[j]: support for j, support in pairs if self.powers[j] == 0}
        return inf if self.is_normal else least_tail_index(family, shapes)

    def _standard(self, w: Coordinates) -> list[Any]:
        """Return the family's coordinates when its centre is zero."""
        u = self.confined.outward(w)
        if self.anchor is not None:
            u.insert(self.anchor, 0.0)
            if self.is_gamma or has_density_of(self.family, "inverse_gamma"):
                # So that the centre is about the mean.
                u[self.anchor] = u[0] if w else log(*self.family.fixed.values())
        return u

    def coordinates(self, centre: Any, w: Coordinates) -> list[Any]:
        """Return the family's coordinates."""
        if self.is_beta:  # The centre is the mean's logit, and w is log(a + b).
            return [w[0] - softplus(-centre), w[0] - softplus(centre)]
        pairs = zip(self._standard(w), self._steps, strict=True)
        return [u + step * centre if step else u for u, step in pairs]

    def from_coordinates(self, u: Coordinates) -> tuple[Any, list[Any]]:
        """Invert `coordinates`."""
        if self.is_beta:
            return u[0] - u[1], [np.logaddexp(u[0], u[1])]
        if self.anchor is None:
            return 0.0, self.confined.inward(u)
        rough = self._standard(self.confined.inward([u[j] for j in self._free]))
        centre = (u[self.anchor] - rough[self.anchor]) / self._steps[self.anchor]
        return centre, self.confined.inward([u[j] - self._steps[j] * centre for j in self._free])

    def log_jacobian(self, centre: Any, w: Coordinates) -> Any:
        """Return the log determinant of the family's stated values by the centre and w."""
        total = self.confined.log_jacobian(w)
        if not self.replaces:
            return total
        total = total + sum(map(Domain.log_slope, self.family.domains, self.coordinates(centre, w)))
        total = total - sum(map(Domain.log_slope, self.confined.domains, self.confined.outward(w)))
        return total + (0.0 if self.anchor is None else log(abs(self._steps[self.anchor])))

    def around(self, log_sd: float) -> list[float]:
        """Return coordinates w at which the effect has roughly this spread."""
        if self.scale.is_line:
            u = [log_sd * power if (power := self.powers[j]) else 1.0 for j in self._free]
        else:
            u = [log_sd / self._normal[1] if self._normal else 1.0 for _ in self._free]
        return list(np.nan_to_num(self.confined.inward(u), posinf=0, neginf=0))

    def sd(self, w: Coordinates) -> Any:
        """Return a normal effect's standard deviation."""
        assert self._normal is not None
        log_unit, power = self._normal
        return np.exp(log_unit + power * sum(self.confined.outward(w)))

    def effects(self, centre: Any, w: Coordinates) -> "FamilyEffects":
        """Return the distribution of the effect."""
        if self.is_beta:
            return FamilyEffects(self.family, self.coordinates(centre, w), centre)
        return FamilyEffects(self.family, self._standard(w), 0.0)


class Effects(ABC):
    """The distribution of one group's effects, at each of some draws of its parameters."""

    @property
    @abstractmethod
    def precision(self) -> Floats:
        """The inverse covariance of a normal that resembles it."""

    @abstractmethod
    def log_density(self, effects: Floats) -> Floats:
        """Return each group's log-density."""

    @abstractmethod
    def slopes(self, effects: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the log-density, its gradient, and a positive stand-in for minus its Hessian."""

    @abstractmethod
    def from_normals(self, normals: Floats) -> Floats:
        """Return the effects that have these normal scores."""


class NormalEffects(Effects):
    """Mean zero, and the covariance `root` × `root`ᵀ."""

    def __init__(self, root: Floats) -> None:
        self.root = root[:, :, None, None]

    @cached_property
    def precision(self) -> Floats:
        inverse = stacks.solve_lower(self.root, stacks.identity(len(self.root), 3))
        return stacks.squared(inverse.swapaxes(0, 1))

    @cached_property
    def _log_scale(self) -> Floats:
        return -stacks.log_determinant(self.root) - len(self.root) * log(2 * pi) / 2

    def log_density(self, effects: Floats) -> Floats:
        scores = stacks.solve_lower(self.root, effects)
        return self._log_scale - 0.5 * stacks.inner(scores, scores)

    def slopes(self, effects: Floats) -> tuple[Floats, Floats, Floats]:
        gradient = stacks.times(-self.precision, effects)
        return self._log_scale + 0.5 * stacks.inner(gradient, effects), gradient, self.precision

    def from_normals(self, normals: Floats) -> Floats:
        return stacks.times(self.root, normals)


class FamilyEffects(Effects):
    """One effect b, such that `centre` + b is the coordinate of a draw from the family at `u`."""

    def __init__(self, family: Family, u: Coordinates, centre: Any) -> None:
        self.family, self.u, self.centre = family, u, centre

    @cached_property
    def precision(self) -> Floats:
        # Just off the centre, where a density with a corner there has its slope.
        _, first, second = _on_line(self.family)[1](
            np.full((1,) * 3, 1e-300) + self.centre, *self.u
        )
        shape = np.broadcast_shapes((1,) * 5, *map(np.shape, self.u))
        return np.broadcast_to(np.maximum(second, first**2), shape)

    def log_density(self, effects: Floats) -> Floats:
        return _on_line(self.family)[0](effects[0] + self.centre, *self.u)

    def slopes(self, effects: Floats) -> tuple[Floats, Floats, Floats]:
        value, first, second = _on_line(self.family)[1](effects[0] + self.centre, *self.u)
        return value, first[None], np.maximum(second, np.minimum(self.precision, first**2))

    def from_normals(self, normals: Floats) -> Floats:
        support, logs = self.family.support, np.log([ndtr(normals), ndtr(-normals)])
        drawn = kernels(self.family).quantile(logs[0], logs[1], self.u)
        inside = np.nextafter([support.low, support.high], [support.high, support.low])
        return Domain(support.low, support.high).coordinate(drawn.clip(*inside)) - self.centre


@lru_cache(maxsize=64)
def _on_line(family: Family) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return the log-density of x's coordinate, alone and with its slope and curvature."""
    t, scale = sp.Dummy("t", real=True), Domain(family.support.low, family.support.high)
    stretch = sp.log(slope(t, *scale.ends()), evaluate=False)
    value = in_coordinates(kernels(family).log_density_expression + stretch, {family.x: (t, scale)})
    forms = [value, economical(value.diff(t)), economical(-value.diff(t, 2))]
    return compiled([t, *family.u], value), compiled([t, *family.u], forms)


def correlation_root(size: int, pairs: Sequence[tuple[int, int]], w: Coordinates) -> Floats:
    """Return the Cholesky root of the correlations whose partial ones are tanh(w / 2)."""
    root = np.zeros((size, size, *np.shape(w[0] if len(w) else [0])))
    left = np.ones(root.shape[1:])
    for (i, j), each in zip(pairs, w, strict=True):
        root[i, j] = left[i] * np.tanh(each / 2)
        left[i] /= np.cosh(each / 2)
    root[range(size), range(size)] = left
    return root
