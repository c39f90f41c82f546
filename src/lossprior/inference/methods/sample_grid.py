"""A one-sample prior's distribution, by adaptive quadrature."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from lossprior.catalogue.builtin import BUILT_IN
from lossprior.errors import ConvergenceError, Declined
from lossprior.inference.methods.approximation import Approximation, MomentCount
from lossprior.inference.prediction.grid_derived import Derived, applied_at
from lossprior.inference.prediction.grid_marginals import Known, Parameter
from lossprior.inference.prediction.grid_predictive import Predictive
from lossprior.inference.sample.target import MOST_ON_A_GRID, SampleTarget
from lossprior.inference.solution import refuse_rows
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.optimise.peak import Points
from lossprior.numerics.quadrature.adaptive import Tabulation, draw
from lossprior.numerics.quadrature.grid import Grid
from lossprior.numerics.quadrature.products import lost_mass

_NEARLY_NORMAL = 0.42  # Below this, grids of ordinary problems pass a million nodes.
_SLOW = "A grid would take seconds, for a ridge or for a cdf that must be integrated."
_SMALL, _LARGE = 1_300_000, 6_000_000  # Nodes.


class SampleGrid(Approximation):
    """One grid, which all results share."""

    target: SampleTarget
    most_nodes: float = np.inf

    def __init__(self, target: SampleTarget) -> None:
        super().__init__(target)
        self.prior, self.integration = target.prior, target.integration
        self.exact_existence, self._existence = target.exact_existence, target.existence
        self._known = [Known() for _ in self.prior.names]
        self._deeper: dict[int, Grid] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return SampleGrid, (self.target,)  # The rest holds compiled code, and is found again.

    def _log_powers(self, orders: dict[int, int]) -> Callable[[Points], list[Any]]:
        """Return the logs of functions that grow as the parameters to these powers do."""
        space, peak = self.integration.space, self.integration.peak

        def log_powers(v: Points) -> list[Any]:
            if np.broadcast(*v, 0).size > self.most_nodes:
                raise Declined(_SLOW)
            logs = []
            for j, order in orders.items():
                domain, axis = space.family.domains[j], space.order.index(j)
                u = np.minimum(np.maximum(v[axis], space.limits[j][0]), space.limits[j][1])
                if domain.is_line:
                    z = (u - peak.point[axis]) / np.hypot.reduce(peak.basis[axis])
                    logs.append(order * np.log(np.hypot(3, z)))
                elif domain.high - domain.low == np.inf:
                    logs.append(order * domain.log_slope(u))
            return logs

        return log_powers

    @cached_property
    def _orders(self) -> dict[int, int]:
        orders = {j: self._existence.moments(j)[0] for j in range(len(self.prior.names))}
        return {j: order for j, order in orders.items() if order}

    @cached_property
    def _tabulation(self) -> tuple[Tabulation, bool]:
        """The shared grid, and whether it also holds every moment that exists."""
        quadrature = self.integration.quadrature
        try:
            found = quadrature.tabulate(self._log_powers(self._orders)), True
        except Declined:
            raise
        except ConvergenceError:
            found = quadrature.tabulate(), False
        self._deeper[0] = found[0].grid
        self.target.check_bounds(self._weighted_values)
        return found

    @cached_property
    def lost_mass(self) -> float:  # type: ignore[override]
        return lost_mass(self.grid())

    @property
    def can_deepen(self) -> bool:
        """Whether a grid that reaches far into the tails is affordable."""
        return len(self.prior.names) < 3

    def grid(self, depth: int = 0) -> Grid:
        """Return the shared grid, or one that resolves tail probabilities down to 1e-4**depth."""
        if depth == 0 and not self._deeper:
            return self.shared.grid
        if depth not in self._deeper:
            start, floor = self.grid(depth - 1), 1e-4**depth
            self._deeper[depth] = self.integration.quadrature.tabulate(None, start, floor).grid
        return self._deeper[depth]

    @property
    def shared(self) -> Tabulation:
        """The shared grid, with its error."""
        return self._tabulation[0]

    @cached_property
    def held_coordinates(self) -> list[Floats]:
        """The family's coordinates at the shared grid's `held` nodes."""
        return self.integration.space.coordinates(self.grid().held.points)

    def grid_for_moments(self, j: int) -> tuple[Grid, int]:
        """Return a grid for parameter j's moments, and how many of the first two it holds."""
        if self._tabulation[1]:
            return self.grid(), self._orders.get(j, 0)
        for order in range(self._orders.get(j, 0), 0, -1):
            if {j: order} == self._orders:  # That has just failed.
                continue
            try:
                powers = self._log_powers({j: order})
                return self.integration.quadrature.tabulate(powers, self.grid()).grid, order
            except ConvergenceError:
                continue
        return self.grid(), 0

    @np.errstate(all="ignore")
    def _weighted_values(self, j: int) -> tuple[Floats, Floats]:
        """Return a parameter's values at the nodes, and the nodes' masses."""
        grid, family = self.grid(), self.prior.model
        space = self.integration.space
        u = space.one_in_frame(j, grid.points)
        return family.domains[j].value(space.outward_one(j, u)), grid.masses

    @property
    def log_normaliser(self) -> float:
        return self.grid().log_integral

    @property
    def diagnostics(self) -> dict[str, Any]:
        grid, error = self.shared
        return {"method": "quadrature", "error": error, "nodes": grid.values.size}

    def marginal(self, j: int, n_moments: MomentCount, raised: bool) -> Univariate:
        return Parameter(self, j, self._known[j])

    @np.errstate(all="ignore")
    def draw(self, n: int, rng: np.random.Generator) -> list[Floats]:
        """Return draws of the family's coordinates."""
        space, grid = self.integration.for_draws, self.grid()
        return space.coordinates(
            draw(Grid(space.log_density, grid.warp, grid.axes, grid.values), n, rng)
        )

    def sample(self, n: int, rng: np.random.Generator) -> list[Floats]:
        return self.prior.model.values(self.draw(n, rng))

    def derived(self, fn: Callable[[Any], Any], new: Any) -> Univariate:
        refuse_rows(new)
        return Derived(self, partial(applied_at, fn, self.prior.model))

    def predictive(self, new: Any) -> Univariate:
        refuse_rows(new)
        return Predictive(self)


def _within(target: SampleTarget, most_nodes: float) -> SampleGrid:
    grid = SampleGrid(target)
    grid.most_nodes = most_nodes
    with suppress(ConvergenceError):
        grid.grid()
        grid.most_nodes = np.inf
        return grid
    raise Declined(_SLOW)


def on_a_grid(target: SampleTarget, asked: str | None) -> SampleGrid:
    """Return the quadrature of a few parameters, unless a user's family would take it seconds."""
    prior = target.prior
    if len(prior.names) > MOST_ON_A_GRID:
        raise Declined(f"A grid takes up to {MOST_ON_A_GRID} parameters.")
    is_built_in = BUILT_IN.get(prior.model.name) == prior.model.declaration
    if asked or is_built_in or len(prior.names) < MOST_ON_A_GRID or prior.factor.starting_points:
        return SampleGrid(target)
    from lossprior.numerics.sampling.spine import normality

    is_slow = target.integrates_tails or any(map(len, target.integration.starting_points))
    if is_slow or normality(target.log_density, *target.laplace) < _NEARLY_NORMAL:
        raise Declined(_SLOW)
    return _within(target, _SMALL)


def on_a_large_grid(target: SampleTarget, asked: str | None) -> SampleGrid:
    """Return the quadrature that `on_a_grid` passed over, if it has one peak to hold."""
    if len(target.prior.names) > MOST_ON_A_GRID or target.other_modes:
        raise Declined("No grid of a few million nodes would hold it.")
    return _within(target, _LARGE)
