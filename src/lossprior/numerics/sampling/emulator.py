"""A costly smooth log-density in a few dimensions, from about a hundred of its values.

A radial basis interpolant (Duchon 1977) is given new points where it has its own mass, until they
change it little. So a bump that it invents is evaluated, and goes.
"""

from collections.abc import Callable

import numpy as np

from lossprior.errors import Declined
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.sampling import importance
from lossprior.numerics.sampling.proposals import Proposal

TOLERANCE = 0.035  # Of the sd of the last round's change, which bounds a mean's in sds.
_MOST_CLIMBS, _MOST_ROUNDS = 25, 14
_DEEPEST = 25.0  # A point this far below the best would only bend the fit near the mass.
_REACH = 6.0  # In sds. Beyond this the interpolant is not believed.
_TEMPERING = 0.45  # New points come from the density to this power, to hold its tails too.


class Emulator:
    """`evaluate(t)` gives a log-density's smooth part, then anything else to interpolate.

    `exact` gives the rest of it at rows of t. Each coordinate is at least its entry of `floor`.
    """

    def __init__(
        self, evaluate: Callable[[Floats], Floats], exact: Callable[[Floats], Floats], floor: Floats
    ) -> None:
        self._evaluate, self._exact, self.floor = evaluate, exact, floor
        self._points: list[Floats] = []
        self._values: list[Floats] = []
        self.centre, self.root, self.error = np.zeros(len(floor)), np.eye(len(floor)), np.inf

    def __len__(self) -> int:
        return len(self._points)

    def add(self, points: Floats) -> Floats:
        """Evaluate rows of t, and return the whole log-density at each."""
        for each in points:
            self._values.append(self._evaluate(each))
            self._points.append(each)
        return np.array([each[0] for each in self._values[-len(points) :]]) + self._exact(points)

    def forget(self) -> None:
        """Drop the values so far, because the function has changed."""
        self._points, self._values = [], []

    def climb(self, start: Floats, widths: Floats) -> None:
        """Move near the peak by a parabola along each axis in turn, and measure its widths."""
        centre, widths = start.copy(), widths.copy()
        (middle,) = self.add(centre[None])
        for _ in range(_MOST_CLIMBS):
            is_near = True
            for j, axis in enumerate(np.eye(len(centre))):
                low = max(-widths[j], (self.floor[j] - centre[j]) * 0.8)
                steps = np.array([0, low if low < -widths[j] / 4 else 2 * widths[j], widths[j]])
                heights = np.append(middle, self.add(centre + steps[1:, None] * axis))
                bend, slope, _ = np.polyfit(steps, np.fmax(heights - middle, -1e4), 2)
                width = min((-2 * min(bend, -1e-12)) ** -0.5, 2.5 * widths[j], 1.5)
                move = np.clip(
                    slope * width**2,
                    max(-3 * widths[j], (self.floor[j] - centre[j]) * 0.7),
                    3 * widths[j],
                )
                if abs(move) > 0.6 * width or width < widths[j] / 2.5:
                    is_near = False
                    steps, heights = (
                        np.append(steps, move),
                        np.append(heights, self.add((centre + move * axis)[None])),
                    )
                centre, middle = centre + steps[np.nanargmax(heights)] * axis, np.nanmax(heights)
                widths[j] = max(width, abs(move) / 1.5 if heights[-1] == middle else 0)
            if is_near:
                self.centre, self.root = centre, np.diag(widths)
                return
        raise Declined("The peak of the spreads' posterior could not be found.")

    def _fit(self) -> None:
        from scipy.interpolate import RBFInterpolator

        points, values = np.array(self._points), np.array(self._values)
        depths = np.nanmax(values[:, 0]) - values[:, 0]
        kept = (depths < _DEEPEST + 2 * len(self.centre)) & np.isfinite(values).all(1)
        self._frame = self.centre, np.linalg.inv(self.root).T
        scores, smoothing = (
            self._scores(points[kept]),
            1e-3 * np.exp(np.minimum(depths[kept] / 3, 9)),
        )
        self._smooth, self._rest = (
            RBFInterpolator(scores, each[kept], kernel="quintic", degree=2, smoothing=smoothing)
            for each in (values[:, 0], values[:, 1:])
        )

    def _scores(self, points: Floats) -> Floats:
        return (points - self._frame[0]) @ self._frame[1]

    def smooth(self, points: Floats) -> Floats:
        """Return the smooth part at rows of t, or minus infinity where it is out of bounds."""
        scores = self._scores(points)
        inside = (points > self.floor).all(1) & (
            (scores**2).sum(1) < _REACH**2 + 2 * len(self.floor)
        )
        values = np.full(len(points), -np.inf)
        values[inside] = self._smooth(scores[inside])
        return values

    def log_density(self, points: Floats) -> Floats:
        """Return the whole log-density."""
        return np.fmax(self.smooth(points) + self._exact(points), -np.inf)

    def rest(self, points: Floats) -> Floats:
        """Return the other interpolated quantities."""
        return floats(self._rest(self._scores(points)))

    def refine(self) -> None:
        """Add points until the fit settles, and set `centre` and `root` to the density's own."""
        size = len(self.centre)
        count = (size + 1) * (size + 2) // 2
        first = self.centre + 1.7 * importance.quasi_normals(size, 0, count) @ self.root.T
        self.add(np.where(first > self.floor, first, 2 * self.floor - first))
        self._fit()
        for _ in range(_MOST_ROUNDS):
            proposal = Proposal(self.centre, 1.5 * self.root, 8.0)
            points, log_proposal = proposal.points(importance.quasi_normals(size + 1, 0, 1024))
            before = self.log_density(points)
            tempered = importance.normalised(_TEMPERING * before - log_proposal)[0]
            self.add(points[self._apart(points, tempered, max(count * 2 // 3, 4))])
            self._fit()
            logs = self.log_density(points)
            # A change counts by the mass that either fit gives its place.
            shares = importance.normalised(np.maximum(logs, before) - log_proposal)[0]
            changes = np.nan_to_num(logs - before, posinf=3, neginf=-3).clip(-3, 3)
            self.error = float(np.sqrt(shares @ (changes - shares @ changes) ** 2))
            weights = importance.flattened(importance.normalised(logs - log_proposal)[0], 10 * size)
            self.centre, covariance = importance.mean_and_covariance(points, weights)
            self.root = floats(np.linalg.cholesky(covariance))
            if self.error < TOLERANCE * max(size / 2, 1):  # Each margin feels only a part of it.
                return
        raise Declined("The spreads' posterior is too irregular to interpolate.")

    def _apart(self, points: Floats, weights: Floats, count: int) -> list[int]:
        """Return draws that lie far from the known points, and from each other."""
        places, chosen = np.unique(importance.scattered(weights, 8 * count)), []
        scores, known = self._scores(points[places]), self._scores(np.array(self._points))
        gaps = ((scores[:, None] - known) ** 2).sum(-1).min(1)
        for _ in range(min(count, len(places))):
            chosen.append(int(places[best := gaps.argmax()]))
            gaps = np.minimum(gaps, ((scores - scores[best]) ** 2).sum(1))
        return chosen
