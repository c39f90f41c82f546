"""Rewrite an expression in log space, so that it neither overflows nor cancels in the tails."""

from itertools import combinations, permutations

import sympy as sp

from lossprior.symbolic import functions as fn


def stabilise(expression: sp.Expr) -> sp.Expr:
    """Return an equal expression that is safe to evaluate far into the tails.

    Examples
    --------
    >>> x, k = sp.symbols("x k", positive=True)
    >>> stabilise(sp.log(k / (1 + x**k)))
    -softplus(k*log(x)) + log(k)
    """
    if not expression.args:
        return expression
    node = expression.func(*(stabilise(argument) for argument in expression.args))
    if isinstance(node, sp.log):
        return log_of(node.args[0])
    if node.is_Pow and not node.exp.is_number:
        return sp.exp(node.exp * log_of(node.base))
    if isinstance(node, sp.Max | sp.Min) and len(node.args) == 2:
        first, second = node.args
        return (first + second + (1 if isinstance(node, sp.Max) else -1) * abs(first - second)) / 2
    if node.is_Mul:
        return _merge_exponentials(node)
    if node.is_Add:
        return _pair_log_gammas(_join_exponential_less_one(node))
    return node


def _join_exponential_less_one(total: sp.Expr) -> sp.Expr:
    """Keep exp(z) - 1 whole, for a positive z, since its two terms cancel as z nears 0."""
    constant, rest = total.as_coeff_Add()
    if constant == -1 and isinstance(rest, sp.exp) and rest.args[0].is_positive:
        return sp.exp(rest.args[0] + fn.log1mexp_exp(log_of(rest.args[0])))
    return total


def log_of(value: sp.Expr) -> sp.Expr:
    """Return the log of a positive expression whose parts are already stable."""
    if isinstance(value, sp.exp):
        return value.args[0]
    if value.is_Pow:
        is_even = value.exp.is_even and not value.base.is_positive
        return value.exp * log_of(abs(value.base) if is_even else value.base)
    if value.is_Mul:
        sure = [each for each in value.args if _is_positive(each)]
        rest = sp.Mul(*(each for each in value.args if not _is_positive(each)))
        logs = sp.Add(*map(log_of, sure), sp.log(rest) if rest.is_Mul else log_of(rest))
        return _as_share(logs)
    if value.is_Add:
        return _log_of_sum(value)
    if isinstance(value, sp.Piecewise):
        pieces = [(log_of(piece) if piece != 0 else -sp.oo, test) for piece, test in value.args]
        return sp.Piecewise(*pieces)
    return _log_of_function(value)


def _as_share(total: sp.Expr) -> sp.Expr:
    """Keep log(a / (a + b)) whole, since its two logs cancel where a is far the larger."""
    for whole in (-term for term in sp.Add.make_args(total) if isinstance(-term, fn.log_add)):
        for part, other in permutations(whole.args):
            if total == part - whole:
                return -fn.softplus(other - part)
    return total


def _is_positive(factor: sp.Expr) -> bool:
    if factor.is_Pow and not factor.exp.is_odd:
        return True
    base = factor.base if factor.is_Pow else factor
    counts = (sp.exp, sp.gamma, sp.factorial, sp.binomial, sp.beta, sp.besseli)
    return isinstance(base, counts) or bool(base.is_positive)


def _log_of_function(value: sp.Expr) -> sp.Expr:
    arguments = value.args
    if isinstance(value, fn.softplus):
        return fn.log_softplus(*arguments)
    if isinstance(value, sp.gamma):
        return sp.loggamma(*arguments)
    if isinstance(value, sp.factorial):
        return sp.loggamma(arguments[0] + 1)
    if isinstance(value, sp.binomial):
        n, k = arguments
        return fn.log_rising(n - k + 1, k) - sp.loggamma(k + 1)
    if isinstance(value, sp.beta):
        return sp.Add(*map(sp.loggamma, arguments)) - sp.loggamma(sp.Add(*arguments))
    if isinstance(value, sp.erfc):
        return sp.log(2) + fn.log_normal_cdf(-sp.sqrt(2) * arguments[0])
    if isinstance(value, sp.besseli) and arguments[0].is_number and arguments[1].is_nonnegative:
        return fn.log_bessel_i(*arguments)
    if isinstance(value, sp.cosh):
        return arguments[0] + fn.softplus(-2 * arguments[0]) - sp.log(2)
    return sp.log(value)


def _log_of_sum(total: sp.Expr) -> sp.Expr:
    gains = [term for term in total.args if term.is_positive]
    losses = [-term for term in total.args if term.is_negative]
    if total.has(sp.exp) and gains and len(gains) + len(losses) == len(total.args):
        if losses:
            log_gain = log_of(sp.Add(*gains))
            return log_gain + log_complement(log_of(sp.Add(*losses)) - log_gain)
        first, others = log_of(gains[0]), log_of(sp.Add(*gains[1:]))
        return first + fn.softplus(others - first) if first.is_number else fn.log_add(first, others)
    constant, rest = total.as_coeff_Add()
    if constant.is_positive:
        return sp.log(constant) + fn.log1p(rest / constant)
    return sp.log(total)


def log_complement(log_p: sp.Expr) -> sp.Expr:
    """Return log(1 - p), given log p."""
    if isinstance(-log_p, fn.softplus):
        return -fn.softplus(-(-log_p).args[0])
    if isinstance(log_p, fn.log_normal_cdf):
        return fn.log_normal_cdf(-log_p.args[0])
    if isinstance(log_p, fn.log1mexp):
        return log_p.args[0]
    if isinstance(log_p, fn.log1mexp_exp):
        return -sp.exp(log_p.args[0])
    if (-log_p).is_positive and log_p.has(sp.exp):
        return fn.log1mexp_exp(log_of(-log_p))
    return fn.log1mexp(log_p)


def _merge_exponentials(product: sp.Expr) -> sp.Expr:
    exponentials = [each for each in product.args if isinstance(each, sp.exp)]
    if len(exponentials) < 2:
        return product
    rest = (each for each in product.args if not isinstance(each, sp.exp))
    return sp.Mul(*rest, sp.exp(sp.Add(*(each.args[0] for each in exponentials))))


def _pair_log_gammas(total: sp.Expr) -> sp.Expr:
    """Join log-gamma terms that would cancel each other at large arguments."""
    terms = total.as_coefficients_dict()
    gammas = {
        term.args[0]: weight for term, weight in terms.items() if isinstance(term, sp.loggamma)
    }
    for start, end in permutations(gammas, 2):
        rise = end - start
        is_longer = len(sp.Add.make_args(end)) > len(sp.Add.make_args(start))
        is_forward = bool(rise > 0) if rise.is_Number else is_longer
        if (
            gammas[start] == -gammas[end]
            and start.has(sp.exp)
            and not rise.has(sp.exp)
            and is_forward
        ):
            plain = sp.loggamma(end) - sp.loggamma(start)
            return _pair_log_gammas(total + gammas[end] * (fn.log_rising(start, rise) - plain))
    for a, b in combinations(gammas, 2):
        if gammas[a] == gammas[b] == -gammas.get(a + b, 0):
            plain = sp.loggamma(a) + sp.loggamma(b) - sp.loggamma(a + b)
            return _pair_log_gammas(total + gammas[a] * (fn.log_beta(a, b) - plain))
    return total
