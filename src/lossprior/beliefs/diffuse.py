"""What continuous and count beliefs share: expectations from a rule and the tails beyond it."""

from abc import abstractmethod
from functools import cached_property
from math import log, nan

import numpy as np

from lossprior.beliefs.base import Belief, Integrand
from lossprior.errors import InputError
from lossprior.messages import Call
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.support import Support
from lossprior.numerics.tails.divergence import diverges, growth

_NEGLIGIBLE_WEIGHT = 1e-190  # Beyond the tails' points, where a finite integrand may overflow.


class Diffuse(Belief):
    """A belief with no list of atoms, integrated by quadrature."""

    @abstractmethod
    def _refined(
        self, integrand: Integrand, tolerance: float, breaks: Floats
    ) -> tuple[Floats, Floats]:
        """Return a rule in rising order, whose end points carry all the mass beyond them."""

    @abstractmethod
    def _standard_rule(self) -> tuple[Floats, Floats]: ...

    @cached_property
    def _standard_nodes(self) -> tuple[Floats, Floats]:
        points, weights = self._standard_rule()
        points.flags.writeable = weights.flags.writeable = False
        return points, weights

    def nodes(
        self, integrand: Integrand | None = None, tolerance: float = 1e-9
    ) -> tuple[Floats, Floats]:
        if integrand is None:
            return self._standard_nodes
        return self._refined(integrand, tolerance, np.empty(0))

    def describe(self) -> str:
        return type(self).__name__

    def integral(self, fn: Integrand, breaks: Floats) -> float:
        excess = {}
        with np.errstate(all="ignore"):
            for tail in self.tails():
                log_values = np.log(np.abs(fn(tail.points)))
                if diverges(log_values, tail):
                    return nan
                rate = growth(log_values, tail)[1]
                if 0.5 < rate < 1:  # A power law's mean beyond a point, over its value there.
                    excess[-1 if tail.points[2] > tail.points[0] else 0] = 1 / (1 - rate)
            points, weights = self._refined(fn, 1e-10, breaks)
            terms = fn(points) * weights
            terms[~np.isfinite(terms) & (weights < _NEGLIGIBLE_WEIGHT)] = 0
            for end, factor in excess.items():
                terms[end] *= factor
            return float(terms.sum())

    def _log_mass_outside(self, low: float, high: float) -> float:
        """Return the log of the mass up to `low` and above `high`."""
        with np.errstate(divide="ignore"):
            return float(np.log(self.cdf(low) + self.sf(high)))

    def check_within(self, support: Support) -> None:
        if support.discrete and not self.discrete:
            raise InputError(
                f"The belief is continuous, so all of its mass lies outside {support}, which is "
                "what this family takes. Give quantiles, a mean, or a distribution of counts "
                "such as " + Call("scipy.stats.nbinom") + "."
            )
        low, high = self.support()
        if low < support.low or high > support.high:
            below = np.ceil(support.low) - 1 if self.discrete else support.low
            raise outside_error(self._log_mass_outside(below, support.high), support)


def outside_error(log_mass: float, support: Support) -> InputError:
    """Return the refusal of a belief that has the given mass outside a family's support."""
    if log_mass > log(1e-4):
        amount = f"{100 * np.exp(log_mass):.3g}%"
    elif log_mass > log(1e-300):
        amount = f"{np.exp(log_mass):.3g}"
    else:
        amount = f"about 1e{log_mass / log(10):.0f}" if np.isfinite(log_mass) else "under 1e-300"
    return InputError(
        f"The belief puts {amount} of its mass outside the family's support, {support}. However "
        "little that is, it makes the loss infinite for every parameter value. Give a belief "
        "truncated to the support ("
        + Call("scipy.stats.truncate")
        + " or truncnorm), or give quantiles or "
        + Call("lp.from_moments", "mean, sd")
        + ", which take the family's support."
    )
