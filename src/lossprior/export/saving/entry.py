"""A part of a saved file, read with checks that name its place; and numbers as JSON."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from math import inf
from typing import Any, TypeAlias, TypeVar

import numpy as np

from lossprior.errors import ImproperError, InputError, unknown
from lossprior.numerics.arrays import Floats

Json: TypeAlias = dict[str, Any]
Value = TypeVar("Value")

MAX_DEPTH = 60
_INFINITIES = {"inf": inf, "-inf": -inf}


def written(values: Any) -> Any:
    """Return a number, or an array of them, as JSON, which has no infinity of its own."""
    array = np.asarray(values, dtype=np.float64)
    if np.isfinite(array).all():
        return array.tolist()
    cells = array.astype(object)
    for text, value in _INFINITIES.items():
        cells[array == value] = text
    return cells.tolist()


def present(**members: Any) -> Json:
    """Return an object without the members that are None."""
    return {key: value for key, value in members.items() if value is not None}


class _PlacedError(InputError):
    """The message already says where in the file the fault is."""


@dataclass(frozen=True)
class Entry:
    """A JSON value at `place`. Members are taken out as they are read, so any left are unknown.

    `package` is lossprior itself, whose public functions lie in a later layer.
    """

    value: Any
    package: Any
    place: tuple[str, ...] = ()
    _opened: dict[int, "Entry"] = field(default_factory=dict)

    def refusal(self, problem: object) -> InputError:
        """Return the error for a fault at this place."""
        return _PlacedError(f"At {''.join(self.place).lstrip('.'):.300}: {problem}")

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Add this place to the refusal of a constructor, ours or another library's."""
        try:
            yield
        except _PlacedError:
            raise
        except (InputError, ImproperError) as error:
            raise self.refusal(error) from None
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise self.refusal(f"These values do not fit together ({error!s:.200}).") from error

    def _as(self, kinds: Collection[type], wanted: str) -> Any:
        if type(self.value) not in kinds:
            raise self.refusal(f"Expected {wanted}, but found {self.value!r:.60}.")
        return self.value

    def _inner(self, value: Any, step: str) -> "Entry":
        if len(self.place) >= MAX_DEPTH:
            raise self.refusal(f"Entries may be nested {MAX_DEPTH} deep.")
        return Entry(value, self.package, (*self.place, step), self._opened)

    def _members(self) -> Json:
        self._opened.setdefault(id(self.value), self)
        return self._as([dict], "an object")

    def __contains__(self, key: str) -> bool:
        return key in self._members()

    def __getitem__(self, key: str) -> "Entry":
        if key not in self:
            raise self.refusal(f"{key!r} is missing.")
        return self._inner(self.value.pop(key), f".{key}")

    def get(self, key: str, read: Callable[["Entry"], Value], default: Any = None) -> Value | Any:
        """Return a member as `read` gives it, or the default if it is left out."""
        return read(self[key]) if key in self else default

    def members(self, read: Callable[["Entry"], Value]) -> dict[str, Value]:
        """Return every member of an object, whatever its key."""
        return {key: read(self[key]) for key in list(self._members())}

    def items(self) -> list["Entry"]:
        """Return the entries of a list."""
        return [self._inner(each, f"[{i}]") for i, each in enumerate(self._as([list], "a list"))]

    def check_all_read(self) -> None:
        """Refuse a key that nothing has read, since ignoring it could change the prior."""
        for entry in self._opened.values():
            for key in entry.value:
                raise entry.refusal(f"The key {key!r:.60} is not part of the format.")

    def text(self) -> str:
        """Return text."""
        return self._as([str], "text")

    def texts(self) -> list[str]:
        """Return a list of texts."""
        return [each.text() for each in self.items()]

    def flag(self) -> bool:
        """Return true or false."""
        return self._as([bool], "true or false")

    def count(self) -> int:
        """Return a whole number from 0 up."""
        if self._as([int], "a whole number") < 0:
            raise self.refusal(f"Expected a count, but found {self.value}.")
        return self.value

    def label(self) -> Any:
        """Return text, a number or a flag, as it stands."""
        return self._as([str, int, float, bool], "text or a number")

    def plain(self) -> Any:
        """Return a label, or lists of them."""
        is_list = isinstance(self.value, list)
        return [each.plain() for each in self.items()] if is_list else self.label()

    def labels(self) -> list[Any]:
        """Return a list of labels."""
        if set(map(type, self._as([list], "a list"))) <= {str, int, float, bool}:
            return self.value
        return [each.label() for each in self.items()]

    def choice(self, options: Mapping[str, Value]) -> Value:
        """Return the option that the text names."""
        if self.text() not in options:
            raise self.refusal(unknown("such choice as", self.value[:60], options))
        return options[self.value]

    def number(self) -> float:
        """Return a number, which may be infinite."""
        if isinstance(self.value, str) and self.value in _INFINITIES:
            return _INFINITIES[self.value]
        with self.checking():
            return float(self._as([int, float], "a number"))

    def numbers(self, length: int | None = None) -> Floats:
        """Return a flat list of numbers, of the given length if there is one."""
        values = self._as([list], "a list of numbers")
        if length is not None and len(values) != length:
            raise self.refusal(f"Expected {length:,} numbers, but found {len(values):,}.")
        if str in set(map(type, values)):
            values = [_INFINITIES.get(e, e) if type(e) is str else e for e in values]
        if not set(map(type, values)) <= {int, float}:
            values = [each.number() for each in self.items()]  # One of them names the fault.
        with self.checking():
            return np.array(values, dtype=np.float64)

    def matrix(self) -> Floats:
        """Return a list of rows of one length."""
        if set(map(type, self._as([list], "a list"))) == {list}:
            is_even = len(set(map(len, self.value))) == 1
            if is_even and set(map(type, chain.from_iterable(self.value))) <= {int, float}:
                with self.checking():
                    return np.array(self.value, dtype=np.float64)
        rows = self.items()
        width = len(rows[0].numbers()) if rows else 0
        return np.array([row.numbers(width) for row in rows]).reshape(len(rows), width)

    def array(self) -> Any:
        """Return a number, a list of them or a matrix."""
        if not isinstance(self.value, list):
            return self.number()
        return self.matrix() if self.value and isinstance(self.value[0], list) else self.numbers()

    def pair(self) -> tuple[float, float]:
        """Return the two ends of a range."""
        low, high = self.numbers(2).tolist()
        return low, high
