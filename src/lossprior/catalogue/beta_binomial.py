"""The beta-binomial's information, which is a sum over its counts."""

from typing import Any

import numpy as np

from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats, floats
from lossprior.symbolic.functions import special_function

_MOST_TRIALS = 20_000
_CELLS = 1 << 16  # Values computed at a time, so that the temporaries stay in cache.


def _sums(terms: Floats) -> Floats:
    """Return the sum of none of the terms, of the first, and so on down the first axis."""
    return np.concatenate([np.zeros_like(terms[:1]), terms.cumsum(0)])


def _for_trials(n: int, a: Floats, b: Floats) -> Floats:
    """Return the entries on logit p and log precision, from scores in which nothing cancels."""
    k = np.arange(float(n))[:, None]
    up, down, total = 1 / (a + k), 1 / (b + k), a + b
    logs = _sums(np.log((n - k) / (k + 1) * down[::-1] / up))
    masses = np.exp(logs - logs.max(0))
    masses /= masses.sum(0)
    by_p = (_sums(up) - _sums(down)[::-1]) * (a / total * b)
    # Its terms are small at a high precision, or else at a low one.
    by_precision = (k / (total + k)).sum(0) - _sums(k * up) - _sums(k * down)[::-1]
    if (is_low := total < 1).any():
        low = _sums(a * up) + _sums(b * down)[::-1] - 1 - (total / (total + k[1:])).sum(0)
        by_precision = np.where(is_low, low, by_precision)
    pairs = (by_p, by_p), (by_p, by_precision), (by_precision, by_precision)
    return np.array([np.einsum("ij,ij,ij->j", masses, *pair) for pair in pairs])


class _Entries:
    """The three entries are asked for in turn, so the last answer is kept."""

    def __init__(self) -> None:
        self._last: tuple[Floats, Floats] = np.empty(0), np.empty(0)

    def __call__(self, which: Any, *arguments: Any) -> Any:
        asked, (before, found) = floats(np.broadcast_arrays(*arguments)), self._last
        if not np.array_equal(asked, before):
            self._last = asked, (found := _information(asked))
        return found[int(which)]


def _information(arguments: Floats) -> Floats:
    trials, a, b = arguments.reshape(3, -1)
    if trials.max(initial=0) > _MOST_TRIALS:
        raise InputError(
            f"The beta-binomial's default prior takes up to {_MOST_TRIALS:,} trials a row. With "
            "more, use the beta family on the proportions."
        )
    found = np.zeros((3, len(a)))
    for n in np.unique(trials[trials >= 1]).astype(int):
        rows = np.flatnonzero(trials == n)
        for some in np.array_split(rows, -(-len(rows) * n // _CELLS)):
            found[:, some] = _for_trials(n, a[some], b[some])
    return found.reshape(arguments.shape)


special_function("beta_binomial_information", _Entries())
