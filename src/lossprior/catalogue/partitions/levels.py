"""An outcome that is one of several levels: in order by a cumulative link, or in no order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate, combinations
from math import inf
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from scipy import special

from lossprior.catalogue.declaration import Declaration
from lossprior.catalogue.partitions.base import Cell, Partition, stack
from lossprior.numerics.arrays import Floats
from lossprior.numerics.links import to_link
from lossprior.symbolic import stable
from lossprior.symbolic.functions import Special, special_function

_FAR = 1e50  # Stands for the outer cuts, so that no derivative is infinity times zero.
_SMALL = 1e-5  # A difference of chances below this has lost too many digits.
_NARROW = 1e-6  # Between cuts so close, a trapezium keeps more digits than a difference does.
_TINY = 1e-300


class _Latent(NamedTuple):
    """The distribution whose quantile function is a link. `score` is the log-density's slope.

    `at` gives the cdf, the survival and the density together.
    """

    at: Callable[[Any], tuple[Any, Any, Any]]
    cdf: Callable[[Any], Any]
    log_cdf: Callable[[Any], Any]
    log_sf: Callable[[Any], Any]
    log_density: Callable[[Any], Any]
    score: Callable[[Any], Any]


def _exp(z: Any) -> Any:
    """Return exp(z) short of overflow and underflow, where it is many times slower."""
    return np.exp(np.minimum(np.maximum(z, -700), 700))


def _logistic(z: Any) -> tuple[Any, Any, Any]:
    odds = _exp(z)
    above = 1 / (1 + odds)
    below = odds * above
    return below, above, below * above


def _normal(z: Any) -> tuple[Any, Any, Any]:
    tail = special.ndtr(-np.abs(z))
    below, above = np.where(z < 0, tail, 1 - tail), np.where(z < 0, 1 - tail, tail)
    return below, above, _exp(-z * z / 2) / np.sqrt(2 * np.pi)


def _extreme(z: Any) -> tuple[Any, Any, Any]:
    hazard = np.minimum(_exp(z), 690)
    above = np.exp(-hazard)
    return -np.expm1(-hazard), above, hazard * above


_LATENTS = {
    "logit": _Latent(
        _logistic,
        lambda z: 1 / (1 + _exp(-z)),
        lambda z: -stable.softplus(-z),
        lambda z: -stable.softplus(z),
        lambda z: -np.abs(z) - 2 * np.log1p(_exp(-np.abs(z))),
        lambda z: -np.tanh(z / 2),
    ),
    "probit": _Latent(
        _normal,
        special.ndtr,
        special.log_ndtr,
        lambda z: special.log_ndtr(-z),
        lambda z: -(z * z + np.log(2 * np.pi)) / 2,
        lambda z: -z,
    ),
    "cloglog": _Latent(
        _extreme,
        lambda z: -np.expm1(-_exp(z)),
        stable.log1mexp_exp,
        lambda z: -np.exp(z),
        lambda z: z - np.exp(z),
        lambda z: 1 - np.exp(np.minimum(z, 100)),
    ),
}


def _log_between(latent: _Latent, low: Any, high: Any) -> Any:
    def by_tails(low: Floats, high: Floats) -> Floats:
        upper = latent.log_sf(low), latent.log_sf(high)
        whole, part = np.where(low > 0, upper, (latent.log_cdf(high), latent.log_cdf(low)))
        return np.where(whole > -inf, whole + stable.log1mexp(part - whole), -inf)

    chances = latent.cdf(high) - latent.cdf(low)
    return stable.mended(np.log(chances), by_tails, chances < _SMALL, low, high)


def _declare(link: str, latent: _Latent) -> None:
    score = special_function(f"{link}_score", latent.score)
    log_density = special_function(
        f"log_{link}_density", latent.log_density, fdiff=lambda self, argindex=1: score(*self.args)
    )

    def slope(self: Special, argindex: int = 1) -> sp.Expr:
        return (-1) ** argindex * sp.exp(log_density(self.args[argindex - 1]) - self)

    special_function(f"log_{link}_between", partial(_log_between, latent), fdiff=slope)


def _log_total(*logits: Any) -> Any:
    """Return log(1 + Σ exp(logit))."""
    top = reduce(np.maximum, logits, 0.0)
    return top + np.log(sum(np.exp(each - top) for each in (0.0, *logits)))


for _each in _LATENTS.items():
    _declare(*_each)
special_function(
    "log_total", _log_total, fdiff=lambda self, argindex=1: sp.exp(self.args[argindex - 1] - self)
)


@dataclass(frozen=True)
class Levels(Partition):
    """Until its `labels` are known, it stands as if there were two."""

    labels: tuple[Any, ...] = ()
    link: str = "logit"

    @property
    def last(self) -> int:
        """The position of the last level."""
        return max(len(self.labels), 2) - 1

    def _declared(self, name: str, log_density: str, parameters: Any, **rest: Any) -> Declaration:
        support = 0.0, float(self.last)
        return Declaration(name, log_density, parameters, support, True, partition=self, **rest)


@dataclass(frozen=True)
class Ordered(Levels):
    """P(y <= level k) = F((cut[k] - η) / scale), as in McCullagh (1980), JRSS B 42.

    The family's `loc` is η - cut[0], and each gap is a cut's distance from the one before.
    """

    has_scale: bool = False
    baseline, sign, links = "cut", -1, tuple(_LATENTS)

    def declaration(self) -> Declaration:
        gaps = [f"gap_{k}" for k in range(1, self.last)]

        def between(low: str, high: str) -> str:
            ends = (f"({each} - loc){'/scale' * self.has_scale}" for each in (low, high))
            return f"log_{self.link}_between({', '.join(ends)})"

        low, high = (f"total_below({', '.join([x, *gaps])})" for x in ("x - 1", "x"))
        return self._declared(
            "ordinal",
            between(f"{low} - {_FAR}*is_level(x, 0)", f"{high} + {_FAR}*is_level(x, {self.last})"),
            {"loc": (-inf, inf)} | dict.fromkeys(["scale"] * self.has_scale + gaps, (0.0, inf)),
            cdf=f"exp({between(f'-{_FAR}', high)})",
            sf=f"exp({between(high, f'{_FAR}')})",
        )

    def steps(self, v: Sequence[Any]) -> list[Any]:
        return list(accumulate(map(np.exp, v)))

    def from_steps(self, steps: Sequence[Any]) -> list[Any]:
        return list(np.log(np.diff(stack([0.0, *steps]), axis=0)))

    def cells(self, variables: Sequence[Any], worth: Any) -> list[Cell]:
        """Split Σ dp dp / p, where p = F(a[k]) - F(a[k - 1]), by each a and each gap between two.

        A gap's weight is f f / p. What is left to an a is positive, since f is log-concave.
        """
        latent, first = _LATENTS[self.link], 1 + self.has_scale
        shrinking = np.exp(-variables[1]) if self.has_scale else 1.0
        steps = (0.0, *self.steps(variables[first:]))
        moves = stack([each - variables[0] for each in steps])
        below, above, f = latent.at(moves * shrinking if self.has_scale else moves)
        inner = np.where(moves[:-1] > 0, above[:-1] - above[1:], below[1:] - below[:-1])
        for k, log_gap in enumerate(variables[first:]):
            if (is_narrow := (width := np.exp(log_gap) * shrinking) < _NARROW).any():
                inner[k] = np.where(is_narrow, (f[k] + f[k + 1]) / 2 * width, inner[k])
        ratios = f[:-1] / np.maximum(inner, _TINY), f[1:] / np.maximum(inner, _TINY)
        outer = f[:1] / np.maximum(below[:1], _TINY), -f[-1:] / np.maximum(above[-1:], _TINY)
        scores = np.concatenate([outer[0], ratios[1] - ratios[0], outer[1]])
        loads = f * (worth[0] * shrinking * shrinking)
        own, gaps = loads * np.maximum(scores[:-1] - scores[1:], 0), loads[1:] * ratios[0]
        places = [{}, *({place: 1} for place in range(first, len(variables)))]
        found: list[Cell] = []
        for k, place in enumerate(places):
            found.append(({0: -1} | place | ({1: -moves[k]} if self.has_scale else {}), own[k]))
            if k:
                gap: dict[int, Any] = place | dict.fromkeys(places[k - 1], -1)
                gap |= {1: steps[k - 1] - steps[k]} if self.has_scale else {}
                found.append((gap, gaps[k - 1]))
        return found

    def start(self, y: Floats, weights: Floats, worth: Floats) -> tuple[float, Floats]:
        totals = (np.bincount(y.astype(int), weights, self.last + 1) + 0.5).cumsum()
        cuts = to_link(self.link, np.log(totals[:-1] / (totals[-1] - totals[:-1])))
        return -cuts[0], np.log(np.diff(cuts))

    def describe(self) -> str:
        return f"the levels {' < '.join(map(str, self.labels)) or 'of the data'}"


@dataclass(frozen=True)
class Unordered(Levels):
    """Each level but the first has a linear predictor: the log of its odds against the first."""

    links = ("logit",)

    def declaration(self) -> Declaration:
        logits = [f"logit_{k}" for k in range(1, self.last + 1)]
        own = " + ".join(f"is_level(x, {k})*{each}" for k, each in enumerate(logits, 1))
        log_density = f"{own} - log_total({', '.join(logits)})"
        return self._declared("categorical", log_density, dict.fromkeys(logits, (-inf, inf)))

    def cells(self, variables: Sequence[Any], worth: Any) -> list[Cell]:
        """Each two levels' log odds have the product of their chances as a weight."""
        logits = stack([0.0, *variables])
        p = _exp(logits - logits.max(0))
        p *= np.sqrt(worth[0]) / p.sum(0)
        pairs = combinations(range(len(p)), 2)
        return [({k - 1: 1} | ({j - 1: -1} if j else {}), p[j] * p[k]) for j, k in pairs]

    def borders(self, variables: Sequence[Any]) -> Any:
        top = stack([0.0, *variables]).argmax(0).ravel()
        pairs = combinations(range(self.last + 1), 2)
        return np.concatenate([np.isin(top, pair) for pair in pairs])

    def start(self, y: Floats, weights: Floats, worth: Floats) -> tuple[float, Floats]:
        return 0.0, np.empty(0)

    def describe(self) -> str:
        return f"the levels {', '.join(map(str, self.labels)) or 'of the data'}"
