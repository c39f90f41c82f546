"""The report says what the library says, stands alone, and keeps users' text as text."""

import html
import json
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from prior_cases import CASES, COUNTS, HOURS, RUNNING, trial
from scipy import stats

import lossprior as lp
from lossprior.report.digits import figure
from lossprior.report.recipe import Program
from lossprior.report.shown import shown_before, shown_notes
from lossprior.report.subject import Subject

MARKUP = "<b id=mine>&amp;</b>"


class Page(HTMLParser):
    """The text of each section, and every tag with its attributes."""

    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.text, self._section = source, [], {}, None
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._section = dict(attributes)["id"] if tag == "section" else self._section

    def handle_data(self, data):
        self.text[self._section] = f"{self.text.get(self._section, '')} {data.strip()}"

    @property
    def program(self):
        return html.unescape(re.search("<code>(.*)</code>", self.source, re.S)[1])


@pytest.fixture
def report(tmp_path):
    def page(prior, *arguments, **keywords):
        prior.report(tmp_path / "page.html", *arguments, **keywords)
        return Page((tmp_path / "page.html").read_text("utf-8"))

    return page


def test_each_section_has_the_right_numbers(report):
    posterior = lp.loss_matching("poisson", 1, c=5).update(COUNTS)
    text = report(posterior).text

    def median(c, total=18, n=7):
        return figure(stats.gamma(c + total + 0.5, scale=1 / (c + n)).median())

    assert "mean=1, worth c = 5" in text["belief"]
    assert median(5, 0, 0) in text["belief"]
    assert median(5) in text["posterior"]
    assert all(median(c) in text["sensitivity"] for c in (0, 2.5, 50))
    assert f"{lp.conflict(posterior):.2g}" in text["conflict"]
    assert all(f"{p:.2g}" in text["goodness"] for p in posterior.check()["tail_probability"])
    ranks = lp.compare(["poisson", "geometric"], COUNTS)
    assert f"{ranks['difference'].max():.3g}" in text["families"]
    assert posterior.diagnostics["method"] in text["method"]


def test_it_opens_with_the_asked_quantity_and_the_slider_follows_it(report):
    posterior = lp.loss_matching("exponential", 50, c=4).update(HOURS)
    page = report(posterior, "Seals", "hours", {"B10": lambda f: f.ppf(0.1)})

    def b10(c):
        life = stats.invgamma(c + 10, scale=-(50 * c + sum(HOURS)) * np.log(0.9))
        return [figure(each) for each in life.ppf([0.5, 0.025, 0.975])]

    row = "B10 (hours) {} {} to {} 22% {} ({} to {})".format(*b10(4), *b10(0))  # 200 of 905 hours.
    assert row in page.text["answer"]
    assert all("{} {} to {}".format(*b10(c)) in page.text["sensitivity"] for c in (0, 2, 40))
    order = [given["id"] for tag, given in page.tags if tag == "section"]
    assert [*order[:3], *order[-2:]] == ["answer", "posterior", "belief", "formula", "reproduce"]
    assert "<h1>Seals</h1>" in page.source


def test_a_quantity_has_its_own_share_of_the_prior(report):
    """With a known sd it is 1 - V / V0 exactly, and a belief about one arm leaves the other's 0."""
    model = lp.Regression("y ~ arm", lp.family("normal", sd=2))
    rows = {"y": HOURS, "arm": [0] * 4 + [1] * 6}
    posterior = lp.loss_matching(model, 50, 12, where={"arm": [0]}).update(rows)
    asked = {f"arm {k}": posterior.derive(lambda f: f.mean(), {"arm": [k]}) for k in (0, 1)}
    text = report(posterior, derived=asked).text["answer"]
    assert re.search(r"arm 0 \S+ \S+ to \S+ 75% 35\.3\d ", text)
    assert re.search(r"arm 1 \S+ \S+ to \S+ under 0\.1% ", text)

    posterior = lp.prior("normal", mean=stats.norm(60, 1e-3)).update(HOURS)
    text = report(posterior, derived={"centre": lambda f: f.mean(), "spread": lambda f: f.std()})
    assert re.search(rf"centre \S+ \S+ to \S+ 100% {figure(np.mean(HOURS))} ", text.text["answer"])


def test_a_borrowing_analysis_shows_the_next_study_s_prior(report):
    earlier = CASES["exponential-spread"].build()
    text, group = report(earlier).text, earlier.new_group()
    assert figure(group.median()) in text["answer"]
    assert f"worth {group.c:.3g} patients" in text["new-group"]
    assert f"{group.as_mixture()['a'].iloc[0]:g}" in text["new-group"]
    text = report(CASES["vague"].build().update(lp.summarised(6, total=1))).text["belief"]
    assert "1 0.8 11 32 2 0.2 1 1" in text


def test_a_summary_has_no_rows_to_draw_or_test(report):
    page = report(lp.jeffreys("normal").update(lp.summarised(12, mean=5, sd=2)))
    assert "are a summary" in page.text["posterior"]
    assert "families" not in page.text
    assert "lp.summarised(12, mean=5, sd=2)" in page.text["reproduce"]


def test_a_conflict_is_called_one(report):
    text = report(lp.loss_matching("poisson", 0.3, c=40).update(COUNTS)).text
    assert "Strong conflict" in text["conflict"]
    assert "Strong conflict" in text["answer"]


@pytest.mark.parametrize(
    "name", ["finite", "categorical", "robust", "logistic", "hierarchy", "regression-no-rows"]
)
def test_each_kind_gets_a_page_that_stands_alone(name, report):
    prior = CASES[name].build()
    page = report(prior)
    assert {"answer", "formula", "reproduce"} <= set(page.text)
    if prior.n:
        assert figure(prior.quantile(0.5)[prior.names[0]]) in page.text["posterior"]
    links = [v for _, given in page.tags for k, v in given.items() if k.endswith(("href", "src"))]
    assert all(link.startswith("#") for link in links)
    ids = [given["id"] for _, given in page.tags if "id" in given]
    assert len(ids) == len(set(ids))


def test_a_barely_proper_prior_with_quantiles_at_zero_gives_no_warning():
    prior = lp.loss_matching("gamma", {0.05: 20, 0.5: 70, 0.95: 160}, c=1.05)
    assert Subject.of(prior).before.outline("rate").median() >= 0


def test_an_improper_posterior_is_explained(report):
    text = report(lp.jeffreys("normal").update([7, 7, 7])).text
    assert "no spread" in text["answer"]
    assert "median" not in text["answer"]


@pytest.mark.parametrize(
    "name",
    [
        *("intervals", "truncated-counts", "own-family", "kullback-risk", "robust", "function"),
        *("finite", "categorical", "composite", "r-spelling", "survival", "second-level"),
        *("new-group", "earlier-rows", "vague", "sandwich", "ordinal", "piecewise"),
    ],
)
def test_the_program_states_the_same_prior(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    posterior, program, names = CASES[name].build(), Program(), {}
    own = program.prior(posterior.internals.construction, posterior.internals.settings)
    exec(program.ending(own, "", {}).rpartition("\n")[0], names)
    point = {k: v[0] for k, v in posterior.sample(1, rng=0).items()}
    assert names[own].log_kernel(point) == pytest.approx(posterior.log_kernel(point))
    assert not program.lacking


def life_test():
    hours = 50
    asked = {"B10": lambda f: f.ppf(0.1), "odds": lambda f: np.log(f.sf(hours) / (1 - f.sf(hours)))}
    rows = {"hours": HOURS, "running": RUNNING}
    prior = lp.loss_matching("exponential", 80, c=2)
    return prior.update(rows, censored="running"), {"derived": asked, "unit": "h", "level": 0.9}


def at_a_dose():
    posterior = lp.jeffreys(lp.Regression("y ~ dose + arm", "normal")).update(trial())
    mean = posterior.derive(lambda f: f.mean(), {"dose": [5], "arm": ["drug"]})
    return posterior, {"derived": {"mean": mean}, "title": "A 'trial'"}


def a_design():
    arms = [lp.jeffreys("bernoulli"), lp.loss_matching("bernoulli", 0.25, c=20).robust(0.2)]
    rule = lp.criterion(lambda a, b: a.mean() - b.mean(), above=0)
    return lp.design(arms, [12, 4], rule), {"truth": ([0.25, 0.6], 0.25), "notes": ["Draft 2."]}


@pytest.mark.parametrize("case", [life_test, at_a_dose, a_design])
def test_the_program_on_the_page_writes_the_same_page(case, report, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subject, keywords = case()
    page = report(subject, **keywords)
    (tmp_path / "page.html").unlink()
    exec(page.program, {})
    assert Page((tmp_path / "page.html").read_text("utf-8")).text == page.text


def test_what_cannot_be_written_out_is_named(report):
    posterior = lp.jeffreys("exponential").update(HOURS)
    text = report(posterior, derived={"life": lambda f: np.asarray(f.mean())}).text["reproduce"]
    assert "own_1 stands for your own function for life" in text


def test_a_design_s_page_has_its_rule_chances_and_boundary(report):
    """Under Jeffreys's prior, 13 of 40 are the fewest that put 95% above 0.2."""
    assert stats.beta([12.5, 13.5], [28.5, 27.5]).sf(0.2).searchsorted(0.95) == 1
    plan = lp.design(lp.jeffreys("bernoulli"), 40, lp.criterion("p", above=0.2))
    text = report(plan, truth=[0.2, 0.4]).text
    assert "over 0.95 that p is above 0.2" in text["answer"]
    assert all(f"{p} {stats.binom(40, p).sf(12):.1%}" in text["answer"] for p in (0.2, 0.4))
    assert "13 or more" in text["boundary"]
    assert "0.2 " in report(plan).text["answer"]  # The null is among the usual truths.


def test_sensitivity_follows_a_derived_quantity():
    prior, asked = lp.loss_matching("exponential", 500, c=4), {"life": lambda f: f.mean()}
    table = lp.sensitivity(prior, HOURS, [0, 4], derived=asked, conclusion="life > 100")

    def life(c):
        return stats.invgamma(c + 10, scale=500 * c + sum(HOURS))

    medians = table.loc[table["parameter"] == "life", "q50"]
    assert list(medians) == pytest.approx([life(0).median(), life(4).median()])
    assert life(table.attrs["tipping"][0]).ppf(0.025) == pytest.approx(100, rel=1e-3)


def marked_up():
    rows = trial().assign(site=lambda d: d["site"].replace("A", MARKUP))
    rows = rows.rename(columns={"dose": "</svg><b id=mine>"})
    model = lp.Regression("y ~ `</svg><b id=mine>` + site", "normal")
    return lp.loss_matching(model, stats.norm(2, 2), c=8).update(rows)


def test_labels_stay_text(report):
    labels = lp.loss_matching("categorical", {MARKUP: 0.5, "}$x": 0.5}, c=4).update([MARKUP])
    own = lp.Family(MARKUP, "log(r) - r*x", {"r": (0, float("inf"))}, (0, float("inf")))
    for prior in (labels, marked_up(), lp.jeffreys(own)):
        page = report(prior)
        assert not [tag for tag, given in page.tags if tag == "b" or given.get("id") == "mine"]
        assert "<b id=mine>" in " ".join(page.text.values())


def test_the_command_line_is_shown_and_a_plain_fit_loads_no_plotting(tmp_path):
    (tmp_path / "d.csv").write_text("faults\n1\n3\n2\n")
    script = (
        "import sys; from lossprior.cli.main import main; main(sys.argv[1:-2]);"
        "assert not {'matplotlib', 'markupsafe'} & set(sys.modules);"
        "sys.exit(main())"
    )
    typed = ["fit", "d.csv", "--family", "poisson", "--report", "my page.html"]
    subprocess.run([sys.executable, "-c", script, *typed], cwd=tmp_path, check=True)
    text = Page((tmp_path / "my page.html").read_text("utf-8")).text
    assert "lossprior fit d.csv --family poisson --report 'my page.html'" in text["reproduce"]


_HARNESS = """<!DOCTYPE html><meta charset="utf-8"><output></output>
<script>
function look(page) {
  const visible = (query) => [...page.querySelectorAll(query)].filter((e) => e.checkVisibility());
  const slider = page.getElementById("c"), stops = [];
  for (const value of [slider.value, slider.min, slider.max]) {
    slider.value = value;
    slider.dispatchEvent(new Event("input"));
    stops.push({
      text: visible("div[data-stop]").map((e) => e.innerText),
      curves: [...page.querySelectorAll("g[data-stop]")]
        .filter((e) => getComputedStyle(e).display !== "none").map((e) => e.dataset.stop),
    });
  }
  document.querySelector("output").textContent = JSON.stringify({
    stops,
    heights: visible("svg").map((e) => e.getBoundingClientRect().height),
    formulas: visible("math").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    strays: page.querySelectorAll("#mine").length,
    fetched: page.defaultView.performance.getEntriesByType("resource").length,
  });
}
</script>
<iframe width="900" height="900" srcdoc="PAGE" onload="look(this.contentDocument)"></iframe>"""


def in_chromium(page, folder):
    if not (browser := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    harness = folder / "harness.html"
    harness.write_text(_HARNESS.replace("PAGE", html.escape(page.source)), "utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={folder / 'profile'}", "--dump-dom", harness.as_uri()]
    run = subprocess.run([browser, *flags], capture_output=True, check=True, timeout=90, text=True)
    return json.loads(html.unescape(re.search("<output>(.*?)</output>", run.stdout, re.S)[1]))


@pytest.mark.peers
def test_the_slider_works_in_chromium(report, tmp_path):
    seen = in_chromium(report(CASES["censored"].build()), tmp_path)
    for stop, c, place in zip(seen["stops"], (5, 0, 50), (3, 0, 6), strict=True):
        fit = lp.loss_matching("weibull", {0.05: 20, 0.5: 70, 0.95: 160}, c=c)
        (text,) = stop["text"]
        assert f"c = {c}" in text
        assert figure(fit.update(HOURS, censored=RUNNING).marginal("shape").median()) in text
        assert stop["curves"] == [str(place)] * 2
    assert len(seen["heights"]) == 3
    assert min(seen["heights"]) > 200
    assert seen["formulas"]
    assert (seen["overflow"], seen["fetched"]) == (0, 0)


@pytest.mark.peers
def test_labels_stay_text_in_chromium(report, tmp_path):
    seen = in_chromium(report(marked_up()), tmp_path)
    assert (seen["strays"], seen["overflow"]) == (0, 0)
    assert "</svg><b id=mine>" in seen["stops"][0]["text"][0]


def test_derived_quantities_are_listed_as_text(tmp_path):
    posterior = lp.loss_matching("exponential").update([1, 2, 3])
    posterior.report(tmp_path / "r.html", derived={"<b>life</b>": lambda f: f.mean()})
    median = stats.invgamma(3, scale=6).median()
    assert f"&lt;b&gt;life&lt;/b&gt;</th><td>{median:.3f}<" in (tmp_path / "r.html").read_text()


def test_a_quantile_of_counts_follows_the_slider(report):
    posterior = lp.loss_matching("poisson", 1, c=5).update(COUNTS)
    text = report(posterior, derived={"busy day": lambda f: f.ppf(0.9)}).text["answer"]
    low, middle, high = stats.poisson(stats.gamma(18.5, scale=1 / 7).ppf([0.025, 0.5, 0.975])).ppf(
        0.9
    )
    assert f"{middle:.0f} ({low:.0f} to {high:.0f})" in text


def test_three_parameters_have_their_prior_drawn_and_say_so():
    posterior = lp.loss_matching("gev", {0.1: 25, 0.5: 60, 0.9: 130}, c=8).update(HOURS).internals
    assert "ess" in shown_before(posterior).solution.diagnostics
    assert "draws" in shown_notes(posterior)[0]
