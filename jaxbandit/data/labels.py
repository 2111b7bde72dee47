"""Reads the column whose values are the arms. A label is a name, so two spellings are two arms."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxbandit.data import cells as text
from jaxbandit.data.columns import Categories, Columns
from jaxbandit.data.features import ENOUGH_ROWS
from jaxbandit.data.notes import some
from jaxbandit.settings import InputError

MOST_ARMS = 2000


def read_label(table: Columns, name: str, arms: Sequence[str] | None, exact: bool) -> Categories:
    """Each row's arm, in the order of `arms` if given. `exact` vouches that every spelling is an arm."""
    codes, spelt = table.spellings(name)
    positions, texts = spelt.mask(spelt.eq("")).factorize()
    codes, texts, order = positions[codes], pd.Series(texts, dtype=text.TEXT), table.category_order(name)
    if texts.empty:
        raise InputError(f"the label {name!r} is empty in every row")
    exact = exact or order is not None
    if arms is not None:
        label = _as_listed(table, name, codes, texts, arms, exact)
    else:
        sizes = text.sizes(texts)
        if not exact:
            _require_classes(table, name, codes, sizes)
            _require_one_reading(name, codes, texts)
        ranks = pd.Index(order).get_indexer(texts) if order else sizes
        in_order = pd.DataFrame({"rank": ranks, "word": text.loosely(texts), "text": texts})
        in_order = in_order.sort_values(list(in_order))
        whole = text.substitute(in_order["text"], r"^([+-]?\d+)[.,]0$", r"\1")  # as pandas writes floats
        names = whole if text.matches(whole, r"[+-]?\d+").all() and whole.is_unique else in_order["text"]
        label = Categories(_recoded(codes, np.argsort(in_order.index)), tuple(names))
    if not 2 <= len(label.names) <= MOST_ARMS:
        raise InputError(f"the label {name!r} must have from 2 to {MOST_ARMS:,} values, but has {some(label.names)}")
    return label


def describe(label: Categories) -> str:
    counts = np.bincount(label.codes, minlength=len(label.names))
    listed = [f"{name[:20]} (arm {arm}, {counts[arm]:,} rows)" for arm, name in enumerate(label.names)]
    return some(listed, most=12, longest=60) + f"; also spelt {some(label.merged)}" * bool(label.merged)


def are_numbers(label: Categories) -> bool:
    """Whether the arms have an order that goes without saying."""
    sizes = text.sizes(pd.Series(label.names, dtype=text.TEXT))
    return bool(np.all(sizes[1:] > sizes[:-1]))


def _recoded(codes: np.ndarray, arm_of_text: np.ndarray) -> np.ndarray:
    return np.append(arm_of_text, -1)[codes].astype(np.int32)


def _require_classes(table: Columns, name: str, codes: np.ndarray, sizes: np.ndarray) -> None:
    rows, values = np.count_nonzero(codes >= 0), len(sizes)
    if values > ENOUGH_ROWS and (values > rows / 2 or np.any(sizes[np.isfinite(sizes)] % 1 > 0)):
        raise InputError(
            f"the label {name!r} has {values:,} different values in {rows:,} rows, so it looks like a measurement; "
            "group them into classes, or list the column under `categorical` to make each one an arm"
        )
    table.require(name, ~np.isinf(sizes)[codes] | (codes < 0), "a finite number, or a value that `arms` lists")
    words = np.isnan(sizes)[codes] & (codes >= 0)
    if rows >= ENOUGH_ROWS and words.sum() == 1:
        table.require(name, ~words, "a number, like the other labels; correct it, or list the arms in `arms`")


def _require_one_reading(name: str, codes: np.ndarray, texts: pd.Series) -> None:
    if (blank := texts.str.lower().isin(text.BLANKS).to_numpy(bool)).any():
        raise InputError(
            f"the label {name!r} is {texts[blank.argmax()]!r} in {np.sum(codes == blank.argmax()):,} rows, which may "
            "be an arm or a missing value; list the arms in `arms`, with it or without it"
        )
    keys = text.loosely(texts)
    if keys.nunique() > 1 and (twins := keys.duplicated()).any():  # if nothing else tells them apart, case does
        first, second = texts[keys.eq(keys[twins.idxmax()])][:2]
        raise InputError(
            f"the label {name!r} has both {first!r} and {second!r}, which may be one arm or two; list the arms in "
            "`arms`, with one of those spellings to merge them or with both to keep them apart"
        )


def _as_listed(
    table: Columns, name: str, codes: np.ndarray, texts: pd.Series, arms: Sequence[str], exact: bool
) -> Categories:
    """A text goes to the arm that is spelt as it is, or else to the only one that it can mean."""
    listed = text.tidy(pd.Series(list(arms), dtype=text.TEXT))
    if not listed.is_unique or listed.eq("").any():
        raise InputError(f"arms must be different values of the label, not {list(arms)}")
    found = as_spelt = _positions(texts, listed)
    is_missing = np.zeros(len(texts), bool)
    if not exact:
        sizes = pd.Series(text.sizes(texts))
        by_size = _positions(sizes.mask(sizes.duplicated(keep=False)), pd.Series(text.sizes(listed)))
        for other in (_positions(text.loosely(texts), text.loosely(listed)), by_size):
            found = np.where(found >= 0, found, other)
        is_missing = text.is_missing(texts).to_numpy(bool)
    table.require(name, ((found >= 0) | is_missing)[codes] | (codes < 0), f"one of the arms {some(arms, most=12)}")
    return Categories(_recoded(codes, found), tuple(arms), tuple(texts[found != as_spelt]))


def _positions(keys: pd.Series, among: pd.Series) -> np.ndarray:
    """-1 for a key that is not there just once."""
    single = among.dropna().drop_duplicates(keep=False)
    return np.append(single.index, -1)[pd.Index(single).get_indexer(keys)]
