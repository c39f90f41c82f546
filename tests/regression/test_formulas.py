"""Every part of a formula takes effect or is refused; R's spellings mean what they do in R."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special, stats

import lossprior as lp


def fit(formula, data, family="normal", update=None, **settings):
    prior = lp.loss_matching(lp.Regression(formula, family, **settings))
    return prior.update(data, **(update or {}))


def least_squares(y, *columns):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), *columns]), y)[0]


def coefficients(posterior):
    return list(posterior.mode().values())[:-1]


def assert_same(found, expected):
    assert list(found.mode().values()) == approx(list(expected.mode().values()), rel=1e-7, abs=1e-9)


@pytest.fixture
def d():
    rng = np.random.default_rng(8)
    n = rng.integers(4, 12, 24)
    return pd.DataFrame(
        {
            "x": rng.uniform(1, 6, 24),
            "z": rng.uniform(1, 3, 24),
            "a": rng.random(24) < 0.5,
            "b": rng.random(24) < 0.5,
            "g": list("uvw") * 8,
            "site": np.arange(24) // 4,
            "y": rng.gamma(4, 2, 24),
            "n": n,
            "k": rng.binomial(n, 0.4),
            "status": rng.choice(["Failed", "Running", "Sold"], 24, p=[0.6, 0.2, 0.2]),
        }
    )


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("log(x, 3)", lambda d: np.log(d.x) / np.log(3)),
        ("log(x, base=10)", lambda d: np.log10(d.x)),
        ("I(a + b + (x > 3))", lambda d: 1 * d.a + 1 * d.b + 1 * (d.x > 3)),
        ("I(a - b)", lambda d: 1 * d.a - 1 * d.b),
        ("I(-a)", lambda d: -1 * d.a),
        ("I(maximum(a, b) + a)", lambda d: 1 * (d.a | d.b) + 1 * d.a),
        ("exp(a)", lambda d: np.exp(1.0 * d.a)),
        ("I(~a & (g != 'u'))", lambda d: ~d.a & (d.g != "u")),
        ("I(a == TRUE)", lambda d: d.a),
        ("round(x, 1)", lambda d: d.x.round(1)),
        ("clip(x, 2, None)", lambda d: d.x.clip(2)),
        ("where(x > 3, 'high', 'low')", lambda d: d.x <= 3),
        ("I(x * power(10, 20) / 1e20)", lambda d: d.x),
        ("I(g > 'u')", lambda d: d.g != "u"),
        ("log (x)", lambda d: np.log(d.x)),
        ("{x / z}", lambda d: d.x / d.z),
    ],
)
def test_a_term_has_its_arithmetic_value(d, term, values):
    assert coefficients(fit(f"y ~ {term}", d)) == approx(least_squares(d.y, values(d)))


@pytest.mark.parametrize("outcome", ["y - x", "y / z", "y * z - x", "-y", "y**2"])
def test_a_left_side_is_arithmetic(d, outcome):
    assert coefficients(fit(f"{outcome} ~ z", d)) == approx(least_squares(d.eval(outcome), d.z))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y + x ~ z", r"I\(a \+ b\)"),
        ("y:x ~ z", "Cannot read"),
        ("y ~ x ~ z", "one ~"),
        ("y ~ x - z", "takes away z"),
        ("y ~ -x + z", "takes away x"),
        ("y ~ g:(x - z)", "takes away z"),
        ("y ~ . - sight", "no column 'sight'"),
        ("y ~ . - log(x)", r"takes away log\(x\)"),
        ("y ~ (. | site)", "dot has no meaning"),
        ("y ~ poly(x, 0)", "no columns"),
        ("y ~ I(None)", "nan in row"),
        ("y ~ C(g, 'v')", "Treatment"),
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ x * x", r"I\(x\*\*2\)"),
        ("y ~ 1/x", "arithmetic inside I"),
        ("y ~ 2:x", "arithmetic inside I"),
        ("y ~ x * 0", "stand alone"),
        ("y ~ (x - 1)", "stand alone"),
        ("y ~ (x + z)**(1 + 1)", "Cannot read"),
        ("y ~ x z", "back-quotes"),
        ("y ~ x:-z", "Cannot read"),
        ("y ~ x +", "no term follows"),
        ("y ~ log(x", "left open"),
        ("y ~ x) + (z", "Cannot read"),
        ("y ~ sqrt(x, 3)", "takes 1 argument"),
        ("y ~ np.log(x, 2)", "takes 1 argument"),
        ("y ~ maximum(x, z, 2)", "takes 2 arguments"),
        ("y ~ scale(x, z)", "only the first argument"),
        ("y ~ poly(x, 2, knots=[1])", "knots"),
        ("y ~ factor(g, Sum)", "levels="),
        ("y ~ I(x > 1 & a)", "in brackets"),
        ("y ~ I(x & a)", "true or false"),
        ("y ~ I(g == 2)", "cannot be compared"),
        ("y ~ log(g)", "holds labels"),
        ("y ~ C(log(x - 2))", "nan in row"),
        ("y ~ x:offset(z)", "term of its own"),
        ("y ~ x - offset(z)", "term of its own"),
        ("y ~ (offset(z) | site)", "no effect by group"),
        ("y ~ (x - z | site)", "takes away z"),
        ("y | mi(x) ~ z", "trials()"),
        ("Surv(y, a, origin=1) ~ x", r"Surv\(time, event\)"),
        ("y ~ " + "(" * 60 + "x" + ")" * 60, "50 deep"),
        ("y ~ I(" + "x+" * 300 + "x)", "200 operations deep"),
    ],
)
def test_what_would_have_no_effect_is_refused(d, formula, message):
    with pytest.raises(lp.InputError, match=message):
        fit(formula, d)


@pytest.mark.parametrize(
    "name",
    ["yield", "class", "C", "log", "np", "Sum", "self", "ph.ecog", "µg", "`it's #1`", "`True`"],
)
def test_any_word_names_a_column(d, name, again):
    rows = d.rename(columns={"x": name.strip("`")})
    posterior = again(fit(f"y ~ C(g, Sum) + log({name}) + I({name} * center({name}))", rows))
    assert_same(posterior, fit("y ~ C(g, Sum) + log(x) + I(x * center(x))", d))
    assert_same(fit(f"sqrt({name}) ~ z", rows), fit("sqrt(x) ~ z", d))


def test_each_quoted_name_has_its_own_knots_on_new_rows(d, again):
    rows = d.rename(columns={"x": "dose (+)", "z": "dose (-)"})
    posterior = again(fit("y ~ poly(`dose (+)`, 2) + poly(`dose (-)`, 2)", rows))
    columns = [d.x, d.x**2, d.z, d.z**2]
    fitted = np.column_stack([np.ones(24), *columns]) @ least_squares(d.y, *columns)
    assert posterior.predictive(rows[:3]).median() == approx(fitted[:3])


def test_a_dot_less_a_column_is_saved_without_it(d, again):
    posterior = fit("y ~ . - status", d[["y", "x", "g", "status"]])
    assert again(posterior).names == posterior.names == fit("y ~ x + g", d).names


SPELLINGS = [
    ("cbind(k, rest) ~ x", "k ~ x", "binomial", {"trials": "n"}, {}),
    ("cbind(k, n - k) ~ x", "k ~ x", "binomial", {"trials": "n"}, {}),
    ("k | trials(n) ~ x", "k ~ x", "binomial", {"trials": "n"}, {}),
    ("k | trials(12) ~ x", "k ~ x", "binomial", {"trials": 12}, {}),
    ("k / n | weights(n) ~ x", "k ~ x", "binomial", {"trials": "n"}, {}),
    ("factor(status == 'Failed') ~ x", "failed ~ x", "bernoulli", {}, {}),
    ("y | se(z) ~ x", "y ~ x", "normal", {"se": "z"}, {}),
    ("k ~ offset(log(n)) + x + offset(-z)", "k ~ x", "poisson", {"offset": "log(n) - z"}, {}),
    ("y ~ factor(site % 3) + as.factor(a)", "y ~ C(site % 3) + a", "normal", {}, {}),
    ("y ~ factor(g, levels=c('w', 'u', 'v'))", "y ~ C(g, Treatment('w'))", "normal", {}, {}),
    ("Surv(y, a) ~ x", "y ~ x", "weibull", {}, {"event": "a"}),
    ("Surv(y, event=status == 'Failed') ~ x", "y ~ x", "weibull", {}, {"event": "failed"}),
    (
        "Surv(z, y + z, a) ~ x",
        "I(y + z) ~ x",
        "weibull",
        {},
        {"event": "a", "truncated": ("z", None)},
    ),
    ("Surv(y, a, type='left') ~ x", "interval(least, y) ~ x", "weibull", {}, {}),
    ("Surv(least, y, type='interval2') ~ x", "interval(least, y) ~ x", "weibull", {}, {}),
    ("y | cens(a) + weights(n) ~ x", "y ~ x", "weibull", {}, {"censored": "a", "weights": "n"}),
]


@pytest.mark.parametrize(("spelt", "plain", "family", "settings", "keywords"), SPELLINGS)
def test_rs_spelling_is_the_same_model(d, spelt, plain, family, settings, keywords, again):
    d = d.assign(rest=d.n - d.k, failed=d.status == "Failed", least=d.y.where(d.a))
    expected, first = fit(plain, d, family, keywords, **settings), fit(spelt, d[:16], family)
    assert_same(fit(spelt, d, family), expected)
    assert_same(again(again(first)).update(d[16:]), expected)
    assert pickle.loads(pickle.dumps(first)).model == first.model == again(first).model


def test_rs_spellings_in_a_hierarchy(d, again):
    spelt = again(fit("cbind(k, n - k) ~ offset(z / 9) + (1 | factor(site))", d, "binomial"))
    plain = fit("k ~ (1 | site)", d, "binomial", trials="n", offset="z / 9")
    assert spelt.quantile(0.5) == approx(plain.quantile(0.5))


def test_a_dot_leaves_out_what_the_left_side_reads(d, tmp_path):
    posterior = fit(
        "Surv(y, status == 'Failed') ~ . + offset(z)", d[["y", "status", "z", "x"]], "weibull"
    )
    assert posterior.names == ("Intercept", "x", "shape")
    posterior.report(tmp_path / "r.html")
    assert "lognormal" in (tmp_path / "r.html").read_text()  # The rivals can read the same rows.


def test_a_pair_of_counts_predicts_one_trial_unless_the_new_rows_have_them():
    posterior = fit("cbind(hit, miss) ~ 1", {"hit": [2, 4], "miss": [5, 9]}, "binomial")
    assert posterior.predictive({"other": [0]}).mean() == approx([6.5 / 21], abs=1e-5)
    assert posterior.predictive({"hit": [0], "miss": [21]}).mean() == approx([6.5], abs=1e-4)


def test_formulas_that_censor_differently_are_not_ranked_together(d):
    models = [lp.Regression(each, "weibull") for each in ("Surv(y, a) ~ x", "y ~ x")]
    with pytest.raises(lp.InputError, match="different outcomes"):
        lp.compare(models, d)
    with pytest.raises(lp.InputError, match="family alone"):
        lp.compare([models[0], "weibull"], d)


def test_a_role_is_given_once(d):
    with pytest.raises(lp.InputError, match="leave offset= out"):
        lp.Regression("k ~ offset(z)", "poisson", offset="z")
    with pytest.raises(lp.InputError, match="leave censored= out"):
        fit("Surv(y, a) ~ x", d, "weibull", {"censored": "b"})


def test_proportions_with_their_totals():
    rows, truth = {"p": [0.25, 1, 0.333333333, 0], "n": [8, 2, 3, 4]}, stats.beta(5.5, 12.5)
    median = fit("p ~ 1", rows, "binomial", {"weights": "n"}).quantile(0.5)["Intercept"]
    assert special.expit(median) == approx(truth.median(), abs=1e-5)
    assert lp.jeffreys("bernoulli").update(rows, weights="n").mean()["p"] == approx(truth.mean())
    for update, message in (({}, "totals as weights="), ({"weights": [7, 2, 3, 4]}, "is 1.75")):
        with pytest.raises(lp.InputError, match=message):
            fit("p ~ 1", rows, "binomial", update)
    with pytest.raises(lp.InputError, match="weights="):
        fit("p | trials(n) ~ 1", rows, "binomial")


@pytest.mark.parametrize(
    "event", ["status == 'Failed'", "status=Failed", "code == 2", "code > 1", "code == 1 + 1"]
)
def test_an_event_is_a_label_or_a_comparison(d, event):
    rows = d.assign(code=1 + (d.status == "Failed"))
    rate = lp.jeffreys("exponential").update(rows, column="y", event=event).mean()["rate"]
    assert rate == approx((d.status == "Failed").sum() / d.y.sum())
    expected = fit("y ~ x", d, "weibull", {"event": d.status == "Failed"})
    assert_same(fit("y ~ x", rows, "weibull", {"event": event}), expected)


def test_an_event_with_no_label_is_dropped_and_a_wrong_label_refused():
    rows = {"t": [1.0, 2, 4, 8], "s": ["Failed", None, "Sold", "Failed"]}
    with pytest.warns(lp.LosspriorWarning, match="row 1"):
        assert lp.jeffreys("exponential").update(rows, event="s=Failed").mean()["rate"] == approx(
            2 / 13
        )
    for event, message in (("s == 'Faild'", "there are 'Failed', 'Sold'"), ("s", "s == 2")):
        with pytest.raises(lp.InputError, match=message):
            lp.jeffreys("exponential").update(rows, event=event)


def test_a_label_in_two_spellings_is_refused():
    rows = {"t": [1.0, 2, 4], "s": ["Failed", "FAILED", "Sold"]}
    with pytest.raises(lp.InputError, match="'FAILED', which is nearly 'Failed'"):
        lp.jeffreys("exponential").update(rows, event="s == 'Failed'")


def test_an_offset_may_name_a_label_that_new_rows_lack(d):
    posterior = fit("y ~ offset(10 * (g == 'u'))", d)
    assert posterior.predictive({"g": ["v", "w"]}).median() == approx([d.y.mean() - 10 / 3] * 2)


def test_one_group_may_lack_the_label_of_the_event():
    rows = {"t": [1.0, 2, 4, 8], "s": ["Failed", "Sold", "Sold", "Running"], "g": list("aabb")}
    with pytest.warns(lp.LosspriorWarning, match="1 of 2"):  # All of its rows are censored.
        table = lp.loss_matching("exponential", 20, c=1).update_by(rows, "g", event="s=Failed")
    assert table["mean"].tolist() == approx([2 / 23, 1 / 32], rel=1e-4)


def test_counts_within_a_rounding_error_are_whole():
    counts = np.array([0.07, 0.29, 0.57]) * 100
    for given in (counts, np.float32([0.07, 0.29, 0.57]) * 100):
        assert lp.jeffreys("poisson").update(given).mean()["rate"] == approx(93.5 / 3)
    near = fit("k ~ 1", {"k": counts, "n": counts * 2}, "binomial", trials="n")
    assert near.mode()["Intercept"] == approx(0, abs=1e-8)
    with pytest.raises(lp.InputError, match=r"7\.00001"):
        lp.jeffreys("poisson").update([7.00001])


@pytest.fixture
def plots():
    """Nobody sowed late in the north."""
    sown = ["early", "early", "mid", "mid", "late", "late", "early", "early", "mid", "mid"]
    return pd.DataFrame({"side": ["s"] * 6 + ["n"] * 4, "sown": sown, "y": np.arange(10.0) ** 2})


@pytest.mark.parametrize(
    "terms", ["side * sown", "side / sown", "side:sown", "C(side, Sum) * C(sown, Helmert)"]
)
def test_an_empty_cell_is_left_out_until_it_has_rows(plots, terms, again):
    posterior, empty = again(fit(f"y ~ {terms}", plots)), {"side": "n", "sown": "late"}
    means = plots.groupby(["side", "sown"])["y"].transform("mean")
    assert posterior.predictive(plots).median() == approx(means.to_numpy())
    assert "left out" in repr(posterior)
    with pytest.raises(lp.InputError, match=r"Row 1 is in the cell .*'n', .*'late'"):
        posterior.predictive({"side": ["s", "n"], "sown": "late"})
    filled = posterior.update(empty | {"y": [3.0, 5]})
    assert filled.predictive(empty).median() == approx([4])


def test_additive_terms_do_speak_of_an_empty_cell(plots):
    found = fit("y ~ side + sown", plots).predictive({"side": ["n"], "sown": ["late"]}).median()
    own = least_squares(plots.y, plots.side == "n", plots.sown == "late", plots.sown == "mid")
    assert found == approx([own[:3].sum()])


def test_many_fields_within_farms():
    field = np.arange(600) // 2
    rows = {"farm": field // 10, "field": field, "y": field + np.tile([-1.0, 1], 300)}
    for terms in ("C(farm) / C(field)", "C(farm) + C(field)"):
        posterior = fit(f"y ~ {terms}", rows)
        assert len(posterior.names) == 301
        assert posterior.predictive({"farm": [29], "field": [293]}).median() == approx([293])
        with pytest.raises(lp.InputError, match="cell"):
            posterior.predictive({"farm": [3], "field": [293]})


@pytest.mark.parametrize("terms", ["g * x", "C(g, Sum) + bs(x, df=3)", "g + (g || site)"])
def test_a_listed_level_may_come_later(d, terms, again):
    d = d.assign(g=pd.Categorical(d.g, list("uvwz")))
    early, late = d[d.g != "u"], d[d.g == "u"]
    first = again(fit(f"y ~ {terms}", early))
    assert first.names == fit(f"y ~ {terms}", early.astype({"g": str})).names
    with pytest.raises(lp.InputError, match=r"level 'u'.*Update it"):
        first.predictive(late)
    both, once = first.update(late), fit(f"y ~ {terms}", pd.concat([early, late]))
    assert again(both).names == both.names == once.names
    assert both.predictive(d).median() == approx(once.predictive(d).median())


def test_a_factor_of_one_level_is_not_passed_over_silently(d):
    with pytest.warns(lp.LosspriorWarning, match="g has one level, 'u'"):
        fit("y ~ x + g", d[d.g == "u"])
    with pytest.warns(lp.LosspriorWarning, match="g has one level, 'u'"):
        fit("y ~ (g | site)", d[d.g == "u"])


def test_a_level_with_no_rows_stays_only_if_it_has_a_stated_prior(d):
    rows, wide = d.assign(g=pd.Categorical(d.g, list("uvwz"))), stats.norm(0, 30)
    model = lp.Regression("y ~ g", lp.family("normal", sd=4))
    seen = dict.fromkeys(["Intercept", "g[T.v]", "g[T.w]"], wide)
    assert lp.prior(model, seen).update(rows).names == tuple(seen)
    listed = lp.prior(model, seen | {"g[T.z]": stats.norm(3, 1)}).update(rows)
    assert listed.marginal("g[T.z]").median() == approx(3, abs=0.05)
