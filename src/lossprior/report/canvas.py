"""What all the plots share: colours, a horizontal scale, and users' text kept as text."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from lossprior.numerics.arrays import Floats

# Okabe and Ito's colours, with a dash for each so that they also differ in print.
STYLES: dict[str, dict[str, Any]] = {
    "belief": {"color": "#D55E00", "linestyle": ":", "linewidth": 2.2},
    "prior": {"color": "#009E73", "linestyle": "--", "linewidth": 1.7},
    "posterior": {"color": "#0072B2", "linestyle": "-", "linewidth": 2.0},
}
DATA, INK = "#C4C8CC", "#44494E"

_SKEWED = 6  # An upper reach this many times the lower one calls for a log scale.
_N_POINTS = 160


def styled(stage: str, /, **changes: Any) -> dict[str, Any]:
    """Return a line's keywords, with some changed."""
    return STYLES[stage] | changes


def colour(label: str) -> str:
    """Return the colour of "belief", "prior" or "posterior"."""
    return str(STYLES[label]["color"])


def as_text(label: object, most: int = 36) -> str:
    """Return a user's label so that Matplotlib neither typesets it nor runs out of room."""
    text = "".join(each if each.isprintable() else " " for each in str(label))
    short = text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"
    return short.replace("$", r"\$")


def say(axes: Axes, message: str) -> None:
    """Show a reason in place of a plot."""
    axes.clear()
    axes.set_axis_off()
    lines = textwrap.fill(as_text(message, 600), 46)
    axes.text(0.5, 0.5, lines, ha="center", va="center", color=INK, transform=axes.transAxes)


def without_heights(axes: Axes) -> None:
    """Start the vertical axis at 0 and leave out its numbers, which say nothing of a density."""
    axes.set_ylim(bottom=0)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


@dataclass(frozen=True)
class Scale:
    """The range of an axis, which may be logarithmic."""

    low: float
    high: float
    is_log: bool = False

    @classmethod
    def around(
        cls, main: Sequence[float], others: Sequence[Any] = (), may_log: bool = True
    ) -> Self:
        """Return the scale for a low, a middle and a high value, and for some of other ranges.

        Those count only so far, lest a vague prior leave the posterior a spike.
        """
        low, middle, high = (float(np.clip(each, -1e300, 1e300)) for each in main)
        rest = np.array([each for pair in others for each in pair], dtype=float)
        rest = rest[np.isfinite(rest)]
        is_skewed = high - middle > _SKEWED * (middle - low)
        is_log = bool(may_log and low > 0 and is_skewed and high > 30 * low)
        if is_log:
            low, high, rest = np.log(max(low, 1e-300)), np.log(high), np.log(rest[rest > 0])
        width = high - low or abs(high) or 1.0
        rest = rest.clip(low - 1.2 * width, high + 1.2 * width)
        ends = np.array([rest.min(initial=low), rest.max(initial=high)])
        ends += np.array([-1, 1]) * (0.02 * np.ptp(ends) if high > low else width / 2)
        start, stop = (np.exp(ends.clip(-700, 700)) if is_log else ends).tolist()
        return cls(start, stop, is_log)

    def within(self, low: float, high: float) -> Self:
        """Return the scale cut to a support, and carried to an end of it that is close by."""
        reach = 0 if self.is_log else 0.15 * (self.high - self.low)
        start = low if self.low - reach < low < self.high else self.low
        stop = high if self.low < high < self.high + reach else self.high
        return type(self)(start, stop, self.is_log)

    def forward(self, x: Any) -> Floats:
        """Return the coordinate in which the axis is even."""
        return np.log(x) if self.is_log else np.asarray(x, dtype=float)

    def back(self, position: Any) -> Floats:
        """Invert `forward`."""
        return np.exp(position) if self.is_log else np.asarray(position, dtype=float)

    def points(self, count: int = _N_POINTS) -> Floats:
        """Return evenly spaced points, just inside the ends, where a density may be infinite."""
        start, stop = self.forward([self.low, self.high])
        return self.back(start + (stop - start) * np.linspace(0.001, 0.999, count))

    def per_unit(self, density: Any, x: Floats) -> Floats:
        """Return a density per unit of the axis, so that areas are probabilities."""
        return np.asarray(density * x if self.is_log else density)

    def apply(self, axes: Axes, label: str, side: str = "x") -> None:
        """Set one axis."""
        axis = getattr(axes, f"{side}axis")
        if self.is_log:
            axes.set(**{f"{side}scale": "log"})
            steps = (1, 3) if self.high < 300 * self.low else (1,)
            axis.set_major_locator(ticker.LogLocator(subs=steps, numticks=6))
            axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
            axis.set_minor_locator(ticker.NullLocator())
        else:
            axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
        text = as_text(label) + " (log scale)" * self.is_log
        axes.set(**{f"{side}lim": (self.low, self.high), f"{side}label": text})
