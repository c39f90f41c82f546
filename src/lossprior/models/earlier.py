"""Earlier rows as they were given for a belief, so that an update can name their columns."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self
from zlib import crc32

from lossprior.beliefs.base import Belief, Delegating
from lossprior.errors import InputError
from lossprior.messages import Call
from lossprior.models.columns import column_names
from lossprior.models.observed import DataOptions

_ROLES = (("column",), ("censored", "event"), ("truncated",), ("weights",))


def _digest(name: Any) -> int:
    return crc32(str(name).encode(errors="backslashreplace"))


def _columns_read(role: str, value: Any, data: Any) -> list[Any]:
    if role != "column":
        return DataOptions(**{role: value}).variables(data)
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


@dataclass(frozen=True, eq=False)
class Earlier:
    """A table and the keywords with which it is read.

    A saved file leaves out the columns that were not read, and their names too. It keeps a digest
    of each name in `unread`, so that no update silently does without one.
    """

    data: Any
    options: DataOptions
    unread: tuple[int, ...] = ()

    @classmethod
    def of(cls, data: Any, options: DataOptions) -> Self | None:
        """Return the rows, if they are a table."""
        return None if column_names(data) is None else cls(copy(data), options)

    def digests(self, read: Any) -> list[int]:
        """Return `unread`, given the columns that the model itself reads."""
        if self.data is None:
            return list(self.unread)
        given = vars(self.options).items()
        used = {*read, *(n for role, each in given for n in _columns_read(role, each, self.data))}
        return sorted(_digest(n) for n in column_names(self.data) or () if n not in used)

    def named_by(self, data: Any, options: DataOptions) -> Self | None:
        """Return the rows with those of an update's keywords that name their columns, if any do."""
        own, added = column_names(self.data) or (), {}
        for roles in _ROLES:
            if any(getattr(self.options, role) is not None for role in roles):
                continue
            for role in roles:
                names = _columns_read(role, getattr(options, role), data)
                if lost := [name for name in names if _digest(name) in self.unread]:
                    raise InputError(
                        f"The belief's rows had the column {lost[0]!r} too, but it was not saved "
                        f"with them. State the prior again, with {role}= in "
                        + Call("lp.loss_matching")
                        + "."
                    )
                if names and all(name in own for name in names):
                    added[role] = getattr(options, role)
        return replace(self, options=replace(self.options, **added)) if added else None


@dataclass(frozen=True, eq=False, repr=False)
class Unread(Delegating):
    """A table of several columns, of which an update has yet to name the one that it is about."""

    reason: str

    @property
    def inner(self) -> Belief:
        raise InputError("The belief is a table of earlier rows. " + self.reason)

    def describe(self) -> str:
        return "a table of earlier rows"
