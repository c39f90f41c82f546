"""The coefficients' conditional for normal rows, from sums of squares and not from the rows."""

from math import log, pi

import numpy as np

from lossprior.models.hierarchy.conditional import Quadratic
from lossprior.models.hierarchy.integral import in_blocks
from lossprior.models.hierarchy.linearised import Linearised
from lossprior.models.hierarchy.rows import GroupedRows
from lossprior.models.hierarchy.space import Space
from lossprior.numerics import stacks
from lossprior.numerics.arrays import Floats


class Reduced:
    """The largest grouping is summed out group by group; the others' effects are more columns.

    `cost` is about how many array cells one point takes.
    """

    def __init__(self, space: Space, rows: GroupedRows, start: Floats) -> None:
        self._space, self._rows, parts = space, rows, space.split(start[None])
        inner = int(np.argmax([len(each) * len(each.z) for each in rows.members]))
        self._places, self._n_outer, more = {}, 0, []
        for j, each in enumerate(rows.members):
            if j != inner:
                more.append(each.adder(each.z).toarray())
                places = self._n_outer + np.arange(len(more[-1]))
                self._places[j], self._n_outer = places.reshape(len(each.z), -1), places[-1] + 1
        self._squares = squares = Linearised(rows, inner, parts, more=more)
        width, size = len(squares.within), len(squares.root)
        self.cost = squares.n_designs * size**2 * (4 + width**2 // 60) + width**2 + width**3 // 20
        # Like the rows' own terms, the values leave out their constant.
        at_start = rows.log_values(rows.predictor(parts.gamma), parts.v)[0]
        residual = squares.within[-1, -1] + (squares.between[..., -1] ** 2).sum()
        self._level = at_start + residual / 2 + (width - 1) * log(2 * pi) / 2

    def table(self, prior: Quadratic, points: Floats) -> Floats:
        """Return the log integral, the log of its height in γ, and γ's mode and covariance root."""
        squares, outer = self._squares, self._n_outer
        level, pull = prior.at(squares.origin[:, None])

        def compute(block: Floats) -> Floats:
            parts = self._space.split(block)
            logs, matrices = squares.expanded(parts)
            logs += self._level + level
            logs += self._rows.records.total / 2 * np.log(squares.tightening(parts.v))
            matrices[outer:-1, outer:-1] += prior.precision[..., None]
            matrices[-1, outer:-1] += pull
            for j, places in self._places.items():
                second = parts.effects[j]
                matrices[places[:, None], places] += second.precision[:, :, :, 0]
                logs += (
                    places.shape[1] * second.log_density(np.zeros((len(places), 1, 1, 1))).ravel()
                )
            root = stacks.cholesky(matrices[:-1, :-1])
            half = stacks.solve_lower(root, matrices[-1, :-1])
            logs += ((half * half).sum(0) - matrices[-1, -1]) / 2 - stacks.log_determinant(root)
            own = root[outer:, outer:]
            inverse = stacks.solve_upper(own, stacks.identity(len(own), 1))
            mode = squares.origin[:, None] + stacks.times(inverse, half[outer:])
            return np.vstack([logs, stacks.log_determinant(own), mode, *inverse])

        return in_blocks(compute, points, self.cost // 8).T
