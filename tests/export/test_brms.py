"""The nearest standard priors, and whether brms accepts them."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from export_cases import GROUPED, built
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
    rscript = shutil.which("Rscript")
    if not rscript or subprocess.run([rscript, "-e", "find.package('brms')"]).returncode:
        pytest.skip("R with brms is not installed.")
    GROUPED.astype({"running": int}).to_csv(tmp_path / "d.csv")
    script = "d <- read.csv('d.csv')\n"
    for name, formula in _FORMULAS.items():
        script += f"family <- gaussian()\n{built(name).to_brms()}"
        script += f"code <- stancode({formula}, d, family = family, prior = priors)\n"
        script += (
            "for (p in priors$prior) stopifnot(grepl(sub('.*[(]', '', p), code, fixed = TRUE))\n"
        )
    (tmp_path / "check.R").write_text(script)
    done = subprocess.run([rscript, "check.R"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
