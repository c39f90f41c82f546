"""Other libraries' private members: where they are used, and that they still mean the same."""

import re
from pathlib import Path

import numpy as np
from scipy import stats

import lossprior
from lossprior.beliefs import scipy_private
from lossprior.models import formulaic_calls

SOURCE = Path(lossprior.__file__).parent


def _files_with(pattern):
    return {p.name for p in SOURCE.rglob("*.py") if re.search(pattern, p.read_text("utf-8"), re.M)}


def test_each_library_is_reached_into_from_one_file():
    assert _files_with(r"^\s*(from|import) formulaic") == {"formulaic_calls.py"}
    assert not _files_with(r"^\s*from (?!lossprior|__future__)[\w.]*(\._| import (.*, )?_)")
    # The second of these asks for a mark that lossprior itself sets.
    assert _files_with(r"(get|has)attr\(.*, \"_[a-z]") == {"scipy_private.py", "origin.py"}
    assert _files_with("noqa: SLF") == {"family.py"}  # It sets up an instance of its own class.


def test_scipys_members():
    data = stats.CensoredData([1], left=[2], right=[3], interval=[[4, 5]])
    assert [e.tolist() for e in scipy_private.censored_parts(data)] == [[1], [2], [3], [[4, 5]]]
    histogram = stats.rv_histogram(([1, 2], [0, 1, 3]), density=False)
    assert scipy_private.histogram_edges(histogram).tolist() == [0, 1, 3]
    assert scipy_private.searches_for_quantiles(stats.vonmises)
    assert not scipy_private.searches_for_quantiles(stats.norm)
    shifted, q = stats.lognorm(0.5, 1, scale=3), np.array([0.1, 0.7])
    assert (scipy_private.unchecked_quantiles(shifted, q, False) == shifted.ppf(q)).all()
    assert (scipy_private.unchecked_quantiles(shifted, q, True) == shifted.isf(q)).all()
    gamma = stats.make_distribution(stats.gamma)(a=3)
    assert scipy_private.stated_parameters(gamma) == {"a": 3}
    assert scipy_private.classic_source(gamma) is stats.gamma
    inner, pattern = scipy_private.transformed_from(stats.exp(gamma))
    assert (inner.mean(), pattern) == (3, "exp(***)")


def test_formulaics_members():
    state = {}
    formulaic_calls.transformed("center", np.array([1.0, 3]), [], {}, state)
    assert formulaic_calls.transformed("center", np.array([7.0]), [], {}, state) == [5]
    assert formulaic_calls.own_reading("y ~ 0 + .", ["y", "x"])[1] == [[("x", "lookup")]]
