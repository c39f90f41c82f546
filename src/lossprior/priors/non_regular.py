"""The reference prior for one parameter, where Fisher information need not exist.

It is the limit, as k grows, of exp E log[L(θ) / ∫ L], where L is the likelihood of a sample of k
from f(x | θ): Berger, Bernardo and Sun (2009).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import sympy as sp

from lossprior.catalogue.family import Family
from lossprior.catalogue.information import information
from lossprior.catalogue.kernels import kernels
from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.lines import log_sum_exp
from lossprior.numerics.quadrature.panels import interval_rule
from lossprior.priors.derived import Form, closed_form, log_slopes
from lossprior.symbolic.domains import Domain
from lossprior.symbolic.numpy_code import compiled
from lossprior.symbolic.stable import softplus

SAMPLE_SIZE, SAMPLES = 100, 400
_GRID = np.sinh(np.linspace(-2.6, 2.6, 21))
_LOGITS = 2 * np.sinh(np.linspace(-2.8, 2.8, 41))
_NEGLIGIBLE = 25.0  # A fall in log-likelihood.
_GENTLE = 12.0  # A distance in the log of the parameter.
_AT_ONCE = 50_000


def limit_at_jumps(family: Family) -> Form | None:
    """Return the limit in closed form, or None unless the density jumps at its moving ends.

    Near the true value the likelihood is exp(±Δ s) between two exponential distances, whose
    rates are how fast the support sheds mass as θ moves each way; Δ is their difference.
    """
    (theta,), values = family.symbols, family.values(family.trial_points)
    rates = [sp.S.Zero, sp.S.Zero]
    for end, inward in zip(family.ends, (1, -1), strict=True):
        if end.has(theta):
            flow = inward * end.diff(theta) * sp.exp(family.log_density.subs(family.x, end))
            if flow.has(sp.nan, sp.zoo, sp.oo, -sp.oo):
                return None
            signs = np.unique(np.sign(compiled([theta], flow)(*values)))
            if signs.tolist() not in ([-1], [1]):
                return None
            rates[int(signs[0] > 0)] += int(signs[0]) * flow
    if not information(family).jumps:
        return None
    gap = sp.factor(rates[1] - rates[0])
    if gap == 0 or 0 in rates:
        density = sp.factor(rates[0] + rates[1])
    else:
        is_rising = np.all(compiled([theta], gap)(*values) > 0)
        gap = gap if is_rising else -gap
        ratio = sp.factor(rates[int(is_rising)] / gap)
        density = abs(gap) * sp.exp(sp.digamma(sp.Max(ratio, 1 - ratio)))
    return closed_form(family, abs(density), "the exact limit at a moving edge")


def _log_ratios(family: Family, u: float, x: Floats) -> Floats:
    """Return log[L(u) / ∫ L] for each row of x, with the integral over the coordinate."""
    density, least, most = kernels(family).log_density, x.min(axis=1), x.max(axis=1)

    (domain,) = family.domains

    def log_weight(at: Floats) -> Any:
        """Any positive weight has the same limit. This one ends a likelihood that levels off."""
        if domain.high - domain.low < np.inf:
            return domain.log_slope(at)
        return 0.0 if domain.is_line else -(((at - u) / _GENTLE) ** 4)

    def log_likelihood(at: Floats) -> Floats:
        return np.fmax(density(x, [at[:, None]]).sum(axis=1) + log_weight(at), -np.inf)

    def is_possible(at: Floats) -> Any:
        low, high = family.bounds([at])
        return (low <= least) & (high >= most) & np.isfinite(at)

    def last_where(holds: Any, side: int, steps: int) -> tuple[Floats, Floats]:
        near, far = np.full(len(x), -25.0), np.full(len(x), 12.0)
        for _ in range(steps):
            middle = (near + far) / 2
            passed = holds(u + side * np.exp(middle))
            near, far = np.where(passed, middle, near), np.where(passed, far, middle)
        return np.exp(near), np.exp(far)

    peak, terms = log_likelihood(np.full(len(x), u)), []
    for side in (-1, 1):
        fall = last_where(lambda at: log_likelihood(at) > peak - _NEGLIGIBLE, side, 7)[1]
        width = np.minimum(fall, last_where(is_possible, side, 36)[0])
        shares, weights = map(np.ravel, interval_rule(np.array([0, 0.2]), np.array([0.2, 1])))
        terms += [
            log_likelihood(u + side * share * width) + np.log(weight * width)
            for share, weight in zip(shares, weights, strict=True)
        ]
    return peak - log_sum_exp(np.array(terms), axis=0)


def _sampler(family: Family, u: float) -> Callable[[Floats], Floats]:
    """Return the quantile at a logit. It is interpolated, since the cdf may be an integral."""
    from scipy.interpolate import CubicSpline

    support = Domain(*map(float, family.bounds([u])))
    x = kernels(family).quantile(-softplus(-_LOGITS), -softplus(_LOGITS), [u])
    known = np.isfinite(support.coordinate(x))
    if known.sum() < len(x) / 2:
        return lambda logits: logits * np.nan
    knots = _LOGITS[known]
    curve = CubicSpline(knots, support.coordinate(x[known]))
    return lambda logits: support.value(curve(np.clip(logits, knots[0], knots[-1])))


def simulated(family: Family, size: int = SAMPLE_SIZE, count: int = SAMPLES) -> Form:
    """Return the prior from `count` samples of `size`, with the same uniforms at every θ."""
    from scipy.interpolate import CubicSpline

    if len(family.names) != 1 or family.discrete:
        raise InputError(
            f"The numerical algorithm is for one parameter of a continuous family, not {family}. "
            "Leave method out, or fix the other parameters."
        )
    # On the line the prior is taken to be a power of the distance from 0, or from a moving edge.
    (domain,), grid = family.domains, _GRID
    low, high = family.bounds([np.array([-1.0, 1.0])])
    sides = np.broadcast_to(low < high, 2)
    sign = 1 if sides[1] else -1
    to_grid: Callable[[Any], Any]
    if not domain.is_line:
        to_grid, points = (lambda u: u), grid
    elif sides.all():
        to_grid, points = np.arcsinh, np.sinh(grid)
    else:
        to_grid, points = (lambda u: np.log(sign * u)), sign * np.exp(grid)
    rng, blocks, rows = np.random.default_rng(0), [], max(_AT_ONCE // size, 1)
    samplers = [(u, _sampler(family, u)) for u in points]
    for start in range(0, count, rows):
        logits = rng.logistic(size=(min(rows, count - start), size))
        blocks.append([_log_ratios(family, u, sampler(logits)) for u, sampler in samplers])
    ratios = np.concatenate(blocks, axis=1)
    if not np.isfinite(ratios).all():
        failed = domain.value(points[~np.isfinite(ratios).all(axis=1)][0])
        raise InputError(
            f"The {family.name} family cannot be simulated at {family.names[0]} = {failed:.4g}. "
            "Declare the domain on which it is a distribution."
        )
    error = (ratios - ratios[len(grid) // 2]).std(axis=1).max() / np.sqrt(count)
    curve = CubicSpline(grid, ratios.mean(axis=1), bc_type="natural")

    def log_density(u: Any) -> Any:
        z = to_grid(u)
        inside = np.clip(z, grid[0], grid[-1])
        return curve(inside) + curve(inside, 1) * (z - inside) - log_slopes(family, [u])

    note = f"from {count} samples of {size}; Monte Carlo error of its log at most {error:.1g}"
    return Form(log_density, None, note)
