"""`Regression`: a formula, a family and a link."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

from lossprior.catalogue import lookup
from lossprior.errors import InputError
from lossprior.models.hierarchy.terms import GroupTerm, split_formula
from lossprior.models.regression.design import Design, read_design
from lossprior.models.regression.response import Response, response
from lossprior.models.regression.syntax import INTERVAL, parsed, variables_of
from lossprior.numerics.support import BINARY


@dataclass(frozen=True, repr=False)
class Regression:
    """A family with one parameter tied to a linear predictor.

    Parameters
    ----------
    formula : str or None
        Such as ``"y ~ dose * arm + bs(age, df=4)"``. Terms such as ``(1 + dose | site)`` make a
        hierarchy. In ``"interval(low, high) ~ dose"`` each outcome lies between two columns. With
        None, `update` takes arrays ``(X, y)`` as they are, and the coefficients are x0, x1, ...
    family : str or Family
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

    def __post_init__(self) -> None:
        family = lookup.family(self.family)
        if self.trials is not None and family == lookup.family("bernoulli"):
            raise InputError("trials is for the binomial family. Use 'binomial', not 'bernoulli'.")
        if family.name == "binomial" and family.unset and self.trials is None:
            family = lookup.family("bernoulli")  # As glm reads a binomial outcome of 0 and 1.
        object.__setattr__(self, "family", family)
        for role in ("offset", "trials", "se"):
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
        if self.formula is not None:
            _check_formula(self.formula)
        if self.ends and (len(self.ends) == 1 or family.support == BINARY):
            raise InputError(
                f"An outcome as in {INTERVAL} has two different columns, and is not binary."
            )
        object.__setattr__(self, "design", read_design(self.design, self.formula is None))

    @property
    def response(self) -> Response:
        """The distribution of y given the linear predictor."""
        return response(self.family, self.link, self.parameter, self.se is not None)

    @property
    def ends(self) -> tuple[str, ...]:
        """The two columns between which the outcome lies, if it is given as interval(low, high)."""
        if "interval" not in (self.formula or ""):
            return ()
        left = parsed(self.formula or "", ("",)).lhs[0].factors[0]
        is_interval = left.eval_method.value == "python" and left.expr.startswith("interval(")
        return variables_of(left.expr) if is_interval else ()

    @property
    def group_terms(self) -> tuple[GroupTerm, ...]:
        """The terms such as (1 | site), which make this a hierarchy."""
        return split_formula(self.formula or "")[1]

    @property
    def name(self) -> str:
        """The model in one line."""
        extras = {"offset": self.offset, "trials": self.trials, "se": self.se}
        settings = "".join(f", {role} {each}" for role, each in extras.items() if each is not None)
        tie = f"{self.link} link on {self.response.tied}"
        return f"{self.formula or 'y ~ X'}, {self.family.name}, {tie}{settings}"

    def __repr__(self) -> str:
        return f"Regression({self.name})"


def _check_formula(formula: Any) -> None:
    if not isinstance(formula, str):
        raise InputError(f"A formula is text, such as 'y ~ x', or None, but got {formula!r:.60}.")
    left: Any = getattr(parsed(formula, ("",)), "lhs", ())
    if len(left) != 1 or len(left[0].factors) != 1:
        raise InputError(
            f"A formula has one outcome before its ~, as in 'y ~ x', but got {formula!r:.200}. "
            "For counts of successes, give trials=."
        )
    for term in split_formula(formula)[1]:
        parsed(term.effects)
