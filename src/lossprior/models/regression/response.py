"""A catalogue family with one parameter tied to a linear predictor, as symbolic forms."""

import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from math import inf
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from lossprior.catalogue.family import Family
from lossprior.catalogue.information import information
from lossprior.catalogue.member import Distribution
from lossprior.catalogue.traits import has_density_of
from lossprior.errors import InputError, unknown
from lossprior.numerics.arrays import Floats
from lossprior.symbolic import functions as fn
from lossprior.symbolic.domains import Domain, in_coordinates
from lossprior.symbolic.logs import log_complement
from lossprior.symbolic.numpy_code import compiled
from lossprior.symbolic.parse import number, parse

ETA = sp.Dummy("eta", real=True)
LINKS = ("identity", "log", "logit", "probit", "cloglog")

# The log of the chance, and the log of its derivative, for each link onto (0, 1).
_CHANCES = {
    "logit": (-fn.softplus(-ETA), -fn.softplus(-ETA) - fn.softplus(ETA)),
    "probit": (fn.log_normal_cdf(ETA), -(ETA**2) / 2 - sp.log(2 * sp.pi) / 2),
    "cloglog": (fn.log1mexp_exp(ETA), ETA - sp.exp(ETA)),
}
_digamma = fn.special_function("psi", special.psi, sp.digamma)


class Response:
    """The distribution of y given the linear predictor `ETA` and the family's own parameters.

    Compiled functions take y if they need it, then the `variables`, then a row's constant if there
    is one: a binomial's trials, or a known standard error.

    Attributes
    ----------
    auxiliary, further
        The range of each parameter but the tied one; and of those among them that have predictors.
    etas, variables
        The symbol of each linear predictor; and those followed by v. A further predictor is its
        parameter's coordinate.
    names, domains, v
        The own parameters, which have no predictor: their ranges, and their coordinates' symbols.
    is_usual
        Whether the predictor is on the parameter that it has by default.
    """

    is_linear = True  # Whether `stated` is.
    log_survival: sp.Expr | None = None  # A cheaper form than the family's own, if there is one.

    def __init__(
        self,
        family: Family,
        link: str | None,
        tied: str | None,
        has_se: bool,
        further: tuple[str, ...],
    ) -> None:
        if family.conditions and information(family).jumps:
            raise InputError(
                f"The support of {family.name} moves with its parameters, and its density jumps "
                "there, so it cannot be used in a regression. Try gumbel, weibull or gamma."
            )
        texts = family.declaration.by_mean
        if tied not in (None, "mean") or not set(texts) <= set(family.names):
            texts = {}
        used = re.findall(r"[a-z]+", " ".join(texts.values()))
        added = sorted(set(used) - {"mean", *family.declaration.parameters})
        self.family, self._request = family, (link, tied, has_se)
        self.modelled = "mean" if texts else _modelled_parameter(family, tied)
        self.is_usual = bool(texts) or self.modelled == usual_parameter(family)
        domains = dict(zip(family.names, family.domains, strict=True))
        if self.modelled in family.declaration.ranges and self.modelled == self.threshold:
            domains[self.modelled] = Domain(*family.ranges[self.modelled])
        elif self.modelled in family.ranges:
            raise InputError(
                f"{self.modelled} follows the predictors, so it cannot be given a range."
            )
        self.domain = (
            Domain(family.support.low, family.support.high) if texts else domains[self.modelled]
        )
        self.link = self._checked_link(link)
        if has_se and not (
            self.is_usual and "sd" in family.names and has_density_of(family, "normal")
        ):
            raise InputError(
                f"se gives each row's sd, so it needs the normal family, not {family}."
            )

        taken = {self.modelled, *texts, *(["sd"] if has_se else [])}
        own = {name: domain for name, domain in domains.items() if name not in taken}
        own |= {name: Domain(*ends) for name, ends in family.ranges.items() if name in own}
        own |= {name: Domain(0, inf) for name in added}
        self._check_further(further, list(own))
        self.further = {name: own.pop(name) for name in further}
        self.auxiliary = self.further | own
        self.etas = (ETA, *(sp.Dummy(f"eta_{name}", real=True) for name in further))
        self.names, self.domains = tuple(own), tuple(own.values())
        self.v = tuple(sp.Dummy(f"v_{name}", real=True) for name in own)
        self.constants = (sp.Symbol("sd", positive=True),) if has_se else family.unset
        self.variables = (*self.etas, *self.v)
        self.arguments = (*self.variables, *self.constants)

        symbols = {each.name: each for each in family.symbols}
        symbols |= {name: Domain(0, inf).symbol(name) for name in (*added, *["mean"] * bool(texts))}
        self.symbols = tuple(symbols[name] for name in (self.modelled, *self.auxiliary))
        known = symbols | {name: number(value) for name, value in family.fixed.items()}
        self.substitution = {symbols[name]: parse(text, known) for name, text in texts.items()}

    def _check_further(self, further: tuple[str, ...], free: list[str]) -> None:
        for name in (each for each in further if each not in free):
            if name == self.modelled:
                raise InputError(f"{name} already follows the main formula. Put its terms there.")
            if not free:
                raise InputError(
                    f"Beside {self.modelled}, this {self.family.name} model has no free parameter, "
                    f"so {name} cannot have a predictor. Leave it out."
                )
            raise unknown(f"further {self.family.name} parameter", name, free)
        is_single = further and not self.family.has_several_parts
        location = information(self.family).location if is_single else None
        shifts = set(further) - {self.threshold}
        if location is not None and (name := self.family.names[location]) in shifts:
            raise InputError(
                f"{name} shifts the outcome, so it belongs in the main formula. Put its terms "
                f"there, and give {self.modelled} the further predictor."
            )

    @cached_property
    def threshold(self) -> str | None:
        """The parameter at which the support starts, if there is one."""
        low = self.family.ends[0]
        return low.name if low in self.family.symbols else None

    @property
    def outcomes(self) -> Domain:
        """The range of y, less any threshold, whose coordinate the predictor is on."""
        support = self.family.support
        return Domain(0, inf) if self.threshold else Domain(support.low, support.high)

    @property
    def plain(self) -> "Response":
        """The response in which only the tied parameter has a predictor."""
        return response(self.family, *self._request) if self.further else self

    @property
    def stated_domains(self) -> tuple[Domain, ...]:
        """The ranges of the stated parameters that follow the coefficients."""
        return self.domains

    def stated(self, u: Any, n_main: int, is_linear: bool = False) -> Any:
        """Return the stated parameters' coordinates, given the coefficients and then v.

        The main predictor has `n_main` coefficients. `is_linear` asks for the map's linear part.
        """
        return u

    def unstated(self, u: Any, n_main: int) -> Any:
        """Invert `stated`."""
        return u

    def at(self, *arguments: Any) -> Distribution:
        """Return the family at the response's arguments, which broadcast."""
        return Distribution(self.family, self.coordinates(*arguments))

    def _checked_link(self, link: str | None) -> str:
        low, high = self.domain.low, self.domain.high
        is_logged = self.domain.is_line and self.outcomes == Domain(0, inf)
        if link == "log" and is_logged and self.is_usual:  # It is the log of a median already.
            return "identity"
        allowed = (
            ["identity"] if self.domain.is_line else ["log"] if high - low == inf else ["logit"]
        )
        allowed += ["probit", "cloglog"] if (low, high) == (0, 1) else []
        if link is not None and link not in LINKS:
            raise unknown("link", link, LINKS)
        if link is not None and link not in allowed:
            raise InputError(
                f"The {self.family.name} family's {self.modelled} lies in {self.domain}, which the "
                f"{link} link does not map onto. Use {' or '.join(allowed)}."
            )
        return link or allowed[0]

    @cached_property
    def is_binary(self) -> bool:
        """Whether y counts successes, each with the tied parameter as its chance."""
        family, p = self.family, self.symbols[0]
        x, trials = family.x, family.ends[1]
        if not family.discrete or self.auxiliary or self.domain != Domain(0, 1) or trials == sp.oo:
            return False
        gap = family.log_density.diff(p) - x / p + (trials - x) / (1 - p)
        return all(gap.xreplace({p: sp.Rational(k, 7)}).expand() == 0 for k in (2, 3))

    @cached_property
    def is_poisson(self) -> bool:
        """Whether y is a Poisson count with the mean exp(eta)."""
        return bool(self.log_density.diff(ETA).expand() == self.family.x - sp.exp(ETA))

    @cached_property
    def needs_mean(self) -> bool:
        """Whether the loss has a term in y itself, so that a belief must have a mean."""
        return not self.log_density.diff(ETA, self.family.x).has(self.family.x)

    def stable(self, expression: sp.Expr) -> sp.Expr:
        """Return an expression in the family's parameters in terms of `arguments`."""
        tied, *own = self.symbols
        expression = expression.xreplace(self.substitution)
        coordinates = dict(
            zip(own, zip(self.variables[1:], self.auxiliary.values(), strict=True), strict=True)
        )
        if self.domain == Domain(0, 1):
            log_p = _CHANCES[self.link][0]
            q = sp.exp(log_complement(log_p))
            expression = expression.xreplace({1 - tied: q, tied - 1: -q, tied: sp.exp(log_p)})
        else:
            coordinates[tied] = (ETA, self.domain)
        return economical(in_coordinates(expression, coordinates))

    @cached_property
    def log_link_slope(self) -> sp.Expr:
        """The log of the tied parameter's derivative by `ETA`."""
        low, high = self.domain.low, self.domain.high
        if self.link in _CHANCES:
            return economical(_CHANCES[self.link][1]) + sp.log(number(high - low))
        return sp.S.Zero if self.domain.is_line else ETA if high == inf else -ETA

    @cached_property
    def log_density(self) -> sp.Expr:
        """The log-density of the family's `x`."""
        formula = self.stable(self.family.log_density)
        for condition in map(self.stable, self.family.conditions):
            formula = sp.Piecewise((formula, condition > 0), (-sp.oo, True))
        return formula

    @cached_property
    def coordinate_expressions(self) -> list[sp.Expr]:
        """The family's own coordinates, then its unset constants."""
        coordinates = []
        for symbol, domain in zip(self.family.symbols, self.family.domains, strict=True):
            low, high = domain.ends()
            above = sp.log(symbol - low) if low.is_finite else sp.S.Zero
            below = sp.log(high - symbol) if high.is_finite else sp.S.Zero
            coordinates.append(self.stable(symbol if domain.is_line else above - below))
        return [*coordinates, *self.family.unset]

    @cached_property
    def coordinates(self) -> Callable[..., list[Any]]:
        """The function from `arguments` to what the family's kernels and members take."""
        return compiled(self.arguments, self.coordinate_expressions)

    @cached_property
    def degree(self) -> int | None:
        """1 or 2 if the loss needs only that many moments of y; otherwise None."""
        x = self.family.x
        slopes = [self.log_density.diff(each) for each in self.variables]
        if not all(each.is_polynomial(x) for each in slopes):
            return None
        return next((k for k in (1, 2) if all(s.diff(x, k + 1) == 0 for s in slopes)), None)

    @np.errstate(all="ignore")
    def linked(self, y: Floats) -> Floats:
        """Return y on the scale of the linear predictor, for a family that is centred on y."""
        if self.link == "probit":
            return special.ndtri(y)
        if self.link == "cloglog":
            return np.log(-np.log1p(-y))
        return self.outcomes.coordinate(y)


def usual_parameter(family: Family) -> str | None:
    """Return the parameter that follows the predictors by default; a composite's first part's."""
    if recipe := family.declaration.recipe:
        return recipe.parts[0].names.get(usual_parameter(family.parts[0][0]))
    declared = list(family.declaration.parameters)
    if len(declared) == 1:
        return declared[0]
    if (location := information(family).location) is not None and not family.fixed:
        return family.names[location]
    named = (name for name in ("mean", "meanlog", "loc", "scale", "p") if name in declared)
    return next(named, None if location is None else family.names[location])


def _modelled_parameter(family: Family, tied: str | None) -> str:
    name = tied or usual_parameter(family)
    if tied is not None and tied not in family.names:
        raise unknown(f"free {family.name} parameter", tied, family.names)
    if name is None or name not in family.names:
        raise InputError(
            f"Say which parameter of {family} follows the predictors, with parameter=. "
            f"The free ones are: {', '.join(family.names) or 'none'}."
        )
    return name


def economical(expression: sp.Expr) -> sp.Expr:
    """Return an equal expression that costs less: one softplus for both signs, and fast psi."""
    expression = expression.replace(
        lambda node: isinstance(node, fn.softplus) and node.args[0].diff(ETA) == -1,
        lambda node: fn.softplus(-node.args[0]) + node.args[0],
    )
    both = expression.atoms(fn.softplus)
    mirrored = (e for e in both if (-e.args[0]).is_Symbol and fn.softplus(-e.args[0]) in both)
    expression = expression.xreplace({e: fn.softplus(-e.args[0]) + e.args[0] for e in mirrored})
    return expression.replace(
        lambda node: isinstance(node, sp.polygamma) and node.args[0] in (0, 1),
        lambda node: (
            1 / node.args[1] + fn.trigamma_excess(node.args[1])
            if node.args[0]
            else _digamma(node.args[1])
        ),
    )


@lru_cache(maxsize=256)
def response(
    family: Family,
    link: str | None = None,
    tied: str | None = None,
    has_se: bool = False,
    further: tuple[str, ...] = (),
) -> Response:
    """Return the response; equal requests share one object, and so its compiled code."""
    return Response(family, link, tied, has_se, further)
