"""Independent rows from one family, and the best fit to each of many data sets at those rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from lossprior.beliefs.records import Records
from lossprior.catalogue.family import Family
from lossprior.catalogue.kernels import kernels
from lossprior.catalogue.member import Distribution
from lossprior.models.censoring import sorted_terms
from lossprior.numerics.arrays import Floats, distinct_rows, floats
from lossprior.numerics.optimise.many_peaks import ascend_all

# All in the posterior's standard deviations.
_TOLERANCE = 0.1  # The last step is still taken, so the error is about its square.
_SPACING, _OVER_KINKS = 0.02, 0.5
_RIDGE = 1e-3  # A curvature that only stops a parameter which the rows leave free.
_WILD = 10.0  # A draw from a heavy tail is pulled in to this.


class Samples(NamedTuple):
    """Many data sets end to end. Record i belongs to set `owners[i]`, and is at row `rows[i]`."""

    records: Records
    owners: Any
    rows: Any
    n_sets: int

    def merged(self) -> "Samples":
        """Return each set's like records as one, for a model whose rows are all the same."""
        records = self.records
        window = () if records.truncation is None else records.truncation
        keys = [self.owners, records.low, records.high, records.causes_or_masked(), *window]
        (owners, *_), which = distinct_rows(keys)
        first = np.empty(len(owners), dtype=int)
        first[which] = np.arange(len(which))
        kept = replace(records[first], weights=floats(np.bincount(which, records.weights)))
        return Samples(kept, owners, self.rows[first], self.n_sets)


@dataclass(frozen=True)
class RowModel:
    """A family whose variables, such as a linear predictor, are each linear in a point.

    The posterior is about standard normal in the points. An array that is the same for every row
    has just one.

    Attributes
    ----------
    coordinates
        From the variables and then the `constants`, to the family's coordinates.
    origins, loads
        Each variable at the point 0, and its gradient as (row, axis).
    spacings
        A step in each variable, for differences.
    trials
        Points of the posterior, from the best of which the data's own fit starts.
    """

    family: Family
    coordinates: Callable[..., Sequence[Any]]
    origins: list[Floats]
    loads: list[Floats]
    constants: list[Floats]
    spacings: list[float]
    trials: Floats

    @classmethod
    def around(
        cls,
        family: Family,
        coordinates: Callable[..., Sequence[Any]],
        draws: Floats,
        variables: Callable[[Floats], Sequence[Floats]],
        constants: Sequence[Floats] = (),
        held: Sequence[int] = (),
    ) -> Self:
        """Return the model, given rows of posterior `draws` and the `variables` of such rows.

        The axes in `held` stay at their medians.
        """
        low, centre, high = np.quantile(draws, [0.16, 0.5, 0.84], axis=0, method="nearest")
        moves = np.clip(draws - centre, -_WILD * (high - low) / 2, _WILD * (high - low) / 2)
        free = [j for j in range(len(centre)) if j not in held]
        trials, root = np.linalg.qr(moves[:, free] / np.sqrt(len(draws)))
        steps = np.zeros((len(free) + 1, len(centre)))
        steps[1:, free] = root
        found = variables(centre + steps)
        loads = [(each[1:] - each[0]).T for each in found]
        spacing = _OVER_KINKS if "abs(" in family.declaration.log_density.lower() else _SPACING
        return cls(
            family,
            coordinates,
            [each[0] for each in found],
            loads,
            list(constants),
            [spacing * float(np.median(np.hypot.reduce(each, axis=1))) for each in loads],
            np.vstack([0 * trials[0], trials[:8] * np.sqrt(len(draws))]),
        )

    @property
    def size(self) -> int:
        """The number of axes of a point."""
        return self.trials.shape[1]

    def __getitem__(self, rows: Any) -> Self:
        origins, loads, constants = (
            [each[rows] if len(each) > 1 else each for each in arrays]
            for arrays in (self.origins, self.loads, self.constants)
        )
        return replace(self, origins=origins, loads=loads, constants=constants)

    def arguments(self, points: Floats, owners: Any, rows: Any) -> list[Floats]:
        """Return the variables and the constants at pairs of a point and a row."""
        pairs = zip(self.origins, self.loads, strict=True)
        tables = [origin + points @ load.T for origin, load in pairs]
        variables = [e[owners, rows] if e.shape[1] > 1 else e[:, 0][owners] for e in tables]
        return [*variables, *(e[rows if len(e) > 1 else 0 * rows] for e in self.constants)]

    def at(self, points: Floats, owners: Any, rows: Any) -> Distribution:
        """Return the family at pairs of a point and a row."""
        u = self.coordinates(*self.arguments(points, owners, rows))
        return Distribution(self.family, np.broadcast_arrays(*u, rows)[:-1])

    def _sums(self, samples: Samples, curved: bool) -> Callable[[Floats, Any], Any]:
        """Return the function that gives some data sets' value, gradient and curvature."""
        terms = [
            (
                kernels(self.family).log_term(each.kind),
                [samples.owners[each.places], samples.rows[each.places]],
                [each.weights(samples.records), *each.ends],
            )
            for each in sorted_terms(samples.records, self.family.support)
        ]
        moving = [j for j, spacing in enumerate(self.spacings) if spacing > 0 and curved]
        pairs = [(j, k) for j in moving for k in moving if j < k]
        axes = np.diag(self.spacings)
        moves = [*(axes[j] for j in moving), *(axes[j] + axes[k] for j, k in pairs)]
        moves = [0 * axes[0], *moves, *(-axes[j] for j in moving)]
        width = max(map(len, self.loads))

        def sums(points: Floats, chosen: Any) -> Any:
            places = np.full(samples.n_sets, -1)
            places[chosen] = np.arange(len(chosen))
            totals = np.zeros((len(moves), len(chosen) * width))
            for term, (owners, rows), columns in terms:
                kept = slice(None) if len(chosen) == samples.n_sets else places[owners] >= 0
                owners, rows = places[owners[kept]], rows[kept]
                weights, *ends = (each[kept] for each in columns)
                arguments = self.arguments(points, owners, rows)
                cells = owners * width + rows * (width > 1)
                for total, move in zip(totals, moves, strict=True):
                    moved = [e + h if h else e for e, h in zip(arguments, move, strict=False)]
                    u = self.coordinates(*moved, *arguments[len(move) :])
                    total += np.bincount(cells, weights * term(*ends, u), len(total))
            return self._assembled(totals.reshape(len(moves), -1, width), points, moving, pairs)

        return sums

    def _assembled(self, totals: Floats, points: Floats, moving: list[int], pairs: Any) -> Any:
        """Turn each row's values around its variables into derivatives by the point."""
        middle, rises = totals[0], totals[1:] - totals[0]
        ahead = dict(zip([*moving, *pairs], rises, strict=False))
        value, gradient = middle.sum(1) - _RIDGE * (points**2).sum(1) / 2, -_RIDGE * points
        curvature = np.tile(_RIDGE * np.eye(self.size), (len(points), 1, 1))
        shape = middle.shape[1], self.size
        loads = {j: np.broadcast_to(self.loads[j] / self.spacings[j], shape) for j in moving}
        for j, behind in zip(moving, rises[len(ahead) :], strict=True):
            gradient += (ahead[j] - behind) / 2 @ loads[j]
            curvature -= (loads[j].T * (ahead[j] + behind)[:, None]) @ loads[j]
        for j, k in pairs:
            block = (loads[j].T * (ahead[j, k] - ahead[j] - ahead[k])[:, None]) @ loads[k]
            curvature -= block + block.mT
        return value, gradient, curvature

    def refitted(self, samples: Samples, start: Floats, most_steps: int) -> Floats:
        """Return each data set's best point, or the best that so many steps reach."""
        starts, sums = np.tile(start, (samples.n_sets, 1)), self._sums(samples, True)
        if not self.size:
            return starts

        def slopes(points: Floats, bases: Floats, spacing: Floats, chosen: Any) -> Any:
            value, gradient, curvature = sums(points, chosen)
            return value, (gradient[:, None] @ bases)[:, 0], bases.mT @ curvature @ bases

        return ascend_all(slopes, starts, np.eye(self.size), _TOLERANCE, 5.0, most_steps).points

    def best_trial(self, sample: Samples) -> Floats:
        """Return the likeliest of the `trials` for one data set."""
        sums, only = self._sums(sample, False), np.zeros(1, dtype=int)
        heights = [sums(each[None], only)[0][0] for each in self.trials]
        return self.trials[np.fmax(heights, -np.inf).argmax()]
