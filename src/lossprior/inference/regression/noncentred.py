"""Coordinates in which a regression's funnel is straight."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import eigh

from lossprior.inference.existence.ends import End
from lossprior.inference.regression.quick import QuickKernel
from lossprior.inference.regression.wide import WideKernel, has_surrogate
from lossprior.inference.target import Parameterisation, Surrogate
from lossprior.models.regression.information import entries
from lossprior.models.regression.limits import spread_of
from lossprior.models.regression.location_scale import Spread
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.modes import Laplace
from lossprior.priors.regression.kernel import Kernel

_REACH = 5  # Where the quick stand-in fails, the tails are long.


class NonCentred(Parameterisation):
    """The kernel, with each coefficient measured from the peak in units of the family's spread.

    Coefficients spread as the family does, which makes a funnel; these coordinates remove it.
    Where the spread has a predictor, each of some axes follows that of the rows which bear on it.
    """

    def __init__(self, kernel: Kernel, ends: list[End], laplace: Laplace) -> None:
        self.kernel, (self.peak, self.root) = kernel, laplace
        self._laplace, self._size = laplace, kernel.layout.main.size
        self._quick = QuickKernel(kernel, laplace)
        self._rates = np.zeros((1, len(self.peak)))
        self._axes: tuple[Floats, Floats] | None = None
        if not kernel.response.family.discrete:
            for end in (each for each in ends if each.widening):
                self._rates[0, kernel.size + end.place] = (
                    end.sign * end.widening / (1 + abs(end.side))
                )
            if (spread := spread_of(kernel.response)) and spread.name in kernel.response.further:
                self._follow(spread)
        self._repeats = self._size / len(self._rates)
        loads = self._rates.sum(0) @ self.root
        self.centre = self.peak + self._repeats * self.root @ loads
        # Under censoring the coefficients' centre moves with the spread, in proportion to it
        # (Olsen 1978, Econometrica 46) and not to its log. This is its slope by that log.
        self._has_funnel = bool(loads.any())
        self._drift = np.zeros(self._size)
        if self._has_funnel and self._axes is None:
            self._drift = self.root[: self._size] @ loads / (loads @ loads)

    def _follow(self, spread: Spread) -> None:
        """Choose axes that the information separates, both as it is and as the spread changes."""
        kernel, layout = self.kernel, self.kernel.layout
        place = 1 + list(kernel.response.further).index(spread.name)
        main, columns = layout.main, layout.parts[place].columns
        information = entries(kernel.response)(*layout.variables(self.peak), *layout.constants())[0]
        weights = kernel.likelihood.row_weights * information
        change = np.random.default_rng(0).normal(size=len(columns)) @ columns
        try:
            axes = eigh(main.gram(weights * change), main.gram(weights))[1]
        except (np.linalg.LinAlgError, ValueError):  # Only a stated prior holds some coefficient.
            return
        self._axes, shares = (axes, np.linalg.inv(axes)), (axes.T @ main.columns) ** 2 * weights
        self._rates = np.zeros((main.size, len(self.peak)))
        self._rates[:, layout.spans[place]] = (
            shares @ columns.T / spread.power / (1 + abs(spread.side))
        )

    def _scaled(self, values: Floats, logs: Floats, is_gradient: bool = False) -> Floats:
        """Return the main coefficients' moves, or a gradient by them, stretched along the axes."""
        if self._axes is None:
            return values * np.exp(logs)
        axes, inverse = self._axes
        into, back = (axes, inverse) if is_gradient else (inverse.T, axes.T)
        return np.asarray(values @ into * np.exp(logs) @ back)

    def _stretched(self, points: Floats, sign: int) -> Floats:
        if not self._has_funnel:
            return points
        moves, size = points - self.peak, self._size
        logs = moves @ self._rates.T
        if self._axes is None:
            # The drift that is linear in z, less that which is linear in the spread.
            before, after = (logs, np.expm1(logs))[::sign]
            own = moves.T[:size]
            own -= np.multiply.outer(self._drift, before.T[0])
            own *= np.exp(sign * logs.T[0])
            own += np.multiply.outer(self._drift, after.T[0])
        else:
            moves[..., :size] = self._scaled(moves[..., :size], sign * logs)
        return self.peak + moves

    def points(self, z: Floats) -> Floats:
        return self._stretched(z, 1)

    def inverse(self, points: Floats) -> Floats:
        return self._stretched(points, -1)

    def log_density(self, z: Floats, roughly: bool = True) -> Floats:
        log_stretch = (z - self.peak) @ self._rates.sum(0)
        points = self.points(z)
        values = (
            self._quick.log_density(points) if roughly else self.kernel.log_density(points, False)
        )
        return values + self._repeats * log_stretch

    def with_gradient(self, z: Floats) -> tuple[float, Floats]:
        value, gradient, *_ = self.kernel.local(self.points(z), False)
        return self._carried(z, value, gradient)

    def _carried(self, z: Floats, values: Any, gradients: Floats) -> tuple[Any, Floats]:
        """Carry the kernel's values and gradients at the true points to these coordinates."""
        size, moves = self._size, z - self.peak
        logs = moves @ self._rates.T
        gradients[..., :size] = pulls = self._scaled(gradients[..., :size], logs, True)
        if self._axes is None:
            outward = size + (pulls * (moves[..., :size] - logs * self._drift)).sum(
                -1, keepdims=True
            )
        else:
            outward = 1 + (pulls @ self._axes[0]) * (moves[..., :size] @ self._axes[1].T)
        return values + self._repeats * logs.sum(-1), gradients + outward @ self._rates

    def _through(self, wide: WideKernel, z: Floats) -> tuple[Floats, Floats]:
        return self._carried(z, *wide(self.points(z)))

    def surrogates(self) -> Iterator[Surrogate]:
        for is_full in (False, True):
            if has_surrogate(self.kernel, is_full):
                wide = WideKernel(self.kernel, *self._laplace, is_full)
                yield Surrogate(partial(self._through, wide), False, _REACH if is_full else 1)
