import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, special, stats
from shared_files import data_path, data_set

import lossprior as lp
from lossprior.cli.commands import families
from lossprior.cli.notation import read_belief

BEARINGS = Path(__file__).parents[2] / "examples" / "ballbearings.csv"
BELIEF = '--belief "5%=20,50%=70,95%=160" --c 5'


def assert_describes(row, truth, rel=1e-5):
    expected = [*truth.ppf([0.5, 0.025, 0.975]), truth.mean(), truth.std()]
    assert [row[key] for key in ("q50", "q2.5", "q97.5", "mean", "sd")] == approx(expected, rel=rel)


def test_every_number_of_a_conjugate_fit(cli, write):
    write("t,running,k\n100,no,2\n250,yes,1\n50,no,1\n")
    found = cli.json(
        "fit d.csv --family exponential --censored running --weights k --belief mean=200 --c 2 "
        "--quantile 0.1 --quantile 50% --survival-at 100"
    )
    assert (found["n"], found["c"]) == (4, 6)
    assert_describes(found["parameters"]["rate"], stats.gamma(5, scale=1 / 900))
    assert_describes(found["prior"]["parameters"]["rate"], stats.gamma(2, scale=1 / 400))
    predictive = stats.lomax(5, scale=900)
    for row, p in zip(found["quantiles"], (0.1, 0.5), strict=True):
        assert_describes(row, stats.invgamma(5, scale=-900 * np.log1p(-p)))
        assert (row["probability"], row["predictive"]) == approx((p, predictive.ppf(p)))
    (survival,) = found["survival"]
    assert survival["q2.5"] == approx(np.exp(-100 * stats.gamma(5).ppf(0.975) / 900), rel=1e-5)
    assert survival["predictive"] == approx(0.9**5)
    for row in found["predictive"]:
        assert row["belief"] == approx(stats.expon(scale=200).ppf(row["probability"]))
        assert row["predictive"] == approx(predictive.ppf(row["probability"]))


def test_the_b10_life_of_fans_against_a_sum_over_shapes(cli):
    hours, event = data_set("genfan").to_numpy(float).T
    # Under 1/(shape scale), scale**-shape given the shape has a gamma distribution.
    shape, d, t = np.exp(np.linspace(-4, 2, 3000)), event.sum(), hours / 1000
    total = (t ** shape[:, None]).sum(1)
    mass = special.softmax(
        (d - 1) * np.log(shape) + shape * (event @ np.log(t)) - d * np.log(total)
    )

    def excess(life, p):
        return mass @ special.gammaincc(d, -np.log(0.9) * total / life**shape) - p

    truth = [1000 * optimize.brentq(excess, 0.1, 50, (p,)) for p in (0.5, 0.025, 0.975)]
    found = cli.json(f"fit {data_path('genfan')} --event event --family weibull --quantile 0.1")
    assert [found["quantiles"][0][key] for key in ("q50", "q2.5", "q97.5")] == approx(truth, 1e-5)


def test_the_table_sets_prior_beside_posterior_and_belief_beside_predictive(cli):
    text = cli.text(f"fit {BEARINGS} --family weibull {BELIEF} --level 90%")
    rows = [line.split() for line in text.splitlines()]
    first = rows.index(["parameter", "median", "5%", "95%", "mean", "sd", "mode"])
    assert (rows[first + 1][:2], rows[first + 2][0]) == (["shape", "prior"], "posterior")
    assert ["belief", "20.00", "70.00", "160.0"] in rows
    assert "scale has no mean" in text


def test_what_does_not_exist_is_null_or_said_in_words(cli, write):
    write("y\n1\n2\n3\n")
    found = cli.json("fit d.csv --family normal")
    assert found["parameters"]["mean"]["sd"] is None
    assert (found["prior"]["proper"], found["prior"]["parameters"]) == (False, None)
    assert "The prior is improper" in cli.text("fit d.csv --family normal")
    assert "The prior is improper" in cli.text("prior --family normal")


def test_a_narrow_interval_far_from_zero_keeps_its_digits(cli, write):
    write("y\n999999999\n1000000000\n1000000001\n")
    assert "1000000002.48" in cli.text("fit d.csv --family normal")


@pytest.mark.parametrize(
    ("data", "options", "name", "truth"),
    [
        ("y\n12\n15\n20", "exponential --truncated 10,inf", "rate", stats.gamma(3, scale=1 / 17)),
        ("y,in\n12,2\n15,5", "exponential --truncated in", "rate", stats.gamma(2, scale=1 / 20)),
        ("y\nTRUE\nyes\n1\nFalse", "bernoulli", "p", stats.beta(3.5, 1.5)),
        ("y\n3\n4", '"binomial(trials=10)" --gamma 0', "p", stats.beta(8, 14)),
        ("y\n3\n4", "poisson --information none", "rate", stats.gamma(8, scale=0.5)),
        ("y\n3\n4\n5\n8", '"normal(sd=2)" --truncated -inf,inf', "mean", stats.norm(5, 1)),
        (
            "y\n0\n2",
            '"normal(sd=1, mean=(0, inf))"',
            "mean",
            stats.truncnorm(-(2**0.5), 99, 1, 0.5**0.5),
        ),
        ("y,note\n3,a\n4,b", "poisson --objective jeffreys", "rate", stats.gamma(7.5, scale=0.5)),
        ("y\n3\n4", "poisson --objective uniform", "rate", stats.gamma(8, scale=0.5)),
        ("y\n3\n4", "poisson --objective hartigan", "rate", stats.gamma(7, scale=0.5)),
        ("y\n3\n4", 'poisson --objective "risk(rate)"', "rate", stats.gamma(7.5, scale=1 / 3)),
        ("y\n3\n4", 'poisson --objective "entropy(rate=2)"', "rate", stats.gamma(8, scale=0.4)),
        ("y\n1\n2\n3\n4\n5", "normal --objective matching", "mean", stats.t(4, 3, 0.5**0.5)),
        (
            "y\n1\n2\n3\n4\n5",
            'normal --objective "reference(sd,mean)"',
            "mean",
            stats.t(4, 3, 0.5**0.5),
        ),
        ("y\na\nb\na\nc", "categorical", "p[a]", stats.beta(2.5, 3)),
        ("y\na\na", "'categorical(categories=[a,B,c])'", "p[B]", stats.beta(0.5, 3)),
        ("y\na\na", "categorical --belief a=25%,B=0.75 --c 4", "p[B]", stats.beta(3.5, 3.5)),
        ("y\n1\n1", "categorical --belief 1=25%,2=0.75 --c 4", "p[2]", stats.beta(3.5, 3.5)),
    ],
)
def test_options_against_closed_forms(data, options, name, truth, cli, write):
    write(data)
    assert_describes(cli.json(f"fit d.csv --family {options}")["parameters"][name], truth)


def test_the_score_prior_on_a_half_line_is_lomax(cli):
    rate = cli.json('prior --family poisson --objective "score(scale=10)"')["parameters"]["rate"]
    assert (rate["q50"], rate["q97.5"], rate["mean"]) == (approx(10), approx(390, 1e-5), None)


def test_several_columns_for_a_multivariate_normal(cli, write):
    write("a,b,id\n1,5,p\n2,7,q\n3,4,r\n4,9,s\n5,5,t\n")
    found = cli.json("fit d.csv --family multivariate_normal --column b,a")["parameters"]
    assert (found["mean[0]"]["q50"], found["mean[1]"]["q50"]) == approx((6, 3))


@pytest.mark.parametrize(
    ("belief", "quantile"),
    [
        ("5%=20,50%=70,95%=160", 160),
        ("0.05 = 20; median=70; 0.95=160", 160),
        ("90", stats.expon(scale=90).ppf(0.95)),
        ("mean=90", stats.expon(scale=90).ppf(0.95)),
        ("mean=90,sd=10", stats.norm(90, 10).ppf(0.95)),
        ("lognormal(meanlog=4.2,sdlog=0.6)", stats.lognorm(0.6, scale=np.exp(4.2)).ppf(0.95)),
        ("Weibull(scale=80, shape=2)", stats.weibull_min(2, scale=80).ppf(0.95)),
    ],
)
def test_each_form_of_belief(belief, quantile, cli):
    found = cli.json(f'prior --family exponential --belief "{belief}" --c 3')
    assert found["predictive"][-1]["belief"] == approx(quantile)


def test_a_mean_on_the_whole_line_has_no_quantiles(cli):
    found = cli.json("prior --family 'normal(sd=2)' --belief -3 --c 4")
    assert_describes(found["parameters"]["mean"], stats.norm(-3, 1))
    assert found["predictive"][0]["belief"] is None


def test_percentages_are_the_same_floats_as_fractions():
    assert read_belief("0.5%=8,2.9%=9,95%=160") == {0.005: 8, 0.029: 9, 0.95: 160}


def test_families_lists_them_all(cli):
    assert list(cli.json("families")["families"]) == lp.families()
    assert "shape, scale" in cli.text("families")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--family weibul", "Did you mean 'weibull'"),
        ("--family binomial", '--family "binomial(trials=10)"'),
        ("--family 'normal(sd=-1)'", "sd lies in"),
        ("--family 'normal(sd=1'", "--family is a name"),
        ("--family gamma", "line 4 of column 'y' is 0"),
        ("--family normal --column z", "no column 'z'"),
        ("--family normal --column y --weights y", "no other role"),
        ("--family normal --belief 5=20,95=160 --c 1", "write 5%"),
        ("--family normal --belief 10%=30,50%=20 --c 1", "30"),
        ("--family normal --belief 5%=1,0.05=2 --c 1", "twice"),
        ("--family normal --belief 5%=1,000,95%=2,000 --c 1", "1234.5"),
        ("--family normal --belief 'gamma(shape=2)' --c 1", "gamma(shape=…,rate=…)"),
        ("--family normal --belief mean=1,50%=2 --c 1", "mean and an sd"),
        ("--family weibull --belief 90 --c 1", '--belief "mean=M,sd=S"'),
        ("--family normal --belief mean=1,sd=2", "--c 3"),
        ("--family normal --belief mean=1,sd=2 --c -1", "--c,"),
        ("--family normal --c 2", "needs --belief"),
        ("--family normal --c many", "--c"),
        ("--family normal --gamma -1", "--gamma must"),
        ("--family normal --level 95", "write 95%"),
        ("--family normal --quantile 0", "--quantile"),
        ("--family normal --survival-at nan", "--survival-at"),
        ("--family normal --truncated 1", "line 4"),
        ("--family normal --truncated 1,2,3", "LOW,HIGH"),
        ("--family normal --censored a --event b", "not allowed with"),
        ("--family normal --objective jeffreys --c 1", "not both"),
        ("--family normal --objective jefreys", "Did you mean 'jeffreys'"),
        ("--family normal --exp", "needs --formula"),
        ("--family normal --formula 'y ~ 1' --upper y", "one sample"),
        ("--family normal --colour", "--colour"),
        ("", "--family"),
    ],
)
def test_a_refusal_is_one_line_that_speaks_of_options(options, words, cli, write):
    write("y\n2\n\n0\n3\n")
    message = cli.refusal(f"fit d.csv {options}")
    assert words in message
    assert "lp." not in message


def test_refusals_of_files_and_of_an_improper_posterior(cli, write):
    assert "absent.csv: No such file" in cli.refusal("fit absent.csv --family normal")
    write("y\n7\n7\nNA\n7\n")
    assert "no spread" in cli.refusal("fit d.csv --family normal")
    write("a,b\n1,2\n")
    assert "--column" in cli.refusal("fit d.csv --family normal")
    write("u1,450\nu2,460\nu3,17\n")
    assert "--column" in cli.refusal("fit d.csv --family normal")


def test_a_warning_is_a_plain_line_with_the_files_own_lines(cli, write):
    write("Title\ny,event\n1,1\n\nNA,1\n2,\n3,1\n")
    status, _, err = cli("fit d.csv --family exponential --event event")
    assert status == 0
    assert err == "lossprior: warning: Dropped 2 of 4 rows that have a missing value: lines 5, 6.\n"


def test_names_stay_text(cli, write):
    write("[red]a[/b]\x1b[2J\n1\n2\n")
    assert r"[red]a[/b]\x1b[2J" in cli.text("fit d.csv --family exponential")


def test_an_interruption_is_quiet(cli, monkeypatch):
    def interrupted(args):
        raise KeyboardInterrupt

    monkeypatch.setattr(families, "run", interrupted)
    assert cli("families") == (130, "", "")


@pytest.mark.parametrize("line", ["--version", "--help", "fit --help", "prior --help"])
def test_help_and_version(line, cli, capsys):
    with pytest.raises(SystemExit, match="0"):
        cli(line)
    assert (lp.__version__ if "version" in line else "usage:") in capsys.readouterr().out


def test_a_whole_process_imports_little_and_is_quiet_on_a_closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "lossprior", "fit", "-", "--family", "weibull"],
        input=BEARINGS.read_text(),
        stdout=writer,
        stderr=subprocess.PIPE,
        text=True,
    )
    os.close(writer)
    assert done.returncode == 141
    assert all(line.startswith("import time:") for line in done.stderr.splitlines())
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert not imported & {"pandas", "scipy.stats", "pyarrow", "formulaic", "rich"}
