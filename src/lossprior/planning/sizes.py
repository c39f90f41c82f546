"""The least size at which a design reaches a target, though its chance need not rise steadily."""

from collections.abc import Callable
from functools import cache
from math import ceil
from typing import NamedTuple

_AMPLE = 64  # A small study may pass on its prior alone, so sizes are always tried up to this.
_TOOTH = 1.2  # Over a count's sd, the share of n in which a tooth of the power curve is made up.


class Search(NamedTuple):
    """Steps of size: the `least` that reaches the target, and that `from_which` all others do.

    Either is None if there is none. `chances` holds every step that was tried.
    """

    least: int | None
    from_which: int | None
    chances: dict[int, float]


def search(
    chance_at: Callable[[int], float],
    target: float,
    steps: tuple[int, int],
    sd_at: Callable[[int], float] | None = None,
    precision: float = 0.0,
    start: int = 0,
    is_hopeless: Callable[[], bool] = lambda: False,
) -> Search:
    """Return the search among a range of steps, which doubles and then bisects.

    Parameters
    ----------
    sd_at
        The sd of the count at a step. The chance is then a sawtooth, and every step near a crossing
        is tried. Without it the chance is taken to cross the target only once.
    precision
        The share of the size to which it is found.
    start
        A step from which to search both ways, if the smallest are not worth trying.
    is_hopeless
        Says whether the chance tends to less than the target as the study grows.
    """
    (first, last), chances = steps, {}

    def reaches(step: int) -> bool:
        if step not in chances:
            chances[step] = chance_at(step)
        return chances[step] >= target

    @cache
    def crossing(low: int, high: int) -> range:
        """Return the steps among which the chance crosses the target, between a miss and a hit."""
        while high - low > max(1, precision * high):
            middle = (low + high) // 2
            low, high = (low, middle) if reaches(middle) else (middle, high)
        width = 0 if sd_at is None else ceil(high * min(_TOOTH / sd_at(high), 1))
        return range(max(high - width, first), min(high + width, last) + 1)

    ladder = [min(max(first, start), last)]
    while ladder[0] > first and reaches(ladder[0]):
        ladder.insert(0, max(ladder[0] // 2, first))
    while ladder[-1] < last:
        is_ample = ladder[-1] >= max(_AMPLE, 2 * first) or sd_at is None
        if is_ample and all(map(reaches, ladder[-1 - (sd_at is not None) :])):
            break
        if ladder[-1] >= 4 * max(_AMPLE, first) and not reaches(ladder[-1]) and is_hopeless():
            break
        ladder.append(min(first - 1 + 2 * (ladder[-1] - first + 1), last))
    hits = list(map(reaches, ladder))
    if not any(hits):
        return Search(None, None, chances)
    place = hits.index(True)
    least = next(filter(reaches, crossing(*ladder[place - 1 : place + 1]))) if place else first
    if hits[-1] and not all(hits):
        place = len(hits) - hits[::-1].index(False)
        next(
            (step for step in crossing(*ladder[place - 1 : place + 1])[::-1] if not reaches(step)),
            0,
        )
    last_miss = max((step for step in chances if not reaches(step)), default=0)
    later = min((step for step in chances if step > last_miss), default=None)
    return Search(min(least, *filter(reaches, list(chances))), later, chances)
