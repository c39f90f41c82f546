"""What all the plots share: colours, a horizontal scale, and users' text kept as text."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, NamedTuple, Self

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
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#6B4C9A", "#8C6D31", "#7F7F7F")
NO_ROWS = "The data are a summary, so there are no rows to draw."
HEIGHT, TALL = 2.8, 4.2  # Inches: a row of small plots, and a plot that stands alone.

_SKEWED = 6  # An upper reach this many times the lower one calls for a log scale.
_N_POINTS = 160
_FAR = 1e90  # Beyond this, a value stands for never.


class Panel(NamedTuple):
    """The function that draws one plot, and the height in inches that it needs."""

    draw: Callable[[Axes], object]
    height: float = HEIGHT


class Tint(NamedTuple):
    """The colours of one curve, of its data and of their keys; and the keys' labels."""

    colour: str
    of_data: str
    of_key: str
    label: str
    band_label: str

    def band(self, axes: Axes, x: Floats, heights: Floats, is_stepped: bool = False) -> None:
        """Draw the middle one of three curves, and shade between the others."""
        step: Any = "post" if is_stepped else None
        shade: dict[str, Any] = {"alpha": 0.16, "linewidth": 0}
        axes.fill_between(x, heights[0], heights[2], step=step, color=self.colour, **shade)
        style = "steps-post" if is_stepped else "default"
        axes.plot(
            x, heights[1], color=self.colour, drawstyle=style, label=self.label, linewidth=1.8
        )
        if self.band_label:
            axes.fill_between([], [], color=self.of_key, label=self.band_label, **shade)

    def intervals(self, axes: Axes, x: Floats, heights: Floats) -> None:
        """Draw the same at separate places."""
        axes.vlines(x, heights[0], heights[2], color=self.colour, linewidth=2)
        style: dict[str, Any] = {"markerfacecolor": "white", "markeredgewidth": 1.6}
        axes.plot(x, heights[1], "o", color=self.colour, label=self.label, **style)
        if self.band_label:
            label = self.band_label.replace("band", "interval")
            axes.plot([], [], color=self.of_key, linewidth=2, label=label)

    def points(self, axes: Axes, x: Floats, y: Floats, label: str) -> None:
        """Draw data, more faintly if there are many."""
        size, alpha = (4.5, 0.9) if len(x) < 100 else (3, 0.5)
        style: dict[str, Any] = {"markeredgewidth": 0, "gid": "data", "zorder": 3}
        if len(x):
            axes.plot(x, y, "o", color=self.of_data, markersize=size, alpha=alpha, **style)
            axes.plot([], [], "o", color=INK, markersize=4, label=label)


def tints(stage: Any, curves: Sequence[Any], measure: str = "") -> list[Tint]:
    """Return the look of each of some labelled curves. The last one carries the band's label."""
    shaded = f"{stage.subject.percent} credible band"
    if len(curves) == 1:
        label = as_text(curves[0].label, 60) or (
            f"fitted {measure}" if measure else f"{stage.label} median"
        )
        return [Tint(colour(stage.label), INK, colour(stage.label), label, shaded)]
    return [
        Tint(tint, tint, INK, as_text(curve.label, 60), shaded * (curve is curves[-1]))
        for curve, tint in zip(curves, cycle(PALETTE))
    ]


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


def remark(axes: Axes, message: str) -> None:
    """Put a line inside a plot, about what is not drawn."""
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8}
    lines, style = textwrap.fill(message, 34), {"fontsize": "small", "color": INK, "bbox": box}
    axes.text(0.97, 0.96, lines, style, ha="right", va="top", transform=axes.transAxes)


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
        is_log = bool(may_log and low > 0 and is_skewed and high > 10 * low)
        if is_log:
            low, high, rest = np.log(max(low, 1e-300)), np.log(high), np.log(rest[rest > 0])
        width = high - low or abs(high) or 1.0
        rest = rest.clip(low - 1.2 * width, high + 1.2 * width)
        ends = np.array([rest.min(initial=low), rest.max(initial=high)])
        ends += np.array([-1, 1]) * (0.02 * np.ptp(ends) if high > low else width / 2)
        start, stop = (np.exp(ends.clip(-700, 700)) if is_log else ends).tolist()
        return cls(start, stop, is_log)

    @classmethod
    def spanning(cls, values: Floats, is_log: Any = False, others: Any = ()) -> Self:
        """Return the scale that holds all the finite values, and goes some way toward others."""
        main, rest = (
            np.log(each[(each > 0) & (each < _FAR)]) if is_log else each[np.abs(each) < _FAR]
            for each in map(np.asarray, (values, others))
        )
        low, high = (main.min(), main.max()) if len(main) else (0.0, 1.0)
        width = high - low or np.ptp(np.append(rest, low)) or abs(high) or 1.0
        rest = rest.clip(low - width / 2, high + width / 2)
        ends = np.array([rest.min(initial=low), rest.max(initial=high)])
        ends += np.array([-0.04, 0.04]) * (np.ptp(ends) or 10 * width)
        return cls(*(np.exp(ends) if is_log else ends).tolist(), bool(is_log))  # type: ignore[call-arg]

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

    def apply(self, axes: Axes, label: str, side: str = "x", is_whole: bool = False) -> None:
        """Set one axis."""
        axis = getattr(axes, f"{side}axis")
        if self.is_log:
            axes.set(**{f"{side}scale": "log"})
            ratio = self.high / self.low
            steps = (1, 2, 5) if ratio < 300 else (1, 3) if ratio < 3000 else (1,)
            rounded = ticker.MaxNLocator(5, steps=[1, 2, 5, 10])
            axis.set_major_locator(
                rounded if ratio < 6 else ticker.LogLocator(10, steps, numticks=7)
            )
            axis.set_major_formatter(lambda x, _: f"{x:,.10g}" if 1e-5 < x < 2e6 else f"{x:g}")
            axis.set_minor_locator(ticker.NullLocator())
        else:
            axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10], integer=is_whole))
        text = (
            as_text(label, 52)
            + (", log scale" if label.endswith(")") else " (log scale)") * self.is_log
        )
        axes.set(**{f"{side}lim": (self.low, self.high), f"{side}label": text.strip()})
