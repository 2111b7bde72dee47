"""Rows, cells and characters that a file could lose on the way in."""

import bz2
import datetime as dt
import gzip
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from jaxbandit import InputError
from jaxbandit.environments import Log, Table

LOG = "time,arm,reward,propensity\n2024-05-13,A,1,0.5\n2024-05-15,B,0,0.5\n2024-05-16,A,0,0.5\n".splitlines(True)


@pytest.mark.parametrize("place", [1, 2, 4])
def test_a_row_with_only_its_first_cell_is_data(saved, place):
    with pytest.raises(InputError, match=f"column 'arm', row {place + 1}: found ''"):
        Log(saved("".join([*LOG[:place], "2024-05-14,,,\n", *LOG[place:]])))


def test_a_lone_label_between_rows_is_an_arm(saved):
    assert Table(saved("y,x,z\na,1,2\nc,,\nb,3,1\n"), "y").labels == ("a", "b", "c")


def test_comments_and_the_titles_of_joined_files_are_not_data(saved):
    text = "".join(["Week 1\n", *LOG[:2], "# a comment, too\n", *LOG[2:], "Made by us\n", "Week 2\n", *LOG])
    assert Log(saved(text)).size == 6


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("grade,x,y\ngood,1,a\npoor,2,b\ngood,7,b\naverage,5,a\n", 4),
        ("grade,x,y\ngood,1,0\npoor,2,1\ngood,7,1\nTotal,10,2\n", 3),
        ("x,z,y\n1,1,0\n2,2,1\n5,7,1\nMean,3.3,0.7\n", 3),
        ("item,x,y\n# 1,1,a\n# 2,2,b\n# 1,7,b\n", 3),
    ],
)
def test_a_row_is_a_summary_or_a_comment_only_on_evidence(saved, text, size):
    assert Table(saved(text), "y").size == size


def test_a_first_column_with_no_name_is_an_index_only_if_it_could_be_one(saved):
    assert Table(saved(",x,y\nnorth,1,a\nsouth,2,b\nnorth,4,b\n"), "y").feature_names[1] == "column 1 = south"
    assert Table(saved(",x,y\n0,1,a\n1,2,b\n0,4,b\n"), "y").feature_names == ("intercept", "x")


def test_a_named_index_is_a_column(tmp_path):
    frame = pd.DataFrame({"age": [61.5, 40, 33], "x": [1, 5, 2], "y": ["a", "b", "a"]})
    for index in (["age"], ["y"], ["age", "y"]):
        frame.set_index(index).to_parquet(tmp_path / "t.parquet")
        for source in (tmp_path / "t.parquet", frame.set_index(index)):
            np.testing.assert_array_equal(Table(source, "y").matrix, Table(frame, "y").matrix)
    numbered = Table(frame.rename_axis("id"), "y")
    assert numbered.feature_names == ("intercept", "age", "x") and "id: left out, as it is an index" in numbered.notes


def workbook(path, rows, merged=(), **cells):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    for area in merged:
        book.active.merge_cells(area)
    book.save(path / "t.xlsx")
    return path / "t.xlsx"


def test_merged_cells_all_have_the_value(tmp_path):
    rows = [["A title"], ["dose", "a", "b", "y"], *([5 + row // 10, row % 3, 7, "pq"[row // 10]] for row in range(20))]
    path = workbook(tmp_path, rows, ["A1:D1", "A3:A12", "A13:A22", "D3:D12", "B4:C4"])
    table = Table(path, "y", features=["dose", "b"], standardise=False)
    assert table.matrix[:, 1].tolist() == [5] * 10 + [6] * 10 and table.matrix[:3, 2].tolist() == [7, 1, 7]
    assert table.outcomes.tolist() == [0] * 10 + [1] * 10


def test_an_open_document_sheet_has_merged_cells_too(tmp_path):
    def cell(text, more=""):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p></table:table-cell>'

    tall, covered = 'table:number-rows-spanned="2"', "<table:covered-table-cell/>"
    rows = [cell("y") + cell("dose"), cell("p") + cell(5, tall), cell("q") + covered, cell("p") + cell(9)]
    body = '<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>'
    body += "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    spaces = " ".join(
        f'xmlns:{each}="urn:oasis:names:tc:opendocument:xmlns:{each}:1.0"' for each in ("office", "table", "text")
    )
    sheet = f'<table:table table:name="A">{body}</table:table>'
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:document-content {spaces}>{sheet}</office:document-content>")
    assert Table(tmp_path / "t.ods", "y", standardise=False).matrix.tolist() == [[1, 5], [1, 5], [1, 9]]


def test_a_header_of_two_merged_rows(tmp_path):
    rows = [["Patient", None, "y"], ["age", "weight"], [30, 70.5, "a"], [41, 80, "b"]]
    assert Table(workbook(tmp_path, rows, ["A1:B1", "C1:C2"]), "y").feature_names == ("intercept", "age", "weight")


def test_a_workbooks_typed_cells_keep_their_meaning(tmp_path):
    rows = [
        ["number", "text", "span", "time", "y"],
        [1.234, "1.234", dt.timedelta(hours=36), dt.time(6), "a"],
        [2, "0,5", dt.timedelta(hours=6), dt.time(18), "b"],
    ]
    table = Table(workbook(tmp_path, rows), "y", decimal=",", standardise=False)
    np.testing.assert_allclose(table.matrix[:, 1:], [[1.234, 1234, 1.5, 0.25], [2, 0.5, 0.25, 0.75]])


def test_a_stray_cell_far_below_a_table_is_a_remark(tmp_path):
    log = Log(workbook(tmp_path, [line.strip().split(",") for line in LOG], T1048576="x"))
    assert log.size == 3 and "row 1048576: left out, being a remark or a lone cell" in log.notes


@pytest.mark.parametrize(("suffix", "compress"), [("gz", gzip.compress), ("bz2", bz2.compress)])
def test_a_compressed_file_is_read(saved, suffix, compress):
    packed = compress("".join(LOG).encode())
    assert Log(saved(packed, f"log.csv.{suffix}")).rows().rewards.tolist() == [1, 0, 0]
    with pytest.raises(InputError, match="cannot read"):
        Log(saved(packed[:-20], f"log.csv.{suffix}"))


AFFIXES = [
    *(("cp1252", form) for form in ("£{}", "{} €", "€ {}", "{} °C", "{} m²", "¥{}", "{}\N{NO-BREAK SPACE}µg")),
    *(("cp1251", form) for form in ("{} кг", "{} шт.", "№{}")),
    *(("cp932", form) for form in ("{}円", "約{}個")),
    ("iso-8859-2", "{} zł"),
    ("gbk", "{}元"),
    ("utf-8", "kr {}"),
]


@pytest.mark.parametrize("rows", [4, 60])
@pytest.mark.parametrize(("encoding", "form"), AFFIXES)
def test_a_wrong_guess_of_the_encoding_spoils_no_number(saved, encoding, form, rows):
    values = np.arange(rows) % 7 * 11 - 4.25
    text = "x;arm;reward\n" + "".join(f"{form.format(x)};{i % 2};{form.format(x + i)}\n" for i, x in enumerate(values))
    log = Log(saved(text.encode(encoding)), uniform=True, standardise=False)
    assert (
        log.matrix[:, 1].tolist() == values.tolist() and log.rows().rewards.tolist() == (values + range(rows)).tolist()
    )
    assert "guessed" in log.notes[0] or "read as utf-8" in log.notes[0]


@pytest.mark.parametrize("form", ["1\N{NO-BREAK SPACE}{}00", "\N{EN DASH}1{}00", "1\u2019{}00"])
@pytest.mark.parametrize("encoding", ["cp1252", "mac-roman"])
def test_a_mark_within_numbers_is_read_rightly_or_the_encoding_is_asked_for(saved, form, encoding):
    cells = [form.format(row % 4) if row else "950" for row in range(12)]
    path = saved(("x;y\n" + "".join(f"{cell};{row % 2}\n" for row, cell in enumerate(cells))).encode(encoding))
    right = Table(path, "y", encoding=encoding, standardise=False).matrix
    assert np.abs(right[:3, 1]).tolist() == [950, 1100, 1200]
    try:
        np.testing.assert_array_equal(Table(path, "y", standardise=False).matrix, right)
    except InputError as error:
        assert "`encoding`" in str(error)


@pytest.mark.parametrize(("encoding", "names"), [("iso-8859-2", ("duża", "mała")), ("shift-jis", ("女", "男"))])
def test_the_user_can_name_the_encoding(saved, encoding, names):
    path = saved(f"x,y\n1,{names[0]}\n2,{names[1]}\n".encode(encoding))
    table = Table(path, "y", encoding=encoding)
    assert table.labels == names and encoding in table.notes[0] and "guessed" not in table.notes[0]
    for wrong, message in (("utf-8", "can't decode"), ("klingon", "unknown encoding")):
        with pytest.raises(InputError, match=message):
            Table(path, "y", encoding=wrong)


@pytest.mark.parametrize("cells", [["P1", "P2", "P3"], ["$5", "€5", "£5"], ["v2.1", "v2.10", "v2.2"]])
def test_codes_and_mixed_currencies_are_not_numbers(cells):
    assert len(Table({"x": cells * 2}, [0, 1] * 3).feature_names) == 4


def test_a_stray_currency_is_refused():
    with pytest.raises(InputError, match="row 2: found '€5'"):
        Table({"x": ["$1.50", "$7", "€5", "$2"]}, [0, 1] * 2)


def test_a_missing_header_is_named_as_the_cause(saved):
    with pytest.raises(InputError, match="no header with a column 'arm'; add a first row"):
        Log(saved("Leeds,web,new,banner,1\nYork,app,old,text,0\nLeeds,web,old,text,1\n"))


@pytest.mark.parametrize("units", [",-,,-,-", "date,years,,clicks,"])
def test_a_row_of_units_is_named_as_the_cause(saved, units):
    text = f"time,age,arm,reward,propensity\n{units}\n" + "2024-05-10,21,a,0,0.5\n2024-05-11,30,b,1,0.5\n" * 3
    with pytest.raises(InputError, match="row 2 looks like a second header or a row of units"):
        Log(saved(text))


def test_all_bad_columns_are_named_at_once(saved):
    path = saved("a,b,c,d,y\n1,2,inf,1,0\nx,3,1,2,1\n3,1O,2,4,0\n")
    with pytest.raises(InputError) as refusal:
        Table(path, "y")
    assert re.findall(r"column '(.)', row (\d)", str(refusal.value)) == [("a", "3"), ("b", "4"), ("c", "2")]
    with pytest.raises(InputError) as refusal:
        Log(path, arm="y", reward="a", propensity="d")
    assert re.findall(r"column '(.)'", str(refusal.value)) == ["a", "d", "b", "c"]
