"""Starting points where least squares alone would fail: a support that moves, or several parts."""

from collections.abc import Iterator
from itertools import permutations
from typing import Any

import numpy as np

from lossprior.catalogue.information import information
from lossprior.catalogue.symmetry import symmetry
from lossprior.models.regression.likelihood import Likelihood
from lossprior.models.regression.location_scale import scale_of
from lossprior.models.regression.response import response, usual_parameter
from lossprior.numerics.arrays import Floats, floats
from lossprior.symbolic.domains import Domain

_CUTS: dict[int, Any] = {2: [(0.15,), (0.5,), (0.85,)], 3: [(0.33, 0.67), (0.15, 0.85)]}
_MOST_CROSSED = 3  # Of the columns along which parts are started with opposite slopes.
_STRAY = 0.02  # A row's weight in the other parts, so that each has a slope and a spread.


class _Start:
    """A point that is filled in one parameter at a time."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.layout = likelihood, likelihood.layout
        own = likelihood.response
        self.domains = {own.modelled: own.domain} | own.auxiliary
        self._places = dict(zip(self.domains, self.layout.places(len(self.domains)), strict=True))
        self._parts = dict(zip(self.domains, self.layout.parts, strict=False))
        self.point = np.zeros(self.layout.size + len(own.v))
        for name, domain in self.domains.items():
            self.fit(name, domain.ordinary)

    def fit(self, name: str, targets: Any, weights: Any = 1.0) -> Floats:
        """Set a parameter's coordinate by least squares, and return each record's residual."""
        likelihood, part = self.likelihood, self._parts.get(name)
        weights = np.broadcast_to(weights, len(likelihood.records))
        if part is None:
            place = self._places[name]
            self.point[place] = np.average(targets + 0 * weights, weights=weights + 1e-300)
            return targets - self.point[place]
        if part.offset is not None:
            targets = targets - likelihood.by_record(part.offset)
        totals = part.columns @ likelihood.by_row(weights * targets)
        gamma = np.linalg.lstsq(part.gram(likelihood.by_row(weights * 1.0)), totals)[0]
        self.point[self._places[name]] = gamma
        return targets - likelihood.by_record(gamma @ part.columns)

    def set(self, name: str, value: float) -> None:
        """Give a parameter one value at every row, if its range allows."""
        if np.isfinite(coordinate := self.domains[name].coordinate(value)):
            self.fit(name, coordinate)

    def place(self, part: Any, names: dict[str, str], z: Floats, weights: Floats) -> Floats:
        """Centre and spread a family on the outcomes' coordinates, and return their residuals."""
        if (own := usual_parameter(part)) not in names or names[own] not in self.domains:
            return z - np.average(z, weights=weights)
        j, powers = part.names.index(own), symmetry(part).powers
        power = powers[j] if powers and j == information(part).location and powers[j] else 1.0
        residuals = self.fit(names[own], power * z, weights) / power
        if (scale := scale_of(response(part, None, own))) and names[scale.name] in self.domains:
            spread = np.average(residuals**2, weights=weights) ** 0.5
            self.set(names[scale.name], spread**scale.power)
        return residuals


def _splits(scores: list[Floats], weights: Floats, count: int) -> Iterator[Any]:
    """Yield a part for each record: by each score's rank, cut in several ways, in every order."""
    for k, score in enumerate(scores):
        order = score.argsort()
        ranks = np.empty(len(score))
        ranks[order] = (weights[order].cumsum() - weights[order] / 2) / weights.sum()
        for cuts in _CUTS[count] if not k else [np.arange(1, count) / count]:
            for labels in permutations(range(count)):
                yield np.array(labels)[np.searchsorted(cuts, ranks)]


def starting_points(likelihood: Likelihood) -> Floats:
    """Return points (γ, v) at which every row is possible; for several parts, one for each split.

    Rows are split by their residuals, by those's sizes, and by their signs on each side of a
    column's middle, since the parts may differ in place, in spread or in slope.
    """
    own, records, pooled = likelihood.response, likelihood.records, _Start(likelihood)
    family, support = own.family, own.outcomes
    y = np.where(records.low > family.support.low, records.low, records.high)
    y = np.where(np.isfinite(y), y, records.low)
    if own.threshold:
        lowest, floor = records.high.min(), pooled.domains[own.threshold].low
        edge = max(lowest - np.std(y[np.isfinite(y)]) / 2, (floor + lowest) / 2)
        pooled.set(own.threshold, edge)
        y = y - edge
    z = Domain(support.low - family.discrete / 2, support.high + family.discrete / 2).coordinate(y)
    weights, z = records.weights * np.isfinite(z), np.nan_to_num(z, posinf=0, neginf=0)
    while len(family.parts) == 1:
        family = family.parts[0][0]
    if not weights.any():
        return pooled.point[None]
    if not family.parts:
        pooled.place(family, {name: name for name in family.names}, z, weights)
        return pooled.point[None]

    recipe, main = family.declaration.recipe, likelihood.layout.main
    assert recipe is not None
    base = pooled.point.copy()
    residuals = pooled.fit(own.modelled, z, weights)
    columns = likelihood.by_record(np.eye(main.size) @ main.columns)
    crossed = [residuals * each for each in columns if np.ptp(each) > 1e-6][:_MOST_CROSSED]
    causes, found = records.causes_or_masked(), []
    scores = [residuals, z, np.abs(residuals), *crossed]
    for split in _splits(scores, weights, len(family.parts)):
        split, pooled.point = np.where(causes >= 0, causes, split), base.copy()
        for k, ((part, _), named) in enumerate(zip(family.parts, recipe.parts, strict=True)):
            pooled.place(part, named.names, z, weights * np.where(split == k, 1, _STRAY))
            if k < len(recipe.shares) and recipe.shares[k] in pooled.domains:
                pooled.set(recipe.shares[k], weights @ (split == k) / (weights @ (split >= k)))
        found.append(pooled.point)
    return floats(np.unique(found, axis=0))
