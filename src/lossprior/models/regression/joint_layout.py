"""The layout of several linear predictors, whose coefficients lie end to end in γ."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from lossprior.models.regression.layout import DesignMatrix
from lossprior.models.regression.rows import Predictors
from lossprior.numerics.arrays import Floats


class JointLayout(DesignMatrix):
    """Each of the `parts` has its own basis. `predictor`, `offset` and `level` are the first's."""

    def __init__(self, stacked: Predictors, weights: Floats) -> None:
        self.spans, self.offset, self.constant = stacked.spans, stacked.offset, stacked.constant
        self.n_rows, self.size = stacked.matrix.shape
        first, *rest = (stacked.matrix[:, span] for span in self.spans)
        alone = [replace(stacked, matrix=first, owners=None), *map(Predictors, rest)]
        self._parts = parts = tuple(DesignMatrix(each, weights) for each in alone)
        self.columns = np.vstack([part.columns for part in parts])
        self.to_stated = block_diag(*(part.to_stated for part in parts))
        starts = zip(parts, self.spans, strict=True)
        self.collinear = tuple(span.start + j for part, span in starts for j in part.collinear)
        level = self.main.level
        self.level = None if level is None else np.pad(level, (0, self.size - len(level)))

    def _pieces(self, values: Floats) -> Sequence[tuple[DesignMatrix, Floats]]:
        return [(part, values[..., s]) for part, s in zip(self.parts, self.spans, strict=True)]

    @property
    def log_volume(self) -> float:
        return sum(part.log_volume for part in self.parts)

    def gram(self, weights: Floats, roughly: bool = False) -> Floats:
        return np.asarray(block_diag(*(part.gram(weights, roughly) for part in self.parts)))

    def from_stated(self, coefficients: Floats) -> Floats:
        return np.concatenate([p.from_stated(each) for p, each in self._pieces(coefficients)], -1)

    def rebased(self, matrix: Floats) -> Floats:
        return np.hstack([part.rebased(each) for part, each in self._pieces(matrix)])

    def predictor(self, gamma: Floats) -> Floats:
        return self.main.predictor(gamma[..., self.spans[0]])
