"""What the checks need of a best fit, whatever the kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lossprior.beliefs.records import Records
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.many_peaks import Peaks


class Influence(NamedTuple):
    """How Mn's records pull on the best fit, in coordinates in which the loss's curvature is 1.

    Attributes
    ----------
    scores
        Of shape (parameters, records): the gradient of one observation's log-likelihood.
    counts
        How many observations each record is worth.
    directions
        For each stated parameter, a unit vector along which it changes fastest.
    bends
        Returns one observation's curvature along each direction, for each record, if that can
        vary enough to matter.
    """

    scores: Floats
    counts: Floats
    directions: Floats
    bends: Callable[[], Floats] | None = None

    @property
    def variance_ratio(self) -> float:
        """The sandwich variance over the model's own, averaged over directions: tr(H⁻¹V) / p."""
        return float(np.einsum("jn,jn->n", self.scores, self.scores) @ self.counts) / len(
            self.scores
        )


class Resampler(ABC):
    """Mn as units, each worth `counts` observations, that can be refitted under other counts."""

    counts: Floats

    @abstractmethod
    def influence(self) -> Influence:
        """Return the records' scores at the best fit."""

    @abstractmethod
    def refit(self, counts: Floats) -> Peaks:
        """Return the best stated parameters, perhaps at a domain's end, for each row of counts."""


class Fit(ABC):
    """The minimiser of a construction's expected loss, with no learning rate.

    Building one raises `ImproperError` if the loss has no lower bound, and `ConvergenceError` if
    its least value cannot be found. Callers silence NumPy's warnings.

    Attributes
    ----------
    log_likelihood
        Minus N times the least expected loss, with every constant.
    records
        The observed rows.
    has_spread
        Whether some parameter is learnt from what the others leave over.
    """

    log_likelihood: float
    records: Records
    has_spread: bool

    @property
    def clusters(self) -> Any:
        """A code for each of `records`, shared by those that are dependent; None if none are."""
        return None

    @property
    def approximation(self) -> str:
        """How the likelihood is approximated, if it is."""
        return ""

    @property
    @abstractmethod
    def rank(self) -> int:
        """The number of parameters that the loss bears on."""

    @property
    @abstractmethod
    def parameters(self) -> dict[str, float]:
        """The minimiser, or a point far along the way on which the loss falls to its limit."""

    @property
    @abstractmethod
    def escape(self) -> str | None:
        """Why no finite parameter has the least loss, or None if one does."""

    @property
    @abstractmethod
    def is_smooth(self) -> bool:
        """Whether the loss is about quadratic at the minimiser, which is at no limit or corner."""

    @abstractmethod
    def row_values(self) -> Floats:
        """Return the log-likelihood of each of `records`, unweighted; a cluster's is shared out."""

    @abstractmethod
    def resampler(self) -> Resampler:
        """Return Mn in the form that the bootstrap and the sandwich need."""
