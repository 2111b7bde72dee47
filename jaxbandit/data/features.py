"""What a column holds, numbers or categories, and whether it is fit to be a feature."""

import re
import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxbandit.data.columns import Categories, Columns
from jaxbandit.settings import InputError

MOST_CATEGORIES = 1000  # of a column that the user has not called categorical
ENOUGH_ROWS = 20  # to tell anything from how often values repeat
IDENTIFIER = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid)|index|idx|key|row|row.?(number|num|no)|no\.?|#)|.*[a-z]I[Dd]")
NUMBER, DATE = "number", "date or time"
UNLESS_NAMED = "list it under `drop`, or name it in `features` to use it all the same"


class Numbers(NamedTuple):
    values: np.ndarray  # [rows] NaN where missing
    kind: str  # NUMBER or DATE


Values = Numbers | Categories


def read_values(table: Columns, name: str) -> Values:
    """Numbers or dates if most of the cells are, and otherwise categories."""
    if table.category_order(name) is None:
        is_typed = table.frame[name].dtype.kind in "Mm"
        for kind in (DATE,) if is_typed else (NUMBER, DATE):
            values, unread = (table.as_numbers if kind == NUMBER else table.as_days)(name)
            if unread.sum() < max(1, np.count_nonzero(~np.isnan(values))):
                return _checked(table, name, Numbers(values, kind), unread)
    return table.categories(name)


def read_numbers(table: Columns, name: str, kind: str) -> Numbers:
    values, unread = (table.as_numbers if kind == NUMBER else table.as_days)(name)
    return _checked(table, name, Numbers(values, kind), unread)


def _checked(table: Columns, name: str, numbers: Numbers, unread: np.ndarray) -> Numbers:
    advice = "correct it, or list the column under `categorical` or `drop`"
    table.require(name, ~unread, f"a {numbers.kind}, like the others; {advice}")
    table.require(name, ~np.isinf(numbers.values), "a finite number")
    return numbers


def identifies_rows(name: str, read: Values) -> str | None:
    """The evidence that a column is a row identifier, if there is any."""
    if isinstance(read, Categories):
        levels, present = len(read.names), int(np.sum(read.codes >= 0))
        is_one = levels > present / 2 and (levels >= ENOUGH_ROWS or IDENTIFIER.fullmatch(name))
        return f"{levels:,} different texts in {present:,} rows" if is_one else None
    if read.kind == DATE or np.any(read.values[:1000] % 1 > 0):
        return None
    numbers = read.values[~np.isnan(read.values)]
    levels, present = len(pd.unique(numbers)), len(numbers)
    if levels > max(1, present / 2) and IDENTIFIER.fullmatch(name):
        return f"{levels:,} different whole numbers in {present:,} rows"
    # Measurements this close together would repeat: about n^2 / (2 range) pairs of them would be equal.
    if levels == present > 1 and present**2 >= ENOUGH_ROWS * (np.ptp(numbers) + 1):
        return "a different whole number in every row"
    return None


def refuse_leak(name: str, read: Values, answers: Mapping[str, np.ndarray]) -> None:
    """Refuse a column that is a copy of, or a code for, one of the `answers`, each [rows] under what it is called."""
    own = read.codes if isinstance(read, Categories) else read.values
    for what, answer in answers.items() if len(own) >= ENOUGH_ROWS else ():
        # Few columns get past the tests on the first rows, which are quick.
        if np.array_equal(own[:100], answer[:100]) and np.array_equal(own, answer) and np.ptp(answer) > 0:
            raise InputError(f"column {name!r} is a copy of the {what}; {UNLESS_NAMED}")
        if _alike(own[:1000], answer[:1000]) and _alike(own, answer) and 2 <= len(pd.unique(own)) <= len(own) / 2:
            message = f"column {name!r} matches the {what} one to one"
            if not np.any(own % 1 > 0):
                raise InputError(f"{message}, like a code for it; {UNLESS_NAMED}")
            warnings.warn(f"{message}; if it was worked out from that, `drop` it", stacklevel=1)


def _alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether they cut the rows into the same groups."""
    return np.array_equal(pd.factorize(first)[0], pd.factorize(second)[0])
