"""What exists under further predictors, judged on the rays along which mass falls most slowly.

A slow ray moves few rows, or moves all of them one way. Either kind leaves still as many
independent rows as it can, so the candidates come from the inverses of sets of independent rows.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from math import inf
from typing import Any, NamedTuple

import numpy as np

from lossprior.inference.existence.directions import Rates, cheapest
from lossprior.inference.existence.faults import listed
from lossprior.inference.existence.ray_rates import Effects, Ray, RayRates, free_axes
from lossprior.inference.solution import Propriety
from lossprior.messages import C
from lossprior.numerics.arrays import Floats, Mask, floats
from lossprior.numerics.determinants import heaviest_basis
from lossprior.numerics.optimise.ascent import positive_inverse
from lossprior.numerics.optimise.modes import Laplace
from lossprior.numerics.sampling.importance import LogDensity, evaluated
from lossprior.priors.factor import InformationRule
from lossprior.priors.regression.kernel import Kernel

_N_RANDOM_SETS = 12  # Each one finds a given small group of rows more often than not.
_MOST_SKIPPED = 3  # Of the most extreme rows, which a main predictor might fit exactly.
_SAFE = 20.0  # Ten times the order of a variance: no ray between the candidates is so much slower.
_MOST_SEARCHED, _MOST_PROBED = 4, 24
_SLOW = 0.5  # A ray on which every row reaches its limit together has at least this rate.
_OUT = np.array([20.0, 60.0, 200.0, 600.0])  # In sds: beyond where draws about the peak reach.
_TELLING = 0.03  # Of an sd or a variance: about the error of 4,000 draws.
_RIDGE_MASS = 2e-3  # Left unexplored, this much would move a 2.5% quantile by its own error.
_LEVEL = 1e-7  # A rate below this is rounding.


class Ridges(NamedTuple):
    """Their share of the mass, and the order of the moments that they leave each coefficient."""

    mass: float
    orders: Floats

    def objection(self, names: Iterable[str]) -> str | None:
        """Return why no method can be trusted, if so; `names` are the further parameters'."""
        if not self.mass > _RIDGE_MASS:
            return None
        return (
            f"The rows say too little of how {' and '.join(names)} varies, so the posterior runs "
            "out along thin ridges, which cannot be explored. State normal priors for that "
            "formula's coefficients, or use only factors in it."
        )


class _Predictor:
    """The candidate rays of one further predictor's `moving` coefficients."""

    def __init__(self, rates: RayRates, moving: Mask) -> None:
        layout = rates.kernel.layout
        self.rates, self.span = rates, layout.spans[rates.place]
        self._part = layout.parts[rates.place]
        self._axes = free_axes(self._part, moving[self.span])
        self._columns = rates.kernel.likelihood.by_record(self._axes.T @ self._part.columns)
        self._seen: set[bytes] = set()

    def _from_sets(self, orders: Iterable[Any]) -> Iterator[Ray]:
        for order in orders:
            rows = self._columns[:, heaviest_basis(self._columns, order)]
            # Directions that no row bears on complete the set.
            unseen = np.linalg.svd(rows)[0][:, rows.shape[1] :]
            for direction in np.linalg.inv(np.hstack([rows, unseen])):
                yield from self._new([direction, -direction])

    def _new(self, directions: Iterable[Floats], exactly: bool = False) -> Iterator[Ray]:
        for direction in directions:
            key = (np.round(direction / np.linalg.norm(direction), 7) + 0.0).tobytes()
            if key not in self._seen:
                self._seen.add(key)
                if ray := self.rates.along(self._axes @ direction, exactly):
                    yield ray

    def _from_extremes(self, values: Floats) -> Iterator[Ray]:
        order = values.argsort()
        skips = range(min(self.rates.kernel.layout.main.size, _MOST_SKIPPED) + 1)
        return self._from_sets(np.roll(order, -skip) for skip in skips)

    def candidates(self) -> Iterator[Ray]:
        """Yield the ray that moves all rows alike, and those that move few or stop at an edge."""
        size, count = self._columns.shape
        if not size:
            return
        level = floats(np.linalg.lstsq(self._columns.T, np.ones(count))[0])
        yield from self._new([level, -level] if level.any() else [], exactly=True)
        rng = np.random.default_rng(0)
        yield from self._from_sets(rng.permutation(count) for _ in range(_N_RANDOM_SETS))
        stated = self._part.from_stated(np.eye(self._part.size)) @ self._part.columns
        for values in self.rates.kernel.likelihood.by_record(stated) if count else ():
            low, high = values.min(), values.max()
            if (np.minimum(values - low, high - values) > 1e-8 * max(high, -low)).any():
                yield from self._from_extremes(values)
                yield from self._from_extremes(-values)

    def toward(self, function: Floats) -> Iterator[Ray]:
        """Yield the rays on which a linear function of points rises at the least loss."""
        function = function[self.span] @ self._axes
        if len(function) < 2 or not function.any():
            return
        rates = Rates(self.rates.sides[1].losses, self.rates.sides[-1].losses)
        if (direction := cheapest(self._columns, rates, function)) is not None:
            yield from self._new([direction])
            values = direction @ self._columns
            yield from self._from_extremes(values * np.sign(values.sum()))


class FurtherRays:
    """The rays of the `moving` coefficients, under the default factor on the `free` ones."""

    def __init__(
        self,
        kernel: Kernel,
        rule: InformationRule,
        free: Mask,
        moving: Mask,
        effects: Effects | None = None,
    ) -> None:
        self.kernel = kernel
        self._predictors = [
            _Predictor(RayRates(kernel, place, rule, free, effects), moving)
            for place in range(1, len(kernel.layout.parts))
        ]

    @cached_property
    def rays(self) -> list[Ray]:
        """The candidates on which mass falls no faster than exponentially."""
        return [ray for each in self._predictors for ray in each.candidates()]

    @property
    def _loose(self) -> list[Ray]:
        return [ray for ray in self.rays if not ray.is_held]

    def fault(self) -> Propriety | None:
        """Refuse a ray along which mass does not fall."""
        return self._refused([ray for ray in self._loose if not ray.rate > _LEVEL])

    def exact_fit(self, strictly: bool = False) -> Propriety | None:
        """Refuse such a ray on which rows are fitted exactly; `strictly`, only if mass rises."""
        level = -_LEVEL if strictly else _LEVEL
        return self._refused([ray for ray in self.rays if ray.is_fitted and not ray.rate > level])

    def _refused(self, faults: list[Ray]) -> Propriety | None:
        kernel = self.kernel
        if not faults:
            return None
        ray = min(faults, key=lambda each: (not each.is_certain, each.weight))
        spans = kernel.layout.spans[1:]
        name = next(
            n for n, s in zip(kernel.response.further, spans, strict=True) if ray.step[s].any()
        )
        names = listed(kernel, kernel.layout.involved(ray.step[: kernel.size]))
        rows = f"rows of total weight {ray.weight:g}"
        if ray.is_fitted:
            cause = f"The predictors can fit exactly some {rows} that have their own {name}"
        else:
            cause = f"Only {rows} bear on {name} in one direction, and they do not bound it"
        return Propriety(
            False if ray.is_certain else None,
            f"{cause}, so the density does not fall along {names}. Give {name} a simpler "
            "formula, add rows, or give a belief about y with a larger " + C + ".",
        )

    def orders(self) -> Floats:
        """Return, for each main coefficient, the order below which these rays leave it moments."""
        main = self.kernel.layout.main
        orders = np.full(main.size, inf)
        for ray in self._loose:
            for spoke, speed in zip(ray.spokes, ray.speeds, strict=True):
                moved = main.involved(spoke)
                orders[moved] = np.minimum(orders[moved], ray.rate / speed)
        return orders

    def ridges(self, log_density: LogDensity, laplace: Callable[[], Laplace]) -> Ridges:
        """Weigh the thin ridges along very slow rays, taking each to be as wide as the peak.

        They arise where the family nears a simpler one in all the rows on one side of a plane.
        """
        kernel = self.kernel
        steps = np.array([ray.step for ray in self._loose if ray.rate < _SLOW])
        if not len(steps):
            return Ridges(0.0, np.full(kernel.size, inf))
        peak, root = laplace()
        steps, covariance = np.pad(steps, ((0, 0), (0, len(peak) - steps.shape[1]))), root @ root.T
        sds = np.vecdot(steps @ positive_inverse(covariance), steps) ** -0.5
        moves = ((sds[:, None] * steps)[:, None] * _OUT[:, None]).reshape(-1, steps.shape[1])
        values = evaluated(log_density, peak + np.vstack([0 * moves[0], moves]))
        masses = np.exp(values[1:] - values[0]) * np.tile(_OUT, len(steps)) / np.sqrt(2 * np.pi)
        to_stated, size = kernel.layout.to_stated, kernel.size
        spreads = np.vecdot(to_stated @ covariance[:size, :size], to_stated) ** 0.5
        lengths = np.abs(moves[:, :size] @ to_stated.T) / spreads
        mean, variance = (masses @ lengths**k > _TELLING for k in (1, 2))
        return Ridges(float(masses.sum()), np.select([mean, variance], [0.5, 1.5], inf))

    def _tilts(self, functions: Floats) -> Floats:
        tilts = np.full(len(functions), inf)
        for ray in self.rays:
            rises = functions @ ray.step[: self.kernel.size]
            moved = rises > 1e-9 * np.linalg.norm(functions, axis=1) * np.linalg.norm(ray.step)
            tilts[moved] = np.minimum(tilts[moved], ray.rate / rises[moved])
        return tilts

    def tilts(self, functions: Floats) -> Floats:
        """Return, for each linear function a of γ, the order below which exp(a·γ) has moments."""
        tilts = self._tilts(functions)
        for place in (j for j in tilts.argsort()[:_MOST_SEARCHED] if tilts[j] < _SAFE):
            self.rays.extend(
                ray for each in self._predictors for ray in each.toward(functions[place])
            )
        return self._tilts(functions)

    def paths(self, rows: Floats, reach: float) -> Iterator[tuple[Floats, Floats, float]]:
        """Yield a near and a far move from the peak along slow rays, and the fall between them.

        `rows` are new ones in the layout's basis, and `reach` a long move of the main predictor.
        """
        size, main = self.kernel.size, self.kernel.layout.main.size
        for each in self._predictors:
            functions = np.zeros_like(rows)
            functions[:, each.span] = rows[:, each.span]
            self.tilts(np.vstack([functions, -functions]))
        paced = [(ray, max(1.0, np.abs(rows @ ray.step[:size]).max())) for ray in self.rays]
        paced.sort(key=lambda pair: pair[0].rate / pair[1])
        widest = sorted(paced, key=lambda pair: -len(pair[0].speeds))[:1]
        for ray, pace in paced[:_MOST_PROBED] + widest:
            lengths = np.random.default_rng(0).uniform(0.5, 1.5, len(ray.speeds)) * reach
            sides = [ray.toward] if ray.toward else [-1, 1]
            for side in [0, *sides] if len(ray.speeds) else [0]:
                near, far = (t / pace * ray.step for t in (12, 16))
                for move, t in ((near, 12), (far, 16)):
                    move[:main] = side * lengths * np.exp(t / pace * ray.speeds) @ ray.spokes
                yield near, far, 4 * ray.rate / pace
