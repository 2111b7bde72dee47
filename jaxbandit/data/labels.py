"""Reads the column whose values are a table's arms."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxbandit.data import cells as text
from jaxbandit.data.columns import Categories, Columns
from jaxbandit.data.features import ENOUGH_ROWS, respelt, some
from jaxbandit.settings import InputError

MOST_ARMS = 2000


def read_label(table: Columns, name: str, arms: Sequence[str] | None, exact: bool) -> tuple[Columns, Categories, str]:
    """The rows that have a label; their labels, in the order of `arms` if given; and a note on them."""
    label = table.categories(name, exact)
    known = label.codes >= 0
    if not known.any():
        raise InputError(f"the label {name!r} is empty in every row")
    if not known.all():
        marks = [repr(mark) for mark in table.texts(name)[~known].unique()]
        table = table.keeping(known, f"as the label is missing ({some(marks)})")
        label = label._replace(codes=label.codes[known])
    if arms is not None:
        label = _in_order(table, name, label, arms, exact)
    elif not exact:
        _require_classes(table, name, label)
    if not 2 <= len(label.names) <= MOST_ARMS:
        raise InputError(f"the label {name!r} must have from 2 to {MOST_ARMS:,} values, but has {some(label.names)}")
    counts = np.bincount(label.codes, minlength=len(label.names))
    listed = some([f"{each[:25]} ({count:,})" for each, count in zip(label.names, counts, strict=True)], most=12)
    return table, label, f"{name}: the label, whose values are the arms: {listed}{respelt(label.merged)}"


def _require_classes(table: Columns, name: str, label: Categories) -> None:
    numbers = text.to_numbers(pd.Series(label.names, dtype=text.TEXT, name=name)).to_numpy()
    rows, values = len(label.codes), len(label.names)
    if values > ENOUGH_ROWS and (values > rows / 2 or np.any(numbers % 1 > 0)):
        raise InputError(
            f"the label {name!r} has {values:,} different values in {rows:,} rows, so it looks like a measurement; "
            "group them into classes, or list the column under `categorical` to make each one an arm"
        )
    words = np.isnan(numbers)[label.codes]
    if rows >= ENOUGH_ROWS and words.sum() == 1:
        table.require(name, ~words, "a number, like the other labels; correct it, or list all the values in `arms`")


def _in_order(table: Columns, name: str, label: Categories, arms: Sequence[str], exact: bool) -> Categories:
    """Spellings are matched as they are within the column."""
    together = Columns(pd.DataFrame({name: [*arms, *label.names]})).categories(name, exact).codes
    wanted, found = together[: len(arms)], together[len(arms) :]
    if len(set(wanted) - {-1}) < len(arms):
        raise InputError(f"arms must be different values of the label, not {list(arms)}")
    codes = pd.Index(wanted).get_indexer(found).astype(np.int32)[label.codes]
    table.require(name, codes >= 0, f"one of the arms {some(arms, most=12)}")
    return Categories(codes, tuple(arms), label.merged)
