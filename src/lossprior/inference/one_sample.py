"""A one-sample prior's distribution, by adaptive quadrature."""

from collections.abc import Callable
from functools import cached_property, partial
from math import nan
from typing import Any

import numpy as np

from lossprior.errors import ConvergenceError, InputError, warn
from lossprior.inference import reasons
from lossprior.inference.derived import Derived, applied_at
from lossprior.inference.existence import Existence, existence
from lossprior.inference.integration import Integration
from lossprior.inference.marginals import Known, Parameter
from lossprior.inference.predictive import Predictive
from lossprior.inference.share import of_sample
from lossprior.inference.solution import Propriety, Solution, refuse_rows
from lossprior.inference.space import Space
from lossprior.numerics.arrays import Floats
from lossprior.numerics.grid import Grid
from lossprior.numerics.peak import Points
from lossprior.numerics.products import lost_mass
from lossprior.numerics.quadrature import Tabulation, draw
from lossprior.numerics.univariate import Univariate
from lossprior.priors.construction import Settings
from lossprior.priors.one_sample import SamplePrior

MOST_ON_A_GRID = 3
_METHOD = "quadrature"


class SampleSolution(Solution):
    """The verdicts come from the tails, and the numbers from one grid that all results share."""

    def __init__(self, prior: SamplePrior) -> None:
        self.prior = prior
        self.exact_existence = Existence(prior)
        self._known = {name: Known() for name in prior.names}
        self._deeper: dict[int, Grid] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.prior,)  # The rest holds compiled code, and is found again.

    @cached_property
    def _existence(self) -> Existence:
        return existence(self.prior, self.exact_existence)

    @cached_property
    def integration(self) -> Integration:
        """The space, the peak and the quadrature."""
        return Integration(self.prior)

    @cached_property
    @np.errstate(all="ignore")
    def propriety(self) -> Propriety:
        prior = self.prior
        if (prior.limits or prior.model.conditions) and Space(prior, prior.loss).is_empty:
            return Propriety(
                False,
                "No parameter value is possible: the ranges, the belief and the data contradict "
                "each other. Widen a range.",
            )
        escape = self._existence.escape
        return reasons.improper(prior, escape) if escape else Propriety(True)

    def _log_powers(self, orders: dict[int, int]) -> Callable[[Points], list[Any]]:
        """Return the logs of functions that grow as the parameters to these powers do."""
        space, peak = self.integration.space, self.integration.peak

        def log_powers(v: Points) -> list[Any]:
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
        except ConvergenceError:
            found = quadrature.tabulate(), False
        self._deeper[0] = found[0].grid
        for line in self._crowded_bounds():
            warn(line)
        return found

    @cached_property
    def lost_mass(self) -> float:
        return lost_mass(self.grid()) if len(self.prior.names) <= MOST_ON_A_GRID else 0.0

    @property
    def can_deepen(self) -> bool:
        """Whether a grid that reaches far into the tails is affordable."""
        return len(self.prior.names) < 3

    def grid(self, depth: int = 0) -> Grid:
        """Return the shared grid, or one that resolves tail probabilities down to 1e-4**depth."""
        if depth == 0 and not self._deeper:
            return self._tabulation[0].grid
        if depth not in self._deeper:
            start, floor = self.grid(depth - 1), 1e-4**depth
            self._deeper[depth] = self.integration.quadrature.tabulate(None, start, floor).grid
        return self._deeper[depth]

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
    def _weighted_values(self, name: str) -> tuple[Floats, Floats]:
        """Return a parameter's values at the nodes, and the nodes' masses."""
        grid, family = self.grid(), self.prior.model
        j, space = family.names.index(name), self.integration.space
        u = space.one_in_frame(j, grid.points)
        return family.domains[j].value(space.outward_one(j, u)), grid.masses

    def _crowded_bounds(self) -> list[str]:
        """Return a line for each range of the family's that the mass presses against."""
        family, lines = self.prior.model, []
        for name, (low, high) in family.ranges.items() if self.prior.n else ():
            values, masses = self._weighted_values(name)
            for bound in (low, high):
                reach = (high - low if high - low < np.inf else max(abs(bound), 1)) / 20
                share = (
                    (masses * (np.abs(values - bound) < reach)).sum() if abs(bound) < np.inf else 0
                )
                if share > 0.25:
                    lines.append(
                        f"{share:.0%} of the probability for {name} lies close to its bound "
                        f"{bound:g}, so the answer depends on that bound. If the data may lie "
                        f"beyond it, widen the range with lp.family({family.name!r}, {name}=...)."
                    )
        return lines

    @property
    def log_normaliser(self) -> float:
        return self.grid().log_integral + self.integration.space.log_constant

    @property
    def diagnostics(self) -> dict[str, Any]:
        grid, error = self._tabulation[0]
        return {"method": _METHOD, "error": error, "nodes": grid.values.size}

    def mode(self) -> dict[str, float]:
        return self._mode

    @cached_property
    def _mode(self) -> dict[str, float]:
        u = self.integration.mode()
        values = [nan] * len(self.prior.names) if u is None else self.prior.model.values(u)
        return dict(zip(self.prior.names, map(float, values), strict=True))

    def prior_share(self) -> Floats:
        found = self.integration
        return of_sample(found.space, found.peak, bool(found.corner_parameters))

    def marginal(self, name: str) -> Univariate:
        return Parameter(self, self.prior.names.index(name), self._known[name])

    @np.errstate(all="ignore")
    def draw(self, n: int, rng: np.random.Generator) -> list[Floats]:
        """Return draws of the family's coordinates."""
        space, grid = self.integration.for_draws, self.grid()
        return space.coordinates(
            draw(Grid(space.log_density, grid.warp, grid.axes, grid.values), n, rng)
        )

    @np.errstate(all="ignore")
    def sample(self, n: int, rng: np.random.Generator) -> dict[str, Floats]:
        return dict(zip(self.prior.names, self.prior.model.values(self.draw(n, rng)), strict=True))

    def derive(self, fn: Callable[[Any], Any], new: Any = None) -> Univariate:
        refuse_rows(new)
        return Derived(self, partial(applied_at, fn, self.prior.model))

    def predictive(self, new: Any = None) -> Univariate:
        refuse_rows(new)
        return Predictive(self)

    def notes(self) -> list[str]:
        prior, lines = self.prior, []
        for j, name in enumerate(prior.names):
            order, escape = self._existence.moments(j)
            marginal = self.marginal(name)
            if escape:
                lines.append(reasons.missing_moment(prior, j, order, escape))
            if np.isnan([marginal.mean(), marginal.std()][:order]).any():
                lines.append(f"{name}: a moment exists, but its tail is too long to compute it.")
        name, simpler = prior.model.declaration.tends_to or ("", "")
        if name in prior.names and prior.n:
            median, upper = self.marginal(name).ppf([0.5, 0.975])
            if upper > 10 * median:
                lines.append(
                    f"The data put no upper limit on {name}: the simpler {simpler} family may do."
                )
        for name, (low, high) in (prior.model.ranges | dict(prior.cuts)).items():
            source = "the belief's tail" if name in prior.cuts else "the family"
            lines.append(f"{name} is held to the range ({low:g}, {high:g}) by {source}.")
        return lines + self._crowded_bounds()


def solve(prior: SamplePrior, settings: Settings) -> Solution:
    """Return the distribution, by quadrature unless the family has too many parameters."""
    if settings.method not in (None, "auto", _METHOD) or settings.device not in (None, "cpu"):
        raise InputError(
            "For one sample the method follows the family. Leave method and device out."
        )
    if len(prior.names) > MOST_ON_A_GRID:
        from lossprior.inference.many_parameters import DrawnSolution

        return DrawnSolution(prior)
    return SampleSolution(prior)
