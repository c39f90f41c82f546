"""The parts of a saved statement that is not yet checked, and so may have any shape."""

from collections.abc import Iterator
from typing import Any

from lossprior.export.saving.entry import Json


def objects_in(value: Any) -> Iterator[Json]:
    """Yield every object, outer ones first. A list of plain values is not searched."""
    waiting = [value]
    while waiting:
        each = waiting.pop()
        if isinstance(each, dict):
            yield each
            waiting += each.values()
        elif isinstance(each, list) and each and isinstance(each[0], dict):
            waiting += each
