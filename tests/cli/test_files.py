import datetime
import io
import sys
from functools import partial

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lossprior import InputError, LosspriorWarning
from lossprior.cli.files import formats, layout
from lossprior.cli.files.layout import read_table

HOURS, EVENT = [450.5, 1460.25, 17.0], [1, 0, 1]
CLEAN = "hours,event\n450.5,1\n1460.25,0\n17,1\n"
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", "   "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "semicolons with points": CLEAN.replace(",", ";"),
    "quoted decimal commas": 'hours,event\n"450,5",1\n"1.460,25",0\n17,1\n',
    "thousands": CLEAN.replace("1460.25", '"1,460.25"'),
    "spaced thousands": "hours;event\n450,5;1\n1\u202f460,25;0\n17;1",
    "byte-order mark": "\ufeff" + CLEAN,
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": ("Durées\n" + CLEAN).encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Fans, hours\nExported,2024\n\n" + CLEAN,
    "padded title": "Hours,\n,\n" + CLEAN,
    "separator line": "sep=,\n" + CLEAN,
    "comments": "# fans\n" + CLEAN + "# the end\n",
    "empty rows": "\n\n" + CLEAN.replace("\n", "\n,\n\n"),
    "header case": CLEAN.replace("hours,event", " HOURS\u00a0, Event "),
    "header again": CLEAN.replace("17,", "hours,event\n17,"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "yes and no": CLEAN.replace(",1", ",Yes").replace(",0", ", no"),
    "true and false": CLEAN.replace(",1", ",TRUE").replace(",0", ",FALSE"),
    "float flags": CLEAN.replace(",1", ",1.0"),
    "index column": ",hours,event\n0,450.5,1\n1,1460.25,0\n2,17,1\n",
    "a header of two lines": 'hours,event,"a\nx,y,z"\n450.5,1,\n1460.25,0,\n17,1,\n',
    "quotes after spaces": CLEAN.replace(",1", ', "1"'),
    "notes": 'hours,note,event\n450.5,"a, b\nc",1\n1460.25,5" fan,0\n1.7E+01,,1\n',
}


def read(path, **settings):
    table = read_table(path, ["hours", "event"], **settings)
    return table.numbers("hours").tolist(), table.flags("event").tolist()


@pytest.fixture(autouse=True, params=["by row", "by column"])
def reader(request, monkeypatch):
    """Read every file here both as a small one and as a large one."""
    chosen = partial(layout.read_table, by_column=request.param == "by column")
    monkeypatch.setitem(globals(), "read_table", chosen)


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), content := io.BytesIO())
    return content.getvalue()


ROWS = [["Fans"], [], [None, "Hours ", "event"], [None, 450.5, True], [None, "1460.25", "no"]]
BINARY = {
    "workbook": workbook(notes=[["About"]], fans=[*ROWS, [], [None, 17, 1]]),
    "parquet": parquet(hours=np.float32(HOURS), event=[True, False, True]),
}


@pytest.mark.parametrize("form", [*FORMS, *BINARY])
def test_each_form_gives_the_clean_values_from_a_file_or_a_pipe(form, write, monkeypatch):
    path = write((FORMS | BINARY)[form])
    assert read(path) == (HOURS, EVENT)
    with open(path) as file:  # noqa: PTH123
        monkeypatch.setattr(sys, "stdin", file)
        assert read("-") == (HOURS, EVENT)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("life\n1.5\n2\n3.25\n", "life"),
        ("life\n1,5\n2\n3,25\n", "life"),
        ("life\n1,5\n2,0\n3,25\n", "life"),
        ("life,\n1.5,\n2,\n3.25,\n", "life"),
        ("sep=,\nlife\n1.5\n2\n3.25\n", "life"),
        ("A long test, in hours\n\nlife in hours\n1.5\n2\n3.25\n", "life in hours"),
        ("1.5\n2\n3.25\n", "1"),
    ],
)
@pytest.mark.parametrize("is_named", [True, False])
def test_one_column(text, name, is_named, write):
    assert read_table(write(text), [name] * is_named).numbers(name).tolist() == [1.5, 2, 3.25]


def test_a_header_that_looks_like_a_comment(write):
    table = read_table(write("# of faults,site\n3,a\n4,b\n"), ["# of faults"])
    assert table.numbers("# of faults").tolist() == [3, 4]


@pytest.mark.parametrize("cell", ["12x", "1_0", "inf", "-", "#DIV/0!", "5%", "1.2.3", '"1,5"'])
def test_a_bad_cell_is_named_by_its_line_and_column(cell, write):
    with pytest.raises(InputError, match="Line 7, column 'hours', holds"):
        read(write(f"Title\n\n{CLEAN}{cell},1\n"))


def test_a_bad_cell_in_a_workbook_or_parquet_is_named_by_its_row(write):
    with pytest.raises(InputError, match="Row 6, column 'hours', holds '2024-01-02"):
        read(write(workbook(fans=[*ROWS, [None, datetime.date(2024, 1, 2), 1]])))
    with pytest.raises(InputError, match="Row 3, column 'hours', holds '#DIV/0!'"):
        read(write(workbook(fans=[["hours"], [1], ["#DIV/0!"], [2]])))
    with pytest.raises(InputError, match="Row 2, column 'event', holds '2'"):
        read(write(parquet(hours=HOURS, event=[1, 2, None])))


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [('hours,event\n"1,250",1\n17,0\n', 1250, 1.25), ("hours;event\n1.250;1\n17;0\n", 1.25, 1250)],
)
def test_an_ambiguous_mark_is_never_guessed(text, point, comma, write):
    with pytest.raises(InputError, match=r"Line 2.*--decimal"):
        read(write(text))
    assert read(write(text), decimal=".")[0] == [point, 17]
    assert read(write(text), decimal=",")[0] == [comma, 17]


def test_other_columns_settle_a_mark_or_put_it_in_doubt(write):
    assert read(write('hours,event,kg\n"1,250",1,2.5\n'))[0] == [1250]
    assert read(write("hours;event;kg\n1.250;1;2,5\n"))[0] == [1250]
    assert read(write("hours;event\n1,250;1\n"))[0] == [1.25]
    for text in ("hours\tevent\tkg\n1.250\t1\t2,5\n", "hours;event;kg\n1,250;1;2.5\n"):
        with pytest.raises(InputError, match="--decimal"):
            read(write(text))


def test_an_empty_cell_in_a_lone_column_is_not_lost_silently(write):
    with pytest.warns(LosspriorWarning, match="line 3,"):
        assert read_table(write("y\n1\n\n2\n\n\n")).numbers("y").tolist() == [1, 2]


def test_a_row_of_totals_is_no_observation(write):
    with pytest.warns(LosspriorWarning, match="line 5"):
        found = read(write("id,hours,event\na,450.5,1\nb,1460.25,0\nc,17,1\nTotal,1927.75,2\n"))
    assert found == (HOURS, EVENT)


def test_one_number_keeps_a_column_from_becoming_categories(write):
    table = read_table(write("dose,arm,smoker\n1.5,a,yes\n2..5,b,NO\nNA,,\n"), ["dose"])
    with pytest.raises(InputError, match="Line 3, column 'dose'"):
        table.inferred("dose")
    assert table.inferred("arm") == ["a", "b", None]
    np.testing.assert_array_equal(table.inferred("smoker"), [1, 0, np.nan])


def test_sheets_that_could_both_be_meant(write):
    path = write(workbook(old=ROWS, new=[*ROWS, [None, 17, 1]]))
    with pytest.raises(InputError, match=r"--sheet.*'old', 'new'"):
        read(path)
    assert read(path, sheet="new") == (HOURS, EVENT)


def test_another_encoding(write):
    path = write("durée\n1\n".encode("cp1252"))
    with pytest.raises(InputError, match="--encoding"):
        read_table(path, ["durée"]).numbers("durée")
    assert read_table(path, ["durée"], encoding="windows-1252").numbers("durée") == [1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        ("hours,event\n", "no rows"),
        (CLEAN + "1,5,1\n", "Line 5 has 3 cells"),
        ('hours,event,note\n1,1,"open\n2,0,x\n3,1,y\n', "Line 2.*quotation mark"),
        ('id,hours,event,note\na,1,1,"open\nb,2,0,x\n', "Line 2.*quotation mark"),
        ("hours,Event,hours\n1,1,2\n", "Several columns"),
        (b"\x1f\x8b\x08\x00\x00", "unpack"),
        (BINARY["workbook"][:500], "workbook"),
        (BINARY["parquet"][:-20], "Parquet"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_refusals(content, message, write):
    with pytest.raises(InputError, match=message):
        read(write(content))


def test_the_limit_of_size(write, monkeypatch):
    monkeypatch.setattr(formats, "MAX_BYTES", 2**20)
    with pytest.raises(InputError, match="larger than 1 MB"):
        read(write("1\n" * 2**20))


def test_a_small_parquet_file_of_too_many_rows(write, monkeypatch):
    monkeypatch.setattr(formats, "MAX_ROWS", 999)
    pq.write_table(pa.table({"y": np.ones(1000)}), content := io.BytesIO())
    with pytest.raises(InputError, match="1,000 rows"):
        read_table(write(content.getvalue()))
