"""The member of a family that is nearest to some quantiles, cells or moments.

Each search gives None where the statement does not fix one member inside the family's ranges.
Callers silence NumPy's warnings.
"""

from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, ndtri_exp

from lossprior.beliefs.records import Records
from lossprior.beliefs.rescaled import log_masses
from lossprior.catalogue.family import Family
from lossprior.catalogue.kernels import kernels
from lossprior.catalogue.member import Distribution
from lossprior.models.loss import Standardisation
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.least_squares import Residuals, Solved, least_squares
from lossprior.numerics.optimise.peak import Peak, Points, maximise, polish
from lossprior.symbolic.domains import Domain
from lossprior.symbolic.stable import log1mexp

_SMALL_TAIL = -9.0  # The log of an upper tail that loses digits if it is taken from the cdf.
_TETHER = 0.05  # Keeps a start off the plateau on which a family tends to a simpler one.
_FARTHEST = 12.0  # How far a count's member may go toward a limit, in each coordinate.


def _scores(log_cdf: Floats, log_sf: Floats) -> Floats:
    return np.sign(log_sf - log_cdf) * ndtri_exp(np.minimum(log_cdf, log_sf))


class _Search:
    """Members as points in a frame around some `values`, which lie at about these `levels`."""

    def __init__(self, family: Family, values: Floats, levels: Floats) -> None:
        self.family, self.kernels = family, kernels(family)
        centre = float(values[np.abs(levels - 0.5).argmin()])
        self.frame = Standardisation.around(family, Records.exactly(values), centre)
        self._values = self.frame.x(values)

    def log_tails(self, x: Floats, points: Points) -> tuple[Floats, Floats]:
        """Return the log cdf and the log survival, with a row for each point."""
        u, x = [each[:, None] for each in points], self.frame.x(x)
        below = self.kernels.log_cdf(x, u)
        above = log1mexp(below)
        is_small = (above < _SMALL_TAIL).any()
        return below, self.kernels.log_sf(x, u) if is_small else above

    def scores(self, x: Floats, points: Points) -> Floats:
        """Return the normal scores of some values, with a row for each point."""
        return _scores(*self.log_tails(x, points))

    def solved(self, residuals: Residuals, may_misfit: bool) -> Solved | None:
        """Descend from an ordinary member and then, if need be, from the values' own best fit."""
        domains = self.family.domains
        start, is_linear = np.array([(each.ordinary, each.is_line) for each in domains]).T
        first = least_squares(residuals, start, is_linear)
        if first and first.rank == len(start) and (first.is_exact or may_misfit):
            return first

        def log_likelihood(u: Points) -> Floats:
            columns = [np.asarray(each)[..., None] for each in u]
            return self.kernels.log_density(self._values, columns).sum(-1)

        second = least_squares(residuals, maximise(log_likelihood, start, 0.3).point, is_linear)
        found = [each for each in (first, second) if each]
        return min(found, key=lambda each: (not each.is_exact, each.misfit), default=None)

    def member(self, point: Floats | None) -> Distribution | None:
        """Return the member at a point, if it lies inside the family's ranges."""
        if point is None:
            return None
        member = Distribution(self.family, list(map(float, self.frame.outward(list(point)))))
        values = dict(zip(self.family.names, self.family.values(member.u), strict=True))
        is_inside = all(low < values[k] < high for k, (low, high) in self.family.ranges.items())
        return member if is_inside else None


def to_cells(family: Family, cells: Records) -> tuple[Distribution | None, bool]:
    """Return the member with the greatest sum of p log P over cells, and whether each P is p."""
    support, edges = family.support, np.union1d(cells.low, cells.high)
    inner = edges[(edges > support.low) & (edges < support.high)]
    levels = cells.weights.cumsum()
    can_meet = len(inner) == len(cells) - 1
    values, at = cells.high[:-1], levels[:-1]
    if len(values) < len(family.names):  # The outermost edges, a little way in, must guide it too.
        values = np.concatenate([cells.low[:1], values, cells.high[-1:]])
        at = np.concatenate([cells.weights[:1] / 10, at, 1 - cells.weights[-1:] / 10])
        is_inside = np.isin(values, inner)
        values, at = values[is_inside], at[is_inside]
    if len(values) < len(family.names):
        return None, False
    search, scores = _Search(family, values, at), ndtri(at)
    found = search.solved(
        lambda points: search.scores(values, points) - scores, len(values) > len(family.names)
    )
    if found is None:
        return None, False
    if can_meet and found.is_exact:
        return search.member(found.point if found.rank == len(family.names) else None), True

    low, high = edges.searchsorted([cells.low, cells.high])
    is_inner = (edges > support.low) & (edges < support.high)
    ends = np.where(edges <= support.low, [[-inf], [0.0]], [[0.0], [-inf]])
    # Divided so that the sum bends about as much when all the cells but one lie in a far tail.
    weights = cells.weights / (1 - cells.weights.max() or 1)

    def fit(points: Points) -> Floats:
        tails = np.repeat(ends[:, None], len(points[0]), axis=1)
        tails[..., is_inner] = search.log_tails(inner, points)
        below, above = tails
        return log_masses(below[:, low], below[:, high], above[:, low], above[:, high]) @ weights

    return search.member(polish(fit, Peak(found.point, found.basis, 0.0, True))), False


def to_moments(family: Family, mean: float, sd: float | None) -> Distribution | None:
    """Return the one member with this mean, and with this sd if there is one."""
    support = family.support
    if len(family.names) > 1 + (sd is not None) or not support.low < mean < support.high:
        return None
    room = min(mean - support.low, support.high - mean)
    spread = min(sd or max(abs(mean), 1), room / 3)  # Narrow, so that its fit has the moments.
    steps = np.array([-1.0, 0.0, 1.0])
    values = mean + spread * steps
    search = _Search(family, values.round() if family.discrete else values, ndtr(steps))
    frame, domain = search.frame, Domain(support.low, support.high)
    # On the line a mean's error counts in sds, and elsewhere as a share of its room.
    unit = spread / frame.unit if domain.is_line else 1.0

    def residuals(points: Floats) -> Floats:
        found, u = search.kernels, list(points)
        gaps = [(domain.coordinate(found.mean(u)) - domain.coordinate(frame.x(mean))) / unit]
        if sd is not None:
            gaps.append(np.log(found.variance(u)) / 2 - np.log(sd / frame.unit))
        return np.transpose(gaps)

    found = search.solved(residuals, False)
    is_met = found and found.is_exact and found.rank == len(family.names)
    return search.member(found.point) if found and is_met else None


def to_counts(family: Family, levels: Floats, values: Floats) -> Distribution | None:
    """Return the member that meets every F(q - 1) < p <= F(q) by the widest margin, if any does."""
    from scipy.optimize import minimize

    support, search = family.support, _Search(family, values, levels)
    ends = np.concatenate([values - 1, values])

    def chances(points: Floats) -> Floats:
        return np.exp(search.log_tails(ends, points)[0]).reshape(-1, 2, len(values))

    # At an end of the support one side holds for every member, and so prefers none.
    binds = np.array([values > support.low, values < support.high])
    # The start has each level part of the way through its count, which owns half of each gap.
    halves = np.convolve([0, *levels, 1], [0.5, 0.5], "valid")
    first = np.where(binds[0], halves[values.searchsorted(values)], 0)
    last = np.where(binds[1], halves[values.searchsorted(values, "right")], 1)
    log_shares = np.log(np.array([last - levels, levels - first]) / (last - first))

    def gaps_in_scores(points: Floats) -> Floats:
        tails = np.reshape(search.log_tails(ends, points), (2, -1, 2, len(values))) + log_shares
        gaps = _scores(*np.logaddexp.reduce(tails, axis=2)) - ndtri(levels)
        return np.hstack([gaps, _TETHER * np.arcsinh(points.T)])

    found = search.solved(gaps_in_scores, True)
    if found is None:
        return None
    unit = float(np.diff(chances(found.point[:, None])[0], axis=0).min()) or 1.0

    def margins(steps: Floats) -> Floats:
        at = chances(found.point[:, None] + found.basis @ steps)
        gaps = ((at - levels) * [[-1], [1]])[:, binds]
        if not binds.any(1).all():  # Nothing else keeps the member from a certainty at that end.
            gaps = np.column_stack([gaps, 1 - at[:, 1, 0] + at[:, 0, 0]])
        return gaps / unit

    size = len(found.point)
    limits = [(-_FARTHEST, _FARTHEST)] * size + [(None, None)]
    best = minimize(
        lambda z: -z[-1],
        np.append(np.zeros(size), margins(np.zeros((size, 1))).min()),
        jac=lambda z: -np.eye(size + 1)[-1],
        method="SLSQP",
        bounds=limits,
        constraints=_above_the_last(margins, size),
        options={"ftol": 1e-10},
    ).x[:-1]
    is_met = margins(best[:, None]).min() > 0
    return search.member(found.point + found.basis @ best if is_met else None)


def _above_the_last(margins: Callable[[Floats], Floats], size: int) -> dict[str, Any]:
    """Return SciPy's form of the constraint that each margin exceeds a point's last entry."""
    moves = 1e-4 * np.hstack([np.eye(size), -np.eye(size)])

    def slopes(z: Floats) -> Floats:
        ahead, behind = np.split(margins(z[:-1, None] + moves), 2)
        return np.column_stack([(ahead - behind).T / 2e-4, -np.ones(ahead.shape[1])])

    return {"type": "ineq", "fun": lambda z: margins(z[:-1, None])[0] - z[-1], "jac": slopes}
