"""Priors from scoring rules."""

from math import inf, isfinite
from numbers import Real
from typing import Any

import numpy as np

from lossprior.catalogue.custom import as_range
from lossprior.errors import InputError
from lossprior.priors.cut_score import CutScorePrior
from lossprior.priors.score import JointScorePrior, ScorePrior
from lossprior.priors.score_shape import resolve

MOST_DOMAINS = 200
MOST_BOUNDED = 5  # Each multiplies the terms of the normaliser, which cancel.


def score_prior(
    domain: Any,
    *,
    shape: str | None = None,
    u0: float | None = None,
    reach: float | None = None,
    c: Any = None,
    w: float = 1.0,
    centre: Any = None,
    scale: float | None = None,
) -> Any:
    """Return the distribution on `domain` whose score is the same at every point.

    Its density is proportional to exp(-u), with u'**2 = c exp(u) - 2 w (1 + u). It depends on the
    domain and its unit, and on no model. The peak and smooth shapes have a bounded support.

    Parameters
    ----------
    domain
        A pair of ends, or for a joint prior a list of such pairs.
    shape
        "peak", "smooth", "flat", "bowl" or "lomax". By default it is a bowl if c = 0, flat if
        u0 = 0, and a peak if c is given; otherwise Lomax on an unbounded domain with neither `u0`
        nor `reach`, smooth on the whole line, and a peak elsewhere.
    u0, reach
        For a peak or a smooth shape, either u at the centre or the distance from the centre at
        which the density reaches 0. On an interval the default reaches the farther end.
    c
        A peak's constant; 2 w by default.
    w
        The weight of the log score beside Hyvärinen's. Widths are proportional to 1 / sqrt(w).
    centre
        By default an interval's midpoint, a half-line's end, or 0.
    scale
        The Lomax shape's median distance from the centre; 1 by default.

    Returns
    -------
    distribution
        With SciPy's method names, and the resolved `shape`, `u0`, `c` and `reach`.

    References
    ----------
    Leisen, F., Villa, C. and Walker, S. G. (2020). On a class of objective priors from scoring
    rules.

    Examples
    --------
    >>> round(score_prior((0, 1)).u0, 8)
    2.24050874
    >>> round(score_prior((0, inf), u0=1.31).support()[1], 8)
    0.88471055
    """
    stated = {"shape": shape, "u0": u0, "reach": reach, "c": c, "w": w, "scale": scale}
    stated |= {"w": 1.0 if w is None else w, "centre": centre}
    if not (isinstance(domain, list | tuple | np.ndarray) and any(map(np.ndim, domain))):
        ends = as_range(domain, "domain")
        middle = _centre(ends, centre)
        form = resolve(stated, max(middle - ends[0], ends[1] - middle), ends == (-inf, inf))
        return ScorePrior(stated | {"domain": ends}, form, ends, middle)

    domains = tuple(as_range(each, "Each domain") for each in domain)
    centres = list(centre) if np.iterable(centre) else [centre] * len(domains)
    if len(domains) > MOST_DOMAINS or len(centres) != len(domains):
        raise InputError(
            f"A joint prior has up to {MOST_DOMAINS} domains and a centre for each, but got "
            f"{len(domains)} and {len(centres)}."
        )
    if np.iterable(c):
        if len(set(c)) != 1:
            raise InputError(f"A joint prior exists only if all c are equal, but got {c!r:.80}.")
        stated["c"] = next(iter(c))
    middles = tuple(map(_centre, domains, centres))
    for ends, middle in zip(domains, middles, strict=True):
        if ends[1] - ends[0] == inf and ends != (-inf, inf) and middle not in ends:
            raise InputError(
                f"In a joint prior a half-line is centred at its end, but got {ends} with the "
                f"centre {middle:g}. Give that parameter a prior of its own."
            )
    n_bounded = sum(isfinite(high - low) for low, high in domains)
    if n_bounded > MOST_BOUNDED:
        raise InputError(
            f"A joint prior has up to {MOST_BOUNDED} bounded domains, but got {n_bounded}. Give "
            "the others priors of their own."
        )
    farthest = sum(max(m - low, high - m) for (low, high), m in zip(domains, middles, strict=True))
    form = resolve(stated, farthest, set(domains) == {(-inf, inf)})
    kind = CutScorePrior if n_bounded else JointScorePrior
    return kind(stated | {"domain": domains, "centre": middles}, form, domains, middles)


def _centre(ends: tuple[float, float], centre: Any) -> float:
    if centre is None:
        finite = [end for end in ends if isfinite(end)]
        return sum(end / len(finite) for end in finite) + 0.0
    if isinstance(centre, Real) and isfinite(centre) and ends[0] <= float(centre) <= ends[1]:
        return float(centre)
    raise InputError(f"centre must be a number in the domain {ends}, but got {centre!r:.60}.")
