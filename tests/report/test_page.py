"""The report says what the library says, stands alone, and keeps users' text as text."""

import html
import json
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from prior_cases import CASES, COUNTS, HOURS, RUNNING, trial
from scipy import stats

import lossprior as lp
from lossprior.report.digits import figure
from lossprior.report.recipe import recipe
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


@pytest.fixture
def report(tmp_path):
    def page(prior):
        prior.report(tmp_path / "page.html")
        return Page((tmp_path / "page.html").read_text("utf-8"))

    return page


def test_each_section_has_the_right_numbers(report):
    posterior = lp.loss_matching("poisson", 1, c=5).update(COUNTS)
    text = report(posterior).text

    def median(c, total=18, n=7):
        return figure(stats.gamma(c + total + 0.5, scale=1 / (c + n)).median())

    assert "mean=1, worth c = 5" in text["belief"]
    assert median(5, 0, 0) in text["prior"]
    assert median(5) in text["posterior"]
    assert all(median(c) in text["sensitivity"] for c in (0, 2.5, 50))
    assert f"{lp.conflict(posterior):.2g}" in text["conflict"]
    ranks = lp.compare(["poisson", "geometric"], COUNTS)
    assert f"{ranks['difference'].max():.3g}" in text["families"]
    assert posterior.diagnostics["method"] in text["method"]


def test_a_conflict_is_called_one(report):
    text = report(lp.loss_matching("poisson", 0.3, c=40).update(COUNTS)).text
    assert "Strong conflict" in text["conflict"]


@pytest.mark.parametrize(
    "name", ["finite", "categorical", "robust", "logistic", "hierarchy", "regression-no-rows"]
)
def test_each_kind_gets_a_page_that_stands_alone(name, report):
    prior = CASES[name].build()
    page = report(prior)
    assert {"belief", "prior", "implications", "sensitivity", "reproduce"} <= set(page.text)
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
    assert "no spread" in text["posterior"]
    assert "median" not in text["posterior"]


@pytest.mark.parametrize("name", ["censored", "own-family", "kullback-risk", "robust", "function"])
def test_the_python_on_the_page_states_the_same_prior(name):
    posterior = CASES[name].build()
    data = trial() if name == "function" else HOURS if "rate" not in posterior.names else COUNTS
    names = {"data": data, "censored": RUNNING, "where": {"dose": [0, 2, 4]}}
    names["belief"] = None if name != "function" else lambda d: stats.norm(1 + d["dose"] / 2, 1.5)
    *setup, last = recipe(Subject.of(posterior), "page.html").splitlines()
    exec("\n".join(setup), names)
    again = eval(last.removesuffix(".report('page.html')"), names)
    assert again.mode() == pytest.approx(posterior.mode())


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
        "assert not {'matplotlib', 'jinja2'} & set(sys.modules);"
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
        .filter((e) => getComputedStyle(e).display !== "none").map((e) => e.id),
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
        assert stop["curves"] == [f"stop-{place}-0", f"stop-{place}-1"]
    assert len(seen["heights"]) == 4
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
