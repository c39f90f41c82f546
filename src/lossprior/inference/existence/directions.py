"""How fast a regression's likelihood falls along rays of coefficients, and which are slowest."""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from lossprior.errors import ConvergenceError
from lossprior.models.regression.information import entries, main_unit
from lossprior.models.regression.limits import falls_both_ways
from lossprior.models.regression.response import Response
from lossprior.numerics.arrays import Floats
from lossprior.numerics.determinants import heaviest_basis
from lossprior.numerics.distributions.drawn import moments_below
from lossprior.numerics.optimise.ascent import positive_inverse
from lossprior.priors.regression.factors import Determinant
from lossprior.priors.regression.kernel import Kernel

_FAR = (40.0, 80.0, 160.0)


class Rates(NamedTuple):
    """The limit of each row's loss per unit of eta, up and down: 0, positive or infinite."""

    up: Floats
    down: Floats

    def along(self, moves: Floats) -> Floats:
        """Return each row's rate when its eta changes at these speeds."""
        moved = np.abs(moves) > 1e-8 * np.abs(moves).max()
        return np.where(moved, np.where(moves > 0, self.up, self.down) * np.abs(moves), 0.0)


def _limit(values: list[Floats]) -> Floats:
    """Return the rate of fall of a log, from its values at the `_FAR` distances."""
    near, far = (values[0] - values[1]) / 40, (values[1] - values[2]) / 80
    speeding = ~np.isfinite(far) | ((far > 1.3 * near) & (near > 1e-8))
    return np.where(speeding, np.inf, np.where(np.abs(far) < 1e-10, 0.0, far))


@lru_cache(maxsize=256)
def _weight_rates(response: Response, power: float) -> Rates:
    log_weight, rest = entries(response).log_of_weight, [1.0] * (len(response.arguments) - 1)
    sides = (
        _limit([log_weight(np.array([side * far]), *rest) + np.zeros(1) for far in _FAR])
        for side in (1, -1)
    )
    return Rates(*(power * each for each in sides))


class Directions:
    """The rays of the main predictor's γ, at the other parameters' starting values."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.layout = kernel, kernel.layout.main

    @cached_property
    def rates(self) -> Rates:
        """The likelihood's rates."""
        kernel = self.kernel
        eta, *v = kernel.layout.variables(kernel.start)
        unit = entries(kernel.response).unit(v, self.layout.constants())
        sides = (
            _limit([kernel.likelihood.row_values(eta + side * far * unit, v) for far in _FAR])
            / unit
            for side in (1, -1)
        )
        return Rates(*(np.maximum(each, 0) for each in sides))

    @cached_property
    def factor_rates(self) -> Rates | None:
        """The rates of power × log weight, if the factor is a determinant that eta changes."""
        kernel = self.kernel
        if not isinstance(kernel.factor, Determinant) or entries(kernel.response).is_flat:
            return None
        return _weight_rates(kernel.response, kernel.factor.rule.power)

    def safe_tilts(self, point: Floats, functions: Floats) -> Floats:
        """Return, for each linear function a, a k below which ∫ likelihood × exp(±k a·γ) is finite.

        It is finite if k a is Σ λ x with each λ strictly between its row's two rates. The rows'
        scores at a point near the peak, moved by one Newton step, nearly always show this.
        """
        kernel, layout, (up, down) = self.kernel, self.layout, self.rates
        eta, *v = kernel.layout.variables(point)
        scores = kernel.likelihood.slopes(eta, v, False).score[0]
        scores = scores.clip(-up, down)
        cap = np.abs(scores) + kernel.likelihood.row_weights / main_unit(
            kernel.response, kernel.layout, point
        )
        room = np.minimum(np.minimum(scores + up, down - scores), 100 * cap)
        gram = layout.gram(room)
        sizes = np.linalg.eigvalsh(gram) if np.isfinite(gram).all() else [0.0]
        if not sizes[0] > 1e-10 * sizes[-1]:
            return np.full(len(functions), -1.0)
        inverse = positive_inverse(gram)
        spare = 0.9 - np.abs(inverse @ (layout.columns @ scores) @ layout.columns).max()
        spreads = ((functions @ inverse) * functions).sum(1)
        return spare / np.sqrt(layout.quadratic(inverse).max() * spreads)

    def separating(self, point: Floats | None) -> Floats | None:
        """Return a ray along which no row's likelihood falls, if there is one."""
        from scipy.optimize import linprog

        layout, (up, down) = self.layout, self.rates
        if (unseen := layout.unseen_direction((up + down > 0).astype(float))) is not None:
            return unseen
        if point is not None and self.safe_tilts(point, np.eye(layout.size)[:1])[0] > 0:
            return None
        pinned, sides = (up > 0) & (down > 0), (down > 0) * 1.0 - (up > 0)
        pushes = (layout.columns * sides)[:, sides != 0].T
        sizes, axes = np.linalg.eigh(layout.gram(pinned.astype(float)))
        free = axes[:, sizes <= 1e-13 * sizes[-1]]
        pushes = pushes @ free
        if not pushes.size:
            return None
        found = linprog(-pushes.sum(0), -pushes, np.zeros(len(pushes)), bounds=(-1, 1))
        return free @ found.x if found.success and (pushes @ found.x).max() > 1e-6 else None

    @property
    def is_pinned(self) -> bool:
        """Whether the rows that lose in both directions leave no ray free."""
        likelihood, response = self.kernel.likelihood, self.kernel.response
        records, support = likelihood.records, response.family.support
        if falls_both_ways(response) and records.truncation is None:
            inside = (records.low > support.low) & (records.high < support.high)
            if self.layout.unseen_direction(likelihood.by_row(inside.astype(float))) is None:
                return True
        up, down = self.rates
        return self.layout.unseen_direction(((up > 0) & (down > 0)).astype(float)) is None

    def slowest(
        self, function: Floats, band: tuple[float, float] = (0, np.inf)
    ) -> tuple[Floats, float] | None:
        """Return the ray on which a·γ rises by 1 at the least cost, and that rate of fall.

        None means that the density falls faster than any exponential. The search ends as soon as
        the rate is known to lie outside `band`.
        """
        rates, best = self.rates, None
        for turn in range(3):
            ray = cheapest(self.layout.columns, rates, function)
            if ray is None:
                break
            moves = ray @ self.layout.columns
            rows, of_factor = self._factor_rate(moves)
            rate = float(self.rates.along(moves).sum() + of_factor)
            if best is not None and not rate < best[1] - 1e-9:
                break
            best = ray, rate
            is_above = not turn and rate - of_factor > band[1] and of_factor >= 0
            if self.factor_rates is None or rate < band[0] or is_above:
                break
            # The determinant falls as its slowest set of independent rows does; charge those.
            charged = np.isin(np.arange(self.layout.n_rows), rows)
            extra = (np.where(charged, np.maximum(each, 0), 0) for each in self.factor_rates)
            rates = Rates(*map(np.add, self.rates, extra))
        return best if best is not None and np.isfinite(best[1]) else None

    def exponential_moments(self, function: Floats) -> int:
        """Return how many of two moments exp(a·γ) has."""
        slowest = self.slowest(function, (1, 2.01))
        return 2 if slowest is None else moments_below(slowest[1])

    def _factor_rate(self, moves: Floats) -> tuple[list[int], float]:
        if self.factor_rates is None:
            return [], 0.0
        costs = np.where(self.kernel.design > 0, self.factor_rates.along(moves), np.inf)
        chosen = heaviest_basis(self.layout.columns, costs.argsort())
        return chosen, float(costs[chosen].sum())


def cheapest(columns: Floats, rates: Rates, function: Floats) -> Floats | None:
    """Minimise Σ rate × |x·d| with a·d = 1, through the dual: the largest k with k a = Σ λ x."""
    from scipy.optimize import linprog

    length = np.linalg.norm(function)
    cost = np.append(np.zeros(columns.shape[1]), -1.0)
    bounds = np.column_stack([np.append(-rates.down, 0), np.append(rates.up, np.inf)])
    system = np.column_stack([columns, -function / length])
    found = linprog(
        cost, A_eq=system, b_eq=0 * function, bounds=bounds, options={"presolve": False}
    )
    if found.status == 3:
        return None
    if not found.success:
        raise ConvergenceError(f"The posterior's tail could not be worked out: {found.message}")
    ray = found.eqlin.marginals
    return ray / (function @ ray)
