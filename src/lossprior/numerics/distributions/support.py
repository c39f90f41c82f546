"""The set of values that one observation can take."""

from dataclasses import dataclass
from math import inf


@dataclass(frozen=True)
class Support:
    """An interval, or with `discrete` the integers in it, ends included."""

    low: float = -inf
    high: float = inf
    discrete: bool = False

    def __str__(self) -> str:
        if not self.discrete:
            return f"({self.low:g}, {self.high:g})"
        if self.high - self.low == 1:
            return f"{self.low:g} and {self.high:g}"
        start = f" from {self.low:g}" if self.low > -inf else ""
        end = f" to {self.high:g}" if self.high < inf else " up" if start else ""
        return f"the whole numbers{start}{end}"


BINARY = Support(0, 1, discrete=True)
