"""What every kind of prior is, before anything is integrated."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from lossprior.models.observed import DataOptions
from lossprior.numerics.arrays import Floats


@dataclass(frozen=True)
class Settings:
    """How a posterior is to be computed; None leaves a choice to the library.

    With `sandwich`, each update sets the learning rate afresh, from all the rows so far.
    """

    method: str | None = None
    device: str | None = None
    sandwich: bool = False


class Construction(ABC):
    """A model, a factor, a belief and the data so far: immutable and picklable.

    Attributes
    ----------
    model
        The family or the regression, as the user would give it.
    """

    model: Any

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """The parameters, in order."""

    @property
    @abstractmethod
    def worth(self) -> float:
        """The number of observations that the stated belief is worth."""

    @property
    @abstractmethod
    def n(self) -> float:
        """The total weight of the observed rows."""

    @property
    @abstractmethod
    def belief(self) -> Any:
        """Mn, in a form that can be given again as a belief, or None if there is nothing yet."""

    @abstractmethod
    def updated(self, data: Any, options: DataOptions, learning_rate: float | None = None) -> Self:
        """Return the construction with these rows too; None keeps the learning rate as it is."""

    @abstractmethod
    def before_data(self) -> Self:
        """Return the prior that the rows so far have updated."""

    def entries(self, values: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return a user's parameter values under `names`, with any whole vector split up."""
        return values

    @abstractmethod
    def log_kernel(self, values: Sequence[Floats]) -> Floats:
        """Return log(prior kernel x likelihood) at parameter values, which broadcast.

        The likelihood keeps all its constants, so that normalisers give the evidence. It is
        minus infinity outside the parameter space.
        """

    @abstractmethod
    def formula(self, latex: bool = False) -> str:
        """Return the right side of "density ∝ ...", for people to read."""

    @abstractmethod
    def facts(self) -> dict[str, str]:
        """Return lines that say what this is, under labels such as "model", "belief" and "data"."""
