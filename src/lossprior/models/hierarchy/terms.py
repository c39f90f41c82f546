"""The group terms of a formula, such as (1 + days | subject), as lme4 writes them."""

import re
from functools import lru_cache
from typing import NamedTuple

from lossprior.errors import InputError
from lossprior.models.expressions import QUOTED

MAX_TERMS = 20
_COLUMN = re.compile(r"`[^`]+`|[^\W\d][\w.]*")
_FACTOR = re.compile(r"^(?:C|factor|as\.factor)\(\s*(.*?)\s*\)$")  # Groups are levels anyway.
_EXAMPLE = "as in 'y ~ x + (1 | site)' or 'y ~ x + (1 + x | site)'"


class GroupTerm(NamedTuple):
    """`effects` is the right side of a formula; a group is a combination of values of `columns`."""

    effects: str
    columns: tuple[str, ...]
    is_correlated: bool = True

    @property
    def grouping(self) -> str:
        """The name of the groups, such as "site" or "site:ward"."""
        return ":".join(self.columns)


def pieces_of(text: str, signs: str) -> list[str]:
    """Return the pieces between signs that are outside all quotes and brackets, and those signs."""
    pieces, start, depth = [], 0, 0
    for place, sign in enumerate(re.sub(QUOTED, lambda found: "_" * len(found[0]), text)):
        depth += (sign in "([{") - (sign in ")]}")
        if not depth and sign in signs:
            pieces += [text[start:place], sign]
            start = place + 1
    return [*pieces, text[start:]]


@lru_cache(maxsize=256)
def split_formula(formula: str) -> tuple[str, tuple[GroupTerm, ...]]:
    """Return the formula without its group terms, and those terms.

    Examples
    --------
    >>> fixed, terms = split_formula("y ~ x + (1 | site/ward)")
    >>> fixed, [term.grouping for term in terms]
    ('y ~ x', ['site', 'site:ward'])
    """
    if "|" not in formula:
        return formula, ()
    *left, right = pieces_of(formula, "~")
    pieces = ["+", *pieces_of(right, "+-")]
    kept, terms = [], []
    for sign, piece in zip(pieces[::2], map(str.strip, pieces[1::2]), strict=True):
        is_bracketed = piece.startswith("(") and piece.endswith(")")
        parts = pieces_of(piece[1:-1], "|") if is_bracketed else []
        if len(parts) > 1 and sign == "+":
            terms += _terms(parts, piece)
        elif len(parts) > 1 or len(pieces_of(piece, "|")) > 1:
            raise InputError(f"A group term stands in brackets after a +, {_EXAMPLE}: {formula!r}.")
        elif piece:
            kept.append(f"{sign} {piece}")
    if len(terms) > MAX_TERMS:
        raise InputError(f"A formula may have {MAX_TERMS} group terms, not {len(terms)}.")
    fixed = " ".join(kept).removeprefix("+ ") or "1"
    return (f"{''.join(left)} {fixed}" if terms else formula), tuple(terms)


def _terms(parts: list[str], text: str) -> list[GroupTerm]:
    effects, *bars, groups = map(str.strip, parts)
    nests = [pieces_of(each, ":")[::2] for each in pieces_of(groups, "/")[::2]]
    names = [_FACTOR.sub(r"\1", name.strip()) for nest in nests for name in nest]
    is_named = all(map(_COLUMN.fullmatch, names)) and len(set(names)) == len(names)
    if not effects or "~" in effects or bars not in (["|"], ["|", "", "|"]) or not is_named:
        raise InputError(
            f"Cannot read the group term {text!r:.200}. Its effects come before the bar and a "
            f"column's name after it, {_EXAMPLE}. Nested groups are site/ward, and crossed ones "
            "have a term each."
        )
    columns, found = tuple(name.strip("`") for name in names), []
    for depth in range(len(nests)):
        count = sum(map(len, nests[: depth + 1]))
        found.append(GroupTerm(effects, columns[:count], len(bars) == 1))
    return found
