"""The distribution that a user states for one parameter."""

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from math import inf
from typing import Any

import numpy as np
import sympy as sp

from lossprior.beliefs.base import Belief
from lossprior.beliefs.convert import read_belief
from lossprior.beliefs.foreign import quick_log_density
from lossprior.beliefs.wrapped import is_distribution
from lossprior.errors import InputError, warn
from lossprior.messages import Call, FamilyWith, Text, pieces
from lossprior.numerics.distributions.support import Support
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.lumps import Lumps, find_lumps
from lossprior.priors.derived import kinks_of
from lossprior.priors.known_densities import log_density_of
from lossprior.symbolic.domains import Domain, in_coordinates
from lossprior.symbolic.numpy_code import compiled

CENTRAL_80 = 2.5631  # In sds of a normal.
_FAR = np.array([12.0, 24.0, 48.0])


@lru_cache(maxsize=512)
def _compiled_term(term: sp.Expr, symbol: sp.Symbol, domain: Domain) -> Callable[[Any], Any]:
    """Distributions of one kind mostly differ in their terms' coefficients, and so share these."""
    u = sp.Dummy("u", real=True)
    return compiled([u], in_coordinates(term, {symbol: (u, domain)}))


class Margin:
    """One parameter's own distribution."""

    def __init__(self, name: str, domain: Domain, stated: Any) -> None:
        self.name, self.domain, self.stated = name, domain, stated
        self.symbol = domain.symbol(name)
        self.read = self._read()
        if self.read.discrete or self.read.is_mixed:
            raise InputError(
                f"The prior for {name} must have a density, but is discrete. For a finite set of "
                "values use "
                + Call("lp.min_kl")
                + ", and for one value "
                + FamilyWith(None, "name", "value")
                + "."
            )
        if isinstance(self.read, Belief) and not self.read.has_shape:
            raise InputError(f"The prior for {name} needs two or more quantiles, but has one.")
        self.ends = tuple(map(float, self.read.support()))
        self.log_expression = log_density_of(stated, self.read, self.symbol)

    def _read(self) -> Univariate:
        stated = self.stated
        if isinstance(stated, Univariate) and not isinstance(stated, Belief):
            return stated
        if isinstance(stated, Mapping) or is_distribution(stated):
            try:
                return read_belief(stated).on(Support(self.domain.low, self.domain.high))
            except InputError as error:
                words = [
                    e.replace("belief", "prior") if isinstance(e, str) else e
                    for e in pieces(str(error))
                ]
                raise InputError(Text(f"For {self.name}: ", *words)) from None
        raise InputError(
            f"The prior for {self.name} is a distribution, such as "
            + Call("scipy.stats.gamma", "2")
            + " or "
            + Call("lp.score_prior", "...")
            + f", or quantiles, but got {stated!r:.60}. To fix a parameter, use "
            + FamilyWith(None, self.name, "value")
            + "."
        )

    @property
    def is_proper(self) -> bool:
        """Whether the distribution has a finite mass."""
        return bool(getattr(self.stated, "is_proper", True))

    @cached_property
    def lumps(self) -> Lumps | None:
        """The density's jumps and valleys, if it has any."""
        if self.log_expression is not None or not isinstance(self.read, Belief):
            return None
        found = find_lumps(self.read)
        return found if len(found.jumps) or len(found.valleys) else None

    @cached_property
    def corners(self) -> tuple[float, ...]:
        """The values at which the density is not smooth."""
        if self.log_expression is not None:
            return kinks_of(self.log_expression, [self.symbol], [self.domain]).get(self.name, ())
        return tuple(self.lumps.jumps if self.lumps else getattr(self.stated, "corners", ()))

    def describe(self) -> str:
        """Return the distribution in one line."""
        return str(getattr(self.read, "describe", self.read.__repr__)())

    def check_overlap(self) -> None:
        """Refuse a distribution with no mass on the domain, and warn if some lies outside."""
        domain, (low, high) = self.domain, self.ends
        where = f"{self.name} lies in {domain}, but its prior, {self.describe()},"
        if not (low < domain.high and high > domain.low):
            raise InputError(f"{where} has no mass there. Give a distribution on that range.")
        if self.is_proper and (low < domain.low or high > domain.high):
            outside = self.read.cdf(domain.low) + self.read.sf(domain.high)
            if outside > 1e-3:
                warn(f"{where} has {outside:.3g} of its mass outside. It is cut to that range.")

    @cached_property
    def log_density(self) -> Callable[[Any], Any]:
        """The log-density of the value, as a function of its coordinate."""
        if self.log_expression is not None:
            pairs = (each.as_coeff_Mul() for each in sp.Add.make_args(self.log_expression))
            terms = [(float(k), _compiled_term(e, self.symbol, self.domain)) for k, e in pairs]
            return lambda u: sum(k * term(u) for k, term in terms)

        of_value = quick_log_density(self.read)

        def by_value(u: Any) -> Any:
            value = np.asarray(self.domain.value(u), dtype=np.float64)
            distinct, inverse = np.unique(value, return_inverse=True)
            logs = np.reshape(of_value(distinct), -1)[inverse].reshape(value.shape)
            # Where the value has rounded to an end, a density of 0 or infinity says nothing.
            rounded = (value <= self.domain.low) | (value >= self.domain.high)
            return np.where(rounded & np.isinf(logs), np.nan, logs)

        return by_value

    @cached_property
    @np.errstate(all="ignore")
    def bulk(self) -> tuple[float, float]:
        """The coordinate's median, and the sd of a normal with the same central 80%."""
        domain, read = self.domain, self.read
        if not self.is_proper:
            return domain.ordinary, inf
        levels = np.array([0.1, 0.5, 0.9])
        if self.ends[0] < domain.low or self.ends[1] > domain.high:
            below, above = read.cdf(domain.low), read.sf(domain.high)
            levels = below + levels * (1 - below - above)
        low, middle, high = domain.coordinate(read.ppf(levels))
        return float(middle), float(high - low) / CENTRAL_80

    @cached_property
    @np.errstate(all="ignore")
    def is_log_concave(self) -> bool:
        """Whether the coordinate's log-density is concave, as far as thirty sds out."""
        u = self.bulk[0] + self.bulk[1] * np.linspace(-30, 30, 241)
        logs = self.log_density(u) + self.domain.log_slope(u) + 0 * u
        return not (self.lumps or (np.diff(logs, 2) > 1e-6).any())

    def curvature(self, u: float, sd: float) -> float:
        """Return minus the second derivative of the coordinate's log-density, for a peak's `sd`.

        A density with no formula may be a spline's, whose ripples only a wide difference evens out.
        """
        step = sd * (0.5 if self.log_expression is None else 0.02)
        spots = u + step * np.array([-1.0, 0.0, 1.0])
        return (
            -float(
                np.diff(self.log_density(spots) + self.domain.log_slope(spots) + 0 * spots, 2)[0]
            )
            / step**2
        )

    @np.errstate(all="ignore")
    def fall(self, sign: int) -> float:
        """Return the rate at which `log_density` falls far toward an end; inf if it speeds up."""
        domain, (middle, width) = self.domain, self.bulk
        if sign * self.ends[sign > 0] < sign * (domain.low, domain.high)[sign > 0]:
            return inf
        steps = _FAR * (width if domain.is_line and width < inf else 1.0)
        near, far = -np.diff(self.log_density(middle + sign * steps) + 0 * steps) / np.diff(steps)
        return inf if not far < inf or far > 1.3 * near > 1e-6 else float(far)

    def has_light_tail(self) -> bool:
        """Say whether the exponential of the parameter has a variance."""
        read = self.read
        if read.support()[1] < inf:
            return True
        near, far = read.isf([1e-6, 1e-12])
        top, bottom = read.logpdf([near, far])
        with np.errstate(all="ignore"):
            beyond = far + np.array([1e3, 2e3]) * (far - near)
            farther = self.log_density(self.domain.coordinate(beyond))
        # The log-density falls faster than 2 θ, at a rate that does not fade.
        rate = (farther[0] - farther[1]) / (1e3 * (far - near)) if np.isfinite(farther).all() else 0
        return bool(rate > 2 and rate > 0.5 * (top - bottom) / (far - near))
