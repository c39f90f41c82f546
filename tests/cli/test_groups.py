import csv
import io

import pytest
from scipy import stats

LIVES = "part,hours,failed\n007,10,1\n007,30,1\n7,5,1\nNA,8,1\n007,20,0\nNA,4,1\nidle,9,0\n"
FIT = "fit d.csv --family exponential --event failed --by part"


def test_each_label_is_a_group_with_its_own_posterior(cli, write):
    write(LIVES)
    found = cli.json(f"{FIT} --level 0.9 --quantile 0.1 --survival-at 10")
    assert list(found["groups"]) == ["007", "7", "NA", "idle"]
    first, idle = found["groups"]["007"], found["groups"]["idle"]
    exact = stats.gamma(2, scale=1 / 60)
    assert first["n"] == 3
    assert first["parameters"]["rate"]["q95"] == pytest.approx(exact.ppf(0.95), rel=1e-5)
    assert first["parameters"]["survival at 10"]["mean"] == pytest.approx((6 / 7) ** 2, rel=1e-5)
    b10 = first["parameters"]["10% quantile"]["q50"]
    assert b10 == pytest.approx(0.1053605 / exact.median(), rel=1e-5)
    assert idle["parameters"]["rate"]["q50"] is None
    assert "Every row is censored" in idle["notes"]["rate"]
    assert found["warnings"][0].startswith("1 of 4 groups has no posterior")


def test_text_names_the_failed_groups_and_the_files_own_lines(cli, write):
    write(LIVES + "bad,-1,1\n,3,1\n")
    status, out, err = cli(FIT)
    assert status == 0 and "line 10" in err
    rows = [line.split() for line in out.splitlines()]
    assert ["007", "rate", "3", "0.02797", "0.004037", "0.09286"] in [row[:6] for row in rows]
    assert "bad: The exponential family" in out and "line 9 of column 'hours'" in " ".join(
        out.split()
    )


def test_csv_keeps_labels_as_text(cli, write):
    labels = ["=1+1", "+A1", "-A1", "@SUM(A1)", "-40", "a;=b", 'x,"y"']
    text = io.StringIO()
    csv.writer(text).writerows([["=part", "hours"], *([label, 2] for label in labels)])
    write(text.getvalue())
    out = cli.text("fit d.csv --family exponential --by =part --csv")
    header, *rows = csv.reader(io.StringIO(out))
    assert header == [
        "'=part",
        "parameter",
        "q50",
        "q2.5",
        "q97.5",
        "mean",
        "sd",
        "mode",
        "n",
        "note",
    ]
    assert [row[0] for row in rows] == [*(f"'{each}" for each in labels[:4]), *labels[4:]]
    assert '"a;=b"' in out
    assert [float(row[5]) for row in rows] == pytest.approx([0.5] * 7, rel=1e-5)


def test_a_regression_for_each_group(cli, write):
    write("site,x,y\n" + "".join(f"s{g},{x},{g * x + x % 2}\n" for g in (1, 2) for x in range(5)))
    found = cli.json('fit d.csv --family normal --formula "y ~ ." --by site')["groups"]
    assert [found[g]["parameters"]["x"]["q50"] for g in found] == pytest.approx([1, 2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--by prat --column hours", "Did you mean 'part'"),
        ("--by hours --column hours", "no other role"),
        ("--by failed --event failed --column hours", "no other role"),
        ("--column hours --csv", "--csv needs --by"),
        ("--column hours --by part --csv --json", "not both"),
    ],
)
def test_refusals(cli, write, options, message):
    write(LIVES)
    assert message in cli.refusal(f"fit d.csv --family exponential {options}")
