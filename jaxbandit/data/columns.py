"""A user's file, DataFrame or arrays as named columns, which read as numbers or as categories."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from jaxbandit.arrays import dense
from jaxbandit.data import cells as text
from jaxbandit.data import dates, layout, sheets
from jaxbandit.data.cells import TEXT, plain, require_cells
from jaxbandit.data.notes import left_out
from jaxbandit.settings import InputError, require_known

PARQUET_SIGNATURE = b"PAR1"


class Categories(NamedTuple):
    codes: np.ndarray  # [rows] positions in `names`; -1 where the value is missing
    names: tuple[str, ...]
    merged: tuple[str, ...] = ()  # spellings that were taken for one of the names


@dataclasses.dataclass(frozen=True, eq=False)
class Columns:
    """Columns under distinct names. The index of `frame` is what a message calls each row."""

    frame: pd.DataFrame = dataclasses.field(repr=False)
    decimal: str | None = "."  # the mark of numbers that could be read with either; None if nothing shows it
    notes: tuple[str, ...] = ()  # on the rows and columns that were left out
    encoding: str | None = None  # of a text file
    guessed: bool = False  # whether that may be wrong
    index: tuple[str, ...] = ()  # the columns that were a DataFrame's index

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def names(self) -> list[str]:
        return list(self.frame.columns)

    def find(self, name: str) -> str:
        """The column that a user means, whatever its case, spacing and punctuation."""
        if name in self.frame.columns:
            return name
        alike = [each for each in self.names if plain(each) == plain(name)]
        if len(alike) > 1:
            raise InputError(f"{name!r} could be the column {alike[0]!r} or {alike[1]!r}")
        if not alike:
            require_known("column", name, self.names)
        return alike[0]

    def keeping(self, rows: np.ndarray, reason: str) -> "Columns":
        """Only the rows marked True, with a note of the `reason` for leaving out the others."""
        if rows.all():
            return self
        note = left_out(self.frame.index[~rows], reason)
        return dataclasses.replace(self, frame=self.frame[rows], notes=(*self.notes, note))

    def category_order(self, name: str) -> list[str] | None:
        """Of a column whose type has categories: their names if they have an order, and else an empty list."""
        cells = self.frame[name]
        if isinstance(cells.dtype, pd.ArrowDtype) and pa.types.is_dictionary(cells.dtype.pyarrow_dtype):
            cells = pa.array(cells).to_pandas()
        if not isinstance(cells.dtype, pd.CategoricalDtype):
            return None
        names = cells.cat.categories if cells.cat.ordered else []
        return text.tidy(pd.Series(list(map(str, names)), dtype=TEXT)).tolist()

    def require(self, name: str, valid: np.ndarray, expected: str) -> None:
        """Raise an InputError that names the column, the first row that is not `valid`, and what it holds."""
        require_cells(self.frame[name], valid, expected)

    def numbers(self, name: str) -> np.ndarray:
        """[rows] float64, NaN where missing. Refuses a cell that is not a finite number, yes or no."""
        values, unread = self.as_numbers(name)
        self.require(name, ~unread & ~np.isinf(values), "a finite number")
        return values

    def as_numbers(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """[rows] The values, NaN where there is none; and which cells hold something else than a number."""
        cells = self.frame[name]
        if types.is_numeric_dtype(cells) and not types.is_complex_dtype(cells):
            return cells.to_numpy(float, na_value=np.nan), np.zeros(len(cells), bool)
        if (values := text.plain_numbers(self.texts(name), self.decimal)) is not None:
            return values, np.zeros(len(cells), bool)
        codes, spelt = self.spellings(name)
        numbers, missing = text.to_numbers(spelt, self.decimal), text.is_missing(spelt)
        if numbers.dropna().isin([0, 1]).all():
            answers = text.to_zero_or_one(spelt)
            numbers = answers if (answers.notna() | missing).all() else numbers
        if (numbers.isna() & ~missing).any() and (bare := text.without_unit(spelt)) is not spelt:
            numbers = text.to_numbers(bare, self.decimal)
        elif numbers.notna().any():
            numbers = numbers.mask(text.in_other_currency(spelt, np.bincount(codes)))
        unread = (numbers.isna() & ~missing).to_numpy(bool)
        if self.guessed:  # a wrong guess may have made a letter of a minus, or of a space between thousands
            garbled = unread & ~np.isnan(text.sizes(text.substitute(spelt, r"[^ -~]", "")))
            require_cells(spelt, ~garbled, f"a number; if the file is not in {self.encoding}, set `encoding`")
        return numbers.to_numpy()[codes], unread[codes]

    def as_days(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Like `as_numbers`, for dates, times and durations."""
        if (days := dates.typed_days(self.frame[name])) is not None:
            return days, np.zeros(len(days), bool)
        codes, spelt = self.spellings(name)
        days = dates.to_days(spelt)
        return days[codes], (np.isnan(days) & ~text.is_missing(spelt).to_numpy(bool))[codes]

    def spellings(self, name: str) -> tuple[np.ndarray, pd.Series]:
        """[rows] Each cell's position among the column's distinct texts; and those texts, tidied."""
        codes, texts = text.distinct(self.texts(name))
        return codes, text.tidy(texts)

    def texts(self, name: str) -> pd.Series:
        """The cells as text, empty where missing."""
        cells = self.frame[name]
        if cells.dtype != TEXT:
            cells = cells.astype(str).astype(TEXT).mask(cells.isna().to_numpy())
        return cells.fillna("")

    def categories(self, name: str, exact: bool = False) -> Categories:
        """The distinct values, in alphabetical order. "Low" and "low" are one unless the spelling is to be `exact`."""
        codes, spelt = self.spellings(name)
        keys = text.loosely(spelt).mask(spelt.str.lower().isin(text.BLANKS))
        if exact or keys.nunique() == 1:  # as with the genotypes AA, Aa and aa
            keys = spelt.mask(spelt.eq("") if exact else keys.isna())
        groups, _ = keys.factorize(sort=True)
        counts = np.bincount(codes, minlength=len(spelt))
        spellings = pd.DataFrame({"group": groups, "text": spelt, "count": counts})[groups >= 0]
        commonest = spellings.groupby(["group", "text"])["count"].sum().sort_values(ascending=False, kind="stable")
        ranked = commonest.reset_index()
        rarer = ranked["group"].duplicated()
        names = tuple(ranked[~rarer].sort_values("group")["text"])
        return Categories(groups[codes].astype(np.int32), names, tuple(ranked[rarer]["text"]))


def read_columns(
    source: Any,
    named: Iterable[str] = (),
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Columns:
    """Read a path, a DataFrame, a mapping from names to columns, or an array [rows, columns].

    Args:
        named: columns that must be there, by which the header and the sheet are found.
        sheet: which of a workbook's.
        decimal: the decimal mark, where the numbers do not show it.
        encoding: of a text file.
    """
    if not isinstance(source, str | os.PathLike):
        return _of_frame(as_frame(source), decimal)
    path = Path(source).expanduser()
    with sheets.reading(path):
        if path.is_file() and _starts_with(path, PARQUET_SIGNATURE):
            return _of_frame(as_frame(pd.read_parquet(path)), decimal, first_row=1)
    found = sheets.read_sheets(path, encoding=encoding, decimal=decimal)
    try:
        chosen, frame, notes = layout.find_table(found, list(named), sheet)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return Columns(frame, decimal or _decimal_mark(frame, chosen.separator), notes, chosen.encoding, chosen.guessed)


def _of_frame(frame: pd.DataFrame, decimal: str | None, first_row: int | None = None) -> Columns:
    """An index with a name is a column too."""
    index = [name for name in frame.index.names if name is not None and name not in frame.columns]
    rows = frame.index if first_row is None else pd.RangeIndex(first_row, first_row + len(frame))
    frame, notes = layout.with_names((frame.reset_index(index) if index else frame).set_axis(rows))
    return Columns(frame, decimal or ".", notes, index=tuple(frame.columns[: len(index)]))


def _decimal_mark(frame: pd.DataFrame, separator: str | None) -> str | None:
    sample = pd.Series(frame.iloc[:: max(1, frame.size // 20_000)].to_numpy(object, na_value="").ravel(), dtype=TEXT)
    if separator is None:  # a workbook's own numbers come with points, whatever those that were typed as text have
        return None if text.decimal_mark(sample[sample.str.contains(",")]) == "," else "."
    # Semicolons are the sign of a country that may put points between thousands.
    return text.decimal_mark(sample) or (None if separator == ";" else ".")


def as_frame(data: Any, **given: Sequence[Any] | np.ndarray) -> pd.DataFrame:
    """`data` as a DataFrame, with more columns `given` row for row. An array's columns are x0, x1 and so on."""
    try:
        if hasattr(data, "to_pandas"):  # Arrow and Polars
            data = data.to_pandas()
        if isinstance(data, pd.DataFrame | Mapping):
            frame = pd.DataFrame(data)
            frame = frame.set_axis(
                [" ".join(map(str, name)) if isinstance(name, tuple) else name for name in frame], axis=1
            )
        else:
            array = dense("data", data) if hasattr(data, "toarray") else np.asanyarray(data)
            if array.ndim != 2:
                raise ValueError(f"its shape is {array.shape}, not [rows, columns]")
            frame = pd.DataFrame(array, copy=False).add_prefix("x")
    except (TypeError, ValueError) as error:
        raise InputError(f"data must be a DataFrame, a mapping from names to columns, or a matrix: {error}") from None
    for name, column in given.items():
        if np.shape(column) != (len(frame),):
            raise InputError(f"{name} has shape {np.shape(column)}, but the data have {len(frame)} rows")
        if name in frame.columns:
            raise InputError(f"{name} is given as an array, but the data have a column of that name too")
        column = column.to_pandas() if hasattr(column, "to_pandas") else column
        # Its type and its mask say what its values are.
        frame[name] = pd.Series(column if hasattr(column, "isna") else np.asanyarray(column)).array
    return frame


def _starts_with(path: Path, signature: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(signature)) == signature
