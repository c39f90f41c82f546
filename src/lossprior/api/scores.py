"""Scores, the losses of having stated a density p when θ occurs, and two informations.

A distribution is SciPy's, PreliZ's or lossprior's, and θ may be an array. An integral that is not
finite gives NaN, as does a score that needs derivatives at a point outside the support.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from lossprior.beliefs.base import Belief
from lossprior.beliefs.convert import read_belief
from lossprior.beliefs.wrapped import is_distribution
from lossprior.catalogue.custom import as_text
from lossprior.errors import InputError
from lossprior.messages import Argument
from lossprior.numerics.arrays import Floats, floats, plain
from lossprior.numerics.distributions.univariate import Inverted, Univariate
from lossprior.numerics.interpolation.derivatives import derivatives
from lossprior.priors.stated import positive_number
from lossprior.symbolic.numpy_code import compiled
from lossprior.symbolic.parse import parse

__all__ = [
    "bregman",
    "combined",
    "fisher_information",
    "hyvarinen",
    "kernel",
    "local",
    "log",
    "relative_fisher_information",
    "self_information",
    "tsallis",
]

_P = sp.Symbol("p", positive=True)
_SLOPE, _CURVATURE, _THETA = sp.symbols("dp ddp theta", real=True)
_NEAR_END = 1e-3  # In interquartile ranges.
_quietly = np.errstate(all="ignore")


def _belief(distribution: Any) -> Belief:
    if not is_distribution(distribution):
        raise InputError(
            "A score's first argument is a distribution, such as scipy.stats.norm(0, 1), but got "
            f"{distribution!r:.80}."
        )
    return read_belief(distribution)


def _read(distribution: Any) -> Univariate:
    """Return the distribution with our method names; one of our own may be improper."""
    return distribution if isinstance(distribution, Univariate) else _belief(distribution)


def _expect(distribution: Any, fn: Callable[[Floats], Floats], *kinks: float) -> float:
    breaks = np.array([*getattr(distribution, "corners", ()), *kinks], dtype=np.float64)
    value = _belief(distribution).integral(fn, breaks)
    return value if np.isfinite(value) else np.nan


def _steadied(belief: Belief, fn: Callable[[Floats], Floats]) -> Callable[[Floats], Floats]:
    """Return `fn`, following its own power next to a finite end, where differences are noise."""
    spread = float(np.ptp(belief.ppf([0.25, 0.75])))
    ends = []
    for end, inward in zip(belief.support(), (1, -1), strict=True):
        if np.isfinite(end) and end:
            near, far = fn(end + inward * spread * _NEAR_END * np.array([1.0, 2.0]))
            if (power := np.log2(far / near)) < -1:
                ends.append((end, near, power))

    def steadied(x: Floats) -> Floats:
        values = fn(x)
        for end, near, power in ends:
            distance = np.abs(x - end) / (spread * _NEAR_END)
            values = np.where(distance < 1, near * distance**power, values)
        return values

    return steadied


@_quietly
def _expect_of_slopes(distribution: Any, fn: Callable[[Floats], Floats], *kinks: float) -> float:
    """Return an expectation of differences, which over a posterior are too noisy to refine."""
    if not isinstance(distribution, Inverted) or isinstance(distribution, Belief):
        return _expect(distribution, _steadied(_belief(distribution), fn), *kinks)
    points, weights = _belief(distribution).nodes()
    terms = fn(points[weights > 1e-10]) * weights[weights > 1e-10]
    is_settled = terms[[0, -1]].sum() <= 1e-4 * terms.sum()
    return float(terms.sum()) if is_settled else np.nan


@_quietly
def _log_derivatives(distribution: Any) -> Callable[[Floats], tuple[Floats, Floats]]:
    """Return a function for (log p)' and (log p)''. At a corner they are those to its right."""
    density = _read(distribution)
    if density.discrete:
        raise InputError(
            "This score needs a density's derivatives, but the distribution is discrete."
        )
    low, high = density.support()
    edges = np.array([low, *getattr(distribution, "corners", ()), high])
    is_proper = getattr(distribution, "is_proper", True)
    lower, middle, upper = density.ppf([0.25, 0.5, 0.75]) if is_proper else (-1, 0, 1)

    ladder = (upper - lower) * 1.5 ** np.arange(60.0)
    legible = []
    for sign, end in ((-1, low), (1, high)):
        logs = density.logpdf(middle + sign * ladder) if np.isinf(end) else ladder * 0
        n_good = int(np.isfinite(logs).cumprod().sum())
        legible.append(middle + sign * ladder[n_good - 3] if 3 <= n_good < len(logs) else end)

    def at(theta: Floats) -> tuple[Floats, Floats]:
        piece = edges[1:-1].searchsorted(theta, "right")
        scale = np.maximum(upper - lower, np.abs(np.clip(theta, *legible) - middle)) / 2
        # Where a density underflows, its log goes on from the last point at which it does not.
        held = np.clip(theta, *legible)
        first, second = derivatives(density.logpdf, held, edges[piece], edges[piece + 1], scale)
        first = first + np.where(np.abs(second * scale) > 1e-6 * np.abs(first), second, 0) * (
            theta - held
        )
        inside = (theta >= low) & (theta <= high) & np.isfinite(density.logpdf(held))
        return np.where(inside, first, np.nan), np.where(inside, second, np.nan)

    return at


def log(distribution: Any, theta: ArrayLike) -> Any:
    """Return the log score, -log p(θ).

    Examples
    --------
    >>> import lossprior as lp
    >>> round(log(lp.from_moments(0, 1), 1), 8)
    1.41893853
    """
    return 0.0 - _read(distribution).logpdf(theta)


def tsallis(distribution: Any, theta: ArrayLike, gamma: float = 2.0) -> Any:
    """Return Tsallis's score, (γ - 1) ∫ p^γ - γ p(θ)^(γ - 1), for γ above 1.

    Examples
    --------
    >>> import lossprior as lp
    >>> round(tsallis(lp.from_moments(0, 1), 1), 8)
    -0.20184666
    """
    if positive_number(gamma, Argument("gamma")) <= 1:
        raise InputError(
            Argument("gamma")
            + f" must be above 1, but got {gamma:g}. Its limit at 1 is scores.log."
        )
    return bregman(distribution, theta, f"p**{float(gamma)!r}")


@_quietly
def bregman(distribution: Any, theta: ArrayLike, phi: Any) -> Any:
    """Return Bregman's score, ∫ [p φ'(p) - φ(p)] - φ'(p(θ)).

    `phi` is convex: an expression in `p`, or a function written with NumPy.

    Examples
    --------
    >>> import lossprior as lp
    >>> round(bregman(lp.from_moments(0, 1), 1, "p*log(p)"), 8)
    1.41893853
    """
    if callable(phi) and not isinstance(phi, sp.Expr):

        def slope(p: Floats) -> Floats:
            step = np.maximum(p * 1e-20, 1e-300)  # A complex step, in which nothing cancels.
            return np.imag(phi(p + 1j * step)) / step

        value = phi
    else:
        expression = parse(as_text(phi, "phi", _renaming(phi)), {"p": _P})
        value, slope = compiled([_P], expression), compiled([_P], expression.diff(_P))
    density = _read(distribution)

    def excess(x: Floats) -> Floats:
        p = floats(density.pdf(x))
        return np.where(p > 0, slope(p) - value(p) / p, 0.0)

    return plain(_expect(distribution, excess) - slope(floats(density.pdf(theta))))


def _gaussian(x: Floats, y: float) -> Floats:
    return np.exp(-((x - y) ** 2) / 2)


@_quietly
def kernel(distribution: Any, theta: ArrayLike, g: Any = _gaussian) -> Any:
    """Return the kernel score, ∬ g(x, y) p(x) p(y) / 2 - ∫ g(x, θ) p(x).

    `g` is positive definite: a function, or an expression in `x` and `y`. By default it is
    exp(-(x - y)² / 2).

    Examples
    --------
    >>> import lossprior as lp
    >>> round(kernel(lp.from_moments(0, 1), 1), 8)
    -0.26202018
    """
    if not callable(g) or isinstance(g, sp.Expr):
        symbols = {name: sp.Symbol(name, real=True) for name in "xy"}
        g = compiled(list(symbols.values()), parse(as_text(g, "g"), symbols))
    belief, corners = _belief(distribution), getattr(distribution, "corners", ())
    quartiles = belief.ppf([0.25, 0.5, 0.75])
    # With a constant added, an integral that is all but 0 need not be good to its own last digits.
    lift = float(np.nan_to_num(np.abs(g(quartiles, quartiles[1])), posinf=0).max())
    smoothed = np.vectorize(
        lambda y: _expect(belief, lambda x: g(x, y) + lift + 0 * x, y, *corners), otypes=[float]
    )
    return plain((_expect(belief, smoothed, *corners) + lift) / 2 - smoothed(floats(theta)))


def hyvarinen(distribution: Any, theta: ArrayLike) -> Any:
    """Return Hyvärinen's score, p''/p - (p'/p)² / 2, which needs no normaliser.

    Examples
    --------
    >>> import lossprior as lp
    >>> round(hyvarinen(lp.from_moments(0, 1), 1), 8)
    -0.5
    """
    first, second = _log_derivatives(distribution)(floats(theta))
    return plain(second + first**2 / 2)


def combined(distribution: Any, theta: ArrayLike, w: float = 1.0) -> Any:
    """Return w times the log score plus Hyvärinen's, which `score_prior` holds constant.

    Examples
    --------
    >>> import lossprior as lp
    >>> float(np.ptp(combined(lp.score_prior((0, 1)), [0.1, 0.4, 0.7]))) < 1e-6
    True
    """
    weight = positive_number(w, "w")
    return weight * log(distribution, theta) + hyvarinen(distribution, theta)


def _renaming(expression: Any) -> dict[str, str]:
    """Return our names for a SymPy expression's symbols: p, and one other for its slope."""
    names = {str(each) for each in getattr(expression, "free_symbols", ())} - {"theta"}
    if len(names) == 1 and names != {"dp"}:
        return dict.fromkeys(names, "p")
    return dict.fromkeys(names - {"p"}, "dp") if len(names) == 2 and "p" in names else {}


def local(lagrangian: Any) -> Callable[[Any, ArrayLike], Any]:
    """Return the score -∂L/∂p + (d/dθ) ∂L/∂p' of the information ∫ L(p, p').

    L is an expression in `p`, `dp` (or `p'`) and perhaps `theta`, or a function of two SymPy
    symbols. The result is a function of a distribution and θ.

    Examples
    --------
    >>> import lossprior as lp
    >>> round(local("dp**2/(2*p)")(lp.from_moments(0, 1), 1), 8)
    -0.5
    """
    if callable(lagrangian) and not isinstance(lagrangian, sp.Expr):
        try:
            lagrangian = lagrangian(_P, _SLOPE)
        except TypeError as error:
            raise InputError(
                f"L is differentiated by SymPy, which it does not accept ({error}). Write it as "
                "text, such as 'p*log(p) + dp**2/(2*p)'."
            ) from None
    text = as_text(lagrangian, "L", _renaming(lagrangian)).replace("′", "'").replace("p'", "dp")
    density = parse(text, {each.name: each for each in (_P, _SLOPE, _THETA)})
    momentum = density.diff(_SLOPE)
    change = momentum.diff(_THETA) + momentum.diff(_P) * _SLOPE + momentum.diff(_SLOPE) * _CURVATURE
    function = compiled([_THETA, _P, _SLOPE, _CURVATURE], change - density.diff(_P))

    @_quietly
    def score(distribution: Any, theta: ArrayLike) -> Any:
        at = floats(theta)
        p, (first, second) = floats(_read(distribution).pdf(at)), _log_derivatives(distribution)(at)
        return plain(function(at, p, p * first, p * (second + first**2)) + 0 * first)

    return score


def self_information(distribution: Any) -> float:
    """Return ∫ p log p, which is minus the entropy.

    Examples
    --------
    >>> import lossprior as lp
    >>> round(self_information(lp.from_moments(0, 1)), 8)
    -1.41893853
    """
    return _expect(distribution, _read(distribution).logpdf)


def fisher_information(distribution: Any) -> float:
    """Return ∫ p'² / (2 p).

    Examples
    --------
    >>> import lossprior as lp
    >>> round(fisher_information(lp.from_moments(0, 1)), 8)
    0.5
    """
    own = _log_derivatives(distribution)
    return _expect_of_slopes(distribution, lambda x: own(x)[0] ** 2 / 2)


def relative_fisher_information(distribution: Any, other: Any) -> float:
    """Return ∫ p (p'/p - q'/q)², where p is `distribution` and q is `other`.

    Examples
    --------
    >>> import lossprior as lp
    >>> round(relative_fisher_information(lp.from_moments(0, 1), lp.from_moments(3, 1)), 8)
    9.0
    """
    own, others = _log_derivatives(distribution), _log_derivatives(other)
    corners = getattr(other, "corners", ())
    return _expect_of_slopes(distribution, lambda x: (own(x)[0] - others(x)[0]) ** 2, *corners)
