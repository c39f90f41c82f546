"""A progress bar that appears only on a terminal, and only once a job has proved slow."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

_PATIENCE = 1.0  # Seconds before the bar appears.
_is_hidden = ContextVar("is_hidden", default=False)


@contextmanager
def hidden() -> Iterator[None]:
    """Show no bar for the work inside: it is one part of a job that has its own."""
    token = _is_hidden.set(True)
    try:
        yield
    finally:
        _is_hidden.reset(token)


@contextmanager
def progress(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a function to call, from any thread, with each amount of work done."""
    if sys.stderr is None or not sys.stderr.isatty() or _is_hidden.get():
        yield lambda amount: None
        return
    done, lock = 0.0, threading.Lock()
    bar = None

    def show() -> None:
        nonlocal bar
        from rich.console import Console
        from rich.progress import Progress

        with lock:
            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            bar.add_task(label, total=total, completed=int(done))
            stack.enter_context(bar)

    def advance(amount: float) -> None:
        nonlocal done
        with lock:
            done += amount
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

    # A timer, since the first part of the work may itself take minutes.
    timer = threading.Timer(_PATIENCE, show)
    with ExitStack() as stack, hidden():
        timer.start()
        try:
            yield advance
        finally:
            timer.cancel()
            timer.join()
