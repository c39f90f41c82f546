"""The prior's share of a posterior's information, from two curvatures at its peak."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from lossprior.catalogue.information import information
from lossprior.inference.sample.space import Space
from lossprior.models.loss import Loss
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.peak import Peak, Points, stencil

if TYPE_CHECKING:
    from lossprior.priors.factor import Factor

_NOTHING = 1e-9  # A share of the curvature that is only the differences' error.
_STEP = 0.03  # In posterior sds.


def _positive_part(curvature: Floats) -> Floats:
    sizes, axes = np.linalg.eigh(np.nan_to_num(curvature + curvature.T, posinf=0, neginf=0) / 2)
    return axes * np.maximum(sizes, 0) @ axes.T


def shares(of_prior: Floats, of_data: Floats, functions: Floats) -> Floats:
    """Return 1 - V / V0 for each row of linear `functions`; V0 is without `of_prior`.

    Neither curvature counts where it is negative, so a conflict leaves the result from 0 to 1.

    Examples
    --------
    >>> shares(np.diag([1.0, 3.0]), np.diag([4.0, 0.0]), np.eye(2)).round(6)
    array([0.2, 1. ])
    """
    of_prior, of_data = _positive_part(of_prior), _positive_part(of_data)
    scales = np.sqrt((of_prior + of_data).diagonal()) + 1e-150
    sizes, axes = np.linalg.eigh((of_prior + of_data) / scales / scales[:, None])
    root = axes / scales[:, None] / np.sqrt(np.maximum(sizes, 1e-14))
    fractions, directions = np.linalg.eigh(root.T @ of_data @ root)
    parts = (functions @ root @ directions) ** 2
    parts = np.where(parts > _NOTHING * parts.sum(1, keepdims=True), parts, 0)
    return 1 - parts.sum(1) / (parts / fractions.clip(_NOTHING**2, 1)).sum(1)


def curvature(log_density: Callable[[Points], Any], point: Floats, steps: Floats) -> Floats:
    """Return minus the Hessian at a point, by differences along the columns of `steps`."""
    offsets, weights = stencil(len(point))
    values = log_density(point[:, None] + steps @ offsets) + np.zeros(offsets.shape[1])
    inverse = np.linalg.inv(steps)
    return -inverse.T @ (weights[1:] @ (values - values[0])) @ inverse


@np.errstate(all="ignore")
def of_sample(space: Space, peak: Peak, has_kinks: bool, along: Floats) -> Floats:
    """Return the shares for one sample."""
    prior, family, frame = space.prior, space.family, space.loss.frame
    u = np.array(space.in_frame(peak.point)[0], dtype=float)
    basis = peak.basis[np.argsort(space.order)]
    is_rough = has_kinks or bool(information(family).jumps)

    def of_rows(loss: Loss) -> Floats:
        if not is_rough and np.isfinite(found := curvature(loss.in_frame, u, _STEP * basis)).all():
            return found
        # An exact row bends only at a corner or an end, so its expected information stands in.
        rows = loss.records
        rest = Loss(family, rows[~rows.is_exact], frame)
        root = np.linalg.cholesky(information(family).in_coordinates(list(u)))
        inverse, weight = np.linalg.inv(root), rest.records.total
        observed = np.nan_to_num(curvature(rest.in_frame, u, _STEP * basis))
        sizes, axes = np.linalg.eigh(inverse @ observed @ inverse.T)
        axes = root @ axes  # No censored row counts for more than an exact one.
        return axes * (sizes.clip(0, weight) + rows.total - weight) @ axes.T

    def of_factor(factor: "Factor | None") -> Any:
        def log_density(at: Points) -> Any:
            assert factor is not None
            return factor.log_density_of_coordinates(space.outward(at), family.domains)

        return 0.0 if factor is None else curvature(log_density, u, _STEP * basis)

    of_prior = np.zeros((len(u), len(u)))
    if prior.c:
        of_prior = of_rows(Loss(family, prior.before_data().measure(), frame))
    of_data, factor = of_rows(space.loss) - of_prior, prior.factor
    if factor.is_stated:
        stretches = np.array(space.stretches)
        sds = np.hypot.reduce(basis, axis=1) * stretches
        stated = factor.curvature(np.array(space.outward(u)), np.abs(sds))  # type: ignore[attr-defined]
        of_prior = of_prior + stated * stretches * stretches[:, None]
        of_data = of_data + of_factor(factor.rest)  # type: ignore[attr-defined]
    elif factor.holds_belief:
        of_prior = of_prior + of_factor(factor)
    else:
        of_data = of_data + of_factor(factor)
    return shares(of_prior, of_data, along * np.array(space.stretches))
