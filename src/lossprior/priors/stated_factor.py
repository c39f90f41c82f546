"""A prior that the user states: distributions for some parameters, or a joint one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from math import inf, isfinite
from typing import Any

import numpy as np
import sympy as sp

from lossprior.beliefs.wrapped import is_distribution
from lossprior.catalogue.family import Family
from lossprior.errors import InputError, unknown
from lossprior.numerics.arrays import Floats
from lossprior.numerics.lumps import Lumps
from lossprior.priors.composite import information_factor
from lossprior.priors.factor import Factor, InformationRule
from lossprior.priors.margin import CENTRAL_80, Margin
from lossprior.priors.score import JointScorePrior, ScorePrior
from lossprior.symbolic.domains import Coordinates, Domain
from lossprior.symbolic.parse import number

MOST_CONFINED = 60  # Parameters, for the methods that respect edges and corners.
_STARTING_LEVELS = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
_MOST_SIGNS = 4


@dataclass(frozen=True, eq=False)
class StatedFactor(Factor):
    """The product of the `distributions` and of `joint`, which covers the other parameters.

    With no `joint`, the others have the default factor that `rule` gives them. That is part of
    this density for one sample of a `family`; a regression adds its own, which needs the design.
    `names` is empty until a regression has rows.
    """

    names: tuple[str, ...]
    domains: tuple[Domain, ...]
    distributions: Mapping[str, Any] = field(default_factory=dict)
    joint: Any = None
    rule: InformationRule = field(default_factory=InformationRule)
    family: Family | None = None
    is_tied: bool = True

    is_stated = holds_belief = True

    @cached_property
    def margins(self) -> dict[int, Margin]:
        return {
            j: Margin(name, self.domains[j], self.distributions[name])
            for j, name in enumerate(self.names)
            if name in self.distributions
        }

    @cached_property
    def _others(self) -> list[int]:
        return [j for j in range(len(self.names)) if j not in self.margins]

    @property
    def joined(self) -> list[int]:
        """The positions that `joint` covers."""
        return [] if self.joint is None else self._others

    @property
    def unstated(self) -> list[int]:
        """The positions that are left to the default."""
        return self._others if self.joint is None else []

    @cached_property
    def rest(self) -> Factor | None:
        """One sample's default factor, with the stated parameters held at their medians.

        So each keeps the marginal that was stated. One that is an end of the support stays free.
        """
        family = self.family
        if family is None or not self.unstated:
            return None
        held = tuple(
            (j, None if sp.Tuple(*family.ends).has(family.symbols[j]) else margin.bulk[0])
            for j, margin in self.margins.items()
        )
        return information_factor(family, self.rule.option, self.rule.power, held, self.is_tied)

    @cached_property
    def _symbols(self) -> list[sp.Symbol]:
        return list(map(Domain.symbol, self.domains, self.names))

    def over(self, names: tuple[str, ...], domains: tuple[Domain, ...]) -> Factor:
        if (names, domains) == (self.names, self.domains):
            return self
        return stated_factor(names, domains, self.distributions, self.joint, self.rule)

    @property
    def is_proper(self) -> bool:
        """Whether every parameter has a proper distribution."""
        return self.has_proper_parts and not self.unstated

    @property
    def has_proper_parts(self) -> bool:
        """Whether every distribution that was stated is proper."""
        stated = (*self.distributions.values(), self.joint)
        return all(getattr(each, "is_proper", True) for each in stated)

    @cached_property
    def n_moments(self) -> Floats:
        """How many of its first two moments each parameter has before any data."""
        counts = np.zeros(len(self.names))
        if self.has_proper_parts:
            for j, margin in self.margins.items():
                counts[j] = np.isfinite([margin.read.mean(), margin.read.var()]).sum()
            if isinstance(self.joint, JointScorePrior):
                counts[self.joined] = 2 * np.isfinite(self.joint.support()).all(1)
            elif hasattr(self.joint, "df"):
                counts[self.joined] = (self.joint.df > 1) + (self.joint.df > 2) * 1
            elif hasattr(self.joint, "cov"):
                counts[self.joined] = 2
        return counts

    def has_light_tail(self, j: int) -> bool:
        """Say whether exp(parameter j) has a variance before any data."""
        if not self.has_proper_parts or j in self.unstated:
            return False
        if j not in self.margins:
            return (
                bool(self.joint_reach) or type(self.joint).__name__ == "multivariate_normal_frozen"
            )
        return self.margins[j].has_light_tail()

    def describe(self) -> str:
        if not self.names:
            return "the stated distributions"
        parts = [f"{each.name} ~ {each.describe()}" for each in self.margins.values()]
        if self.joint is not None:
            kind = type(self.joint).__name__.removesuffix("_frozen")
            text = self.joint.describe() if isinstance(self.joint, JointScorePrior) else kind
            parts.append(f"({', '.join(self.names[j] for j in self.joined)}) ~ {text}")
        if self.unstated:
            rule = "the default" if self.rule == InformationRule() else self.rule.describe()
            names = [self.names[j] for j in self.unstated]
            parts.append(f"{rule} for {', '.join(names) if len(names) < 5 else 'the rest'}")
        return "; ".join(parts)

    def log_density(self, u: Coordinates) -> Any:
        return self.log_stated(u) + (0.0 if self.rest is None else self.rest.log_density(u))

    def log_density_of_coordinates(self, u: Coordinates, domains: Sequence[Domain]) -> Any:
        if self.rest is None:
            return super().log_density_of_coordinates(u, domains)
        slopes = sum(domains[j].log_slope(u[j]) for j in self.margins)
        return self.log_stated(u) + slopes + self.rest.log_density_of_coordinates(u, domains)

    def log_stated(self, u: Coordinates) -> Any:
        """Return the part of `log_density` that the user's distributions give."""
        total = sum(margin.log_density(u[j]) for j, margin in self.margins.items())
        if self.joint is None:
            return total
        points = np.stack(
            np.broadcast_arrays(*(self.domains[j].value(u[j]) for j in self.joined)), -1
        )
        finite = np.isfinite(points).all(axis=-1)
        rows = np.where(finite[..., None], points, 0.0).reshape(-1, len(self.joined))
        return total + np.where(finite, np.reshape(self.joint.logpdf(rows), finite.shape), np.nan)

    @np.errstate(all="ignore")
    def curvature(self, u: Floats, sds: Floats) -> Floats:
        """Return minus the Hessian of the stated coordinates' log-density, at a posterior's peak.

        A density with corners or edges bends only there, so a normal of its width stands in.
        """
        from lossprior.numerics.optimise.ascent import by_differences  # It loads LAPACK.

        found, joined = np.zeros((len(u), len(u))), self.joined
        for j, margin in self.margins.items():
            found[j, j] = margin.curvature(u[j], sds[j])

        def log_joint(points: Floats) -> Floats:
            slopes = sum(map(Domain.log_slope, [self.domains[j] for j in joined], points.T))
            given = dict(enumerate(u)) | dict(zip(joined, points.T, strict=True))
            return self.log_stated(list(given.values())) + slopes

        if joined:
            near = by_differences(log_joint, u[joined], 0.02 * sds[joined], True)
            found[np.ix_(joined, joined)] = near.curvature
        for j, name in enumerate(self.names):
            if name in self.corners or name in self.limits:
                marks = self.domains[j].coordinate(
                    np.array(self.starting_points.get(name, ())[1:-1])
                )
                found[j], found[:, j] = 0, 0
                found[j, j] = (CENTRAL_80 / np.ptp(marks)) ** 2 if len(marks) > 1 else 0
        return found

    @cached_property
    def expression(self) -> sp.Expr | None:
        logs = [margin.log_expression for margin in self.margins.values()]
        logs += [] if self.joint is None else [self.joint_log_expression()]
        rest = sp.S.One if self.rest is None else self.rest.expression
        if rest is None or any(each is None for each in logs):
            return None
        return rest * sp.Mul(*(sp.exp(term) for each in logs for term in sp.Add.make_args(each)))

    def joint_log_expression(self) -> sp.Expr | None:
        joint, symbols = self.joint, [self._symbols[j] for j in self.joined]
        if isinstance(joint, JointScorePrior):
            if joint.shape != "lomax":
                return sp.S.Zero if joint.shape == "flat" else None
            t = sum(abs(x - number(c)) for x, c in zip(symbols, joint.centre, strict=True))
            return -(joint.dim + 1) * sp.log(1 + t / number(joint.form.unit))
        kind = type(joint).__name__
        if kind not in ("multivariate_normal_frozen", "multivariate_t_frozen"):
            return None
        centre, spread = (joint.mean, joint.cov) if "normal" in kind else (joint.loc, joint.shape)
        offsets = sp.Matrix(symbols) - sp.Matrix(centre)
        distance = (offsets.T * sp.Matrix(np.linalg.inv(spread)) * offsets)[0]
        if "normal" in kind:
            return -distance / 2
        return -number((joint.df + joint.dim) / 2) * sp.log(1 + distance / number(joint.df))

    @cached_property
    def _supports(self) -> dict[int, tuple[float, ...]]:
        supports = {j: margin.ends for j, margin in self.margins.items()}
        if isinstance(self.joint, JointScorePrior):
            supports |= dict(zip(self.joined, self.joint.support(), strict=True))
        return supports

    @cached_property
    def limits(self) -> dict[str, tuple[float, float]]:
        return {
            self.names[j]: (max(low, self.domains[j].low), min(high, self.domains[j].high))
            for j, (low, high) in self._supports.items()
            if low > self.domains[j].low or high < self.domains[j].high
        }

    @cached_property
    def conditions(self) -> tuple[sp.Expr, ...]:
        joint = self.joint
        if not isinstance(joint, JointScorePrior) or joint.reach == inf:
            return ()
        sides = [(int(each),) if each else (1, -1) for each in joint.directions]
        if (joint.directions == 0).sum() > _MOST_SIGNS:
            return ()
        offsets = [
            self._symbols[j] - number(c) for j, c in zip(self.joined, joint.centre, strict=True)
        ]
        return tuple(
            number(joint.reach) - sum(map(sp.Mul, signs, offsets)) for signs in product(*sides)
        )

    @cached_property
    def corners(self) -> dict[str, tuple[float, ...]]:
        found = {each.name: each.corners for each in self.margins.values() if each.corners}
        if isinstance(self.joint, JointScorePrior):
            pairs = zip(self.joined, self.joint.centre, self.joint.directions, strict=True)
            found |= {self.names[j]: (centre,) for j, centre, side in pairs if not side}
        return found

    @cached_property
    def lumps(self) -> dict[str, Lumps]:
        return {each.name: each.lumps for each in self.margins.values() if each.lumps}

    @cached_property
    def starting_points(self) -> dict[str, tuple[float, ...]]:
        marks = {
            j: each.read.ppf(_STARTING_LEVELS) for j, each in self.margins.items() if each.is_proper
        }
        if hasattr(self.joint, "rvs") and getattr(self.joint, "is_proper", True):
            draws = np.reshape(self.joint.rvs(size=500, random_state=0), (500, -1))
            marks |= dict(
                zip(self.joined, np.quantile(draws, _STARTING_LEVELS, axis=0).T, strict=True)
            )
        inside = {
            j: v[(v > self.domains[j].low) & (v < self.domains[j].high)] for j, v in marks.items()
        }
        return {
            self.names[j]: tuple(values.tolist()) for j, values in inside.items() if len(values)
        }

    @cached_property
    def cut_edges(self) -> list[tuple[int, int, float]]:
        """Each edge of a score prior inside its parameter's domain: position, side and value."""
        return [
            (j, side, end)
            for j, ends in self._supports.items()
            if j not in self.margins or isinstance(self.margins[j].stated, ScorePrior)
            for side, end in zip((-1, 1), ends, strict=True)
            if self.domains[j].low < end < self.domains[j].high
        ]

    @property
    def joint_reach(self) -> tuple[list[int], JointScorePrior] | None:
        """The positions and the prior of a joint score prior with a bounded support."""
        is_bounded = isinstance(self.joint, JointScorePrior) and isfinite(self.joint.reach)
        return (self.joined, self.joint) if is_bounded else None


def stated_factor(
    names: tuple[str, ...],
    domains: tuple[Domain, ...],
    given: Mapping[str, Any],
    joint: Any = None,
    rule: InformationRule | None = None,
    family: Family | None = None,
) -> StatedFactor:
    """Return the factor, after checking that each distribution suits its parameter."""
    for name in given:
        if name not in names:
            raise unknown("parameter", name, names)
    rest = [name for name in names if name not in given]
    if len(rest) == 1 and is_distribution(joint):
        given, joint, rest = {**given, rest[0]: joint}, None, []
    if joint is not None and not (
        hasattr(joint, "logpdf") and getattr(joint, "dim", 0) == len(rest) > 0
    ):
        raise InputError(
            f"joint covers the other parameters ({', '.join(rest) or 'none'}), "
            f"so it needs logpdf and a dim of {len(rest)}, as scipy.stats.multivariate_normal and "
            f"lp.score_prior([...]) have. Got {joint!r:.80}."
        )
    factor = StatedFactor(names, domains, dict(given), joint, rule or InformationRule(), family)
    for margin in factor.margins.values():
        margin.check_overlap()
    for name, (low, high) in factor.limits.items():
        if low >= high:
            raise InputError(f"The prior has no mass where {name} lies. Give one on its domain.")
    return factor
