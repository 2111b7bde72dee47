"""Turns a table's columns into a matrix of features, and says what it did with each."""

import re
import warnings
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
import psutil

from jaxbandit.data import cells as text
from jaxbandit.data.columns import Categories, Columns
from jaxbandit.settings import InputError

INTERCEPT = "intercept"
MOST_CATEGORIES = 1000  # of a column that the user has not called categorical
ENOUGH_ROWS = 20  # to tell anything from how often values repeat
IDENTIFIER = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid)|index|idx|key|row|row.?(number|num|no)|no\.?|#)|.*[a-z]I[Dd]")
ALIGNMENT = 64  # bytes; on a CPU, JAX then uses the matrix where it lies instead of copying it
BLOCK = 2**12  # rows that are assembled at a time, so that they stay in the cache


class Features(NamedTuple):
    matrix: np.ndarray  # [rows, features] in JAX's float type; the first is the constant 1
    names: tuple[str, ...]
    notes: tuple[str, ...]  # a line for each column


class _Encoded(NamedTuple):
    note: str
    numbers: np.ndarray | None = None  # [rows] one feature under the column's own name
    codes: np.ndarray | None = None  # [rows] which of the `indicators` is 1, if any
    indicators: tuple[str, ...] = ()


def encode(
    table: Columns,
    reserved: Iterable[str] = (),
    features: Sequence[str] | None = None,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    standardise: bool = True,
    label: Categories | None = None,
) -> Features:
    """Encode the columns named as `features`, or else all but those `reserved` for another use and those to `drop`.

    A column that looks like a row identifier, or copies the `label`, is refused unless it is named.
    """
    reserved, dropped, categorical = ([*map(table.find, each)] for each in (reserved, drop, categorical))
    chosen = table.names if features is None else list(dict.fromkeys(map(table.find, features)))
    if features is not None and (both := [name for name in chosen if name in reserved]):
        raise InputError(f"column {both[0]!r} cannot be a feature, as it is part of the answer")
    chosen = [name for name in chosen if name not in reserved and name not in dropped]
    dtype = jax.dtypes.canonicalize_dtype(float)

    def encode_one(name: str) -> _Encoded:
        vouched = features is not None or name in categorical
        encoder = _Encoder(table, name, vouched, label)
        return encoder.categories(exact=True) if name in categorical else encoder.whatever_it_holds(standardise, dtype)

    with ThreadPoolExecutor(min(8, psutil.cpu_count() or 1)) as pool:
        encoded = dict(zip(chosen, pool.map(encode_one, chosen), strict=True))
    names = [INTERCEPT]
    for name, each in encoded.items():
        names += [*[name] * (each.numbers is not None), *each.indicators]
    unused = [name for name in table.names if name not in encoded and name not in reserved]
    notes = [
        *(f"{name}: {each.note}" for name, each in encoded.items()),
        *(f"{name}: left out, as asked" for name in unused),
    ]
    return Features(_assemble(list(encoded.values()), (len(table), len(names)), dtype), tuple(names), tuple(notes))


class _Encoder(NamedTuple):
    table: Columns
    name: str
    vouched: bool  # for by the user, who named it
    label: Categories | None

    def whatever_it_holds(self, standardise: bool, dtype: np.dtype) -> _Encoded:
        table, name = self.table, self.name
        if isinstance(table.frame[name].dtype, pd.CategoricalDtype):
            return self.categories()
        values, unread = table.as_numbers(name)
        what, advice = "number", "; correct it, or list the column under `categorical` or `drop`"
        if unread.sum() >= max(1, np.count_nonzero(~np.isnan(values))):
            codes, spelt = table.spellings(name)
            present = ~text.is_missing(spelt).to_numpy(bool)
            values = text.to_numbers(text.without_unit(spelt), table.decimal).to_numpy()
            if np.isnan(values[present]).any():
                values, what = text.to_days(spelt).to_numpy(), "date or time"
            values, unread = values[codes], (np.isnan(values) & present)[codes]
            if unread.sum() >= np.count_nonzero(~np.isnan(values)):
                return self.categories()
        table.require(name, ~unread, f"a {what}, like the others{advice}")
        table.require(name, ~np.isinf(values), "a finite number")
        if what == "number" and not self.vouched:
            self._check_numbers(values)
        return self._numbers(values, what + " (in days)" * (what != "number"), standardise, dtype)

    def categories(self, exact: bool = False) -> _Encoded:
        codes, levels, merged = self.table.categories(self.name, exact)
        missing = int(np.count_nonzero(codes < 0))
        if not self.vouched:
            present = len(codes) - missing
            if len(levels) > present / 2 and (len(levels) >= ENOUGH_ROWS or IDENTIFIER.fullmatch(self.name)):
                raise self._identifier(f"{len(levels):,} different texts in {present:,} rows")
            self._check_copy(codes, levels)
        if len(levels) > MOST_CATEGORIES and not exact:
            raise InputError(
                f"column {self.name!r} has {len(levels):,} different texts; list it under `drop`, "
                "or under `categorical` to have a feature for each"
            )
        if len(levels) + (missing > 0) < 2:
            return _Encoded(f"left out, as it is {'constant' if levels else 'empty'}")
        names = (*(f"{self.name} = {level}" for level in levels), *[f"{self.name} is missing"] * (missing > 0))
        codes = np.where(codes < 0, len(levels), codes)
        if len(names) == 2:  # the first would only mirror the second
            codes, names = codes - 1, names[1:]
        note = f"text, one-hot encoded ({some(levels)})" + f"; {missing:,} missing, flagged" * (missing > 0)
        return _Encoded(note + respelt(merged), None, codes, names)

    def _numbers(self, values: np.ndarray, what: str, standardise: bool, dtype: np.dtype) -> _Encoded:
        missing = np.isnan(values)
        if missing.all():
            return _Encoded("left out, as it is empty")
        present = values[~missing] if (count := int(np.count_nonzero(missing))) else values
        flag = (np.where(missing, 0, -1).astype(np.int8), (f"{self.name} is missing",)) if count else (None, ())
        low, high = present.min(), present.max()
        size, single = max(abs(low), abs(high)), self.table.frame[self.name].dtype == np.float32
        if high / 2 - low / 2 <= size * (1e-7 if single else 1e-14):  # scaling would blow up the rounding errors
            return _Encoded("left out, as it is constant" + f"; {count:,} missing, flagged" * (count > 0), None, *flag)
        if count:
            median = np.median(present)
            values = np.where(missing, median, values)
        if standardise:
            values = values / size  # whose squares cannot overflow
            values -= (mean := values.mean())
            values /= (spread := np.sqrt(np.square(values).mean()))
            what += f", standardised (mean {mean * size:.4g}, sd {spread * size:.4g})"
        else:
            self.table.require(self.name, np.abs(values) <= np.finfo(dtype).max, f"a number that {dtype} can hold")
        if count:
            what += f"; {count:,} missing, filled with the median {median:.4g} and flagged"
        return _Encoded(what, values.astype(dtype), *flag)

    def _check_numbers(self, values: np.ndarray) -> None:
        if np.any(values[:1000] % 1 > 0):
            return
        present = values[~np.isnan(values)]
        codes, distinct = pd.factorize(values, sort=True)
        if len(distinct) > max(1, len(present) / 2) and IDENTIFIER.fullmatch(self.name):
            raise self._identifier(f"{len(distinct):,} different whole numbers in {len(present):,} rows")
        # Measurements this close together would repeat: about n^2 / (2 range) pairs of them would be equal.
        if len(distinct) == len(present) > 1 and len(present) ** 2 >= ENOUGH_ROWS * (np.ptp(present) + 1):
            raise self._identifier("a different whole number in every row")
        if self.label and len(distinct) == len(self.label.names):
            self._check_copy(codes, tuple(f"{value:.15g}" for value in distinct))

    def _check_copy(self, codes: np.ndarray, levels: tuple[str, ...]) -> None:
        label = self.label
        if label is None or len(levels) != len(label.names) or len(codes) < max(ENOUGH_ROWS, 2 * len(levels)):
            return
        partner = np.full(len(levels), -1)
        partner[label.codes] = codes
        if len(set(partner) - {-1}) < len(levels) or np.any(partner[label.codes] != codes):
            return
        if [levels[each].lower() for each in partner] == [each.lower() for each in label.names]:
            raise InputError(f"column {self.name!r} is a copy of the label; list it under `drop`")
        warnings.warn(
            f"column {self.name!r} matches the label one to one; if it is a recoding, `drop` it", stacklevel=2
        )

    def _identifier(self, evidence: str) -> InputError:
        return InputError(
            f"column {self.name!r} looks like a row identifier, with {evidence}; "
            "list it under `drop`, or name it in `features` to use it all the same"
        )


def some(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(name[:40] for name in names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def respelt(merged: Sequence[str]) -> str:
    return f"; also spelt {some(merged)}" if merged else ""


def _assemble(encoded: list[_Encoded], shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    if (needed := 2 * shape[0] * shape[1] * dtype.itemsize) > (available := psutil.virtual_memory().available):
        raise InputError(
            f"{shape[0]:,} rows of {shape[1]:,} features need {needed / 2**30:,.1f} GiB, "
            f"and {available / 2**30:,.1f} GiB are free; use fewer rows or columns"
        )
    memory = np.empty(shape[0] * shape[1] * dtype.itemsize + ALIGNMENT, np.uint8)
    matrix = np.ndarray(shape, dtype, memory.data, offset=-memory.ctypes.data % ALIGNMENT)
    for start in range(0, shape[0], BLOCK):
        rows = slice(start, start + BLOCK)
        parts = [np.ones((1, len(matrix[rows])), dtype)]
        for each in encoded:
            parts += [] if each.numbers is None else [each.numbers[None, rows]]
            parts += [] if each.codes is None else [each.codes[rows] == np.arange(len(each.indicators))[:, None]]
        matrix[rows] = np.concatenate(parts).T
    return matrix
