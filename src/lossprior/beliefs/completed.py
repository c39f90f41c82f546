"""A partial statement, together with what one family makes of it."""

from dataclasses import dataclass

from lossprior.beliefs.atoms import OnlyAtoms
from lossprior.beliefs.base import Belief, Delegating
from lossprior.beliefs.records import Records
from lossprior.catalogue.family import Family
from lossprior.catalogue.member import Distribution


@dataclass(frozen=True, eq=False, repr=False)
class Completed(Delegating):
    """The `shape` that meets a `statement`, from the `nearest` member of the family if it has one.

    Another family completes the statement afresh.
    """

    stated: Belief
    family: Family
    shape: Belief
    nearest: Distribution | None = None
    remark: str = ""

    @property
    def inner(self) -> Belief:
        return self.shape

    @property
    def statement(self) -> Belief:
        return self.stated

    @property
    def has_shape(self) -> bool:
        return self.shape.has_shape

    @property
    def is_only_a_mean(self) -> bool:
        return self.stated.is_only_a_mean

    def mean(self) -> float:
        return self.shape.mean()

    def var(self) -> float:
        return self.shape.var()

    def describe(self) -> str:
        if self.nearest is None:
            return f"{self.stated.describe()} ({self.remark})"
        values = ", ".join(f"{k}={self.nearest.parameters[k]:.4g}" for k in self.family.names)
        return f"{self.stated.describe()} (completed by {self.family.name}: {values})"


@dataclass(frozen=True, eq=False, repr=False)
class Unfilled(OnlyAtoms, Completed):
    """A model sees only the statement's cells, as censored rows; `shape` is the statement's own."""

    remark: str = "as intervals, with nothing filled in"

    def atoms(self) -> Records:
        return self.stated.cells()
