"""Derived quantities, from the family at weighted draws of its parameters."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from lossprior.catalogue.member import Distribution
from lossprior.errors import InputError
from lossprior.inference.existence.regression import Prober
from lossprior.models.regression.response import Response
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.distributions.drawn import Drawn
from lossprior.numerics.tails.poles import lines_through, moments_past_poles

MAX_DERIVED_VALUES = 100_000_000
_FEWEST_POINTS = 37
_LINES, _MANY_ENTRIES = 3, 50  # Any one line crosses a pole that is a plane, as most are.
_quietly = np.errstate(all="ignore")


class AtRows(Distribution):
    """The family at draws (the first axis) and rows (the last); it knows the coefficients too."""

    def __init__(
        self, response: Response, arguments: list[Floats], named: Callable[[], Mapping[str, Floats]]
    ) -> None:
        super().__init__(response.family, np.broadcast_arrays(*response.coordinates(*arguments)))
        self.response, self._named = response, named

    @property
    def parameters(self) -> dict[str, Any]:
        """The family's parameters, and the regression's under their own names."""
        return {**super().parameters, **self._named()}


Members = Callable[[Floats, Any, bool], AtRows]
"""Gives the family at points and at a slice of the new rows; if asked, with the rows first."""


def at_points(fn: Callable[[Any], Any], members: Members, n_rows: int, points: Floats) -> Floats:
    """Return fn(f), with a row for each point."""
    # The number of points is made one that no number of rows or of entries can be confused with.
    count = max(len(points), _FEWEST_POINTS)
    count += count == n_rows
    padded = points if count == len(points) else points[np.arange(count) % len(points)]

    def result(rows_first: bool) -> Floats:
        given = fn(members(padded, slice(None), rows_first))
        try:
            return floats(given)
        except (TypeError, ValueError):
            raise InputError(f"The function must give numbers, but gave {given!r:.60}.") from None

    values = result(False)
    if count not in values.shape[:1] + values.shape[-1:]:
        values = result(True)  # It picks rows as in f.mean()[1].
    if values.shape[:1] != (count,):
        if values.shape[-1:] != (count,):
            raise InputError(
                "The function must give a value for each draw. f's methods return arrays of shape "
                "(draws, rows), so a difference of two rows is f.mean()[:, 1] - f.mean()[:, 0]."
            )
        values = np.moveaxis(values, -1, 0)
    return (values[:, 0] if values.shape[1:] == (1,) else values)[: len(points)]


@_quietly
def derived(
    fn: Callable[[Any], Any],
    members: Members,
    n_rows: int,
    points: Floats,
    weights: Floats,
    prober: Prober,
) -> Drawn:
    """Return the distribution of fn(f), with its moments judged along the probes."""
    if len(points) * n_rows > MAX_DERIVED_VALUES:
        raise InputError(
            f"derive takes up to {MAX_DERIVED_VALUES // len(points):,} rows at a time here, not "
            f"{n_rows:,}. Split the new rows."
        )
    applied = partial(at_points, fn, members, n_rows)
    probes = prober(applied)
    values = applied(np.vstack([points, probes.near, probes.far, weights @ points]))
    drawn, near, far, centre = np.split(values, len(points) + len(probes.falls) * np.arange(3))
    undefined = np.isnan(drawn)
    if undefined.any():
        share = float(np.max(np.tensordot(weights, undefined, 1)))
        if share > 1e-7:
            raise InputError(
                f"The function gives NaN for parameters that hold {share:.2g} of the probability. "
                "Make it defined for every member of the family."
            )
        drawn = np.where(undefined, centre[0], drawn)
    n_moments = probes.n_moments(near, far, centre[0])
    if np.any(n_moments):
        count = _LINES if drawn[0].size < _MANY_ENTRIES else 1
        lines = lines_through(points, weights, count, probes.is_free)
        left = moments_past_poles(applied, *lines, probes.log_density)
        n_moments = np.minimum(n_moments, left.reshape(drawn.shape[1:]))
    return Drawn(drawn, weights, n_moments)
