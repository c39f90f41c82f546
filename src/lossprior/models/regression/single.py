"""A layout whose blocks of draws by rows are in single precision."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lossprior.models.regression.layout import DesignMatrix
from lossprior.models.regression.tabulated import Tabulated
from lossprior.numerics.arrays import Floats
from lossprior.symbolic.single import in_single, is_compiled


class SingleDesignMatrix(DesignMatrix):
    """The same dense rows and basis. Sums over more than a block stay in double precision."""

    dtype = np.float32

    def __init__(self, layout: DesignMatrix) -> None:
        vars(self).update(vars(layout))
        self._parts = tuple(map(SingleDesignMatrix, self._parts))
        self.offset, self.constant = (
            None if each is None else self.cast(each) for each in (self.offset, self.constant)
        )

    def columns_at(self, rows: Any) -> Any:
        return self.cast(self.columns[:, rows])

    def in_tile(self, points: Floats, columns: Any, rows: Any) -> list[Any]:
        # NumPy is quick along one axis only, so that is the longer of the draws and the rows.
        by_draw = points.T.astype(self.dtype, order="C")
        if len(points) > columns.shape[1]:
            etas = [(columns[span].T @ by_draw[span]).T for span in self.spans]
        else:
            etas = [by_draw[span].T @ columns[span] for span in self.spans]
        if self.offset is not None:
            etas[0] += self.offset[rows]
        return [*etas, *by_draw[self.size :, :, None]]

    def native(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if is_compiled(function):
            return in_single(function)
        if isinstance(function, Tabulated):
            return function
        return lambda *arrays: function(*(np.asarray(each, np.float64) for each in arrays))
