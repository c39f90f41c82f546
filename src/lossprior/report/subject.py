"""What a picture or a page is about: a prior, and the posterior if there are data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import nan
from typing import Any, Self, TypeVar

import numpy as np
from scipy.special import ndtr

from lossprior.errors import ConvergenceError, ImproperError, InputError, unknown
from lossprior.inference.solution import Weighted
from lossprior.numerics.distributions.drawn import QuantileSpline
from lossprior.numerics.interpolation.monotone import RisingCurve
from lossprior.priors.factor import Factor
from lossprior.priors.one_sample import SamplePrior
from lossprior.report.display import TOO_WIDE, is_too_wide, quantile_headings
from lossprior.report.shown import shown_before
from lossprior.symbolic.domains import Domain

Value = TypeVar("Value")

MOST_NAMED = 12
_USUAL_COUNT = 6
_N_DRAWS = 8000
_SCORES = np.linspace(-2.9, 2.9, 17)


def attempt(compute: Callable[[], Value]) -> tuple[Value | None, str]:
    """Return a result, or else the reason why there is none."""
    try:
        return compute(), ""
    except (ConvergenceError, ImproperError, InputError) as error:
        return None, str(error)


@dataclass(frozen=True)
class View:
    """How the user wants it shown: against which predictor, at which rows and in which unit."""

    x: Any = None
    at: Any = None
    unit: str | None = None
    level: float = 0.95


def checked_text(**given: Any) -> None:
    """Refuse a title or a unit that is not text."""
    for role, text in given.items():
        if not isinstance(text, str | None):
            raise InputError(f"{role} is text, but got {text!r:.60}.")


@dataclass(frozen=True)
class Stage:
    """A `Prior` under the label "prior" or "posterior", and why it is not shown, if it is not."""

    label: str
    prior: Any
    subject: "Subject"
    reason: str = ""
    n_draws: int = _N_DRAWS
    _draws: dict[str, Any] = field(default_factory=dict)
    _effects: dict[str, Any] = field(default_factory=dict)
    _outlines: dict[str, Any] = field(default_factory=dict)

    @property
    def learns_c(self) -> bool:
        """Whether it is a mixture over c, in which every exact value is a sum over many fits."""
        return self.prior.internals.construction.c_distribution is not None

    def draws(self, count: int | None = None) -> dict[str, Any]:
        """Return draws of the parameters, the same on every run; all the plots share them."""
        count = count or self.n_draws
        if len(next(iter(self._draws.values()), ())) < count:
            self._draws.update(self.prior.sample(count, rng=0))
        return {name: each[:count] for name, each in self._draws.items()}

    def effects(self, levels: list[float]) -> dict[str, Any]:
        """Return a hierarchy's effects, which all its forest plots share."""
        if not self._effects:
            self._effects.update(self.prior.internals.solution.effects(levels))
        return self._effects

    @np.errstate(all="ignore")
    def outline(self, name: str) -> Any:
        """Return a marginal distribution, as closely as a picture needs it.

        On a grid of several dimensions each point of a density is an integral, so a curve through
        a few quantiles stands in for it: exact ones in two dimensions, and drawn ones in more.
        """
        if name not in self._outlines:
            prior = self.prior
            self._outlines[name] = marginal = prior.marginal(name)
            is_gridded = "ess" not in prior.diagnostics and prior.diagnostics.get("error")
            # A robust prior may have two peaks, which a few quantiles could hide.
            is_smooth = self.learns_c or not isinstance(prior.internals.engine, Weighted)
            factor = getattr(prior.internals.construction, "factor", None)
            is_smooth &= not (isinstance(factor, Factor) and name in factor.lumps)
            if is_gridded and len(prior.names) > 1 and is_smooth:
                domain = self.subject.domain(name)
                if self.learns_c:
                    scores = _SCORES
                    values = np.quantile(self.draws(4 * self.n_draws)[name], ndtr(scores))
                elif len(prior.names) == 2:
                    scores, values = _SCORES, marginal.ppf(ndtr(_SCORES))
                else:
                    scores = _SCORES[::2]
                    values = np.quantile(self.draws()[name], ndtr(scores))
                knots = domain.coordinate(values)
                if np.isfinite(knots).all() and (np.diff(knots) > 0).all():
                    curve = RisingCurve(scores, knots)
                    self._outlines[name] = QuantileSpline(curve, domain, lambda: (nan, nan))
        return self._outlines[name]


@dataclass(frozen=True)
class Subject:
    """A `Prior`, and the names of the parameters that get a picture of their own."""

    prior: Any
    names: tuple[str, ...]
    is_chosen: bool = False
    view: View = field(default_factory=View)

    @classmethod
    def of(cls, prior: Any, names: str | Sequence[str] | None = None, **view: Any) -> Self:
        """Return the subject, by default with its first and last few parameters."""
        every, how = prior.names, View(**view)
        quantile_headings(how.level)
        checked_text(unit=how.unit)
        if names is None:
            half = _USUAL_COUNT // 2
            return cls(prior, tuple(dict.fromkeys(every[:half] + every[-half:])), False, how)
        chosen = (names,) if isinstance(names, str) else names
        if not isinstance(chosen, list | tuple) or not 0 < len(chosen) <= MOST_NAMED:
            raise InputError(f"names lists 1 to {MOST_NAMED} parameters, but got {names!r:.80}.")
        for name in chosen:
            if name not in every:
                raise unknown("parameter", name, every)
        return cls(prior, tuple(dict.fromkeys(chosen)), True, how)

    @cached_property
    def core(self) -> Any:
        """The construction that holds the belief and the rows."""
        return self.prior.internals.construction.core

    @property
    def family(self) -> Any:
        """The distribution of one outcome."""
        return self.core.model.family if self.core.is_regression else self.core.model

    @property
    def labels(self) -> tuple[Any, ...]:
        """The values of a regression's outcome, if it is one of several."""
        return (self.core.model.labels or ()) if self.core.is_regression else ()

    @property
    def levels(self) -> tuple[float, float, float]:
        """The probabilities of an interval's lower end, the median and the upper end."""
        return (1 - self.view.level) / 2, 0.5, (1 + self.view.level) / 2

    @property
    def percent(self) -> str:
        """The intervals' probability."""
        return f"{100 * self.view.level:.10g}%"

    @property
    def outcome(self) -> str:
        """The name of what is observed, with its unit."""
        name, unit, model = self.prior.internals.settings.outcome, self.view.unit, self.core.model
        if self.core.is_regression:
            name = " to ".join(e.text for e in model.left.values) if model.formula else "y"
            name = name.replace("`", "")
        if name and unit and unit != name:
            return f"{name} ({unit})"
        return unit or name or ("count" if getattr(model, "discrete", False) else "value")

    @cached_property
    def covariates(self) -> Any:
        """A regression's rows."""
        from lossprior.report.covariates import Covariates

        return Covariates(self.prior.model, self.core, self.view.at)

    @cached_property
    def belief(self) -> Any:
        """The belief as it was stated, or None; for a regression, a belief about y at every x."""
        if not self.core.is_regression:
            return self.core.stated_belief if self.core.c else None
        stated = self.core.prior_belief and self.core.prior_belief.stated
        return stated.belief if stated and hasattr(stated.belief, "describe") else None

    @cached_property
    def before(self) -> Stage:
        """The prior, before all the data."""
        prior = self.prior.holding(shown_before(self.prior.internals))
        if self.prior.n and is_too_wide(prior.internals):
            return Stage("prior", prior, self, TOO_WIDE)
        return self.stage("prior", prior)

    @cached_property
    def last(self) -> Stage:
        """The posterior, or with no data the prior."""
        if not self.prior.n:
            return self.before
        reason = attempt(lambda: self.prior.marginal(self.names[0]).median())[1]
        return Stage("posterior", self.prior, self, reason)

    @property
    def stages(self) -> tuple[Stage, ...]:
        """The prior, then any posterior."""
        return (self.before, self.last) if self.prior.n else (self.before,)

    def domain(self, name: str) -> Domain:
        """Return a parameter's domain, where the model states one."""
        core = self.core
        domains = getattr(core, "domains", None) or getattr(core.model, "domains", ())
        found = dict(zip(core.names, domains, strict=False)).get(name, Domain())
        low, high = getattr(core, "limits", {}).get(name, (found.low, found.high))
        return Domain(max(low, found.low), min(high, found.high))

    def has_shape(self, stage: Stage) -> bool:
        """Say whether a stage is improper, and has a density to draw along each parameter."""
        core = self.core
        is_written = isinstance(core, SamplePrior) or (
            core.is_regression and core.encoding is not None
        )
        return is_written and stage.prior.is_proper is False and stage.prior.names == core.names

    def stage(self, label: str, prior: Any, n_draws: int = _N_DRAWS) -> Stage:
        """Return a `Prior` as a stage, after trying to compute it."""
        stage = Stage(label, prior, self, n_draws=n_draws)
        _, reason = attempt(lambda: [stage.outline(name).median() for name in self.names])
        return replace(stage, reason=reason) if reason else stage
