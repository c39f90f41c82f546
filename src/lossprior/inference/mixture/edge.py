"""Distributions at values of c just above the least at which a prior is proper.

Their mass runs past floating point, so they cannot be integrated. But with d for the excess of c,
the normaliser is a power of d times a smooth function, and the log of a far tail is nearly linear
in d. Both are extrapolated from three larger values of c.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import log
from typing import Any

import numpy as np

from lossprior.errors import ConvergenceError, ImproperError
from lossprior.inference.regression.conjugate import is_conjugate
from lossprior.inference.solution import Posterior, Propriety
from lossprior.inference.solve import solve
from lossprior.numerics.arrays import Floats, floats, plain
from lossprior.numerics.distributions.listed import Listed
from lossprior.numerics.distributions.mixed import Searched
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.priors.construction import Construction, OneSample, Settings
from lossprior.priors.regression.construction import RegressionPrior

_ANCHORS = np.array([1.0, 1.5, 2.0])  # In gaps above the edge.
_BEND = np.array([1.0, -2.0, 1.0])
_MOST_LOST = 3e-8
_N_MARKS = 81


@dataclass(frozen=True, eq=False)
class Refinement:
    """A construction's solution at each c above `edge`, the least at which its prior is proper."""

    base: Construction
    edge: float
    _solved: dict[float, Posterior] = field(default_factory=dict)
    _last: dict[Any, tuple["_Anchors", Any]] = field(default_factory=dict)

    @cached_property
    def is_exact(self) -> bool:
        """Whether the integrals are free of sampling error."""
        base = self.base
        return isinstance(base, OneSample) or (
            isinstance(base, RegressionPrior) and is_conjugate(base)
        )

    def _direct(self, c: float) -> Posterior:
        if c not in self._solved:
            self._solved[c] = solve(self.base.with_prior_sample_size(c), Settings())
        return self._solved[c]

    def _is_tame(self, c: float) -> bool:
        try:
            return self._direct(c).checked().lost_mass < _MOST_LOST
        except (ConvergenceError, ImproperError):
            return False

    @property
    def _usual_gap(self) -> float:
        if not self.is_exact:
            return 0.5 if self.edge else 0.1
        return max(0.05, 0.06 * (self.edge - 1))

    @cached_property
    def gap(self) -> float:
        """How far above the edge c must be for the long tails to be integrated."""
        if self.base.n and self._direct(max(0.9 * self.edge, 1e-12)).propriety.is_proper:
            return 0.0  # Data have shortened them.
        tried = [1e-5, 1e-3] * (self.is_exact and not self.edge and len(self.base.names) == 1)
        for gap in [*tried, *(self._usual_gap * 2**k for k in range(4))]:
            if self._is_tame(self.edge + gap):
                break
        return gap

    def at(self, c: float) -> Posterior:
        """Return the solution at c."""
        excess = c - self.edge
        if (excess >= self._usual_gap and self._is_tame(c)) or excess >= self.gap:
            return self._direct(c)
        return _NearEdge(self, excess / self.gap)

    @cached_property
    def anchors(self) -> list[Posterior]:
        """The solutions from which those nearer the edge are extrapolated."""
        return [self._direct(self.edge + self.gap * each).checked() for each in _ANCHORS]

    @property
    def is_proper_at_0(self) -> bool:
        """Whether the factor alone is proper, so that the normaliser has a finite limit."""
        return bool(self._direct(0.0).propriety.is_proper)

    def sharpened(self) -> "Refinement":
        """Move the edge to the normaliser's pole: the verdicts on propriety place it too high."""
        if not (self.edge and self.is_exact):
            return self
        logs = np.array([each.log_normaliser for each in self.anchors])
        moves = self.gap * np.linspace(-0.6, 0.6, 601)
        bends = (logs + np.log(self.gap * _ANCHORS + moves[:, None])) @ _BEND
        move = float(np.interp(0, bends, moves, left=0, right=0))
        return Refinement(self.base, self.edge - move) if abs(move) > self.gap / 50 else self

    def asked(self, method: str, *arguments: Any) -> "_Anchors":
        """Return the anchors' answers. The parts ask in turn, so marginals and the last stay."""
        key = (method, *(each if isinstance(each, str) else id(each) for each in arguments))
        if key not in self._last:
            answers = [getattr(each, method)(*arguments) for each in self.anchors]
            for old in [each for each in self._last if each[0] != "marginal"]:
                del self._last[old]
            self._last[key] = _Anchors(answers, 3e-4 if self.is_exact else 0.01), arguments
        return self._last[key][0]


@dataclass(frozen=True, eq=False)
class _NearEdge(Posterior):
    """The solution at a `share` of the first anchor's excess."""

    ladder: Refinement
    share: float

    @property
    def propriety(self) -> Propriety:
        return Propriety(True)

    @cached_property
    def _weights(self) -> Floats:
        """The anchors' weights in a parabola; in a line, if their values have sampling error."""
        powers = 3 if self.ladder.is_exact else 2
        return np.vander([self.share], powers)[0] @ np.linalg.pinv(np.vander(_ANCHORS, powers))

    @property
    def log_normaliser(self) -> float:
        logs = np.array([each.log_normaliser for each in self.ladder.anchors])
        if self.ladder.is_exact:
            power = _BEND @ logs / (_BEND @ np.log(_ANCHORS))
            power = round(2 * power) / 2 if abs(round(2 * power) / 2 - power) < 0.1 else power
        elif self.ladder.edge:
            power = -1.0
        else:
            power = 0.0 if self.ladder.is_proper_at_0 else (logs[2] - logs[0]) / log(2)
        return float(self._weights @ (logs - power * np.log(_ANCHORS)) + power * log(self.share))

    @property
    def diagnostics(self) -> dict[str, Any]:
        return self.ladder.anchors[0].diagnostics

    def mode(self) -> dict[str, float]:
        return self.ladder.anchors[0].mode()

    def prior_share(self, along: Floats) -> Floats:
        return self.ladder.anchors[0].prior_share(along)

    def notes(self) -> list[str]:
        return self.ladder.anchors[0].notes()

    def sample(self, n: int, rng: np.random.Generator) -> dict[str, Floats]:
        draws = self.ladder.anchors[0].sample(n, rng)
        marginals = {name: self.marginal(name) for name in draws}
        return {
            name: each.matched(draws[name]) if isinstance(each, _Extrapolated) else draws[name]
            for name, each in marginals.items()
        }

    def _extrapolated(self, method: str, *arguments: Any) -> Any:
        anchors = self.ladder.asked(method, *arguments)
        first = anchors.parts[0]
        if not isinstance(first, Univariate) or isinstance(first, Listed):
            return first
        return _Extrapolated(anchors, self._weights, self.share)

    def marginal(self, name: str) -> Univariate:
        return self._extrapolated("marginal", name)

    def exponentiated(self, name: str) -> Univariate | None:
        return self._extrapolated("exponentiated", name)

    def derive(self, fn: Callable[[Any], Any], new: Any = None) -> Univariate:
        return self._extrapolated("derive", fn, new)

    def predictive(self, new: Any = None) -> Univariate:
        return self._extrapolated("predictive", new)


class _Anchors:
    """One quantity's distribution at each anchor, known as far as the first's tail `reach`."""

    def __init__(self, parts: Sequence[Univariate], reach: float) -> None:
        self.parts, self.reach = parts, reach
        self._last: _Reading | None = None

    def at(self, x: Floats) -> "_Reading":
        """Return the anchors' values. The parts ask in turn, so the last are kept."""
        if self._last is None or not np.array_equal(self._last.x, x):
            self._last = _Reading(self, np.array(x))
        return self._last

    @cached_property
    def marks(self) -> tuple[Floats, Floats]:
        """Values that span the first anchor out to the `reach`, and its chance below each."""
        first, levels = self.parts[0], 1 / (1 + self.reach ** np.linspace(-1, 1, _N_MARKS))
        values = np.quantile(first.rvs(round(6 / self.reach), rng=0), levels)
        return values, first.cdf(values)

    @cached_property
    def lowest(self) -> Floats:
        """The point with the `reach` below it."""
        return self.parts[0].ppf(self.reach)

    @cached_property
    def highest(self) -> Floats:
        """The point with the `reach` above it."""
        return self.parts[0].isf(self.reach)


class _Reading:
    """The anchors at x, on a last axis. Past the reach they are read at it."""

    def __init__(self, anchors: _Anchors, x: Floats) -> None:
        self.x, self._parts, reach = x, anchors.parts, anchors.reach
        first, self._read_at = anchors.parts[0]._cdf(x), x
        if (first < reach).any():
            self._read_at = np.maximum(self._read_at, anchors.lowest)
        if (first > 1 - reach).any():
            self._read_at = np.minimum(self._read_at, anchors.highest)
        self.is_low, self.is_past = first < 0.5, self._read_at != x
        self.fading = np.minimum(first, 1 - first) / reach
        below = np.stack([each._cdf(self._read_at) for each in self._parts], -1)
        self.tails = np.clip([below, 1 - below], 1e-300, 1)

    @cached_property
    def densities(self) -> Floats:
        return np.stack([each._density(self._read_at) for each in self._parts], -1)


class _Extrapolated(Searched):
    """Past the anchors' reach a tail fades as the first's does, unless it is far heavier."""

    def __init__(self, anchors: _Anchors, weights: Floats, share: float) -> None:
        self.anchors, self.weights, self.share = anchors, weights, share
        self.discrete = self.guide.discrete

    @property
    def guide(self) -> Univariate:
        return self.anchors.parts[0]

    def support(self) -> tuple[Any, Any]:
        return self.guide.support()

    def _tails(self, read: _Reading) -> tuple[Floats, Floats]:
        """Return both tails, and the trust in each, which goes to the one with a straighter log."""
        logs = np.log(read.tails)
        doubts = ((np.abs(logs @ _BEND) + 1e-12) / (np.ptp(logs, axis=-1) + 1e-12)) ** 4
        return np.exp(np.minimum(logs @ self.weights, 0)), doubts[::-1] / doubts.sum(0)

    def _outward(self, read: _Reading) -> tuple[Floats, Any]:
        """Return the mass on the far side of each point as it was read, and whether that fades."""
        (below, above), trust = self._tails(read)
        mass = trust[0] * below + trust[1] * (1 - above)
        mass = np.where(read.is_low, mass, 1 - mass)
        return mass, read.is_past & (mass < 3 * self.anchors.reach)

    def _tail(self, x: Floats, upper: bool) -> Floats:
        read, (low, high) = self.anchors.at(x), self.support()
        mass, fades = self._outward(read)
        mass = np.where(fades, mass * read.fading, mass)
        is_before = (x < low) | ((x == low) & (not self.discrete))
        below = np.select([is_before, x >= high, read.is_low], [0.0, 1.0, mass], 1 - mass)
        return 1 - below if upper else below

    def unplaced(self, x: Floats) -> Any:
        read, (low, high) = self.anchors.at(x), self.support()
        mass, fades = self._outward(read)
        return mass * (read.is_past & ~fades & (x > low) & (x < high))

    def _density(self, x: Floats) -> Floats:
        if self.discrete:
            return np.maximum(self._cdf(x) - self._cdf(np.ceil(x) - 1), 0)
        read = self.anchors.at(x)
        (tails, trust), (mass, fades) = self._tails(read), self._outward(read)
        within = (trust * tails * ((read.densities / read.tails) @ self.weights)).sum(0)
        past = fades * mass / self.anchors.reach * self.guide._density(x) if fades.any() else 0.0
        return np.where(read.is_past, past, np.maximum(within, 0))

    @np.errstate(all="ignore")
    def _moment(self, first: Any, last: Any) -> Any:
        """Carry on a moment that grows toward the edge as a power."""
        ratio = floats(last) / first
        return plain(first * np.where((ratio > 0) & (ratio < 0.8), ratio, 1) ** np.log2(self.share))

    def mean(self) -> Any:
        return self._moment(self.guide.mean(), self.anchors.parts[-1].mean())

    def var(self) -> Any:
        return self._moment(self.guide.var(), self.anchors.parts[-1].var())

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        return self.matched(self.guide._draw(shape, rng))

    def matched(self, draws: Floats) -> Floats:
        """Return the guide's draws, each moved to where this has the same chance below it.

        The mass that lies beyond the anchors' reach is put at that reach.
        """
        if self.discrete or np.ndim(self.guide.median()):
            return draws
        marks, levels = self.anchors.marks
        scale, inverse = (np.arcsinh, np.sinh) if marks[0] <= 0 else (np.log, np.exp)
        chances = np.interp(scale(draws), scale(marks), levels)
        return inverse(np.interp(chances, np.maximum.accumulate(self._cdf(marks)), scale(marks)))
