"""The top of a report: the quantities, beside what they would be with less belief or more."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from lossprior.inference.solution import Grouped
from lossprior.numerics.arrays import Floats
from lossprior.report import markup
from lossprior.report.canvas import INK, Panel, Scale, as_text, colour
from lossprior.report.digits import figure
from lossprior.report.display import percent, share_in_words
from lossprior.report.forest_plots import slopes
from lossprior.report.markup import Section, notes, table, tag, text
from lossprior.report.quantities import Quantity, parameter, read_quantity, without_belief
from lossprior.report.subject import Subject, attempt

_MULTIPLES = (0, 0.2, 0.5, 1, 2, 4, 10)
_FEW_MULTIPLES = (0, 1, 4)  # Where each fit is slow.
_DRAWN = "Numbers other than the answer's own are from draws, as good as 4,000 independent ones."
_MOST_PARAMETERS, _MOST_PLOTS, _MOST_GROUPINGS = 12, 3, 3


def interval_cells(values: Floats) -> list[str]:
    """Return a median and its interval, from the three in rising order."""
    is_whole = bool((np.abs(values) < 1e15).all() and not (values % 1).any())
    spread = values[2] - values[0]
    low, middle, high = (f"{e:.0f}" if is_whole else figure(e, spread) for e in values)
    return [middle, f"{low} to {high}"]


def worth(one: Any, size: Any) -> list[str]:
    """Return what a prior for one number is worth, and its mixture for a protocol."""
    mixture, reason = attempt(one.as_mixture)
    words = f"It is worth {size:.3g} {size.unit}: its effective sample size. " if size > 0 else ""
    if mixture is None:
        return [text(words), notes([reason])]
    rows = [[str(k), *(f"{e:.12g}" for e in row)] for k, row in enumerate(mixture.to_numpy(), 1)]
    return [
        text(words, "To write in a protocol, it is nearly this mixture."),
        table(["component", *mixture.columns], rows),
        notes(mixture.attrs["notes"]),
    ]


@dataclass(frozen=True, eq=False)
class Answer:
    """`asked` are the user's quantities. With none, the answer is the parameters."""

    subject: Subject
    asked: Sequence[Quantity]
    _refits: dict[float | None, tuple[Any, Any, str]] = field(default_factory=dict)

    @cached_property
    def new_groups(self) -> dict[str, Quantity]:
        """The level of a new group, for a hierarchy's first few groupings."""
        prior, found = self.subject.prior, {}
        is_grouped = isinstance(prior.internals.engine, Grouped) and not self.subject.last.reason
        for each in prior.internals.construction.groupings[:_MOST_GROUPINGS] if is_grouped else ():
            if (group := attempt(partial(prior.new_group, each.name))[0]) is not None:
                level = self.subject.core.response.modelled
                found[each.name] = read_quantity(prior, f"{level} of a new {each.name}", group)
        return found

    @cached_property
    def quantities(self) -> Sequence[Quantity]:
        """What the answer shows."""
        prior, subject = self.subject.prior, self.subject
        if self.asked or subject.last.reason:
            return self.asked
        names = prior.names if len(prior.names) <= _MOST_PARAMETERS else subject.names
        sloped, ratio = slopes(subject)
        own = [parameter(prior, name, ratio * (name in sloped)) for name in names]
        groups = list(self.new_groups.values())
        return [*own, *groups] if sloped else [*groups, *own]

    @cached_property
    def _own(self) -> list[Floats]:
        return [each.quantiles(self.subject.levels) for each in self.quantities]

    @cached_property
    def labels(self) -> list[str]:
        """The name of each entry of each quantity."""
        pairs = zip(self.quantities, self._own, strict=True)
        return [n for each, own in pairs for n in each.labels(len(own), self.subject.view.unit)]

    def refit(self, c: float | None) -> tuple[Any, Any, str]:
        """Return the prior at another c, or with no belief, and its quantiles; or why not."""
        prior = self.subject.prior
        whole = prior.internals.construction
        if c == whole.informative.prior_sample_size and whole.c_distribution is None:
            return prior, np.vstack(self._own), ""
        if c == 0 and not whole.with_prior_sample_size(0).holds_belief:
            c = None

        def fit() -> tuple[Any, Floats]:
            changed = without_belief(whole) if c is None else whole.with_prior_sample_size(c)
            other = type(prior)(changed, prior.internals.settings)
            other = other.holding(other.internals.aside)
            _ = other.internals.solution
            rows = [
                attempt(partial(each.quantiles, self.subject.levels, other))[0]
                for each in self.quantities
            ]
            pairs = zip(rows, self._own, strict=True)
            return other, np.vstack([np.nan * own if new is None else new for new, own in pairs])

        if c not in self._refits:
            found, reason = attempt(fit)
            self._refits[c] = (*found, reason) if found else (None, None, reason)
        return self._refits[c]

    def _drawn_note(self, others: Sequence[Any]) -> str:
        """Return a line if any of some side fits was sampled, though the main one was not."""
        main = self.subject.prior
        is_drawn = any("ess" in each.diagnostics for each in others if each is not None)
        is_drawn |= any(each.is_drawn(main) for each in self.asked)
        return _DRAWN * (is_drawn and "ess" not in main.diagnostics)

    def _shares(self) -> list[str]:
        found = []
        for each, own in zip(self.quantities, self._own, strict=True):
            shares = attempt(partial(each.shares, self.subject.last))[0]
            found += ["-"] * len(own) if shares is None else list(map(percent, shares))
        return found

    def section(self, verdicts: Sequence[str]) -> Section:
        """Return the table that a reader sees first, and any warnings from the checks."""
        subject, prior = self.subject, self.subject.prior
        heading = "The answer" if prior.n else "Before any data"
        own, reason = attempt(lambda: np.vstack(self._own)) if self.quantities else (None, "")
        if own is None:
            return Section("answer", "", heading, [text(reason or subject.last.reason)])
        headings = ["", "median", f"{subject.percent} credible interval"]
        rows = [[name, *interval_cells(each)] for name, each in zip(self.labels, own, strict=True)]
        lines = ["There is no belief in this answer."] * bool(prior.n)
        if prior.n and prior.internals.construction.holds_belief:
            other, alone, why = self.refit(None)
            headings += ["prior's share", *["with no belief"] * (not why)]
            for k, (row, share) in enumerate(zip(rows, self._shares(), strict=True)):
                row.append(share)
                if not why:
                    middle, ends = interval_cells(alone[k])
                    row.append("-" if np.isnan(alone[k, 1]) else f"{middle} ({ends})")
            lines = [
                "The prior's share is the part of the information that came from what was stated, "
                "and not from the data. "
                + (f"It is {share_in_words(prior.prior_share)}." if self.asked else ""),
                f"With no belief there is no answer. {why}" * bool(why),
                self._drawn_note([other]),
            ]
        if not self.asked and len(prior.names) > _MOST_PARAMETERS:
            lines.append(f"These are a few of the {len(prior.names):,} parameters.")
        parts = [table(headings, rows, look="answer"), notes(lines), *verdicts]
        return Section("answer", "", heading, parts)

    def borrowing(self) -> list[Section]:
        """Return a new group's distribution as the prior of the next study."""
        groupings = list(getattr(self.subject.prior.internals.construction, "groupings", ()))
        if len(groupings) != 1 or len(groupings[0].effects) != 1 or not self.new_groups:
            return []
        ((name, quantity),) = self.new_groups.items()
        group: Any = quantity.found
        middle, ends = interval_cells(quantity.quantiles(self.subject.levels)[0])
        words = (
            f"The {quantity.name}{group.where} has the median {middle}, and a "
            f"{self.subject.percent} interval from {ends}. That can be the prior of the next "
            "one, as a meta-analytic-predictive prior."
        )
        parts = [text(words), *worth(group, group.c)]
        return [Section("new-group", f"A new {name}", f"The prior for a new {name}", parts)]

    def slider(self) -> list[str]:
        """Return the answer from no belief up to many times the stated c; nothing without a c."""
        prior, last = self.subject.prior, self.subject.last
        whole = prior.internals.construction
        if not (stated := whole.informative.prior_sample_size) or last.reason:
            return []
        is_exact = prior.diagnostics["method"] in ("exact", "closed form")
        is_hard = len(prior.names) > 2 or bool(getattr(prior.model, "conditions", ()))
        multiples = _FEW_MULTIPLES if is_hard and not is_exact else _MULTIPLES
        sizes = [each * stated for each in multiples if each or prior.n]
        fits, start = list(map(self.refit, sizes)), sizes.index(stated)
        marks = [f"{c:.3g}" if c < 1000 else f"{c:,.0f}" for c in sizes]
        found = np.array(
            [np.full((len(self.labels), 3), np.nan) if why else q for _, q, why in fits]
        )
        stops = []
        for k, (other, _, why) in enumerate(fits):
            words = ", as stated" * (k == start and whole.c_distribution is None)
            if prior.n and not why and other.internals.construction.holds_belief:
                words += f": the prior gives {share_in_words(other.prior_share)}"
            rows = [[n, *interval_cells(e)] for n, e in zip(self.labels, found[k], strict=True)]
            shown = text(why) or table(["", "median", f"{self.subject.percent} interval"], rows)
            chosen = text(tag("strong", f"c = {marks[k]}", look="chosen"), f"{words}.")
            stops.append(tag("div", chosen, shown, data_stop=k))
        moved = np.flatnonzero(np.isfinite(found[:, :, 1]).sum(0) > 1)[:_MOST_PLOTS]
        panels = [Panel(partial(self._against_c, marks, found[:, j], j), 2.6) for j in moved]
        control = (
            '<input id="c" type="range" min="0" max="{}" value="{}" autocomplete="off" disabled>'
        )
        return [
            text("The belief is worth c observations. Each value of c here is a full fit."),
            markup.svg(panels, "slider", "The answer at each value of c"),
            Markup('<style>[data-stop]:not([data-stop="{}"]) {{ display: none }}</style>').format(
                start
            ),
            tag(
                "div",
                tag("label", "Give the belief less weight or more:", **{"for": "c"}),
                Markup(control).format(len(sizes) - 1, start),
                tag("div", *(tag("span", each) for each in marks), aria_hidden="true"),
                look="slider",
            ),
            *stops,
            notes([self._drawn_note([each[0] for each in fits])]),
        ]

    def _against_c(self, marks: Sequence[str], found: Floats, j: int, axes: Axes) -> None:
        places, tint = np.arange(len(marks)), colour(self.subject.last.label)
        label = f"median and {self.subject.percent} interval"
        axes.vlines(places, found[:, 0], found[:, 2], color=INK, linewidth=1)
        axes.plot(places, found[:, 1], "o-", color=INK, linewidth=0.8, markersize=4, label=label)
        for k in places:  # The page shows one of these at a time.
            style: dict[str, Any] = {"marker": "o", "markevery": [1], "markersize": 8}
            axes.plot([k] * 3, found[k], color=tint, linewidth=3, gid=f"stop-{k}-{j}", **style)
        is_log = np.nanmin(found) > 0 and np.nanmax(found) > 30 * np.nanmin(found)
        Scale.spanning(found.ravel(), is_log).apply(axes, "", "y")
        axes.set_xticks(places, marks)
        axes.set(xlim=(-0.5, len(marks) - 0.5), xlabel="c", title=as_text(self.labels[j]))
