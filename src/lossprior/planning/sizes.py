"""The least size at which a design reaches a target, though its chance need not rise steadily."""

from collections.abc import Callable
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

    def crossing(miss: int, hit: int) -> int:
        """Return a step that reaches the target, just above one that does not."""
        while hit - miss > max(1, precision * hit):
            middle = (miss + hit) // 2
            miss, hit = (miss, middle) if reaches(middle) else (middle, hit)
        return hit

    def outermost(step: int, side: int) -> None:
        """Try each step, downward for hits or upward for misses, to a whole tooth past the last."""
        if sd_at is None:
            return
        latest, share = step, min(_TOOTH / sd_at(step), 1)
        while abs(step - latest) <= ceil(latest * share) and first <= step <= last:
            latest = step if reaches(step) == (side < 0) else latest
            step += side

    def is_settled() -> bool:
        if not reaches(ladder[-1]):
            return ladder[-1] >= 4 * max(_AMPLE, first) and is_hopeless()
        if sd_at is None:
            return True
        # Until some size has missed, the prior alone may be passing, and more data could undo that.
        is_ample = ladder[-1] >= max(_AMPLE, 2 * first) and not all(map(reaches, ladder))
        return is_ample and reaches(ladder[-2]) and not is_hopeless()

    ladder = [min(max(first, start), last)]
    while ladder[0] > first and reaches(ladder[0]):
        ladder.insert(0, max(ladder[0] // 2, first))
    while ladder[-1] < last and not is_settled():
        ladder.append(min(first - 1 + 2 * (ladder[-1] - first + 1), last))
    hits = list(map(reaches, ladder))
    if sd_at is not None and max(map(chances.__getitem__, ladder[:4])) > target / 2:
        # A prior that nearly passes alone leaves small sizes on either side of the target.
        ladder = sorted({*ladder, *range(first, min(first + _AMPLE, last))})
        hits = list(map(reaches, ladder))
    if not any(hits):
        return Search(None, None, chances)
    if place := hits.index(True):
        outermost(crossing(ladder[place - 1], ladder[place]), -1)
    if hits[-1] and not all(hits):
        place = len(hits) - hits[::-1].index(False)
        outermost(crossing(ladder[place - 1], ladder[place]), 1)
    last_miss = max((step for step in chances if not reaches(step)), default=0)
    later = min((step for step in chances if step > last_miss), default=None)
    return Search(min(filter(reaches, chances)), later, chances)
