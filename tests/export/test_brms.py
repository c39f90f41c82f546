"""The nearest standard priors, and whether brms accepts them."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from export_cases import GROUPED, built
from r_script import run_r
from scipy import special, stats

import lossprior as lp


def _priors(text):
    found = re.findall(r'set_prior\("(\w+)\(([^)]*)\)", .*"(.*)"', text)
    return {last: (name, list(map(float, numbers.split(", ")))) for name, numbers, last in found}


def _flat(text):
    return " ".join(text.replace("#", " ").split())


def test_a_standard_prior_is_found_again():
    prior = lp.prior("normal", mean=stats.t(4, 1e6, 0.2), sd=stats.gamma(3, scale=0.5))
    found = _priors(prior.to_brms())
    assert found["Intercept"] == ("student_t", pytest.approx([4, 1e6, 0.2], rel=0.1))
    assert found["Intercept"][1][1] == pytest.approx(1e6, abs=0.01)
    assert found["sigma"] == ("gamma", pytest.approx([3, 2], rel=0.05))


def test_the_stated_distance_is_the_real_one():
    prior = lp.loss_matching("poisson", 0.5, c=1)  # The rate is exponential.
    text = prior.to_brms()
    name, numbers = _priors(text)["Intercept"]
    grid = np.linspace(-8, 3, 2000)
    ours = {"normal": stats.norm, "student_t": stats.t}[name].cdf(grid, *numbers)
    gap = np.abs(ours - stats.expon.cdf(np.exp(grid))).max()
    assert float(re.search(r"Intercept (0\.\d+)", _flat(text))[1]) == pytest.approx(gap, abs=0.006)


def test_the_weibull_intercept_is_the_log_mean():
    draws = built("life").sample(40_000, rng=1)
    log_means = np.log(draws["scale"]) + special.gammaln(1 + 1 / draws["shape"])
    centre = _priors(built("life").to_brms())["Intercept"][1][-2]
    assert centre == pytest.approx(np.median(log_means), abs=0.015)


def test_lost_correlation_is_stated():
    assert "lost is -1.00, between Intercept and year" in _flat(built("linear").to_brms())


def test_fixed_parameters_are_constants():
    prior = lp.loss_matching(lp.family("normal", sd=2), 5, c=3)
    assert _priors(prior.to_brms())["sigma"] == ("constant", [2])


@pytest.mark.parametrize("name", ["categorical", "vector", "gamma effects"])
def test_what_brms_lacks_is_refused(name):
    with pytest.raises(lp.InputError, match="brms has no"):
        built(name).to_brms()


_FORMULAS = {
    **dict.fromkeys(["life", "gamma", "lognormal", "inverse_gaussian", "robust"], "time ~ 1"),
    **dict.fromkeys(["normal_precision", "student_t"], "y ~ 1"),
    **dict.fromkeys(["negative_binomial", "geometric"], "count ~ 1"),
    "beta": "share ~ 1",
    "probit": "bf(hits | trials(n) ~ x + group, center = FALSE)",
    "survival": "bf(time | cens(running) ~ x + group, center = FALSE)",
    "known errors": "bf(y | se(se) ~ x + group, center = FALSE)",
    "slopes": "bf(y ~ x + (1 + x | site), center = FALSE)",
    "gumbel": "bf(y ~ loc + scale, loc + scale ~ 1, nl = TRUE)",
}


@pytest.mark.peers
def test_brms_accepts_them(tmp_path):
    GROUPED.astype({"running": int}).to_csv(tmp_path / "d.csv")
    script = "d <- read.csv('d.csv')\n"
    for name, formula in _FORMULAS.items():
        script += f"family <- gaussian()\n{built(name).to_brms()}"
        script += f"code <- stancode({formula}, d, family = family, prior = priors)\n"
        script += (
            "for (p in priors$prior) stopifnot(grepl(sub('.*[(]', '', p), code, fixed = TRUE))\n"
        )
    assert run_r(script + "result <- length(priors$prior)", tmp_path, "brms") == 2


def _rows():
    rng = np.random.default_rng(4)
    x, n = rng.uniform(1, 6, 72), rng.integers(5, 9, 72)
    rows = {"x": x, "body mass": rng.uniform(1, 3, 72), "y": rng.gamma(5, 1, 72), "n": n}
    rows |= {"k": rng.binomial(n, 0.4), "b": rng.random(72) < 0.6, "site": np.arange(72) // 9}
    rows |= {"g": pd.Categorical(["z/1", "a b", "é"] * 24, ["z/1", "none", "a b", "é"])}
    rows |= {"h": ["p", "p", "q", "q"] * 18, "dose": [5, 10, 100000] * 12 + [10, 5] * 18}
    rows |= {"odd": ['"); stop("', "a b", "ab", "x\\y"] * 18, "if": x**2, "durée": np.sin(x)}
    return pd.DataFrame(rows).assign(top=lambda d: (d["y"] + 1).where(d["b"]))


ROWS = _rows()


def _fit(formula, family="normal", **settings):
    return lp.loss_matching(lp.Regression(formula, family, **settings)).update(ROWS)


def _coefficients(text):
    return [json.loads(each) for each in re.findall(r'class = "b", coef = (".*")\)', text)]


# What brms 2.23 calls the columns of the same terms, as an R user would write them.
_NAMES = {
    "durée + log(`if`)": ["durée", "logif."],
    "b + C(dose)": ["bTRUE", "dose10", "dose100000"],
    "h:x + x + factor(b)": ["x", "factorbTRUE", "x:hq"],
    "I(x**2) + np.log(x / 1e5) + I(x > 2.0)": ["IxE2", "logxD1eP05", "Ix>2TRUE"],
    "poly(x, 2) + scale(n) + bs(k, df=3)": [
        *("polyx21", "polyx22", "scalen"),
        *(f"bskdfEQ3{j}" for j in (1, 2, 3)),
    ],
    "C(g, Sum) + C(dose, Poly)": ["g1", "g2", "dose.L", "dose.Q"],
    "C(g, Treatment('a b')) + `body mass`": ["gzD1", "gé", "body.mass"],
}


@pytest.mark.parametrize("terms", _NAMES)
def test_coefficients_have_rs_names(terms):
    assert _coefficients(_fit(f"y ~ {terms}").to_brms()) == ["Intercept", *_NAMES[terms]]


def test_the_formula_has_the_offset_trials_and_se():
    counts = _fit("k ~ x", "binomial", trials="n", offset="log(x)").to_brms()
    assert "bf(k | trials(n) ~ x + offset(log(x)), center = FALSE)" in counts
    assert "bf(y | se(x) ~ 1, center" in _fit("y ~ 1", se="x").to_brms()
    many = lp.loss_matching(lp.family("binomial", trials=7654321), 3e6, c=1)
    assert "trials(7654321)" in many.to_brms()


def test_a_range_is_kept_and_the_distance_allows_for_it():
    sd = stats.truncnorm(-1, 0.5, 3, 1)
    text = lp.prior("normal", mean=stats.uniform(-2, 5), sd=sd).to_brms()
    assert '"Intercept", lb = -2, ub = 3)' in text
    found = re.search(r'"(\w+)\((.*), (.*)\)", class = "sigma", lb = 2, ub = 3.5', text)
    a, b, grid = float(found[2]), float(found[3]), np.linspace(2, 3.5, 200)
    kinds = {"gamma": stats.gamma(a, scale=1 / b), "lognormal": stats.lognorm(b, scale=np.exp(a))}
    cdf = kinds[found[1]].cdf(grid)
    assert (cdf - cdf[0]) / (cdf[-1] - cdf[0]) == pytest.approx(sd.cdf(grid), abs=0.015)
    rate = lp.loss_matching(lp.family("exponential", rate=(1, np.e)), 0.5, c=2)
    assert "lb = -1, ub = 0)" in rate.to_brms()


_MODELS = [
    *((f"y ~ {terms}", "normal") for terms in _NAMES),
    (
        "y ~ g:h + cr(x, df=3, constraints='center') + cc(`if`, df=3, constraints='center')",
        "normal",
    ),
    ("y ~ g * C(dose)", "normal"),
    ("y ~ 0 + b + h + x:b", "normal"),
    ("y ~ odd + log(`if`) + I(x * center(`body mass`)) + I(odd == 'x')", "normal"),
    (
        "y ~ C(site) + C(site > 3) + clip(x, 2, None) + {x**2} + where(x > 3, 'up', 'down')",
        "normal",
    ),
    ("y - x | se(`body mass`) ~ bs(x, df=5, include_intercept=True)", "normal"),
    ("cbind(k, n - k) ~ h + offset(log(x) - 1)", "binomial"),
    ("k | trials(n) ~ C(n) + offset(0.5) + I(g == 'é')", "binomial"),
    ("Surv(y, h == 'p') ~ x", "lognormal"),
    ("interval(y, top) ~ x", "lognormal"),
    ("y ~ x + (b + scale(x) || site)", "normal"),
]
_CHECK = """
made <- prepare(d)
code <- stancode(formula, made, family = family, prior = priors)
s <- standata(formula, made, family = family, prior = priors)
result[[length(result) + 1]] <- list(
  X = as.list(as.data.frame(s$X, optional = TRUE)), Y = s$Y,
  offset = s$offsets, constant = c(s$trials, s$se), cens = s$cens,
  flat = with(validate_prior(priors, formula, made, family), sum(coef != "" & source != "user")))
"""


@pytest.mark.peers
@pytest.mark.filterwarnings("ignore::lossprior.LosspriorWarning")
def test_brms_builds_the_same_model_from_the_formula(tmp_path):
    """On later rows, so that R cannot come by our knots and centres by learning its own."""
    later = ROWS.assign(x=ROWS["x"] * 0.8 + 0.5, k=ROWS["k"] // 2, n=ROWS["n"].sort_values().array)
    later.to_csv(tmp_path / "d.csv")
    fits = [_fit(*each) for each in _MODELS]
    texts = [each.to_brms() for each in fits]
    script = "d <- read.csv('d.csv', check.names = FALSE); d$b <- d$b == 'True'; result <- list()\n"
    results = run_r(script + "".join(each + _CHECK for each in texts), tmp_path, "brms")
    for fit, text, found in zip(fits, texts, results, strict=True):
        first = fit.update(later).internals.construction.core
        rows, records = first.encoded[1].predictors, first.encoded[1].records
        names = _coefficients(text)[: rows.matrix.shape[1]]
        theirs = np.transpose([found["X"][name] for name in names])
        np.testing.assert_allclose(theirs, rows.matrix, atol=1e-9, err_msg=text)
        np.testing.assert_allclose(found["Y"], records.low)
        assert found["flat"] == 0, text
        for key, ours in (("offset", rows.offset), ("constant", rows.constant)):
            assert (found[key] or None) == (None if ours is None else pytest.approx(ours))
        kinds = np.where(records.is_exact, 0, np.where(np.isinf(records.high), 1, 2))
        assert (found["cens"] or [0] * len(later)) == kinds.tolist()


@pytest.mark.peers
def test_brms_takes_the_ranges(tmp_path):
    prior = lp.loss_matching(lp.family("gamma", shape=(1.5, 4)), {0.1: 2, 0.9: 9}, c=4)
    script = prior.to_brms() + "result <- c(stancode(y ~ 1, list(y = 1:3), family, priors))"
    assert "real<lower=1.5,upper=4> shape;" in run_r(script, tmp_path, "brms")
