"""The main call: its beliefs, its refusals, its display, and properties that hold for any data."""

import pickle

import numpy as np
import pytest
from catalogue_cases import FIRST_CASES
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import lossprior as lp

QUANTILES = {0.05: 20, 0.5: 70, 0.95: 160}
LIFETIMES = ["weibull", "gamma", "lognormal", "exponential", "normal"]
seeded = settings(max_examples=25, derandomize=True, deadline=None, database=None)
rows = st.lists(st.tuples(st.floats(1, 500), st.booleans()), min_size=2, max_size=30).map(
    lambda pairs: np.array([(pairs[0][0], False), *pairs[1:]]).T
)


def quartiles(prior):
    return np.array(list(prior.quantile([0.25, 0.5, 0.75]).values()))


@seeded
@given(st.sampled_from(LIFETIMES), rows, st.randoms())
def test_order_and_parts_do_not_matter(family, data, random):
    prior, (x, censored) = lp.loss_matching(family, QUANTILES, 3), data
    whole = prior.update(x, censored=censored)
    order = [0, *random.sample(range(1, len(x)), len(x) - 1)]
    parts = prior
    for some in np.split(np.array(order), [random.randint(1, len(x) - 1)]):
        parts = parts.update(x[some], censored=censored[some])
    assert parts.c == whole.c == 3 + len(x)
    assert_allclose(quartiles(parts), quartiles(whole), rtol=1e-6)
    assert parts.log_evidence == pytest.approx(whole.log_evidence, abs=1e-6)


@seeded
@given(
    st.sampled_from(LIFETIMES), rows, st.floats(-30, 30), st.sampled_from(["independent", "det"])
)
def test_a_change_of_unit(family, data, log_unit, information):
    def b10(unit):
        belief = {level: unit * value for level, value in QUANTILES.items()}
        prior = lp.loss_matching(family, belief, 3, information=information)
        posterior = prior.update(unit * data[0], censored=data[1])
        return posterior.derive(lambda f: f.ppf(0.7)).ppf([0.1, 0.9]) / unit

    assert_allclose(b10(10.0**log_unit), b10(1.0), rtol=2e-6)


@pytest.mark.parametrize(("family", "values", "truth"), FIRST_CASES)
def test_every_family_follows_its_unit(family, values, truth):
    """A count or a share has no unit, so there the weights are doubled up instead."""
    x = truth.rvs(60, random_state=1)
    prior = lp.loss_matching(family)
    if family.discrete or family.name == "beta":
        twice = prior.update(x, weights=2)
        assert_allclose(quartiles(twice), quartiles(prior.update(np.tile(x, 2))), rtol=1e-6)
    else:
        small, large = (
            prior.update(unit * x).predictive().sf(unit * x[:2]) for unit in (1e-9, 1e12)
        )
        assert_allclose(small, large, rtol=1e-6)


def test_a_posteriors_belief_is_a_belief():
    first = lp.loss_matching("weibull", QUANTILES, 4).update([30, 90, 120], censored=[0, 0, 1])
    again = lp.loss_matching("weibull", first.belief, first.c)
    assert_allclose(quartiles(again), quartiles(first), rtol=1e-7)
    counts = lp.loss_matching("poisson", 2, 4).update([5, 7])
    assert counts.belief.mean() == pytest.approx(20 / 6)


def test_earlier_observations_worth_their_number_are_data():
    earlier = [3.1, 4.7, 2.2, 9.0]
    assert_allclose(
        quartiles(lp.loss_matching("gamma", earlier, 4)),
        quartiles(lp.loss_matching("gamma").update(earlier)),
        1e-7,
    )


def test_with_c_zero_the_belief_is_never_looked_at():
    assert lp.loss_matching("normal", stats.cauchy(), 0).update([1, 2, 4]).is_proper


@pytest.mark.parametrize(
    ("family", "belief", "c", "message"),
    [
        ("weibul", None, None, "Did you mean 'weibull'"),
        ("weibull", QUANTILES, None, "needs c"),
        ("weibull", QUANTILES, -1, "0 or more"),
        ("weibull", QUANTILES, np.inf, "finite"),
        ("weibull", None, 3, "needs a belief"),
        ("weibull", 90, 3, "mean alone"),
        ("weibull", {5: 20, 50: 70}, 3, "0.05"),
        ("gamma", stats.norm(50, 5), 3, "truncat"),
        ("gamma", [0, 1, 2], 3, "exactly 0"),
        ("poisson", stats.gamma(2), 3, "continuous"),
        ("normal", stats.t(2), 3, r"E\[X\*\*2\]"),
        ("gamma", stats.lomax(1), 3, r"E\[X\]"),
        ("inverse_gamma", stats.expon(), 3, r"E\[1/X\]"),
        ("gumbel", stats.t(5), 3, r"E\[exp"),
        ("logistic", stats.cauchy(), 3, "too heavy"),
        ("laplace", stats.cauchy(), 3, r"E\[\|X\|\]"),
        ("gev", stats.norm(), 3, "quantiles"),
        ("uniform", stats.expon(), 3, "no upper bound"),
        ("generalized_pareto", stats.expon(), 3, "shape range"),
        ("binomial", None, None, "trials"),
    ],
)
def test_refusals(family, belief, c, message):
    with pytest.raises(lp.InputError, match=message):
        lp.loss_matching(family, belief, c)


def test_a_heavy_belief_cuts_a_parameter_for_good():
    with pytest.warns(lp.LosspriorWarning, match=r"shape lies in \(0, 4\)"):
        prior = lp.loss_matching("weibull", stats.fisk(4, scale=9), 1)
    posterior = prior.update(stats.weibull_min(9, scale=9).rvs(300, random_state=0))
    assert posterior.log_kernel(shape=4.01, scale=9) == -np.inf
    assert 3.5 < posterior.quantile(0.5)["shape"] < posterior.quantile(0.999)["shape"] < 4
    with pytest.warns(lp.LosspriorWarning, match=r"\(0, 0.5\)"):
        lp.loss_matching("weibull", stats.levy(), 3)
    with pytest.warns(lp.LosspriorWarning, match=r"scale lies in \(2, inf\)"):
        lp.loss_matching("gumbel", stats.logistic(0, 2), 3)


def test_heavy_tailed_families_take_heavy_tailed_beliefs():
    prior = lp.loss_matching("cauchy", stats.cauchy(3, 2), 6)
    # E log f is -log(pi ((scale + 2)**2 + (loc - 3)**2) / scale).
    expected = -6 * np.log(np.array([9 + 1, 49 + 16]) / [1, 5]) - np.log([1, 5])
    assert_allclose(np.diff(prior.log_kernel(loc=[4, -1], scale=[1, 5])), np.diff(expected), 1e-8)
    assert prior.quantile(0.5)["loc"] == pytest.approx(3)


def test_a_shape_range_admits_a_belief_unbounded_above():
    family = lp.family("generalized_pareto", shape=(0, 1))
    assert lp.loss_matching(family, stats.expon(), 4).is_proper


def test_gev_sign_with_data_and_with_quantiles():
    truth = stats.genextreme(-0.25)
    x = truth.ppf((np.arange(200) + 0.5) / 200)
    likelihood = lp.loss_matching("gev", information=None).update(x)
    assert likelihood.mode()["shape"] == pytest.approx(0.2507, abs=1e-4)
    belief = dict(zip([0.1, 0.5, 0.9], truth.ppf([0.1, 0.5, 0.9]), strict=True))
    prior = lp.loss_matching("gev", belief, 400)
    assert prior.quantile(0.5)["shape"] == pytest.approx(0.25, abs=0.05)
    assert prior.predictive().cdf([belief[0.1], belief[0.9]]) == pytest.approx([0.1, 0.9], abs=0.01)


def test_mass_at_a_bound_is_reported():
    x = stats.genpareto(1.6).ppf((np.arange(300) + 0.5) / 300)
    with pytest.warns(lp.LosspriorWarning, match="close to its bound 1"):
        notes = lp.loss_matching("generalized_pareto").update(x).summary().attrs["notes"]
    assert any("(-0.5, 1)" in line for line in notes)


def test_underdispersed_counts():
    summary = lp.jeffreys("negative_binomial").update([3, 4] * 4).summary()
    assert list(summary.loc["mean", ["q50", "q2.5", "q97.5"]]) == pytest.approx(
        [3.66, 2.37, 5.53], abs=0.02
    )
    assert summary.loc["size", "q50"] == pytest.approx(18, abs=1.5)
    assert summary.loc["size", ["mean", "sd"]].isna().all()
    assert "poisson" in repr(summary)


def test_a_summary_leads_with_the_median_and_explains_itself():
    summary = lp.loss_matching("weibull", QUANTILES, 5).update([45, 81, 120]).summary(0.9)
    assert list(summary.columns) == ["q50", "q5", "q95", "mean", "sd", "mode"]
    assert "scale has no mean or sd" in repr(summary)
    assert "of the information on shape" in summary._repr_html_()
    no_mode = lp.loss_matching("gamma").update([0.8, 1.7, 3.9]).summary()
    assert no_mode["mode"].isna().all()
    assert "no mode" in repr(no_mode)


def test_the_display_shows_the_formula():
    prior = lp.loss_matching("normal", stats.norm(3, 2), 4)
    assert "1/sd × exp(-4*log(sd) - 2*((mean - 3)**2 + 4)/sd**2)" in repr(prior)
    assert r"\propto" in prior._repr_html_()
    assert "improper" in repr(lp.jeffreys("poisson"))
    odd = lp.Family("<b>", "log(r) - r*x", {"r": (0, np.inf)}, (0, np.inf))
    assert "<b>" not in lp.jeffreys(odd)._repr_html_()


def test_an_improper_prior_still_has_a_kernel_and_a_mode():
    one = lp.loss_matching("normal", stats.norm(3, 2), 0.5)
    assert one.is_proper is False
    assert one.mode() == pytest.approx({"mean": 3, "sd": np.sqrt(2 / 1.5)})
    for use in (one.mean, one.predictive, lambda: one.sample(1), lambda: one.logpdf(mean=0, sd=1)):
        with pytest.raises(lp.ImproperError, match="larger c"):
            use()


def test_a_prior_is_immutable_and_picklable():
    prior = lp.loss_matching("weibull", QUANTILES, 5)
    posterior = prior.update([45, 81])
    assert (prior.c, posterior.c) == (5, 7)
    assert pickle.loads(pickle.dumps(posterior)).quantile(0.3) == posterior.quantile(0.3)
    with pytest.raises(AttributeError):
        prior.c = 3
