"""A family as plain text and numbers: all that is needed to build, compare or save one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Range = tuple[float, float]


@dataclass(frozen=True)
class Recipe:
    """How a composite is made: by the function called `kind`, from `parts`.

    `shares` names the chances that it adds.
    """

    kind: str
    parts: tuple[Any, ...]
    shares: tuple[str, ...] = ()


@dataclass(frozen=True)
class Declaration:
    """The first four fields define a family; each of the rest replaces a derivation.

    Attributes
    ----------
    name, log_density
        The log-density, or log mass, is normalised, and is text in `x` and the parameters.
    parameters
        Each parameter's open domain, in order.
    support
        The two ends; one that depends on the parameters is text.
    constants
        Whole numbers that must be given and are never learnt, such as a binomial's trials.
    ranges
        Default ranges, narrower than the domain.
    inside
        An expression, linear in `x` or its log, that is positive exactly on the support, for a
        support whose finite end changes sides.
    location
        The parameter that shifts x or log x. It is found from the density if left out.
    cdf, sf
        Either gives the other.
    quantile
        In `log_p` and `log_q`, the logs of the chances below and above it.
    mean, variance
        `inf` where the integral diverges.
    information
        The upper triangle of one observation's Fisher information, row by row. For a parameter
        that moves a jump in the density, the diagonal holds the square of its mean score.
    determinant
        The information's determinant, where working it out from the entries would cancel.
    tends_to
        A parameter, and the simpler family that this one becomes as that parameter grows.
    by_mean
        If a regression is on a mean that is not a parameter, the parameters in terms of `mean`.
        Any other new name there is a positive parameter.
    if_binary
        A warning for a regression whose outcomes are all 0 or 1.
    atom
        An end of a continuous support that has a mass of its own: the first of `recipe.shares`.
    by_cause
        The log-density of a failure at x from each of several competing causes.
    recipe
        What a composite is made of.
    partition
        The levels or intervals that the parameters belong to, if their number depends on those.
    """

    name: str
    log_density: str
    parameters: Mapping[str, Range] = field(hash=False)
    support: tuple[float | str, float | str]
    discrete: bool = False
    constants: tuple[str, ...] = ()
    ranges: Mapping[str, Range] = field(default_factory=dict, hash=False)
    inside: str | None = None
    location: str | None = None
    cdf: str | None = None
    sf: str | None = None
    quantile: str | None = None
    mean: str | None = None
    variance: str | None = None
    information: tuple[str, ...] | None = None
    determinant: str | None = None
    tends_to: tuple[str, str] | None = None
    by_mean: Mapping[str, str] = field(default_factory=dict, hash=False)
    if_binary: str | None = None
    atom: float | None = None
    by_cause: Mapping[str, str] = field(default_factory=dict, hash=False)
    recipe: Recipe | None = None
    partition: Any = None
    _order: tuple[str, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        # Mappings are equal in any order, but code that is derived from them goes by position.
        object.__setattr__(self, "_order", (*self.parameters, *self.by_mean, *self.by_cause))
