"""A regression's distribution, by the cheapest method that passes its own checks."""

import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from math import nan
from typing import Any

import numpy as np

from lossprior.errors import ConvergenceError, ImproperError
from lossprior.inference.regression import propriety as checks
from lossprior.inference.regression.draws import Folded
from lossprior.inference.regression.ends import moments_below
from lossprior.inference.regression.firth import firth_mode
from lossprior.inference.regression.integrated import MOST_RECORDS, Integrated
from lossprior.inference.regression.peaks import all_peaks, laplace_covariance
from lossprior.inference.regression.predictive import Predictive, settled_rows
from lossprior.inference.regression.quantities import AtRows, Members, derived
from lossprior.inference.regression.share import of_regression
from lossprior.inference.regression.tails import Prober, Tails, missing_moments
from lossprior.inference.solution import Propriety, Solution
from lossprior.models.regression.rows import Predictors
from lossprior.numerics import drawn, near_normal
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.ascent import Peak, positive_inverse
from lossprior.numerics.importance import LEAST_ESS, evaluated, normalised, quasi_normals
from lossprior.numerics.proposals import Proposal
from lossprior.numerics.sampling import METHODS, Draws, partly_weighted, stride_for
from lossprior.numerics.univariate import Univariate
from lossprior.priors.construction import Settings
from lossprior.priors.regression.construction import NO_ROWS, RegressionPrior
from lossprior.priors.regression.kernel import Kernel
from lossprior.symbolic.domains import Domain

N_EXACT_DRAWS = 8192
_MOST_NEAR_NORMAL = 400
_NEARLY = 0.02  # Within this chi-squared distance from the normal, half the draws need no weight.
_quietly = np.errstate(all="ignore")


def _mirrored(size: int) -> Floats:
    """Return evenly spread normal points, each followed by its mirror image."""
    half = quasi_normals(size, 0, N_EXACT_DRAWS // 2)
    return np.hstack([half, -half]).reshape(-1, size)


class RegressionSolution(Solution):
    """Marginals come from a grid if it is small, a corrected normal if that holds, or draws."""

    def __init__(self, prior: RegressionPrior, settings: Settings) -> None:
        self.prior, self.settings = prior, settings
        self._marginals: dict[tuple[str, bool], Univariate] = {}

    @cached_property
    def kernel(self) -> Kernel:
        """The density."""
        return self.prior.kernel.on_gpu() if self.settings.device == "gpu" else self.prior.kernel

    @cached_property
    def tails(self) -> Tails:
        """The rules for what exists."""
        # A cycle through self would keep the rows in memory until the next garbage collection.
        owner = weakref.proxy(self)
        return Tails(self.prior, lambda: owner.peak.point)

    @cached_property
    @_quietly
    def propriety(self) -> Propriety:
        return Propriety(False, NO_ROWS) if self.prior.encoding is None else self.tails.propriety

    @cached_property
    def _peaks(self) -> list[Peak]:
        return all_peaks(self.kernel)

    @property
    def peak(self) -> Peak:
        """The maximum of the density of points."""
        return self._peaks[0]

    @cached_property
    @_quietly
    def root(self) -> Floats:
        """The Cholesky factor of the Laplace approximation's covariance."""
        covariance = laplace_covariance(self.kernel, self.peak.point)
        if covariance is None:
            raise ConvergenceError(
                "The posterior's peak could not be found. Look for extreme values in the data, "
                "or add a belief."
            )
        return floats(np.linalg.cholesky(covariance))

    @_quietly
    def mode(self) -> dict[str, float]:
        values: Any = firth_mode(self.prior)
        if values is None:
            point = None if self.prior.encoding is None else self.mode_point
            values = [nan] * len(self.prior.names) if point is None else self.kernel.stated(point)
        return dict(zip(self.prior.names, map(float, values), strict=True))

    @cached_property
    def mode_point(self) -> Floats | None:
        kernel = self.kernel
        if (fault := checks.collinearity(kernel)) and not self.propriety.is_proper:
            if kernel.layout.n_rows < kernel.size:
                return None
            raise ImproperError(fault.reason)
        own = bool(kernel.response.v)
        start = self.peak.point if own and self.propriety.is_proper else kernel.start
        peak = kernel.climb(start, jacobian=False) if own else self.peak
        if not own and self.propriety.is_proper and peak.decrement < 1e-7:
            return peak.point
        # Toward an edge the slope and the curvature fade together, so the steps never shrink.
        _, gradient, curvature, _ = kernel.local(peak.point, True, jacobian=False)
        if curvature is None or not np.isfinite(curvature).all() or not np.isfinite(peak.value):
            return None
        inverse = positive_inverse(curvature)
        is_unitless = np.arange(len(gradient)) >= kernel.size * (kernel.response.link == "identity")
        if inverse.diagonal()[is_unitless].max(initial=0) > 1e7 or not curvature.diagonal().all():
            return None
        if kernel.likelihood.has_kink:
            return peak.point
        if peak.decrement < 1e-6:
            return peak.point
        if (
            np.abs(peak.point - start)[is_unitless].max(initial=0) > 10
            or not self.propriety.is_proper
        ):
            return None
        raise ConvergenceError("The search for the mode did not settle. Use the median instead.")

    @cached_property
    def _functions(self) -> Floats:
        """The map from a point to the coefficients and the own coordinates."""
        functions = np.eye(len(self.prior.names))
        functions[: self.kernel.size, : self.kernel.size] = self.kernel.layout.to_stated
        return functions

    @cached_property
    def _folded(self) -> Folded:
        return Folded(self.kernel, self.tails.ends, self.peak.point, self.root)

    @cached_property
    @_quietly
    def _integrated(self) -> Integrated | None:
        likelihood = self.kernel.likelihood
        n_records = max(len(likelihood.records), self.kernel.layout.n_rows)
        if self.settings.method == "quadrature":
            return Integrated(self._folded, insist=True)
        if self.settings.method or likelihood.has_kink or len(self._peaks) > 1:
            return None
        if n_records > MOST_RECORDS.get(len(self._functions), 0):
            return None
        try:
            return Integrated(self._folded)
        except ConvergenceError:
            return None

    @cached_property
    @_quietly
    def _near_normal(self) -> near_normal.NearNormal | None:
        if self.settings.method or len(self._functions) > _MOST_NEAR_NORMAL:
            return None
        is_crowded = self.kernel.size > 60 and self.kernel.layout.n_rows < self.kernel.size**2 / 4
        if is_crowded or len(self._peaks) > 1 or self.tails.orders[: self.kernel.size].min() < 20:
            return None
        density, peak = self._unskewed.log_density, self.peak.point
        found = near_normal.near_normal(density, peak, self.root, self._functions)
        # Only own coordinates are stretched, and each of those is its own function.
        return found and replace(found, quantiles=self._unskewed.original(found.quantiles.T).T)

    @cached_property
    def _unskewed(self) -> near_normal.Unskewed:
        own = enumerate(self.kernel.response.domains, self.kernel.size)
        places = [place for place, domain in own if not domain.is_line]
        density, peak = self.kernel.log_density, self.peak.point
        return near_normal.Unskewed.fitted(density, peak, self.root, places)

    @property
    def _is_normal(self) -> bool:
        """Whether the corrected normal is as close as 4,000 draws would be, for any quantity."""
        return self._near_normal is not None and self._near_normal.distance < 1 / LEAST_ESS

    @cached_property
    @_quietly
    def draws(self) -> Draws:
        """Weighted points (γ, v)."""
        if self._is_normal:
            return self._exact_draws()
        if (close := self._near_normal) is not None and close.distance < _NEARLY:
            return self._corrected_draws(close)
        method = self.settings.method if self.settings.method in METHODS else None
        return self._folded.draw(method, [each.point for each in self._peaks[1:]])

    def _corrected_draws(self, close: near_normal.NearNormal) -> Draws:
        """Return the normal's draws, with weights from the true density at some of them."""
        normals, density = _mirrored(len(close.centre)), self._unskewed.log_density
        points = close.centre + normals @ close.root.T
        stride = stride_for(close.distance**0.5, len(points))
        chosen = slice(len(points) // 2 // stride * 2)
        logs = evaluated(density, points[chosen]) + (normals[chosen] ** 2).sum(1) / 2
        weights = partly_weighted(len(points), chosen, normalised(logs)[0])
        fresh = Proposal(close.centre, close.root, 200.0)
        return Draws(points, weights, {}, density, fresh, transform=self._unskewed.original)

    def _exact_draws(self) -> Draws:
        points = self._from_normals(_mirrored(len(self._functions)))
        return Draws(points, np.full(len(points), 1 / len(points)), {}, self.kernel.log_density)

    def _from_normals(self, normals: Floats) -> Floats:
        assert self._near_normal is not None
        close = self._near_normal
        return self._unskewed.original(close.centre + normals @ close.root.T)

    @property
    def diagnostics(self) -> dict[str, Any]:
        return (self._integrated or self._near_normal or self.draws).diagnostics

    @cached_property
    @_quietly
    def log_normaliser(self) -> float:
        source = self._integrated or self._near_normal or self.draws
        return source.log_normaliser + self.kernel.log_constant

    @cached_property
    def _coordinates(self) -> Floats:
        return self._functions @ self.draws.points.T

    def _scored(self, place: int, domain: Domain, n_moments: Callable[[], int]) -> Univariate:
        if self._integrated is not None:
            return self._integrated.marginal(self._functions[place], domain, n_moments)
        if self._near_normal is not None:
            return self._near_normal.marginal(place, domain, n_moments)
        return drawn.smoothed(self._coordinates[place], self.draws.weights, domain, n_moments)

    def _marginal(self, place: int) -> Univariate:
        order = self.tails.orders[place]
        return self._scored(place, self.prior.domains[place], lambda: moments_below(order))

    def _exponentiated(self, place: int) -> Univariate:
        return self._scored(place, Domain(0, np.inf), lambda: self.tails.exponential_moments(place))

    @_quietly
    def _kept(self, name: str, raised: bool) -> Univariate:
        if (name, raised) not in self._marginals:
            make = self._exponentiated if raised else self._marginal
            self._marginals[name, raised] = make(self.prior.names.index(name))
        return self._marginals[name, raised]

    def prior_share(self) -> Floats:
        return of_regression(self.prior, self.peak.point, self.root, self._functions)

    def marginal(self, name: str) -> Univariate:
        return self._kept(name, False)

    def exponentiated(self, name: str) -> Univariate | None:
        return self._kept(name, True) if self.prior.names.index(name) < self.kernel.size else None

    @_quietly
    def sample(self, n: int, rng: np.random.Generator) -> dict[str, Floats]:
        if self._is_normal:
            points = self._from_normals(rng.standard_normal((n, len(self._functions))))
        else:
            points = self.draws.resample(n, rng)
        return dict(zip(self.prior.names, self.kernel.stated(points), strict=True))

    def _at(self, rows: Predictors) -> tuple[Members, Prober]:
        kernel, size = self.kernel, self.kernel.size
        matrix = kernel.layout.rebased(rows.matrix)
        offsets = np.zeros(len(rows)) if rows.offset is None else rows.offset

        def members(points: Floats, chosen: Any, rows_first: bool) -> AtRows:
            eta = points[:, :size] @ matrix[chosen].T + offsets[chosen]
            constants = [] if rows.constant is None else [rows.constant[None, chosen]]
            arguments = [eta, *points[:, size:].T[:, :, None], *constants]

            def named() -> dict[str, Floats]:
                values = (each if rows_first else each[:, None] for each in kernel.stated(points))
                return dict(zip(self.prior.names, values, strict=True))

            return AtRows(
                kernel.response, [a.T for a in arguments] if rows_first else arguments, named
            )

        return members, _quietly(partial(self.tails.probes, matrix, offsets, self.root))

    def derive(self, fn: Callable[[Any], Any], new: Any = None) -> Univariate:
        rows = self.prior.new_rows(new)
        members, probes = self._at(rows)
        return derived(fn, members, len(rows), self.draws.points, self.draws.weights, probes)

    def predictive(self, new: Any = None) -> Univariate:
        rows = self.prior.new_rows(new)
        members, probes = self._at(rows)
        shape = () if new is None and len(rows) == 1 else (len(rows),)
        if self._integrated is not None and len(self._functions) < 3:
            return Predictive(members, shape, *self._integrated.nodes(), probes)
        draws, is_light = self.draws, self.tails.orders[: self.kernel.size].min() >= 20
        settled = is_light and settled_rows(self.kernel, draws, rows)
        return Predictive(members, shape, draws.points, draws.weights, probes, settled)

    @_quietly
    def notes(self) -> list[str]:
        notes = missing_moments(self.prior.names, self.tails.orders)
        name, simpler = self.kernel.response.family.declaration.tends_to or ("", "")
        if simpler == "poisson" and name in self.prior.names:
            size = self.marginal(name)
            if size.isf(0.025) > 10 * size.median():
                notes.append("The counts show little overdispersion: consider poisson.")
        seen, support = self.prior.encoded, self.kernel.response.family.support
        if self.prior.n and not any(
            (r.is_exact | (r.low > support.low) & (r.high < support.high)).any() for _, r, _ in seen
        ):
            notes.append("Every row is censored, so the answer rests largely on the belief.")
        return notes
