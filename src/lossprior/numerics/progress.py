"""A progress bar that appears only on a terminal, and only once a job has proved slow."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_PATIENCE = 1.0  # Seconds before the bar appears.


@contextmanager
def progress(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a function to call, from any thread, with each amount of work done."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda amount: None
        return
    start, done, lock = time.monotonic(), 0.0, threading.Lock()
    bar = None

    def advance(amount: float) -> None:
        nonlocal done, bar
        with lock:
            done += amount
            if bar is None and time.monotonic() - start > _PATIENCE:
                from rich.console import Console
                from rich.progress import Progress

                shown = Progress(
                    console=Console(stderr=True), transient=True, redirect_stdout=False
                )
                bar = stack.enter_context(shown)
                bar.add_task(label, total=total)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

    with ExitStack() as stack:
        yield advance
