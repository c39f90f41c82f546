"""A regression under a factor with edges or corners, which Newton's steps on γ cannot cross."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from lossprior.errors import ConvergenceError
from lossprior.inference.regression.ends import moments_below
from lossprior.inference.regression.posterior import RegressionSolution
from lossprior.numerics import ascent, drawn
from lossprior.numerics.arrays import Floats
from lossprior.numerics.lines import locate
from lossprior.numerics.peak import Peak, Points, maximise, polish
from lossprior.numerics.sampling import Draws, sample_density
from lossprior.numerics.univariate import Univariate
from lossprior.priors.construction import Settings
from lossprior.priors.factor import Factor
from lossprior.priors.regression.construction import RegressionPrior
from lossprior.priors.stated_factor import MOST_CONFINED
from lossprior.symbolic.domains import Domain

_MOST_ROUNDS = 300
_quietly = np.errstate(all="ignore")


def is_confined(prior: RegressionPrior) -> bool:
    """Say whether the factor has edges or corners, and few enough parameters to treat them so."""
    factor = prior.factor
    if not isinstance(factor, Factor) or prior.encoding is None:
        return False
    if len(prior.names) > MOST_CONFINED:
        return any(len(each.valleys) for each in factor.lumps.values())  # To be refused there.
    return bool(factor.limits or factor.corners or factor.lumps)


class ConfinedSolution(RegressionSolution):
    """Works on z, each parameter's coordinate on its own support."""

    _near_normal = _integrated = None  # Both work on γ.

    def __init__(
        self, prior: RegressionPrior, settings: Settings, supports: Sequence[Domain] = ()
    ) -> None:
        super().__init__(prior, settings)
        limits, pairs = self.factor.limits, zip(prior.names, prior.domains, strict=True)
        self.supports = supports or [Domain(*limits[n]) if n in limits else d for n, d in pairs]

    @property
    def factor(self) -> Factor:
        """The stated prior."""
        assert isinstance(self.prior.factor, Factor)
        return self.prior.factor

    def _points(self, z: Floats) -> Floats:
        """Return the points (γ, v) at rows of z."""
        values, size = list(map(Domain.value, self.supports, z.T)), self.kernel.size
        own = map(Domain.coordinate, self.prior.domains[size:], values[size:])
        return np.column_stack([self.kernel.layout.from_stated(np.transpose(values[:size])), *own])

    def _log_kernel(self, z: Points) -> Floats:
        values = self.kernel.log_kernel(list(map(Domain.value, self.supports, z)))
        return np.fmax(values, -np.inf)

    def _log_density(self, z: Points) -> Floats:
        return self._log_kernel(z) + sum(map(Domain.log_slope, self.supports, z))

    @cached_property
    @_quietly
    def bulk(self) -> Peak:
        """The higher of the peaks that are reached from the data's fit and from the factor's."""
        fitted = self.kernel.stated(self.kernel.start)
        stated = [np.median(self.factor.landmarks.get(n, np.nan)) for n in self.prior.names]
        first, second = (
            np.array(list(map(Domain.coordinate, self.supports, each))) for each in (fitted, stated)
        )
        peaks = []
        for start, spare in ((first, second), (second, first)):
            start = np.where(np.isfinite(start), start, np.where(np.isfinite(spare), spare, 0.0))
            peaks.append(maximise(self._log_density, start, 0.1))
        best = max(peaks, key=lambda each: each.height)
        if not np.isfinite(best.height):
            raise ConvergenceError("The posterior's peak could not be found. Widen the priors.")
        return best

    @cached_property
    @_quietly
    def peak(self) -> ascent.Peak:
        return ascent.Peak(self._points(self.bulk.point[None])[0], self.bulk.height, 0.0)

    @cached_property
    def root(self) -> Floats:
        draws = self.draws
        return np.linalg.cholesky(np.atleast_2d(np.cov(draws.points.T, aweights=draws.weights)))

    @cached_property
    @_quietly
    def draws(self) -> Draws:
        # Sampled in standard deviations from the peak, where the density has no bad scale.
        centre, basis = self.bulk.point, self.bulk.basis
        constant = np.linalg.slogdet(basis)[1] - self.kernel.log_constant
        found = sample_density(
            lambda steps: self._log_density(list((centre + steps @ basis.T).T)) + constant,
            0 * centre,
            np.eye(len(centre)),
            method=self.settings.method,
        )
        return replace(found, transform=lambda steps: self._points(centre + steps @ basis.T))

    def _marginal(self, place: int) -> Univariate:
        z = self.bulk.point[place] + self.draws.sampled @ self.bulk.basis[place]
        support, weights = self.supports[place], self.draws.weights
        n_moments = moments_below(self.tails.orders[place])
        return drawn.smoothed(z, weights, support, lambda: n_moments)

    def _best_alone(self, z: Floats, j: int, corners: Floats, spread: float) -> float:
        """Return the best value of one coordinate, which is exactly a corner if one is."""

        def along(values: Floats) -> Floats:
            return self._log_kernel([*z[:j], values, *z[j + 1 :]])

        best = z[j] + spread * locate(lambda t: along(z[j] + spread * t), 12, 1e-12).centre
        options = np.append(corners, best)
        return float(options[along(options).argmax()])

    @cached_property
    def mode_point(self) -> Floats | None:
        """Move cornered parameters one at a time, then all that are not at a corner together."""
        z, basis = self.bulk.point.copy(), self.bulk.basis
        spreads, stated = np.hypot.reduce(basis, axis=1), self.factor.corners
        corners = {
            j: self.supports[j].coordinate(np.array(stated[name]))
            for j, name in enumerate(self.prior.names)
            if name in stated
        }
        corners = {j: each[np.isfinite(each)] for j, each in corners.items()}
        for _ in range(_MOST_ROUNDS):
            before = z.copy()
            for j, values in corners.items():
                z[j] = self._best_alone(z, j, values, spreads[j])
            free = np.array([z[j] not in corners.get(j, ()) for j in range(len(z))])
            found: Floats | None = z[free]
            if free.any():

                def on_face(moved: Points, free: Any = free) -> Floats:
                    given = iter(moved)
                    return self._log_kernel(
                        [next(given) if f else v for f, v in zip(free, z, strict=True)]
                    )

                face = np.linalg.inv(np.linalg.qr(np.linalg.inv(basis)[:, free], mode="r"))
                found = polish(on_face, Peak(z[free], face, 0.0, True))
                if found is None:  # It ran to an edge, or onto a corner that the next round keeps.
                    z[free] = maximise(on_face, z[free], spreads[free].min(), 1e-3).point
                else:
                    z[free] = found
            moved = np.abs((z - before) / spreads).max()
            if not corners or moved < 1e-3 or (found is None and moved > 100):
                return None if found is None else self._points(z[None])[0]
        raise ConvergenceError("The search for the mode did not settle. Use the median instead.")
