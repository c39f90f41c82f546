"""The number of observations that a distribution of one parameter is worth.

References
----------
Neuenschwander, Weber, Schmidli and O'Hagan (2020). Predictively consistent prior effective sample
sizes. Biometrics 76(2), 578-587.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import sympy as sp

from lossprior.catalogue.family import Family
from lossprior.catalogue.information import information
from lossprior.errors import InputError
from lossprior.inference.solution import Posterior
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.support import BINARY
from lossprior.numerics.distributions.transformed import at_scores
from lossprior.priors.construction import Construction

_SCORES = np.linspace(-6, 6, 49)
_BETWEEN = 40  # Nodes from one score to the next.
_LONGEST = 0.02  # A step in a log or a logit, whose error is then under 1e-4.
_RESOLVED = 1e-13  # A second difference this small beside the log-density is mostly rounding.
_SETTLED = 0.01  # The share of the result that the mass beyond the last nodes may seem to hold.


class SampleSize(float):
    """A number of observations, and the `unit` in which they are counted."""

    unit: str

    def __new__(cls, value: float, unit: str = "observations") -> Self:
        worth = super().__new__(cls, value)
        worth.unit = unit
        return worth

    def __repr__(self) -> str:
        return f"{self:.4g} {self.unit}"


class Curvatures(NamedTuple):
    """Minus a log-density's second derivative at rising coordinates `u`, which have `masses`.

    `is_light` is False if the tails are known to be too heavy for the mean of a ratio.
    """

    u: Floats
    masses: Floats
    curvatures: Floats
    is_light: bool = True


def unit_of(family: Family) -> str:
    """Return what one observation is called. A count of successes is taken a trial at a time."""
    if family.support == BINARY or family.declaration.constants:
        return "patients (single trials)"
    is_rate = family.discrete and information(family).natural_parameters == [
        sp.log(each) for each in family.symbols
    ]
    return "units of exposure" if is_rate else "observations"


def local_information_ratio(bends: Curvatures, of_one: Callable[[Floats], Floats]) -> float:
    """Return the mean of curvature over `of_one` observation's information.

    That is a + b for a beta and the rate for a gamma. Where the tails make it diverge, it is the
    mean curvature over the information at the median.
    """
    u, masses, curvatures, is_light = bends
    ratios = curvatures / of_one(u)
    mean = np.average(ratios, weights=masses)
    # What a ratio that keeps growing adds near the ends shows how much lies beyond them.
    outer = len(u) // 20 + 1
    doubt = masses * np.abs(ratios - mean)
    if is_light and doubt[:outer].sum() + doubt[-outer:].sum() < _SETTLED * mean * masses.sum():
        return float(mean)
    median = np.interp(0.5, (masses.cumsum() - masses / 2) / masses.sum(), u)
    return float(np.average(curvatures, weights=masses) / np.mean(of_one(np.array([median]))))


@np.errstate(all="ignore")
def effective_size(prior: Construction, solution: Posterior) -> SampleSize:
    """Return the worth of a prior for one parameter of one sample."""
    family = prior.model
    if not isinstance(family, Family) or len(family.names) != 1:
        raise InputError(
            f"ess is for one sample with one parameter, not {', '.join(prior.names):.200}. "
            "Use prior_share after an update, or a hierarchy's new_group().c."
        )
    if solution.marginal(family.names[0]).discrete:
        raise InputError("ess needs a prior with a density. Use its c instead.")
    trials = np.prod([family.fixed[name] for name in family.declaration.constants])

    def of_one(u: Floats) -> Floats:
        return information(family).in_coordinates([u])[..., 0, 0] / trials

    worth = local_information_ratio(_bends(prior, solution, of_one), of_one)
    return SampleSize(worth, unit_of(family))


def _bends(prior: Any, solution: Posterior, of_one: Callable[[Floats], Floats]) -> Curvatures:
    (name,), (domain,) = prior.names, prior.model.domains
    factor = getattr(prior, "factor", None)
    stated = getattr(factor, "distributions", {}).get(name)
    known = getattr(getattr(stated, "source", stated), "bends", None)
    if known is not None and not prior.prior_sample_size + prior.n:
        return known
    knots = domain.coordinate(at_scores(solution.marginal(name), _SCORES))
    low, middle, high = np.interp([-1, 0, 1], _SCORES, knots)
    sd = (high - low) / 2
    if getattr(prior, "limits", None) or getattr(factor, "corners", None):
        # An edge or a corner has no curvature, so a normal with the same central 68% stands in.
        return Curvatures(np.array([middle]), np.ones(1), np.array([sd**-2]), False)
    knots = np.unique(knots[np.isfinite(knots)])
    u = np.interp(np.arange((len(knots) - 1) * _BETWEEN + 1) / _BETWEEN, range(len(knots)), knots)
    widths = np.gradient(u)
    # A difference spans several nodes, so that a kink's jump in slope is counted in full.
    steps = np.minimum(10 * widths, np.inf if domain.is_line else _LONGEST)
    values = domain.value(u + np.outer([-1, 0, 1], steps))
    spots = domain.coordinate(values)  # Beside an end, rounding has moved them.
    logs = prior.log_kernel([values]) + domain.log_slope(spots)
    slopes = np.diff(logs, axis=0) / np.diff(spots, axis=0)
    curvatures = (slopes[0] - slopes[1]) / ((spots[2] - spots[0]) / 2)
    usual = of_one(u) / np.mean(of_one(np.array([middle]))) / sd**2
    kept = np.isfinite(curvatures) & (usual * steps**2 > _RESOLVED * (1 + np.abs(logs[1])))
    masses = np.exp(logs[1] - logs[1, kept].max()) * widths
    return Curvatures(u[kept], masses[kept], curvatures[kept])
