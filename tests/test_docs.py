"""Every Python example in the README and the manual runs, and every local link leads somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from shared_files import SHARED

import lossprior as lp
from lossprior.cli.main import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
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
    if '"data/' in page.read_text(encoding="utf-8"):
        if not SHARED.exists():
            pytest.skip("the outside data sets are absent")
        shutil.copytree(SHARED / "data", "data", copy_function=shutil.copyfile)
    for block in blocks(page, "python"):
        try:
            exec(compile(block, page.name, "exec"), namespace)
        except ModuleNotFoundError as error:
            pytest.skip(f"{error.name} is an extra")
    if page.name == "examples.md":
        assert capsys.readouterr().out == "".join(blocks(page, "text"))


@pytest.mark.usefixtures("scratch")
@every_page
def test_commands_on_the_shipped_examples_run(page):
    for block in blocks(page, "sh"):
        for line in block.replace("\\\n", " ").splitlines():
            command = re.search(r"lossprior (\w+ examples/[^|>#]*)", line)
            if command:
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


@every_page
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
