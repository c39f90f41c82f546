"""The best fit of a regression to its rows and a belief."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from lossprior.analysis.fitting.base import Fit, Resampler
from lossprior.analysis.fitting.regression_batch import climb_all
from lossprior.beliefs.records import Records
from lossprior.errors import ConvergenceError, ImproperError
from lossprior.inference.existence import faults as checks
from lossprior.inference.existence.further import FurtherRays
from lossprior.inference.regression.target import RegressionTarget
from lossprior.models.regression.forms import forms
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.optimise.ascent import positive_inverse
from lossprior.priors.factor import InformationRule
from lossprior.priors.regression.construction import RegressionPrior

FLAT = InformationRule(None)


def _tied_modes(prior: RegressionPrior) -> list[Floats]:
    """Return the default posterior's modes, heaviest first: the likelihood has spurious ones."""
    target = RegressionTarget(replace(prior, factor=InformationRule()))
    if not target.propriety.is_proper:
        raise ImproperError(target.propriety.reason)
    return [each.laplace.point for each in target.modes]


class RegressionFit(Fit):
    """`point` is the minimiser in the `kernel`'s coordinates, and `curvature` the loss's there."""

    def __init__(
        self, prior: RegressionPrior, rough: bool = False, near: Mapping[str, float] | None = None
    ) -> None:
        given = prior
        self.prior = prior = replace(prior, factor=FLAT, learning_rate=1.0)
        if "kernel" in vars(given) and given.learning_rate == 1:
            vars(prior)["kernel"] = given.kernel.without_factor()
        self.kernel = kernel = prior.kernel
        self.has_spread, self._is_rough = bool(kernel.response.auxiliary), rough
        is_single = not kernel.response.family.has_several_parts
        if fault := checks.collinearity(kernel) or (is_single and checks.perfect_fit(kernel, FLAT)):
            raise ImproperError(fault.reason)
        if kernel.response.further and is_single and prior.model.labels is None:
            every = np.ones(kernel.size, dtype=bool)
            if fault := FurtherRays(kernel, FLAT, every, every).exact_fit():
                raise ImproperError(fault.reason)
        start = kernel.points(floats(list(near.values()))[:, None])[0] if near else kernel.start
        start = start if np.isfinite(start).all() else kernel.start
        starts = [start] if is_single or near else _tied_modes(prior)
        for each in starts:
            self.point, value, decrement = kernel.climb(each, jacobian=False, roughly=rough)
            if decrement < 1e-4:
                break
        if not np.isfinite(value) or not (decrement < 1e-4 or kernel.likelihood.has_kink):
            raise ConvergenceError(
                "The regression's likelihood has no maximum that could be found. Look for extreme "
                "values in the data, or add a belief."
            )
        if kernel.likelihood.has_kink and not rough:  # Newton's steps stall at the first kink.
            basis = floats(np.linalg.cholesky(positive_inverse(self.curvature)))
            weights = kernel.likelihood.records.weights[None]
            points = climb_all(kernel, weights, self.point, basis).points
            if (exact := float(kernel.likelihood.log_values(points)[0])) > value:
                self.point, value = points[0], exact
        self.log_likelihood = value + kernel.likelihood.constant
        self.records = Records.joined([] if prior.is_held else [r.records for r in prior.encoded])

    @cached_property
    def curvature(self) -> Floats:
        """Minus the log-likelihood's Hessian."""
        curvature = self.kernel.local(self.point, True, jacobian=False).curvature
        assert curvature is not None
        return curvature

    @property
    def rank(self) -> int:
        return self.kernel.rank + len(self.kernel.response.v)

    @property
    def parameters(self) -> dict[str, float]:
        return dict(zip(self.prior.names, map(float, self.kernel.stated(self.point)), strict=True))

    @cached_property
    def escape(self) -> str | None:
        kernel = self.kernel
        first = kernel.layout.main.size * (kernel.response.link == "identity")
        variances = positive_inverse(self.curvature).diagonal()
        if self.rank < len(self.point):
            return "the rows and the belief do not bear on every coefficient"
        if not variances[first:].max(initial=0) > 1e3:
            return None
        if not self._is_rough and RegressionTarget(self.prior).best() is not None:
            return None
        if (place := first + int(variances[first:].argmax())) >= kernel.layout.main.size:
            return f"the loss keeps falling as {self.prior.names[place]} goes to its limit"
        return "the outcomes are separated, so the loss keeps falling as a coefficient grows"

    @property
    def is_smooth(self) -> bool:
        return not self.escape

    def row_values(self) -> Floats:
        kernel, rows = self.kernel, self.records
        layout, likelihood, count = kernel.layout, kernel.likelihood, len(rows)
        eta, *v = layout.variables(self.point)
        values = likelihood.record_terms(eta, v).value[:count]
        at = slice(count) if likelihood.index is None else likelihood.index[:count]
        constant = forms(kernel.response).constant_part(rows.low, *layout.constants(at))
        return values + np.where(rows.is_exact & (rows.causes_or_masked() < 0), constant, 0.0)

    def resampler(self) -> Resampler:
        from lossprior.analysis.fitting.regression_draws import RegressionUnits, with_spread

        prior = with_spread(self.prior)
        fit = self if prior is self.prior else RegressionFit(prior)
        return RegressionUnits(fit.prior, fit.point, fit.curvature)
