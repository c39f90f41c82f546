"""Brute-force answers, from NumPy and SciPy alone."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import integrate, optimize, special, stats

ON_A_GRID = 1e-6  # The accuracy that the manual states for a chance.
FROM_DRAWS = 0.03  # Nearly four standard errors of 4,000 draws.


class Check(NamedTuple):
    """What the library gave, what is right, and how far apart they may be."""

    what: str
    found: object
    right: object
    within: float = 0.0

    @property
    def error(self):
        gaps = np.abs(np.asarray(self.found, dtype=float) - self.right)
        return float(np.max(np.where(np.isnan(gaps), np.inf, gaps)))


def n_moments(distribution):
    """Return how many of its mean and sd a distribution claims to have."""
    return int(np.isfinite([distribution.mean(), distribution.std()]).sum())


def masses(log_density):
    """Return the shares of the cells of an even grid."""
    return np.exp(log_density - special.logsumexp(log_density))


def midpoints(low, high, count):
    return low + (high - low) * (np.arange(count) + 0.5) / count


def gauss(edges, order=24):
    """Return the points and weights of Gauss-Legendre rules between each two edges."""
    t, w = np.polynomial.legendre.leggauss(order)
    half = np.diff(edges)[:, None] / 2
    return (np.array(edges)[:-1, None] + half * (1 + t)).ravel(), (half * w).ravel()


def chance_below(function, distribution, level):
    """Return P(function(X) <= level), from the changes of side among 400,000 values of X."""
    x = np.linspace(*distribution.ppf([1e-10, 1 - 1e-10]), 400_001)
    is_below = function(x) <= level
    cuts = [
        optimize.bisect(lambda t: (function(t) <= level) - 0.5, x[i], x[i + 1], xtol=1e-15)
        for i in np.flatnonzero(np.diff(is_below))
    ]
    return np.diff([0, *distribution.cdf(cuts), 1])[1 - is_below[0] :: 2].sum()


def over_the_sd(x, chance, corners=()):
    """Average chance(sd, the mean's cdf given it) over a normal sample's posterior under 1/sd."""
    n, centre, squares = len(x), x.mean(), len(x) * x.var()
    a = (n - 1) / 2

    def integrand(sd):
        g = squares / 2 / sd**2
        density = 2 / sd * np.exp(a * np.log(g) - g - special.gammaln(a))
        return density * chance(sd, lambda m: special.ndtr((m - centre) * n**0.5 / sd))

    edges = np.sqrt(squares / stats.chi2(n - 1).ppf([1 - 1e-12, 0.99, 0.5, 0.01, 1e-5, 1e-11]))
    edges = np.union1d(edges, np.clip(corners, edges[0], edges[-1]))
    return sum(integrate.quad(integrand, *ends, epsabs=1e-10)[0] for ends in pairwise(edges))


def log_root_information(log_density, theta, x, weights):
    """Return log sqrt(det I), from differences of the log-density and a rule in x."""
    steps = 1e-5 * np.eye(len(theta))
    scores = [(log_density(x, *(theta + h)) - log_density(x, *(theta - h))) / 2e-5 for h in steps]
    scores = np.nan_to_num(scores, posinf=0, neginf=0)
    information = scores * weights * np.exp(log_density(x, *theta)) @ scores.T
    return np.linalg.slogdet(information)[1] / 2
