"""Numbers that carry what a planner should know about them."""

from typing import Any, Self

import numpy as np

from lossprior.numerics.arrays import Floats


class Chance(float):
    """A chance, with the Monte Carlo standard `error` of its `replications`; 0 if it is exact."""

    error: float
    replications: int

    def __repr__(self) -> str:
        if not self.replications:
            return float.__repr__(self)
        return f"{self:.4f} ± {self.error:.4f} ({self.replications:,} replications)"


class Chances(np.ndarray):
    """An array of chances, with `error` and `replications`. What is made from it is plain."""

    error: Floats
    replications: int = 0

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __getitem__(self, index: Any) -> Any:
        return chances(np.array(np.asarray(self)[index]), self.replications)

    def __reduce__(self) -> tuple[Any, ...]:
        return chances, (np.asarray(self), self.replications)

    def __repr__(self) -> str:
        text = repr(np.asarray(self))
        if not self.replications:
            return text
        return f"{text} ± up to {self.error.max():.4f} ({self.replications:,} replications)"

    def __str__(self) -> str:
        return repr(self) if self.replications else str(np.asarray(self))


def chances(values: Floats, replications: int = 0) -> Any:
    """Return one chance or an array of them."""
    found: Any = values.view(Chances) if values.ndim else Chance(values)
    # Half a success is added on each side, so that a run with none is not called exact.
    shares = (values * replications + 0.5) / (replications + 1)
    errors = np.sqrt(shares * (1 - shares) / replications) if replications else 0 * values
    found.error, found.replications = errors if values.ndim else float(errors), replications
    return found


class SampleSize:
    """The least size that reaches a target: an int for one arm, and a tuple for two.

    Attributes
    ----------
    chance
        The chance of success there; None for a count of failures.
    from_which
        The size from which every larger one reaches the target too, or None if there is none.
    is_stable
        Whether that is this size.
    """

    chance: Any
    from_which: Any
    is_stable: bool
    note: str

    def described(self, chance: Any, from_which: Any, note: str) -> Self:
        """Return this size, with its attributes set."""
        self.chance, self.from_which, self.note = chance, from_which, note
        self.is_stable = from_which == self
        return self

    def __repr__(self) -> str:
        return f"{self}: {self.note}"


class OneSize(SampleSize, int):
    """One arm's size."""

    def __str__(self) -> str:
        return int.__repr__(self)


class TwoSizes(SampleSize, tuple[int, ...]):
    """Two arms' sizes."""

    def __str__(self) -> str:
        return tuple.__repr__(self)
