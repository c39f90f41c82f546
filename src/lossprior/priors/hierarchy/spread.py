"""The default priors of an effect's sd τ: one for links that have no unit, and one for any."""

from typing import Any, NamedTuple

import numpy as np

from lossprior.models.hierarchy.groups import Members
from lossprior.numerics.arrays import Floats


def _inflations(members: Members, weights: Floats) -> Floats:
    """Return the factor by which a group's other effects raise the variance of each estimate.

    A group with too few rows to tell its effects apart takes the factor of all the rows together.
    """
    if len(members.z) == 1:
        return np.ones((1, len(members)))
    grams = np.moveaxis(members.totals(members.z * (weights * members.z)[:, None]), -1, 0)
    grams = np.concatenate([grams, grams.sum(0)[None]])
    scales = np.sqrt(grams.diagonal(0, 1, 2))
    sizes, axes = np.linalg.eigh(np.nan_to_num(grams / scales[:, None] / scales[:, :, None]))
    found, is_full = (axes**2 / sizes[:, None]).sum(-1), sizes[:, :1] > 1e-10
    return np.where(is_full[:-1], found[:-1], np.where(is_full[-1], found[-1], 1.0)).T


class ExponentialSpread(NamedTuple):
    """τ times `rate` is Exponential(1). With few groups, the information's tail is far too long."""

    rate: float = 1.0

    @classmethod
    def of(cls, z: Floats, weights: Floats) -> "ExponentialSpread":
        """Return the prior of an effect that multiplies z: on the scale of one sd of z, if any."""
        centre = np.average(z, weights=weights)
        sd = np.sqrt(np.average((z - centre) ** 2, weights=weights))
        return cls(float(sd if np.ptp(z) and sd else abs(centre) or 1.0))

    def log_values(self, sd: Floats, information: Floats) -> Floats:
        """Return log π(τ)."""
        return np.log(self.rate) - self.rate * sd


class InformationSpread:
    """τ √(Σ (τ² + v)⁻²), the root of the information on τ once the effects are integrated out.

    v is the sampling variance of a group's own estimate of the effect, where the effects are zero,
    and its 1 / v is the sum over its rows of `loads` × information.

    `fixed` is each row's information, up to a common factor, if the coefficients do not move it.
    Otherwise the information comes by kind of row, and row i is of `kinds[i]`.
    """

    def __init__(
        self, members: Members, k: int, weights: Floats, fixed: Floats | None, kinds: Any
    ) -> None:
        shares = weights if fixed is None else weights * fixed
        self.loads = shares * members.z[k] ** 2 / _inflations(members, shares)[k, members.codes]
        if fixed is None:
            from scipy import sparse

            places, shape = (members.codes, kinds[: len(weights)]), (len(members), kinds.max() + 1)
            self._adder = sparse.csr_array((self.loads, places), shape)
            self._counts = np.ones(len(members))
        else:
            totals, counts = np.unique(members.totals(self.loads), return_counts=True)
            self._adder, self._totals, self._counts = None, totals[:, None], counts.astype(float)

    def log_values(self, sd: Floats, information: Floats) -> Floats:
        """Return log π(τ), given the information as (kind, draw) or its common factor."""
        precisions = (
            self._totals * information if self._adder is None else self._adder @ information
        )
        shares = precisions / (precisions + sd**-2)
        return np.log(self._counts @ (shares * shares)) / 2 - np.log(sd)
