import contextlib
import datetime
import io
import re
import zipfile

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxbandit import InputError
from jaxbandit.data import iwpc, sheets
from jaxbandit.data.iwpc import read_patients
from tests.environments.patients import DOSE, INDICATION, as_csv, invent

pytestmark = pytest.mark.filterwarnings("ignore:.*the published table has")
TABLE, MATRIX = invent()
HEADER, *PATIENTS = TABLE
MATRIX_ROWS = [[f"{value:g}" for value in row] for row in MATRIX]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def read(content):
        path = tmp_path_factory.getbasetemp() / "patients"
        content = as_csv(content) if isinstance(content, list) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return np.column_stack(read_patients(path))

    return read


def respelt(spellings, column=None):
    def spell(name, cell):
        return spellings.get(cell, cell) if column in (None, name) else cell

    return [HEADER, *(list(map(spell, HEADER, row)) for row in PATIENTS)]


def with_cell(rows, row, column, value):
    rows = [list(each) for each in rows]
    rows[row - 1][HEADER.index(column) if isinstance(column, str) else column - 1] = value
    return rows


def as_workbook(rows):
    def typed(cell):
        return float(cell) if isinstance(cell, str) and re.fullmatch(r"[\d.]+", cell) else cell

    workbook, content = openpyxl.Workbook(), io.BytesIO()
    for name in HEADER:
        workbook.active.append([name, "what the column means"])
    sheet = workbook.create_sheet("Subject Data")
    for row in rows:
        sheet.append(list(map(typed, row)))
    workbook.save(content)
    return content.getvalue()


def decimal_commas(rows):
    return as_csv([[cell.replace(".", ",") for cell in row] for row in rows], delimiter=";")


HARMLESS = {
    "as written": TABLE,
    "byte-order mark": as_csv(TABLE).encode("utf-8-sig"),
    "utf-16 with tabs": as_csv(TABLE, delimiter="\t").encode("utf-16"),
    "windows-1252": as_csv(with_cell(TABLE, 2, "Medications", "café 5 µg")).encode("cp1252"),
    "old mac line ends": as_csv(TABLE, lineterminator="\r"),
    "decimal commas": decimal_commas(TABLE),
    "title and notes": [["IWPC data"], [], *TABLE, [""] * len(HEADER), ["Source: the consortium"]],
    "empty columns": [["", *row, "", ""] for row in TABLE],
    "empty ends left out": [row if row[-1] else row[:-1] for row in TABLE],
    "reversed columns": [row[::-1] for row in TABLE],
    "recased and padded": [[f" {cell.upper()} " for cell in row] for row in TABLE],
    "headers as identifiers": [[re.sub(r"\W+", "_", name).lower() for name in HEADER], *PATIENTS],
    "the workbook's race": with_cell(TABLE, 1, "Race", "Race (OMB)"),
    "repeated header": [*TABLE[:9], HEADER, *TABLE[9:]],
    "line break in a cell": with_cell(TABLE, 3, "Medications", "one\ntwo"),
    "yes and no": respelt({"0": "No", "1": "TRUE"}, "Diabetes"),
    "whole numbers with a point": respelt({"0": "0.0", "1": "1.0", "3": "3.0"}),
    "alleles swapped": respelt({"A/G": "G/A", "*1/*3": "*3/*1"}),
    "codes as a decimal": respelt({"7,8": "7.8"}),
    "halves round up": respelt({"51.5": "51.45", "167.89": "167.894"}),
    "rounding error in a dose": respelt({"21": "21.000000000000004", "49": "48.99999999999999"}),
    **{f"missing as {word!r}": respelt({"NA": word}) for word in ("", "#N/A", "nan", "Unknown", "-")},
    **{f"age as {date}": respelt({"10 - 19": date}) for date in ("Oct-19", "19-Oct", "10/19/2021", "43739")},
    "workbook": as_workbook(TABLE),
    "workbook with dates": as_workbook(respelt({"10 - 19": datetime.datetime(2019, 10, 1), "NA": None})),
    "matrix": MATRIX_ROWS,
    "matrix from numpy": as_csv([[f"{value:.18e}" for value in row] for row in MATRIX], delimiter=" "),
    "matrix from pandas": [["", *range(94)], *([i, *row] for i, row in enumerate(MATRIX_ROWS))],
    "matrix with decimal commas": decimal_commas([[f"{value:.2f}" for value in row] for row in MATRIX]),
    "matrix in a workbook": as_workbook(MATRIX_ROWS),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_resaved_copy_gives_the_same_patients(read, name):
    np.testing.assert_allclose(read(HARMLESS[name]), MATRIX, rtol=1e-12)


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("Gender", "1"),
        ("Race", "Caucasian"),
        ("Age", "65"),
        ("Age", "2020-03-04"),
        ("Height (cm)", "1.78"),
        ("Height (cm)", "1,680.5"),
        ("Weight (kg)", "-999"),
        ("Weight (kg)", "75 kg"),
        (INDICATION, "12"),
        (INDICATION, "2021-01-02"),
        ("Aspirin", "2"),
        ("Cyp2C9 genotypes", "*1/*4"),
        (HEADER[-2], "C/T"),
        (DOSE, "#VALUE!"),
        (DOSE, "inf"),
    ],
)
def test_a_wrong_cell_is_named(read, column, value):
    with pytest.raises(InputError, match=re.escape(f"column {column!r}, row 6: found {value!r}")):
        read([["A title"], *with_cell(TABLE, 5, column, value)])


def archive():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as file:
        file.writestr("iwpc.csv", as_csv(TABLE))
    return content.getvalue()


DAMAGED = {
    "no column is named 'Age'": with_cell(TABLE, 1, "Age", "Years"),
    "both named 'Aspirin', and they differ": with_cell(TABLE, 1, "Medications", "Aspirin"),
    "row 4 has 39 cells, where most have 38": [*TABLE[:3], [*TABLE[3][:2], "NA", *TABLE[3][2:]], *TABLE[4:]],
    "row 4 has 37 cells, where most have 38": [*TABLE[:3], TABLE[3][1:], *TABLE[4:]],
    "row 25 has 10 cells": [*TABLE[:-1], TABLE[-1][:10]],
    "'Gender', row 6: found": as_workbook([*TABLE[:5], ["PA4", "", "", *TABLE[5][2:]], *TABLE[6:]]),
    "mg a week, not a day": respelt({"21": "3", "49": "7", "21.01": "3", "48.99": "7", "35": "5"}, DOSE),
    "no patient has a value": [HEADER, TABLE[8]],
    "a header, but no patients": [HEADER],
    "neither the IWPC table": PATIENTS,
    "about 93 of those 94 values": [row[:-1] for row in MATRIX_ROWS],
    "row 21 has 50 cells": [*MATRIX_ROWS[:-1], MATRIX_ROWS[-1][:50]],
    "row 2 has 95 cells": [MATRIX_ROWS[0], ["0", *MATRIX_ROWS[1]], *MATRIX_ROWS[2:]],
    "column 94, row 3: found '3'": with_cell(MATRIX_ROWS, 3, 94, "3"),
    "column 17, row 1: found '0.4'": with_cell(MATRIX_ROWS, 1, 17, "0.4"),
    "column 5, row 2: found ''": with_cell(MATRIX_ROWS, 2, 5, ""),
    "it is empty": "",
    "it is a damaged workbook": as_workbook(TABLE)[:3000],
    "an archive to unpack": archive(),
    "neither text nor a workbook": np.random.default_rng(0).bytes(2000),
}


@pytest.mark.parametrize("message", DAMAGED)
def test_a_damaged_copy_is_refused_with_the_cause(read, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(DAMAGED[message])


def test_what_is_not_a_readable_file_is_refused(tmp_path, read, monkeypatch):
    for path, cause in ((tmp_path, "directory"), (tmp_path / "absent.csv", "No such file")):
        with pytest.raises(InputError, match=cause):
            read_patients(path)
    monkeypatch.setattr(sheets, "MOST_CELLS", 900)
    with pytest.raises(InputError, match="25 rows and 38 columns"):
        read(as_workbook(TABLE))
    monkeypatch.setattr(iwpc, "LARGEST_FILE", 100)
    with pytest.raises(InputError, match="larger than"):
        read(TABLE)


def test_a_full_table_with_a_wiped_column_is_refused(read, monkeypatch):
    monkeypatch.setattr(iwpc, "PATIENTS", len(MATRIX))
    with pytest.raises(InputError, match="column 'Aspirin' is empty"):
        read(respelt({"0": "", "1": ""}, "Aspirin"))


def test_lost_rows_are_noticed(read):
    with pytest.warns(UserWarning, match="has 21 patients with a dose; the published table has 5528"):
        read(TABLE)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.sampled_from([TABLE, MATRIX_ROWS]), st.floats(0, 1))
def test_a_file_cut_anywhere_is_refused_or_gives_whole_patients(read, rows, share):
    text, filled = as_csv(rows), [16, 18]  # the medians move with the rows
    with contextlib.suppress(InputError):
        found = read(text[: int(share * len(text))])
        np.testing.assert_array_equal(np.delete(found, filled, 1), np.delete(MATRIX, filled, 1)[: len(found)])


def test_the_three_real_files_give_the_authors_matrix(warfarin_folder):
    matrix = np.loadtxt(warfarin_folder / "matrix93.csv", delimiter=",")
    assert np.bincount(matrix[:, -1].astype(int)).tolist() == [1835, 2992, 701]
    for name in ("matrix93.csv", "course_export.csv", "iwpc_workbook.xlsx"):
        np.testing.assert_array_equal(np.column_stack(read_patients(warfarin_folder / name)), matrix)
