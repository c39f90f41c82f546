"""The level of a group that has not been seen, and its worth in observations."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from lossprior.catalogue.member import Distribution
from lossprior.errors import InputError, unknown
from lossprior.inference.effective_size import (
    Curvatures,
    SampleSize,
    local_information_ratio,
    unit_of,
)
from lossprior.inference.existence.hierarchy import HierarchyTails
from lossprior.inference.existence.level_moments import is_light, link_order, response_moments
from lossprior.messages import InPython, Keyword
from lossprior.models.hierarchy.second_level import FamilyEffects, NormalEffects
from lossprior.models.regression import response as responses
from lossprior.models.regression.design import read_design
from lossprior.models.regression.information import entries
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.drawn import (
    QuantileSpline,
    curve_moments,
    existing,
    moments_below,
    weighted_moments,
)
from lossprior.numerics.interpolation.monotone import RisingCurve
from lossprior.numerics.links import from_link
from lossprior.numerics.sampling.importance import quasi_normals
from lossprior.symbolic.domains import Domain

SCALES = ("response", "link")
_SCORES = np.linspace(-5.6, 5.6, 57)
_BULK = 3.3  # The normal score within which the density's curvature is measured.


@dataclass(frozen=True, eq=False, repr=False)
class NewGroup(QuantileSpline):
    """A new group's own rate, chance or mean, or its link.

    Attributes
    ----------
    c
        The number of observations that it is worth, with their `unit`.
    where
        The covariates and the scale at which it holds, in words; "" if there is no choice.
    """

    c: SampleSize
    where: str
    bends: Curvatures
    n_link_moments: int

    def describe(self) -> str:
        """Return the distribution in one line."""
        worth = f", worth c = {self.c:.3g} {self.c.unit}" * bool(np.isfinite(self.c))
        return f"a new group's level{self.where}, with median {self.median():.4g}{worth}"

    def as_mixture(self, k: int | None = None) -> Any:
        """Return beta, gamma or normal components that stand for it; see `Prior.as_mixture`."""
        from lossprior.numerics.distributions.standard_mixture import as_mixture

        return as_mixture(self, self.domain.low, self.domain.high, k)

    def __repr__(self) -> str:
        return f"<{self.describe()}>"


class _Place(NamedTuple):
    """A row of the coefficients' predictors, one of the effects' predictors, and their words."""

    x: Floats
    z: Floats
    words: str = ""


def _place(tails: HierarchyTails, j: int, at: Any) -> _Place:
    prior, grouping = tails.prior, tails.space.levels[j].grouping
    encoding = prior.first.encoding
    assert encoding is not None
    constants = {"Intercept", *(f"{name}_Intercept" for name, _ in encoding.further)}
    x, z = (
        np.array([float(name in constants) for name in names])
        for names in (encoding.names, grouping.effects)
    )
    has_covariates = not (x.all() and z.all())
    if isinstance(at, int | float) and at == 0:
        return _Place(x, z, " where the predictors are 0" * has_covariates)
    if at is None and not has_covariates:
        return _Place(x, z)
    if at is None:
        if not prior.tables:
            raise InputError(
                "There are no rows whose covariates could be averaged. Give "
                + InPython("at=", Keyword("group_at"))
                + "."
            )
        frames = [table.frame for table in prior.tables]
        weights = np.concatenate([table.records.weights for table in prior.tables])
        x = np.average(np.vstack(list(map(encoding.matrix, frames))), 0, weights)
        return _Place(
            x, np.average(prior.members[j].z, 1, weights), " at the rows' average covariates"
        )
    if not has_covariates:
        raise InputError(
            "at gives a new group's covariates, and this model has none. Leave it out."
        )
    design = read_design(at, False, "at")
    assert design is not None
    if len(frame := design.frame) != 1:
        raise InputError(f"at gives one row of covariates, as in {{'age': 40}}, not {len(frame)}.")
    effects = grouping if grouping.encodings else grouping.learnt(frame)
    words = ", ".join(f"{name} = {frame[name].iloc[0]}" for name in frame.columns)
    return _Place(encoding.matrix(frame)[0], effects.predictors(frame)[:, 0], f" at {words}")


def new_group(
    tails: HierarchyTails, j: int, points: Floats, weights: Floats, at: Any, scale: str
) -> NewGroup:
    """Return the distribution of the linear predictor with a fresh effect of grouping j."""
    space, response, level = tails.space, tails.kernel.response, tails.space.levels[j]
    if scale not in SCALES:
        raise unknown("scale", scale, SCALES)
    if "Intercept" not in level.grouping.effects and at is None:
        raise InputError(
            f"The groups of {level.grouping.name} have no level of their own. "
            f"Add (1 | {level.grouping.name}), or give at=."
        )
    x, z, words = _place(tails, j, at)
    if not z.any():
        raise InputError(f"The groups of {level.grouping.name} do not differ{words}.")
    parts = space.split(points)
    row, main = space.layout.rebased(x[None])[0], space.layout.spans[0]
    second, centres = parts.effects[j], parts.gamma @ row[main]
    x = x * (np.arange(len(x)) < main.stop)  # No other coefficient moves the level.
    normals = np.random.default_rng(0).permutation(quasi_normals(1, 0, len(points))[:, 0])
    if isinstance(second, FamilyEffects):
        family, (size,), own = Distribution(second.family, second.u), z, level.slots[0].margin.scale
        drawn = centres + size * second.from_normals(normals)

        def sides(eta: float) -> list[Floats]:
            value = own.value((eta - centres) / size + second.centre)
            return [family.cdf(value), family.sf(value)][:: int(np.sign(size))]

    else:
        assert isinstance(second, NormalEffects)
        sd = np.hypot.reduce(np.abs(np.tensordot(z, second.root, 1)), axis=0).ravel()
        drawn = centres + sd * normals

        def sides(eta: float) -> list[Floats]:
            return [ndtr((eta - centres) / sd), ndtr((centres - eta) / sd)]

    scores, knots = _level_curve(
        drawn, weights, lambda at: np.transpose([np.nan_to_num(sides(eta)) @ weights for eta in at])
    )
    coordinates = from_link(response.link, knots)
    bends = _bends(scores, coordinates, is_light(tails, level, z))
    c = _worth(
        tails,
        bends,
        [np.average(each, weights=weights) for each in space.layout.expanded(parts.v, row)],
    )
    n_moments = n_link_moments = moments_below(link_order(tails, level, x, z))
    if scale == "link" or response.domain.is_line:
        domain, coordinates = Domain(), knots
        words += f", on the {response.link} scale" * (not response.domain.is_line)
    else:
        domain, n_moments = response.domain, response_moments(tails, level, x, z)
    rising = np.diff(coordinates, prepend=-inf) > 0
    curve = RisingCurve(scores[rising], coordinates[rising])
    if domain.is_line and not isinstance(second, FamilyEffects):
        mean, variance = weighted_moments(centres, weights, 2)
        moments = mean, variance + weights @ sd**2
    else:
        moments = curve_moments(curve, domain, 2)
    return NewGroup(
        curve, domain, partial(existing, *moments, n_moments), c, words, bends, n_link_moments
    )


def _worth(tails: HierarchyTails, bends: Curvatures, v: list[Any]) -> SampleSize:
    """Return the worth on the scale of the family's usual link, at typical own parameters."""
    model, tied = tails.prior.model, tails.kernel.response
    usual = responses.response(
        tied.family, None, model.parameter, model.se is not None, tuple(tied.further)
    )
    constants, unit = [1.0] * len(tied.constants), unit_of(tied.family)
    if model.se is not None:
        if not tails.prior.tables:
            return SampleSize(nan, "rows of typical precision, of which there are none yet")
        constants = [np.mean(tails.space.layout.constants()[0] ** -2.0) ** -0.5]
        unit = f"rows of typical precision (se {constants[0]:.3g})"
    trials = np.prod([tied.family.fixed.get(k, 1) for k in tied.family.declaration.constants])
    of_one = entries(usual)
    return SampleSize(
        local_information_ratio(bends, lambda u: of_one(u, *v, *constants)[0] / trials), unit
    )


def _level_curve(
    drawn: Floats, weights: Floats, tails: Callable[[Floats], Floats]
) -> tuple[Floats, Floats]:
    """Return normal scores and quantiles of a mixture, given one draw from each of its members.

    The draws only place the knots; `tails` gives the mass below and above each from the members'
    own distribution functions, which keeps the heavy tails on which robust borrowing rests.
    """
    order = drawn.argsort()
    shares, values = weights[order], drawn[order]
    below, above = shares.cumsum() - shares / 2, shares[::-1].cumsum() - shares[::-1] / 2
    tail = ndtr(-np.abs(_SCORES))
    knots = np.unique(
        np.where(_SCORES < 0, np.interp(tail, below, values), np.interp(tail, above, values[::-1]))
    )
    below, above = tails(knots)
    scores = np.where(below < above, ndtri(below), -ndtri(above))
    kept, last = [], -np.inf
    for place in np.flatnonzero(np.isfinite(scores)):
        if scores[place] > last + 0.08:
            kept.append(place)
            last = scores[place]
    return scores[kept], knots[kept]


def _bends(scores: Floats, knots: Floats, is_light: bool) -> Curvatures:
    """Return the curvature over the central 99.7%, from a smooth curve through the quantiles."""
    bulk = np.abs(scores) < _BULK
    low, middle, high = np.interp([-1, 0, 1], scores, knots)
    width = 1.5 * (high - low)
    smooth = np.polynomial.Chebyshev.fit(
        scores[bulk], np.arcsinh((knots[bulk] - middle) / width), 11
    )
    z = np.linspace(scores[bulk][0], scores[bulk][-1], 801)
    u = middle + width * np.sinh(smooth(z))
    log_density = -(z**2) / 2 - np.log(np.abs(np.gradient(u, z, edge_order=2)))
    curvature = -np.gradient(np.gradient(log_density, u, edge_order=2), u, edge_order=2)
    kept = np.abs(z) < 3
    return Curvatures(u[kept], np.exp(-(z[kept] ** 2) / 2), curvature[kept], is_light)
