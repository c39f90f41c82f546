"""A costly smooth log-density in a few dimensions, from about a hundred of its values.

An interpolant is given new points where it has its own mass, until they change it little. So a
bump that it invents is evaluated, and goes.
"""

from collections.abc import Callable

import numpy as np

from lossprior.errors import Declined
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.interpolation.radial import Polyharmonic
from lossprior.numerics.sampling import importance
from lossprior.numerics.sampling.proposals import Proposal

TOLERANCE = 0.035  # Of the sd of the last round's change, which bounds a mean's in sds.
_MOST_CLIMBS, _MOST_ROUNDS = 25, 14
_DEEPEST = 25.0  # A point this far below the best would only bend the fit near the mass.
_REACH = 6.0  # In sds. Beyond this the interpolant is not believed.
_MOST_DRAWS = 2**16
_FARTHEST = 15.0  # In t, past which a value would be rounding error.
_FOR_TAILS = 0.7
_TEMPERING = 0.45  # New points come from the density to this power, to hold its tails too.


class Emulator:
    """`evaluate` gives, for each row of t, a log-density's smooth part and more to interpolate.

    `exact` gives the rest of the log-density. Each coordinate is at least its entry of `floor`.
    """

    def __init__(
        self, evaluate: Callable[[Floats], Floats], exact: Callable[[Floats], Floats], floor: Floats
    ) -> None:
        self._evaluate, self._exact, self.floor = evaluate, exact, floor
        self.centre, self.root, self.error = np.zeros(len(floor)), np.eye(len(floor)), np.inf
        self.forget()

    def __len__(self) -> int:
        return sum(map(len, self._points))

    def add(self, points: Floats) -> Floats:
        """Evaluate rows of t, and return the whole log-density at each."""
        self._values.append(self._evaluate(points))
        self._points.append(points)
        return np.fmax(self._values[-1][:, 0] + self._exact(points), -1e300)

    def squared_distance(self, points: Floats) -> Floats:
        """Return how far rows of t are from the peak as far as that is known, in squared sds."""
        return (np.linalg.solve(self.root, (points - self.centre).T) ** 2).sum(0)

    def forget(self) -> None:
        """Drop the values so far, because the function has changed."""
        self._points, self._values = list[Floats](), list[Floats]()

    def climb(self, start: Floats, widths: Floats) -> None:
        """Move near the peak by a parabola along each axis, and measure its widths."""
        centre, best, top = start, start, -np.inf
        for _ in range(_MOST_CLIMBS):
            self.centre, self.root, room = centre, np.diag(widths), centre - self.floor
            low = np.where(room < widths / 3, 2 * widths, -np.minimum(widths, 0.8 * room))
            points = centre + np.vstack([0 * low, np.diag(low), np.diag(widths)])
            heights = self.add(points)
            has_overshot = heights[0] < top - 1
            if heights.max() > top:
                best, top = points[heights.argmax()], heights.max()
            if has_overshot:
                centre, widths = best, 0.7 * widths
                continue
            behind, ahead = np.fmax(heights[1:] - heights[0], -1e6).reshape(2, -1) / [low, widths]
            bends = (ahead - behind) / (widths - low)
            sds = np.minimum(
                (-2 * np.minimum(bends, -1e-12)) ** -0.5, np.minimum(2.5 * widths, 1.5)
            )
            moves = ((ahead - bends * widths) * sds**2).clip(
                -np.minimum(3 * widths, 0.7 * room), 3 * widths
            )
            centre = centre + moves
            if (np.abs(moves) < 1.2 * sds).all() and (sds > widths / 3).all():
                self.centre, self.root = centre, np.diag(sds)
                return
            widths = np.maximum(
                1.3 * sds, np.abs(moves) / 3 + (np.abs(moves) > 2.9 * widths) * widths
            )
        raise Declined("The peak of the spreads' posterior could not be found.")

    def _fit(self) -> None:
        points, values = np.vstack(self._points), np.vstack(self._values)
        depths = np.nanmax(values[:, 0]) - values[:, 0]
        kept = (depths < _DEEPEST + 2 * len(self.centre)) & np.isfinite(values).all(1)
        self._frame = self.centre, np.linalg.inv(self.root).T
        smoothing = 1e-3 * np.exp(np.minimum(depths[kept] / 3, 9))
        self._spline = Polyharmonic(self._scores(points[kept]), values[kept], smoothing)

    def _scores(self, points: Floats) -> Floats:
        return (points - self._frame[0]) @ self._frame[1]

    def smooth(self, points: Floats) -> Floats:
        """Return the smooth part at rows of t, or minus infinity where it is out of bounds."""
        scores = self._scores(points)
        inside = (points > self.floor).all(1) & (
            (scores**2).sum(1) < _REACH**2 + 2 * len(self.floor)
        )
        values = np.full(len(points), -np.inf)
        values[inside] = self._spline(scores[inside], 0)
        return values

    def log_density(self, points: Floats) -> Floats:
        """Return the whole log-density."""
        return np.fmax(self.smooth(points) + self._exact(points), -np.inf)

    def rest(self, points: Floats) -> Floats:
        """Return the other interpolated quantities."""
        return self._spline(self._scores(points), slice(1, None))

    def _around(self, count: int) -> tuple[Floats, Floats]:
        proposal = Proposal(self.centre, 1.5 * self.root, 8.0)
        return proposal.points(importance.quasi_normals(len(self.centre) + 1, 0, count))

    def _move_to(self, points: Floats, log_weights: Floats) -> None:
        weights = importance.flattened(importance.normalised(log_weights)[0], 10 * len(self.centre))
        self._pilot = points, weights
        self.centre, covariance = importance.mean_and_covariance(points, weights)
        self.root = floats(np.linalg.cholesky(covariance))

    def refine(self) -> None:
        """Add points until the fit settles, and set `centre` and `root` to the density's own."""
        size = len(self.centre)
        count = (size + 1) * (size + 2) // 2
        first = self.centre + 1.7 * importance.quasi_normals(size, 0, count) @ self.root.T
        self.add(np.where(first > self.floor, first, 2 * self.floor - first))
        self._fit()
        for _ in range(_MOST_ROUNDS):
            points, log_proposal = self._around(1024)
            before = self.log_density(points)
            tempered = importance.normalised(_TEMPERING * before - log_proposal)[0]
            self.add(points[self._apart(points, tempered, max(count * 2 // 3, 4))])
            self._fit()
            logs = self.log_density(points)
            # A change counts by the mass that either fit gives its place, and more in the tails.
            shares = importance.normalised(_FOR_TAILS * np.maximum(logs, before) - log_proposal)[0]
            changes = np.nan_to_num(logs - before, posinf=3, neginf=-3).clip(-3, 3)
            self.error = float(np.sqrt(shares @ (changes - shares @ changes) ** 2))
            self._move_to(points, logs - log_proposal)
            if self.error < TOLERANCE * max(size / 2, 1):  # Each margin feels only a part of it.
                return
        raise Declined("The spreads' posterior is too irregular to interpolate.")

    def draws(self, more: Callable[[Floats], Floats], wanted: float) -> importance.Weighted:
        """Return importance draws of the log-density plus `more`, of about this worth."""
        is_bounded, floor = self.floor > -np.inf, np.nan_to_num(self.floor, neginf=0)

        # A density that is cut off at its floor is near normal in the root of the distance.
        def placed(roots: Floats) -> Floats:
            return floor + np.where(is_bounded, roots**2, roots)

        def log_density(roots: Floats) -> Floats:
            t = placed(roots)
            return self.log_density(t) + more(t) + np.log(2 * roots[:, is_bounded]).sum(1)

        t, weights = self._pilot
        roots = np.where(is_bounded, np.sqrt(np.abs(t - floor)), t)
        centre, covariance = importance.mean_and_covariance(roots, weights)
        proposal = Proposal(centre, floats(np.linalg.cholesky(covariance)), 10.0)
        count = 512
        for _ in range(3):
            normals = importance.quasi_normals(len(centre) + 1, 0, count)
            found = importance.weigh(log_density, proposal, normals)
            if (ess := importance.effective_size(found.weights)) > wanted:
                if self._is_sound(found):
                    return found._replace(points=placed(found.points))
                break
            if count == 512:
                proposal = importance.matched(found.points, found.weights, proposal)
            if not ess * _MOST_DRAWS > 2 * count * wanted:
                break
            count = -int(-1.1 * count * wanted / ess // 512) * 512
        found = importance.by_mixture(log_density, found, most=_MOST_DRAWS)
        if not found.is_sound():
            raise Declined("The spreads' posterior is too irregular to sample.")
        return found._replace(points=placed(found.points))

    def _is_sound(self, found: importance.Weighted) -> bool:
        return True  # With a bounded reach, the weights have no tail that the draws could miss.

    def _apart(self, points: Floats, weights: Floats, count: int) -> list[int]:
        """Return draws that lie far from the known points, and from each other."""
        places, chosen = np.unique(importance.scattered(weights, 8 * count)), []
        scores, known = self._scores(points[places]), self._scores(np.vstack(self._points))
        gaps = ((scores[:, None] - known) ** 2).sum(-1).min(1)
        for _ in range(min(count, len(places))):
            chosen.append(int(places[best := gaps.argmax()]))
            gaps = np.minimum(gaps, ((scores - scores[best]) ** 2).sum(1))
        return chosen


class Direct(Emulator):
    """The same, for a function that is so quick that every draw can have its own value.

    A batch that `smooth` has had is not worked out again for `rest`.
    """

    def forget(self) -> None:
        super().forget()
        self._known: dict[bytes, Floats] = {}

    def smooth(self, points: Floats) -> Floats:
        is_near = (points > self.floor) & (np.abs(points - self.centre) < _FARTHEST)
        inside = np.asarray(is_near.all(1))
        values = self._evaluate(np.where(inside[:, None], points, self.centre))
        self._known[points.tobytes()] = values
        return np.where(inside, values[:, 0], -np.inf)

    def rest(self, points: Floats) -> Floats:
        known = self._known.get(points.tobytes())
        return (self._evaluate(points) if known is None else known)[:, 1:]

    def refine(self) -> None:
        self.error = 0.0
        for _ in range(2):
            points, log_proposal = self._around(512)
            self._move_to(points, self.log_density(points) - log_proposal)

    def _is_sound(self, found: importance.Weighted) -> bool:
        return found.is_sound()
