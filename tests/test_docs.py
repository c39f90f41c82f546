"""Every Python example in the README and the manual runs, and every local link leads somewhere."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import lossprior as lp
from lossprior.cli.main import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
JOBS = ("life-test", "accelerated-test", "trial", "flood", "mixed-model")
NUMBER = re.compile(r"-?\d+\.?\d*")
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")


@pytest.mark.filterwarnings("ignore::lossprior.LosspriorWarning")
@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page, capsys):
    namespace = {"__name__": "example"}
    for block in blocks(page, "python"):
        try:
            exec(compile(block, page.name, "exec"), namespace)
        except ModuleNotFoundError as error:
            pytest.skip(f"{error.name} is an extra")
    if page.stem in JOBS:
        printed, shown = capsys.readouterr().out, "".join(blocks(page, "text"))
        for found, text in zip(NUMBER.findall(printed), NUMBER.findall(shown), strict=True):
            # Many are sampled, and so move a little with the libraries' versions.
            last_digit = 10.0 ** -len(text.partition(".")[2])
            assert float(found) == pytest.approx(float(text), rel=0.05, abs=1.01 * last_digit)


@pytest.mark.usefixtures("scratch")
@every_page
def test_commands_on_the_shipped_examples_run(page):
    for block in blocks(page, "sh"):
        for line in block.replace("\\\n", " ").splitlines():
            command = re.search(r"lossprior (\w+ examples/[^|>#]*)", line)
            if page.stem in JOBS:  # A job's commands read what earlier ones wrote.
                assert main(shlex.split(line)[1:]) == 0
            elif command:
                assert main(shlex.split(command[1])) == 0


@pytest.mark.usefixtures("scratch")
def test_the_new_prior_in_the_architecture_needs_only_a_public_name(monkeypatch):
    namespace = {"__name__": __name__}
    exec(blocks(ROOT / "docs" / "architecture.md", "python")[0], namespace)
    monkeypatch.setattr(lp, "ridge", namespace["ridge"], raising=False)
    monkeypatch.setattr(lp, "__all__", [*lp.__all__, "ridge"])
    command = "prior --family poisson --objective ridge(width=2) --save a.json --export stan"
    assert main(command.split()) == 0
    assert lp.load("a.json").mean()["rate"] == pytest.approx(1.5957691)  # A half-normal's.


@pytest.mark.usefixtures("scratch")
def test_the_scripts_make_what_is_shipped():
    runpy.run_path(ROOT / "docs" / "pictures" / "score_priors.py")
    assert Path("score-invariance.png").exists()
    runpy.run_path("examples/generate.py", run_name="__main__")
    for table in Path("examples").glob("*.csv"):
        assert table.read_text() == (ROOT / table).read_text()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = r'(?:\]\(|src=")(?!https?:)([^)#"]*)#?([^)"]*)'
    for file, anchor in re.findall(links, page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", e.lower()).replace(" ", "-") for e in headings]
