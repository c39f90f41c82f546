import pickle
from math import inf

import numpy as np
import pytest
from scipy import integrate, special, stats
from shared_files import reference_cases

import lossprior as lp

LINE, HALF = (-inf, inf), (0, inf)
KNOWN_SD = lp.family("normal", sd=1)
LEVELS = [0.025, 0.5, 0.975]


@pytest.mark.parametrize("case", reference_cases("objective", lambda c: "poisson_data" in c))
def test_reference_values(case):
    prior = lp.prior("poisson", rate=lp.score_prior(**case["args"]))
    expected = case["expected"]["posterior"]
    if expected == "refused":
        with pytest.raises(lp.InputError, match=r"rate = 50.*0.884711.*reach=.*Lomax"):
            prior.update(case["poisson_data"])
    else:
        posterior = prior.update(case["poisson_data"])
        found = {"mean": posterior.mean()["rate"], "sd": posterior.std()["rate"]}
        assert found == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    "stated",
    [
        stats.beta(0.5, 2),
        stats.make_distribution(stats.beta)(a=0.5, b=2),
        lp.family("beta").at(a=0.5, b=2),
    ],
)
def test_a_conjugate_prior_in_any_form(stated):
    posterior = lp.prior("bernoulli", p=stated).update([1, 0, 0, 1, 1])
    assert posterior.quantile(LEVELS)["p"] == pytest.approx(stats.beta(3.5, 4).ppf(LEVELS), 1e-6)
    evidence = special.betaln(3.5, 4) - special.betaln(0.5, 2)
    assert posterior.log_evidence == pytest.approx(evidence, abs=1e-6)


@pytest.mark.parametrize(
    "stated",
    [
        stats.gamma(0.3, scale=1e-6),
        stats.lognorm(1, scale=1e8),
        stats.halfcauchy(),
        stats.uniform(2, 3),
        stats.triang(0.3, 1, 4),
        stats.fisk(3),
        lp.score_prior(HALF),
        lp.score_prior(HALF, u0=1.31),
        lp.score_prior((1, 3), c=0),
        lp.score_prior((1, 3)),
        lp.from_quantiles({0.1: 2, 0.5: 5, 0.9: 30}, support=HALF),
    ],
)
def test_before_data_it_is_the_stated_distribution(stated):
    prior = pickle.loads(pickle.dumps(lp.prior("poisson", rate=stated)))
    assert prior.quantile(LEVELS)["rate"] == pytest.approx(stated.ppf(LEVELS), rel=1e-5, abs=0)
    mean = stated.mean() if np.isfinite(stated.mean()) else np.nan
    assert prior.mean()["rate"] == pytest.approx(mean, rel=1e-5, abs=0, nan_ok=True)
    assert "rate ~" in repr(prior)


def test_a_posterior_is_the_next_prior():
    first = lp.jeffreys("poisson").update([2, 4])
    second = lp.prior("poisson", rate=first.marginal("rate")).update([3, 7])
    assert second.mean()["rate"] == pytest.approx(16.5 / 4, rel=1e-5)


def test_two_parameters_against_a_direct_integral():
    data, mean, sd = np.array([0.3, 1.9, 1.1]), stats.laplace(0, 2), lp.score_prior(HALF, reach=40)
    posterior = lp.prior("normal", mean=mean, sd=sd).update(data)
    m, s = np.linspace(-30, 30, 3001)[:, None], np.geomspace(0.05, 40, 801)
    kernel = mean.pdf(m) * sd.pdf(s) * s**-2 * np.exp(-3 * (data.var() + (m - 1.1) ** 2) / 2 / s**2)
    expected = {"mean": (kernel * m).sum() / kernel.sum(), "sd": (kernel * s).sum() / kernel.sum()}
    assert posterior.mean() == pytest.approx(expected, rel=1e-4)


def test_joint_priors():
    joint = lp.score_prior([HALF, HALF], u0=1.31)
    assert list(lp.prior("gamma", joint=joint).mean().values()) == pytest.approx(joint.mean(), 1e-5)
    joint = lp.score_prior([LINE, HALF], reach=3)
    assert lp.prior("normal", joint=joint).std()["mean"] == pytest.approx(
        joint.cov()[0, 0] ** 0.5, 1e-5
    )
    lomax = lp.prior("gamma", joint=lp.score_prior([HALF, HALF]))
    assert lomax.quantile(0.75) == pytest.approx({"shape": 3, "rate": 3}, rel=1e-5)
    normal = stats.multivariate_normal([5, 20], [[1, 0.5], [0.5, 2]])
    assert lp.prior("normal", joint=normal).mean() == pytest.approx({"mean": 5, "sd": 20}, 1e-6)


def test_data_near_an_edge_warn_and_data_beyond_it_are_refused():
    prior = lp.prior("poisson", rate=lp.score_prior(HALF, reach=5))
    with pytest.warns(lp.LosspriorWarning, match="edge"):
        prior.update([4, 5])
    zeros = prior.update([0, 0, 0])
    density = lp.score_prior(HALF, reach=5).pdf
    moments = [
        integrate.quad(lambda r, k=k: r**k * density(r) * np.exp(-3 * r), 0, 5)[0] for k in (0, 1)
    ]
    assert zeros.mean()["rate"] == pytest.approx(moments[1] / moments[0], rel=1e-6)
    beyond = [
        (zeros, [40, 50]),
        (lp.prior(KNOWN_SD, mean=lp.score_prior(LINE, u0=0.1)), [-30, -31]),
        (lp.prior("poisson", rate=lp.score_prior((1, 3))), [0, 0, 0]),
        (lp.prior("normal", mean=stats.norm(), sd=lp.score_prior(HALF, u0=1.31)), [-9, 0, 8]),
        (lp.prior("normal", joint=lp.score_prior([LINE, HALF], reach=3)), [0, 4, 0, 4]),
        (lp.prior(lp.family("uniform", low=0), high=lp.score_prior(HALF, reach=5)), [1, 7]),
    ]
    for stated, data in beyond:
        with pytest.raises(lp.InputError, match="beyond the prior's support"):
            stated.update(data)


def test_a_flat_prior_is_improper_until_there_are_data():
    prior = lp.prior(KNOWN_SD, mean=lp.score_prior(LINE, shape="flat"))
    assert prior.is_proper is False
    assert prior.update([1, 2]).std()["mean"] == pytest.approx(0.5**0.5, rel=1e-6)


def test_mass_outside_the_domain_is_cut_with_a_warning():
    with pytest.warns(lp.LosspriorWarning, match="0.5 of its mass"):
        prior = lp.prior("poisson", rate=stats.norm())
    assert prior.mean()["rate"] == pytest.approx(stats.halfnorm.mean(), rel=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mean": stats.norm(), "sigma": stats.expon()}, "no parameter 'sigma'"),
        ({"mean": stats.norm(), "sd": 2}, "To fix"),
        ({"mean": stats.norm(), "sd": stats.poisson(2)}, "min_kl"),
        ({"mean": stats.norm(), "sd": stats.uniform(-2, 1)}, "no mass"),
        ({"mean": stats.norm(0, -1), "sd": stats.expon()}, "invalid"),
        ({"joint": lp.score_prior([HALF] * 3)}, "dim of 2"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(lp.InputError, match=message):
        lp.prior("normal", **arguments)


@pytest.mark.peers
def test_preliz():
    import preliz as pz

    posterior = lp.prior("poisson", rate=pz.Gamma(2, 3)).update([4, 1])
    assert posterior.quantile(LEVELS)["rate"] == pytest.approx(
        stats.gamma(7, scale=0.2).ppf(LEVELS)
    )
    stated = pz.Weibull(2, 3)
    assert lp.prior("poisson", rate=stated).mean()["rate"] == pytest.approx(stated.mean())


def test_an_edge_that_the_familys_range_shares_is_not_a_cut():
    prior = lp.prior(lp.family("poisson", rate=(1, inf)), rate=lp.score_prior((1, inf)))
    assert prior.update([1, 1]).is_proper


def test_data_give_moments_to_a_location_whose_prior_has_none():
    data = np.array([0.3, 1.9, 1.1, 2.4, -0.2, 0.9])
    posterior = lp.prior("normal", mean=lp.score_prior(LINE), sd=lp.score_prior(HALF)).update(data)
    m, s = np.linspace(-40, 40, 8001)[:, None], np.geomspace(0.1, 200, 300)
    exponent = -3 * (data.var() + (m - data.mean()) ** 2) / s**2
    kernel = (1 + abs(m)) ** -2 * (1 + s) ** -2 * s**-5 * np.exp(exponent)
    mean = (kernel * m).sum() / kernel.sum()
    assert posterior.mean()["mean"] == pytest.approx(mean, rel=1e-4)
    assert posterior.std()["mean"] ** 2 == pytest.approx(
        (kernel * (m - mean) ** 2).sum() / kernel.sum(), rel=1e-3
    )


@pytest.mark.parametrize("family", ["gumbel", "cauchy", "laplace"])
def test_the_same_holds_for_other_tails(family):
    prior = lp.prior(family, loc=lp.score_prior(LINE), scale=lp.score_prior(HALF))
    assert np.isnan(prior.mean()["loc"])
    assert np.isfinite(prior.update([0.3, 1.9, 1.1, 2.4, -0.2, 0.9]).std()["loc"])


def test_a_posteriors_marginals_serve_as_a_prior():
    first, second = [3.1, 8.2, 4.4, 5.0], [6.3, 2.9, 7.7]
    earlier = lp.jeffreys("exponential").update(first)
    posterior = lp.prior("exponential", rate=earlier.marginal("rate")).update(second)
    exact = stats.gamma(7, scale=1 / sum(first + second))
    assert posterior.quantile([0.01, 0.9])["rate"] == pytest.approx(exact.ppf([0.01, 0.9]), 1e-5)
    earlier = lp.loss_matching("weibull").update(first * 3)
    prior = lp.prior("weibull", **{name: earlier.marginal(name) for name in earlier.names})
    assert prior.quantile(0.9) == pytest.approx(earlier.quantile(0.9), rel=1e-5)
    assert prior.update(second).is_proper


def test_a_distribution_whose_own_quantile_search_fails_far_out():
    stated = stats.norminvgauss(1.25, 0.5, 70, 30)
    prior = lp.prior(lp.family("normal", sd=1), mean=stated)
    assert prior.mean()["mean"] == pytest.approx(stated.mean(), rel=1e-6)
