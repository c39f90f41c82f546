"""The prior's share of a regression's information."""

import numpy as np

from lossprior.inference.share import shares
from lossprior.models.regression.information import main_unit
from lossprior.models.regression.likelihood import Likelihood
from lossprior.numerics.arrays import Floats
from lossprior.priors.regression.construction import RegressionPrior
from lossprior.priors.stated_factor import StatedFactor


@np.errstate(all="ignore")
def of_regression(
    prior: RegressionPrior, peak: Floats, root: Floats, functions: Floats, along: Floats
) -> Floats:
    """Return the shares at a point (γ, v); `functions` maps one to the parameters' coordinates."""
    kernel, factor = prior.kernel, prior.factor
    layout, every, size = kernel.layout, kernel.likelihood, kernel.size
    eta, *v = layout.variables(peak)
    slopes = every.slopes(eta, v, True)
    rest = kernel.factor.default.add_slopes(slopes, peak, [eta, *v])
    of_data = np.array(slopes.local(layout).curvature) + (0 if rest is None else rest.curvature)

    count = sum(len(rows.records) for rows in prior.encoded)
    index = np.arange(len(every.records)) if every.index is None else every.index
    of_prior = 0 * of_data
    if count < len(index):
        belief = Likelihood(kernel.response, layout, every.records[count:], index[count:])
        of_prior = np.array(belief.slopes(eta, v, True).local(layout).curvature)
    of_data -= of_prior

    unstated = list(range(len(peak)))
    if isinstance(factor, StatedFactor):
        sds, unstated = np.hypot.reduce(np.abs(functions @ root), axis=1), factor.unstated
        of_prior += functions.T @ factor.curvature(functions @ peak, sds) @ functions
    for j in (
        j for j in unstated if j >= size
    ):  # A logit's slope is part of the default's density.
        is_bounded = prior.domains[j].high - prior.domains[j].low < np.inf
        of_data[j, j] += is_bounded * 0.5 / np.cosh(peak[j] / 2) ** 2

    # Which curvature is negative depends on the axes, so they are freed of y's unit first.
    units = np.ones(len(peak))
    units[: layout.main.size] = main_unit(kernel.response, layout, peak)
    outer = np.outer(units, units)
    return shares(of_prior * outer, of_data * outer, along @ functions * units)
