"""A family at given parameter values, as a distribution with SciPy's method names."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from lossprior.catalogue.kernels import kernels
from lossprior.numerics.arrays import Floats, draws_shape, floats, plain
from lossprior.numerics.support import BINARY
from lossprior.numerics.univariate import Univariate
from lossprior.symbolic.domains import Coordinates

if TYPE_CHECKING:
    from lossprior.catalogue.family import Family

_BRIEF: Any = {"float_kind": "{:.8g}".format}
_quietly = np.errstate(all="ignore")


class Member(Univariate):
    """One distribution for each entry of the coordinates `u`, which any unset constants follow.

    A mean or variance whose integral diverges is infinite, so that it can still be ranked.
    """

    def __init__(self, family: "Family", u: Coordinates) -> None:
        self.family = family
        self.u = list(u)
        self.discrete = family.discrete

    def __repr__(self) -> str:
        values = ", ".join(
            f"{name}={np.array2string(np.array(value), formatter=_BRIEF)}"
            for name, value in self.parameters.items()
        )
        return f"{self.family.name}({values})"

    @property
    @_quietly
    def parameters(self) -> dict[str, Any]:
        """The value of each parameter, the fixed ones included."""
        values = map(plain, np.broadcast_arrays(*self.family.values(self.u)))
        return dict(zip(self.family.names, values, strict=True)) | self.family.fixed

    @_quietly
    def _log_density(self, x: Floats) -> Floats:
        return kernels(self.family).log_density(x, self.u)

    @_quietly
    def logcdf(self, x: ArrayLike) -> Any:
        """Return the log of `cdf`."""
        return plain(kernels(self.family).log_cdf(floats(x), self.u))

    @_quietly
    def logsf(self, x: ArrayLike) -> Any:
        """Return the log of `sf`."""
        return plain(kernels(self.family).log_sf(floats(x), self.u))

    @_quietly
    def _density(self, x: Floats) -> Floats:
        return np.exp(self._log_density(x))

    def _cdf(self, x: Floats) -> Floats:
        return np.exp(self.logcdf(x))

    def _sf(self, x: Floats) -> Floats:
        return np.exp(self.logsf(x))

    @_quietly
    def _ppf(self, q: Floats) -> Floats:
        return kernels(self.family).quantile(np.log(q), np.log1p(-q), self.u)

    @_quietly
    def _isf(self, q: Floats) -> Floats:
        return kernels(self.family).quantile(np.log1p(-q), np.log(q), self.u)

    @_quietly
    def support(self) -> tuple[Any, Any]:
        *ends, _ = np.broadcast_arrays(*self.family.bounds(self.u), sum(self.u))
        return plain(floats(ends[0])), plain(floats(ends[1]))

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        entries = np.broadcast_shapes(*map(np.shape, self.u))
        shape = draws_shape(shape, entries)
        if self.family.support == BINARY:  # There is nothing to solve for.
            return floats(rng.random(shape) > self._cdf(floats(0.0)))
        return super()._draw(shape, rng)

    @_quietly
    def mean(self) -> Any:
        return plain(kernels(self.family).mean(self.u))

    @_quietly
    def var(self) -> Any:
        return plain(kernels(self.family).variance(self.u))
