"""Many fits at once, held to single fits and to closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lossprior as lp
from lossprior.analysis.groups.samples import Samples
from lossprior.analysis.groups.verdicts import verdicts
from lossprior.api import groups
from lossprior.beliefs.records import Records
from lossprior.catalogue.builtin import BUILT_IN
from lossprior.catalogue.member import Distribution
from lossprior.errors import collected

NUMBERS = ["q50", "q2.5", "q97.5", "mean", "sd", "mode"]
ONE_BY_ONE = {"pareto", "uniform", "laplace", "student_t", "gev", "generalized_pareto"}
QUICK = [name for name in BUILT_IN if "pearson3" not in name]  # Those go one by one too.


@pytest.fixture
def single_fits(monkeypatch):
    """The rows of each group that was not fitted in a batch."""
    parts, fit = [], groups._fit
    monkeypatch.setattr(groups, "_fit", lambda *a: parts.append(a[-1]) or fit(*a))
    return parts


def typical(name):
    family = lp.family(name, **{"trials": 12} if BUILT_IN[name].constants else {})
    return family, Distribution(family, [row[0] for row in family.trial_points])


def simulated(member, sizes, seed=0):
    rng, n = np.random.default_rng(seed), sum(sizes)
    x, limit = member.ppf(rng.random(n)), member.ppf(rng.uniform(0.5, 1, n))
    columns = {"g": np.repeat(np.arange(len(sizes)), sizes), "x": x, "seen": np.minimum(x, limit)}
    frame = pd.DataFrame(columns).assign(running=x > limit, w=rng.choice([0.5, 1, 1, 2], n))
    return frame.sample(frac=1, random_state=0)


def test_a_method_that_is_asked_for_fits_each_group(single_fits):
    frame, prior = simulated(typical("gamma")[1], [8, 9]), lp.jeffreys("gamma")
    prior.update_by(frame, "g", "x", method="auto")
    assert not single_fits
    prior.update_by(frame, "g", "x", method="quadrature")
    assert len(single_fits) == 2


def assert_like_single_fits(prior, frame, column="x", level=0.95, **keywords):
    with collected():
        table = prior.update_by(frame, "g", column, level=level, **keywords)
        for label, rows in frame.groupby("g"):
            found = table[table.g == label].set_index("parameter")
            try:
                posterior = prior.update(rows, column=column, **keywords)
                expected = posterior.summary(level)
            except (lp.ImproperError, lp.ConvergenceError) as error:
                assert found.q50.isna().all() and (found.note == str(error)).all()
                continue
            ours, theirs = found[expected.columns].to_numpy(), expected.to_numpy()
            # About a standard deviation, or in a long tail the distance from the median.
            with np.errstate(invalid="ignore"):
                unit = np.fmax((theirs[:, 2:3] - theirs[:, 1:2]) / 4, abs(theirs - theirs[:, :1]))
            assert np.isclose(ours, theirs, 0, 1e-4 * np.nan_to_num(unit), equal_nan=True).all()
            assert list(found.n) == pytest.approx([posterior.n] * len(found))
            assert ((found.note != "") >= np.isnan(ours).any(1)).all()
    return table


@pytest.mark.parametrize("name", QUICK)
@pytest.mark.parametrize("with_belief", [False, True])
def test_every_family_matches_single_fits(name, with_belief, single_fits):
    family, member = typical(name)
    belief = member.ppf((np.arange(9) + 0.5) / 9)
    if not family.discrete and name not in ONE_BY_ONE:
        belief = {p: float(member.ppf(p)) for p in (0.1, 0.5, 0.9)}
    prior = lp.loss_matching(family, belief, c=4) if with_belief else lp.loss_matching(family)
    frame = simulated(member, [30] if name in ONE_BY_ONE else [14, 20, 45])
    if len(family.names) < 3 or not with_belief:
        assert_like_single_fits(prior, frame)
    if len(family.names) < 3 or with_belief:
        assert_like_single_fits(prior, frame, "seen", censored="running", weights="w")
    if name not in ONE_BY_ONE | {"negative_binomial"}:
        assert len(single_fits) <= 2


@pytest.mark.parametrize("name", ["normal", "gamma", "poisson"])
@pytest.mark.parametrize("objective", [lp.reference, lp.hartigan])
def test_objective_priors_are_batched(name, objective, single_fits):
    family, member = typical(name)
    assert_like_single_fits(objective(family), simulated(member, [2, 5, 14, 20, 45]))
    assert len(single_fits) <= 2


@pytest.mark.parametrize("name", ["weibull", "normal", "gamma", "cauchy", "inverse_gaussian"])
@pytest.mark.parametrize("information", ["independent", "det", None])
def test_small_tied_and_light_groups_get_their_own_verdicts(name, information):
    family, member = typical(name)
    frame = simulated(member, [1, 2, 3, 4, 6, 9, 9, 20, 20])
    frame.loc[frame.g == 5, "x"] = frame.x.iloc[0]
    frame.loc[frame.g == 6, "w"] = 0.15
    frame.loc[frame.index[frame.g == 7][0], "w"] = 60
    assert_like_single_fits(lp.loss_matching(family, information=information), frame, weights="w")


@pytest.mark.parametrize("name", sorted(set(QUICK) - ONE_BY_ONE))
def test_shared_verdicts_are_those_of_each_groups_own_tails(name):
    family, member = typical(name)
    frame = simulated(member, [3, 4, 5, 6, 7, 9, 12, 16], seed=5)
    prior = lp.loss_matching(family)
    high = np.where(frame.running, np.inf, frame.seen)
    records = Records(frame.seen.to_numpy(), high, frame.w.to_numpy())
    found = verdicts(prior.internals.construction, Samples.gathered(records, frame.g.to_numpy(), 8))
    for verdict, (_, rows) in zip(found, frame.groupby("g"), strict=True):
        single = prior.update(rows, column="seen", censored="running", weights="w")
        own = single.internals.engine.target.exact_existence
        assert (verdict.escape is None) == (own.escape is None)
        for j in range(len(family.names)) if own.escape is None else ():
            assert verdict.moments(j)[0] == own.moments(j)[0]


@pytest.mark.parametrize("level", [0.5, 0.95, 0.9999])
def test_normal_groups_have_students_intervals_in_any_unit(level, single_fits):
    rng = np.random.default_rng(1)
    places = [(0, 1), (1e9, 1), (0, 1e-12), (-3e80, 1e79)]
    samples = [rng.normal(*place, size=n) for place in places for n in (9, 400)]
    frame = pd.concat(pd.DataFrame({"g": g, "x": x}) for g, x in enumerate(samples))
    table = lp.loss_matching("normal").update_by(frame, "g", level=level)
    for x, row in zip(samples, table[table.parameter == "mean"].to_numpy(), strict=True):
        exact = stats.t(len(x) - 1, x.mean(), stats.sem(x))
        expected = [x.mean(), *exact.interval(level), x.mean(), exact.std(), x.mean()]
        assert list(row[2:8]) == pytest.approx(expected, rel=0, abs=1e-4 * exact.std())
    assert not single_fits


def test_hundreds_of_varied_groups_are_conjugate(single_fits):
    rng = np.random.default_rng(2)
    labels = rng.integers(1500, size=6000)
    frame = pd.DataFrame({"g": labels, "x": rng.poisson(np.exp(labels / 200)) + 1})
    table = lp.loss_matching("poisson", 3, c=2).update_by(frame, "g")
    rows = frame.groupby("g").x
    exact = stats.gamma(6.5 + rows.sum().to_numpy(), scale=1 / (2 + rows.size().to_numpy()))
    np.testing.assert_allclose(table["q2.5"], exact.ppf(0.025), rtol=1e-5)
    np.testing.assert_allclose(table.sd, exact.std(), rtol=1e-5)
    assert not single_fits


def test_a_second_peak_is_not_missed():
    near = stats.cauchy.ppf((np.arange(8) + 0.5) / 8) / 10
    frame = pd.DataFrame({"g": 0, "x": [*near, *(near + 1e4)]})
    table = assert_like_single_fits(lp.loss_matching(lp.family("cauchy", scale=1)), frame)
    assert table["q2.5"][0] < 1 and table["q97.5"][0] > 9999


def test_earlier_rows_truncation_and_learning_rates():
    frame = simulated(typical("weibull")[1], [15, 25]).assign(entry=lambda f: f.x / 3)
    prior = lp.loss_matching("weibull", stats.lognorm(0.7), c=3).update([0.5, 1.5, 2.5])
    assert_like_single_fits(prior, frame, truncated=("entry", np.inf))
    assert_like_single_fits(prior, frame, learning_rate=0.4)
    assert_like_single_fits(prior, frame, learning_rate="sandwich")


def test_other_priors_and_families_of_ones_own():
    frame = simulated(typical("exponential")[1], [8, 20])
    density = "log(x) - 2*log(s) - x**2/(2*s**2)"
    rayleigh = lp.Family("rayleigh", density, {"s": (0, np.inf)}, (0, np.inf))
    for prior in (
        lp.jeffreys(rayleigh),
        lp.prior("exponential", rate=stats.gamma(3)),
        lp.loss_matching("exponential", 2, c=10).robust(0.2),
    ):
        assert_like_single_fits(prior, frame)


def test_regressions_are_fitted_group_by_group():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"g": np.repeat([0, 1, 2], [12, 9, 1]), "x": rng.random(22)})
    frame["y"] = rng.normal(frame.x * frame.g)
    table = assert_like_single_fits(lp.loss_matching(lp.Regression("y ~ x", "normal")), frame, None)
    assert list(table.parameter) == ["Intercept", "x", "sd"] * 3
    assert list(table.q50.isna()) == [False] * 6 + [True] * 3


def test_a_note_stands_beside_its_own_parameter():
    frame = pd.DataFrame({"g": 0, "x": [0] * 9 + [1] * 4, "y": [0, 1, 1] * 3 + [1, 1, 1, 0]})
    table = lp.jeffreys(lp.Regression("y ~ x", "bernoulli")).update_by(frame, "g", exp=True)
    assert list(table.note.str[:6]) == ["", "exp(x)"] and list(table.sd.isna()) == [False, True]


def test_a_failed_group_says_why_and_the_rest_are_kept():
    values = {"tied": [7, 7, 7], "good": [1, 2, 4, 5, 9], "zero": [3, 0, 1], "fine": [2, 3, 5, 8]}
    frame = pd.DataFrame([(k, x) for k in values for x in values[k]], columns=["part", "x"])
    prior = lp.loss_matching("weibull")
    with pytest.warns(lp.LosspriorWarning, match="2 of 4 groups have no posterior"):
        table = prior.update_by(frame, "part", "x")
    assert list(table) == ["part", "parameter", *NUMBERS, "n", "note"]
    shape = table[table.parameter == "shape"].set_index("part")
    assert list(shape.index) == ["fine", "good", "tied", "zero"]
    assert "no spread" in shape.note["tied"] and "position 9 of column 'x'" in shape.note["zero"]
    assert shape.q50["good"] == pytest.approx(prior.update(values["good"]).quantile(0.5)["shape"])


def test_missing_labels_and_values_are_dropped_with_a_warning():
    frame = pd.DataFrame({"g": ["a", None, "a", "a", "b"], "x": [1, 2, np.nan, 3, 4.0]})
    with collected() as said:
        table = lp.jeffreys("exponential").update_by(frame, "g", "x")
    assert [line.split(": ")[1] for line in said] == ["row 1.", "row 2."]
    assert list(table.n) == [2, 1] and list(table["mean"]) == pytest.approx([0.5, 0.25], rel=1e-5)


def test_several_labels_other_tables_and_keywords_as_arrays():
    import polars as pl

    columns = {"site": ["b", "a", "b", "a"], "year": [1, 2, 1, 1], "x": [1.0, 2, 3, 4]}
    prior = lp.loss_matching("exponential", 1, c=1)
    for data in (columns, pl.DataFrame(columns)):
        table = prior.update_by(
            data, ["site", "year"], event=["yes", "yes", "no", "yes"], weights=np.arange(1, 5)
        )
        assert table[["site", "year"]].to_numpy().tolist() == [["a", 1], ["a", 2], ["b", 1]]
        assert list(table["mean"]) == pytest.approx([5 / 17, 3 / 5, 2 / 11], rel=1e-5)


def test_derived_quantities():
    lives = {"g": [0, 0, 0, 1, 1], "x": [1, 2, 3, 5, 6]}
    table = lp.jeffreys("exponential").update_by(lives, "g", derived={"life": lambda f: f.mean()})
    assert list(table[table.parameter == "life"]["mean"]) == pytest.approx([3, 11], rel=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"by": "prat"}, "Did you mean 'part'"),
        ({"by": []}, "by is a column's name"),
        ({"by": "mean"}, "its own column 'mean'"),
        ({"column": "y"}, "no column 'y'"),
        ({"column": "text"}, "must be numbers, but position 0"),
        ({"weights": [1, 2]}, "weights has 2 values"),
        ({"weights": pd.Series([1, 2, 3], [2, 1, 0])}, "different indexes"),
        ({"level": 95}, "level lies between"),
        ({"method": "gibbs"}, "no method for this model"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"exp": True}, "exp is for a regression"),
        ({"derived": {"b10": 0.1}}, "derived maps names"),
        ({"derived": {"rate": lambda f: f.mean()}}, "is a parameter"),
    ],
)
def test_a_fault_of_the_whole_call_is_refused(change, message):
    frame = pd.DataFrame({"part": [0, 0, 1], "x": [1, 2, 3], "mean": 0, "text": "a"})
    with pytest.raises(lp.InputError, match=message):
        lp.jeffreys("exponential").update_by(frame, **{"by": "part", "column": "x"} | change)
