"""Read a formula's left side. R's spellings become the settings and keywords that they mean."""

import ast
from dataclasses import dataclass, field
from functools import lru_cache

from lossprior.errors import InputError, unknown
from lossprior.messages import Keyword
from lossprior.models.expressions import Expression, checked, column_in, function_in, tree_of
from lossprior.models.hierarchy.terms import pieces_of

INTERVAL = "interval(low, high) ~ x"
_ADDITIONS = {"trials": "trials", "se": "se", "weights": "weights", "cens": "censored"}


@dataclass(frozen=True)
class LeftSide:
    """The outcome, or the two columns between which it lies.

    Attributes
    ----------
    roles
        What it gives for "trials", "se", "event", "censored", "weights" and "entry", which is the
        lower end of `truncated`. "seen" is false where the outcome is only an upper bound.
    is_pair
        Whether it is cbind(successes, failures).
    """

    values: tuple[Expression, ...]
    roles: dict[str, Expression] = field(default_factory=dict)
    is_pair: bool = False

    @property
    def variables(self) -> tuple[str, ...]:
        """The columns that it reads."""
        parts = (*self.values, *self.roles.values())
        return tuple(dict.fromkeys(name for each in parts for name in each.variables))


@lru_cache(maxsize=256)
def read_outcome(text: str) -> LeftSide:
    """Return what the text before a ~ says.

    Examples
    --------
    >>> read_outcome("cbind(dead, alive)").roles["trials"].text
    'dead + alive'
    """
    outcome, *additions = (each.strip() for each in pieces_of(text, "|")[::2])
    left = _outcome(outcome)
    for each in (piece.strip() for part in additions for piece in pieces_of(part, "+")[::2]):
        call = tree_of(each)
        if (name := function_in(call) or each) not in _ADDITIONS:
            raise unknown("addition to an outcome such as", name, [f"{n}()" for n in _ADDITIONS])
        if _ADDITIONS[name] in left.roles:
            raise InputError(f"{text!r:.200} gives the {name} twice. Keep one.")
        left.roles[_ADDITIONS[name]] = checked(*_arguments(call, 1, f"y | {name}(column)"))
    return left


def _arguments(call: ast.expr, count: int, example: str) -> list[ast.expr]:
    if not isinstance(call, ast.Call) or call.keywords or len(call.args) != count:
        raise InputError("Write " + example + f", not {ast.unparse(call)!r}.")
    return call.args


def _outcome(text: str) -> LeftSide:
    if text[:1].isdigit() and text.replace(".", "_").isalnum() and not text.isdigit():
        text = f"`{text}`"  # A name such as 2nd.
    tree = tree_of(text[1:-1] if text.startswith("{") and text.endswith("}") else text)
    match function_in(tree):
        case "interval":
            return _interval(_arguments(tree, 2, f"two columns, as in {INTERVAL}"))
        case "factor" | "as.factor" | "ordered":  # As R's users mark an outcome's levels.
            (tree,) = _arguments(
                tree, 1, "factor(y), and name the success with " + Keyword("success")
            )
        case "Surv":
            assert isinstance(tree, ast.Call)
            return _survival(tree)
        case "cbind":
            hits, misses = _arguments(tree, 2, "cbind(successes, failures)")
            match misses:
                case ast.BinOp(trials, ast.Sub(), rest) if ast.dump(rest) == ast.dump(hits):
                    pass
                case _:
                    trials = ast.BinOp(hits, ast.Add(), misses)
            return LeftSide((checked(hits),), {"trials": checked(trials)}, is_pair=True)
    if len(pieces_of(text, "+")) > 1 or not (outcome := checked(tree)).variables:
        raise InputError(
            f"A formula has one outcome before its ~, as in 'y ~ x', but got {text!r:.200}. For a "
            "sum, write I(a + b); for successes and failures, cbind(a, b)."
        )
    return LeftSide((outcome,))


def _interval(ends: list[ast.expr]) -> LeftSide:
    if len(set(map(column_in, ends)) - {None}) != 2:
        raise InputError(f"An outcome as in {INTERVAL} has two different columns.")
    return LeftSide(tuple(map(checked, ends)))


def _survival(call: ast.Call) -> LeftSide:
    named = {each.arg: each.value for each in call.keywords}
    kind = getattr(named.pop("type"), "value", "") if "type" in named else None
    waiting = list(call.args)
    parts = [
        named.pop(name) if name in named else waiting.pop(0)
        for name in ("time", "time2", "event")
        if name in named or waiting
    ]
    match None if named or waiting else (kind, parts):
        case (None | "right", [time]):
            return LeftSide((checked(time),))
        case (None | "right" | "left", [time, event]):
            return LeftSide(
                (checked(time),), {"seen" if kind == "left" else "event": checked(event)}
            )
        case (None | "counting", [entry, time, event]):
            return LeftSide((checked(time),), {"event": checked(event), "entry": checked(entry)})
        case ("interval2", [_, _]):
            return _interval(parts)
    raise InputError(
        f"Cannot read {ast.unparse(call)!r}. Write Surv(time, event), Surv(entry, time, event), "
        "Surv(time, event, type='left') or Surv(low, high, type='interval2')."
    )
