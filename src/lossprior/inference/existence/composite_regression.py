"""What exists under a regression on a composite, as far as one sample's verdicts decide it.

Of several parts, any may have given no row. Tied parts behave like one family with their common
place and spread. An empty one keeps the tie's own t for its place, so no quantity that grows
faster than that place has a moment.
"""

from collections.abc import Collection
from functools import cached_property
from itertools import product
from math import inf

import numpy as np

from lossprior.catalogue.family import Family
from lossprior.inference.existence import faults as checks
from lossprior.inference.existence.composite import NOT_HELD
from lossprior.inference.existence.ends import End, binding
from lossprior.inference.existence.regression import Tails
from lossprior.inference.existence.sample import on_typical_sample
from lossprior.inference.solution import Propriety
from lossprior.messages import C
from lossprior.models.regression.limits import is_shift
from lossprior.models.regression.location_scale import scale_of
from lossprior.models.regression.response import Response
from lossprior.numerics.arrays import Floats, distinct_rows
from lossprior.priors.composite import information_factor
from lossprior.priors.regression.average import DF, AtAverage


def moments_of_part(part: Family, stated: Collection[str]) -> dict[str, int]:
    """Return how many moments each unstated parameter has in an ample sample from the part."""
    if part.unset or part.parts or not part.names or set(stated) & set(part.names):
        return {}
    own = on_typical_sample(part, information_factor(part))
    return {name: own.moments(j)[0] for j, name in enumerate(part.names)}


def moments_along_ridges(response: Response, stated: Collection[str]) -> dict[str, int]:
    """Return one sample's counts of moments, where a regression's own rules could miss a ridge.

    Those follow one parameter at a time, beside the main predictor of a family that they know.
    """
    part = response.family
    while len(part.parts) == 1:
        part = part.parts[0][0]
    is_moved = response.modelled in (*part.names, "mean")
    scale = scale_of(response.plain)
    is_plain = part.is_built_in or set(response.auxiliary) <= {scale and scale.name}
    has_levels = any(name.endswith("Intercept") for name in stated)
    return {} if (is_moved and is_plain) or has_levels else moments_of_part(part, stated)


class TiedTails(Tails):
    """The rules for a mixture or for competing causes."""

    @cached_property
    def _spare(self) -> float:
        """The rows that are left to bound the spreads, once every parameter has had its own."""
        kernel, term = self.kernel, self.kernel.factor.default
        records, support = binding(kernel.likelihood), kernel.response.family.support
        is_inside = (records.low > support.low) & (records.high < support.high)
        if isinstance(term, AtAverage) and not term.is_tied:
            counts = [records.weights @ (records.causes == k) for k in range(len(term.n_slopes))]
            return float(min(counts - term.n_slopes)) - 1
        at = kernel.likelihood.by_record(np.ones(kernel.size) @ kernel.layout.columns)
        chosen = is_inside | records.is_exact
        count = len(distinct_rows([records.low[chosen], at[chosen]])[0][0]) if chosen.any() else 0
        return min(count, float(records.weights @ chosen)) - len(kernel.names) + 2

    @cached_property
    def _fault(self) -> Propriety | None:
        kernel, unstated = self.kernel, self._unstated
        family, records = kernel.response.family, binding(kernel.likelihood)
        if not isinstance(kernel.factor.default, AtAverage):
            return Propriety(None, NOT_HELD.format(family.name))
        if fault := unstated.collinearity():
            return fault
        if not records.total:
            return Propriety(False, checks.NO_BELIEF)
        if not self._spare > 0:
            return Propriety(
                None,
                f"This regression on {family.name} has {len(kernel.names)} parameters, and too few "
                "different uncensored rows for them. Add data, or give a belief with a larger "
                + C
                + ".",
            )
        if family.discrete:
            return None if (records.low > family.support.low).any() else checks.free_level(kernel)
        if records.truncation is not None and (fault := checks.free_level(kernel)):
            return fault
        return checks.exact_plane(kernel, "the parts' spreads")

    @property
    def propriety(self) -> Propriety:
        if getattr(self._factor, "is_proper", False):
            return Propriety(True)
        return super().propriety

    @property
    def further(self) -> None:
        return None

    @cached_property
    def orders(self) -> Floats:
        kernel, response, term = self.kernel, self.kernel.response, self.kernel.factor.default
        least = np.zeros(len(kernel.names)) + self._least_moments + 0.5
        if self._fault is not None or not isinstance(term, AtAverage):
            return least
        orders = np.full(len(least), min(self._spare, DF if term.is_tied else inf), float)
        for place, (name, domain) in enumerate(zip(response.names, response.domains, strict=True)):
            part, own, _ = response.family.holder(name)
            count = moments_of_part(part, ()).get(own, 2)
            if term.is_tied and is_shift(response, name) and not domain.is_line:
                count = 0
            if domain.high - domain.low < inf or count < 2:
                orders[kernel.size + place] = inf if count == 2 else count + 0.5
        orders[list(term.held)] = 0  # An empty part leaves a stated prior as it was.
        return np.maximum(orders, least)

    @cached_property
    def ends(self) -> list[End]:
        own = enumerate(self.orders[self.kernel.size :])
        return [End(place, sign, order) for place, order in own if order < 2 for sign in (-1, 1)]

    @cached_property
    def _sparse(self) -> list[tuple[Floats, float]]:
        kernel, response = self.kernel, self.kernel.response
        names, axes = (response.modelled, *response.auxiliary), np.eye(len(kernel.names))
        every = zip(names, kernel.layout.places(len(names)), [None, *kernel.levels()], strict=True)
        moving = [(at, level) for name, at, level in every if is_shift(response, name)]
        rays = [axis for at, _ in moving for axis in axes[at]]
        if (main := kernel.layout.level) is not None:  # The parts can move together too.
            levels = [main @ axes[: len(main)] if each is None else each for _, each in moving]
            rays += [np.array(signs) @ levels for signs in product((1, -1), repeat=len(levels))]
        return [(ray, self.orders[: kernel.size].min()) for ray in rays if np.any(ray)]

    def exponential_moments(self, place: int) -> int:
        is_light = hasattr(self._factor, "has_light_tail") and self._factor.has_light_tail(place)
        return 2 * is_light
