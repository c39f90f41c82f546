"""Coordinates in which a regression's funnel is straight."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from lossprior.inference.regression.ends import End
from lossprior.inference.regression.wide import WideKernel, has_stand_in
from lossprior.inference.target import Parameterisation, Surrogate
from lossprior.numerics.arrays import Floats
from lossprior.numerics.modes import Laplace
from lossprior.priors.regression.kernel import Kernel

_REACH = 5  # Where the quick stand-in fails, the tails are long.


class Folded(Parameterisation):
    """The kernel, with each coefficient measured from the peak in units of the family's spread.

    Coefficients spread as the family does, which makes a funnel; these coordinates remove it.
    """

    def __init__(self, kernel: Kernel, ends: list[End], laplace: Laplace) -> None:
        self.kernel, (self.peak, self.root) = kernel, laplace
        self._laplace, self._rates = laplace, np.zeros(len(self.peak))
        for end in ends:
            if end.widening and not kernel.response.family.discrete:
                self._rates[kernel.size + end.place] = end.sign * end.widening / (1 + abs(end.side))
        self.centre = self.peak + kernel.size * self.root @ (self._rates @ self.root)

    def _stretched(self, points: Floats, sign: int) -> Floats:
        moves = points - self.peak
        moves[..., : self.kernel.size] *= np.exp(sign * moves @ self._rates)[..., None]
        return self.peak + moves

    def points(self, z: Floats) -> Floats:
        return self._stretched(z, 1)

    def inverse(self, points: Floats) -> Floats:
        return self._stretched(points, -1)

    def log_density(self, z: Floats, roughly: bool = True) -> Floats:
        log_stretch = (z - self.peak) @ self._rates
        return self.kernel.log_density(self.points(z), roughly) + self.kernel.size * log_stretch

    def with_gradient(self, z: Floats) -> tuple[float, Floats]:
        value, gradient, *_ = self.kernel.local(self.points(z), False)
        return self._refolded(z, value, gradient)

    def _refolded(self, z: Floats, values: Any, gradients: Floats) -> tuple[Any, Floats]:
        """Carry the kernel's values and gradients at the true points to these coordinates."""
        size, moves = self.kernel.size, z - self.peak
        log_stretch = moves @ self._rates
        gradients[..., :size] *= np.exp(log_stretch)[..., None]
        outward = size + (gradients[..., :size] * moves[..., :size]).sum(-1)
        return values + size * log_stretch, gradients + np.multiply.outer(outward, self._rates)

    def _through(self, wide: WideKernel, z: Floats) -> tuple[Floats, Floats]:
        return self._refolded(z, *wide(self.points(z)))

    def surrogates(self) -> Iterator[Surrogate]:
        for is_full in (False, True):
            if has_stand_in(self.kernel, is_full):
                wide = WideKernel(self.kernel, *self._laplace, is_full)
                yield Surrogate(partial(self._through, wide), False, _REACH if is_full else 1)
