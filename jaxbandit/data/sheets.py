"""Reads a CSV file or a workbook into grids of text, whatever program saved it."""

import contextlib
import csv
import io
import mmap
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.csv
from bs4 import UnicodeDammit
from python_calamine import CalamineError, CalamineWorkbook

from jaxbandit.data.cells import TEXT, tidy
from jaxbandit.settings import InputError

MOST_CELLS = 5 * 10**7  # that are handled one by one: a workbook's, and those of rows of uneven length
MEMORY_PER_BYTE = 4  # of a file, while it is read
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods; .xls
SEPARATORS = ";\t|, "  # a tie goes to the first, as commas and spaces also occur inside cells
WIDE = 20  # cells in a row, beyond which more say nothing of the separator
OPENING = 2**20  # bytes that show how a file is laid out
BLOCK = 2**22  # bytes that a core parses at a time
# ISO's and DOS's code pages. A Windows file of numbers is easily taken for one of them, and would lose its € or °.
BYGONE_ENCODINGS = [f"iso-8859-{part}" for part in range(1, 17)]
BYGONE_ENCODINGS += [f"cp{page}" for page in (437, 720, 737, 775, *range(850, 870), 1006, 1125)]


class Sheet(NamedTuple):
    """Cells as they were saved, with rows and columns labelled from 1.

    Cells that a short row lacks are null, so that a cut-off row can be told from one with empty cells.
    """

    name: str
    cells: pd.DataFrame
    separator: str | None  # None in a workbook


def read_sheets(path: str | Path, largest: int | None = None) -> list[Sheet]:
    """The sheets that hold anything, from a file of at most `largest` bytes or else what memory allows."""
    largest = largest or psutil.virtual_memory().total // MEMORY_PER_BYTE
    with reading(path):
        file = Path(path).expanduser()
        if (size := file.stat().st_size) > largest:
            raise ValueError(f"it is larger than {largest // 2**20:,} MiB")
        with file.open("rb") as stream:
            # A pipe has no size, and cannot be mapped.
            content = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) if size else stream.read(largest)
        sheets = _workbook(content[:]) if content[:4] in WORKBOOK_SIGNATURES else [_delimited(content)]
        if not (sheets := [sheet for sheet in sheets if filled_cells(sheet.cells, most=1).any()]):
            raise ValueError("it is empty")
    return sheets


@contextlib.contextmanager
def reading(path: str | Path) -> Iterator[None]:
    """Report what goes wrong with a file as an InputError."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except CalamineError as error:
        raise InputError(f"cannot read {path}: it is a damaged workbook, or an archive to unpack ({error})") from None
    except (ValueError, csv.Error, pa.ArrowException) as error:
        raise InputError(f"cannot read {path}: {error}") from None


def filled_cells(cells: pd.DataFrame, most: int) -> np.ndarray:
    """[rows] How many cells of each row are not blank, counted no further than `most`."""
    counts = np.zeros(len(cells), int)
    for column in cells:
        if not len(short := np.flatnonzero(counts < most)):
            break
        counts[short] += cells[column].iloc[short].fillna("").str.strip().ne("").to_numpy(bool)
    return counts


def is_note(cells: pd.DataFrame) -> np.ndarray:
    """[rows] Whether a row is empty, holds a lone cell such as a title, or starts as a comment."""
    return (filled_cells(cells, most=2) < 2) | cells.iloc[:, 0].fillna("").str.lstrip().str.startswith("# ").to_numpy(
        bool
    )


def tidy_grid(cells: pd.DataFrame) -> pd.DataFrame:
    """The same few cells as trimmed Python strings, and None where a row lacks them."""
    texts = tidy(pd.Series(cells.to_numpy(object, na_value=None).ravel(), dtype=TEXT))
    grid = texts.to_numpy(object, na_value=None).reshape(cells.shape)
    return pd.DataFrame(grid, cells.index, cells.columns, dtype=object)


def require_aligned_rows(rows: pd.DataFrame, needed: int) -> None:
    """Refuse a row that is cut off, or whose cells have shifted, as after an unquoted separator.

    A writer that leaves out empty cells at the ends of rows makes short rows too. Those are let through if they
    reach the column `needed`, or are so common that they cannot be damage.
    """
    if rows.iloc[:, -1].notna().all():
        return
    lengths = pd.Series(sum(cells.notna().to_numpy(int) for _, cells in rows.items()), rows.index)
    usual = lengths.mode().max()
    if rows.loc[lengths == usual, usual].eq("").any():  # the writer kept the empty cells
        wrong = lengths != usual
    else:
        short = lengths < needed
        wrong = (lengths > max(usual, needed)) | (short & (short.mean() < 0.1))
        wrong.iloc[-1] |= short.iloc[-1] and not short.iloc[:-1].any()
    if wrong.any():
        row = wrong.idxmax()
        raise InputError(f"row {row} has {lengths[row]} cells, where most have {usual}; it is cut off or shifted")


def _workbook(content: bytes) -> list[Sheet]:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in workbook.sheet_names]
    for last_row, last_column in (sheet.end for sheet in sheets if sheet.end):
        _require_size(last_row + 1, last_column + 1)
    texts = [[list(map(_as_shown, row)) for row in sheet.to_python(skip_empty_area=False)] for sheet in sheets]
    return [Sheet(each.name, _grid(dict(enumerate(rows, 1))), None) for each, rows in zip(sheets, texts, strict=True)]


def _as_shown(cell: object) -> str:
    """A workbook holds whole numbers as floats. Their ".0" would be taken for a sign of decimal points."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _delimited(content: bytes | mmap.mmap) -> Sheet:
    content = _as_utf8(content)
    opening = content[: max(OPENING, 8 * _line_bytes(content))].decode(errors="ignore").splitlines(keepends=True)[:300]
    lengths = {each: Counter(map(len, _split("".join(opening), each))) for each in SEPARATORS}

    def evenness(separator: str, length: int) -> tuple[bool, int]:
        """The right separator gives all rows the same number of cells, or else most rows the same, large number."""
        counts = lengths[separator]
        return length > 1 and set(counts) <= {0, length}, min(length - 1, WIDE) * counts[length]

    layouts = [(separator, length) for separator in SEPARATORS for length in lengths[separator] if length]
    if not layouts:
        raise ValueError("it is empty")
    separator, width = max(layouts, key=lambda layout: evenness(*layout))
    return Sheet("", _parse(content, separator, width), separator)


def _as_utf8(content: bytes | mmap.mmap) -> bytes | mmap.mmap:
    """No copy is kept of a file that is UTF-8 already, as Arrow can parse it where it lies."""
    decoded = UnicodeDammit(content[:], user_encodings=["utf-8"], exclude_encodings=BYGONE_ENCODINGS)
    text = decoded.unicode_markup or ""
    if text and (decoded.contains_replacement_characters or "\0" in text[:4]):
        raise ValueError("it is neither text nor a workbook, or its encoding is unclear; save it as CSV in UTF-8")
    return content if decoded.original_encoding == "utf-8" else text.encode()


def _parse(content: bytes | mmap.mmap, separator: str, width: int) -> pd.DataFrame:
    """Arrow parses the rows of the usual width, and hands over the others."""
    names, uneven = list(map(str, range(width))), dict[int, list[str]]()
    quoted, block = content.find(b'"') >= 0, min(max(BLOCK, 512 * _line_bytes(content)), 2**30)

    def hand_over(row: Any) -> str:
        uneven[row.number] = next(iter(_split(row.text, separator)), [])
        return "skip"

    def parse(handler: Any) -> pd.DataFrame:
        return pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(content)),
            pyarrow.csv.ReadOptions(use_threads=handler is None, block_size=block, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False, invalid_row_handler=handler
            ),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        ).to_pandas(types_mapper=pd.ArrowDtype)

    try:
        cells = parse(None)
    except pa.ArrowInvalid:  # only on one thread does Arrow know the numbers of the rows that it hands over
        cells = parse(hand_over)
    cells.index = np.delete(np.arange(1, len(cells) + len(uneven) + 1), [number - 1 for number in uneven])
    cells.columns = range(1, width + 1)
    if quoted and width > 1:
        swallowing = cells[width].str.contains("\n", regex=False) & (
            cells[width].str.count(f"[{separator}]") >= width - 1
        )
        if swallowing.any():
            raise ValueError(f"row {swallowing.idxmax()} opens a quotation mark that it does not close")
    if not uneven:
        return cells
    others = _grid(uneven)
    if (extra := others.shape[1] - width) > 0:
        _require_size(len(cells), extra)
    return pd.concat([others, cells]).astype(TEXT).sort_index()


def _line_bytes(content: bytes | mmap.mmap) -> int:
    """The mean length of the first lines. One row of a wide table can be longer than the usual opening or block."""
    end = 0
    for _ in range(10):
        end = content.find(b"\n", end) + 1 or end
    return end // 10


def _split(text: str, separator: str) -> list[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # under the wrong separator, a whole row is one cell
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True))


def _grid(rows: dict[int, list[str]]) -> pd.DataFrame:
    width = max(map(len, rows.values()), default=0)
    _require_size(len(rows), width)
    padded = [[*row, *[None] * (width - len(row))] for row in rows.values()]
    return pd.DataFrame(padded, index=list(rows), columns=range(1, width + 1), dtype=object).astype(TEXT)


def _require_size(rows: int, columns: int) -> None:
    if rows * columns > MOST_CELLS:
        raise ValueError(f"it spans {rows:,} rows and {columns:,} columns, which is more than {MOST_CELLS:,} cells")
