"""What exists where a regression's outcome is divided into levels or intervals.

Under Jeffreys's factor the posterior's mass is at most the volume of the model in its information
metric, weighted by the likelihood. That is finite whenever the rows identify the parameters, even
if they are separated. Without a scale's predictor the likelihood is log-concave, so every tail
falls at least exponentially, at a rate that is measured along its ridge.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from lossprior.inference.existence.faults import listed
from lossprior.inference.existence.regression import Probes
from lossprior.inference.solution import Propriety
from lossprior.messages import C, Keyword
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.drawn import moments_below
from lossprior.numerics.optimise.ascent import Local, ascend, positive_inverse
from lossprior.priors.regression.construction import RegressionPrior
from lossprior.priors.regression.partitioned import Jeffreys, PartitionedKernel
from lossprior.priors.regression.term import stated_coordinates

_SINGULAR = 1e-11  # Of the information's least eigenvalue over its greatest, in unit columns.
_RUNAWAY = 1e6  # A variance that an ascent reaches only on its way to infinity.
_SAFE = 0.45  # A Newton step that moves no log odds or log rate by twice this has a mode near it.
_NEAR, _FAR = 6.0, 10.0  # In a row's predictor. Between them a rate is within 0.1% of its limit.
_SCALE_STEPS = 1.0 + np.arange(4)  # In a log scale, taken in turn so that each ascent is short.
_STEEPEST = 6.0  # The second moment of a cube of exp(eta).
_MOST_SCOUTED = 6

Path = tuple[Floats, Floats, float]
"""A near and a far point, and the fall in log mass between them."""


class PartitionedTails:
    """The same questions as `Tails` answers. `peak` is called only for a central point."""

    ends: tuple[Any, ...] = ()
    further = None

    def __init__(self, prior: RegressionPrior, peak: Callable[[], Floats]) -> None:
        kernel = prior.kernel
        assert isinstance(kernel, PartitionedKernel)
        self.kernel, self.rule, self._peak, self._factor = kernel, kernel.rule, peak, prior.factor
        # A hazard's factor grows with the rates at its rows, which must be in the likelihood too.
        self._is_covered = not prior.is_held or prior.model.labels is not None
        self._partition, self._margins = (
            kernel.response.partition,
            getattr(prior.factor, "margins", {}),
        )

    def unidentified(self) -> Propriety | None:
        """Refuse parameters that the design does not tell apart, or leaves no one at risk for."""
        kernel, term = self.kernel, self.kernel.factor.default
        if self._partition.labels == ():
            return Propriety(
                False,
                "The outcome's levels are not known yet. Add data, or give "
                + Keyword("levels")
                + ".",
            )
        if not isinstance(term, Jeffreys):
            return None
        if not term.worth.any():
            return Propriety(False, "With no belief this prior is improper. Add data, or a belief.")
        # A scale says nothing where the predictor is level, so the point is moved off the start.
        point = kernel.start + np.random.default_rng(0).uniform(0.05, 0.2, len(kernel.start))
        matrix = term.matrices(point[None])[0]
        units = np.sqrt(matrix.diagonal().clip(_SINGULAR**2 * matrix.max()))
        sizes, axes = np.linalg.eigh(np.nan_to_num(matrix / units / units[:, None]))
        if sizes[0] > _SINGULAR * sizes[-1]:
            return None
        moves = np.abs(term.to_stated @ term.basis @ (axes[:, 0] / units))
        moves /= np.hypot.reduce(np.abs(term.to_stated), axis=1)
        names = listed(kernel, np.flatnonzero(moves > 1e-5 * moves.max()))
        if not term.worth.any(1).all():
            low, high = self._partition.ends[term.worth.any(1).argmin()]  # type: ignore[attr-defined]
            return Propriety(
                False,
                f"No one is at risk between {low:g} and {high:g}, so nothing bears on {names}. "
                "Drop a cut, or give a belief about y that reaches there, with " + C + " above 0.",
            )
        return Propriety(
            False,
            f"The rows cannot tell {names} apart: their columns are collinear, or are constant "
            "where the model has no intercept. Drop a term, or add rows in which they differ.",
        )

    def _settles(self, evaluate: Callable[[Floats, bool], Local]) -> bool:
        """Say whether a concave log-density has a maximum, and so an integral."""
        point = ascend(evaluate, self.kernel.start, np.full(len(self.kernel.start), 5.0)).point
        value, _, curvature, _ = evaluate(point, True)
        assert curvature is not None
        return bool(value > -inf and np.linalg.eigvalsh(curvature)[0] > 1 / _RUNAWAY)

    @cached_property
    def propriety(self) -> Propriety:
        """Whether the integral is finite."""
        if getattr(self._factor, "is_proper", False) and self._partition.labels != ():
            return Propriety(True)
        if fault := self.unidentified():
            return fault
        is_decided = getattr(self._factor, "has_proper_parts", True)
        if is_decided and isinstance(self.kernel.factor.default, Jeffreys) and self._is_covered:
            return Propriety(True)
        if self._settles(self.kernel.local) and not self._scale_rays:
            return Propriety(True)
        if not self._is_covered:
            return Propriety(
                False, "Before the data this prior is improper. Give a belief at every kind of row."
            )
        return Propriety(
            False if is_decided and not self._scale_functions.size else None,
            "The rows leave some combination of the parameters unbounded, as under separation, and "
            "this prior does not stop that. Use the default information, or give a belief about "
            "y, with " + C + " above 0.",
        )

    @cached_property
    def _covariance(self) -> Floats:
        curvature = self.kernel.local(self._peak(), True).curvature
        assert curvature is not None
        return positive_inverse(curvature)

    def _safe_tilts(self, functions: Floats) -> tuple[Floats, Floats]:
        """Return k such that exp(±k a·point) surely has a mean, and the steps that it calls for."""
        steps, layout = functions @ self._covariance, self.kernel.layout
        moves = [np.abs(steps[:, s] @ layout.columns[s]).max(1) for s in layout.spans]
        return _SAFE / np.max([*moves, *np.abs(steps.T[layout.size :])], axis=0), steps

    def _on_ridge(
        self, function: Floats, point: Floats, is_whole: bool = True
    ) -> tuple[Floats, float, Floats]:
        """Return the best point with the same a·point, its height, and its covariance."""
        axes, kernel = np.linalg.svd(function[None])[2][1:].T, self.kernel

        def reduced(z: Floats, curved: bool) -> Local:
            local = kernel.local if is_whole else kernel.likelihood_alone
            value, gradient, bends, _ = local(point + axes @ z, curved)
            return Local(value, gradient @ axes, None if bends is None else axes.T @ bends @ axes)

        z = np.zeros(axes.shape[1])
        z = ascend(reduced, z, z + 3, 1e-5).point if len(z) else z
        value, _, curvature, _ = reduced(z, True)
        assert curvature is not None
        return (
            point + axes @ z,
            value,
            axes @ positive_inverse(curvature) @ axes.T if len(z) else 0 * axes,
        )

    def _path(self, function: Floats, tilt: float, step: Floats) -> Path:
        """Follow the ridge on which a·point rises. Where the factor is lost, it is left out."""
        unit = step * np.maximum(tilt / _SAFE, (function @ step) ** -0.5 / 2)
        for is_whole in (True, False):
            near, high, _ = self._on_ridge(function, self._peak() + _NEAR * unit, is_whole)
            onward = (near - self._peak()) * (_FAR / _NEAR - 1)
            far, low, _ = self._on_ridge(function, near + onward, is_whole)
            if np.isfinite(high - low):
                return near, far, 0.99 * (high - low)
        return self._peak(), self._peak(), inf

    @cached_property
    def _scale_functions(self) -> Floats:
        """The linear functions of a point that are a scale's coefficients."""
        layout = self.kernel.layout
        rows = (
            layout.to_stated[layout.main.size :]
            if self._partition.baseline
            else layout.to_stated[:0]
        )
        return np.pad(rows, ((0, 0), (0, len(self.kernel.start) - layout.size)))

    @cached_property
    def _scale_rays(self) -> list[Path]:
        """The paths on which a scale takes the other parameters with it, and mass falls slowly.

        The fall counts the volume that is left to them, as Laplace's integral does.
        """
        paths, layout, functions = [], self.kernel.layout, self._scale_functions
        for function, tilt, step in (
            zip(functions, *self._safe_tilts(functions), strict=True) if len(functions) else ()
        ):
            for side in (1, -1) if tilt < _STEEPEST else ():
                span, point, found = layout.spans[1], self._peak(), []
                unit = side * step / np.abs(step[span] @ layout.columns[span]).max()
                for _ in _SCALE_STEPS:
                    point, height, covariance = self._on_ridge(function, point + unit)
                    sizes, axes = np.linalg.eigh(np.nan_to_num(covariance))
                    widest = point + axes[:, -1] * sizes[-1] ** 0.5 * np.sign(
                        axes[:, -1] @ (point - self._peak())
                    )
                    found.append((widest, height + np.log(sizes[1:]).sum() / 2))
                (near, high), (far, low) = found[1::2]
                if high - low < 2 * _STEEPEST:
                    paths.append((near, far, high - low))
        return paths

    @cached_property
    def orders(self) -> Floats:
        """For each parameter, the order below which its moments exist."""
        kernel, orders = self.kernel, np.full(len(self.kernel.names), inf)
        is_scale = np.isin(np.arange(len(orders)), self._scale_places)
        for near, far, fall in self._scale_rays:
            centre, *ends = np.transpose(kernel.stated(np.array([self._peak(), near, far])))
            growth = np.log(
                np.divide(*(np.abs(each - centre)[~is_scale].max() for each in ends[::-1]))
            )
            if growth > 1:  # Half as fast as the scale itself, over those two steps.
                orders[~is_scale] = np.minimum(orders[~is_scale], fall / min(growth, 2.0))
        heavy = [j for j, each in self._margins.items() if min(each.fall(-1), each.fall(1)) < inf]
        counts = getattr(self._factor, "n_moments", 0 * is_scale)
        heavy += getattr(self._factor, "joined", [])
        if heavy and counts[heavy].min() < 2 and not self._settles(kernel.likelihood_alone):
            orders = orders.clip(max=counts[heavy].min() + 0.5)
        return np.maximum(orders, np.where(counts == 2, inf, counts + 0.5))

    @property
    def _scale_places(self) -> Any:
        return self.kernel.layout.main.size - 1 + np.arange(len(self._scale_functions))

    @cached_property
    def _functions(self) -> Floats:
        """The stated parameters as linear functions of a point, which all but later cuts are."""
        kernel, axes = self.kernel, np.eye(len(self.kernel.names))
        return np.array(stated_coordinates(kernel.response, kernel.layout, axes, is_linear=True))

    def is_logarithm(self, place: int) -> bool:
        """Say whether a parameter's exponential is a ratio or a rate, as a cut's is not."""
        return (
            place < self.kernel.size - (self._partition.sign < 0) or self._partition.labels is None
        )

    def exponential_moments(self, place: int) -> int:
        """Return how many of two moments exp(parameter) has."""
        if hasattr(self._factor, "has_light_tail") and self._factor.has_light_tail(place):
            return 2
        if self.orders[place] < inf or (
            self._scale_functions.size and place not in self._scale_places
        ):
            return 0  # It spreads as a scale does, whose own tail is a power.
        function = self._functions[place]
        (tilt,), (step,) = self._safe_tilts(function[None])
        if tilt > 2:
            return 2
        near, far, fall = self._path(function, tilt, step)
        return moments_below(fall / np.float64((far - near) @ function))

    def probes(
        self, rows: Floats, offsets: Floats, root: Floats, function: Callable[[Floats], Floats]
    ) -> Probes:
        """Return the paths on which a function of these rows' predictors could outgrow the mass."""
        size, paths = len(self.kernel.start), [*self._scale_rays, *self._slow_paths(rows, function)]
        near, far = (np.reshape([each[k] for each in paths], (-1, size)) for k in (0, 1))
        falls, is_free = np.array([each[2] for each in paths]), np.arange(size) < self.kernel.size
        return Probes(near, far, falls, self.kernel.log_density, is_free)

    def _slow_paths(self, rows: Floats, function: Callable[[Floats], Floats]) -> Iterator[Path]:
        """Yield the ridges of the weakly held parameters and predictors that `function` follows."""
        peak, layout = self._peak(), self.kernel.layout
        rows = rows[:: len(rows) // _MOST_SCOUTED + 1]
        rows = np.pad(rows, ((0, 0), (0, len(peak) - layout.size)))
        own = [rows * np.isin(np.arange(len(peak)), range(s.start, s.stop)) for s in layout.spans]
        functions = np.vstack([self._functions, *own, *(each[1:] - each[0] for each in own)])
        functions = np.unique(
            np.vstack([functions, -functions])[np.tile(functions.any(1), 2)], axis=0
        )
        tilts, steps = self._safe_tilts(functions)
        if not (is_weak := tilts < _STEEPEST).any():
            return
        units = (steps * (tilts / _SAFE)[:, None])[is_weak]
        values = function(peak + np.vstack([0 * peak, units, 3 * _FAR * units]))
        near, far = np.abs(values[1:] - values[0]).reshape(2, len(units), -1)
        grows = ~(far <= 1e3 * np.maximum(near, np.abs(values[0]).ravel())).all(1)
        for place in np.flatnonzero(is_weak)[grows]:
            yield self._path(functions[place], tilts[place], steps[place])
