"""The tool-neutral program, run in NumPy."""

import numpy as np
import pytest
import sympy as sp
from export_cases import LIFE, NAMES, SPREAD, built, points
from scipy import special, stats

import lossprior as lp
from lossprior.export.program.arrays import Arrays
from lossprior.export.program.build import program_of
from lossprior.export.program.code import Code
from lossprior.export.program.interpolant import Axis, interpolant
from lossprior.export.program.precision import needs_double_precision
from lossprior.symbolic.domains import Domain
from lossprior.symbolic.functions import SPECIAL


@pytest.fixture(autouse=True)
def _untaken_branches_may_be_nan():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("name", NAMES)
def test_density_and_map(name):
    prior, arrays = built(name), Arrays()
    program, (rows, truth) = program_of(prior.internals), points(prior)
    found = [program.log_density_at(arrays, row) for row in rows]
    np.testing.assert_allclose(found, truth, rtol=0, atol=1e-8)

    free, values = program.backward(arrays, rows[0]), program.chart.values
    np.testing.assert_allclose(program.forward(arrays, free, values), rows[0], rtol=1e-9)
    assert program.forward(arrays, free, program.log_density) == pytest.approx(truth[0], abs=1e-8)
    columns = [
        program.forward(arrays, free + step, values) - program.forward(arrays, free - step, values)
        for step in 1e-5 * np.eye(program.size)
    ]
    log_volume = np.linalg.slogdet(np.array(columns)[:, : program.size] / 2e-5)[1]
    assert program.forward(arrays, free, program.log_jacobian) == pytest.approx(
        log_volume, abs=1e-4
    )


def _evaluated(name, *arguments):
    code = Code()
    slots = [code.symbol("x", (1,)) for _ in arguments]
    given = dict(zip(slots, np.broadcast_arrays(*arguments), strict=True))
    return Arrays().run(code, [SPECIAL[name](*slots)], given)[0]


_SHAPES = np.array([0.03, 0.4, 1, 3.7, 60, 5000])
_SPOTS = np.array([-30, -6, -2, -0.4, 0.01, 0.7, 2.5, 8])[:, None]


def test_incomplete_gamma_and_beta():
    log_z = np.log(_SHAPES) + _SPOTS / np.sqrt(1 + _SHAPES)
    for name, truth in (
        ("log_lower_gamma", special.gammainc),
        ("log_upper_gamma", special.gammaincc),
    ):
        expected = np.log(truth(_SHAPES, np.exp(log_z)))
        np.testing.assert_allclose(_evaluated(name, _SHAPES, log_z), expected, 1e-9, 1e-9)
    for b in _SHAPES:
        logit = np.log(_SHAPES / b) + _SPOTS * np.sqrt(1 / (1 + _SHAPES) + 1 / (1 + b))
        below = special.betainc(_SHAPES, b, special.expit(logit))
        expected = np.log(
            np.where(logit < 0, below, special.betaincc(b, _SHAPES, special.expit(-logit)))
        )
        found = _evaluated("log_incomplete_beta", _SHAPES, b, logit)
        known = expected > -700  # Past this, SciPy underflows.
        np.testing.assert_allclose(found[known], expected[known], 1e-9, 1e-9)


_WIDE = np.logspace(-6, 7, 27)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("log_normal_cdf", [np.linspace(-60, 12, 145)]),
        ("log1mexp_exp", [np.linspace(-90, 9, 100)]),
        ("log1p_ratio", [np.array([-0.2, -1e-4, 0, 1e-9, 3e-4, 2]), np.array([[-0.3], [3.0]])]),
        ("log_beta", [_WIDE, _WIDE[:, None]]),
        ("trigamma_excess", [_WIDE]),
        ("student_t_df", [_WIDE]),
        ("beta_determinant", [_WIDE, _WIDE[:, None]]),
        ("gev_determinant", [np.linspace(-0.49, 1, 150)]),
        ("gev_shape_shape", [np.linspace(-0.49, 1, 150)]),
        ("log_size_information", [np.linspace(-6, 12, 19), np.linspace(-12, 8, 21)[:, None]]),
    ],
)
def test_special_functions_keep_their_digits(name, arguments):
    found, expected = _evaluated(name, *arguments), SPECIAL[name].numeric(*arguments)
    np.testing.assert_allclose(found, expected, rtol=5e-9, atol=1e-11 * name.startswith("log"))


@pytest.mark.parametrize(
    ("function", "limits", "tolerance"),
    [
        (lambda u: -np.abs(u[0] - 0.37) - np.hypot(1, u[1]), Domain(), 1e-8),
        (lambda u: np.log(3 - u[0]) * 4 + u[1], Domain(-np.inf, 3), 1e-8),
        (lambda u: -np.log(1 + np.exp(u[0]) + np.exp(u[1])), Domain(), 1e-8),
        (lambda u: -np.log(1 + np.exp(u[0]) + np.exp(u[1] + u[2])), Domain(), 1e-5),
    ],
)
def test_interpolant(function, limits, tolerance):
    code = Code()
    symbols = [code.symbol("u") for _ in range(3)]
    axes = [Axis(symbols[0], 0.0, limits), Axis(symbols[1], 0.0), Axis(symbols[2], 0.0)]
    expression = interpolant(code, function, axes)
    for point in np.random.default_rng(0).uniform(-2.9, 2.9, (20, 3)):
        (found,) = Arrays().run(code, [sp.S(expression)], dict(zip(symbols, point, strict=True)))
        assert found == pytest.approx(function(point) - function(np.zeros(3)), abs=tolerance)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("life", [-1, 50]),
        ("range", [2.6, 50]),
        ("uniform", [0, 1]),
        ("gev", [50, 1, 0.5]),
        ("stated slope", [0, 0.8, 1]),
    ],
)
def test_no_density_outside_the_space(name, values):
    assert (
        program_of(built(name).internals).log_density_at(Arrays(), np.array(values, float))
        == -np.inf
    )


def test_gev_shape_is_positive_for_a_heavy_tail():
    data = stats.genextreme(-0.25).ppf((np.arange(200) + 0.5) / 200)
    program = program_of(lp.loss_matching("gev", information=None).update(data).internals)
    at = [np.array([0, 1, shape]) for shape in (0.25, 0.1)]
    found = [program.log_density_at(Arrays(), each) for each in at]
    expected = [stats.genextreme(-shape).logpdf(data).sum() for shape in (0.25, 0.1)]
    assert found[0] - found[1] == pytest.approx(expected[0] - expected[1], abs=1e-8)


def test_an_improper_prior_travels_with_a_warning():
    prior = lp.jeffreys("weibull")
    with pytest.warns(lp.LosspriorWarning, match="improper"):
        assert "// improper:" in prior.to_stan()
    found = program_of(prior.internals).log_density_at(Arrays(), np.array([2.0, 30.0]))
    assert found == pytest.approx(prior.log_kernel(shape=2, scale=30))
    for export in (prior.to_brms, prior.to_arviz):
        with pytest.raises(lp.ImproperError):
            export()


def test_single_precision_is_judged():
    noise = np.random.default_rng(0).normal(size=30)
    assert needs_double_precision(
        program_of(lp.loss_matching("normal").update(1e9 + noise).internals)
    )
    assert needs_double_precision(
        program_of(lp.loss_matching("gamma").update(1e3 + noise).internals)
    )
    assert [
        name for name in SPREAD if needs_double_precision(program_of(built(name).internals))
    ] == []


def test_a_regression_needs_its_rows():
    with pytest.raises(lp.ImproperError, match="predictors"):
        lp.loss_matching(lp.Regression("y ~ x", "normal")).to_stan()


def test_a_missing_tool_gives_the_install_line(monkeypatch):
    monkeypatch.setattr("lossprior.export.extras.find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r'pip install "\.\[pymc\]"'):
        lp.loss_matching("weibull", LIFE, c=5).to_pymc()
