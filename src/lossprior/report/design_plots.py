"""A design's chance of success against the truth, and the outcomes at which it succeeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from lossprior.catalogue.information import information
from lossprior.errors import InputError, collected
from lossprior.messages import Keyword
from lossprior.numerics.arrays import Floats, floats
from lossprior.report.canvas import INK, PALETTE, TALL, Panel, Scale, as_text, colour
from lossprior.report.design_words import ARMS, stated_in
from lossprior.report.subject import attempt

_N_POINTS, _N_SIMULATED, _N_SIZES = 81, 7, 12
_REPLICATIONS = 400  # At each point of a simulated curve, whose error is then under 0.025.
_MOST_CURVES, _MOST_MARKS, _MOST_BARS = 5, 12, 30
_FLAT = 0.002  # A change in the chance that a picture would not show.


class Curve(NamedTuple):
    """Each arm's truth along a curve, the first arm's `x` among them, and the chances there."""

    label: str
    truths: Sequence[Any]
    x: Floats
    chances: Any


def _rounded(values: Any) -> Floats:
    return np.unique([float(f"{each:.2g}") for each in np.ravel(values)])


@dataclass(frozen=True, eq=False)
class Operating:
    """A design, with the truths that were `given` as for its `power`, and a simulation's effort."""

    design: Any
    given: Sequence[Any]
    effort: Mapping[str, Any]
    unit: str | None = None

    @cached_property
    def cases(self) -> list[Mapping[str, Floats]]:
        """Each arm's parameters at the given truths."""
        if any(hasattr(each, "ppf") or hasattr(each, "internals") for each in self.given):
            raise InputError("A curve is drawn at fixed truths. For a prior's, use assurance.")
        return (
            [each.values for each in self.design.plan.truths(self.given)[0]] if self.given else []
        )

    @cached_property
    def chances(self) -> Any:
        """The chance of success at each given truth."""
        return self.design.power(*self.cases, **self.effort)

    @cached_property
    def name(self) -> str:
        """The first arm's parameter along which the curves run."""
        plan = self.design.plan
        model, first = plan.models[0], self.cases[0] if self.cases else {}
        names = [name for name, values in first.items() if np.ptp(values)]
        names += [name for name in first if np.any(self.cases[-1].get(name) != first[name])]
        names += [each.quantity for each in plan.criteria if each.quantity in model.names]
        if names or plan.has_rows:
            return str((names or model.names[1:] or model.names)[0])
        return str(model.names[information(model.model).location or 0])

    @property
    def label(self) -> str:
        """What the horizontal axis shows."""
        return f"true value of {self.name}" + f" in the {ARMS[0]}" * (len(self.design.priors) > 1)

    @cached_property
    def curves(self) -> list[Curve]:
        """The chance of success along the first arm's truth, at a few of the second's."""
        if not self.design.is_exact:
            return [self._simulated()]
        if len(self.design.priors) == 1:
            bounds = (
                b
                for e in self.design.success
                for b in (e.above, e.below)
                if e.quantity == self.name
            )
            x = self._span([next((b for b in bounds if b is not None), self._usual(0)[0])], [[]])
            return [Curve("", [x], x, self.design.power(x))]
        seconds = np.unique([*self.cases[1].values()]) if self.cases else self._usual(1)
        seconds = seconds[np.unique(np.linspace(0, len(seconds) - 1, _MOST_CURVES).astype(int))]
        x, name = self._span(seconds, [[each] for each in seconds]), self.design.priors[1].names[0]
        chances = np.asarray(self.design.power(x, seconds[:, None]))
        return [
            Curve(f"{ARMS[1]}: {name} = {each:.4g}", [x, each], x, row)
            for each, row in zip(seconds, chances, strict=True)
        ]

    @cached_property
    def alike(self) -> Floats | None:
        """The chance of success along the curves if both arms have that truth."""
        priors, x = self.design.priors, self.curves[0].x
        has_twins = self.design.is_exact and len(priors) == 2 and priors[0].model == priors[1].model
        return np.asarray(self.design.power(x, x)) if has_twins else None

    def _usual(self, arm: int) -> Floats:
        """Return a few round values that an arm's prior, or else the other's, finds likely."""
        priors = self.design.priors
        for prior in (priors[arm], priors[0]):
            is_informed = prior.internals.construction.holds_belief or prior.n
            levels = [0.1, 0.5, 0.9] if is_informed else [1 / 3, 0.5, 2 / 3]
            if (found := attempt(partial(prior.quantile, levels))[0]) is not None:
                values = found[prior.names[0]]
                is_round = len(_rounded(values)) == len(levels)
                return _rounded(values) if is_round else values
        return floats([priors[arm].model.domains[0].value(0.0)])

    @np.errstate(all="ignore")
    def _span(self, centres: Any, others: Sequence[Any]) -> Floats:
        """Return the first arm's truths over which the chance changes, and any that were given."""
        plan = self.design.plan
        family = plan.priors[0].model
        (domain,) = family.domains
        u = np.nan_to_num(domain.coordinate(floats(centres)), posinf=0, neginf=0)
        precision = information(family).in_coordinates([np.median(u)]).item() * max(
            plan.sizes[0], 1
        )
        reach = np.sinh(np.linspace(-6, 6, 49)) / np.sqrt(precision)
        reach = reach if domain.is_line else np.unique(reach.clip(-5, 5))
        x = domain.value(np.median(u) + reach)
        chances = np.array([self.design.power(x, *each) for each in others])
        from_ends = (np.abs(chances - chances[:, [end]]).max(0) > _FLAT for end in (0, -1))
        (moving,) = np.nonzero(np.logical_and(*from_ends))
        ends = (
            x[[max(moving[0] - 1, 0), min(moving[-1] + 1, len(x) - 1)]]
            if len(moving)
            else x[[len(x) // 4, -len(x) // 4]]
        )
        ends = np.concatenate(
            [ends, domain.value(u), *(self.cases[0].values() if self.cases else ())]
        )
        return np.linspace(ends.min(), ends.max(), _N_POINTS)

    def _simulated(self) -> Curve:
        name, cases, plan = self.name, self.cases, self.design.plan
        if cases and len(np.unique(cases[0][name])) > 2:
            order = cases[0][name].argsort()
            return Curve("", cases, cases[0][name][order], self.chances[order])
        medians = [
            attempt(partial(each.quantile, 0.5))[0] for each in self.design.priors * (not cases)
        ]
        if None in medians or (plan.has_rows and not cases):
            raise InputError(
                "The priors do not say which truths to show. Give " + Keyword("truth") + "."
            )
        base: Any = [{k: v[-1] for k, v in each.items()} for each in cases] or medians
        known = (
            [*cases[0][name]] if cases else [*self.design.priors[0].quantile([0.05, 0.95])[name]]
        )
        known += [b for e in plan.criteria if e.quantity == name for b in (e.above, e.below)]
        known += [each.get(name) for each in base[1:]]
        model = plan.models[0]
        domain = (getattr(model, "domains", None) or model.model.domains)[model.names.index(name)]
        u = domain.coordinate(floats([each for each in known if each is not None]))
        u = u[np.isfinite(u)]
        margin = (
            np.ptp(u) / 4 * bool(cases)
            if np.ptp(u)
            else (abs(u[0]) / 2 if domain.is_line else 0) or 0.7
        )
        x = domain.value(np.linspace(u.min() - margin, u.max() + margin, _N_SIMULATED))
        x = _rounded(x) if len(_rounded(x)) == len(x) else x
        truths = [base[0] | {name: x}, *base[1:]]
        effort = {**self.effort, "replications": self.effort.get("replications") or _REPLICATIONS}
        held = "; ".join(
            ", ".join(f"{k} = {v:.3g}" for k, v in e.items() if np.ndim(v) == 0) for e in truths
        )
        return Curve(
            f"at {held.strip('; ')}" * bool(held), truths, x, self.design.power(*truths, **effort)
        )

    def _power(self, axes: Axes) -> None:
        for curve, tint in zip(self.curves, PALETTE, strict=False):
            y, label = np.asarray(curve.chances), as_text(curve.label, 60) or "chance of success"
            axes.plot(curve.x, y, "-" if self.design.is_exact else "o-", color=tint, label=label)
            if not self.design.is_exact:
                low, high = (y + side * 2 * curve.chances.error for side in (-1, 1))
                style: dict[str, Any] = {"color": tint, "alpha": 0.16, "linewidth": 0}
                axes.fill_between(curve.x, low, high, label="two standard errors", **style)
        x = self.curves[0].x
        if self.alike is not None:
            axes.plot(x, self.alike, "--", color=INK, linewidth=1.2, label="both arms alike")
        if self.cases and len(at := self.cases[0][self.name]) <= _MOST_MARKS:
            axes.plot(at, np.asarray(self.chances), "D", color=INK, label="stated truths")
        Scale.spanning(x).apply(axes, self.label)
        axes.set(ylim=(-0.02, 1.02), ylabel="chance of success", title="Power")
        axes.grid(True)

    def outcome(self, arm: int) -> str:
        """Return the name of what an arm's boundary is stated in."""
        return stated_in(self.design.plan, arm, self.unit)

    @cached_property
    def boundary(self) -> Any:
        """The design's own table; if the second arm's prior is no guide, one near its truths."""
        found, second = attempt(self.design.boundary)[0], self.design.priors[-1]
        if found is not None or len(self.design.priors) == 1:
            return self.design.boundary() if found is None else found
        n, truths = self.design.n[1], floats([each.truths[1] for each in self.curves])
        member = second.model.at(**{second.names[0]: truths})
        low, high = member.mean() + np.outer([-2.5, 2.5], member.std() / np.sqrt(n))
        at = np.linspace(low.min(), high.max(), 21)
        at = np.round(n * at) if member.discrete else at[at > second.model.support.low]
        return self.design.boundary(at[at >= second.model.support.low])

    def _boundary(self, axes: Axes) -> None:
        plan, is_count = self.design.plan, self.design.priors[0].model.discrete
        if len(plan.priors) == 2:
            found, name = (
                {k: self.boundary[k].to_numpy(float) for k in self.boundary},
                self.outcome(1),
            )
            x = found["second"]
        else:  # One size would be one line, so those around it are shown too.
            step, name = ceil(plan.own_step / _N_SIZES), "final size, n"
            sizes = plan.own_step + step * np.arange(-_N_SIZES, _N_SIZES // 2)
            sizes = sizes[sizes > plan.seen[0]]
            with collected():
                every = [plan.at_step(int(n)).study.boundary(None) for n in sizes]
            found = {key: np.concatenate([each[key] for each in every]) for key in every[0]}
            x = np.repeat(sizes, [len(each["above"]) for each in every])
            axes.axvline(plan.own_step, color=INK, linewidth=0.8, label="as planned")
        low, high = found["above"] + is_count / 2, found["at_most"] + is_count / 2
        ends = np.append(low, high)
        scale = Scale.spanning(ends, others=np.clip(ends, -1e80, 1e80))
        low, high = (each.clip(scale.low, scale.high) for each in (low, high))
        style: dict[str, Any] = {"color": colour("prior"), "alpha": 0.35, "label": "success"}
        if (is_count and len(x) <= _MOST_BARS) or len(np.unique(x)) < max(len(x), 3):
            width = 0.9 * np.diff(np.unique(x)).min() if np.ptp(x) else 0.9
            axes.bar(x, high - low, width, low, **style)
            x = np.append(x - width / 2, x + width / 2)
        else:
            axes.fill_between(x, low, high, step="mid" if is_count else None, linewidth=0, **style)
        Scale.spanning(x).apply(
            axes, name, is_whole=len(plan.priors) == 1 or plan.priors[1].model.discrete
        )
        scale.apply(axes, self.outcome(0), "y", is_count)
        axes.set_title("Decision boundary")
        axes.grid(True)

    def panels(self) -> list[Panel]:
        """Return the plot of the power, and of the boundary if there is one."""
        return [Panel(self._power, TALL), *[Panel(self._boundary, TALL)] * self.design.is_exact]
