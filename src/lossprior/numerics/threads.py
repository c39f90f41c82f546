"""One BLAS thread for small matrices, on which more would only wait for each other.

NumPy and SciPy each bring their own pool, and a fit that goes back and forth between them takes
several times as long with threads as without.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any


class _Holders:
    """The limit is for the whole process, so the last caller to leave is the one to lift it."""

    lock, count = Lock(), 0
    limit: Any = None


@cache
def _pools() -> Any:
    import scipy.linalg  # noqa: F401  Only pools that are loaded can be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS to one thread, and then give back what it had."""
    with _Holders.lock:
        if not _Holders.count:
            _Holders.limit = _pools().limit(limits=1)
        _Holders.count += 1
    try:
        yield
    finally:
        with _Holders.lock:
            _Holders.count -= 1
            if not _Holders.count:
                _Holders.limit.restore_original_limits()
