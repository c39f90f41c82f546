"""Weights for a finite set of parameter values, by divergence or by entropy."""

from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np

from lossprior.beliefs.wrapped import Wrapped
from lossprior.catalogue.family import Family
from lossprior.catalogue.information import information
from lossprior.catalogue.kernels import kernels
from lossprior.catalogue.member import Distribution
from lossprior.catalogue.numerical import integrator
from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats, Mask, frozen
from lossprior.numerics.optimise.lines import log_sum_exp
from lossprior.numerics.sampling.tilting import balancing_rates
from lossprior.priors.maximum_entropy import constraint_offsets, no_maximiser
from lossprior.priors.profiles import exp_remainder
from lossprior.symbolic.numpy_code import compiled

_SHORTLIST = 8
_SCREEN = np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99])


def _label(family: Family, candidates: Floats, j: int) -> str:
    return (
        f"{j} ({', '.join(f'{n}={v:g}' for n, v in zip(family.names, candidates[j], strict=True))})"
    )


def _divergences(family: Family, log_ratios: Floats, weights: Floats) -> tuple[Floats, Mask]:
    """Return the mean of each row of log(f / g), and whether that g is a near neighbour of f."""
    ratios = np.nan_to_num(log_ratios, nan=0.0, posinf=inf)
    means = ratios @ weights
    is_near = (means < 1e-3) & (not family.conditions)
    # For near neighbours E log(f/g) is mostly rounding. With E[g/f - 1] = 0 added, none is.
    balanced = exp_remainder(-ratios[is_near]) @ weights
    agrees = np.abs(balanced - means[is_near]) < 1e-8
    is_near[is_near] = agrees
    means[is_near] = balanced[agrees]
    return means, is_near


def _shortlist(
    family: Family, log_ratios: Callable[[Floats, Any], Floats], rule: Any, others: Any
) -> tuple[Any, Floats, Mask]:
    """Return the rivals that may be nearest, with their `_divergences` on the rule.

    No term of the balanced sum is negative, so a few of the rule's points bound it from below.
    """
    points, weights = rule
    if len(others) > 30 * _SHORTLIST:
        few = np.unique(weights.cumsum().searchsorted(weights.sum() * _SCREEN))
        bounds = np.nan_to_num(exp_remainder(-log_ratios(points[few], others)) @ weights[few])
        likely = others[bounds.argpartition(_SHORTLIST)[:_SHORTLIST]]
        least = _divergences(family, log_ratios(points, likely), weights)[0].min()
        others = np.union1d(likely, others[~(bounds > 1.2 * least)])
    return others, *_divergences(family, log_ratios(points, others), weights)


def _least_in_exponential_family(family: Family, u: Floats) -> Floats:
    """Return each least divergence and its rival, by the family's own rule; NaN where it fails.

    Such a family's divergences are finite and have no kinks, so they need no closer look.
    """
    density = integrator(family).function(family.log_density)

    def reduce(y: Floats, log_weights: Floats, columns: list[Floats]) -> Floats:
        found = np.empty((len(log_weights), 2))
        for row, (nodes, logs) in enumerate(zip(*np.broadcast_arrays(y, log_weights), strict=True)):
            own, kept = np.array([each[row] for each in columns]), logs > -36

            def log_ratios(y: Floats, rivals: Any, own: Floats = own) -> Floats:
                return density(y, *own) - density(y, *u[:, rivals, None])

            others = np.delete(np.arange(u.shape[1]), (u == own).all(axis=0).argmax())
            rule = nodes[kept], np.exp(logs[kept])
            others, means, _ = _shortlist(family, log_ratios, rule, others)
            found[row] = means.min(), others[means.argmin()]
        return found

    return integrator(family).integrate(reduce, list(u), 2)


def _least_divergence(family: Family, u: Floats, j: int, others: Any) -> tuple[float, int]:
    """Return the least KL(f_j || f_k) over the `others`, and that k."""
    density, own = kernels(family).log_density, Wrapped(Distribution(family, list(u[:, j])))

    def log_ratios(x: Floats, rivals: Any) -> Floats:
        return density(x, list(u[:, j])) - density(x, list(u[:, rivals, None]))

    atoms, (points, weights) = own.atoms(), own.nodes()
    points, weights = np.append(atoms.low, points), np.append(atoms.weights, weights)
    rule = points[weights > 1e-13], weights[weights > 1e-13]
    others, rough, is_near = _shortlist(family, log_ratios, rule, others)
    least, nearest = inf, -1
    for rank, k in enumerate(rough.argsort()):
        if rough[k] > 1.05 * least or (rank >= _SHORTLIST and least < inf):
            break

        def loss(x: Floats, k: int = k) -> Floats:
            ratio = log_ratios(x, others[k])
            return exp_remainder(-ratio) if is_near[k] else ratio

        exact = own.integral(loss, np.empty(0))
        least, nearest = (exact, others[k]) if exact < least else (least, nearest)
    return least, nearest


@np.errstate(all="ignore")
def divergence_weights(family: Family, candidates: Floats, rule: str, gamma: float) -> Floats:
    """Return log weights from each candidate's least divergence to another."""
    u, size = np.array(family.coordinates(list(candidates.T))), len(candidates)
    low, high = (np.broadcast_to(end, size) for end in family.bounds(list(u)))
    is_exponential = (
        information(family).natural_parameters is not None and not integrator(family).has_corner
    )
    least, rivals = (
        _least_in_exponential_family(family, u).T if is_exponential else np.full((2, size), np.nan)
    )
    for j in range(size):
        others = np.flatnonzero((np.arange(size) != j) & (low <= low[j]) & (high >= high[j]))
        if np.isnan(least[j]):
            least[j], rivals[j] = (
                _least_divergence(family, u, j, others) if len(others) else (inf, 0)
            )
        if least[j] == inf:
            raise InputError(
                f"Candidate {_label(family, candidates, j)} is infinitely far from every other in "
                "Kullback-Leibler divergence, so it would take all the weight. Use a family whose "
                "members share their support and their tails."
            )
        if least[j] < 1e-26:
            raise InputError(
                f"Candidates {_label(family, candidates, j)} and "
                f"{_label(family, candidates, int(rivals[j]))} "
                "are the same distribution, so both would get no weight. Leave one out."
            )
    logs = gamma * np.log(least) if rule == "power" else least + np.log(-np.expm1(-least))
    return frozen(logs - log_sum_exp(logs))


@np.errstate(all="ignore")
def entropy_weights(
    family: Family, candidates: Floats, constraints: tuple[tuple[str, float], ...], base: Any
) -> Floats:
    """Return the log weights of greatest entropy, relative to the expression `base`."""
    function = compiled(family.symbols, [base, *constraint_offsets(family, constraints)])
    weights, *rows = np.broadcast_arrays(*function(*candidates.T), candidates[:, 0])[:-1]
    offsets, logs = np.reshape(rows, (-1, len(candidates))), np.log(weights)
    if not (np.isfinite(offsets).all() and np.isfinite(logs).all()):
        raise InputError(
            "The constraints must be finite, and the base positive, at every candidate."
        )
    if rows:
        rates = balancing_rates(offsets, logs)
        if rates is None:
            raise no_maximiser(" and ".join(family.names))
        logs = logs + rates @ offsets
    return frozen(logs - log_sum_exp(logs))
