"""What every kind of prior is, before anything is integrated."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

from lossprior.errors import InputError
from lossprior.messages import C, Call
from lossprior.models.observed import DataOptions
from lossprior.numerics.arrays import Floats, by_fields


@dataclass(frozen=True)
class Settings:
    """How a posterior is to be computed; None leaves a choice to the library.

    With `sandwich`, each update sets the learning rate afresh, from all the rows so far.
    `outcome` is the name of the data's column, for the axes of plots.
    """

    method: str | None = None
    device: str | None = None
    sandwich: bool = False
    outcome: str | None = field(default=None, compare=False)


class Construction(ABC):
    """A model, a factor, a belief and the data so far: immutable and picklable.

    Attributes
    ----------
    model
        The family or the regression, as the user would give it.
    c_distribution
        The distribution of c, if it is learnt.
    """

    model: Any
    c_distribution: Any = None
    is_summarised = False  # Whether some of its rows only stand for a summary of the data.
    is_regression = False  # So that other code need not import regression to ask.

    __reduce__ = by_fields

    @property
    def has_groups(self) -> bool:
        """Whether the model has group effects."""
        return bool(getattr(self.model, "group_terms", ()))

    @property
    def is_stated(self) -> bool:
        """Whether its factor is made of the user's own distributions, as by `lossprior.prior`."""
        return False

    @property
    def holds_belief(self) -> bool:
        """Whether a belief or a stated distribution is part of it."""
        factor = getattr(self.core, "factor", None)
        return bool(self.informative.prior_sample_size or getattr(factor, "holds_belief", False))

    @property
    def informative(self) -> "Construction":
        """This, or a mixture's informative part at a typical c."""
        return self

    @property
    def settled(self) -> "Construction":
        """This, or for a mixture the one construction with the c that it has settled on."""
        return self

    @property
    def summands(self) -> list[tuple[float, Any]]:
        """A mixture's parts, each with the log of its kernel's weight; or this alone."""
        return [(0.0, self)]

    @property
    def core(self) -> Any:
        """The part that holds the belief, the rows and the `learning_rate`; often the whole."""
        return self

    def with_core(self, change: Callable[[Any], Any]) -> Self:
        """Return the construction with a change made to each part that holds rows."""
        return change(self)

    def with_rate(self, rate: float) -> Self:
        """Return the construction with this learning rate."""
        return self.with_core(lambda core: replace(core, learning_rate=rate))

    def with_prior_sample_size(self, c: float) -> "Construction":
        """Return the construction with its stated belief worth `c`; the data stay as they are."""
        if not self.informative.prior_sample_size:
            raise InputError(
                "This prior has no belief to weigh. Build it with "
                + Call("lp.loss_matching", "model, belief, c")
                + ", with "
                + C
                + " above 0."
            )
        return self._with_prior_sample_size(c)

    def _with_prior_sample_size(self, c: float) -> "Construction":
        return self.with_core(lambda core: core.with_prior_sample_size(c))

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters, in order."""
        return self.model.names

    @property
    @abstractmethod
    def prior_sample_size(self) -> float:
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

    def with_earlier_read(self, data: Any, options: DataOptions) -> Self:
        """Return the construction once a belief's table is read as an update reads its own."""
        if self.core is self:
            return self
        return self.with_core(lambda core: core.with_earlier_read(data, options))

    def as_prior(self) -> "Construction":
        """Return the same distribution with its rows counted as belief: Mn, worth c + n."""
        before: Any = self.before_data()
        return replace(before, stated_belief=self.belief, c=self.prior_sample_size + self.n)

    def split_from(self, posterior: Self) -> tuple["Construction", "Construction"]:
        """Return this prior on its posterior's design, and the rows it lacks, with no belief."""
        return self, posterior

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


class OneSample(Construction):
    """A construction for one sample from one family, whose belief is worth `c`."""

    c: float
    n_dropped: int
    learning_rate: float

    @property
    def prior_sample_size(self) -> float:
        return self.c

    def _with_prior_sample_size(self, c: float) -> Construction:
        return replace(cast(Any, self), c=c)

    def _with_rows(self, n_dropped: int, learning_rate: float | None, **changes: Any) -> Self:
        """Return the construction after an update, which makes `changes` to its other fields."""
        n_dropped, rate = self.n_dropped + n_dropped, learning_rate or self.learning_rate
        return replace(cast(Any, self), n_dropped=n_dropped, learning_rate=rate, **changes)

    def _data_facts(self, rows: str | None = None) -> dict[str, str]:
        """Return the last lines of `facts`; `rows` replaces the plain count."""
        dropped = f" ({self.n_dropped:,} more dropped for a missing value)" * bool(self.n_dropped)
        facts = {"data": rows or f"n = {self.n:,.10g}{dropped}"} if self.n else {}
        if self.learning_rate != 1:
            facts["learning rate"] = f"{self.learning_rate:g}"
        return facts
