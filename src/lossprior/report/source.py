"""Python source for values, for calls, and for the short functions that users give."""

import keyword
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

_LONGEST = 2000  # Characters of a function, which a loop could make endless.


class Code(str):
    """Text that is Python already."""


class UnsaidError(TypeError):
    """There is no short source for this."""


def value(given: Any) -> str:
    """Return the source of plain data."""
    match given:
        case Code() | _Traced():
            return str(given)
        case np.ndarray():
            return f"np.array({value(given.tolist())})"
        case np.generic():
            return value(given.item())
        case dict():
            return "{" + ", ".join(f"{value(k)}: {value(v)}" for k, v in given.items()) + "}"
        case list():
            return f"[{', '.join(map(value, given))}]"
        case tuple():
            return f"({', '.join(map(value, given))}{',' * (len(given) == 1)})"
        case float():
            return repr(given).removesuffix(".0")
        case str() | int() | None:
            return repr(given)
    raise UnsaidError


def call(function: str, /, *arguments: Any, **keywords: Any) -> Code:
    """Return the source of a call."""
    parts = list(map(value, arguments))
    for key, each in keywords.items():
        is_name = key.isidentifier() and not keyword.iskeyword(key)
        parts.append(f"{key}={value(each)}" if is_name else f"**{value({key: each})}")
    return Code(f"{function}({', '.join(parts)})")


def _index(key: Any) -> str:
    if isinstance(key, tuple):
        return ", ".join(map(_index, key))
    if isinstance(key, slice):
        ends = ("" if each is None else value(each) for each in (key.start, key.stop, key.step))
        return ":".join(ends).removesuffix(":")
    return "..." if key is Ellipsis else value(key)


class _Traced:
    """Stands in for an argument, and writes down what is done to it."""

    def __init__(self, text: str) -> None:
        if len(text) > _LONGEST:
            raise UnsaidError
        self._text = text

    def __str__(self) -> str:
        return self._text

    def __getattr__(self, name: str) -> "_Traced":
        if name.startswith("_"):
            raise AttributeError(name)
        return _Traced(f"{self}.{name}")

    def __call__(self, *arguments: Any, **keywords: Any) -> "_Traced":
        return _Traced(call(str(self), *arguments, **keywords))

    def __getitem__(self, key: Any) -> "_Traced":
        return _Traced(f"{self}[{_index(key)}]")

    def __neg__(self) -> "_Traced":
        return _Traced(f"(-{self})")

    def __abs__(self) -> "_Traced":
        return _Traced(f"abs({self})")

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        if method != "__call__":
            raise UnsaidError
        return self.__array_function__(function, (), inputs, keywords)

    def __array_function__(self, function: Any, types: Any, inputs: Any, keywords: Any) -> Any:
        if getattr(np, name := function.__name__, None) is not function:
            raise UnsaidError
        return _Traced(call(f"np.{name}", *inputs, **keywords))

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise UnsaidError

    __bool__ = __iter__ = __array__ = _refuse


def _operator(sign: str, is_reversed: bool) -> Callable[[Any, Any], _Traced]:
    def apply(self: Any, other: Any) -> _Traced:
        sides = [f"({text})" if text[0] == "-" else text for text in map(value, (self, other))]
        return _Traced("(" + f" {sign} ".join(sides[:: 1 - 2 * is_reversed]) + ")")

    return apply


_SIGNS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "pow": "**", "matmul": "@"}
_SIGNS |= {
    "and": "&",
    "or": "|",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}
for _name, _sign in _SIGNS.items():
    setattr(_Traced, f"__{_name}__", _operator(_sign, False))
    setattr(_Traced, f"__r{_name}__", _operator(_sign, True))


def body(function: Callable[..., Any], *names: str) -> str | None:
    """Return what a function does to its arguments, with its own variables' values put in.

    It is called with stand-ins, since a notebook or a prompt keeps no source.

    Examples
    --------
    >>> hours = 500
    >>> body(lambda f: 1 - f.sf(hours) ** 2, "f")
    '1 - (f.sf(500) ** 2)'
    """
    try:
        found = function(*map(_Traced, names))
        text = value(found)
    except Exception:  # Whatever needs real numbers fails in a way of its own.
        return None
    depths = np.cumsum([(each == "(") - (each == ")") for each in text])
    return text[1:-1] if isinstance(found, _Traced) and depths[:-1].all() else text


def function(given: Callable[..., Any], *names: str) -> Code:
    """Return a lambda that does what the function does."""
    if (text := body(given, *names)) is None:
        raise UnsaidError
    return Code(f"lambda {', '.join(names)}: {text}")
