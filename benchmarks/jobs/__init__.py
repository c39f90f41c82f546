"""The jobs of features.py: each file here lists its own as ``JOBS``."""

from collections.abc import Callable
from typing import NamedTuple


class Job(NamedTuple):
    """``prepare(size, rng)`` is not timed. It returns a function or a command's arguments.

    It may write files into the current folder, which is a temporary one.
    """

    name: str
    size: int
    unit: str
    prepare: Callable
