"""Where a density is not one smooth hump: its corners, and the terms of a mixture."""

from itertools import combinations

import sympy as sp

CORNERS = (sp.Abs, sp.Piecewise, sp.Max, sp.Min, sp.sign)
_SIMPLE = 12  # Operations in an equation; SymPy may never finish with a longer, curved one.


def corners(log_density: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """Return the values of x at which the formula changes, as far as they can be solved for.

    Examples
    --------
    >>> x, m = sp.symbols("x m", positive=True)
    >>> corners(-abs(sp.log(x / m)), x)
    [m]
    """
    switches = [each.args[0] for each in log_density.atoms(sp.Abs, sp.sign)]
    switches += [each.lhs - each.rhs for each in log_density.atoms(sp.Rel)]
    for each in log_density.atoms(sp.Max, sp.Min):
        switches += [first - second for first, second in combinations(each.args, 2)]
    found = {root for each in switches if each.has(x) for root in _roots(each, x)}
    return sorted((each for each in found if not each.has(sp.I)), key=sp.default_sort_key)


def _roots(switch: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    if not (rate := switch.diff(x)).has(x):
        return [sp.cancel(-switch.subs(x, 0) / rate)] if rate != 0 else []
    try:
        is_simple = sp.count_ops(switch) <= _SIMPLE
        return list(sp.solve(switch, x, check=False, simplify=False)) if is_simple else []
    except NotImplementedError:
        return []


def components(log_density: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """Return the logs of the humps that add up to the density, or none if there is only one."""

    def is_hump(term: sp.Expr) -> bool:
        is_curved = any(each.has(x) for each in term.atoms(sp.exp, sp.Add))
        return is_curved and not term.could_extract_minus_sign()

    for term in sp.Add.make_args(log_density):
        for total in sp.Mul.make_args(term.args[0]) if isinstance(term, sp.log) else ():
            humps = list(filter(is_hump, sp.Add.make_args(total)))
            if len(humps) > 1:
                return [log_density - term + sp.log(term.args[0] / total * e) for e in humps]
    return []
