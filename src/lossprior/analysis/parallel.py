"""Independent jobs, in order, on one process or through joblib."""

import signal
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from lossprior.errors import InputError, collected, warn
from lossprior.numerics.arrays import Seed
from lossprior.numerics.progress import hidden, progress

Item = TypeVar("Item")
Result = TypeVar("Result")


def mapped(
    job: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None = None
) -> Iterable[Result]:
    """Yield `job(item)` for each item, in order.

    `n_jobs` is joblib's: a number of processes, -1 for one a core, or None for one unless a
    `joblib.parallel_config` block, such as Dask's, says otherwise.

    Examples
    --------
    >>> list(mapped(abs, [-2, 1]))
    [2, 1]
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs is a number of processes, or -1 for all cores, not {n_jobs!r}.")
    if n_jobs == 1 or (n_jobs is None and "joblib" not in sys.modules):
        return map(job, items)  # Nothing can have configured joblib, which is slow to import.
    import joblib

    run = joblib.Parallel(n_jobs=n_jobs, return_as="generator")
    with _interrupts_held() if joblib.effective_n_jobs(n_jobs) > 1 else nullcontext():
        return run(joblib.delayed(_in_worker)(job, item) for item in items)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Make the processes that start inside deaf to Ctrl-C: the caller hears it, and ends them."""
    if sys.platform == "win32":
        yield
        return
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # Its first start would lift the block.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _in_worker(job: Callable[[Item], Result], item: Item) -> Result:
    with hidden():  # Workers share the terminal, and their bars would overwrite the caller's.
        return job(item)


def _with_warnings(job: Callable[[Item], Result], item: Item) -> tuple[Result, list[str]]:
    with collected() as messages:
        return job(item), messages


def tracked(
    label: str, job: Callable[[Item], Result], items: Collection[Item], n_jobs: int | None = None
) -> list[Result]:
    """Return `mapped`'s results under a progress bar, and issue each of the jobs' warnings once."""
    results = []
    messages: dict[str, None] = {}
    with progress(label, len(items)) as advance:
        for result, said in mapped(partial(_with_warnings, job), items, n_jobs):
            results.append(result)
            messages |= dict.fromkeys(said)
            advance(1)
    for message in messages:
        warn(message)
    return results


def _seeded(job: Callable[[np.random.Generator], Result], seed: Any) -> Result:
    return job(np.random.default_rng(seed))


def replicated(
    job: Callable[[np.random.Generator], Result], count: int, rng: Seed, n_jobs: int | None = None
) -> Iterable[Result]:
    """Yield `count` results of `job`, each from its own child seed, so `n_jobs` changes nothing.

    Examples
    --------
    >>> len(set(replicated(lambda rng: rng.random(), 3, rng=0)))
    3
    """
    root = np.random.SeedSequence(np.random.default_rng(rng).integers(2**63, size=2).tolist())
    return mapped(partial(_seeded, job), root.spawn(count), n_jobs)
