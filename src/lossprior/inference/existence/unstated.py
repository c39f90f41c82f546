"""What a prior that states some of a regression's parameters leaves for the rows to bound.

A proper distribution holds its coefficient, so the rules apply to the regression on the others.
"""

from collections.abc import Callable, Collection
from functools import cached_property
from math import inf

import numpy as np

from lossprior.inference.existence import faults as checks
from lossprior.inference.existence.directions import Directions
from lossprior.inference.existence.ends import End, ends_by_profile, ends_by_rule
from lossprior.inference.existence.further import FurtherRays
from lossprior.inference.existence.ray_rates import Effects
from lossprior.inference.solution import Propriety
from lossprior.models.regression.limits import shrinking
from lossprior.numerics.arrays import Floats
from lossprior.priors.factor import InformationRule
from lossprior.priors.regression.construction import RegressionPrior
from lossprior.priors.regression.kernel import Kernel
from lossprior.priors.stated_factor import StatedFactor

_FLAT = InformationRule(None)
_FASTEST = 50.0  # Any faster fall still leaves the exponential of a coefficient with no mean.


class Unstated:
    """Any factor that is not known to be proper or the default is taken to be bounded.

    Attributes
    ----------
    held
        The proper distribution of each parameter that has one, unless they all do.
    free
        The main predictor's other coefficients.
    rule
        The factor on those.
    is_decided
        Whether the rules' faults are certain, or only those of a bound on the factor.
    """

    def __init__(self, prior: RegressionPrior, effects: Effects | None = None) -> None:
        self._effects = effects
        self.prior, factor = prior, prior.factor
        self.held, self.rule = {}, factor if isinstance(factor, InformationRule) else _FLAT
        self.is_decided = isinstance(factor, InformationRule)
        if isinstance(factor, StatedFactor) and not factor.is_proper:
            self.held = {j: each for j, each in factor.margins.items() if each.is_proper}
            self.is_decided = len(self.held) + len(factor.unstated) == len(factor.names)
            self.rule = factor.rule if self.is_decided else _FLAT
        self.free = [j for j in range(prior.kernel.layout.main.size) if j not in self.held]

    @cached_property
    def kernel(self) -> Kernel | None:
        """The regression on the free coefficients, if there are any."""
        if not self.held:
            return self.prior.kernel
        whole = self.prior.kernel
        kept = [*self.free, *range(whole.layout.main.size, whole.size)]
        return self.prior.on_columns(kept, self.rule).kernel if self.free else None

    def _further_rays(self, still: Collection[int]) -> FurtherRays | None:
        kernel = self.prior.kernel
        if not kernel.response.further:
            return None
        free, moving = (~np.isin(range(kernel.size), list(each)) for each in (self.held, still))
        return FurtherRays(kernel, self.rule, free, moving, self._effects)

    @cached_property
    def further(self) -> FurtherRays | None:
        """The rays of any further predictors' free coefficients."""
        return self._further_rays(self.held)

    @cached_property
    def loose(self) -> FurtherRays | None:
        """The same, with those whose stated tails fall no faster than exponentially."""
        margins = getattr(self.prior.factor, "margins", {})
        thin = [j for j, each in margins.items() if each.fall(-1) == each.fall(1) == inf]
        return self.further if set(thin) == set(self.held) else self._further_rays(thin)

    @cached_property
    def directions(self) -> Directions | None:
        """The rays of the free coefficients."""
        return None if self.kernel is None else Directions(self.kernel)

    def collinearity(self) -> Propriety | None:
        """Refuse free columns that no row tells apart."""
        return None if self.kernel is None else checks.collinearity(self.kernel)

    def separation(self, peak: Callable[[], Floats] | None = None) -> Propriety | None:
        """Refuse a free ray along which nothing falls; `peak` is the whole regression's."""
        kernel, design = self.kernel, self.prior.model.design
        if kernel is None or self.directions is None:
            return None
        if kernel.factor.default.holds(0):
            return checks.free_level(kernel)
        own = peak if peak and not self.held else lambda: kernel.climb(kernel.start).point
        return checks.separation(self.directions, bool(design and design.is_continuous), own)

    @property
    def may_shrink(self) -> bool:
        """Whether no stated distribution keeps the family from shrinking onto the predictor."""
        kernel = self.prior.kernel
        place = shrinking(kernel.response)
        return place is None or kernel.size + place not in self.held

    @property
    def n_wandering(self) -> int:
        """The number of directions in which no proper prior holds the main predictor."""
        is_held = self.prior.kernel.factor.default.holds(0)
        return min(len(self.free), 1) if is_held else len(self.free)

    def ends(self, peak: Callable[[], Floats]) -> list[End]:
        """Return the own parameters' ends toward which mass falls only as a power."""
        kernel, size = self.prior.kernel, self.n_wandering
        known = ends_by_rule(kernel, self.rule, size)
        if known is None:
            return ends_by_profile(kernel, peak())
        ends = [end for end in known if kernel.size + end.place not in self.held]
        for end in ends_by_rule(kernel, _FLAT, size) or () if self.held else ():
            if (stated := self.held.get(kernel.size + end.place)) is not None:
                ends.append(end._replace(order=end.order + min(stated.fall(end.sign), _FASTEST)))
        return ends

    @cached_property
    def has_thin_tails(self) -> bool:
        """Whether each stated coefficient's tails fall faster than any exponential."""
        stated = [each for j, each in self.held.items() if j < self.prior.kernel.size]
        return all(each.fall(sign) == inf for each in stated for sign in (-1, 1))

    def inherited_order(self, is_bounded_by_rows: Callable[[], bool]) -> float:
        """Return the order of the tail that the stated coefficients can pass on to them all."""
        if self.has_thin_tails or is_bounded_by_rows():
            return inf
        stated = [j for j in self.held if j < self.prior.kernel.size]
        return float(np.min(self.prior.factor.n_moments[stated])) + 0.5  # type: ignore[union-attr]
