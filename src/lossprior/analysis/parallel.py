"""Independent jobs, in order, on one process or through joblib."""

import gc
import signal
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from numbers import Integral
from typing import NamedTuple, TypeVar

import numpy as np

from lossprior.errors import InputError, collected, warn
from lossprior.messages import Argument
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
        raise InputError(
            Argument("n_jobs") + f" is a number of processes, or -1 for all cores, not {n_jobs!r}."
        )
    # Until joblib, which is slow to import, has been imported, nothing can have configured it.
    if n_jobs == 1 or (n_jobs is None and "joblib" not in sys.modules):
        return _in_turn(job, items)
    import joblib

    if joblib.effective_n_jobs(n_jobs) == 1:
        return _in_turn(job, items)
    if joblib.parallel.get_active_backend()[0].supports_return_generator:
        with _interrupts_held():
            run = joblib.Parallel(n_jobs=n_jobs, return_as="generator")
            return run(joblib.delayed(_in_worker)(job, item) for item in items)
    # Such a back end gives all its results at once, and its own pickle refuses a lambda.
    job = joblib.wrap_non_picklable_objects(job, keep_wrapper=False)
    with ExitStack() as stack:
        with _interrupts_held():
            run = stack.enter_context(joblib.Parallel(n_jobs=n_jobs))
        return run(joblib.delayed(_in_worker)(job, item) for item in items)


def _in_turn(job: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """A solution and its marginals form cycles, whose grids Python alone would free too late."""
    due = time.process_time() + 1
    for item in items:
        yield job(item)
        if (now := time.process_time()) > due:
            gc.collect()
            due = now + 15 * (time.process_time() - now)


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


class Seeds(NamedTuple):
    """A generator of its own for each numbered job, so that `n_jobs` changes nothing.

    Examples
    --------
    >>> len({Seeds.of(0).generator(number).random() for number in (0, 1, 1)})
    2
    """

    entropy: list[int]

    @classmethod
    def of(cls, rng: Seed) -> "Seeds":
        """Return the seeds that follow from a user's seed or generator."""
        return cls(np.random.default_rng(rng).integers(2**63, size=2).tolist())

    def generator(self, number: int) -> np.random.Generator:
        """Return a job's generator."""
        return np.random.default_rng(np.random.SeedSequence(self.entropy, spawn_key=(number,)))
