"""Files as people save them, and what each kind of column becomes."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.preprocessing import StandardScaler

from jaxbandit import InputError
from jaxbandit.data.columns import read_columns
from jaxbandit.environments import Table

CLEAN = "size,town,y\n1200.5,Köln,b\n-3,São Paulo,a\n,Köln,b\n0.25,Oslo,c\n"
SIZE = StandardScaler().fit_transform([[1200.5], [-3], [0.25], [0.25]])[:, 0]
MATRIX = np.column_stack([np.ones(4), SIZE, [0, 0, 1, 0], [1, 0, 1, 0], [0, 0, 0, 1], [0, 1, 0, 0]])
LINES = CLEAN.splitlines()
SAVED = {
    "clean": CLEAN,
    "tabs and Windows line ends": CLEAN.replace(",", "\t").replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "a byte order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "titles and footers": f"sep=,\nSales, by town\n\n{CLEAN}\nTotal,,4\nSource: a survey\n".replace("Sales,", "Sales"),
    "empty rows and columns": "".join(f",{line},,\n,,,,,\n\n" for line in LINES),
    "joined files": "\n".join([*LINES[:3], LINES[0], *LINES[3:]]),
    "an unnamed index": "".join(f"{index},{line}\n" for index, line in zip(["", *"0123"], LINES, strict=True)),
    "R's row names": "".join(f"{name}{line}\n" for name, line in zip(["", "7,", "8,", "9,", "6,"], LINES, strict=True)),
    "money": CLEAN.replace("1200.5", '"$1,200.50"').replace("-3", "($3)").replace("0.25", "25%"),
    "a missing marker": CLEAN.replace("\n,K", "\n N/A ,K"),
    "spaces and case": CLEAN.replace(",y", ", Y ")
    .replace("-3,São Paulo", '-3, "São  Paulo"')
    .replace("5,Köln,b", "5,Köln , b "),
    "a column twice": "".join(f"{line},{line[-1]}\n" for line in LINES),
    "a row with no label": CLEAN + "5,Bern,\n",
}


def assert_is_the_clean_table(env):
    assert env.feature_names == (
        "intercept",
        "size",
        "size is missing",
        "town = Köln",
        "town = Oslo",
        "town = São Paulo",
    )
    np.testing.assert_allclose(env.matrix, MATRIX, rtol=1e-6)
    assert env.outcomes.tolist() == [1, 0, 1, 2]


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_reads_as_a_clean_one(saved, how):
    assert_is_the_clean_table(Table(saved(SAVED[how]), "y"))


def test_every_source_gives_the_same_table(saved, tmp_path):
    frame = pd.read_csv(saved(CLEAN))
    frame.to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as workbook:
        pd.DataFrame({"About": ["this", "survey"]}).to_excel(workbook, sheet_name="Notes")
        frame.to_excel(workbook, sheet_name="Data", startrow=3, startcol=2)
    for source in (tmp_path / "t.parquet", tmp_path / "t.xlsx", frame, frame.convert_dtypes(), frame.to_dict("list")):
        assert_is_the_clean_table(Table(source, "y"))
    assert_is_the_clean_table(Table(data=frame.drop(columns="y").astype({"town": "category"}), label=frame["y"]))


def test_sheets_that_both_fit_must_be_told_apart(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as workbook:
        for name, labels in (("2023", ["a", "b"]), ("2024", ["c", "d"])):
            pd.DataFrame({"x": [0.5, 2], "y": labels}).to_excel(workbook, sheet_name=name, index=False)
    with pytest.raises(InputError, match="'2023' and '2024' both fit"):
        Table(path, "y")
    assert Table(path, "y", sheet="2024").labels == ("c", "d")


def test_a_row_with_nothing_but_its_label_is_kept(saved):
    env = Table(saved("y,x,z\na,1,2\nb,,\nb,3,1\nMade in 2024,,\n"), "y")
    assert env.labels == ("a", "b") and env.outcomes.tolist() == [0, 1, 1]
    assert "row 5: left out, being a remark or a lone cell" in env.notes


def test_a_workbooks_whole_numbers_say_nothing_of_the_decimal_mark(tmp_path):
    frame = pd.DataFrame({2024: ["17.317", 950], "rate": ["0,5", "0,25"], "y": ["a", "b"]})
    frame.to_excel(path := tmp_path / "t.xlsx", index=False)
    with pytest.raises(InputError, match=re.escape("column '2024', row 2: found '17.317'")):
        Table(path, "y")
    assert Table(path, "y", decimal=",", standardise=False).matrix[:, 1].tolist() == [17317, 950]


def test_utf8_is_never_taken_for_another_encoding(saved):
    names = ("Feë Nîtö-Neçrîré", "Gura \N{ARTIST PALETTE} \N{WHITE HEAVY CHECK MARK}")
    for name in names:
        assert Table(saved("x,y\n" + f"1.5,{name}\n2,z\n" * 30), "y").labels == (name, "z")


REFUSED = {
    "column 'size', row 3: found 'inf'": CLEAN.replace("-3", "inf"),
    "column 'size', row 5: found '-1e999'": "A title\n\n" + CLEAN.replace("-3", "-1e999"),
    "column 'size', row 3: found '1O'": CLEAN.replace("-3", "1O"),
    "row 2 has 4 cells": CLEAN.replace("1200", "1,200"),
    "row 5 has 2 cells": CLEAN[:-5],
    "row 3 opens a quotation mark": CLEAN.replace(",a", ',"a'),
    "columns 1 and 2 are both named 'size'": CLEAN.replace("town", "size"),
    "unknown column 'y'": CLEAN.replace(",y", ",why"),
    "it has no header": "1,2,3\n4,5,6\n",
    "a header, but no rows": LINES[0],
    "it is empty": " \n\n",
    "row 2: found '1.200', expected a number that reads only one way": "x;y\n1.200;a\n950;b\n",
    "row 2: found '01/02/2024', expected a date such as": "x,y\n01/02/2024,a\n03/02/2024,b\n",
    "row 3: found '2024-02-30'": "x,y\n2024-01-30,a\n2024-02-30,b\n2024-03-30,b\n",
    "the label 'y' must have from 2": "x,y\n1,a\n2,a\n",
    "the label 'y' is empty": "x,z,y\n1,1,\n2,1,\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_damaged_or_ambiguous_file_is_refused_with_the_cause(saved, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Table(saved(REFUSED[message]), "y")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "0.5"], [1234, 0.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1 234,5 €", "\N{MINUS SIGN}2 €"], [1234.5, -2]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["70 kg", "80.5kg"], [70, 80.5]),
        (["Yes", "FALSE"], [1, 0]),
        (["1970-01-02", "1970-01-03T12:00:00Z"], [1, 2.5]),
        (["02/01/1970", "13/01/1970"], [1, 12]),
        (["02/01/1970", "01/13/1970"], [31, 12]),
        (["02.01.1970", "03.01.1970"], [1, 2]),
        (["2 Jan 1970", "January 5, 1970"], [1, 4]),
        (["06:00", "6:00 PM"], [0.25, 0.75]),
    ],
)
def test_numbers_and_dates_as_people_write_them(saved, cells, values):
    env = Table(saved(f"x\ty\n{cells[0]}\ta\n{cells[1]}\tb\n"), "y", standardise=False)
    np.testing.assert_allclose(env.matrix[:, 1], values, rtol=1e-6)


def test_the_user_settles_an_ambiguous_mark(saved):
    for decimal, value in ((".", 1.25), (",", 1250)):
        assert Table(saved("x;y\n1.250;a\n950;b\n"), "y", decimal=decimal, standardise=False).matrix[0, 1] == value


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=6), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_digits_read_back(cents, marks):
    cells = [f"{each / 100:,.2f}".translate(str.maketrans(",.", marks)) for each in cents]
    assert read_columns({"x": cells}).numbers("x").tolist() == [each / 100 for each in cents]


def test_a_constant_column_is_harmless():
    data = {"same": [0.1] * 4, "rounded": [0.1 + 0.2, 0.3] * 2, "word": ["k"] * 4, "none": [None] * 4}
    env = Table(data={**data, "clock": 1.7e9 + np.array([0, 0, 1, 1]), "huge": [1e308, -1e308] * 2}, label=[0, 1, 2, 0])
    assert env.feature_names == ("intercept", "clock", "huge")
    np.testing.assert_allclose(env.matrix, [[1, -1, 1], [1, -1, -1], [1, 1, 1], [1, 1, -1]], atol=1e-6)
    assert "rounded: left out, as it is constant" in env.notes


ROWS = 60
RNG = np.random.default_rng(0)
LABEL = RNG.choice(["low", "high"], ROWS)


@pytest.mark.parametrize(
    ("name", "column", "message"),
    [
        ("n", RNG.permutation(ROWS) + 1000, "looks like a row identifier"),
        ("patientID", RNG.integers(10**8, size=ROWS), "looks like a row identifier"),
        ("who", [f"P{row}" for row in range(ROWS)], "looks like a row identifier"),
        ("again", np.char.upper(LABEL), "is a copy of the label"),
    ],
)
def test_an_identifier_or_a_leak_stops_the_reading_unless_it_is_named(name, column, message):
    data = {name: column, "paid": RNG.integers(10**8, size=ROWS), "y": LABEL}
    with pytest.raises(InputError, match=f"column '{name}' {message}"):
        Table(data=data, label="y")
    assert Table(data=data, label="y", drop=name).feature_names == ("intercept", "paid")
    assert Table(data=data, label="y", features=[name]).feature_names[1].startswith(name)


def test_a_recoded_label_is_refused_and_a_measurement_that_matches_it_is_warned_of():
    with pytest.raises(InputError, match="'code' matches the label one to one"):
        Table(data={"code": (LABEL == "high") * 1, "y": LABEL}, label="y")
    with pytest.warns(UserWarning, match="'price' matches the label one to one"):
        Table(data={"price": (LABEL == "high") + 4.99, "y": LABEL}, label="y")


def test_categories_keep_their_differences():
    data = {"gene": ["AA", "Aa", "aa"], "sign": ["+", "-", "none"], "zip": ["010", "10", "2"], "y": ["none", "a", "A"]}
    env = Table(data=data, label="y", categorical=["zip", "y"])
    assert env.labels == ("A", "a", "none")
    assert [name.split(" = ")[1] for name in env.feature_names[1:]] == [*data["gene"], *data["sign"], *data["zip"]]


@pytest.mark.parametrize(
    ("encoding", "name", "cell"),
    [
        *(("cp1252", "size", cell) for cell in ("{} €", "£{}", "{} °C")),
        ("cp1251", "Цена товара в магазине", "{}"),
        ("cp932", "商品の値段について", "{}"),
        *(("utf-8", name, "{}") for name in ("é", "+AOk-", "~{ab~}", "GIF89a")),
    ],
)
def test_a_file_of_numbers_keeps_its_few_other_characters(saved, encoding, name, cell):
    numbers = np.arange(40) % 7 + 0.5
    text = f"{name},y\n" + "".join(f"{cell.format(number)},{'ab'[i % 2]}\n" for i, number in enumerate(numbers))
    env = Table(saved(text.encode(encoding)), label="y", standardise=False)
    assert env.feature_names == ("intercept", name)
    np.testing.assert_array_equal(env.matrix[:, 1], numbers)


def test_a_notebook_shows_the_notes_and_first_rows_as_text(saved):
    page = Table(saved(CLEAN.replace("town", "<i>town")), label="y")._repr_html_()
    assert "<i>" not in page and "<th>&lt;i&gt;town = Oslo</th>" in page and "<li>size: number" in page
    assert f"<td>{SIZE[0]:.3g}</td>" in page


def test_rows_longer_than_any_buffer_are_read_whole(tmp_path):
    cells = [[f"{row}{column}" + "0" * 12_000 for column in range(400)] for row in range(3)]
    lines = [[f"x{column}" for column in range(400)], *cells]
    (path := tmp_path / "wide.csv").write_text("A title\n" + "".join(";".join(line) + "\n" for line in lines))
    assert read_columns(path, ["x0"]).frame.to_numpy().tolist() == cells
