"""What every belief offers: a distribution's methods, and the means to integrate over it."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from lossprior.beliefs.records import Records
from lossprior.numerics.arrays import Floats
from lossprior.numerics.univariate import Univariate


class Tail(NamedTuple):
    """Three points ever farther toward one end of a belief, and the log of the mass beyond each."""

    points: Floats
    log_mass: Floats


class Belief(Univariate):
    """The distribution of one observation: listed atoms, plus diffuse mass."""

    def atoms(self) -> Records:
        """Return the mass that is a finite list of exact or censored values."""
        return Records.exactly()

    @abstractmethod
    def nodes(
        self, integrand: Callable[[Floats], Floats] | None = None, tolerance: float = 1e-9
    ) -> tuple[Floats, Floats]:
        """Return points and positive weights that integrate over the mass outside `atoms`.

        Without `integrand`, the rule suits powers, logs and exponentials of x. With one, which
        maps n points to an array of shape (k, n), it is refined until all k integrals are good
        to `tolerance`.
        """

    @abstractmethod
    def tails(self) -> tuple[Tail, ...]:
        """Return each end that the diffuse mass approaches, to judge if an integral is finite."""

    @abstractmethod
    def describe(self) -> str:
        """Return the belief in one line, as the user stated it."""
