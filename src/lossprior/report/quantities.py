"""The quantities that a reader asked for, as questions that can be put to other priors too."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from operator import methodcaller
from typing import Any

import numpy as np

from lossprior.catalogue.family import Family
from lossprior.catalogue.member import Distribution
from lossprior.errors import InputError
from lossprior.export.saving.origin import origin_of
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.planning.vectors import as_table, drawn, drawn_member
from lossprior.priors.composite import information_factor
from lossprior.priors.construction import Construction
from lossprior.priors.factor import InformationRule
from lossprior.report.display import DERIVED, central_points
from lossprior.report.source import body

MOST_ENTRIES = 30
_N_DRAWS = 4000
_IN_UNIT = re.compile(r"f\.(ppf|isf|mean|median|std|rmst)\([^()]*\)")
_STEP = 0.01  # Of a parameter's posterior spread, for the slopes of a quantity.


@dataclass(frozen=True, eq=False)
class Quantity:
    """A distribution with one entry or several; `ask` gives another prior's, if it is known how.

    `fn` and `new` are as for `derive`. A `parameter` may be shown as a ratio, by its exponential.
    """

    name: str
    found: Univariate
    ask: Callable[[Any], Univariate] | None = None
    fn: Any = None
    new: Any = None
    parameter: str | None = None
    is_ratio: bool = False

    def is_drawn(self, prior: Any) -> bool:
        """Say whether other fits give it by draws: on a grid, a count's steps take seconds."""
        return bool(self.fn and self.found.discrete and isinstance(prior.model, Family))

    def quantiles(self, levels: Any, other: Any = None) -> Floats:
        """Return a row of quantiles for each entry, under its own prior or another."""
        if other is not None and self.ask is None:
            raise InputError(f"{self.name} was given as a distribution, so it cannot be refitted.")
        if other is not None and self.is_drawn(other):
            members = [
                drawn_member(
                    other.model, other.internals.solution, _N_DRAWS, np.random.default_rng(0)
                )
            ]
            found: Univariate = drawn(as_table(self.fn, members) or self.fn, members)
        else:
            found = self.found if other is None or self.ask is None else self.ask(other)
        values = central_points(found, levels)
        with np.errstate(over="ignore"):
            return np.exp(values) if self.is_ratio else values

    def labels(self, count: int, unit: str | None = None) -> list[str]:
        """Return each entry's name, with the outcome's unit if the quantity is plainly in it."""
        is_in_unit = unit and self.fn and _IN_UNIT.fullmatch(body(self.fn, "f") or "")
        ending = f" ({unit})" if is_in_unit else ""
        return [self.name + f"[{k}]" * (count > 1) + ending for k in range(count)]

    @np.errstate(all="ignore")
    def shares(self, stage: Any) -> Floats | None:
        """Return the prior's share of each entry, as `prior_share` has it, by the delta method."""
        from lossprior.report.members import at_values

        prior, core = stage.prior, stage.subject.core
        if self.parameter is not None:
            return np.array([prior.prior_share[self.parameter]])
        is_plain = core.is_regression or isinstance(core.model, Family)
        if (
            self.fn is None
            or self.found.discrete
            or not is_plain
            or prior.internals.construction.has_groups
        ):
            return None
        domains, draws = (
            core.domains if core.is_regression else core.model.domains,
            stage.draws(200),
        )
        u = np.array(
            [d.coordinate(draws[name]) for name, d in zip(core.names, domains, strict=True)]
        )
        low, centre, high = np.quantile(u, [0.16, 0.5, 0.84], axis=1)
        steps = np.diag(_STEP * np.maximum(high - low, 1e-9))
        points = np.vstack([centre + steps, centre - steps, centre]).T
        values = {n: d.value(e) for n, d, e in zip(core.names, domains, points, strict=True)}
        member: Any = at_values(
            core, values, core.new_rows(self.new) if core.is_regression else None
        )
        if core.is_regression:
            if labels := stage.subject.labels:
                from lossprior.inference.prediction.levels import LevelChances

                member = LevelChances.of(member, labels)
            found = floats(self.fn(member))
        else:
            member = Distribution(member.family, [each[:, 0] for each in member.u])
            found = (as_table(self.fn, [member]) or self.fn)(member)
        if np.shape(found)[:1] != (len(points.T),):
            return None
        ahead, behind = np.split(np.reshape(found, (len(points.T), -1))[:-1], 2)
        slopes = (ahead - behind).T / steps.diagonal()
        if not (np.isfinite(slopes).all() and slopes.any(1).all()):
            return None
        along = slopes / np.abs(slopes).max(1, keepdims=True)
        return prior.internals.solution.prior_share(along).clip(0, 1)


def parameter(prior: Any, name: str, ratio: str = "") -> Quantity:
    """Return a parameter, or under the name of a `ratio` its exponential."""
    ask, label = methodcaller("marginal", name), f"{name}: {ratio}" if ratio else name
    return Quantity(label, ask(prior), ask, parameter=name, is_ratio=bool(ratio))


def question(given: Any) -> Callable[[Any], Univariate] | None:
    """Return how to ask any prior for a function of `derive`'s, or for what one was asked."""
    if not isinstance(given, Univariate):
        return methodcaller("derive", given)
    if given in DERIVED:
        return methodcaller("derive", *DERIVED[given][1:])
    if (origin := origin_of(given)) is None:
        return None
    count = {"new_group": 3, "marginal": 1}.get(origin.method, 0)
    return methodcaller(origin.method, *(origin.name, origin.at, origin.scale)[:count])


def read_quantity(prior: Any, name: str, given: Any, at: Any = None) -> Quantity:
    """Return a function for `derive`, or a distribution, which may have been asked of `prior`."""
    found = given if isinstance(given, Univariate) else prior.derive(given, at)
    origin = origin_of(found)
    source, fn, new = DERIVED.get(found, (origin and origin.construction, None, None))
    if source is not prior.internals.construction:
        return Quantity(name, found)
    own = origin.name if origin and origin.method == "marginal" else None
    return Quantity(name, found, question(found), fn, new, own)


def named(derived: Any) -> dict[str, Any]:
    """Return `derived` under names that are text, after checking that it is a mapping."""
    if not isinstance(derived, Mapping | None):
        raise InputError("derived maps names to functions, as in {'B10': lambda f: f.ppf(0.1)}.")
    return {str(name): each for name, each in (derived or {}).items()}


def read_quantities(prior: Any, derived: Any, levels: Any, at: Any = None) -> list[Quantity]:
    """Return what `derived` names, after checking it. Functions are asked `at` those rows."""
    found = [read_quantity(prior, name, each, at) for name, each in named(derived).items()]
    for each in found:
        is_everywhere = (
            each.fn and each.new is None and prior.internals.construction.core.is_regression
        )
        if (count := len(each.quantiles(levels))) > 1 and is_everywhere:
            raise InputError(
                f"{each.name} has {count:,} values, as it was asked at every observed row. Give "
                "the rows as at=, or give derive(fn, new=row)."
            )
        if count > MOST_ENTRIES:
            raise InputError(
                f"{each.name} has {count:,} values, and a report shows {MOST_ENTRIES}."
            )
    return found


def without_belief(whole: Any) -> Construction:
    """Return the same model and rows under the default, in place of all that was believed."""
    whole = whole.informative
    whole = whole.with_prior_sample_size(0) if whole.prior_sample_size else whole
    if getattr(factor := getattr(whole.core, "factor", None), "holds_belief", False):
        rule, family = getattr(factor, "rule", InformationRule()), whole.core.model
        if not whole.core.is_regression:
            rule = information_factor(family, rule.option, rule.power)
        whole = whole.with_core(lambda core: replace(core, factor=rule))
    if getattr(whole, "second", None):
        normal = {e.label for every in whole.margins.values() for e in every if e.is_normal}
        others = {
            k: without_belief(v.before_data()) for k, v in whole.second.items() if k not in normal
        }
        whole = replace(whole, second=others)
    return whole
