"""What is drawn is the distribution, for every kind of prior."""

import io

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.path import Path
from prior_cases import CASES, COUNTS, HOURS, LIFE, RUNNING, trial
from scipy import stats

import lossprior as lp


@pytest.fixture(autouse=True)
def no_window():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def panel(figure, *, title="", x=None):
    return next(
        axes
        for axes in figure.axes
        if axes.get_title("left").startswith(title) and x in (None, axes.get_xlabel())
    )


def curve(axes, label):
    return next(line.get_data() for line in axes.lines if line.get_label().startswith(label))


def test_the_curves_are_the_conjugate_densities():
    figure = lp.loss_matching("exponential", 50, c=4).update(HOURS).plot()
    for label, shape, total in (("prior", 4, 200), ("posterior", 14, 200 + sum(HOURS))):
        x, y = curve(panel(figure, x="rate"), label)
        assert y == pytest.approx(stats.gamma(shape, scale=1 / total).pdf(x), rel=1e-5)
        x, y = curve(panel(figure, x="value"), f"{label} predictive")
        assert y == pytest.approx(stats.lomax(shape, scale=total).pdf(x), rel=1e-5)


def test_a_curve_through_quantiles_is_close_to_the_density():
    posterior = CASES["censored"].build()
    for name in posterior.names:
        x, y = curve(panel(posterior.plot(name), x=name), "posterior")
        assert y == pytest.approx(posterior.marginal(name).pdf(x), abs=0.01 * y.max())


def test_a_log_axis_keeps_areas_as_probabilities():
    figure = lp.prior("poisson", rate=stats.lognorm(2)).plot()
    x, y = curve(panel(figure, x="rate (log scale)"), "prior")
    assert y == pytest.approx(stats.norm(0, 2).pdf(np.log(x)), rel=1e-5)


@pytest.mark.parametrize("name", ["censored", "survival"])
def test_the_joint_regions_hold_what_they_say(name):
    posterior = CASES[name].build()
    axes = panel(posterior.plot(), title="Joint")
    draws = posterior.sample(4000, rng=1)
    points = np.column_stack([draws[axes.get_xlabel()], draws[axes.get_ylabel()]])
    rings = [Path(max(level, key=len)) for level in axes.collections[-1].allsegs]
    assert [ring.contains_points(points).mean() for ring in rings] == pytest.approx(
        [0.9, 0.5], abs=0.04
    )


def test_truncated_data_meet_a_truncated_predictive():
    posterior = lp.loss_matching("poisson", 2, c=3).update(COUNTS, truncated=(1, None))
    x, y = curve(panel(posterior.plot(), title="One observation, if over 0"), "posterior")
    whole = posterior.predictive()
    assert y == pytest.approx(np.where(x > 0, whole.pmf(x), 0) / whole.sf(0), abs=1e-6)


@pytest.mark.parametrize(
    ("name", "titles"),
    [
        ("prior", ["Joint", "One observation"]),
        ("intervals", ["Joint", "Survival"]),
        ("observations", ["One observation"]),
        ("finite", ["One observation"]),
        ("categorical", ["Joint", "One observation"]),
        ("learnt-c", ["One observation"]),
        ("arrays", ["Against x1"]),
        ("regression", ["Coefficients", "Against dose"]),
        ("hierarchy", ["Against dose, for a typical group", "By site"]),
    ],
)
def test_each_kind_has_its_panels(name, titles):
    figure = CASES[name].build().plot()
    assert all(axes.has_data() for axes in figure.axes)
    assert all(panel(figure, title=title).axison for title in titles)


def test_an_improper_prior_shows_its_shape_or_says_why_not():
    x, y = curve(panel(lp.jeffreys("normal").plot(), x="sd"), "improper prior")
    assert y * x**2 == pytest.approx(y[0] * x[0] ** 2)
    (axes,) = CASES["regression-no-rows"].build().plot().axes
    assert "predictors" in axes.texts[0].get_text()


def test_labels_are_not_typeset_and_names_are_checked():
    rows = trial().rename(columns={"dose": r"$\nothing{$"})
    posterior = lp.jeffreys(lp.Regression(r"y ~ .", "normal")).update(rows.iloc[:, [1, 4]])
    picture = io.BytesIO()
    posterior.plot().savefig(picture)
    assert picture.getvalue().startswith(b"\x89PNG")
    with pytest.raises(lp.InputError, match="Did you mean 'sd'"):
        posterior.plot("sdd")


def test_the_plot_is_the_same_on_every_run():
    def heights():
        figure = lp.loss_matching("weibull", LIFE, c=5).update(HOURS, censored=RUNNING).plot()
        return np.concatenate([line.get_ydata() for axes in figure.axes for line in axes.lines])

    assert np.array_equal(heights(), heights(), equal_nan=True)


def test_a_histogram_prior_is_drawn_with_its_steps():
    shape = lp.from_histogram([1, 1.5, 2, 3], [2, 5, 3])
    figure = lp.prior("weibull", shape=shape, scale=stats.lognorm(1, scale=80)).plot()
    assert set(np.round(figure.axes[0].lines[0].get_ydata(), 3)) == {0.3, 0.4, 1.0}
