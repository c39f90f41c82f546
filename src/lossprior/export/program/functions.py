"""Special functions, written once in the few primitives that every tool can differentiate."""

from collections.abc import Callable
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from lossprior.errors import InputError
from lossprior.symbolic import functions as fn

PRIMITIVES = frozenset(
    {
        *("exp", "log", "log1p", "expm1", "softplus", "log_add", "loggamma", "psi", "erf", "erfc"),
        *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "Abs"),
        *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    }
)
COUNTER = sp.Symbol("k", real=True)
NEGLIGIBLE = 45.0
LOG_ZERO = sp.Float(-1e30)  # Minus infinity would turn gradients into NaN.

_psi = sp.Function("psi", real=True)
_STEP, _N_NODES = 1 / 13, 166
_POLYNOMIAL_REACH = 0.3


class Definition(NamedTuple):
    """A function of `slots`.

    With `n_terms`, it is the log of the sum of exp(`body`) for `COUNTER` from 0 up. Those terms
    rise and then fall, and the ones `NEGLIGIBLE` below the top need not be finite.
    """

    name: str
    slots: tuple[sp.Symbol, ...]
    body: sp.Expr
    n_terms: int = 0


def define(name: str, slots: Any, body: sp.Expr, n_terms: int = 0) -> Any:
    """Return a SymPy function that every tool can evaluate; its arguments broadcast."""
    own = tuple(sp.Symbol(f"a{place}", real=True) for place in range(len(slots)))
    renamed = body.xreplace(dict(zip(slots, own, strict=True)))
    members = {"is_real": True, "defined": Definition(name, own, renamed, n_terms)}
    return type(sp.Function)(name, (sp.Function,), members)


def where(test: Any, yes: Any, no: Any) -> sp.Expr:
    """Return a choice. The branch that is not taken may be NaN, and so may its gradient."""
    return sp.Piecewise((yes, test), (no, True), evaluate=not getattr(test, "free_symbols", ()))


def _horner(coefficients: Any, x: sp.Expr) -> sp.Expr:
    return reduce(lambda total, each: sp.Mul(x, total, evaluate=False) + each, coefficients, 0)


def log_tail(name: str, log_f: sp.Expr, y: sp.Symbol, others: Any, upper: bool) -> Any:
    """Return the function of (y, *others) that integrates a density with one peak beyond y.

    The integral runs away from the peak, so the smaller tail keeps its digits.
    """
    slope, stride = log_f.diff(y), sp.Dummy(real=True)
    bend = slope.diff(y).replace(sp.DiracDelta, lambda *_: 0)
    t = COUNTER * _STEP - 4.75
    inward, outward = sp.exp(-t - 1.5), sp.exp(t - 5)
    log_distance = t - inward + outward
    moved = define(f"{name}_density", (y, *others), log_f)
    term = moved(y + stride * sp.exp(log_distance), *others)
    log_weight = log_distance + sp.log(_STEP * (1 + inward + outward))
    beyond = define(f"{name}_sum", (stride, y, *others), term + log_weight, _N_NODES)
    width = (slope**2 + abs(bend) + 1e-30) ** sp.Rational(-1, 2)
    outer = define(
        f"{name}_outer",
        (y, *others),
        beyond(where(slope < 0, 1, -1) * width, y, *others) + sp.log(width),
    )
    side, log_p = sp.symbols("side log_p", cls=sp.Dummy, real=True)
    is_outer = side < 0 if upper else side >= 0
    chosen = define(f"{name}_side", (side, log_p), where(is_outer, log_p, fn.log1mexp(log_p)))
    return define(name, (y, *others), chosen(slope, outer(y, *others)))


def _incomplete_gamma(upper: bool) -> Callable[..., sp.Expr]:
    def body(a: sp.Symbol, y: sp.Symbol) -> sp.Expr:
        name = "gamma_above" if upper else "gamma_below"
        return log_tail(name, a * y - sp.exp(y) - sp.loggamma(a), y, [a], upper)(y, a)

    return body


def _incomplete_beta(a: sp.Symbol, b: sp.Symbol, y: sp.Symbol) -> sp.Expr:
    log_norm = sp.Dummy(real=True)
    log_f = -a * fn.softplus(-y) - b * fn.softplus(y) - log_norm
    return log_tail("beta_below", log_f, y, [a, b, log_norm], False)(y, a, b, fn.log_beta(a, b))


def _log_rising(a: sp.Expr, n: sp.Expr) -> sp.Expr:
    def remainder(z: sp.Expr) -> sp.Expr:
        return _horner([-1 / 1680, 1 / 1260, -1 / 360, 1 / 12], z**-2) / z

    series = (a + n - 0.5) * fn.log1p(n / a) + n * (sp.log(a) - 1) + remainder(a + n) - remainder(a)
    return where((a > 30) & (a + n > 30), series, sp.loggamma(a + n) - sp.loggamma(a))


def _log_beta(a: sp.Expr, b: sp.Expr) -> sp.Expr:
    small, large = where(a < b, a, b), where(a < b, b, a)
    return sp.loggamma(small) - fn.log_rising(large, small)


def _trigamma_excess(a: sp.Expr) -> sp.Expr:
    r = 1 / (a + 10)
    series = _horner([7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6], r**2)
    return sum((a + k) ** -2 / (a + k + 1) for k in range(10)) + r**2 * (0.5 + r * series)


def _log_normal_cdf(z: sp.Expr) -> sp.Expr:
    fraction = reduce(lambda rest, k: k / rest - z, range(12, 0, -1), -z)
    far = -(z**2) / 2 - sp.log(2 * sp.pi) / 2 - sp.log(fraction)
    lower, upper = (sp.erfc(each / sp.sqrt(2), evaluate=False) / 2 for each in (-z, z))
    return sp.Piecewise((far, z < -9), (sp.log(lower), z < 0), (fn.log1p(-upper), True))


def _ratio(function: Any, series: list[float]) -> Callable[..., sp.Expr]:
    return lambda a, z: where(abs(a * z) < 1e-3, z * _horner(series, a * z), function(a * z) / a)


def _student_t_df(df: sp.Expr) -> sp.Expr:
    series = _horner([38, 276, 30, -60, 22, -12, 14, -12, 6], 1 / df) / df**4
    drop = fn.trigamma_excess(df / 2) - fn.trigamma_excess((df + 1) / 2)
    return where(df > 50, series, drop - 4 / (df * (df + 1) ** 2))


def _beta_determinant(a: sp.Expr, b: sp.Expr) -> sp.Expr:
    small, large, e_small, e_large, e_total = sp.symbols("d:5", cls=sp.Dummy, real=True)
    total = small + large
    # The difference cancels when small << large; the slope at the midpoint does not.
    middle = large + small / 2
    near, far = (
        fn.trigamma_excess(middle * (1 - step)) - fn.trigamma_excess(middle * (1 + step))
        for step in (1e-3, 2e-3)
    )
    drop = where(
        small < 1e-4 * large, small * (8 * near - far) / (12e-3 * middle), e_large - e_total
    )
    body = e_small * (small / (large * total) + drop) + drop / small
    body -= e_large / total + e_total / large + e_large * e_total
    ordered = define("beta_ordered", (small, large, e_small, e_large, e_total), body)
    low, high = where(a < b, a, b), where(a < b, b, a)
    return ordered(low, high, *map(fn.trigamma_excess, (low, high, a + b)))


def _log_size_information(log_size: sp.Expr, log_odds: sp.Expr) -> sp.Expr:
    """Return the catalogue's integral, on a fixed number of nodes."""
    stretch = where(log_size < -6, (5.8 - log_size) / 11.8, 1)
    v = (0.15 * COUNTER - 2.6) * stretch
    log_t = v - sp.exp(-v) - 2 - where(log_size > 0, log_size, 0)
    t, log_q, z = sp.symbols("t log_q z", cls=sp.Dummy, real=True)
    steep = fn.log_add(log_q - t, log_q - log_odds)
    ratio = sp.Piecewise(
        (_horner([1 / k for k in range(9, 1, -1)], z), z < 0.02),
        ((-fn.log1p(-z) - z) / z**2, z < 0.9),
        ((-steep - z) / z**2, True),
    )
    log_ratio = define("size_ratio", (z, t, log_q, log_odds), sp.log(ratio))
    log_s = fn.log1mexp_exp(log_t)
    term = log_ratio(sp.exp(log_q + log_s), sp.exp(log_t), log_q, log_odds) + log_s + log_t
    term += -sp.exp(log_t + log_size) + fn.softplus(-v) + sp.log(0.15 * stretch)
    total = define("size_sum", (log_size, log_odds, log_q), term, 98)
    return total(log_size, log_odds, -fn.softplus(-log_odds)) - 2 * fn.softplus(-log_odds)


def _across_zero(special: type[fn.Special]) -> Callable[..., sp.Expr]:
    """Return a function with a removable singularity at 0, as a polynomial around there."""
    assert special.definition is not None
    chebyshev = np.polynomial.chebyshev
    series = chebyshev.chebinterpolate(lambda t: special.numeric(t * _POLYNOMIAL_REACH), 27)
    powers = chebyshev.cheb2poly(series)[::-1].tolist()
    return lambda k: where(
        abs(k) < _POLYNOMIAL_REACH,
        _horner(powers, k / _POLYNOMIAL_REACH),
        special.definition(k),  # type: ignore[misc]
    )


_BODIES: dict[str, Callable[..., sp.Expr]] = {
    "log1mexp": lambda z: where(z > -0.7, sp.log(-fn.expm1(z)), fn.log1p(-sp.exp(z))),
    "log1mexp_exp": lambda z: sp.Piecewise(
        (z, z < -40), (fn.log1mexp(-sp.exp(z)), z < 7), (0, True)
    ),
    "log_softplus": lambda z: where(z < -40, z, sp.log(fn.softplus(z), evaluate=False)),
    "log1p_ratio": _ratio(fn.log1p, [-1 / 6, 1 / 5, -1 / 4, 1 / 3, -1 / 2, 1]),
    "expm1_ratio": _ratio(fn.expm1, [1 / 120, 1 / 24, 1 / 6, 1 / 2, 1]),
    "log_rising": _log_rising,
    "log_beta": _log_beta,
    "trigamma_excess": _trigamma_excess,
    "log_normal_cdf": _log_normal_cdf,
    "log_lower_gamma": _incomplete_gamma(False),
    "log_upper_gamma": _incomplete_gamma(True),
    "log_incomplete_beta": _incomplete_beta,
    "student_t_df": _student_t_df,
    "beta_determinant": _beta_determinant,
    "log_size_information": _log_size_information,
    "sign": lambda z: sp.Piecewise((1, z > 0), (-1, z < 0), (0, True)),
    "Heaviside": lambda z, at_zero: sp.Piecewise((1, z > 0), (0, z < 0), (at_zero, True)),
    "Max": lambda *every: reduce(lambda a, b: where(a > b, a, b), every),
    "Min": lambda *every: reduce(lambda a, b: where(a < b, a, b), every),
    "gamma": lambda z: where(
        z > 0, sp.exp(sp.loggamma(z)), sp.pi / sp.sin(sp.pi * z) / sp.exp(sp.loggamma(1 - z))
    ),
    "factorial": lambda n: sp.gamma(n + 1),
    "binomial": lambda n, k: sp.gamma(n + 1) / sp.gamma(k + 1) / sp.gamma(n - k + 1),
    "beta": lambda a, b: sp.exp(fn.log_beta(a, b)),
    "polygamma_0": lambda _, z: _psi(z),
    "polygamma_1": lambda _, z: 1 / z + fn.trigamma_excess(z),
}


@cache
def _known(name: str, n_arguments: int) -> Definition | None:
    body, special = _BODIES.get(name), fn.SPECIAL.get(name)
    if body is None and special is not None and special.definition is not None:
        body = _across_zero(special) if name.startswith("gev_") else special.definition
    slots = sp.symbols(f"a:{n_arguments}", real=True)
    return (
        None if body is None else Definition(f"{name.lower()}_of_{len(slots)}", slots, body(*slots))
    )


def definition(call: sp.Expr) -> Definition | None:
    """Return how a call is worked out, or None if it is a primitive."""
    name = type(call).__name__
    if name in PRIMITIVES:
        return None
    key = f"{name}_{call.args[0]}" if name == "polygamma" else name
    found = getattr(call, "defined", None) or _known(key, len(call.args))
    if found is None:
        raise InputError(
            f"The function {name} cannot be exported where it depends on both a row and a "
            "parameter: PyMC, NumPyro and Stan do not all differentiate it. Write the density "
            "without it, or export draws with to_arviz."
        )
    return found


def calls(expression: sp.Expr) -> list[sp.Expr]:
    """Return the calls of functions in an expression, other than those on plain numbers."""
    found = expression.atoms(sp.Function, sp.Max, sp.Min)
    chosen = (e for e in found if e.free_symbols and not isinstance(e, sp.Piecewise))
    return sorted(chosen, key=lambda call: type(call).__name__)


def is_portable(expression: sp.Expr) -> bool:
    """Return whether every tool can work the expression out."""
    try:
        definitions = filter(None, map(definition, calls(expression)))
        return all(is_portable(each.body) for each in definitions)
    except InputError:
        return False
