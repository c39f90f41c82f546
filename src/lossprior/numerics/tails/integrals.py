"""Whether an integral over R^d is finite, from how fast its integrand falls on every way out.

One axis is the inner one. At a ladder of ever farther values of the others, the inner axis is
integrated around its own peak, wherever that has moved to. The integral is finite if every such
line falls off at both ends, and the lines' masses fall off along every ladder. The verdict rests
on limiting slopes, which are reached long before the last rung, and never on a total.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from lossprior.numerics.arrays import Floats, Mask
from lossprior.numerics.optimise.lines import around, locate, log_sum_exp
from lossprior.numerics.optimise.peak import LogDensity
from lossprior.numerics.quadrature.grid import crossed
from lossprior.numerics.tails.across import ridge_ends

_LOG_RUNGS = np.array([2.0, 5, 9, 14, 20, 28, 40, 60])
_POWER_RUNGS = np.array([1.0, 3, 6, 9, 13, 18, 24, 32])
_LIMIT_RUNGS = np.array([4.0, 11, 16, 21])
_INNER_RUNGS = np.array([4.0, 8, 16, 32, 64, 128, 1e3, 1e5, 1e8])
_FLAT = 3e-4  # A slope nearer 0 than this is 0.
_SUNK = 1e4
_PLUNGE = 100.0  # A fall this deep to the first rung is an end, if the rest cannot be read.
_LOST = 1e11  # So far below the peak, a line's own shape is lost in rounding.


class Way(NamedTuple):
    """One direction out along an axis.

    `points` run outward; `reach` is their distance on the scale where a power tail is a straight
    line; `log_volumes` is the log of d(point)/d(reach). The first `n_ordinary` are not extreme.
    """

    points: Floats
    reach: Floats
    log_volumes: Floats
    n_ordinary: int = 2

    @property
    def is_central(self) -> Mask:
        """At which points a ladder along another axis reaches its limiting slope in time."""
        return np.arange(len(self.points)) < (1 if self.n_ordinary == 2 else self.n_ordinary)

    @classmethod
    def open(cls, origin: float, sign: int, is_log: bool) -> "Way":
        """Return the way to infinity, on an axis that is the log of a value or the value itself."""
        if is_log:
            return cls(origin + sign * _LOG_RUNGS, _LOG_RUNGS, 0 * _LOG_RUNGS)
        return cls(origin + sign * np.exp(_POWER_RUNGS), _POWER_RUNGS, _POWER_RUNGS)

    @classmethod
    def past(cls, limit: float, sign: int, width: float) -> "Way":
        """Return the way past a soft limit, where each `width` is a factor e closer to it."""
        return cls(
            limit + sign * width * _LIMIT_RUNGS, _LIMIT_RUNGS, 0 * _LIMIT_RUNGS, len(_LIMIT_RUNGS)
        )


class DivergentDirection(NamedTuple):
    """A way out on which the integral does not end, or, if not `certain`, may not."""

    axis: int
    sign: int
    certain: bool


def last_slopes(values: Floats, reach: Floats) -> tuple[Floats, Floats]:
    """Return each row's slopes between its last three finite values; NaN if it has too few."""
    reach = np.broadcast_to(reach, values.shape)
    last = np.argsort(np.isfinite(values), axis=-1, kind="stable")[..., -3:]
    values, reach = (np.take_along_axis(each, last, axis=-1) for each in (values, reach))
    slopes = np.diff(np.where(np.isfinite(values), values, np.nan)) / np.diff(reach)
    return slopes[..., 0], slopes[..., 1]


def _verdict(values: Floats, reach: Floats) -> bool | None:
    """Say whether every row falls off, or None if one of them cannot be read."""
    # So far down, a row seems to stop falling when its steps are lost in rounding.
    steps = np.abs(np.diff(values, prepend=0))
    readable = np.where((values < -_LOST) & (steps < -1e-14 * values), np.nan, values)
    # One that has sunk out of sight and then vanishes has ended, whatever it did on the way.
    is_sunk = np.isfinite(values) & (values < np.fmax.reduce(values, -1, keepdims=True) - _SUNK)
    readable[is_sunk.any(-1) & (values[..., -1] == -np.inf)] = np.nan
    near, far = last_slopes(readable, reach)
    # A gentle slope is believed only if it is steady: otherwise it is noise, or is fading out.
    unsteady = (far > -0.2) & ~(np.abs(near - far) < 0.15 * np.abs(far))
    # One that fades as 1 / reach is a power of the log, whose integral ends if that is below -1.
    nearer, power = last_slopes(readable, np.log(reach))
    unsteady &= ~((power < -2) & (np.abs(nearer - power) < 0.15 * np.abs(power)))
    if (far > np.where(unsteady, -0.01, -_FLAT)).any() or (values == np.inf).any():
        return False
    return None if unsteady.any() else True


class Tails:
    """A density's far behaviour, probed once, against which any factor can then be judged.

    Parameters
    ----------
    log_density
        NaN where rounding or overflow has made it meaningless.
    inner, inner_is_log
        The inner axis, and whether it is the log of a value.
    origin, ways
        A central point, and each other axis's ways down and up.
    reach
        The log of the farthest distance at which a line's peak is sought.
    is_pinned
        Whether a factor keeps the lines' peaks narrow, so that their widths hide their far tails.
    limits
        By sign, the ways past the inner axis's own limits, where a density may be unbounded.
    """

    @np.errstate(all="ignore")
    def __init__(
        self,
        log_density: LogDensity,
        inner: int,
        inner_is_log: bool,
        origin: Floats,
        ways: dict[int, tuple[Way, Way]],
        reach: float = 70.0,
        is_pinned: bool = False,
        limits: Mapping[int, Way] | None = None,
    ) -> None:
        self.inner, self.inner_is_log, self.ways = inner, inner_is_log, ways
        self._log_density, self._origin = log_density, origin
        ladders = [
            np.concatenate([down.points[::-1], [origin[j]], up.points])
            for j, (down, up) in ways.items()
        ]
        volumes = [
            np.concatenate([down.log_volumes[::-1], [0.0], up.log_volumes])
            for down, up in ways.values()
        ]
        self.outer = [each[..., None] for each in crossed(ladders)]
        self.centre = tuple(len(down.points) for down, _ in ways.values())
        central = [
            np.concatenate([down.is_central[::-1], [True], up.is_central])
            for down, up in ways.values()
        ]
        self._central = np.array(np.broadcast_arrays(*crossed(central)))

        def along(t: Floats) -> Floats:
            return log_density(self.points(origin[inner] + t))

        peaks = locate(along, reach)
        nodes, log_weights = around(peaks, 0.3)
        self.nodes = origin[inner] + nodes
        heights = along(nodes)
        terms = heights + log_weights + np.asarray(sum(crossed(volumes)))[..., None]
        self.terms = np.fmax(terms, -np.inf)
        self.bulk = self.terms > self.terms.max(-1, keepdims=True) - 12
        broken, high = np.isnan(terms), self.bulk | (heights > peaks.height[..., None] - 1)
        next_to_mass = broken[..., 1:] & high[..., :-1] | broken[..., :-1] & high[..., 1:]
        self.unread = next_to_mass.any(-1) | (broken.any(-1) & ~self.bulk.any(-1))

        widths = np.maximum(np.stack([peaks.left, peaks.right], axis=-1), 1.0)
        self.distances = widths[..., None] * _INNER_RUNGS
        self._legible = peaks.height > -_LOST
        spacing = 1e-14 * np.maximum(abs(origin[inner]), np.abs(peaks.centre))
        self.unread |= self._legible & (np.maximum(peaks.left, peaks.right) < spacing)
        self._followed = self._legible & ~self.unread
        extremes = [np.concatenate([d.reach[::-1], [0.0], u.reach]) for d, u in ways.values()]
        delay = np.exp(np.asarray(sum(crossed(extremes))))[..., None]
        # Two extremes together can widen a line past the reach of the search.
        self._followed &= np.minimum(widths.max(-1), delay[..., 0]) < np.exp(reach - 3)
        if inner_is_log or is_pinned:  # An extreme on another axis can put off the fall by as much.
            late = slice(-3 if inner_is_log else 0, None)
            self.distances[..., late] = np.maximum(widths, delay)[..., None] * _INNER_RUNGS[late]
            self._followed &= (delay[..., 0] < 1e9) | (not inner_is_log)
        far = peaks.centre[..., None, None] + self.distances * np.array([[-1.0], [1.0]])
        far = far.reshape(*peaks.centre.shape, -1)
        self.far = origin[inner] + far
        self.far_terms = along(far).reshape(self.distances.shape) + np.log(self.distances)

        # A line may run into overflow before it falls. Among ordinary values of the other axes
        # that does not happen to a line that ends, so its last readable slope decides.
        ordinary = tuple(
            slice(max(centre - down.n_ordinary, 0), centre + up.n_ordinary + 1)
            for centre, (down, up) in zip(self.centre, ways.values(), strict=True)
        )
        cut_short = (self.unread & self._legible)[ordinary]
        self._doubt: DivergentDirection | None = None
        for sign in (-1, 1) if cut_short.any() else ():
            reach_out = _INNER_RUNGS[:7] if inner_is_log else _POWER_RUNGS
            distances = reach_out if inner_is_log else np.exp(reach_out)
            rows = along(sign * distances) + (0 if inner_is_log else reach_out)
            if (last_slopes(rows[ordinary][cut_short], reach_out)[1] > -_FLAT).any():
                self._doubt = DivergentDirection(inner, sign, True)
        for sign, way in (limits or {}).items():
            rows = log_density(self.points(way.points))[ordinary]
            nearer, farther = last_slopes(rows, way.reach)
            if ((farther > _FLAT) & (np.abs(nearer - farther) < 0.1 * farther)).any():
                self._doubt = DivergentDirection(inner, sign, True)
        if self._doubt is None and self.unread[self.centre]:
            self._doubt = DivergentDirection(inner, 1, False)
        if (peaks.height > 10 * _LOST).any():
            self._doubt = DivergentDirection(
                inner, int(np.sign(peaks.centre.flat[peaks.height.argmax()])), True
            )

    def points(self, inner: Any) -> list[Any]:
        """Return every line's points at values of the inner axis."""
        return [*self.outer[: self.inner], inner, *self.outer[self.inner :]]

    def rays(self, masses: Floats) -> Iterator[tuple[int, int, Floats, Floats]]:
        """Yield each outer axis and sign, with the lines' log masses running outward."""
        for position, (j, (down, up)) in enumerate(self.ways.items()):
            rows = np.moveaxis(masses, position, -1)
            rows = rows.reshape(-1, rows.shape[-1])
            for sign, way in ((-1, down), (1, up)) if len(up.points) else ():
                outward = rows[:, len(down.points) + sign :: sign]
                # The lines from just before an unreadable one are not to be trusted either.
                doubtful = np.isnan(outward).cumsum(-1) > 0
                doubtful[:, 3:-1] = doubtful[:, 4:]
                outward = np.where(doubtful, np.nan, outward)
                if len(rows) > 1:  # The envelope follows a ridge that runs across the ladders.
                    others = np.asarray(np.delete(self._central, position, axis=0).all(axis=0))
                    central = np.moveaxis(others, position, -1)[..., 0].ravel()
                    outward = np.vstack([outward[central], np.fmax.reduce(outward)])
                yield j, sign, outward, way.reach

    def masses(self, extra: Any = 0.0) -> Floats:
        """Return each line's log mass, with `extra` added at its nodes; NaN if it is unread."""
        terms = np.fmax(self.terms + extra, -np.inf)
        return np.where(self.unread, np.nan, log_sum_exp(terms))

    def _ridge_ends(self, j: int, sign: int) -> bool:
        """Say whether a ridge that only the envelope sees proves to end, when it is followed."""
        (other,) = set(self.ways) - {j}

        def log_density(distance: Any, *moves: Any) -> Floats:
            moved = dict(zip((j, other, self.inner), (sign * distance, *moves), strict=True))
            return self._log_density([self._origin[k] + moved[k] for k in range(3)])

        return len(self._origin) == 3 and ridge_ends(log_density)

    def escape_with(self, at_nodes: Any, at_far: Any) -> DivergentDirection | None:
        """Return `escape` for a log factor that is given at `nodes` and at `far`."""
        verdicts, masses = [], self.masses(at_nodes)
        for j, sign, rows, reach in self.rays(masses):
            legible = ~(np.fmax.reduce(rows, axis=-1) < -_LOST)
            ends = _verdict(rows[legible], reach)
            unread = np.isnan(rows[-1]).any() and np.isnan(last_slopes(rows[-1], reach)[1])
            unread = unread and not rows[-1, 0] < masses[self.centre] - _PLUNGE
            # Only the density itself is cleared so: a moment may also fail on an unread ridge.
            may_slant = len(self.ways) == 2 and reach is _LOG_RUNGS and not np.ndim(at_nodes)
            is_suspect = not ends and may_slant and _verdict(rows[:-1][legible[:-1]], reach)
            if not (is_suspect and len(rows) > 1 and self._ridge_ends(j, sign)):
                verdicts.append((j, sign, None if unread and ends else ends))
        far = self.far_terms + at_far
        for side, sign in enumerate((-1, 1)):
            rows, reach = (each[..., side, :][self._followed] for each in (far, self.distances))
            verdicts.append((self.inner, sign, _verdict(rows, np.log(reach))))
        if not self._legible.any():
            verdicts.append((self.inner, 1, None))
        escapes = [
            DivergentDirection(j, sign, ends is False) for j, sign, ends in verdicts if not ends
        ]
        escapes = [self._doubt, *escapes] if self._doubt else escapes
        return max(escapes, key=lambda each: each.certain, default=None)

    @np.errstate(all="ignore")
    def escape(self, log_factor: LogDensity | None = None) -> DivergentDirection | None:
        """Return a way out on which density x factor has no finite integral, if there is one."""
        if log_factor is None:
            return self.escape_with(0.0, 0.0)
        at_far = np.broadcast_to(log_factor(self.points(self.far)), self.far.shape)
        return self.escape_with(
            log_factor(self.points(self.nodes)), at_far.reshape(self.far_terms.shape)
        )
