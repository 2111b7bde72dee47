"""Turns columns into a matrix of features. An encoding is fitted on some rows, and applies to any others."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxbandit.arrays import blurred
from jaxbandit.data import cells as text
from jaxbandit.data import features
from jaxbandit.data.columns import Categories, Columns
from jaxbandit.data.features import Numbers, Values
from jaxbandit.data.notes import all_or_faults, some
from jaxbandit.machine import available_memory, cores
from jaxbandit.settings import InputError

INTERCEPT = "intercept"
ALIGNMENT = 64  # bytes; on a CPU, JAX then uses the matrix where it lies instead of copying it
BLOCK = 2**12  # rows that are assembled at a time, so that they stay in the cache


class _Block(NamedTuple):
    """The features of one column."""

    note: str
    numbers: np.ndarray | None = None  # [rows] its first feature
    codes: np.ndarray | None = None  # [rows] which of the indicators that follow is 1, if any
    indicators: int = 0


class Scaled(NamedTuple):
    """A column of numbers or dates becomes (x / size - centre) / spread. The size keeps its squares finite."""

    column: str
    kind: str
    median: float  # for a missing value
    flagged: bool  # whether a feature says that the value was missing
    used: bool
    size: float = 1.0
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def fit(cls, table: Columns, name: str, read: Numbers, rows: int, standardise: bool) -> "Scaled":
        values = read.values[:rows]
        present = values[~np.isnan(values)]
        if not len(present):
            return cls(name, read.kind, np.nan, False, False)
        low, high, flagged = present.min(), present.max(), len(present) < rows
        size, single = max(abs(low), abs(high)) or 1, table.frame[name].dtype == np.float32
        varies = high / 2 - low / 2 > size * (1e-7 if single else 1e-14)  # scaling would blow up the rounding errors
        median = float(np.median(present[:: 1 if flagged else 1 + rows // 10_000]))
        fitted = cls(name, read.kind, median, flagged, bool(varies or rows < len(table)))  # it may vary later
        if not standardise:
            return fitted
        if not varies:
            return fitted._replace(centre=median)
        values = (np.where(np.isnan(values), median, values) if flagged else values) / size
        return fitted._replace(size=float(size), centre=float(values.mean()), spread=float(values.std()))

    @property
    def names(self) -> list[str]:
        return [self.column] * self.used + [f"{self.column} is missing"] * self.flagged

    def read(self, table: Columns) -> Values:
        return features.read_numbers(table, table.find(self.column), self.kind)

    def apply(self, table: Columns, read: Values, dtype: np.dtype) -> _Block:
        assert isinstance(read, Numbers)
        missing, name = np.isnan(read.values), table.find(self.column)
        count, flag = np.count_nonzero(missing), np.where(missing, 0, -1).astype(np.int8) if self.flagged else None
        if not self.used:
            note = f"left out, as it is {'empty' if np.isnan(self.median) else 'constant'}"
            return _Block(note + f"; {count:,} missing, flagged" * self.flagged, None, flag, self.flagged)
        values = (np.where(missing, self.median, read.values) if count else read.values) / self.size
        values -= self.centre
        values /= self.spread
        table.require(name, np.abs(values) <= np.finfo(dtype).max, f"a number that {dtype} can hold")
        if blurred(values, dtype):
            raise InputError(f"column {name!r} varies too little for its size to be held in {dtype}; standardise it")
        note = self.kind + " (in days)" * (self.kind == features.DATE)
        if (self.size, self.centre, self.spread) != (1, 0, 1):
            note += f", standardised (mean {self.centre * self.size:.4g}, sd {self.spread * self.size:.4g})"
        if count:
            note += f"; {count:,} missing, filled with the median {self.median:.4g}" + " and flagged" * self.flagged
        return _Block(note, values.astype(dtype), flag, self.flagged)


class OneHot(NamedTuple):
    """A feature for each level. A value that was not seen has none of them, or lies halfway between two levels."""

    column: str
    exact: bool  # whether case makes a difference
    levels: tuple[str, ...]  # with "" last for a missing value
    features: int  # for the last levels: a single level says nothing, and the first of two mirrors the second

    @classmethod
    def fit(cls, name: str, read: Categories, rows: int, exact: bool) -> "OneHot":
        if len(read.names) > features.MOST_CATEGORIES and not exact:
            raise InputError(
                f"column {name!r} has {len(read.names):,} different texts; list it under `drop`, "
                "or under `categorical` to have a feature for each"
            )
        seen = np.zeros(len(read.names) + 1, bool)
        seen[read.codes[:rows]] = True
        levels = tuple(level for level, is_seen in zip((*read.names, ""), seen, strict=True) if is_seen)
        return cls(name, exact, levels, len(levels) - (len(levels) < 3 and rows == len(read.codes)))

    @property
    def names(self) -> list[str]:
        names = [f"{self.column} = {level}" if level else f"{self.column} is missing" for level in self.levels]
        return names[len(names) - self.features :]

    def read(self, table: Columns) -> Values:
        name = table.find(self.column)
        return table.categories(name, self.exact or self._tells_case)

    @property
    def _tells_case(self) -> bool:
        return len({level.lower() for level in self.levels}) < len(self.levels)

    def apply(self, table: Columns, read: Values, dtype: np.dtype) -> _Block:
        assert isinstance(read, Categories)
        if not self.features:
            return _Block(f"left out, as it is {'constant' if self.levels[0] else 'empty'}")
        levels, found = (pd.Series(names, dtype=text.TEXT) for names in (self.levels, (*read.names, "")))
        if not (self.exact or self._tells_case) and (loose := text.loosely(levels)).is_unique:
            levels, found = loose, text.loosely(found)
        places = pd.Index(levels).get_indexer(found)
        codes, note = places[read.codes], f"text, one-hot encoded ({some([each for each in self.levels if each])})"
        if missing := np.count_nonzero(read.codes < 0):
            note += f"; {missing:,} missing" + ", flagged" * (self.levels[-1] == "")
        if unseen := [name for name, place in zip(read.names, places, strict=False) if place < 0]:
            note += f"; no feature for {some(unseen)}, which the fitted rows lack"
        note += f"; also spelt {some(read.merged)}" * bool(read.merged)
        if self.features < len(self.levels):
            return _Block(note, np.where(codes < 0, 0.5, codes).astype(dtype))
        return _Block(note, None, codes, self.features)


Rule = Scaled | OneHot


class Encoding(NamedTuple):
    columns: tuple[Rule, ...]

    @property
    def names(self) -> tuple[str, ...]:
        """Of the features. The first is the constant 1."""
        return INTERCEPT, *(name for column in self.columns for name in column.names)

    def digest(self, arms: Sequence[str]) -> np.ndarray:
        """[2] The same for two tables just if their features and arms mean the same."""
        meanings = [_meaning(column) for column in self.columns if column.names]
        return np.frombuffer(hashlib.sha256(repr([meanings, list(arms)]).encode()).digest()[:8], np.int32)

    def apply(self, table: Columns, dtype: np.dtype) -> "Encoded":
        """Columns are found by name, and those that the encoding does not know are left out."""
        used = {table.find(column.column): column for column in self.columns if column.names}
        return _encoded(table, list(used), lambda name: (used[name], used[name].read(table)), dtype)


class Encoded(NamedTuple):
    encoding: Encoding
    matrix: np.ndarray  # [rows, features]
    notes: dict[str, str]  # by column


def _meaning(column: Rule) -> list[object]:
    """The order of the rows changes a mean only in its last digits."""
    names = [name.casefold() for name in column.names]
    if isinstance(column, OneHot):
        return [names, [level.casefold() for level in column.levels]]
    scale, centre = column.spread * column.size, column.centre / column.spread
    return [names, f"{scale:.7g}", round(centre, 6) + 0.0]


def fit(
    table: Columns,
    names: Sequence[str],
    dtype: np.dtype,
    *,
    categorical: Sequence[str],
    vouched: Sequence[str],
    answers: Mapping[str, np.ndarray],
    standardise: bool,
    rows: int,
) -> Encoded:
    """Fit an encoding of the columns `names` on the first `rows` rows, and apply it to all.

    A column that looks like a row identifier, or gives away one of the `answers`, is refused unless `vouched` for.
    """
    trusted, exact = {*vouched, *categorical}, set(categorical)

    def fit_one(name: str) -> tuple[Rule, Values] | None:
        read = table.categories(name, exact=True) if name in exact else features.read_values(table, name)
        if name not in trusted:
            if (evidence := features.identifies_rows(name, read)) and name in table.index:
                return None
            if evidence:
                raise InputError(
                    f"column {name!r} looks like a row identifier, with {evidence}; {features.UNLESS_NAMED}"
                )
            features.refuse_leak(name, read, answers)
        if isinstance(read, Categories):
            return OneHot.fit(name, read, rows, name in exact), read
        return Scaled.fit(table, name, read, rows, standardise), read

    return _encoded(table, names, fit_one, dtype)


def _encoded(
    table: Columns,
    names: Sequence[str],
    prepare: Callable[[str], tuple[Rule, Values] | None],
    dtype: np.dtype,
) -> Encoded:
    def encode(name: str) -> tuple[Rule | None, _Block]:
        if (prepared := prepare(name)) is None:
            return None, _Block("left out, as it is an index")
        return prepared[0], prepared[0].apply(table, prepared[1], dtype)

    with ThreadPoolExecutor(min(8, cores())) as pool:
        done = all_or_faults([pool.submit(encode, name).result for name in names])
    encoding, blocks = Encoding(tuple(column for column, _ in done if column)), [block for _, block in done]
    notes = {name: block.note for name, block in zip(names, blocks, strict=True)}
    return Encoded(encoding, _assemble(blocks, (len(table), len(encoding.names)), dtype), notes)


def _assemble(blocks: list[_Block], shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    if (needed := 2 * shape[0] * shape[1] * dtype.itemsize) > (available := available_memory()):
        raise InputError(
            f"{shape[0]:,} rows of {shape[1]:,} features need {needed / 2**30:,.1f} GiB, "
            f"and {available / 2**30:,.1f} GiB are free; use fewer rows or columns"
        )
    memory = np.empty(shape[0] * shape[1] * dtype.itemsize + ALIGNMENT, np.uint8)
    matrix = np.ndarray(shape, dtype, memory.data, offset=-memory.ctypes.data % ALIGNMENT)
    for start in range(0, shape[0], BLOCK):
        rows = slice(start, start + BLOCK)
        parts = [np.ones((1, len(matrix[rows])), dtype)]
        for each in blocks:
            parts += [] if each.numbers is None else [each.numbers[None, rows]]
            parts += [] if each.codes is None else [each.codes[rows] == np.arange(each.indicators)[:, None]]
        matrix[rows] = np.concatenate(parts).T
    return matrix
