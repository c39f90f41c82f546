"""Rankings against R's maximum likelihood, SciPy's fits and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats
from shared_files import data_set, reference_cases

import lossprior as lp

HOURS = np.random.default_rng(0).gamma(4, 20, 40)
BELIEF = {0.05: 20, 0.5: 70, 0.95: 160}


@pytest.mark.parametrize(
    "case",
    reference_cases("real-data", lambda c: c["kind"] == "mle" and "|" not in c.get("formula", "")),
)
def test_the_least_loss_is_the_maximum_likelihood(case):
    data, expected = data_set(case["data"]), case["expected"]
    family = {"gaussian": "normal"}.get(case.get("family"), case.get("family"))
    model = case.get("model") or lp.Regression(case["formula"], family)
    table = lp.compare([model], data, column=case.get("column"), event=case.get("event"))
    assert -table["loss"].iloc[0] * len(data) == pytest.approx(expected["loglik"], abs=1e-6)
    (fit,) = table.attrs["fits"].values()
    found = {name: fit[name] for name in expected["params"]}
    assert found == pytest.approx(expected["params"], rel=2e-5)


def test_without_a_belief_the_ranking_is_aics():
    twins = {
        "normal": (stats.norm, {}),
        "gamma": (stats.gamma, {"floc": 0}),
        "exponential": (stats.expon, {"floc": 0}),
        "laplace": (stats.laplace, {}),
        "uniform": (stats.uniform, {}),
        "pareto": (stats.pareto, {"floc": 0}),
    }
    logs = {name: t.logpdf(HOURS, *t.fit(HOURS, **held)) for name, (t, held) in twins.items()}
    aic = {name: 2 * (2 - (name == "exponential")) - 2 * each.sum() for name, each in logs.items()}
    table = lp.compare(list(twins), HOURS)
    assert list(table.index) == sorted(aic, key=aic.get)
    assert (80 * table["score"]).to_dict() == pytest.approx(aic, abs=1e-4)
    assert table["aic"].to_dict() == pytest.approx(aic, abs=1e-4)
    errors = {name: stats.sem(each - logs[table.index[0]]) for name, each in logs.items()}
    assert table["se"].to_dict() == pytest.approx(errors, abs=1e-5)


@pytest.mark.parametrize(
    ("penalty", "expected"),
    [
        ("bic", np.log(45) / 45),
        (None, 0),
        (lambda p: p / 10, 0.2),
        (lambda p, n: p * p / n, 4 / 45),
    ],
)
def test_penalties_count_the_belief(penalty, expected):
    table = lp.compare("gamma", HOURS, BELIEF, 5, penalty)
    assert table.loc["gamma", "penalty"] == pytest.approx(expected)


def test_a_jump_at_the_first_failure_does_not_win_on_censored_lives():
    lives = np.random.default_rng(1).weibull(2, 1000)
    rows = {"data": np.minimum(lives, 0.08), "censored": lives > 0.08}
    table = lp.compare(["uniform", "weibull"], **rows)
    assert table["aic"].idxmin() == "uniform"
    assert table.index[0] == "weibull"
    assert "uniform" not in lp.compare(None, **rows).index


def test_every_family_sees_the_same_fixed_shape():
    positive = lp.from_quantiles(BELIEF, support=(0, np.inf))
    variance = lp.pool([positive, HOURS], [5, 40]).var()
    table = lp.compare(
        ["normal", "weibull", "gev"], HOURS, lp.from_quantiles(BELIEF, complete=False), 5
    )
    assert table.loc["normal", "loss"] == pytest.approx(np.log(2 * np.pi * np.e * variance) / 2)
    assert "not comparable" in table.loc["gev", "reason"]


def test_bayes_factors_come_from_matching_priors():
    counts, belief = np.array([1, 3, 2, 5, 1, 2]), stats.poisson(1.5, loc=1)
    table = lp.compare(["poisson", "geometric"], counts, belief, 4)
    poisson = integrate.quad(
        lambda r: stats.poisson.pmf(counts, r).prod() * stats.gamma.pdf(r, 10.5, scale=1 / 4), 0, 20
    )[0]
    geometric = np.exp(special.betaln(4 + 6, 6.5 + 8) - special.betaln(4, 6.5))
    assert table["bayes_factor"].to_dict() == pytest.approx(
        {"geometric": 1, "poisson": poisson / geometric}, rel=1e-5
    )
    improper = lp.compare(["normal", "exponential"], HOURS, stats.gamma(4, scale=20), 1)
    assert "bayes_factor" not in improper
    assert "prior for normal is improper" in improper.attrs["notes"][0]


def test_a_model_that_cannot_fit_is_listed_last():
    table = lp.compare(["gamma", "normal", "poisson"], [0, 1.2, 2.5, 4.1])
    assert list(table.index) == ["normal", "gamma", "poisson"]
    assert table["score"].isna().tolist() == [False, True, True]
    assert "position 0" in table.loc["gamma", "reason"]
    assert "no spread" in lp.compare(["normal", "exponential"], [7.5] * 4).loc["normal", "reason"]


def test_a_loss_that_rounding_swamps_is_not_ranked():
    table = lp.compare(["gamma", "normal"], 1e9 + np.random.default_rng(1).normal(size=30))
    assert table["loss"].isna().to_dict() == {"normal": False, "gamma": True}


def test_a_limit_is_ranked_by_its_loss():
    table = lp.compare(None, [3, 4, 3, 4, 3, 4, 3, 4])
    assert list(table.index) == ["poisson", "negative_binomial", "geometric"]
    assert table.loc["negative_binomial", "loss"] == pytest.approx(table["loss"].iloc[0], abs=1e-6)


def test_the_default_list_follows_the_support():
    signed = set(lp.compare(None, HOURS - 70).index)
    assert {"normal", "student_t", "gev"} <= signed
    assert not signed & {"gamma", "beta", "poisson"}
    sparse = [3, 18, 43, 91, 130, 487]
    assert "weibull" in lp.compare(None, sparse).index
    assert "poisson" in lp.compare(None, sparse, discrete=True).index
    assert "bernoulli" in lp.compare(None, [True, False, True]).index


@pytest.fixture
def trial():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"x": rng.normal(size=60), "z": rng.normal(size=60)})
    return frame.assign(y=np.exp(frame["x"] + rng.normal(size=60) / 2))


def test_regressions_share_their_rows(trial):
    trial.loc[:4, "z"] = np.nan
    models = [lp.Regression(each, "lognormal") for each in ("y ~ x", "y ~ x + z", "y ~ 1")]
    with pytest.warns(lp.LosspriorWarning, match="5 of 60 rows from every model"):
        table = lp.compare([*models, "lognormal"], trial)
    rows = trial.dropna()
    line = np.polyval(np.polyfit(rows["x"], np.log(rows["y"]), 1), rows["x"])
    logs = stats.lognorm.logpdf(rows["y"], np.std(np.log(rows["y"]) - line), scale=np.exp(line))
    assert table.loc["y ~ x", "loss"] == pytest.approx(-logs.mean())
    columns = ["loss", "se"]
    assert list(table.loc["y ~ 1", columns]) == pytest.approx(list(table.loc["lognormal", columns]))


def test_a_median_regression_reaches_its_linear_programme(trial):
    from scipy.optimize import linprog

    x, eye = np.column_stack([np.ones(60), trial["x"]]), np.eye(60)
    best = linprog(
        np.r_[0, 0, np.ones(120)],
        A_eq=np.hstack([x, eye, -eye]),
        b_eq=trial["y"],
        bounds=[(None, None)] * 2 + [(0, None)] * 120,
    )
    loss = lp.compare([lp.Regression("y ~ x", "laplace")], trial)["loss"].iloc[0]
    assert loss == pytest.approx(1 + np.log(2 * best.fun / 60), abs=1e-5)


def test_unlike_losses_are_refused(trial):
    with pytest.raises(lp.InputError, match="cannot be ranked together"):
        lp.compare(["poisson", "gamma"], [1, 2, 5])
    with pytest.raises(lp.InputError, match="different outcomes"):
        lp.compare([lp.Regression(each, "normal") for each in ("y ~ x", "log(y) ~ x")], trial)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"models": []}, "from 1 to"),
        ({"models": ["wiebull"]}, "weibull"),
        ({"penalty": "dic"}, "penalty"),
        ({"penalty": lambda p: np.nan}, "finite"),
        ({"belief": BELIEF}, "needs c"),
        ({"data": None}, "needs data"),
        ({"censored": [True]}, "censored has 1"),
    ],
)
def test_bad_input_is_refused(keywords, message):
    with pytest.raises(lp.InputError, match=message):
        lp.compare(**{"models": ["gamma", "normal"], "data": HOURS} | keywords)
