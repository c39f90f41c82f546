import pytest
from export_cases import built

_LIFE = 'prior --family weibull --belief "5%=20,50%=70,95%=160" --c 5 --export'


def test_stan_and_brms_are_the_librarys_text(cli):
    assert cli.text(f"{_LIFE} stan") == built("life").to_stan()
    assert cli.json(f"{_LIFE} brms")["program"] == built("life").to_brms()


@pytest.mark.peers
@pytest.mark.parametrize("tool", ["pymc", "numpyro"])
def test_scripts_run(cli, tool):
    script = {}
    exec(cli.text(f"{_LIFE} {tool}"), script)
    assert script["prior"].quantile(0.3) == pytest.approx(built("life").quantile(0.3))
    if tool == "pymc":
        assert {"shape", "scale"} <= set(script["model"].named_vars)
    else:
        assert script["numpyro"].handlers.seed(script["model"], 0)()["shape"] > 0


def test_refusals(cli):
    assert "--quantile" in cli.refusal(f"{_LIFE} stan --quantile 0.1")
    assert "numpyro" in cli.refusal(f"{_LIFE} jags")
    status, out, err = cli("prior --family weibull --export pymc")
    assert (status, "improper" in err, "to_pymc" in out) == (0, True, True)
