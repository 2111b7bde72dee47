"""Reads a CSV file or a workbook into grids of text, whatever program saved it."""

import contextlib
import csv
import io
import itertools
import mmap
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from bs4 import UnicodeDammit
from python_calamine import CalamineError

from jaxbandit.data import workbooks
from jaxbandit.data.cells import TEXT, tidy
from jaxbandit.machine import available_memory
from jaxbandit.settings import InputError

MOST_CELLS = 5 * 10**7  # that are handled one by one: a workbook's, and those of rows of uneven length
MEMORY_PER_BYTE = 4  # of a file, while it is read
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
SEPARATORS = ";\t|, "  # a tie goes to the first, as commas and spaces also occur inside cells
WIDE = 20  # cells in a row, beyond which more say nothing of the separator
OPENING = 2**20  # bytes that show how a file is laid out
BLOCK = 2**22  # bytes that a core parses at a time


class Sheet(NamedTuple):
    """Cells as they were saved, with rows and columns labelled from 1.

    Cells that a short row lacks are null, so that a cut-off row can be told from one with empty cells.
    """

    name: str
    cells: pd.DataFrame
    separator: str | None = None  # None in a workbook
    encoding: str | None = None  # likewise
    guessed: bool = False  # whether neither the file nor the user made that certain
    merged: Sequence[workbooks.Area] = ()


def read_sheets(
    path: str | Path, largest: int | None = None, encoding: str | None = None, decimal: str | None = None
) -> list[Sheet]:
    """The sheets that hold anything, from a file of at most `largest` bytes or else what memory allows."""
    with reading(path):
        content = _content(Path(path).expanduser(), largest or available_memory() // MEMORY_PER_BYTE)
        if content[:4] in workbooks.SIGNATURES:
            opened = workbooks.open_sheets(content[:])
            sheets = [Sheet(each.name, _grid(workbooks.rows_of(each, decimal)), merged=areas) for each, areas in opened]
        else:
            sheets = [_delimited(content, encoding)]
        if not (sheets := [sheet for sheet in sheets if filled_cells(sheet.cells, most=1).any()]):
            raise ValueError("it is empty")
    return sheets


def _content(file: Path, largest: int) -> bytes | mmap.mmap:
    with file.open("rb") as stream:
        if compression := COMPRESSIONS.get(file.suffix.lower()):
            unpacked = pa.CompressedInputStream(stream, compression)
            blocks = itertools.islice(iter(lambda: unpacked.read(BLOCK), b""), 1 + largest // BLOCK)
            content: bytes | mmap.mmap = b"".join(blocks)
        elif file.stat().st_size:
            content = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        else:  # a pipe has no size, and cannot be mapped
            content = stream.read(largest + 1)
    if len(content) > largest:
        raise ValueError(f"it is larger than {largest // 2**20:,} MiB")
    return content


@contextlib.contextmanager
def reading(path: str | Path) -> Iterator[None]:
    """Report what goes wrong with a file as an InputError."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except CalamineError as error:
        raise InputError(f"cannot read {path}: it is a damaged workbook, or an archive to unpack ({error})") from None
    except (ValueError, LookupError, SyntaxError, csv.Error, pa.ArrowException) as error:
        raise InputError(f"cannot read {path}: {error}") from None


def filled_cells(cells: pd.DataFrame, most: int) -> np.ndarray:
    """[rows] How many cells of each row are not blank, counted no further than `most`."""
    counts = np.zeros(len(cells), int)
    for column in cells:
        if not len(short := np.flatnonzero(counts < most)):
            break
        counts[short] += cells[column].iloc[short].fillna("").str.strip().ne("").to_numpy(bool)
    return counts


def is_comment(cells: pd.DataFrame) -> np.ndarray:
    """[rows] Whether a row starts as a comment does."""
    return cells.iloc[:, 0].fillna("").str.lstrip().str.startswith("# ").to_numpy(bool)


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


def _delimited(content: bytes | mmap.mmap, encoding: str | None) -> Sheet:
    content, found = _as_utf8(content, encoding)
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
    guessed = encoding is None and not found.startswith("utf")
    return Sheet("", _parse(content, separator, width), separator, found, guessed)


def _as_utf8(content: bytes | mmap.mmap, encoding: str | None) -> tuple[bytes | mmap.mmap, str]:
    """With the encoding that it had. No copy is kept of UTF-8, as Arrow can parse it where it lies."""
    if encoding:
        return str(content, encoding).encode(), encoding
    decoded = UnicodeDammit(content[:], user_encodings=["utf-8"])
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    if text and (decoded.contains_replacement_characters or "\0" in text[:4]):
        raise ValueError(
            "it is neither text nor a workbook, or its encoding is unclear; set `encoding`, or save it as CSV in UTF-8"
        )
    return content if encoding == "utf-8" else text.encode(), encoding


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
        swallowing = cells[width].str.contains("\n", regex=False)
        swallowing &= cells[width].str.count(f"[{separator}]") >= width - 1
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
