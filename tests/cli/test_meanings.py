"""What a file's cells and a command's formula mean, where a guess could be silently wrong."""

import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pytest import approx
from scipy import special, stats


def medians(found):
    return [each["q50"] for each in found["parameters"].values()]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('"life"\n"1" 210\n"2" 340\n"3" 125\n', ""),
        ('"life"\n"7" 21\n"9" NA\n"12" 125.5\n', "--column life"),
        ("life\n1 210\n2 340\n3 125\n", ""),
        ("1 210\n1 340\n2 125\n", ""),
        ('"life" "x"\n"1" 210 100\n"2" 340 200\n"3" 125 400\n', ""),
        ('"life" "x"\n"1" 210 1\n"2" 340 2\n"3" 125 4\n', "--formula 'life ~ x'"),
        ('"life"\t"x"\n"a"\t210\t1\n"b"\t340\t2\n', "--column life"),
    ],
)
def test_row_names_are_never_read_as_thousands(text, options, cli, write):
    write(text)
    assert "row.names = FALSE" in cli.refusal(f"fit d.csv --family gamma {options}")


def test_a_short_row_between_spaces_is_refused(cli, write):
    write("x y z\n1 2 3\n4   6\n7 8 9\n")
    assert "Line 3 has 2 cells" in cli.refusal("fit d.csv --family gamma --column y")


@pytest.mark.parametrize("term", ["C(plot)", "factor(plot)", "C( `plot` , Sum)"])
def test_labels_that_are_one_number_stay_apart(term, cli, write):
    write("plot,y\n2.1,1\n2.1,3\n2.10,8\n2.10,10\n")
    found = cli.json(f"fit d.csv --family normal --formula 'y ~ 0 + {term}'")
    assert medians(found)[:-1] == approx([2, 9])
    assert len(cli.json("fit d.csv --family categorical --column plot")["parameters"]) == 2


@pytest.mark.parametrize("term", ["g", "C(g)"])
def test_a_mark_for_a_missing_value_is_no_level(term, cli, write):
    line, text = (
        f"fit d.csv --family normal --formula 'y ~ {term}'",
        "g,y\na,1\na,3\n.,50\nb,7\nb,9\n",
    )
    write(text)
    found = cli.json(line)
    assert (medians(found)[:-1], found["warnings"][0][-7:]) == (approx([2, 6]), "line 4.")
    for mark in ("?", "-", "#REF!"):
        write(text.replace(".", mark))
        assert f"Line 4, column 'g', holds '{mark}'" in cli.refusal(line)
    write("g,y\n+,1\n+,3\n-,7\n-,9\n")
    assert medians(cli.json(line))[:-1] == approx([2, 6])


@pytest.mark.parametrize(
    "form",
    ["2024-03-0{}", "0{}/03/2024", "{}.3.24", "{} Mar 2024", "Mar-2{}", "2024-03-01T0{}:30", "{}%"],
)
def test_dates_are_levels_only_on_request(form, cli, write):
    write(
        "day;y\n" + "".join(f"{form.format(j)};{y}\n" for j, y in [(1, 1), (1, 3), (2, 7), (2, 9)])
    )
    assert "C(day)" in cli.refusal("fit d.csv --family normal --formula 'y ~ .'")
    assert medians(cli.json("fit d.csv --family normal --formula 'y ~ C(day)'"))[:-1] == approx(
        [2, 6]
    )


def test_times_in_parquet(cli, tmp_path):
    far, waits = pa.array([2**61] * 3, pa.timestamp("us")), [datetime.timedelta(1)] * 3
    pq.write_table(pa.table({"t": [1, 2, 5], "far": far, "wait": waits}), tmp_path / "d.pq")
    assert cli.json("fit d.pq --family exponential")["parameters"]["rate"]["mean"] == approx(3 / 8)
    assert "Row 1, column 'wait', holds '1 days" in cli.refusal(
        "fit d.pq --family gamma --column wait"
    )
    assert "durations" in cli.refusal("fit d.pq --family gamma --formula 't ~ wait'")


LIVES = "Hours,State,code\n2,Failed,2\n3,Still running,1\n5,Failed,2\n7,,\n10,Failed,2\n"


@pytest.mark.parametrize(
    "options",
    [
        "--event state=Failed",
        "--event \"State == 'Failed'\"",
        "--censored 'state == Still running'",
        "--event 'code == 2'",
        "--censored 'code!=2'",
    ],
)
def test_events_by_label_or_comparison(options, cli, write):
    write("A title\n\n" + LIVES)
    found = cli.json(f"fit d.csv --family exponential --column hours {options}")
    assert (found["parameters"]["rate"]["mean"], found["n"]) == approx((3 / 20, 4))


def test_a_column_of_f_alone_is_not_taken_for_false(cli, write):
    write("t,s\n2,F\n6,F\n")
    assert "false or failed" in cli.refusal("fit d.csv --family exponential --event s")
    found = cli.json("fit d.csv --family exponential --event s=F")
    assert found["parameters"]["rate"]["mean"] == approx(1 / 4)


@pytest.mark.parametrize("event", ['state == "Failed"', "code == 2"])
def test_surv_on_the_command_line(event, cli, write):
    write(LIVES)
    found = cli.json(
        f"fit d.csv --family exponential --formula 'Surv(hours, {event}) ~ 1' --save s"
    )
    assert found["parameters"]["Intercept"]["mode"] == approx(1.89712, abs=1e-5)  # log(20 / 3)
    assert cli.json("fit d.csv --prior s")["n"] == 8
    refusal = cli.refusal("fit d.csv --family weibull --formula 'Surv(hours, code) ~ 1'")
    assert "Surv(time, code == 2)" in refusal
    assert '--event "code == 2"' in cli.refusal(
        "fit d.csv --family gamma --column hours --event code"
    )


@pytest.mark.parametrize(
    "options",
    [
        "'cbind(dead, alive) ~ 1'",
        "'dead | trials(n) ~ 1'",
        "'p ~ 1' --weights n",
        "'dead/n ~ 1' --weights n",
    ],
)
def test_counts_of_successes_in_each_spelling(options, cli, write):
    write("dead,alive,n,p\n1,3,4,0.25\n6,4,10,0.6\n")
    (median,) = medians(cli.json(f"fit d.csv --family binomial --formula {options}"))
    assert special.expit(median) == approx(stats.beta(7.5, 7.5).median(), abs=1e-5)


def test_flags_in_words_add_up_and_may_leave_a_cell_empty(cli, write):
    write("a,b,y\nyes,no,2\nyes,no,4\nno,no,0\nno,no,2\nyes,yes,4\nyes,yes,6\n")
    line = "fit d.csv --family normal --formula"
    assert medians(cli.json(f"{line} 'y ~ I(a + b)'"))[:-1] == approx([1, 2])
    assert medians(cli.json(f"{line} 'y ~ a * b'"))[:-1] == approx([1, 2, 2])
    assert "a = False, b = True" in cli.refusal(f"{line} 'y ~ a * b' --at a=no,b=yes")


def test_each_compared_formula_reads_its_own_columns(cli, write):
    write("k,n,plot,x\n1,9,1.1,1\n2,9,1.1,2\n8,9,1.10,1\n7,9,1.10,2\n")
    formulas = "--formula 'cbind(k, n - k) ~ x' --formula 'k | trials(n) ~ factor(plot)'"
    assert "plot" in cli.json(f"compare d.csv --family binomial {formulas}")["best"]


@pytest.mark.parametrize("encoding", ["latin-1", "utf_8_sig", "mac_roman", "utf_16_le", "cp850"])
def test_pythons_names_of_encodings(encoding, cli, write):
    write("durée\n1\n3\n".encode(encoding))
    found = cli.json(f"fit d.csv --family exponential --column durée --encoding {encoding}")
    assert found["parameters"]["rate"]["mean"] == approx(0.5)
    assert "--encoding 'zip'" in cli.refusal("fit d.csv --family gamma --encoding zip")
