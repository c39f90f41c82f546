"""A regression with up to three parameters, by adaptive quadrature."""

from collections.abc import Callable
from copy import copy
from functools import cached_property, partial
from math import nan
from typing import Any

import numpy as np

from lossprior.errors import ConvergenceError, Declined
from lossprior.inference.methods.approximation import FROM_DRAWS, Approximation, MomentCount
from lossprior.inference.prediction.grid_derived import GridFunction
from lossprior.inference.prediction.grid_marginals import GridVariable, mean_and_sd
from lossprior.inference.regression.target import RegressionTarget
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.drawn import Drawn
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.optimise.peak import Peak, Points
from lossprior.numerics.quadrature.adaptive import Quadrature, draw
from lossprior.numerics.quadrature.grid import Grid
from lossprior.numerics.quadrature.level_sets import CrossingLevels, Levels
from lossprior.numerics.quadrature.series import SeriesLevels
from lossprior.numerics.sampling.draws import Draws
from lossprior.symbolic.domains import Domain

# The most records, by the number of parameters, at which a grid is quick enough to be the default.
_MOST_RECORDS = {1: 20_000, 2: 1000}
_MOST_CELLS = 30_000_000  # Of nodes times records; past this the grid gives way to sampling.
_BLOCK = 20_000  # Points at which a user's function is taken at once, at each of the new rows.
_SMOOTHING = 3.0  # In sds: nearer than this, a coefficient's size counts as about the same.
_N_PICKLED = 40_000


class Integrated(Approximation):
    """The grid of a folded density, whose axes are standard normal under Laplace's approximation.

    Building it raises `ConvergenceError` if the density is too rough or too spread out.
    """

    target: RegressionTarget

    def __init__(self, target: RegressionTarget, insist: bool) -> None:
        super().__init__(target)
        self._noncentred, size = copy(target.noncentred), len(target.prior.names)
        self._cost = max(len(target.kernel.likelihood.records), 20)
        self._budget = np.inf if insist else _MOST_CELLS
        self.can_deepen = size < 3
        peak = Peak(np.zeros(size), np.eye(size), 0.0, True)
        self.quadrature = Quadrature(self._log_density, size, peak)
        self.shared = self.quadrature.tabulate()
        self._grids, self.error, self._budget = [self.shared.grid], self.shared.error, np.inf

    def _noncentred_points(self, z: Points) -> Floats:
        return (
            self._noncentred.centre
            + np.stack(np.broadcast_arrays(*z), -1) @ self._noncentred.root.T
        )

    def points(self, z: Points) -> Floats:
        """Return (γ, v), on a last axis, at the grid's own points."""
        return self._noncentred.points(self._noncentred_points(z))

    def _log_density(self, z: Points) -> Floats:
        points = self._noncentred_points(z)
        flat = points.reshape(-1, len(z))
        self._budget -= len(flat) * self._cost
        if self._budget < 0:
            raise ConvergenceError("The grid would cost more than sampling.")
        return self._noncentred.log_density(flat, roughly=False).reshape(points.shape[:-1])

    def grid(self, depth: int = 0) -> Grid:
        """Return a grid that resolves tail probabilities down to 1e-4**depth."""
        while len(self._grids) <= depth:
            floor = 1e-4 ** len(self._grids)
            self._grids.append(self.quadrature.tabulate(None, self._grids[-1], floor).grid)
        return self._grids[depth]

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The method, and its measure of its own error."""
        return {
            "method": "quadrature",
            "error": self.error,
            "nodes": self.grid().values.size,
        } | FROM_DRAWS

    @property
    def log_normaliser(self) -> float:
        """The log of the density's integral."""
        return self.grid().log_integral + float(np.log(self._noncentred.root.diagonal()).sum())

    def _nodes(self) -> Draws:
        masses = self.grid().masses
        kept = masses > 1e-14
        points, weights = self.points(self.grid().points)[kept], masses[kept] / masses[kept].sum()
        return Draws(points, weights, {}, None)

    def predictive(self, new: Any) -> Univariate | None:
        return self.target.predictive(new, self._nodes()) if self.can_deepen else None

    def derived(self, fn: Callable[[Any], Any], new: Any) -> Univariate | None:
        """Return a single quantity's distribution; a batch, or a count, is left to draws."""
        if not self.can_deepen:
            return None
        function = self.target.quantity(fn, new)
        if function(self.points([np.zeros(1)] * len(self._noncentred.centre))).ndim > 1:
            return None
        on_nodes = self.target.derived(fn, new, self._nodes())
        assert isinstance(on_nodes, Drawn)
        if on_nodes.discrete and np.ptp(on_nodes.values) > 1:
            return None
        return Quantity(self, function, int(on_nodes.n_moments))

    def marginal(self, j: int, n_moments: MomentCount, raised: bool) -> "Linear":
        function, space = self.target.linear_map[j], self._noncentred
        unit = float(np.linalg.norm(function @ space.root))
        return Linear(self, function, space.centre, unit, self._domain(j, raised), n_moments)


class Quantity(GridFunction):
    """A function of (γ, v), with `order` of its first two moments."""

    def __init__(
        self, solution: Integrated, function: Callable[[Floats], Floats], order: int
    ) -> None:
        def at(z: Points) -> Floats:
            points = solution.points(z)
            flat = points.reshape(-1, len(z))
            blocks = np.array_split(flat, len(flat) // _BLOCK + 1)
            return np.concatenate(list(map(function, blocks))).reshape(points.shape[:-1])

        self._order = order
        super().__init__(solution, solution.quadrature, at)

    @property
    def order(self) -> int:
        return self._order

    @np.errstate(all="ignore")
    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        z = draw(self.solution.grid(), int(np.prod(shape or ())), rng)
        return self._at(z).reshape(shape or ())

    def __reduce__(self) -> tuple[Any, ...]:
        """A lambda cannot be pickled, so the function's values at many exact draws are."""
        values = self._draw((_N_PICKLED,), np.random.default_rng(0))
        source = {name: value for name, value in vars(self).items() if name == "_source"}
        return Drawn, (values, np.full(_N_PICKLED, 1 / _N_PICKLED), self.order), source


class Linear(GridVariable):
    """A coefficient, its exponential, or one of the family's own parameters."""

    def __init__(
        self,
        solution: Integrated,
        function: Floats,
        centre: Floats,
        unit: float,
        domain: Domain,
        n_moments: Callable[[], int],
    ) -> None:
        super().__init__(solution)  # type: ignore[arg-type]
        self._grids, self._function, self._centre = solution, function / unit, centre
        self._middle, self._unit = float(function @ centre), unit
        self._domain, self._n_moments = domain, n_moments

    def __repr__(self) -> str:
        return f"<distribution with median {self.median():.6g}>"

    def _variable(self, z: Points) -> Floats:
        return (self._grids.points(z) - self._centre) @ self._function

    def _levels_on(self, grid: Grid) -> Levels:
        exact = partial(CrossingLevels, self._grids.quadrature, grid, self._variable)
        if grid is not (shared := self._grids.shared).grid:
            return exact()
        return SeriesLevels(self._variable(grid.held.points), shared, exact)

    def _scaled(self, x: Floats) -> Floats:
        inside = np.clip(x, self._domain.low, self._domain.high)
        return np.asarray((self._domain.coordinate(inside) - self._middle) / self._unit)

    def _unscaled(self, y: Floats) -> tuple[Floats, Any]:
        u = self._middle + self._unit * y
        return self._domain.value(u), self._domain.log_slope(u) + np.log(self._unit)

    def _log_power(self, power: int, z: Points) -> list[Floats]:
        y = self._variable(z)
        if self._domain.is_line:  # A size with a kink at 0 would have the grid refined there.
            return [power * np.log(np.hypot(y, _SMOOTHING))]
        return [power * self._domain.log_size(self._middle + self._unit * y)]

    @cached_property
    @np.errstate(all="ignore")
    def _moments(self) -> tuple[float, float]:
        for order in range(self._n_moments(), 0, -1):
            try:
                powers = partial(self._log_power, order)
                grid = self._grids.quadrature.tabulate(powers, self._grids.grid(), slack=30).grid
            except ConvergenceError:
                continue
            y = self._variable(grid.points)
            if not self._domain.is_line:
                return mean_and_sd(grid, self._unscaled(y)[0], order)
            mean, sd = mean_and_sd(grid, y, order)
            return self._middle + self._unit * mean, self._unit * sd
        return nan, nan


def by_quadrature(target: RegressionTarget, asked: str | None) -> Integrated:
    """Return the grid, if it is quick enough or was asked for."""
    kernel, size = target.kernel, len(target.prior.names)
    if not asked:
        if max(len(kernel.likelihood.records), kernel.layout.n_rows) > _MOST_RECORDS.get(size, 0):
            raise Declined("A grid would be slow with so many parameters or rows.")
        if kernel.likelihood.has_kink:
            raise Declined("The density has kinks.")
    try:
        return Integrated(target, bool(asked))
    except ConvergenceError as error:
        raise Declined(error.args[0]) from None
