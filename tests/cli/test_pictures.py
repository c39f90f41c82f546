"""Plots and reports, from the command line."""

import pytest

LIVES = "hours,failed\n12,1\n30,1\n45,1\n60,0\n60,0\n"
DESIGN = "design --family bernoulli --n 40 --criterion 'p > 0.2'"


def test_each_plot_goes_to_its_file_with_the_column_s_name(cli, write, tmp_path):
    fit = f"fit {write(LIVES)} --event failed --family exponential"
    cli.text(f"{fit} --plot a.svg --kind probability --plot b.png --kind survival --title Seals")
    picture = (tmp_path / "a.svg").read_text()
    assert all(words in picture for words in ("Seals", "hours (log scale)", "exponential paper"))
    assert (tmp_path / "b.png").read_bytes().startswith(b"\x89PNG")


def test_a_design_s_report_has_its_truths_and_sizes(cli, tmp_path):
    found = cli.json(f"{DESIGN} --truth 0.2 --truth 0.4 --target 0.8 --report plan.html")
    page = (tmp_path / "plan.html").read_text()
    assert all(f"{each['chance']:.1%}" in page for each in found["power"])
    assert "At 0.4: n = 27" in page


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--plot a.doc", ".png"),
        ("--kind survival", "Give --plot or --report"),
        ("--plot a.png --plot b.png --kind survival", "one --kind for each"),
        ("--plot a.png --plot a.png", "overwrite"),
        ("--plot a.png --kind effect", "no predictors"),
        ("--plot a.png --by failed", "--plot is for one posterior"),
    ],
)
def test_mistakes_are_named(cli, write, options, words):
    assert words in cli.refusal(f"fit {write(LIVES)} --column hours --family exponential {options}")
