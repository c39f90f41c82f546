"""A few beta, gamma or normal components that stand for a distribution of one number.

References
----------
Dalal and Hall (1983). Approximating priors by mixtures of natural conjugate priors. Journal of the
Royal Statistical Society B 45(2), 278-286.
"""

from collections.abc import Callable
from math import inf
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.transformed import at_scores
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.noted_frame import NotedFrame
from lossprior.symbolic.domains import Domain

MOST_COMPONENTS, _MOST_CHOSEN = 8, 5
_CLOSE = 0.002  # In any probability; a protocol quotes them to two decimals.
_SCORES = np.linspace(-5, 5, 401)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(3)
_DIGITS = 4


class _Kind(NamedTuple):
    """A family, whose `stated` parameters come from a centre and a precision of the coordinate.

    `log_density` may leave out what no parameter changes.
    """

    name: str
    columns: tuple[str, str]
    domain: Domain
    stated: Callable[[Floats, Floats], tuple[Floats, Floats]]
    log_density: Callable[[Floats, Any, Any], Floats]
    cdf: Callable[[Floats, Any, Any], Floats]


# Each precision is about that of the coordinate, so that one start suits all three.
_KINDS = {
    (0.0, 1.0): _Kind(
        "beta",
        ("a", "b"),
        Domain(0.0, 1.0),
        lambda centre, p: (p * (1 + np.exp(centre)), p * (1 + np.exp(-centre))),
        lambda x, a, b: a * np.log(x) + b * np.log1p(-x) - special.betaln(a, b),
        lambda x, a, b: special.betainc(a, b, x),
    ),
    (0.0, inf): _Kind(
        "gamma",
        ("shape", "rate"),
        Domain(0.0, inf),
        lambda centre, p: (p, p * np.exp(-centre)),
        lambda x, a, b: a * np.log(b * x) - b * x - special.gammaln(a),
        lambda x, a, b: special.gammainc(a, b * x),
    ),
    (-inf, inf): _Kind(
        "normal",
        ("mean", "sd"),
        Domain(),
        lambda centre, p: (centre, p**-0.5),
        lambda x, mean, sd: -(((x - mean) / sd) ** 2) / 2 - np.log(sd),
        lambda x, mean, sd: special.ndtr((x - mean) / sd),
    ),
}


class MixtureTable(NotedFrame):
    """A row for each component. `attrs` also holds their `family` and the `distance`."""

    @property
    def distance(self) -> float:
        """The largest gap between the mixture's cdf, as it is printed, and the exact one."""
        return float(self.attrs["distance"])


@np.errstate(all="ignore")
def as_mixture(distribution: Univariate, low: float, high: float, k: int | None) -> MixtureTable:
    """Return `k` components on a range, or the fewest that come close, as rounded numbers."""
    if k is not None and not (isinstance(k, Integral) and 1 <= k <= MOST_COMPONENTS):
        raise InputError(f"k is a number of components from 1 to {MOST_COMPONENTS}, not {k!r}.")
    if distribution.discrete:
        raise InputError("as_mixture needs a prior with a density. Quote its weights instead.")
    kind = _KINDS[(0, 1) if low >= 0 and high <= 1 else (0, inf) if low >= 0 else (-inf, inf)]
    fit, found = _Fit(kind, distribution), []
    for _ in range(k or _MOST_CHOSEN):
        found.append(fit.grown())
        if k is None and found[-1][0] < _CLOSE:
            break
    distance, rows = found[-1] if k else min(found, key=lambda each: each[0])
    table = MixtureTable(rows[np.argsort(-rows[:, 0])], columns=["weight", *kind.columns])
    note = (
        f"{kind.name.capitalize()} components. Their cdf is within {distance:.2g} of the prior's."
    )
    table.attrs = {"family": kind.name, "distance": distance, "notes": [note]}
    return table


class _Fit:
    """The least Kullback-Leibler divergence, with one more component at each step.

    A component's row holds its log weight, and its centre and log precision in the bulk's units.
    """

    def __init__(self, kind: _Kind, distribution: Univariate) -> None:
        self.kind, self.quantiles = kind, at_scores(distribution, _SCORES)
        u = kind.domain.coordinate(self.quantiles)
        low, self.centre, high = np.interp([-1, 0, 1], _SCORES[np.isfinite(u)], u[np.isfinite(u)])
        self.unit, self.rows, u = (high - low) / 2, np.empty((0, 3)), u[np.isfinite(u)]
        # Even steps are added to the quantiles, which leap over a valley between two peaks.
        edges = np.union1d(u[::5], np.linspace(u[len(u) // 5], u[-len(u) // 5], 40))
        half = np.diff(edges)[:, None] / 2
        u = (edges[:-1, None] + half * (1 + _NODES)).ravel()
        self.x = kind.domain.value(u)
        logs = distribution.logpdf(self.x) + kind.domain.log_slope(u)
        self.masses = special.softmax(logs + np.log(half * _WEIGHTS).ravel())

    def _stated(self, centres: Floats, log_precisions: Floats) -> tuple[Floats, Floats]:
        precisions = np.exp(log_precisions) / self.unit**2
        return self.kind.stated(self.centre + self.unit * centres, precisions)

    def _loss(self, flat: Floats) -> tuple[float, Floats]:
        log_weights, centres, log_precisions = flat.reshape(-1, 3).T[..., None]
        steps = 1e-4 * np.array([[0, 1, -1, 0, 0], [0, 0, 0, 1, -1]])[..., None, None]
        logs = self.kind.log_density(
            self.x, *self._stated(centres + steps[0], log_precisions + steps[1])
        )
        log_weights = log_weights - np.logaddexp.reduce(log_weights)
        total = np.logaddexp.reduce(log_weights + logs[0])
        shares = np.exp(log_weights + logs[0] - total) * self.masses
        slopes = np.vecdot((logs[1::2] - logs[2::2]) / 2e-4, shares)
        gradient = np.column_stack([shares.sum(1) - np.exp(log_weights[:, 0]), *slopes])
        value = -float(total @ self.masses)
        return (value, -gradient.ravel()) if np.isfinite(value) else (inf, 0 * flat)

    def _starts(self) -> list[Floats]:
        """Return the fit so far with a broad component added, or one split, or one on a miss."""
        rows = self.rows
        if not len(rows):
            return [np.zeros((1, 3))]
        starts = [np.vstack([rows, [rows[:, 0].max() - 3, 0, rows[:, 2].min() - 1.5]])]
        heaviest = rows[:, 0].argmax()
        sd = np.exp(-rows[heaviest, 2] / 2)
        for move in ([0, 0.6 * sd, 0], [0, 0, 0.7]):
            pair = rows[heaviest] + np.outer([1, -1], move) - [np.log(2), 0, 0]
            starts.append(np.vstack([np.delete(rows, heaviest, 0), pair]))
        lacking = np.diff(self._gaps(self._table(rows))[::8]).argmin() * 8
        at = (
            self.kind.domain.coordinate(self.quantiles[[lacking, lacking + 8]]) - self.centre
        ) / self.unit
        row = [rows[:, 0].max() - 2, at.mean(), -2 * np.log(2 * np.ptp(at))]
        return [*starts, np.vstack([rows, row])] if np.isfinite(row).all() else starts

    def _table(self, rows: Floats) -> Floats:
        return np.column_stack([special.softmax(rows[:, 0]), *self._stated(*rows.T[1:])])

    def _gaps(self, table: Floats) -> Floats:
        cdfs = self.kind.cdf(self.quantiles[:, None], *table.T[1:])
        return cdfs @ table[:, 0] - special.ndtr(_SCORES)

    def grown(self) -> tuple[float, Floats]:
        """Add a component, and return the distance and the table."""
        fits = [
            optimize.minimize(self._loss, start.ravel(), jac=True, method="BFGS", tol=1e-7)
            for start in self._starts()
        ]
        self.rows = min(fits, key=lambda each: each.fun).x.reshape(-1, 3)
        table = self._table(self.rows)
        # A narrow component needs more digits, since rounding must move it little beside its sd.
        sizes = np.abs(table[:, 1:])
        if self.kind is _KINDS[-inf, inf]:
            sizes[:, 0] = sizes[:, 1]
        else:
            sizes /= np.sqrt(np.maximum(sizes[:, :1] / 100, 1))
        scales = 10.0 ** (_DIGITS - 1 - np.floor(np.log10(sizes)))
        table[:, 1:], table[:, 0] = np.round(table[:, 1:] * scales) / scales, table[:, 0].round(4)
        heaviest = table[:, 0].argmax()
        table[heaviest, 0] = round(table[heaviest, 0] + 1 - table[:, 0].sum(), 4)
        return float(np.abs(self._gaps(table)).max()), table
