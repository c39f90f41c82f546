"""The distribution in Stan's list that is nearest to some draws."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, stats

from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats
from lossprior.symbolic.domains import Domain

_LEVELS = (np.arange(400) + 0.5) / 400
_CLEARLY_BETTER = 0.003


class Standard(NamedTuple):
    """A distribution in Stan's notation, and the largest gap between its cdf and the draws'."""

    text: str
    gap: float


def _candidates(points: Floats, domain: Domain) -> Iterator[tuple[str, Any, Any, list[float]]]:
    """Yield names, cdfs, Stan's arguments from unit-free ones, and a start; the simplest first."""
    if domain.low != 0:
        low, middle, high = np.quantile(points, [0.16, 0.5, 0.84])
        unit = (high - low) / 2

        def located(a: float, b: float) -> list[float]:
            return [middle + unit * a, unit * np.exp(b)]

        yield "normal", stats.norm.cdf, located, [0, 0]
        yield "student_t", stats.t.cdf, lambda n, *rest: [np.exp(n), *located(*rest)], [1.5, 0, 0]
        return
    low, middle, high = np.log(np.quantile(points, [0.16, 0.5, 0.84]))
    spread = (high - low) / 2

    def shaped(sign: int) -> Any:
        shape = 1 / spread**2 + 0.5
        return lambda a, b: shape * np.exp([a, a + b * spread + sign * middle])

    if domain.high == 1:
        odds = np.quantile(points / (1 - points), [0.16, 0.5, 0.84])
        size = (2 / np.log(odds[2] / odds[0])) ** 2 * np.array([1 + odds[1], 1 + 1 / odds[1]]) + 0.3
        yield "beta", stats.beta.cdf, lambda a, b: size * np.exp([a, a + b * spread]), [0, 0]
        return
    yield "gamma", lambda x, a, rate: stats.gamma.cdf(x * rate, a), shaped(-1), [0, 0]
    yield "inv_gamma", lambda x, a, scale: stats.invgamma.cdf(x / scale, a), shaped(1), [0, 0]
    yield (
        "lognormal",
        lambda x, *rest: stats.norm.cdf(np.log(x), *rest),
        lambda a, b: [middle + spread * a, spread * np.exp(b)],
        [0, 0],
    )


def nearest(draws: Floats, domain: Domain, name: str, bounds: tuple[float, float]) -> Standard:
    """Return the distribution that is closest, once cut to `bounds`, with numbers as they print."""
    points = np.quantile(draws, _LEVELS, method="inverted_cdf")
    if np.isclose(points[0], points[-1], rtol=1e-13, atol=0):
        return Standard(f"constant({points[0]:.12g})", 0.0)
    best = Standard("", np.inf)
    for family, whole, arguments, start in _candidates(points, domain):

        def cdf(x: Floats, *numbers: float, whole: Any = whole) -> Floats:
            values = whole(np.append(x, bounds), *numbers)
            return (values[:-2] - values[-2]) / (values[-1] - values[-2])

        def gaps(free: Any, cdf: Any = cdf, arguments: Any = arguments) -> Floats:
            return np.nan_to_num(cdf(points, *arguments(*free)) - _LEVELS, nan=1.0)

        exact = arguments(*optimize.least_squares(gaps, start, bounds=(-12, 12)).x)
        for digits in range(3, 17):
            rounded = [float(f"{each:.{digits}g}") for each in exact]
            if np.abs(cdf(points, *rounded) - cdf(points, *exact)).max() < 5e-4:
                break
        gap = float(np.abs(cdf(points, *rounded) - _LEVELS).max())
        if gap < best.gap - _CLEARLY_BETTER:
            best = Standard(f"{family}({', '.join(f'{each:.16g}' for each in rounded)})", gap)
    if not best.text:
        raise InputError(
            f"No standard prior is near this one for {name}: it is too vague. Raise c."
        )
    return best
