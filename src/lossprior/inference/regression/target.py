"""A regression as a target: a point is γ, then the own parameters' coordinates."""

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from lossprior.errors import ConvergenceError, ImproperError, InputError
from lossprior.inference.existence import faults as checks
from lossprior.inference.existence.composite import restrictions
from lossprior.inference.existence.composite_regression import TiedTails, moments_along_ridges
from lossprior.inference.existence.further import Ridges
from lossprior.inference.existence.reasons import crowding
from lossprior.inference.existence.regression import Prober, Tails, missing_moments
from lossprior.inference.prediction.derived import AtRows, Members, at_points, derived
from lossprior.inference.prediction.predictive import Predictive, settled_rows
from lossprior.inference.regression.conjugate import NormalLinear, is_conjugate
from lossprior.inference.regression.firth import firth_mode
from lossprior.inference.regression.noncentred import NonCentred
from lossprior.inference.regression.peaks import laplace_covariance, resistant_starts
from lossprior.inference.regression.profiles import FAR, long_tails, reaches_far
from lossprior.inference.regression.separated import RowSets, can_pivot, is_separated
from lossprior.inference.regression.share import of_regression
from lossprior.inference.regression.wide import has_surrogate
from lossprior.inference.solution import Propriety
from lossprior.inference.target import Parameterisation, Target
from lossprior.messages import C, Keyword
from lossprior.models.regression.limits import is_log_concave
from lossprior.models.regression.rows import Predictors
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.distributions.drawn import moments_below
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.optimise.ascent import Peak, positive_inverse
from lossprior.numerics.optimise.modes import Laplace, Mode
from lossprior.numerics.sampling import importance
from lossprior.numerics.sampling.draws import Draws
from lossprior.priors.regression.average import AtAverage
from lossprior.priors.regression.construction import NO_ROWS, RegressionPrior
from lossprior.priors.regression.factors import Determinant
from lossprior.priors.regression.kernel import Kernel
from lossprior.symbolic.domains import Domain

_LIGHT = 20  # With moments up to this order, the tails may be a normal's.
_FUNNELLED = 3  # Up to this order, they are a normal's once the spread is taken out.
_NEAR = 2.0  # An ascent toward an edge would move a further coordinate by far more than this.
_LEVELS = np.linspace(0.01, 0.99, 50)
_WIDE = 36  # From this dimension on, importance sampling needs many rows and a cheap density.
_MOST_FOR_SETS = 8  # With more coefficients, too many sets of rows matter to list them.
_FEW_FOR_SETS = 4  # And with more than this, pivoting chains are quicker.
_MOST_WORK = 2e10  # Rows times coefficients squared: hours of sampling.
_SPIKES = (
    "The predictors separate the outcomes completely, so the posterior lies along thin spikes "
    "far from its mode, and they could not all be explored. Give a belief about y, with "
    + C
    + " of 1 or more. mode() still gives Firth's estimate."
)
_quietly = np.errstate(all="ignore")


class RegressionTarget(Target):
    """The kernel, the rules for what exists, and the family at new rows."""

    kind = "regression"
    prior: RegressionPrior

    def __init__(self, prior: RegressionPrior, device: str | None = None) -> None:
        super().__init__(prior)
        self._device = device

    @cached_property
    def kernel(self) -> Kernel:
        """The density."""
        return self.prior.kernel.on_gpu() if self._device == "gpu" else self.prior.kernel

    @cached_property
    def tails(self) -> Tails:
        """The rules for what exists."""
        # A cycle through self would keep the rows in memory until the next garbage collection.
        owner = weakref.proxy(self)
        kind = TiedTails if self.kernel.response.family.has_several_parts else Tails
        return kind(self.prior, lambda: owner.peak.point)

    @cached_property
    def propriety(self) -> Propriety:
        return Propriety(False, NO_ROWS) if self.prior.encoding is None else self.tails.propriety

    @cached_property
    def _ridges(self) -> Ridges | None:
        further = self.tails.further
        return (
            further.ridges(self.kernel.log_density, lambda: self.kernel_laplace)
            if further
            else None
        )

    @cached_property
    def _orders(self) -> Floats:
        orders = self.tails.orders.copy()
        if self._ridges:
            orders[: self.kernel.size] = orders[: self.kernel.size].clip(max=self._ridges.orders)
        for place, name in enumerate(self.kernel.response.names, self.kernel.size):
            if self._as_in_one_sample.get(name, 2) < 2:
                orders[place] = min(orders[place], self._as_in_one_sample[name] + 0.5)
        return orders

    @cached_property
    def _as_in_one_sample(self) -> dict[str, int]:
        stated = getattr(self.prior.factor, "distributions", {})
        return moments_along_ridges(self.kernel.response, stated)

    def n_moments(self, j: int) -> int:
        return moments_below(self._orders[j])

    def exponential_moments(self, j: int) -> Callable[[], int] | None:
        return partial(self._exponential_moments, j) if j < self.kernel.size else None

    def _exponential_moments(self, j: int) -> int:
        count, response = self.tails.exponential_moments(j), self.kernel.response
        layout = self.kernel.layout
        for name, part, span in zip(
            (response.modelled, *response.further), layout.parts, layout.spans, strict=True
        ):
            if part.level is not None and j - span.start in part.involved(part.level):
                count = min(count, self._as_in_one_sample.get(name, 2))
        return count

    @property
    def _is_light(self) -> bool:
        return bool(self._orders[: self.kernel.size].min() >= _LIGHT)

    def notes(self, marginal: Callable[[str], Univariate]) -> list[str]:
        notes = missing_moments(self.prior.names, self._orders)
        seen, support = self.prior.encoded, self.kernel.response.family.support
        if self.prior.n and not any(
            (r.is_exact | (r.low > support.low) & (r.high < support.high)).any() for _, r, _ in seen
        ):
            notes.append("Every row is censored, so the answer rests largely on the belief.")
        family, term = self.kernel.response.family, self.kernel.factor.default
        for name, ends in family.ranges.items() if family.conditions else ():
            notes.append(f"{name} is held to the range {Domain(*ends)} by the family.")
            if self.prior.n and name in self.kernel.response.names:
                marks = np.sort(marginal(name).ppf(_LEVELS))  # A cdf would aim draws at far tails.
                notes += crowding(family, name, partial(np.interp, xp=marks, fp=_LEVELS))
        if isinstance(term, AtAverage):
            notes += restrictions(family, term.is_tied, [pair for pair, _ in term.ordered])
        return notes

    def log_density(self, points: Floats) -> Floats:
        return self.kernel.log_density(points)

    @property
    def log_constant(self) -> float:
        return self.kernel.log_constant

    @cached_property
    def is_conjugate(self) -> bool:
        """Whether there is a closed form."""
        return is_conjugate(self.prior)

    @cached_property
    def conjugate(self) -> NormalLinear:
        """The closed form."""
        return NormalLinear(weakref.proxy(self), self.kernel, self.tails.rule)

    @property
    def has_several_modes(self) -> bool:
        return not self.is_conjugate and super().has_several_modes

    @cached_property
    def peak(self) -> Peak:
        """The maximum of the kernel's density of (γ, v) that is uphill from its start."""
        is_solved = self.is_conjugate and not self.kernel.layout.collinear
        if is_solved and np.isfinite(point := self.conjugate.peak).all():
            return Peak(point, 0.0, 0.0)
        # Beside own parameters it is only a centre, and not the mode that a user sees.
        return self.kernel.climb(self.kernel.start, roughly=bool(self.kernel.response.v))

    def _mode_at(self, peak: Peak) -> list[Mode]:
        covariance = laplace_covariance(self.kernel, peak.point)
        if covariance is None:
            return []
        root, height = floats(np.linalg.cholesky(covariance)), peak.value
        if getattr(self.kernel.factor.default, "ordered", None):  # An ascent ignores the order.
            around = peak.point + 1.5 * importance.mirrored_normals(len(root), 256) @ root.T
            height += np.log(np.isfinite(self.kernel.factor.log_values(around)).mean())
        return [Mode(Laplace(peak.point, root), height)]

    @cached_property
    def first_mode(self) -> Mode:
        for mode in self._mode_at(self.peak):
            return mode
        raise ConvergenceError(
            "The posterior's peak could not be found. Look for extreme values in the data, or add "
            "a belief."
        )

    @cached_property
    def stated_margins(self) -> Mapping[int, Any]:
        margins = getattr(self.prior.factor, "proper_margins", {})
        is_concave = not self.kernel.response.v and is_log_concave(self.kernel.response)
        return {} if is_concave and all(e.is_log_concave for e in margins.values()) else margins

    def starts(self, origin: Mode) -> Iterable[Floats]:
        if origin is not self.first_mode or is_log_concave(self.kernel.response):
            return ()
        if self.kernel.response.family.has_several_parts:
            return self.kernel.starts
        return resistant_starts(self.kernel, origin.laplace)

    def climb(self, start: Floats, origin: Laplace) -> list[Mode]:
        if self.stated_margins:  # The kernel's fixed differences could step over a narrow prior.
            return super().climb(start, origin)
        peak = self.kernel.climb(start)
        return (
            self._mode_at(peak) if peak.decrement < 1e-4 or self.kernel.likelihood.has_kink else []
        )

    @property
    def kernel_laplace(self) -> Laplace:
        """Laplace's approximation in (γ, v)."""
        return self.laplace

    def _highest(self) -> Peak:
        """Return the highest of the maxima, which need not hold the most mass."""
        is_alone = not self.stated_margins and is_log_concave(self.kernel.response)
        if is_alone or not self.propriety.is_proper:
            return self.peak
        mode = max(self.modes, key=lambda each: each.height)
        return self.peak if mode is self.first_mode else self.kernel.climb(mode.laplace.point)

    def best(self) -> Sequence[Any] | None:
        if (values := firth_mode(self.prior)) is not None:
            return list(values)
        point = None if self.prior.encoding is None else self.best_point()
        return None if point is None else self.kernel.stated(point)

    def best_point(self) -> Floats | None:
        """Return the point at which the stated parameters' density is highest, if there is one."""
        kernel = self.kernel
        if self.is_conjugate and self.propriety.is_proper:
            return self.conjugate.best
        if (fault := checks.collinearity(kernel)) and not self.propriety.is_proper:
            if kernel.layout.n_rows < kernel.size:
                return None
            raise ImproperError(fault.reason)
        own = bool(kernel.response.auxiliary)
        start = kernel.start
        if own and self.propriety.is_proper:
            start = self._highest().point
        peak = kernel.climb(start, jacobian=False) if own else self._highest()
        is_near = not own or np.abs(peak.point - start)[kernel.layout.main.size :].max() < _NEAR
        if self.propriety.is_proper and is_near and peak.decrement < 1e-7:
            return peak.point
        # Toward an edge the slope and the curvature fade together, so the steps never shrink.
        _, gradient, curvature, _ = kernel.local(peak.point, True, jacobian=False)
        if curvature is None or not np.isfinite(curvature).all() or not np.isfinite(peak.value):
            return None
        inverse = positive_inverse(curvature)
        is_unitless = np.arange(len(gradient)) >= kernel.layout.main.size * (
            kernel.response.link == "identity"
        )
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

    def prior_share(self, along: Floats) -> Floats:
        return of_regression(self.prior, *self.kernel_laplace, self._functions, along)

    @property
    def supports(self) -> Sequence[Domain]:
        return self.prior.domains

    @cached_property
    def _functions(self) -> Floats:
        """The map from a point to the coefficients and the own coordinates."""
        functions = np.eye(len(self.prior.names))
        functions[: self.kernel.size, : self.kernel.size] = self.kernel.layout.to_stated
        return functions

    @cached_property
    def linear_map(self) -> Floats:
        return self._functions

    def kernel_points(self, points: Floats) -> Floats:
        """Return (γ, v)."""
        return points

    def _at(self, rows: Predictors) -> tuple[Members, Prober]:
        kernel = self.kernel
        rows = kernel.layout.in_basis(rows)
        offsets = np.zeros(len(rows)) if rows.offset is None else rows.offset

        def members(points: Floats, chosen: Any, rows_first: bool) -> AtRows:
            arguments = list(map(np.atleast_2d, rows[chosen].arguments(points)))

            def named() -> dict[str, Floats]:
                values = (each if rows_first else each[:, None] for each in kernel.stated(points))
                return dict(zip(self.prior.names, values, strict=True))

            return AtRows(
                kernel.response, [a.T for a in arguments] if rows_first else arguments, named
            )

        return members, _quietly(
            partial(self.tails.probes, rows.matrix, offsets, self.kernel_laplace.root)
        )

    def derived(self, fn: Callable[[Any], Any], new: Any, draws: Draws) -> Univariate:
        rows = self.prior.new_rows(new)
        members, probes = self._at(rows)
        return derived(
            fn, members, len(rows), self.kernel_points(draws.points), draws.weights, probes
        )

    def quantity(self, fn: Callable[[Any], Any], new: Any) -> Callable[[Floats], Floats]:
        rows = self.prior.new_rows(new)
        members = self._at(rows)[0]
        return lambda points: at_points(fn, members, len(rows), self.kernel_points(points))

    def predictive(self, new: Any, draws: Draws) -> Univariate:
        rows, points = self.prior.new_rows(new), self.kernel_points(draws.points)
        members, probes = self._at(rows)
        shape = () if new is None and len(rows) == 1 else (len(rows),)
        # A grid's nodes, which have no density to draw from, are too accurate to be thinned.
        may_thin = draws.log_density is not None and self._is_light
        settled = may_thin and settled_rows(
            self.kernel, Draws(points, draws.weights, {}, None), rows
        )
        return Predictive(members, shape, points, draws.weights, probes, settled)

    @cached_property
    def noncentred(self) -> Parameterisation:
        return NonCentred(self.kernel, self.tails.ends, self.laplace)

    def _check_size(self) -> None:
        """Refuse to take many thousands of determinants, where each is vast."""
        kernel, layout = self.kernel, self.kernel.likelihood.layout
        is_dense = isinstance(kernel.factor, Determinant) and not layout.is_sparse
        is_vast = layout.n_rows * layout.size**2 > _MOST_WORK and layout.xp is np
        if is_dense and is_vast and not has_surrogate(kernel):
            raise InputError(
                f"Sampling {layout.size:,} coefficients on {layout.n_rows:,} rows would take "
                "hours. Use mode(), fewer coefficients, "
                + Keyword("information", "None")
                + " or device='gpu'."
            )

    @property
    def curvature(self) -> Callable[[Floats], Floats] | None:
        return lambda point: np.asarray(self.kernel.likelihood_alone(point, True).curvature)

    @property
    def skewed(self) -> list[int]:
        own = enumerate(self.kernel.response.domains, self.kernel.size)
        return [place for place, domain in own if not domain.is_line]

    @cached_property
    def _is_separated(self) -> bool:
        return is_separated(self.kernel, self.peak.point)

    @property
    def _is_wide(self) -> bool:
        """Whether chains are likely to be faster than importance sampling."""
        kernel, size = self.kernel, len(self.prior.names)
        if size < _WIDE or self.other_modes or not has_surrogate(kernel):
            return False
        is_dear = isinstance(kernel.factor, Determinant) and not kernel.layout.is_sparse
        return is_dear or kernel.layout.n_rows < size**2 / 8

    @property
    def has_loose_parts(self) -> bool:
        return self.kernel.response.family.has_several_parts

    def objection(self, method: str, is_asked: bool) -> str | None:
        if method in ("importance", "HMC", "NUTS"):
            self._check_size()
        if self._ridges and (reason := self._ridges.objection(self.kernel.response.further)):
            return reason
        if method == "Laplace" and not is_asked:
            if self.long_tails and reaches_far(self.long_tails, self.modes[0]):
                return FAR
            size, order = self.kernel.size, self._orders[: self.kernel.size].min()
            # Coordinates that follow the spread remove its heavy tails, but not a family's own.
            is_light = self._is_light or (
                order > _FUNNELLED and is_log_concave(self.kernel.response)
            )
            if not is_light or (size > 60 and self.kernel.layout.n_rows < size**2 / 4):
                return "There are too few rows for a normal's tails."
        if method in ("Laplace", "HMC", "NUTS") and self._is_separated:
            return _SPIKES
        if method == "importance" and not is_asked:
            if self._is_separated:
                most = _FEW_FOR_SETS if can_pivot(self.kernel) else _MOST_FOR_SETS
                return _SPIKES if self.kernel.size > most else None
            return "Chains are quicker with so many coefficients." if self._is_wide else None
        return None

    @cached_property
    def long_tails(self) -> Sequence[Mode]:
        kernel, term = self.kernel, self.kernel.factor.default
        if not isinstance(term, AtAverage) or self.has_loose_parts or len(self.prior.names) < 2:
            return ()
        return long_tails(kernel.local, self.modes[0], self._functions[term.loose])

    def importance_draws(self, is_asked: bool) -> importance.Weighted:
        if not self._is_separated:
            return super().importance_draws(is_asked)
        sets = RowSets(self.kernel, self.peak.point)
        most = 2**16 if can_pivot(self.kernel) and not is_asked else None
        return importance.importance_sample(self.noncentred.log_density, *self.laplace, sets, most)
