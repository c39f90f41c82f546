"""Quadrature over exact rows in single precision, for a sampler that needs very many points."""

import numpy as np

from lossprior.models.hierarchy.quadrature import Quadrature
from lossprior.models.hierarchy.rows import Given, GroupedRows, Slopes
from lossprior.models.hierarchy.space import Parts
from lossprior.models.regression.forms import forms
from lossprior.numerics.arrays import Floats
from lossprior.symbolic.single import in_single

_SETTLED = 4.0  # Of the squared Newton decrement, before one last step. The rule forgives the rest.


class _SingleGiven(Given):
    """It leaves out the terms that have no linear predictor."""

    def __init__(self, rows: GroupedRows, parts: Parts) -> None:
        super().__init__(rows, 0, rows.predictor(parts.gamma).astype(np.float32), parts.v)
        self._form, self._y = (
            forms(rows.response).moving,
            np.float32(rows.records.low[:, None, None]),
        )
        self._rest = rows.terms.arguments(slice(None), self.eta, parts.v)[1:]

    def values(self, effects: Floats) -> Floats:
        eta = self._predictor(effects.astype(np.float32))
        return self.rows.by_group(0, in_single(self._form.value)(self._y, eta, *self._rest))

    def slopes(self, effects: Floats) -> Slopes:
        eta = self._predictor(effects.astype(np.float32))
        value, first, bend = in_single(self._form.derivatives(1, True))(self._y, eta, *self._rest)
        terms = np.broadcast_arrays(value, first, np.where(bend > 0, bend, first * first))
        value, first, bend = (self.rows.by_group(0, each, k) for k, each in enumerate(terms))
        return value, first, bend


class SingleQuadrature(Quadrature):
    """The same rule as `exact`, which also takes the points at which this one overflows."""

    def __init__(self, exact: Quadrature) -> None:
        vars(self).update(vars(exact), exact=exact, settled=_SETTLED)

    exact: Quadrature

    def _given(self, tile: GroupedRows, parts: Parts) -> Given:
        return _SingleGiven(tile, parts)

    def log_values(self, points: Floats) -> Floats:
        own = np.array(self.space.split(points).v[len(self.rows.response.further) :])
        values = super().log_values(points) + self.rows.terms.free_values(own[..., None])
        if (is_lost := ~np.isfinite(values)).any():
            values[is_lost] = self.exact.log_values(points[is_lost])
        return values
