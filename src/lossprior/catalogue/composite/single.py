"""Composites of one family: with more zeros, with a share that never fails, or starting later."""

from math import inf

import numpy as np

from lossprior.catalogue.builtin import POSITIVE, REAL, UNIT
from lossprior.catalogue.composite.assembly import assembled, held
from lossprior.catalogue.declaration import Range, Recipe
from lossprior.catalogue.density import log_density
from lossprior.catalogue.family import Family, declared
from lossprior.errors import InputError

_IS_ZERO, _IS_POSITIVE = "where(x > 0, 0, 1)", "where(x > 0, 1, 0)"
_SHAPES = np.linspace(-1.5, 1.5, 31)  # Coordinates at which a parameter is tried.
_NEAR_STEP = 100.0
_NEAR_START = _NEAR_STEP * np.array([[-4.0], [-3], [-2]])  # Values of log x.


def zero_inflated(family: Family) -> Family:
    """Return the family with extra zeros, whose chance is `zero` (Lambert 1992)."""
    return _with_zeros("zero_inflated", family, False)


def hurdle(family: Family) -> Family:
    """Return the family's positive values, beside zeros whose chance is `zero` (Mullahy 1986)."""
    return _with_zeros("hurdle", family, True)


def _with_zeros(kind: str, family: Family, replaces_zeros: bool) -> Family:
    part, (low, high) = held(kind, family), (family.support.low, family.support.high)
    if family.conditions or low not in ((0, 1) if family.discrete else (0,)):
        raise InputError(
            f"{kind} needs counts, or a family whose support starts at 0 and does not move, such "
            f"as poisson or gamma. {family.name} is neither."
        )
    if family.discrete and high <= len(family.names):
        raise InputError(
            f"{family} has too few values to tell its own zeros from others. Use it as it is."
        )
    has_zeros = family.discrete and low == 0
    # Both terms are worked out for every row, so each must be finite where it does not count.
    x = "x" if has_zeros else f"where(x > 0, x, {min(1, high / 2)})"
    at_zero, kept = "log(zero)", "(1 - zero)"
    if has_zeros and replaces_zeros:
        kept = f"((1 - zero)/(1 - exp({part.log_density('0')})))"
    elif has_zeros:
        at_zero = f"log_add(log(zero), log(1 - zero) + {part.log_density('0')})"
    formulas = {"sf": f"{kept}*{part.sf()}"}
    if not (has_zeros and replaces_zeros):
        formulas["cdf"] = f"zero + (1 - zero)*{part.cdf()}"
    if not has_zeros:
        formulas["sf"] = f"(1 - zero)*where(x > 0, {part.sf()}, 1)"
        formulas["cdf"] = f"zero + (1 - zero)*where(x > 0, {part.cdf()}, 0)"
    if not family.discrete:
        above = "(log_q - log(1 - zero))"
        quantile = part.quantile(f"log1mexp({above})", above)
        formulas["quantile"] = f"where({above} < 0, {quantile}, 0)"
    return assembled(
        Recipe(kind, (part,), ("zero",)),
        [family],
        {"zero": UNIT},
        log_density=f"{_IS_ZERO}*{at_zero} + {_IS_POSITIVE}*(log({kept}) + {part.log_density(x)})",
        support=(0.0, family.declaration.support[1]),
        atom=None if family.discrete else 0.0,
        mean=f"{kept}*{part.mean}",
        variance=f"where({part.variance} < inf,"
        f" {kept}*({part.variance} + (1 - {kept})*{part.mean}**2), inf)",
        **formulas,
    )


def cure(family: Family) -> Family:
    """Return the lifetime that is infinite with the chance `cured` (Boag 1949)."""
    part, below = held("cure", family), "(log_p - log(1 - cured))"
    if family.ends[1] != inf or family.declaration.inside or family.discrete:
        raise InputError(
            f"cure needs a continuous lifetime with no upper end, such as weibull, not "
            f"{family.name}."
        )
    return assembled(
        Recipe("cure", (part,), ("cured",)),
        [family],
        {"cured": UNIT},
        log_density=f"log(1 - cured) + {part.log_density()}",
        atom=inf,
        cdf=f"(1 - cured)*{part.cdf()}",
        sf=f"exp(log_add(log(cured), log(1 - cured) + log({part.sf()})))",
        quantile=f"where({below} < 0, {part.quantile(below, f'log1mexp({below})')}, inf)",
        mean="inf",
        variance="inf",
    )


def shifted(family: Family) -> Family:
    """Return `threshold` plus a positive variable."""
    part, x = held("shifted", family), "x - threshold"
    if family.discrete or family.conditions or family.declaration.support != POSITIVE:
        raise InputError(
            "shifted needs a continuous family on all the positive numbers, such as weibull, "
            f"not {family.name}."
        )
    return assembled(
        Recipe("shifted", (part,)),
        [family],
        {"threshold": REAL},
        # Far below the data, most families near a limit that fits, so a flat prior is improper.
        ranges={**_bounded_at_start(declared(family.declaration)), "threshold": POSITIVE},
        log_density=part.log_density(x),
        support=("threshold", inf),
        cdf=part.cdf(x),
        sf=part.sf(x),
        quantile=f"threshold + {part.quantile()}",
        mean=f"threshold + {part.mean}",
        variance=part.variance,
        by_mean={},
    )


@np.errstate(all="ignore")
def _bounded_at_start(family: Family) -> dict[str, Range]:
    """Return the range of a shape in which a density that starts as a power of x is bounded.

    Outside it the likelihood has no maximum, and a tie at the least value can make it improper.
    """
    found = {}
    for j, (name, domain) in enumerate(zip(family.names, family.domains, strict=True)):
        u = [_SHAPES if k == j else row[0] for k, row in enumerate(family.trial_points)]
        near, nearer = np.diff(log_density(family)(np.exp(_NEAR_START), u), axis=0) / _NEAR_STEP
        if np.allclose(near, nearer, atol=1e-6) and near[0] * near[-1] < 0:
            order = near.argsort()
            edge = round(float(np.interp(0, near[order], domain.value(_SHAPES)[order])), 4)
            low, high = family.ranges.get(name, (domain.low, domain.high))
            found[name] = (max(edge, low), high) if near[0] < 0 else (low, min(edge, high))
    return found
