"""What a regression's factors share: values and derivatives at points, and the free axes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from lossprior.models.regression.derivatives import Derivatives
from lossprior.models.regression.information import entries, main_unit
from lossprior.models.regression.layout import DesignMatrix
from lossprior.models.regression.response import Response
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.ascent import Local, by_differences, positive_inverse
from lossprior.priors.factor import InformationRule


def stated_coordinates(
    response: Response, layout: DesignMatrix, points: Floats, is_linear: bool = False
) -> Any:
    """Return each stated parameter's coordinate at points (γ, v); see `Response.stated`."""
    u = [*layout.to_stated @ points[..., : layout.size].T, *points[..., layout.size :].T]
    return response.stated(u, layout.main.size, is_linear)


class Term(ABC):
    """A log-density of the stated parameters, as a function of points (γ, v)."""

    is_determinant = False  # Whether it is smooth, and takes a matrix from the rows at each point.

    def __init__(self, response: Response, layout: DesignMatrix) -> None:
        self.response, self.layout = response, layout

    @abstractmethod
    def log_values(self, points: Floats) -> Floats:
        """Return the log-density at each point."""

    @property
    def default(self) -> "Term":
        """The part that the user did not state."""
        return self

    def through(self, cast: Callable[[DesignMatrix], DesignMatrix]) -> Self:
        """Return the same term, with any passes over rows made through another kind of layout."""
        return self

    def holds(self, place: int) -> bool:
        """Say whether a predictor's departures from its average have a proper prior."""
        return False

    def beside_groups(self) -> "Term":
        """Return the form that it takes as the first level of a hierarchy."""
        return self

    def stated_values(self, points: Floats) -> Any:
        """Return the log-density of the part that the user did state."""
        return 0.0

    def rough_log_values(self, points: Floats) -> Floats:
        """Return the same for a sampler: good to about 1e-3, and NaN where there is no mass."""
        return self.log_values(points)

    def add_slopes(self, slopes: Derivatives, point: Floats, variables: list[Any]) -> Local | None:
        """Add to `slopes` what can be written by row, and return the rest.

        `variables` are the layout's at the point.
        """
        return self._differenced(self.log_values, point, bool(slopes.curvature))

    def _differenced(self, values: Callable[[Floats], Any], point: Floats, curved: bool) -> Local:
        steps: Any = np.full(len(point), 1e-3)
        steps[: self.layout.main.size] *= main_unit(self.response, self.layout, point)
        return by_differences(values, point, steps, curved)

    def _add_own_slopes(self, slopes: Derivatives, point: Floats) -> None:
        gamma, v = point[: self.layout.size], point[self.layout.size :]

        def of_own(own: Floats) -> Floats:
            points = np.empty((len(own), len(point)))
            points[:, : len(gamma)], points[:, len(gamma) :] = gamma, own
            return self.log_values(points)

        slopes.add_own(by_differences(of_own, v, np.full(len(v), 3e-3), bool(slopes.curvature)))


class InformationTerm(Term):
    """J from the information on the parameters that are not `held`.

    A held coefficient keeps its value, since to fix one would depend on its predictor's origin. A
    held own parameter is put at the coordinate given for it.

    Attributes
    ----------
    size, own
        The number of free coefficients, and the places of the free own parameters.
    basis, log_volume
        Orthonormal columns that span the free directions of (γ, v), or None if all are free; and
        the log determinant of the free coefficients by the coordinates along those columns.
    """

    def __init__(
        self,
        response: Response,
        layout: DesignMatrix,
        design: Floats,
        rule: InformationRule,
        held: Mapping[int, float] | None = None,
    ) -> None:
        super().__init__(response, layout)
        self.design, self.rule, self.held = design, rule, held or {}
        self._entries = entries(response)
        self._index = None if design.all() else np.flatnonzero(design)
        self.is_free = np.array([j not in self.held for j in range(layout.size)])
        self.own = [k for k in range(len(response.v)) if layout.size + k not in self.held]
        self.size, self.log_volume = int(self.is_free.sum()), layout.log_volume
        self.basis: Floats | None = None
        if self.held:
            axes, triangle = np.linalg.qr(layout.from_stated(np.eye(layout.size)[self.is_free]).T)
            self.basis = block_diag(axes, np.eye(len(response.v))[:, self.own])
            self.log_volume = -float(np.log(np.abs(triangle.diagonal())).sum())

    @property
    def free_columns(self) -> Floats:
        """The layout's columns along the free coefficients' axes."""
        columns = self.layout.columns
        return (
            columns if self.basis is None else self.basis[: len(columns), : self.size].T @ columns
        )

    def anchored(self, points: Floats) -> Floats:
        """Return points with each held own parameter put in its place."""
        places = [j for j in self.held if j >= self.layout.size]
        if places:
            points = points.copy()
            points[..., places] = [self.held[j] for j in places]
        return points

    def _on_free(self, matrix: Floats) -> Floats:
        """Return the free parameters' block of a lower triangle on (γ, v), or on γ alone."""
        if self.basis is None:
            return matrix
        basis = self._basis_for(matrix)
        return basis.T @ (np.tril(matrix) + np.tril(matrix, -1).swapaxes(-1, -2)) @ basis

    def _basis_for(self, matrix: Floats) -> Floats:
        assert self.basis is not None
        is_whole = matrix.shape[-1] > self.layout.size
        return self.basis if is_whole else self.basis[: self.layout.size, : self.size]

    def _inverse(self, matrix: Floats) -> Floats:
        """Return the inverse of a symmetric matrix's free block, on the matrix's own axes."""
        if self.basis is None:
            return positive_inverse(matrix)
        basis = self._basis_for(matrix)
        return (
            basis @ positive_inverse(self._on_free(matrix)) @ basis.T if basis.size else 0 * matrix
        )

    def _log_own_slopes(self, points: Floats) -> list[Any]:
        domains = self.response.domains
        return [domains[k].log_slope(points[:, self.layout.size + k]) for k in self.own]
