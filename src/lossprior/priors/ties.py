"""What holds the several parts of a composite together, and what tells like ones apart.

Any part may have given no row, so improper priors of their own never become proper. As in Kamary,
Lee and Robert (2018), only their common place and spread keep such a prior, and their differences
have a proper one. Both are taken on the support's coordinate, such as log x.
"""

from functools import lru_cache
from itertools import combinations, pairwise
from math import inf, log
from typing import Any

import sympy as sp

from lossprior.beliefs.records import Records
from lossprior.catalogue.family import Family
from lossprior.symbolic.functions import Special

SPREAD_RATIO = 20  # Beyond it the density falls fast enough that no part can collapse onto ties.
_DISTANCE, _DF = 2, 3  # A t about the mean median, in interquartile ranges, that has a variance.
_COUNT_DISTANCE = 2  # The sd of a count's log mean about the parts' average.
_ROWS_A_PART = 2  # The Dirichlet's parameter. At 1 or below, weak data would rather empty a part.


def _labelled(family: Family) -> list[Any]:
    recipe = family.declaration.recipe
    return list(recipe.parts) if recipe and len(recipe.parts) > 1 else []


def _quantile(family: Family, part: Any, p: float) -> sp.Expr:
    found = family.expression(part.quantile(repr(log(p)), repr(log(1 - p))))
    return found.xreplace({e: e.evalf() for e in found.atoms(Special) if not e.free_symbols})


def _centre(family: Family, part: Any) -> sp.Expr:
    return family.expression(part.mean) if family.discrete else _quantile(family, part, 0.5)


def _coordinate(family: Family, x: sp.Expr) -> sp.Expr:
    low, high = family.ends
    if low == -inf and high == inf:
        return x
    above, below = sp.log(x - low) if low != -inf else 0, sp.log(high - x) if high != inf else 0
    return sp.expand_log(above - below, force=True)


@lru_cache(maxsize=256)
def log_tie(family: Family) -> sp.Expr:
    """Return the log-density of the differences between the parts; 0 unless there are several."""
    parts = _labelled(family)
    if not any(each.names for each, _ in family.parts) or not parts:
        return sp.S.Zero
    centres, count = [_coordinate(family, _centre(family, each)) for each in parts], len(parts)
    squares = sum((a - b) ** 2 for a, b in combinations(centres, 2)) / count
    if family.discrete:
        return -squares / (2 * _COUNT_DISTANCE**2)
    quartiles = [
        [_coordinate(family, _quantile(family, e, p)) for p in (0.25, 0.75)] for e in parts
    ]
    logs = [sp.log(sp.factor_terms(high - low)) for low, high in quartiles]
    log_spread = sum(logs) / count
    ratios = sum(sp.exp(2 * (a - b)) + sp.exp(2 * (b - a)) for a, b in combinations(logs, 2))
    distance = squares * sp.exp(-2 * log_spread) / (_DF * _DISTANCE**2)
    apart = sp.Rational(_DF + count - 1, 2) * sp.log(1 + distance) + (count - 1) * log_spread
    return -apart - ratios / SPREAD_RATIO**2


def needs_tie(family: Family, rows: Records, slopes: Any = None) -> bool:
    """Say whether some competing cause is named by too few failures to stand on its own.

    In a regression, each has a number of `slopes` too.
    """
    for k, (part, _) in enumerate(family.parts):
        own, size = rows[rows.causes_or_masked() == k], len(part.names)
        if min(len(set(own.low)), own.total) < size + (size > 2) + (
            0 if slopes is None else slopes[k]
        ):
            return True
    return False


def weight_counts(family: Family, name: str) -> tuple[int, int] | None:
    """Return the beta's parameters for a mixture's weight; None for any other chance."""
    recipe, count = family.declaration.recipe, len(_labelled(family))
    if not (recipe and count):
        return None
    return _ROWS_A_PART, _ROWS_A_PART * (count - 1 - recipe.shares.index(name))


def like_pairs(family: Family) -> list[tuple[Any, Any]]:
    """Return each part that could change places with a later one, and the next such one."""
    kinds: dict[Family, list[Any]] = {}
    for part, (own, _) in zip(_labelled(family), family.parts, strict=False):
        kinds.setdefault(own, []).append(part)
    return [pair for own, like in kinds.items() if own.names for pair in pairwise(like)]


def ordered_by(family: Family, part: Any) -> tuple[str, sp.Expr]:
    """Return what puts like parts in order: the median, unless it has no formula to solve."""
    own = [symbol for symbol in family.symbols if symbol.name in part.names.values()]
    centres = {} if family.discrete else {"median": _quantile(family, part, 0.5)}
    for name, centre in (centres | {"mean": family.expression(part.mean)}).items():
        hidden = set().union(*(each.free_symbols for each in centre.atoms(Special)))
        if (centre.free_symbols - hidden) and not centre.has(sp.Piecewise):
            return name, centre
    return own[0].name.removeprefix(f"{part.label}_"), own[0]


@lru_cache(maxsize=256)
def ordering(family: Family) -> tuple[sp.Expr, ...]:
    """Return expressions that are positive when like parts are in the order of their medians."""
    found = []
    for pair in like_pairs(family):
        first, second = (ordered_by(family, each)[1] for each in pair)
        if isinstance(first, sp.exp):
            first, second = first.args[0], second.args[0]
        found.append(sp.numer(sp.together(second - first)))
    for own, places in family.parts:
        names = {symbol: family.symbols[j] for symbol, j in zip(own.symbols, places, strict=True)}
        found += [each.xreplace(names) for each in ordering(own)]
    return tuple(found)
