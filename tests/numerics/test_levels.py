"""A variable's distribution on a grid, by its series and by cuts, against closed forms."""

import numpy as np
import pytest
from scipy import special, stats

from lossprior.numerics.quadrature.adaptive import Quadrature
from lossprior.numerics.quadrature.level_sets import CrossingLevels
from lossprior.numerics.quadrature.series import SeriesLevels

CHANCES = np.array([0.005, 0.05, 0.5, 0.9])


def log_gammas(v):
    """The logs of independent gamma variables of shape 6."""
    return sum(6 * each - np.exp(each) for each in v)


def log_total(v):
    return 4 * np.log(sum(map(np.exp, v)))


@pytest.mark.parametrize(("size", "error"), [(2, 1e-7), (3, 1e-6)])
def test_the_series_of_a_smooth_variable(size, error):
    shared = Quadrature(log_gammas, size).tabulate()
    levels = SeriesLevels(log_total(shared.grid.held.points), shared, exact=None)
    found = np.exp(levels.quantiles(CHANCES, 1 - CHANCES) / 4)
    assert stats.gamma(6 * size).cdf(found) == pytest.approx(CHANCES, abs=error)


@pytest.mark.parametrize("bent", [np.abs, np.square, lambda z: np.maximum(z, -3), np.reciprocal])
def test_a_corner_a_turn_an_atom_or_a_pole_is_left_to_the_cuts(bent):
    shared = Quadrature(log_gammas, 2).tabulate()
    values = np.arcsinh(bent(log_total(shared.grid.held.points) - 10))
    assert not SeriesLevels(values, shared, exact=None).has_converged


@np.errstate(all="ignore")
def test_cuts_along_tens_of_thousands_of_added_lines():
    rule = Quadrature(lambda v: -sum(each**2 for each in v) / 2, 3)
    grid, slopes = rule.tabulate().grid, np.array([0.7, 0.7, 0.14])

    def variable(v):
        return sum(map(np.multiply, slopes / np.linalg.norm(slopes), v))

    coarse = CrossingLevels(rule, grid, variable)
    for j in {0, 1, 2} - {coarse.lines.axis}:
        grid = grid.with_edges(j, np.union1d(grid.axes[j].edges, np.linspace(-4, 4, 9)), True)
    fine = CrossingLevels(rule, grid, variable, like=coarse.lines)
    assert len(fine.lines.held) > 20_000
    assert fine.shares(special.ndtri(CHANCES)).below == pytest.approx(CHANCES, abs=3e-6)
