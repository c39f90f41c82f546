"""The cdf and the quantiles of a continuous family that states neither, from its density."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from lossprior.catalogue.form import Form
from lossprior.catalogue.numerical import STEP, blocks, integrator
from lossprior.catalogue.symmetry import distinct_members
from lossprior.numerics.arrays import Floats, distinct_rows
from lossprior.numerics.optimise.lines import Peaks, between, half_line, log_sum_exp
from lossprior.numerics.optimise.roots import newton_root
from lossprior.symbolic.domains import Coordinates, coordinate_between, value_between

_RUNG = 0.4  # In log distance from the peak.
_STEEPEST = 4.0  # The most that the log-density may change between a point and its rung.
_NODES, _WEIGHTS = legendre.leggauss(8)


class IntegratedTails:
    """The members at coordinates `u`. Those that differ by a shift or a unit share their work.

    Inner methods take y, the coordinate of x on a standard member's support, and that member's row.
    """

    def __init__(self, family: Form, u: Coordinates) -> None:
        self._log_f, self._ends = integrator(family).log_f, family.bounds(u)
        self._members = members = distinct_members(family, u)
        self._marks = _marks(family, members.size, np.array(members.u, dtype=float).tobytes())
        self._peaks, self._is_one_hump = self._marks[0], integrator(family).is_one_hump
        has_low, has_high = (bool(np.isfinite(end).any()) for end in self._ends)
        is_line = not (has_low or has_high)
        self._origin = members.shift if is_line else (has_low - has_high) * members.log_unit
        self._unit = np.exp(members.log_unit) if is_line else 1.0

    def _at(self, y: Floats, rows: Any) -> Floats:
        return self._log_f(y, [each[rows, None] for each in self._members.u])

    def _beyond(self, y: Floats, rows: Any) -> Floats:
        """Return the log mass from y on, away from the peak, where a tail keeps its digits."""
        distance, log_weights = half_line(STEP)
        result = np.empty(len(y))
        for block, (start, centre, _, left, right) in blocks(
            [y, *(each[rows] for each in self._peaks)], y.shape
        ):
            step = np.where(
                start > centre, np.maximum(right, start - centre), np.minimum(-left, start - centre)
            )
            fall = -np.diff(self._at(start + step * np.array([0, 1e-3]), rows[block]))
            step = step / np.fmin(np.fmax(1e3 * fall, 1), 1e9)
            if self._is_one_hump:
                terms = self._at(start + step * distance, rows[block]) + log_weights
                result[block] = log_sum_exp(terms) + np.log(np.abs(step[:, 0]))
                continue
            marks = [Peaks(*(e[rows[block]] for e in mark)) for mark in self._marks]
            width = np.abs(step[:, 0])
            nodes, terms = between([*marks, Peaks(start[:, 0], width, width, width)], STEP)
            terms = np.where((nodes - start) * step > 0, terms, -np.inf)
            result[block] = log_sum_exp(terms + self._at(nodes, rows[block]))
        return result

    def _by_rungs(self, y: Floats, rows: Any) -> Floats:
        """Return `_beyond`, with nearby points sharing one long integral from the next rung out."""
        centre, _, left, right = (each[rows] for each in self._peaks)
        width = np.where(y > centre, right, -left)
        rung = np.maximum(np.ceil(np.log((y - centre) / width) / _RUNG), -8)
        far, near = centre + width * np.exp(_RUNG * rung), np.empty(len(y))
        for block, (start, end) in blocks([y, far], y.shape, 4096):
            heights = self._at(start + (end - start) * (_NODES + 1) / 2, rows[block])
            mass = np.exp(heights - heights[:, :1]) @ _WEIGHTS * np.abs(end - start)[:, 0] / 2
            is_gentle = np.ptp(heights, axis=1) < _STEEPEST
            near[block] = np.where(is_gentle, heights[:, 0] + np.log(mass), np.nan)
        alone = np.isnan(near)
        for mark in self._marks[1:]:  # A short rule cannot cross a corner or a narrow peak.
            spot, span = mark.centre[rows], np.abs(far - y)
            is_narrow = np.minimum(mark.left, mark.right)[rows] < span
            alone |= ((spot - y) * (spot - far) < 0) | (is_narrow & (np.abs(spot - y) < 3 * span))
        (far, rows), inverse = distinct_rows([np.where(alone, y, far), rows])
        return np.logaddexp(self._beyond(far, rows)[inverse], np.where(alone, -np.inf, near))

    def _both(self, y: Floats, rows: Any) -> tuple[Floats, Floats]:
        is_crowded = len(y) > 4 * self._members.size
        outer = np.minimum((self._by_rungs if is_crowded else self._beyond)(y, rows), 0)
        inner, upward = np.log1p(-np.exp(outer)), y > self._peaks.centre[rows]
        return np.where(upward, inner, outer), np.where(upward, outer, inner)

    def log_tails(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the log cdf and the log survival at points inside the support."""
        y = (coordinate_between(x, *self._ends) - self._origin) / self._unit
        y, rows = np.broadcast_arrays(y, self._members.rows)
        below, above = self._both(y.ravel(), rows.ravel())
        return below.reshape(y.shape), above.reshape(y.shape)

    def quantile(self, log_p: Floats, log_q: Floats) -> Floats:
        """Return the point with log probability `log_p` below it, and `log_q` above."""
        (log_p, log_q, rows), inverse = distinct_rows([log_p, log_q, self._members.rows])
        centre, _, left, right = (each[rows] for each in self._peaks)

        def excess(y: Floats, at: Any) -> tuple[Floats, Floats]:
            log_density = self._at(y[:, None], rows[at])[:, 0]
            return tail_excess(*self._both(y, rows[at]), log_p[at], log_q[at], log_density)

        y = newton_root(excess, centre, np.where(log_p < log_q, left, right))
        return value_between(self._origin + self._unit * y[inverse], *self._ends)


@lru_cache(maxsize=2)
def _marks(family: Form, size: int, packed: bytes) -> list[Peaks]:
    """Return the members' peaks and corners, which each kind of censored row asks for in turn."""
    u = np.frombuffer(packed).reshape(-1, size)
    found = [integrator(family).marks(each) for _, each in blocks(u, (size,), 1024)]
    return [Peaks(*each) for each in np.concatenate(found, axis=-1)]


def tail_excess(
    below: Floats, above: Floats, log_p: Floats, log_q: Floats, log_density: Floats
) -> tuple[Floats, Floats]:
    """Return how far the log odds of a point's two tails exceed their target, and its slope."""
    return (below - above) - (log_p - log_q), np.exp(log_density - below - above)
