"""The outside reference values for one-sample priors."""

import warnings

import numpy as np
import pytest
from scipy import stats
from shared_files import data_set, reference_cases

import lossprior as lp


def close(found, expected, scale=0.0):
    if expected is None:
        return np.isnan(found)
    return abs(found - expected) <= 1e-6 * (scale or abs(expected)) + np.spacing(expected)


@pytest.mark.parametrize("case", reference_cases("loss-matching"))
def test_loss_matching(case):
    expected, stated = case["expected"], case["belief"]
    belief = stated and getattr(stats, stated["scipy"])(**stated["args"])

    def build():
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The belief's tail is so heavy")
            return lp.loss_matching(
                case["family"], belief, case["c"], information=case["information"]
            )

    if "log_prior_diff" not in expected:
        with pytest.raises(lp.InputError, match="infinite"):
            build()
        return
    prior = build()
    posterior = prior.update(case["data"], censored=case.get("censored"))
    assert prior.is_proper is expected["prior_proper"]
    assert posterior.is_proper is expected["posterior_proper"]
    for each in expected["log_prior_diff"]:
        found = prior.log_kernel(each["at"]) - prior.log_kernel(**each["from"])
        assert found == pytest.approx(each["value"], abs=2e-7 if "1e9" in case["id"] else 2e-8)
    if not posterior.is_proper:
        with pytest.raises(lp.ImproperError):
            posterior.summary()
        return

    for name, quantiles in expected["quantiles"].items():
        is_location = name in ("loc", "meanlog") or (name == "mean" and "normal" in case["family"])
        scale = (quantiles["0.975"] - quantiles["0.025"]) * is_location
        for level, value in quantiles.items():
            assert close(posterior.quantile(float(level))[name], value, scale), (name, level)
        assert close(posterior.mean()[name], expected["mean"][name], scale), name
        assert close(posterior.std()[name], expected["sd"][name]), name
        assert close(posterior.mode()[name], expected.get("mode", {}).get(name), scale), name
    if "log_evidence" in expected:
        assert posterior.log_evidence == pytest.approx(expected["log_evidence"], abs=1e-6)
    x, probabilities = np.transpose(expected["predictive_cdf"])
    assert posterior.predictive().cdf(x) == pytest.approx(probabilities, abs=1e-7)


@pytest.mark.parametrize("case", reference_cases("real-data", lambda case: "model" in case))
def test_flat_mode_is_the_maximum_likelihood_estimate(case):
    flat = lp.loss_matching(case["model"], information=None)
    fit = flat.update(data_set(case["data"]), column=case["column"], event=case.get("event"))
    assert fit.mode() == pytest.approx(case["expected"]["params"], rel=1e-6)
    assert fit.log_kernel(fit.mode()) == pytest.approx(case["expected"]["loglik"], abs=1e-8)
