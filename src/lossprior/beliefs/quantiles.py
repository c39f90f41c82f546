"""A belief stated as quantiles, which a smooth distribution meets exactly."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise
from math import inf, isfinite

import numpy as np
from scipy.special import expit, ndtri

from lossprior.beliefs.base import Belief, Delegating, Integrand
from lossprior.beliefs.continuous import Continuous
from lossprior.beliefs.counts import Rounded, listed_if_few
from lossprior.beliefs.one_quantile import OneQuantile
from lossprior.beliefs.records import Records
from lossprior.beliefs.stated import MOST_STATED, Range, flag, number, read_range, settled
from lossprior.errors import InputError
from lossprior.messages import Call, StatedQuantiles
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.drawn import ScoreSpline
from lossprior.numerics.distributions.support import Support
from lossprior.numerics.interpolation.monotone import RisingCurve
from lossprior.numerics.tails.divergence import Tail
from lossprior.symbolic.domains import Domain


class ScoreCurve(ScoreSpline, Continuous):
    """A rising curve from the normal score to x, or to its log or logit if x has bounds."""

    def __init__(self, scores: Floats, values: Floats, low: float, high: float) -> None:
        self.domain, self._values = Domain(low, high), values
        self.curve = RisingCurve(scores, self.domain.coordinate(values))

    def support(self) -> tuple[float, float]:
        return self.domain.low, self.domain.high

    @property
    def knots(self) -> tuple[float, ...]:
        return tuple(self.curve.x.tolist())

    def _at_scores(self, scores: Floats) -> Floats:
        (low, high), y = self.support(), self.curve(scores)
        if not isfinite(high - low):
            return self.domain.value(y)
        from_end = (high - low) * expit(-np.abs(y))  # So that both ends keep their digits.
        return np.where(y < 0, low + from_end, high - from_end)

    def _point(self, q: Floats, upper: bool) -> Floats:
        """A stated value comes back to the last digit."""
        scores, knots = -ndtri(q) if upper else ndtri(q), self.curve.x
        nearest = knots[:-1].searchsorted(scores)
        return np.where(knots[nearest] == scores, self._values[nearest], self._at_scores(scores))


class _Middle(ScoreCurve):
    """The same curve, with nodes only between its outermost knots."""

    @property
    def _score_range(self) -> tuple[float, float]:
        return self.knots[0], self.knots[-1]


@dataclass(frozen=True, eq=False, repr=False)
class Quantiles(Delegating):
    """Rising `levels` and their `values`, within `limits`; without those, on the whole line.

    With `open_tails`, a model sees the mass beyond the outermost values only as censored there.
    """

    levels: tuple[float, ...]
    values: tuple[float, ...]
    limits: Support | None = None
    open_tails: bool = False
    complete: bool = True

    def __post_init__(self) -> None:
        limits = self.limits
        if len(self.levels) == 1 and not self.complete:
            raise InputError("One quantile has no shape of its own. Leave complete=False out.")
        pairs = list(zip(self.levels, self.values, strict=True))
        ties_allowed = limits is None or limits.discrete  # It may yet go to a count family.
        for (level, value), (next_level, next_value) in pairwise(pairs):
            if next_value < value or (next_value == value and not ties_allowed):
                raise InputError(
                    f"Quantiles must rise, but the {level:g} quantile is {value:.15g} and the "
                    f"{next_level:g} quantile is {next_value:.15g}. Correct one of them."
                )
        if limits is None:
            return
        for level, value in pairs:
            if limits.discrete:
                inside = limits.low <= value <= limits.high and value % 1 == 0
            else:
                inside = limits.low < value < limits.high
            if not inside:
                raise InputError(
                    f"The belief's {level:g} quantile is {value:.15g}, which is outside the "
                    f"support, {limits}. Give a value inside it, or choose another family."
                )

    def on(self, support: Support, open_tails: bool = False) -> Belief:
        limits = settled(self.limits, support)
        if (limits, open_tails) == (self.limits, self.open_tails):
            return self
        return replace(self, limits=limits, open_tails=open_tails)

    @property
    def has_shape(self) -> bool:
        return len(self.levels) > 1

    def cells(self) -> Records:
        limits = self.limits or Support()
        values, levels = np.array(self.values), np.array(self.levels)
        if limits.discrete:  # Each count keeps its last level; the greatest bounds the one below.
            is_last = np.append(np.diff(values) > 0, True) & (values < limits.high)
            if not is_last.any():
                values, is_last = values - 1, np.arange(len(values)) == 0
            values, levels = values[is_last], levels[is_last]
        edges = np.concatenate([[limits.low - limits.discrete], values, [limits.high]])
        return Records(edges[:-1], edges[1:], np.diff(levels, prepend=0, append=1))

    def check_within(self, support: Support) -> None:
        if self.limits != support:
            super().check_within(support)

    def _curve(self, kind: type[ScoreCurve], values: Floats, low: float, high: float) -> ScoreCurve:
        try:
            with np.errstate(divide="raise", invalid="raise"):
                return kind(ndtri(np.array(self.levels)), values, low, high)
        except FloatingPointError:
            raise InputError(
                f"Two of the quantiles {self.describe()} are too close to tell apart. Leave one "
                "out, or measure from a nearer origin."
            ) from None

    @cached_property
    def inner(self) -> Belief:
        if self.limits is None:
            return self.on(Support())
        low, high = self.limits.low, self.limits.high
        if len(self.levels) == 1:
            return OneQuantile(self.levels[0], self.values[0], self.limits)
        if not self.limits.discrete:
            return self._curve(ScoreCurve, np.array(self.values), low, high)
        # Quantiles that share a count are spread over the unit that rounds to it.
        runs = [(value, len(list(run))) for value, run in groupby(self.values)]
        spread = [value - 0.5 + (i + 0.5) / size for value, size in runs for i in range(size)]
        latent = self._curve(ScoreCurve, np.array(spread), low - 0.5, high + 0.5)
        return listed_if_few(Rounded(latent))

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        """Whether all the mass is on separate values."""
        return self.limits is not None and self.limits.discrete

    @cached_property
    def _seen(self) -> Belief:
        """What a model integrates over, apart from censored tails."""
        if not self._is_open:
            return self.inner
        return self._curve(_Middle, np.array(self.values), *self.support())

    @property
    def _is_open(self) -> bool:
        return self.open_tails and not self.discrete

    def atoms(self) -> Records:
        if not self._is_open:
            return self.inner.atoms()
        return Records(
            np.array([-inf, self.values[-1]]),
            np.array([self.values[0], inf]),
            np.array([self.levels[0], 1 - self.levels[-1]]),
        )

    def nodes(
        self, integrand: Integrand | None = None, tolerance: float = 1e-9
    ) -> tuple[Floats, Floats]:
        return self._seen.nodes(integrand, tolerance)

    def tails(self) -> tuple[Tail, ...]:
        return () if self._is_open else self.inner.tails()

    def span(self) -> tuple[float, float]:
        return (self.values[0], self.values[-1]) if self._is_open else self.inner.span()

    def describe(self) -> str:
        pairs = zip(self.levels, self.values, strict=True)
        return ", ".join(f"{100 * level:.10g}%={value:.12g}" for level, value in pairs)


def from_quantiles(
    q: Mapping[float, float],
    support: Range = None,
    *,
    discrete: bool = False,
    complete: bool = True,
) -> Belief:
    """Return a belief that has exactly the given quantiles.

    The family that it is used with fills in the rest. With no family it has a shape of its own:
    the normal score is joined to x by a rising curve, straight beyond the outermost quantiles.
    x is first taken to its log if it has one bound, and to its logit if it has two. So two
    quantiles give a normal, a lognormal or a logit-normal.

    Parameters
    ----------
    q : mapping
        Probabilities, each with the value that has that much mass below it.
    support : (low, high), optional
        Left out, it is that of the family that the belief is used with; until then, the line.
    discrete : bool
        Whether the belief is on the integers, by default from 0 up. A count family implies it.
    complete : bool
        False declares that shape to be the whole belief, whatever the family.

    Examples
    --------
    >>> life = from_quantiles({0.05: 20, 0.5: 70, 0.95: 160}, support=(0, np.inf))
    >>> life.ppf(0.95), round(life.sf(100), 3)
    (160.0, 0.253)
    """
    return stated_quantiles(q, read_range(support, discrete), complete=flag(complete, "complete"))


def stated_quantiles(
    q: Mapping[float, float], limits: Support | None, complete: bool = True
) -> Quantiles:
    """Return the belief for a user's mapping, after checking its probabilities."""
    if not hasattr(q, "items") or not 1 <= len(q) <= MOST_STATED:
        raise InputError(
            f"Give from 1 to {MOST_STATED:,} quantiles, as in "
            + StatedQuantiles()
            + f", but got {q!r:.200}."
        )
    pairs = sorted(
        (number(level, "A quantile's probability"), number(value, f"The {level} quantile"))
        for level, value in q.items()
    )
    levels, values = zip(*pairs, strict=True)
    if levels[0] > 0 and 1 < levels[-1] < 100:
        fractions = ", ".join(f"{level / 100:g}" for level in levels)
        raise InputError(
            f"Quantiles are keyed by probabilities between 0 and 1, but got {levels[-1]:g}. If "
            f"these are percentages, write {fractions}."
        )
    if not (levels[0] >= 1e-290 and levels[-1] < 1):
        raise InputError(
            "Quantiles are keyed by probabilities strictly between 0 and 1, but got "
            f"{levels[-1] if levels[-1] >= 1 else levels[0]:g}. State a least or greatest value "
            "with " + Call("lp.from_quantiles", "..., support=(low, high)") + "."
        )
    return Quantiles(levels, values, limits, complete=complete)
