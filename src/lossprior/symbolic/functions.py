"""SymPy functions that stand for the stable NumPy forms, each with its plain definition."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import sympy as sp
from scipy import special

from lossprior.symbolic import stable


class Special(sp.Function):
    """A real function with its own NumPy code; `definition` says it in SymPy's functions."""

    numeric: ClassVar[Callable[..., Any]]
    definition: ClassVar[Callable[..., sp.Expr] | None]
    is_real = True

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        define = type(self).definition
        if define is None:
            return super().fdiff(argindex)
        slots = [sp.Dummy(real=True) for _ in self.args]
        derivative = define(*slots).diff(slots[argindex - 1])
        return derivative.xreplace(dict(zip(slots, self.args, strict=True)))

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        if self.free_symbols:
            return None
        with np.errstate(all="ignore"):
            return sp.Float(float(type(self).numeric(*map(np.float64, self.args))))

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        arguments = ", ".join(printer._print(argument) for argument in self.args)
        name = type(self).__name__.replace("_", r"\_")
        return rf"\operatorname{{{name}}}\left({arguments}\right)" + (f"^{{{exp}}}" if exp else "")


SPECIAL: dict[str, type[Special]] = {}


def special_function(
    name: str,
    numeric: Callable[..., Any],
    definition: Callable[..., sp.Expr] | None = None,
    **members: Any,
) -> type[Special]:
    """Make a function that family declarations and generated NumPy code can call by `name`."""
    members |= {"numeric": staticmethod(numeric), "definition": definition, "__module__": __name__}
    SPECIAL[name] = type(name, (Special,), members)
    return SPECIAL[name]


def in_plain_functions(expression: sp.Expr) -> sp.Expr:
    """Return the expression with each `Special` that has a definition written out."""
    return expression.replace(
        lambda node: isinstance(node, Special) and type(node).definition is not None,
        lambda node: in_plain_functions(type(node).definition(*node.args)),
    )


softplus: type[Special] = special_function(
    "softplus",
    stable.softplus,
    lambda z: sp.log(1 + sp.exp(z)),
    is_positive=True,
    fdiff=lambda self, argindex=1: sp.exp(-softplus(-self.args[0])),
)
log_softplus = special_function(
    "log_softplus",
    stable.log_softplus,
    lambda z: sp.log(softplus(z)),
    fdiff=lambda self, argindex=1: sp.exp(-softplus(-self.args[0]) - self),
)
log_add = special_function(
    "log_add",
    stable.log_add,
    lambda a, b: sp.log(sp.exp(a) + sp.exp(b)),
    fdiff=lambda self, argindex=1: sp.exp(self.args[argindex - 1] - self),
)
log1mexp = special_function(
    "log1mexp",
    stable.log1mexp,
    lambda z: sp.log(1 - sp.exp(z)),
    fdiff=lambda self, argindex=1: -sp.exp(self.args[0] - self),
)
log1mexp_exp = special_function(
    "log1mexp_exp",
    stable.log1mexp_exp,
    lambda z: sp.log(1 - sp.exp(-sp.exp(z))),
    fdiff=lambda self, argindex=1: sp.exp(self.args[0] - sp.exp(self.args[0]) - self),
)
log1p = special_function("log1p", np.log1p, lambda z: sp.log(1 + z))
expm1 = special_function("expm1", np.expm1, lambda z: sp.exp(z) - 1)
log1p_ratio = special_function("log1p_ratio", stable.log1p_ratio, lambda a, z: log1p(a * z) / a)
expm1_ratio = special_function("expm1_ratio", stable.expm1_ratio, lambda a, z: expm1(a * z) / a)
digamma_rise = special_function(
    "digamma_rise", stable.digamma_rise, lambda a, n: sp.digamma(a + n) - sp.digamma(a)
)
log_rising = special_function(
    "log_rising",
    stable.log_rising,
    lambda a, n: sp.loggamma(a + n) - sp.loggamma(a),
    fdiff=lambda self, argindex=1: (
        digamma_rise(*self.args) if argindex == 1 else sp.digamma(sp.Add(*self.args))
    ),
)
log_beta = special_function(
    "log_beta", stable.log_beta, lambda a, b: sp.loggamma(a) + sp.loggamma(b) - sp.loggamma(a + b)
)
bessel_i_ratio = special_function(
    "bessel_i_ratio", stable.bessel_i_ratio, lambda n, z: sp.besseli(n + 1, z) / sp.besseli(n, z)
)
log_bessel_i = special_function(
    "log_bessel_i",
    stable.log_bessel_i,
    lambda n, z: sp.log(sp.besseli(n, z)),
    fdiff=lambda self, argindex=1: bessel_i_ratio(*self.args) + self.args[0] / self.args[1],
)
zeta_derivative: type[Special] = special_function(
    "zeta_derivative",
    stable.zeta_derivative,
    fdiff=lambda self, argindex=1: (
        zeta_derivative(self.args[0] + 1, *self.args[1:])
        if argindex == 2
        else -self.args[1] * zeta_derivative(self.args[0], self.args[1] + 1, self.args[2])
        - self.args[0] * zeta_derivative(max(self.args[0] - 1, 0), self.args[1] + 1, self.args[2])
    ),
)
zeta = special_function(
    "zeta",
    special.zeta,
    is_positive=True,
    fdiff=lambda self, argindex=1: zeta_derivative(0, *self.args).fdiff(argindex + 1),
)
trigamma_excess = special_function(
    "trigamma_excess",
    stable.trigamma_excess,
    lambda a: sp.polygamma(1, a) - 1 / a,
    is_positive=True,
)
log_normal_cdf = special_function(
    "log_normal_cdf",
    special.log_ndtr,
    lambda z: sp.log(sp.erfc(-z / sp.sqrt(2)) / 2),
    fdiff=lambda self, argindex=1: sp.exp(-(self.args[0] ** 2) / 2 - self) / sp.sqrt(2 * sp.pi),
)
log_lower_gamma = special_function(
    "log_lower_gamma",
    stable.log_lower_gamma,
    lambda a, log_z: sp.log(sp.lowergamma(a, sp.exp(log_z))) - sp.loggamma(a),
)
log_upper_gamma = special_function(
    "log_upper_gamma",
    stable.log_upper_gamma,
    lambda a, log_z: sp.log(sp.uppergamma(a, sp.exp(log_z))) - sp.loggamma(a),
)
log_incomplete_beta = special_function(
    "log_incomplete_beta",
    stable.log_incomplete_beta,
    lambda a, b, logit: sp.log(sp.betainc_regularized(a, b, 0, 1 / (1 + sp.exp(-logit)))),
)
special_function("normal_quantile", special.ndtri_exp)
