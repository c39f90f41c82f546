"""The errors and the warning that users can catch."""

import difflib
import inspect
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_BETWEEN = ("lossprior", "numpy", "functools")  # The last two wrap our functions.
_collector: ContextVar[list[str] | None] = ContextVar("collector", default=None)


class InputError(ValueError):
    """An argument or a data value cannot be used; the message says why, and what to do."""


class ImproperError(ValueError):
    """A distribution was needed, but the density has no finite integral."""


class ConvergenceError(ValueError):
    """A result exists, but could not be computed to the stated accuracy."""


class Declined(ConvergenceError):
    """One method cannot answer, for this reason; another may."""


class LosspriorWarning(UserWarning):
    """The result is right, but rests on something that the user may not expect."""


def warn(message: str) -> None:
    """Issue a `LosspriorWarning` that points at the caller's own line."""
    if (messages := _collector.get()) is not None:
        messages.append(message)
        return
    level = 1
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _BETWEEN:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, LosspriorWarning, stacklevel=level)


@contextmanager
def collected() -> Iterator[list[str]]:
    """Yield a list that takes this thread's warnings; Python's own way mixes up the threads'."""
    messages: list[str] = []
    token = _collector.set(messages)
    try:
        yield messages
    finally:
        _collector.reset(token)


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """Return the error for a name that is not among the known ones, with the nearest."""
    names = [str(each) for each in known]
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
    return InputError(f"There is no {kind} {name!r}.{hint} Choose from: {listed}.")
