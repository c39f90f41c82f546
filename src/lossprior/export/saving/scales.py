"""A distribution that was asked of a prior knows its scale, and is never read on another."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any, NamedTuple

import numpy as np

from lossprior.beliefs.convert import pool
from lossprior.beliefs.wrapped import Wrapped, is_distribution
from lossprior.catalogue.family import Family
from lossprior.errors import InputError, warn
from lossprior.export.saving.origin import origin_of
from lossprior.messages import Call, Keyword
from lossprior.numerics.distributions.drawn import QuantileSpline, curve_moments
from lossprior.numerics.distributions.transformed import at_scores
from lossprior.numerics.interpolation.monotone import RisingCurve
from lossprior.numerics.links import from_link, to_link
from lossprior.numerics.sampling.rare_events import Aimed
from lossprior.symbolic.domains import Domain

_SCORES = np.linspace(-5.6, 5.6, 113)


class _Scale(NamedTuple):
    """A family's parameter: through `link` if there is one; `is_level` if a regression ties it."""

    family: str
    name: str
    domain: Domain
    link: str | None = None
    is_level: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Carried(QuantileSpline):
    """The distribution `source` on another scale."""

    source: Any = None
    scale: str = ""

    def describe(self) -> str:
        """Return the distribution in one line."""
        stated = getattr(self.source, "describe", self.source.__repr__)()
        return f"{stated}, carried to the {self.scale} scale"


def _scale_of(model: Any, name: str) -> _Scale | None:
    """Return the scale of a model's parameter; None for a slope, or for a name that it lacks."""
    if isinstance(model, Family):
        domains = dict(zip(model.names, model.domains, strict=True))
        return _Scale(model.name, name, domains[name]) if name in domains else None
    if (response := getattr(model, "response", None)) is None:
        return None
    family = model.family.name
    if name == "Intercept":
        return _Scale(family, response.modelled, response.domain, response.link, True)
    own = dict(zip(response.names, response.domains, strict=True))
    return _Scale(family, name, own[name]) if name in own else None


def _source_of(distribution: Any) -> _Scale | None:
    origin = origin_of(distribution)
    if origin is None or origin.method == "predictive":
        return None
    is_group = origin.method == "new_group"
    scale = _scale_of(origin.construction.model, "Intercept" if is_group else origin.name or "")
    if scale is None or scale.domain.is_line:
        return None
    return scale._replace(link=None) if is_group and origin.scale == "response" else scale


def on_scale_of(model: Any, name: str, distribution: Any) -> Any:
    """Return a distribution as the prior of one of a model's parameters."""
    source, target = _source_of(distribution), _scale_of(model, name)
    if source is None:
        _doubt_chances(name, target, distribution)
        return distribution
    if target is None:
        if source.link or getattr(model, "link", "identity") == "identity":
            return distribution
        raise InputError(
            f"The prior for {name} is a distribution of {source.name} itself, but {name} is on the "
            f"{model.link} scale. Give new_group(scale='link'), or give it for Intercept."
        )
    if target.domain.is_line or not (source.is_level or target.link):
        return distribution
    is_other = source.name != target.name and (
        source.family == target.family or not source.is_level
    )
    if is_other or (source.domain != target.domain and (source.link or target.link)):
        raise InputError(
            f"The prior for {name} is a distribution of the {source.family} family's "
            f"{source.name}, but here it would be read as the {target.family} family's "
            f"{target.name}. State quantiles on that scale instead."
        )
    if source.link == target.link:
        return distribution
    return _carried(distribution, source, target)


def as_it_stands(model: Any, name: str, distribution: Any) -> Any:
    """Return the distribution in a form that is read as it stands, as a saved file may ask."""
    with suppress(InputError):
        if on_scale_of(model, name, distribution) is distribution:
            return distribution
    warn(
        f"This file's prior for {name} was read on the wrong scale, and keeps those numbers. State "
        "the prior again, so that it is carried through the link."
    )
    return pool([distribution])


@np.errstate(all="ignore")
def _carried(distribution: Any, source: _Scale, target: _Scale) -> Carried:
    distribution = (
        distribution.with_tolerance(1.0) if isinstance(distribution, Aimed) else distribution
    )
    if isinstance(distribution, QuantileSpline):
        scores, knots = distribution.curve.x, distribution.curve.y
    else:
        scores, knots = _SCORES, at_scores(distribution, _SCORES)
        knots = knots if source.link else source.domain.coordinate(knots)
    knots = to_link(target.link, from_link(source.link, knots))
    usable = np.isfinite(knots) & (np.diff(knots, prepend=-inf) > 0)
    curve = RisingCurve(scores[usable], knots[usable])
    domain = Domain() if target.link else target.domain
    # A curve cannot tell whether a rate has a mean, so none is claimed.
    n_moments = (
        getattr(distribution, "n_link_moments", 2) if target.link else 2 * (domain.high < inf)
    )
    moments = partial(curve_moments, curve, domain, n_moments)
    return Carried(curve, domain, moments, distribution, target.link or "response")


def _doubt_chances(name: str, target: _Scale | None, distribution: Any) -> None:
    """Warn of a distribution that looks like one of a chance, given for that chance's link."""
    is_linked = target and target.link and target.domain == Domain(0, 1)
    if is_linked and is_distribution(distribution) and Wrapped(distribution).support() == (0, 1):
        warn(
            f"The prior for {name} lies between 0 and 1, as a chance does, but {name} is on the "
            f"{target and target.link} scale and the prior is read on that. For a belief about "
            "the chance, use " + Call("lp.loss_matching") + " with " + Keyword("where") + "."
        )
