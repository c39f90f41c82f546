"""Earlier rows as a belief are rows: the same as data with smaller weights."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lossprior as lp


def rows(n, arm):
    lives = stats.weibull_min(1.3, scale=8).ppf((np.arange(n) + 0.5) / n)
    columns = {"t": np.minimum(lives, 5), "died": lives < 5, "entry": np.minimum(lives, 5) / 4}
    return pd.DataFrame(columns).assign(arm=arm, units=1 + np.arange(n) % 3)


EARLIER, NOW = rows(40, 0), pd.concat([rows(12, 0), rows(18, 1)], ignore_index=True)
READINGS = [
    {"event": "died"},
    {"censored": "t >= 5"},
    {"event": "died", "weights": "units"},
    {"event": "died", "truncated": ("entry", None)},
]
MODELS = pytest.mark.parametrize(
    ("model", "column"), [("weibull", {"column": "t"}), (lp.Regression("t ~ arm", "weibull"), {})]
)


def kernel(prior):
    values = {name: np.array([0.7, 1.1, 2.3]) for name in prior.names}
    return np.diff(prior.log_kernel(values))


def discounted(model, c, keywords):
    units = EARLIER["units"] if "weights" in keywords else 1 + 0 * EARLIER["units"]
    new = NOW.assign(w=NOW["units"] if "weights" in keywords else 1)
    both = pd.concat([EARLIER.assign(w=c * units / units.sum()), new], ignore_index=True)
    return lp.loss_matching(model, information=None).update(both, **keywords | {"weights": "w"})


@MODELS
@pytest.mark.parametrize("reading", READINGS, ids=lambda each: "+".join(each))
@pytest.mark.parametrize("is_named_twice", [True, False])
def test_earlier_rows_keep_how_they_were_seen(model, column, reading, is_named_twice):
    keywords = column | reading
    prior = lp.loss_matching(
        model, EARLIER, 10, information=None, **keywords if is_named_twice else {}
    )
    assert kernel(prior.update(NOW, **keywords)) == pytest.approx(
        kernel(discounted(model, 10, keywords))
    )


def test_a_trial_with_no_effect_shows_none():
    prior = lp.loss_matching(lp.Regression("t ~ arm", "weibull"), rows(200, 0), 100)
    trial = pd.concat([rows(60, 0), rows(120, 1)], ignore_index=True)
    assert prior.update(trial, event="died").marginal("arm").sf(0) == pytest.approx(0.5, abs=0.04)


def test_earlier_counts_keep_their_exposure():
    model = lp.Regression("y ~ 1", "poisson", offset="log(years)")
    prior = lp.loss_matching(model, {"y": [4, 8], "years": [10, 30]}, 1)
    level = prior.update({"y": [3], "years": [5]}).marginal("Intercept")
    exact = stats.gamma(3 + 12 / 2 + 0.5, scale=1 / (5 + 40 / 2))
    assert np.exp(level.ppf([0.05, 0.95])) == pytest.approx(exact.ppf([0.05, 0.95]), rel=1e-5)


@MODELS
def test_a_saved_prior_never_forgets_the_censoring_silently(model, column, again):
    keywords = column | {"event": "died"}
    stated = lp.loss_matching(model, EARLIER, 10, **keywords)
    assert kernel(again(stated).update(NOW, **keywords)) == pytest.approx(
        kernel(stated.update(NOW, **keywords))
    )
    with pytest.raises(lp.InputError, match=r"'died'.*event="):
        again(lp.loss_matching(model, EARLIER, 10, **column)).update(NOW, **keywords)


def test_keywords_for_rows_are_refused_with_any_other_belief():
    with pytest.raises(lp.InputError, match="event"):
        lp.loss_matching("weibull", {0.1: 3, 0.9: 9}, 4, event="died")
