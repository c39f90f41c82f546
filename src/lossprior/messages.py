"""Messages that carry their remedies as data, for each interface to put into its own words.

A `Text` is an ordinary string in Python's words, and also keeps the pieces that it was added
up from. Only ``+`` and `joined` keep them: an f-string makes plain words of a remedy.

Examples
--------
>>> message = "Give their totals as " + Keyword("weights") + "."
>>> message
'Give their totals as weights=.'
>>> pieces(message)[1]
Keyword(name='weights', value='')
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self


class Remedy:
    """A piece of a message that each interface words in its own way; `str` gives Python's."""

    def __add__(self, other: "str | Remedy") -> "Text":
        return Text(self, other)

    def __radd__(self, other: str) -> "Text":
        return Text(other, self)


class Text(str):
    """A message, with the words and remedies that it is made of."""

    __slots__ = ("pieces",)
    pieces: tuple[str | Remedy, ...]

    def __new__(cls, *parts: str | Remedy) -> Self:
        """Return the parts, one after another."""
        text = super().__new__(cls, "".join(map(str, parts)))
        text.pieces = tuple(piece for part in parts for piece in pieces(part))
        return text

    def __add__(self, other: str | Remedy) -> "Text":
        return Text(self, other)

    def __radd__(self, other: str) -> "Text":
        return Text(other, self)

    def __str__(self) -> Self:
        return self  # So that str(error) keeps the remedies.

    def __reduce__(self) -> tuple[Any, ...]:
        return Text, self.pieces


def pieces(message: str | Remedy) -> tuple[str | Remedy, ...]:
    """Return the words and remedies of any message."""
    return message.pieces if isinstance(message, Text) else (message,)


def joined(messages: Iterable[str]) -> str:
    """Return messages with a space between them, and their remedies kept."""
    return Text(*[part for each in messages if each for part in (" ", each)][1:])


@dataclass(frozen=True)
class Argument(Remedy):
    """An argument that a sentence speaks of by its name."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Keyword(Remedy):
    """An argument to give, with its value as it is typed, if one is advised."""

    name: str
    value: str = ""

    def __str__(self) -> str:
        return f"{self.name}={self.value}"


@dataclass(frozen=True)
class Call(Remedy):
    """A function to use, by its full name, with any arguments as they are typed."""

    name: str
    arguments: str | None = None

    def __str__(self) -> str:
        return self.name + ("" if self.arguments is None else f"({self.arguments})")


@dataclass(frozen=True)
class FamilyWith(Remedy):
    """A family with one setting; no name stands for the family at hand."""

    name: str | None
    setting: str
    value: str = "(low, high)"

    def __str__(self) -> str:
        return f"lp.family({repr(self.name) if self.name else '...'}, {self.setting}={self.value})"


@dataclass(frozen=True)
class StatedQuantiles(Remedy):
    """An example of a belief, as pairs of a probability and a value."""

    pairs: tuple[tuple[float, float], ...] = ((0.05, 20), (0.5, 70), (0.95, 160))

    def __str__(self) -> str:
        return str(dict(self.pairs))


@dataclass(frozen=True)
class PriorFor(Remedy):
    """A stated prior for a parameter, or, with `is_effect`, for a grouping's effects."""

    name: str
    is_effect: bool = False

    def __str__(self) -> str:
        if self.is_effect:
            return f"effects={{{self.name!r}: lp.loss_matching('normal', belief, c=2)}}"
        return f"priors={{{self.name!r}: distribution}}"


@dataclass(frozen=True)
class InPython(Remedy):
    """Advice that only a program can follow, and what to say to others."""

    advice: str
    otherwise: str | Remedy = ""

    def __str__(self) -> str:
        return self.advice


@dataclass(frozen=True)
class Place(Remedy):
    """Where in the data a fault lies: positions, or the labels of rows."""

    word: str
    at: list[Any]

    def __str__(self) -> str:
        return f"{self.word}{'s' * (len(self.at) > 1)} {', '.join(map(str, self.at))}"


C = Argument("c")


def relocated(message: object, move: Callable[[Place], Place]) -> str:
    """Return a message, or an error's, with each of its places moved."""
    return Text(*(move(each) if isinstance(each, Place) else each for each in pieces(str(message))))
