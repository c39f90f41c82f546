"""Small hierarchies against plain grids and closed forms, written here from the model alone."""

from functools import cache

import numpy as np
import pytest
from scipy import integrate, interpolate, special, stats

import lossprior as lp

SITE = np.repeat(list("ABCDEF"), [2, 3, 5, 2, 4, 3])
Y = np.array([9, 11, 14, 12, 15, 8, 9.5, 7, 10, 8.5, 13, 10, 11, 12.5, 9, 12, 6, 8, 7.5])
ROWS = {"y": Y, "site": SITE}
GROUPS = [Y[name == SITE] for name in "ABCDEF"]
NORMAL = lp.Regression("y ~ 1 + (1 | site)", "normal")
LEVELS = [0.025, 0.5, 0.975]


def normal_log_likelihood(mean, sd, tau):
    total = 0
    for y in GROUPS:
        n, within = len(y), ((y - y.mean()) ** 2).sum()
        total = total + stats.norm.logpdf(y.mean(), mean, np.sqrt(tau**2 + sd**2 / n))
        total = (
            total - (n - 1) * np.log(sd * (2 * np.pi) ** 0.5) - within / (2 * sd**2) - np.log(n) / 2
        )
    return total


def default_log_prior(mean, sd, tau):
    return np.log(tau / sd) + np.log(sum((tau**2 + sd**2 / len(y)) ** -2 for y in GROUPS)) / 2


def papers_log_prior(mean, sd, tau):
    """c1 = 3 with w = 4, and c2 = 2 with the belief N(12, 3)."""
    first = -np.log(sd) + 3 * (stats.norm.logpdf(0, 0, sd) - 4 / (2 * sd**2))
    return first - np.log(tau) + 2 * (stats.norm.logpdf(12, mean, tau) - 9 / (2 * tau**2))


def papers_prior():
    second = lp.loss_matching("normal", stats.norm(12, 3), c=2)
    belief = lambda frame, effect: stats.norm(effect, 2)  # noqa: E731
    return lp.loss_matching(NORMAL, belief, c=3, effects={"site": second})


def tabulated(log_density, *axes):
    """Return the masses on a grid, and the log of the integral."""
    cells = np.ix_(*axes)
    logs = log_density(*cells) + sum(np.ix_(*(np.log(np.gradient(each)) for each in axes)))
    return np.exp(logs - special.logsumexp(logs)), special.logsumexp(logs)


def assert_matches(posterior, masses, axes, within):
    for j, (name, axis) in enumerate(zip(posterior.names, axes, strict=True)):
        line, found = masses.sum(tuple(set(range(len(axes))) - {j})), posterior.marginal(name)
        mean = line @ axis
        sd = np.sqrt(line @ (axis - mean) ** 2)
        assert (found.mean(), found.std()) == pytest.approx((mean, sd), abs=within * sd), name
        places, fine = np.arange(len(axis)), np.linspace(0, len(axis) - 1, 20_000)
        below = interpolate.CubicSpline(places, line).antiderivative()(fine)
        wanted = interpolate.CubicSpline(places, axis)(np.interp(LEVELS, below, fine))
        assert found.ppf(LEVELS) == pytest.approx(wanted, abs=3 * within * sd), name


AXES = (
    10 + np.sinh(np.linspace(-5.5, 5.5, 121)),
    np.geomspace(0.5, 8, 70),
    np.geomspace(0.01, 300, 170),
)


@cache
def normal_grid(case):
    log_prior = default_log_prior if case == "default" else papers_log_prior
    return tabulated(lambda *at: log_prior(*at) + normal_log_likelihood(*at), *AXES)


@pytest.mark.parametrize(("method", "within"), [(None, 0.006), ("gibbs", 0.05)])
@pytest.mark.parametrize("case", ["default", "paper"])
def test_normal_hierarchy(case, method, within):
    prior = lp.loss_matching(NORMAL) if case == "default" else papers_prior()
    masses, _ = normal_grid(case)
    posterior = prior.update(ROWS, method=method)
    assert_matches(posterior, masses, AXES, within)

    mean, sd, tau = np.ix_(*AXES)
    shrunk = 1 / (1 + sd**2 / (len(GROUPS[1]) * tau**2))
    centres = shrunk * (GROUPS[1].mean() - mean)
    first = (masses * centres).sum()
    spread = np.sqrt((masses * (centres**2 + (1 - shrunk) * tau**2)).sum() - first**2)
    assert posterior.effects().loc["B", ["mean", "sd"]].tolist() == pytest.approx(
        [first, spread], abs=0.05 * spread
    )

    known = (
        masses * stats.norm.cdf(14, mean + centres, np.sqrt(sd**2 + (1 - shrunk) * tau**2))
    ).sum()
    fresh = (masses * stats.norm.cdf(14, mean, np.hypot(sd, tau))).sum()
    assert posterior.predictive({"site": ["B", "z"]}).cdf(14) == pytest.approx(
        [known, fresh], abs=0.008
    )
    # The last is a tail of about 1e-5, which 4,000 plain draws would not see at all.
    for level, error in [(12, 0.03), (20, 0.03), (40, 0.1)][: 1 if method else 3]:
        tail = (masses * stats.norm.sf(level, mean, tau)).sum()
        assert posterior.new_group("site").sf(level) == pytest.approx(tail, rel=error)


def test_kernels_and_evidence_keep_their_constants():
    prior, at = papers_prior(), (np.array([9.0, 11.5]), np.array([1.2, 3.0]), np.array([0.4, 6.0]))
    posterior, named = prior.update(ROWS), dict(zip(prior.names, at, strict=True))
    assert posterior.log_kernel(named) - prior.log_kernel(named) == pytest.approx(
        normal_log_likelihood(*at)
    )
    assert np.ptp(prior.log_kernel(named) - papers_log_prior(*at)) < 1e-9
    default = lp.loss_matching(NORMAL).update(ROWS).log_kernel(named)
    assert np.ptp(default - normal_log_likelihood(*at) - default_log_prior(*at)) < 1e-9

    _, whole = normal_grid("paper")
    first = special.gammaln(1.5) - np.log(2) - 1.5 * np.log(6 * 2 * np.pi)
    second = special.gammaln(0.5) - np.log(2) - 0.5 * np.log(9 * 2 * 2 * np.pi)
    assert posterior.log_evidence == pytest.approx(whole - first - second, abs=0.005)


def test_the_joint_density_integrates_to_the_kernel():
    posterior = lp.loss_matching(NORMAL).update(ROWS)
    values, effects = {"Intercept": 10.0, "sd": 1.5, "site_sd": 2.0}, np.linspace(-1, 2, 6)
    rows = stats.norm.logpdf(Y, 10 + effects[np.unique(SITE, return_inverse=True)[1]], 1.5).sum()
    given = rows + stats.norm.logpdf(effects, 0, 2).sum() - normal_log_likelihood(10, 1.5, 2)
    joint = posterior.internals.construction.log_joint(values, {"site": effects})
    assert joint - posterior.log_kernel(values) == pytest.approx(given)


COUNTS, TIMES = np.array([4, 0, 9, 17, 2, 30, 6]), np.array([5.0, 1.5, 6, 9, 4, 8, 10])
LOGS = np.geomspace(0.01, 200, 300), np.geomspace(0.003, 400, 300)


@pytest.mark.parametrize("formula", ["y ~ (1 | unit)", "y ~ 0 + (1 | unit)"])
def test_gamma_effects_on_a_rate(formula):
    second = lp.loss_matching("gamma", stats.gamma(2), c=3)
    model = lp.Regression(formula, "poisson", offset="log(t)")
    posterior = lp.loss_matching(model, effects={"unit": second}).update(
        {"y": COUNTS, "t": TIMES, "unit": range(7)}
    )

    def log_density(shape, rate):
        rows = sum(
            stats.nbinom.logpmf(y, shape, rate / (rate + t))
            for y, t in zip(COUNTS, TIMES, strict=True)
        )
        return second.log_kernel(shape=shape, rate=rate) + rows

    assert posterior.names == ("unit_shape", "unit_rate")
    assert posterior.log_kernel(unit_shape=1.5, unit_rate=0.7) == pytest.approx(
        log_density(1.5, 0.7)
    )
    masses, whole = tabulated(log_density, *LOGS)
    assert_matches(posterior, masses, LOGS, 0.01)
    assert posterior.log_evidence == pytest.approx(
        whole - second.internals.solution.log_normaliser, abs=0.01
    )
    shape, rate = np.ix_(*LOGS)
    assert posterior.effects().loc[1, "mean"] == pytest.approx(
        (masses * shape / (rate + 1.5)).sum(), rel=0.03
    )
    below = (masses * special.gammainc(shape, rate)).sum()
    assert posterior.new_group("unit").cdf(1) == pytest.approx(below, abs=0.002)


@pytest.mark.parametrize("formula", ["y ~ (1 | unit)", "y ~ x + (1 | unit)"])
def test_beta_effects_on_a_chance(formula):
    second = lp.loss_matching("beta", stats.beta(2, 4), c=3)
    model = lp.Regression(formula, "binomial", trials=30)
    rows = {"y": COUNTS, "x": TIMES, "unit": range(7)}
    posterior = lp.loss_matching(model, information=None, effects={"unit": second}).update(rows)

    def log_density(a, b):
        return second.log_kernel(a=a, b=b) + sum(
            stats.betabinom.logpmf(y, 30, a, b) for y in COUNTS
        )

    slope = {"x": 0.0} if "x" in formula else {}  # The slope takes it from a closed form to nodes.
    assert posterior.log_kernel(unit_a=0.6, unit_b=2, **slope) == pytest.approx(
        log_density(0.6, 2), abs=1e-6
    )
    if not slope:
        assert_matches(posterior, tabulated(log_density, *LOGS)[0], LOGS, 0.012)


@pytest.mark.parametrize("tau", [0.2, 3.0, 400.0])
def test_quadrature_holds_for_censored_groups_and_student_effects(tau):
    lives, is_open = Y / 10, (SITE == "B") | (Y > 12)
    family = lp.family("student_t", df=3)
    second = lp.prior(family, loc=stats.norm(0, 5), scale=stats.expon(scale=5))
    prior = lp.loss_matching(lp.Regression("y ~ (1 | site)", "weibull"), effects={"site": second})
    values = {"Intercept": 0.3, "shape": 2.0, "site_scale": tau}
    posterior = prior.update({"y": lives, "site": SITE}, censored=is_open)

    def group(name):
        y, kept = lives[name == SITE], ~is_open[name == SITE]

        steps = np.linspace(-2.2, 14, 401)
        member = stats.weibull_min(2, scale=np.exp(np.minimum(np.sinh(steps), 200))[:, None])
        rows = np.exp(np.where(kept, member.logpdf(y), member.logsf(y)).sum(1))
        density = stats.t.pdf(np.sinh(steps), 3, 0.3, tau) * np.cosh(steps)
        return np.log(integrate.trapezoid(rows * density, steps))

    found = posterior.log_kernel(values) - prior.log_kernel(values)
    assert found == pytest.approx(sum(map(group, "ABCDEF")), abs=1e-5)


@pytest.mark.parametrize(
    "formula", ["(1 + x | a)", "(1 + x + w | a)", "(1 + x || a)", "(1 | a/b)", "(x | a) + (1 | b)"]
)
def test_slopes_and_several_groupings_against_a_dense_covariance(formula):
    rng = np.random.default_rng(1)
    x, w, y = rng.normal(size=(3, 40))
    rows = {"y": y, "x": x, "w": w, "a": rng.integers(0, 7, 40), "b": rng.integers(0, 3, 40)}
    rows["a"][0] = 7  # A group too small to have a slope of its own.
    posterior = lp.loss_matching(lp.Regression(f"y ~ x + {formula}", "normal")).update(rows)
    values = dict(zip(posterior.names, rng.uniform(0.2, 0.5, 20), strict=False))
    same = {name: rows[name] == rows[name][:, None] for name in "ab"}
    same["a:b"] = same["a"] & same["b"]
    z, covariance = {"Intercept": np.ones(40), "x": x, "w": w}, values["sd"] ** 2 * np.eye(40)
    for name, mask in same.items():
        sds = {
            k: values.get(f"{name}_sd" if k == "Intercept" else f"{name}_{k}_sd", 0) * v
            for k, v in z.items()
        }
        for j in z:
            for k in z:
                r = values.get(
                    f"{name}_corr[{j},{k}]", values.get(f"{name}_corr[{k},{j}]", 1.0 * (j == k))
                )
                covariance += mask * r * np.outer(sds[j], sds[k])
    wanted = stats.multivariate_normal(values["Intercept"] + values["x"] * x, covariance).logpdf(y)
    assert posterior.log_kernel(values) - lp.Prior.holding(
        posterior.internals.before_data
    ).log_kernel(values) == pytest.approx(wanted)


def test_correlations_are_uniform():
    rng = np.random.default_rng(2)
    rows = dict(zip("yxw", rng.normal(size=(3, 30)), strict=True)) | {"g": np.arange(30) % 5}
    spreads = {name: stats.lognorm(0.3) for name in ("sd", "g_sd", "g_x_sd", "g_w_sd")}
    prior = lp.prior(
        lp.Regression("y ~ (1 + x + w | g)", "normal"), Intercept=stats.norm(), **spreads
    )
    before = lp.Prior.holding(prior.update(rows).internals.before_data)
    for name in before.names[-3:]:  # Each is Beta(3/2, 3/2) on (-1, 1).
        assert before.marginal(name).cdf([-0.6, 0.3]) == pytest.approx(
            stats.beta(1.5, 1.5, -1, 2).cdf([-0.6, 0.3]), abs=0.01
        )


@pytest.mark.parametrize("family", ["normal", "poisson"])
def test_the_quick_method_for_many_groups_agrees_with_sampling(family):
    rng = np.random.default_rng(3)
    eta = rng.normal(0.5, 0.7, 100).repeat(6)
    rows = {
        "y": rng.normal(eta) if family == "normal" else rng.poisson(np.exp(eta)),
        "g": np.arange(600) // 6,
    }
    prior = lp.loss_matching(lp.Regression("y ~ (1 | g)", family))
    quick, slow = prior.update(rows), prior.update(rows, method="importance")
    assert "polynomial" in quick.diagnostics["method"]
    table = slow.summary()
    assert ((quick.summary() - table).div(table["sd"], axis=0).abs() < 0.04).all(axis=None)
    assert quick.internals.solution.log_normaliser == pytest.approx(
        slow.internals.solution.log_normaliser, abs=0.01
    )


def test_a_score_prior_on_the_spread():
    y, se = np.array([12.0, -3, 7, 1, 20]), np.array([4.0, 6, 5, 3, 8])
    stated = lp.score_prior((0, np.inf), scale=5)
    model = lp.Regression("y ~ (1 | site)", "normal", se="se")
    posterior = lp.prior(model, site_sd=stated).update({"y": y, "se": se, "site": range(5)})
    tau = np.arange(0.002, 200, 0.004)
    precision = 1 / (tau[:, None] ** 2 + se**2)
    centre = precision @ y / precision.sum(1)
    misfit = (precision * (y - centre[:, None]) ** 2 - np.log(precision)).sum(1)
    mass = stated.pdf(tau) * np.exp(-misfit / 2) / precision.sum(1) ** 0.5
    mass /= mass.sum()
    found = np.interp(posterior.marginal("site_sd").ppf(LEVELS), tau, mass.cumsum())
    assert found == pytest.approx(LEVELS, abs=0.003)
    assert posterior.mean()["Intercept"] == pytest.approx(mass @ centre, abs=0.03)
