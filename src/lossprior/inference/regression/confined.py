"""A regression under a factor with edges or corners, which Newton's steps on γ cannot cross."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise, product
from math import prod
from typing import Any

import numpy as np

from lossprior.errors import ConvergenceError
from lossprior.inference.ascents import top
from lossprior.inference.regression.peaks import resistant_starts
from lossprior.inference.regression.target import RegressionTarget
from lossprior.inference.target import Parameterisation, Standardised, Target
from lossprior.models.regression.limits import is_log_concave
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise import ascent
from lossprior.numerics.optimise.lines import locate
from lossprior.numerics.optimise.modes import Laplace, Mode, lower_root
from lossprior.numerics.optimise.peak import Peak, Points, maximise, polish
from lossprior.numerics.sampling import importance
from lossprior.priors.factor import Factor
from lossprior.priors.regression.construction import RegressionPrior
from lossprior.priors.stated_factor import MOST_CONFINED
from lossprior.symbolic.domains import Domain

MOST_PIECES = 150
_MOST_ROUNDS = 300
_FARTHEST = 10.0  # In sds, for one round of the search for the mode.
_NEGLIGIBLE = 20.0  # How far a piece's rough log evidence may lie below the best one's.
_BESIDE = np.array([-2e-6, -1e-6, 1e-6, 2e-6])  # Of a prior's width, for its slopes at a corner.
_SLIGHT = 0.01  # A change of slope, over that width, that no ascent would notice.
_quietly = np.errstate(all="ignore")


def is_confined(prior: RegressionPrior) -> bool:
    """Say whether the factor has edges or corners, and few enough parameters to treat them so."""
    factor = prior.factor
    if not isinstance(factor, Factor) or prior.encoding is None:
        return False
    if len(prior.names) > MOST_CONFINED:
        return False
    return bool(factor.limits or factor.corners or factor.lumps)


class ConfinedTarget(RegressionTarget):
    """A point z holds each parameter's coordinate on its own support, or on a piece of that."""

    kind = "confined"

    def __init__(
        self, prior: RegressionPrior, device: str | None = None, piece: Sequence[Domain] = ()
    ) -> None:
        super().__init__(prior, device)
        self._piece = piece

    @cached_property
    def supports(self) -> Sequence[Domain]:
        limits, pairs = self.factor.limits, zip(self.prior.names, self.prior.domains, strict=True)
        return self._piece or [Domain(*limits[n]) if n in limits else d for n, d in pairs]

    @cached_property
    def linear_map(self) -> Floats:
        return np.eye(len(self.prior.names))

    @property
    def factor(self) -> Factor:
        """The stated prior."""
        assert isinstance(self.prior.factor, Factor)
        return self.prior.factor

    def kernel_points(self, points: Floats) -> Floats:
        return self.kernel.points(np.array(self.stated(points)))

    def _log_kernel(self, z: Points) -> Floats:
        values = self.kernel.log_kernel(list(map(Domain.value, self.supports, z)))
        return np.fmax(values, -np.inf)

    def _log_density(self, z: Points) -> Floats:
        return self._log_kernel(z) + sum(map(Domain.log_slope, self.supports, z))

    @cached_property
    @_quietly
    def _cusps(self) -> list[tuple[int, float, float]]:
        """Each corner of the factor: its axis, its place there, and the change in the slope."""
        names, domains, marks = self.prior.names, self.prior.domains, self.factor.starting_points
        found, u = (
            [],
            [
                d.coordinate(np.median(marks[n])) if n in marks else 0.0
                for n, d in zip(names, domains, strict=True)
            ],
        )
        for j, name in enumerate(names):
            width = np.ptp(marks.get(name, 0.0))
            for corner in self.factor.corners.get(name, ()):
                values = corner + _BESIDE * width
                z = self.supports[j].coordinate(values)
                logs = self.factor.log_density([*u[:j], domains[j].coordinate(values), *u[j + 1 :]])
                left, _, right = np.diff(logs) / np.diff(z)
                if _SLIGHT < abs(right - left) * np.ptp(z) / np.ptp(_BESIDE) < np.inf:
                    found.append((j, z.mean(), right - left))
        return found

    def for_ascents(self, points: Floats) -> Floats:
        """Return the log-density with each corner rounded off, which moves it by ½ at most.

        Among many corners an ascent would never settle, and the curvature at one says nothing of
        the mass around it.
        """
        values = self.log_density(points)
        for j, place, change in self._cusps:
            depth = change * (points[:, j] - place)
            values = values + np.sign(change) * (np.hypot(depth, 1) - np.abs(depth)) / 2
        return values

    @cached_property
    @_quietly
    def bulk(self) -> Peak:
        """The higher of the peaks that are reached from the data's fit and from the factor's."""
        fitted = self.kernel.stated(self.kernel.start)
        stated = [np.median(self.factor.starting_points.get(n, np.nan)) for n in self.prior.names]
        first, second = (
            np.array(list(map(Domain.coordinate, self.supports, each))) for each in (fitted, stated)
        )
        peaks = []
        for start, spare in ((first, second), (second, first)):
            start = np.where(np.isfinite(start), start, np.where(np.isfinite(spare), spare, 0.0))
            found = top(self.for_ascents, start, 0.1 * np.eye(len(start)))
            peaks.append(found._replace(point=start + 0.1 * found.point, basis=0.1 * found.basis))
        best = max(peaks, key=lambda each: each.height)
        if not np.isfinite(best.height):
            raise ConvergenceError("The posterior's peak could not be found. Widen the priors.")
        return best

    def log_density(self, points: Floats) -> Floats:
        return self._log_density(list(points.T))

    @property
    def log_constant(self) -> float:
        return 0.0

    @cached_property
    def first_mode(self) -> Mode:
        return Mode(Laplace(self.bulk.point, lower_root(self.bulk.basis)), self.bulk.height)

    @cached_property
    def stated_margins(self) -> Mapping[int, Any]:
        return {} if self._piece else super().stated_margins

    def starts(self, origin: Mode) -> Iterable[Floats]:
        if origin is not self.first_mode or is_log_concave(self.kernel.response):
            return ()
        values = map(
            self.kernel.stated, resistant_starts(self.kernel, self._in_kernel(origin.laplace))
        )
        starts = (np.array(list(map(Domain.coordinate, self.supports, each))) for each in values)
        return [np.where(np.isfinite(each), each, origin.laplace.point) for each in starts]

    def climb(self, start: Floats, origin: Laplace) -> list[Mode]:
        return Target.climb(self, start, origin)

    def _in_kernel(self, laplace: Laplace) -> Laplace:
        z, steps = laplace.point, laplace.root.T
        moves = (self.kernel_points(z + steps) - self.kernel_points(z - steps)) / 2
        return Laplace(self.kernel_points(z[None])[0], lower_root(moves.T))

    @cached_property
    def kernel_laplace(self) -> Laplace:
        return self.pieces[0].kernel_laplace if self.pieces else self._in_kernel(self.laplace)

    @cached_property
    def peak(self) -> ascent.Peak:
        first = self.pieces[0] if self.pieces else self
        return ascent.Peak(first.kernel_points(first.bulk.point[None])[0], np.nan, 0.0)

    @cached_property
    def noncentred(self) -> Parameterisation:
        return Standardised(self)

    def objection(self, method: str, is_asked: bool) -> str | None:
        return None

    def importance_draws(self, is_asked: bool) -> importance.Weighted:
        return Target.importance_draws(self, is_asked)

    def _ranges(self, name: str, support: Domain, with_jumps: bool) -> list[Domain]:
        stated = self.factor.lumps.get(name)
        if stated is None:
            return [support]
        cuts = np.union1d(stated.valleys, stated.jumps if with_jumps else ())
        cuts = np.union1d(cuts.clip(support.low, support.high), [support.low, support.high])
        masses = np.diff(stated.distribution.cdf(cuts))
        return [
            Domain(*ends) for ends, mass in zip(pairwise(cuts), masses, strict=True) if mass > 1e-14
        ]

    @cached_property
    def pieces(self) -> "list[ConfinedTarget]":
        """The stretches between a stated prior's valleys and jumps, with the heaviest first."""
        if self._piece or not self.factor.lumps:
            return []
        for with_jumps in (True, False):
            named = zip(self.prior.names, self.supports, strict=True)
            ranges = [self._ranges(name, support, with_jumps) for name, support in named]
            if prod(map(len, ranges)) <= MOST_PIECES:
                break
        else:
            raise ConvergenceError(
                f"The priors for {', '.join(self.factor.lumps)} have more than {MOST_PIECES} "
                "combinations of peaks. Give smoother ones."
            )
        pieces = [type(self)(self.prior, self._device, each) for each in product(*ranges)]
        sizes = np.array([p.bulk.height + np.linalg.slogdet(p.bulk.basis)[1] for p in pieces])
        return [pieces[k] for k in np.argsort(-sizes) if sizes[k] > sizes.max() - _NEGLIGIBLE]

    def _best_alone(self, z: Floats, j: int, corners: Floats, spread: float) -> float:
        """Return the best value of one coordinate, which is exactly a corner if one is."""

        def along(values: Floats) -> Floats:
            return self._log_kernel([*z[:j], values, *z[j + 1 :]])

        best = z[j] + spread * locate(lambda t: along(z[j] + spread * t), 12, 1e-12).centre
        options = np.append(corners, best)
        return float(options[along(options).argmax()])

    def _between_corners(self, z: Floats, corners: Mapping[int, Floats], spreads: Floats) -> Floats:
        """Return the best point that is reached without crossing a corner, or leaving one."""
        from scipy.optimize import minimize

        ends = np.transpose([z - _FARTHEST * spreads, z + _FARTHEST * spreads])
        for j, each in corners.items():
            ends[j] = (
                each[each <= z[j]].max(initial=ends[j, 0]),
                each[each >= z[j]].min(initial=ends[j, 1]),
            )
        bounds, axes = (ends - z[:, None]) / spreads[:, None], np.eye(len(z))

        def lowered(t: Floats) -> tuple[float, Floats]:
            behind, ahead = (t[:, None] + [-1e-5, 1e-5]).clip(bounds[:, :1], bounds[:, 1:]).T - t
            moves = np.vstack([0 * t, axes * ahead, axes * behind])
            values = -self._log_kernel(list((z + (t + moves) * spreads).T))
            rises = np.subtract(*np.split(values[1:], 2))
            return values[0], np.nan_to_num(rises / (ahead - behind), posinf=0, neginf=0)

        t = minimize(lowered, 0 * z, jac=True, method="L-BFGS-B", bounds=bounds).x
        return np.select([t <= bounds[:, 0], t >= bounds[:, 1]], list(ends.T), z + t * spreads)

    def best_point(self) -> Floats | None:
        """Return the mode of the piece that rises highest; None if that is at its edge."""
        found = [(each.best_point(), each.peak.point) for each in self.pieces]
        if not found:
            return self._best_within()
        tops = np.array([peak if best is None else best for best, peak in found])
        return found[self.kernel.log_kernel(self.kernel.stated(tops)).argmax()][0]

    def _best_within(self) -> Floats | None:
        """Move cornered parameters one at a time, then all that are not at a corner together."""
        z, basis = max(self.modes, key=lambda each: each.height).laplace
        z = z.copy()
        spreads, stated = np.hypot.reduce(basis, axis=1), self.factor.corners
        corners = {
            j: self.supports[j].coordinate(np.array(stated[name]))
            for j, name in enumerate(self.prior.names)
            if name in stated
        }
        corners = {j: each[np.isfinite(each)] for j, each in corners.items()}
        for _ in range(_MOST_ROUNDS):
            before = z.copy()
            for j, values in corners.items():
                z[j] = self._best_alone(z, j, values, spreads[j])
            z = self._between_corners(z, corners, spreads) if corners else z
            free = np.array([z[j] not in corners.get(j, ()) for j in range(len(z))])
            found: Floats | None = z[free]
            if free.any():

                def on_face(moved: Points, free: Any = free, z: Floats = z) -> Floats:
                    given = iter(moved)
                    return self._log_kernel(
                        [next(given) if f else v for f, v in zip(free, z, strict=True)]
                    )

                face = np.linalg.inv(np.linalg.qr(np.linalg.inv(basis)[:, free], mode="r"))
                gaps = [np.abs(e - z[j]) / spreads[j] for j, e in corners.items() if free[j]]
                room = np.concatenate([[1.0], *gaps]).min()  # Its differences must span no corner.
                found = polish(
                    on_face, Peak(z[free], face * np.clip(20 * room, 0.01, 1), 0.0, True)
                )
                if found is None:  # It ran to an edge, or onto a corner that the next round keeps.
                    z[free] = maximise(on_face, z[free], spreads[free].min(), 1e-3).point
                else:
                    z[free] = found
            moved = np.abs((z - before) / spreads).max()
            if not corners or moved < 1e-3 or (found is None and moved > 100):
                return None if found is None else self.kernel_points(z[None])[0]
        raise ConvergenceError("The search for the mode did not settle. Use the median instead.")
