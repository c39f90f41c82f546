"""A response's log-density, split for sums over rows and differentiated, as compiled code."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import sympy as sp

from lossprior.catalogue.kernels import kernels
from lossprior.models.regression.derivatives import pairs_of
from lossprior.models.regression.response import Response, economical
from lossprior.symbolic.functions import Special, in_plain_functions
from lossprior.symbolic.numpy_code import compiled

Compiled = Callable[..., Any]


class Differentiable:
    """An expression's value, its gradient and curvature, in the order of `Derivatives.entries`."""

    def __init__(self, response: Response, expression: sp.Expr) -> None:
        self._response, self.expression = response, expression
        self._arguments = (response.family.x, *response.arguments)
        self._compiled: dict[tuple[int, bool], Compiled] = {}

    @cached_property
    def value(self) -> Compiled:
        """The expression alone."""
        return compiled(self._arguments, self.expression)

    def derivatives(self, count: int, curved: bool) -> Compiled:
        """Return the value, the gradient and any curvature, by the first `count` variables."""
        if (count, curved) not in self._compiled:
            variables = self._response.variables[:count]
            slopes = [self.expression.diff(each) for each in variables]
            bends = [-slopes[i].diff(variables[j]) for i, j in pairs_of(count * curved)]
            terms = [self.expression, *map(economical, slopes + bends)]
            self._compiled[count, curved] = compiled(self._arguments, terms)
        return self._compiled[count, curved]

    @property
    def first(self) -> Compiled:
        """The value, then the whole gradient."""
        return self.derivatives(len(self._response.variables), False)

    @property
    def second(self) -> Compiled:
        """The value, the gradient, then the curvature."""
        return self.derivatives(len(self._response.variables), True)


class Forms:
    """The log-density as the sum of three kinds of term, each cheaper than the next.

    Here eta stands for all the linear predictors.

    Attributes
    ----------
    free_products, free
        The terms without eta: those that are statistic(y) × scale(v), as a map from the scale to
        its statistic; and the others, which need only the distinct values of y.
    products
        Each term that is statistic(y) × scale(v) × core(eta, v), as a map from the core to its
        statistics and scales. The statistics of all outcomes at one row can be added up first,
        and a core that is just eta needs no pass over the rows at all.
    nonseparable
        The rest.
    """

    def __init__(self, response: Response) -> None:
        self.response = response
        x, etas, v = response.family.x, response.etas, response.v
        self.free, self.nonseparable = sp.S.Zero, sp.S.Zero
        self.products: dict[tuple[sp.Expr, sp.Expr], sp.Expr] = {}
        self.free_products: dict[sp.Expr, sp.Expr] = {}
        parts = sp.Add.make_args(response.log_density)
        expanded = sp.Add(*(sp.expand_mul(part, deep=False) for part in parts))
        for term in sp.Add.make_args(expanded):
            statistic, rest = term.as_independent(*etas, *v, as_Add=False)
            if not term.has(*etas, *v):
                continue
            if not term.has(*etas, *response.constants):
                if rest.has(x):
                    self.free += term
                else:
                    self.free_products[rest] = self.free_products.get(rest, 0) + statistic
            elif rest.has(x, *response.constants):
                self.nonseparable += term
            else:
                key = rest.as_independent(*etas, as_Add=False)
                self.products[key] = self.products.get(key, 0) + statistic
        self.constant = expanded.as_independent(*etas, *v, as_Add=True)[0]
        self.exact = Differentiable(response, expanded - self.constant)
        self.has_kink = expanded.has(sp.Abs)
        self.is_linear = [core in etas for _, core in self.products]
        self.linear_in = [etas.index(core) for _, core in self.products if core in etas]

    @cached_property
    def moving(self) -> Differentiable:
        """The products and the nonseparable terms together."""
        products = (each * scale * core for (scale, core), each in self.products.items())
        return Differentiable(self.response, sp.Add(self.nonseparable, *products))

    def _of_rows(self, expressions: Any) -> Compiled:
        response = self.response
        return compiled((response.family.x, *response.constants), expressions)

    @cached_property
    def constant_part(self) -> Compiled:
        """The terms that hold no parameter, from y and the row's constant."""
        return self._of_rows(self.constant)

    @cached_property
    def statistics(self) -> Compiled:
        """Each product's statistic, from y and the row's constant."""
        return self._of_rows(list(self.products.values()))

    @cached_property
    def scales(self) -> Compiled:
        """Each product's scale, from v."""
        return compiled(self.response.v, [scale for scale, _ in self.products])

    @cached_property
    def cores(self) -> Compiled:
        """Each product's core, from eta and v, apart from those that are eta itself."""
        cores = [core for _, core in self.products if core not in self.response.etas]
        return compiled(self.response.variables, cores)

    @cached_property
    def free_statistics(self) -> Compiled:
        """Each free product's statistic, from y."""
        return compiled((self.response.family.x,), list(self.free_products.values()))

    @cached_property
    def free_scales(self) -> Compiled:
        """Each free product's scale, from v."""
        return compiled(self.response.v, list(self.free_products))

    @cached_property
    def free_part(self) -> Compiled:
        """The other terms without eta, from y and v."""
        return compiled((self.response.family.x, *self.response.v), self.free)

    @cached_property
    def nonseparable_part(self) -> Compiled:
        """The terms that join y and eta."""
        return Differentiable(self.response, self.nonseparable).value

    @cached_property
    def tails(self) -> dict[Any, Differentiable]:
        """The logs of the "cdf", the "sf" and each cause's density, if they have derivatives."""
        family = self.response.family
        logs = None if family.discrete else kernels(family).log_tail_expressions
        terms: dict[Any, sp.Expr] = dict(zip(("cdf", "sf"), logs or (), strict=False))
        causes = range(len(family.declaration.by_cause))
        terms |= {cause: kernels(family).log_cause_expression(cause) for cause in causes}
        found = {kind: self._differentiable(kind, each) for kind, each in terms.items()}
        return {kind: each for kind, each in found.items() if each}

    def _differentiable(self, kind: Any, log_tail: sp.Expr) -> Differentiable | None:
        if kind == "sf" and self.response.log_survival is not None:
            return Differentiable(self.response, self.response.log_survival)
        coordinates = zip(
            self.response.family.u, self.response.coordinate_expressions, strict=False
        )
        expression = log_tail.xreplace(dict(coordinates))
        awkward = sp.lowergamma, sp.uppergamma, sp.betainc_regularized, sp.Piecewise, sp.atan2
        is_opaque = any(type(each).definition is None for each in expression.atoms(Special))
        if is_opaque or in_plain_functions(expression).has(*awkward):
            return None
        for condition in self.response.family.conditions:
            is_below = self.response.stable(condition.diff(self.response.family.x)) > 0
            below, above = (-sp.oo, 0) if kind == "cdf" else (0, -sp.oo)
            is_inside = self.response.stable(condition) > 0
            expression = sp.Piecewise((expression, is_inside), (below, is_below), (above, True))
        return Differentiable(self.response, expression)


@lru_cache(maxsize=256)
def forms(response: Response) -> Forms:
    """Return the response's forms, derived once."""
    return Forms(response)
