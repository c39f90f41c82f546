"""Ordinal and categorical regression, against plain formulas, closed forms and R's fits."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from shared_files import SHARED

import lossprior as lp

RNG = np.random.default_rng(3)
ROWS = pd.DataFrame(
    {"x": RNG.normal(5, 2, 40), "g": np.arange(40) % 2, "w": RNG.integers(1, 4, 40)}
)
ROWS["y"] = np.digitize(ROWS["x"] / 2 + ROWS["g"] + RNG.logistic(size=40), [2, 3, 4.5]) + 1
LABELS = ["poor", "fair", "good", "best"]
TEXT = ROWS.assign(y=np.array(LABELS)[ROWS["y"] - 1])
CDFS = {"logit": special.expit, "probit": special.ndtr, "cloglog": stats.gumbel_l.cdf}


def fitted(formula="y ~ x + g", family="ordinal", rows=ROWS, **keywords):
    return lp.loss_matching(lp.Regression(formula, family, **keywords)).update(rows)


def cumulative(cdf, theta):
    """Each row's chances under (x, g, the scale's g, three cuts)."""
    x, g = ROWS[["x"]].to_numpy(), ROWS[["g"]].to_numpy()
    below = cdf((theta[3:] - theta[0] * x - theta[1] * g) / np.exp(theta[2] * g))
    return np.diff(below, prepend=0, append=1)


def softmax(theta):
    logits = np.column_stack([np.ones(len(ROWS)), ROWS["x"]]) @ theta.reshape(3, 2).T
    return special.softmax(np.pad(logits, ((0, 0), (1, 0))), axis=1)


def by_definition(chances, theta, free):
    """The weighted log-likelihood, plus half the log determinant of Σ dp dp / p."""
    p, steps = chances(theta), 1e-6 * np.eye(len(theta))[free]
    slopes = np.array([chances(theta + h) - chances(theta - h) for h in steps]) / 2e-6
    shares = (ROWS["w"] / ROWS["w"].sum()).to_numpy()[:, None]
    information = np.einsum("aik,bik->ab", slopes * shares / p, slopes)
    return ROWS["w"] @ np.log(p[ROWS.index, ROWS["y"] - 1]) + np.linalg.slogdet(information)[1] / 2


@pytest.mark.parametrize("link", CDFS)
def test_the_ordinal_density_is_jeffreys_times_the_likelihood(link):
    model = lp.Regression("y ~ x + g", "ordinal", link=link, predictors={"scale": "~ g"})
    posterior = lp.loss_matching(model).update(ROWS, weights="w")
    assert posterior.names == ("x", "g", "scale_g", "cut[0]", "cut[1]", "cut[2]")
    theta = np.array([0.2, 0.4, 0.3, 0.5, 1.1, 1.9])
    expected = by_definition(lambda at: cumulative(CDFS[link], at), theta, slice(None))
    at = dict(zip(posterior.names, theta, strict=True))
    assert posterior.log_kernel(at) == pytest.approx(expected, abs=1e-6)
    assert posterior.log_kernel(at | {"cut[1]": 0.4}) == -np.inf


def test_a_stated_cut_leaves_the_default_on_the_rest():
    model, stated = lp.Regression("y ~ x + g", "ordinal"), stats.norm(1, 2)
    posterior = lp.prior(model, {"cut[1]": stated}).update(ROWS, weights="w")
    theta = np.array([0.2, 0.4, 0.0, 0.5, 1.1, 1.9])
    expected = by_definition(lambda at: cumulative(special.expit, at), theta, [0, 1, 3, 5])
    found = posterior.log_kernel(dict(zip(posterior.names, np.delete(theta, 2), strict=True)))
    assert found == pytest.approx(expected + stated.logpdf(1.1), abs=1e-6)


def test_the_categorical_density_is_jeffreys_times_the_likelihood():
    model = lp.Regression("y ~ x", "categorical", levels=LABELS)
    posterior = lp.loss_matching(model).update(TEXT, weights="w")
    assert posterior.names[:3] == ("fair_Intercept", "fair_x", "good_Intercept")
    theta = np.array([0.2, -0.1, -1.0, 0.3, -2.0, 0.4])
    found = posterior.log_kernel(dict(zip(posterior.names, theta, strict=True)))
    assert found == pytest.approx(by_definition(softmax, theta, slice(None)), abs=1e-6)


@pytest.mark.parametrize("family", ["ordinal", "categorical"])
def test_with_no_predictor_the_chances_are_dirichlet_even_for_an_unseen_level(family):
    model = lp.Regression("y ~ 1", family, levels=LABELS)
    belief = {"best": 0.25, "poor": 0.25, "fair": 0, "good": 0.5}
    rows = {"y": ["poor", "good", "best"], "n": [2, 5, 1]}
    posterior = lp.loss_matching(model, belief, c=4).update(rows, weights="n")
    shapes = np.array([3.5, 0.5, 7.5, 2.5])
    assert posterior.predictive().p == pytest.approx(shapes / shapes.sum(), abs=0.004)
    for label, shape in zip(LABELS, shapes, strict=True):
        ends = posterior.derive(lambda f, label=label: f.pmf(label)).interval(0.9)
        assert stats.beta(shape, 14 - shape).cdf(ends) == pytest.approx([0.05, 0.95], abs=0.008)


def test_two_levels_are_logistic_regression():
    rows = ROWS.assign(y=1 * (ROWS["y"] > 2))
    intercept, *slopes = fitted(family="bernoulli", rows=rows).mode().values()
    assert [*fitted(rows=rows).mode().values()] == pytest.approx([*slopes, -intercept], abs=1e-5)
    found = fitted(family="categorical", rows=rows).mode()
    assert [*found.values()] == pytest.approx([intercept, *slopes], abs=1e-5)


def test_the_answer_follows_a_change_of_unit_and_of_origin():
    plain = fitted().summary()
    moved = fitted(rows=ROWS.assign(x=ROWS["x"] * 1000 + 1e7)).summary()
    assert moved.loc["x"].to_numpy() * 1000 == pytest.approx(plain.loc["x"].to_numpy(), abs=0.01)
    assert moved.loc["g"].to_numpy() == pytest.approx(plain.loc["g"].to_numpy(), abs=0.05)


def test_the_levels_order():
    listed = TEXT.assign(y=pd.Categorical(TEXT["y"], LABELS))
    assert fitted(rows=listed).mode() == fitted(rows=TEXT, levels=LABELS).mode() == fitted().mode()
    spelt = ROWS.assign(y=(ROWS["y"] * 5).astype(str))
    assert fitted(rows=spelt).model.labels == ("5", "10", "15", "20")
    assert fitted(family="categorical", rows=TEXT).model.labels == tuple(sorted(LABELS))
    believed = lp.loss_matching(lp.Regression("y ~ x", "ordinal"), dict.fromkeys(LABELS, 0.25), c=1)
    assert believed.update(TEXT).model.labels == tuple(LABELS)


def test_a_later_update_may_bring_a_level():
    is_early = ROWS["y"] != 2
    twice = fitted(rows=ROWS[is_early]).update(ROWS[~is_early])
    assert twice.mode() == pytest.approx(fitted().mode(), abs=1e-5)


def test_a_belief_counts_as_rows_where_it_is_stated():
    model = lp.Regression("y ~ g", "ordinal", design={"g": [0, 1]})
    belief = {1: 0.1, 2: 0.2, 3: 0.3, 4: 0.4}
    rows = pd.concat([ROWS, pd.DataFrame({"g": 0, "y": [1, 2, 3, 4], "w": [1, 2, 3, 4]})])
    expected = lp.loss_matching(model).update(rows, weights="w").mode()
    for stated in (belief, [*belief.values()], lambda frame: belief):
        prior = lp.loss_matching(model, stated, c=10, where={"g": [0]})
        assert prior.update(ROWS, weights="w").mode() == pytest.approx(expected, abs=1e-5)


def test_predictions_take_labels_and_give_them():
    posterior, new = fitted(rows=TEXT, levels=LABELS), {"x": [0.0, 12.0], "g": 1}
    draws, found = posterior.sample(4000, rng=0), posterior.predictive(new)
    below = special.expit(draws["cut[1]"] - np.outer(new["x"], draws["x"]) - draws["g"]).mean(1)
    assert found.cdf("fair") == pytest.approx(below, abs=0.005)
    assert found.pmf(["poor", "best"]).tolist() == [found.p[0, 0], found.p[1, 3]]
    assert found.median().tolist() == ["poor", "best"]
    assert set(found.rvs((50, 2), rng=0).flat) <= set(LABELS)
    assert fitted().predictive(new).mean() == pytest.approx(found.p @ [1, 2, 3, 4])


@pytest.mark.parametrize(("count", "n_moments"), [(0, 0), (1, 1), (2, 2)])
def test_an_odds_ratio_has_the_moments_of_its_gamma_divisor(count, n_moments):
    rows = {"y": list("abcabc"), "g": [0, 0, 0, 1, 1, 1], "n": [6, 5, 7, count, 4, 6]}
    posterior = lp.jeffreys(lp.Regression("y ~ g", "categorical")).update(rows, weights="n")
    row = posterior.summary(exp=True).loc["b_g"]
    derived = posterior.derive(lambda f: np.exp(f.parameters["b_g"]), {"g": [0]})
    assert np.isfinite([row["mean"], row["sd"]]).sum() == n_moments
    assert np.isfinite([derived.mean(), derived.std()]).sum() == n_moments
    gammas = np.log(RNG.gamma([4.5, count + 0.5, 5.5, 6.5], size=(100_000, 4))) @ [1, -1, -1, 1]
    assert np.log(row["q50"]) == pytest.approx(np.median(gammas), abs=0.06 * gammas.std())


def test_a_group_with_its_own_scale_and_no_inner_level_has_a_power_tail():
    rows = {"y": [1, 2, 3, 1, 3], "g": [0, 0, 0, 1, 1], "n": [8, 9, 7, 3, 9]}
    model = lp.Regression("y ~ g", "ordinal", predictors={"scale": "~ g"})
    table = lp.loss_matching(model).update(rows, weights="n").summary()
    p = RNG.dirichlet([3.5, 0.5, 9.5], 100_000)
    first = RNG.dirichlet([8.5, 9.5, 7.5], 100_000)
    widths = [np.diff(special.logit(each.cumsum(1)[:, :2]))[:, 0] for each in (first, p)]
    assert np.isnan(table.loc["g", "mean"])
    expected = np.median(np.log(widths[0] / widths[1]))
    assert table.loc["scale_g", "q50"] == pytest.approx(expected, abs=0.15)


@pytest.mark.parametrize(
    ("counts", "method"), [([9, 8, 13], None), ([0, 8, 13, 0], None), ([3, 2, 5], "pivots")]
)
def test_with_no_predictor_a_cut_is_the_logit_of_a_beta(counts, method):
    levels = list(range(len(counts)))
    prior = lp.loss_matching(lp.Regression("y ~ 1", "ordinal", levels=levels))
    table = prior.update({"y": levels, "n": counts}, weights="n", method=method).summary()
    *below, total = np.cumsum(np.add(counts, 0.5))
    for shape, found in zip(below, table[["q50", "q2.5", "q97.5"]].to_numpy(), strict=True):
        chances = stats.beta(shape, total - shape).cdf(special.expit(found))
        assert (np.abs(chances - [0.5, 0.025, 0.975]) < [0.02, 0.006, 0.006]).all()


def test_group_effects_are_integrated_out():
    rows = ROWS.assign(site=np.arange(40) // 8)
    grouped, pooled = fitted("y ~ x + (1 | site)", rows=rows), fitted("y ~ x")
    at = {"x": 0.4, "cut[0]": 1.0, "cut[1]": 2.0, "cut[2]": 3.5}
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)

    def log_likelihood(sd):
        eta = 0.4 * rows["x"].to_numpy()[:, None] + sd * nodes
        ends = np.array([-np.inf, 1, 2, 3.5, np.inf])[[rows["y"] - 1, rows["y"]], None]
        chances = np.diff(special.expit(ends - eta), axis=0).reshape(5, 8, -1)
        return np.log(chances.prod(1) @ weights / weights.sum()).sum()

    expected = pooled.log_kernel(at) + log_likelihood(0.8) - log_likelihood(0) - 0.8
    assert grouped.log_kernel(at | {"site_sd": 0.8}) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "formula", "family", "keywords", "log_likelihood"),
    [
        ("wine", "rating ~ temp * contact", "ordinal", {}, -86.4162),
        ("housing_polr", "Sat | weights(Freq) ~ Infl + Type + Cont", "ordinal", {}, -1739.5746),
        ("housing_polr", "Sat | weights(Freq) ~ Infl + Type + Cont", "categorical", {}, -1735.0419),
        ("soup_scale", "SURENESS ~ PRODID", "ordinal", {"scale": "~ PROD"}, -2675.2065),
    ],
)
def test_published_fits(name, formula, family, keywords, log_likelihood):
    """The values are those of ordinal::clm, MASS::polr and nnet::multinom."""
    if not (path := SHARED / "real-models" / "suite.json").exists():
        pytest.skip("the outside data sets are absent")
    (case,) = (each for each in json.loads(path.read_text()) if each["name"] == name)
    rows = pd.read_csv(
        path.parent / "data" / case["data"], dtype=dict.fromkeys(case["factors"], str)
    )
    rows = rows.assign(**{k: pd.Categorical(rows[k], each) for k, each in case["levels"].items()})
    table = lp.compare([lp.Regression(formula, family, predictors=keywords)], rows)
    found = table["parameters"].iloc[0] - table["aic"].iloc[0] / 2
    assert found == pytest.approx(log_likelihood, abs=1e-3)
    if family == "ordinal":
        (fit,) = table.attrs["fits"].values()
        assert sorted(fit.values()) == pytest.approx(
            sorted(case["peer"]["estimate"].values()), abs=1e-3
        )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: fitted(rows=TEXT), "no order of its own"),
        (lambda: fitted(rows=TEXT, levels=LABELS[:3]), "'best', which is not among"),
        (lambda: fitted(rows=ROWS.assign(y=1)), "one level"),
        (lambda: fitted(rows=ROWS.assign(y=ROWS["x"])), "30 levels"),
        (lambda: fitted(family="poisson", levels=[1, 2]), "ordinal or a categorical"),
        (lambda: fitted(family="categorical", link="probit"), "logit link"),
        (lambda: fitted("y ~ x + (1 | g)", "categorical"), "no group effects"),
        (lambda: fitted("y ~ x + offset(w)", "categorical"), "no offset"),
        (lambda: fitted("Surv(y, g) ~ x"), "no censored"),
        (lambda: fitted(predictors={"scale": "~ 1"}), "needs a term"),
        (lambda: fitted("y ~ x + I(2 * x)").summary(), "cannot tell x and"),
        (lambda: lp.loss_matching(fitted().model, {1: 0.5, 2: 0.4}, c=1), "sum to 1"),
        (lambda: lp.loss_matching(fitted().model, {1: 0.5, 2: 0.5}, c=1).update(ROWS), "each one"),
        (lambda: fitted().to_stan(), "to_arviz"),
        (lambda: lp.loss_matching("ordinal"), "for a regression"),
    ],
)
def test_refusals(call, words):
    with pytest.raises((lp.InputError, lp.ImproperError), match=words):
        call()


def test_a_flat_prior_is_improper_under_separation():
    flat = lp.loss_matching(lp.Regression("y ~ x", "ordinal"), information=None)
    assert flat.update(ROWS).is_proper
    assert flat.update(ROWS.assign(y=np.digitize(ROWS["x"], [4, 6]))).is_proper is False
