"""A lifetime whose hazard is constant between cuts (Friedman 1982, Annals of Statistics 10)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations_with_replacement, pairwise
from math import ceil, inf
from typing import Any, Self

import numpy as np
import sympy as sp
from scipy.special import gammainc

from lossprior.catalogue.declaration import Declaration
from lossprior.catalogue.partitions.base import MOST_PARTS, Cell, Partition, picked, total_below
from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats, floats
from lossprior.symbolic.functions import special_function
from lossprior.symbolic.parse import number

_LEAST_EVENTS = 10  # In a chosen interval, whose log rate then has an sd of about a third.
_MOST_CHOSEN = 10  # Intervals. More would change a hazard ratio by next to nothing.


def _split(arguments: Sequence[Any]) -> Any:
    """Return each interval's start, end and rate, from the cuts followed by the rates."""
    cuts, rates = arguments[: len(arguments) // 2], arguments[len(arguments) // 2 :]
    return zip((0.0, *cuts), (*cuts, inf), rates, strict=True)


def _quantile(hazard: Any, *arguments: Any) -> Any:
    total = 0.0
    for start, end, rate in _split(arguments):
        total = total + np.clip(hazard / rate, 0, end - start)
        hazard = hazard - rate * (end - start)
    return total


def _moment(order: int, limit: Any, *arguments: Any) -> Any:
    """Return the first or second moment of the lesser of a life and `limit`."""
    total, before = 0.0, 0.0
    for start, end, rate in _split(arguments):
        hazard = rate * np.clip(limit - start, 0, end - start)
        time = -np.expm1(-hazard) / rate
        own = time if order == 1 else 2 * (start * time + gammainc(2, hazard) / rate / rate)
        total, before = total + np.exp(-before) * own, before + hazard
    return total


def _no_slope(self: Any, argindex: int = 1) -> sp.Expr:
    return sp.S.Zero


special_function("piecewise_quantile", _quantile)
special_function("piecewise_mean", partial(_moment, 1, inf))
special_function("piecewise_square", partial(_moment, 2, inf))
special_function(
    "is_beyond",
    lambda x, a: (x > a) * 1.0,
    lambda x, a: sp.Piecewise((1, x > a), (0, True)),
    fdiff=_no_slope,
)
special_function(
    "time_within",
    lambda x, a, b: np.clip(x, a, b) - a,
    lambda x, a, b: sp.Piecewise((0, x <= a), (x - a, x <= b), (b - a, True)),
)
_interval_of = special_function(
    "interval_of", lambda x, *cuts: np.searchsorted(cuts, x), fdiff=_no_slope
)


@dataclass(frozen=True)
class Intervals(Partition):
    """Interval k runs from above cut k - 1 up to cut k. If it `is_chosen`, the events place them.

    The information is a Poisson process's, given the time at risk, so it holds under any censoring.
    In a regression the own coordinates are the logs of the later rates over the first.
    """

    cuts: tuple[float, ...] = ()
    is_chosen: bool = False
    link: str = "log"
    baseline, links, labels = "log_rate", ("log",), None

    @classmethod
    def read(cls, cuts: Any) -> Self:
        """Return the intervals between a user's cuts; with None, those that the events choose."""
        if cuts is None:
            return cls(is_chosen=True)
        try:
            values = np.atleast_1d(floats(cuts))
        except (TypeError, ValueError):
            values = np.full(1, np.nan)
        if values.ndim == 1:  # The outer ends may be listed too.
            values = values[int(values[:1].tolist() == [0]) :]
            values = values[: len(values) - (values[-1:].tolist() == [inf])]
        if values.ndim > 1 or not (np.diff(values, prepend=0, append=inf) > 0).all():
            raise InputError(
                "cuts are the rising times above 0 at which the hazard changes, such as "
                f"[6, 12, 24], but got {cuts!r:.80}."
            )
        if len(values) >= MOST_PARTS:
            raise InputError(f"There may be {MOST_PARTS - 1} cuts, not {len(values):,}. Use fewer.")
        return cls(tuple(values.tolist()))

    def over(self, records: Any) -> Self:
        """Return intervals with about equal shares of some rows' events, unless cuts were given."""
        if not self.is_chosen:
            return self
        times, weights = (each[records.high < inf] for each in (records.high, records.weights))
        total, order = float(weights.sum()), times.argsort()
        count = min(int(total / _LEAST_EVENTS + 1e-9), ceil(total ** (1 / 3) - 1e-9), _MOST_CHOSEN)
        wanted = total * (np.arange(1, count) / max(count, 1) - 1e-12)
        cuts = np.unique(times[order][weights[order].cumsum().searchsorted(wanted)])
        return replace(self, cuts=tuple(cuts[(cuts > 0) & (cuts < times.max(initial=0))].tolist()))

    @property
    def ends(self) -> list[tuple[float, float]]:
        """Each interval's two ends."""
        return list(pairwise((0.0, *self.cuts, inf)))

    def declaration(self) -> Declaration:
        rates = [f"rate_{k}" for k in range(len(self.ends))]
        every = ", ".join([*map(repr, self.cuts), *rates])
        beyond = ["1", *(f"is_beyond(x, {each!r})" for each in self.cuts), "0"]
        hazard = " + ".join(
            f"{rate}*time_within(x, {start!r}, {end!r})"
            for rate, (start, end) in zip(rates, self.ends, strict=True)
        )
        logs = " + ".join(
            f"({first} - {second})*log({rate})"
            for rate, (first, second) in zip(rates, pairwise(beyond), strict=True)
        )
        pairs = combinations_with_replacement(rates, 2)
        return Declaration(
            "piecewise_exponential",
            f"({logs}) - ({hazard})",
            dict.fromkeys(rates, (0.0, inf)),
            (0.0, inf),
            sf=f"exp(-({hazard}))",
            quantile=f"piecewise_quantile(-log_q, {every})",
            mean=f"piecewise_mean({every})",
            variance=f"piecewise_square({every}) - piecewise_mean({every})**2",
            information=tuple(f"1/{a}" if a == b else "0" for a, b in pairs),
            partition=self,
        )

    def restricted_mean(self, limit: Floats, rates: Sequence[Any]) -> Floats:
        """Return the mean of the lesser of a life and `limit`."""
        return floats(_moment(1, limit, *self.cuts, *rates))

    def log_terms(self, x: sp.Symbol, eta: sp.Symbol, v: Sequence[sp.Symbol]) -> list[sp.Expr]:
        """Return a regression's log hazard and log survival, at the cost of one interval."""
        if not self.cuts:
            return [eta, -sp.exp(eta) * x]
        cuts, ratios = list(map(number, self.cuts)), [sp.S.One, *map(sp.exp, v)]
        place, widths = _interval_of(x, *cuts), (b - a for a, b in pairwise([0, *cuts]))
        before = total_below(place, *map(sp.Mul, widths, ratios))
        within = picked(place, *ratios) * (x - picked(place, 0, *cuts))
        return [eta + picked(place, 0, *v), -sp.exp(eta) * (before + within)]

    def at_risk(self, records: Any) -> Floats:
        """Return each record's weighted time in each interval, on a first axis.

        One that failed between two bounds is taken to have lasted to their middle.
        """
        entry = records.window_or_line()[0].clip(0)
        low = np.maximum(records.low, entry)
        end = np.where(records.high < inf, (low + records.high) / 2, low)
        return (
            np.array([end.clip(*each) - entry.clip(*each) for each in self.ends]) * records.weights
        )

    def holding(self, x: Floats) -> Floats:
        """Return 1 for the interval that holds x and 0 for the others, on a first axis."""
        return floats(np.equal.outer(range(len(self.ends)), np.searchsorted(self.cuts, x)))

    def cells(self, variables: Sequence[Any], worth: Any) -> list[Cell]:
        """Each interval's log rate has the events that are expected in it as a weight."""
        rate, steps = np.exp(variables[0]), enumerate([0.0, *variables[1:]])
        return [({0: 1, k: 1}, rate * (np.exp(step) * worth[k])) for k, step in steps]

    def start(self, y: Floats, weights: Floats, worth: Floats) -> tuple[float, Floats]:
        logs = np.log((self.holding(y) @ weights + 0.5) / worth)
        logs = np.nan_to_num(np.where(worth > 0, logs, logs.min()), posinf=0)
        return logs[0], logs[1:] - logs[0]

    def describe(self) -> str:
        listed = ", ".join(f"{each:.6g}" for each in self.cuts)
        return (
            f"cuts at {listed}" if listed else "no cuts"
        ) + ", as the events choose" * self.is_chosen
