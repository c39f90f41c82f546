"""`Regression`: a formula, a family and a link."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Any

from lossprior.catalogue import lookup
from lossprior.catalogue.partitions.base import partition_of
from lossprior.errors import InputError
from lossprior.messages import Keyword
from lossprior.models.expressions import expression
from lossprior.models.hierarchy.terms import GroupTerm, split_formula
from lossprior.models.regression.design import Design, read_design
from lossprior.models.regression.outcome import INTERVAL, LeftSide, read_outcome
from lossprior.models.regression.partitioned import partitioned_response, stated_partition
from lossprior.models.regression.response import Response, response
from lossprior.models.regression.syntax import ANY_COLUMNS, Further, further_formula, parsed, sides
from lossprior.numerics.distributions.support import BINARY

SETTINGS = ("offset", "trials", "se")


@dataclass(frozen=True, repr=False)
class Regression:
    """A family with one parameter tied to a linear predictor, or several to one each.

    Parameters
    ----------
    formula : str or None
        Such as ``"y ~ dose * arm + bs(age, df=4)"``. Terms such as ``(1 + dose | site)`` make a
        hierarchy. In ``"interval(low, high) ~ dose"`` each outcome lies between two columns.
        R's ``cbind(a, b)``, ``Surv(time, event)``, ``y | trials(n)``, ``y | se(s)`` and
        ``offset(z)`` stand for the keywords that they mean. With
        None, `update` takes arrays ``(X, y)`` as they are, and the coefficients are x0, x1, ...
    family : str or Family
        An outcome that is one of several levels is "ordinal" or "categorical".
    link : {"identity", "log", "logit", "probit", "cloglog"}, optional
        By default, the first of these that maps onto the tied parameter's domain.
    offset, trials, se : str or number, optional
        A column, or an expression such as ``"log(exposure)"``: what is added to the linear
        predictor, a binomial's number of trials, and a normal row's known standard error.
    success : optional
        The label that counts as 1 in a Bernoulli outcome.
    design : table or mapping, optional
        The predictors' distribution: a table of rows, or a distribution for each column. By
        default it is all the rows so far.
    parameter : str, optional
        The parameter that follows the predictors. By default it is the mean or the location.
    predictors : mapping, optional
        A formula for any further parameter, as in ``{"sd": "~ x"}``. Its link is the log for a
        positive parameter and the logit for a bounded one. The coefficients are sd_Intercept, sd_x.
    levels : list, optional
        An ordinal or categorical outcome's levels, in order. By default the data give them.

    Examples
    --------
    >>> import lossprior as lp
    >>> trial = {"dose": [0] * 5 + [1] * 4, "cured": [0] * 5 + [1] * 4}
    >>> posterior = lp.jeffreys(lp.Regression("cured ~ dose", "bernoulli")).update(trial)
    >>> round(posterior.mode()["dose"], 4)
    4.5951
    """

    formula: str | None
    family: Any
    _: KW_ONLY
    link: str | None = None
    offset: str | float | None = None
    trials: str | float | None = None
    se: str | float | None = None
    success: Any = None
    design: Design | Any = None
    parameter: str | None = None
    predictors: Mapping[str, str] | None = field(default=None, hash=False)
    levels: Any = None

    def __post_init__(self) -> None:
        self._read_formula()
        self._read_predictors()
        partition = stated_partition(self)
        family = partition.family if partition else lookup.family(self.family)
        if partition and (self.levels is not None or getattr(self.family, "categories", None)):
            object.__setattr__(self, "levels", partition.labels)
        if self.trials is not None and family == lookup.family("bernoulli"):
            raise InputError("trials is for the binomial family. Use 'binomial', not 'bernoulli'.")
        if family.unset and self.trials is None:
            family = lookup.family("bernoulli")  # As glm reads a binomial outcome of 0 and 1.
        object.__setattr__(self, "family", family)
        for role in SETTINGS:
            setting = getattr(self, role)
            is_column = isinstance(setting, str) and self.formula is not None
            if not (setting is None or is_column or isinstance(setting, Real)):
                raise InputError(
                    f"{role} is a number, or a formula's column by name, not {setting!r:.60}."
                )
        if self.trials is not None and not family.unset:
            raise InputError(f"trials is for a binomial family with no trials fixed, not {family}.")
        if self.success is not None and family.support != BINARY:
            raise InputError(f"success names a Bernoulli outcome's label, and this is {family}.")
        for role in ("link", "parameter"):
            if not isinstance(getattr(self, role), str | None):
                raise InputError(f"{role} is a name, but got {getattr(self, role)!r:.60}.")
        object.__setattr__(self, "link", self.response.link)
        if family.has_several_parts and self.group_terms:
            raise InputError(
                f"A regression on {family.name} takes no group effects. For known causes, fit a "
                "hierarchy to each, with the others' rows censored."
            )
        if self.ends and family.support == BINARY:
            raise InputError(f"An outcome as in {INTERVAL} is not binary. Name one column.")
        object.__setattr__(self, "design", read_design(self.design, self.formula is None))

    def _read_formula(self) -> None:
        """Check the formula, and fill in the settings that it spells."""
        formula, spelt = self.formula, {}
        if not isinstance(formula, str | None):
            raise InputError(f"A formula is text, such as 'y ~ x', or None, not {formula!r:.60}.")
        if formula is not None:
            spelt = {role: each.text for role, each in self.left.roles.items()}
            if offsets := parsed(formula, ANY_COLUMNS).offsets:
                whole = " + ".join(f"({each.text})" for each in offsets)
                spelt["offset"] = expression(whole).text
            if any(parsed(term.effects).offsets for term in self.group_terms):
                raise InputError("An offset has no effect by group. Move it out of the brackets.")
        for role in SETTINGS:
            if isinstance(getattr(self, role), Spelt | None):
                object.__setattr__(self, role, Spelt(spelt[role]) if role in spelt else None)
            elif role in spelt:
                raise InputError(
                    f"The formula already gives the {role}, so leave " + Keyword(role) + " out."
                )

    def _read_predictors(self) -> None:
        given = {} if self.predictors is None else self.predictors
        if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
            raise InputError(
                "predictors maps parameters to formulas, as in {'sd': '~ x'}, but got "
                f"{given!r:.60}."
            )
        formulas = {name: further_formula(name, text) for name, text in given.items()}
        object.__setattr__(self, "predictors", formulas or None)
        if formulas and self.formula is None:
            raise InputError("Further predictors name columns, so they need a formula and a table.")

    @property
    def further(self) -> Further:
        """Each further parameter that has a predictor, with its formula."""
        return tuple((self.predictors or {}).items())

    @property
    def formulas(self) -> str:
        """The formula, followed by those of any further parameters."""
        return ", ".join([self.formula or "y ~ X", *map(" ".join, self.further)])

    @property
    def left(self) -> LeftSide:
        """What the formula says before its ~."""
        if (text := sides(self.formula or "")[0]) is None:
            raise InputError(
                "A formula has one outcome before its ~, as in 'y ~ x', but got "
                f"{self.formula!r:.200}."
            )
        return read_outcome(text)

    @property
    def response(self) -> Response:
        """The distribution of y given the linear predictor."""
        if partition := partition_of(self):
            return partitioned_response(partition)
        further = tuple(self.predictors or ())
        return response(self.family, self.link, self.parameter, self.se is not None, further)

    @property
    def labels(self) -> tuple[Any, ...] | None:
        """The outcome's levels, as far as they are known; None if it is a number."""
        return (partition := partition_of(self)) and partition.labels

    @property
    def ends(self) -> tuple[str, ...]:
        """The two columns between which the outcome lies, if it is given as interval(low, high)."""
        values = () if self.formula is None else self.left.values
        return tuple(each.variables[0] for each in values) if len(values) == 2 else ()

    @property
    def keywords(self) -> dict[str, Any]:
        """The offset, trials and se that were given beside the formula."""
        given = {role: getattr(self, role) for role in SETTINGS}
        return {role: each for role, each in given.items() if not isinstance(each, Spelt | None)}

    @property
    def group_terms(self) -> tuple[GroupTerm, ...]:
        """The terms such as (1 | site), which make this a hierarchy."""
        return split_formula(self.formula or "")[1]

    @property
    def name(self) -> str:
        """The model in one line."""
        settings = "".join(f", {role} {each}" for role, each in self.keywords.items())
        partition = partition_of(self)
        tie = f"{self.link} link " + (
            f"with {partition.describe()}" if partition else f"on {self.response.modelled}"
        )
        return f"{self.formulas}, {self.family.name}, {tie}{settings}"

    def __repr__(self) -> str:
        return f"Regression({self.name})"


class Spelt(str):
    """A setting that the formula gives, as offset(log(t)) does, rather than its keyword."""
