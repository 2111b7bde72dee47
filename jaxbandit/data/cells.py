"""What the text in a column's cells means: a missing value, a number, or yes or no."""

import contextlib
import re
import unicodedata
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxbandit.settings import InputError

TEXT = pd.ArrowDtype(pa.string())
# Among words, only the first of these stand for a missing value: "none" and "-" may well be categories.
BLANKS = ("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "?", "\\n")
MISSING = (*BLANKS, "none", "nil", "missing", "unknown", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}")
MISSING_AS_USUALLY_SPELT = pa.array([*MISSING, *map(str.upper, MISSING), "None"])
SAMPLE = 1000  # cells
ANSWERS = {"yes": 1.0, "y": 1.0, "true": 1.0, "no": 0.0, "n": 0.0, "false": 0.0}
CURRENCY = r"(?:(?:US|R|A|C)?\p{Sc}|USD|EUR|GBP|CHF|JPY|INR|Rs\.?|Rp|kr\.?)"
MINUS = "[-\N{MINUS SIGN}\N{EN DASH}]"
DIGITS = "[\\d.,' \N{RIGHT SINGLE QUOTATION MARK}]"
SIGN = "[-+(\N{MINUS SIGN}]"  # no dash, which a wrong encoding makes of a prefix's first byte
WITH_AFFIXES = (
    rf"(?P<sign>{SIGN}?)(?P<before>\D*?) ?(?P<number>{MINUS}?\d(?:{DIGITS}*\d)?)"
    r" ?(?P<after>(?:[^\d)]\D*?[23]?)?)(?P<close>\)?)"
)


def plain(name: str) -> str:
    """A header without its case, spacing and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


# Patterns go to Arrow itself. Which engine pandas would give them to, if any, depends on its version.
def matches(texts: pd.Series, pattern: str) -> np.ndarray:
    found = pc.match_substring_regex(pa.array(texts), f"^(?:{pattern})$", ignore_case=True)
    return np.asarray(pc.fill_null(found, False), bool)


def substitute(texts: pd.Series, pattern: str, replacement: str) -> pd.Series:
    replaced = pc.replace_substring_regex(pa.array(texts), pattern, replacement)
    return pd.Series(replaced, texts.index, TEXT, texts.name)


def extract(texts: pd.Series, pattern: str) -> pd.DataFrame:
    """A column for each named group of a pattern that spans a whole text. It is null where there is no match."""
    found = pc.extract_regex(pa.array(texts), f"^(?:{pattern})$")
    groups = {field.name: pd.Series(pc.struct_field(found, field.name), texts.index, TEXT) for field in found.type}
    return pd.DataFrame(groups)


def normalised(texts: pd.Series, form: Literal["NFC", "NFKC"]) -> pd.Series:
    if pc.all(pc.string_is_ascii(pa.array(texts)), min_count=0).as_py():
        return texts
    spelt = [text and unicodedata.normalize(form, text) for text in pa.array(texts).to_pylist()]
    return pd.Series(spelt, texts.index, TEXT, texts.name)


def tidy(cells: pd.Series) -> pd.Series:
    """Without stray spaces, quotes kept after a space, and the apostrophe by which a spreadsheet marks text."""
    cells = normalised(substitute(cells, r'^ +"(.*)" *$', r"\1"), "NFC")
    return substitute(cells, r"[\pZ\p{Cc}\x{200b}]+", " ").str.strip().str.lstrip("'\N{ZERO WIDTH NO-BREAK SPACE}")


def loosely(texts: pd.Series) -> pd.Series:
    """One spelling for texts that differ only in their case or a final full stop, as do 1 and 1.0."""
    return substitute(normalised(texts, "NFKC").str.lower(), r"(\pL)\.$|^([+-]?\d+)[.,]0+$", r"\1\2")


def distinct(cells: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each cell's position among the distinct texts; and those, labelled with the first row that holds each."""
    codes, texts = cells.factorize()
    first = np.full(len(texts), len(cells))
    np.minimum.at(first, codes, np.arange(len(cells)))
    return codes, pd.Series(texts.array, cells.index[first], name=cells.name)


def require_cells(cells: pd.Series, valid: pd.Series | np.ndarray, expected: str) -> None:
    if not np.all(valid := np.asarray(valid, bool)):
        first, name = valid.argmin(), repr(cells.name) if isinstance(cells.name, str) else cells.name
        found = "" if cells.iloc[first : first + 1].isna().all() else str(cells.iloc[first])
        raise InputError(f"column {name}, row {cells.index[first]}: found {found[:80]!r}, expected {expected}")


def is_missing(cells: pd.Series) -> pd.Series:
    return cells.str.lower().isin(MISSING)


def decimal_mark(cells: pd.Series) -> str | None:
    """The mark that most of these numbers can only be read with, if any."""
    with_point, with_comma = (numbers.notna() for numbers in _readings(tidy(cells)))
    lead = with_point.sum() - with_comma.sum()
    return None if lead == 0 else "." if lead > 0 else ","


def plain_numbers(cells: pd.Series, decimal: str | None) -> np.ndarray | None:
    """The quick way through a column that holds only bare numbers and missing values; None for any other."""
    texts = pa.array(cells)
    for prepare in (lambda texts: texts, _without_missing, _without_spaces_or_missing):
        with contextlib.suppress(pa.ArrowInvalid):
            if len(texts) > SAMPLE:  # a cast is slow where many cells fail
                _cast(prepare(texts[:SAMPLE]), decimal)
            return _cast(prepare(texts), decimal)
    return None


def _without_missing(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(texts, MISSING_AS_USUALLY_SPELT), None, texts)


def _without_spaces_or_missing(texts: pa.Array) -> pa.Array:
    return _without_missing(pc.ascii_lower(pc.ascii_trim_whitespace(texts)))


def _cast(texts: pa.Array, decimal: str | None) -> np.ndarray:
    if decimal != "." and pc.any(pc.match_substring(texts, ".")).as_py():
        raise pa.ArrowInvalid("a point may stand between thousands")
    return np.asarray(pc.cast(pc.replace_substring(texts, ",", ".") if decimal == "," else texts, pa.float64()))


def to_numbers(cells: pd.Series, decimal: str | None = ".") -> pd.Series:
    """Parse tidy cells as people write numbers; NaN where that fails.

    What 1,234 means is settled by the column's other numbers, or else by the mark `decimal`.
    """
    codes, texts = distinct(cells.astype(TEXT))
    with_point, with_comma = _readings(texts)
    needs = {".": with_point.notna() & with_comma.isna(), ",": with_comma.notna() & with_point.isna()}
    marks = [mark for mark, needed in needs.items() if needed.any()] or [decimal or ""]
    if marks not in (["."], [","]):
        advice = 'a number that reads only one way; set `decimal` to "." or ","'
        advice = "one decimal mark throughout the column" if len(marks) > 1 else advice
        require_cells(texts, ~(np.abs(with_point - with_comma) > 0), advice)
    first, second = (with_comma, with_point) if marks == [","] else (with_point, with_comma)
    return pd.Series(np.where(first.isna(), second, first)[codes], cells.index)


def without_unit(texts: pd.Series) -> pd.Series:
    """Without whatever comes before and after the number, if that is the same in every cell with digits."""
    numbered = matches(texts, r".*\d.*")
    if not numbered.any() or not matches(texts[numbered].head(SAMPLE), WITH_AFFIXES).all():
        return texts
    parts = extract(texts[numbered], WITH_AFFIXES)
    if len(affixes := parts[["before", "after"]].drop_duplicates()) > 1:
        return texts
    before = affixes["before"].iloc[0]
    is_code = re.fullmatch(r"[ -~]*[a-zA-Z][ -~]*", before) or before.endswith((".", ","))  # as in P1 and v2.1
    if is_code:
        return texts
    bare = texts.copy()
    bare[numbered] = (parts["sign"] + parts["number"] + parts["close"]).array
    return bare


def in_other_currency(texts: pd.Series, counts: np.ndarray) -> np.ndarray:
    """Which texts have a currency sign that is not the commonest. `counts` says how many cells have each."""
    signs = extract(texts, rf".*?(?P<sign>{CURRENCY}).*")["sign"].fillna("").to_numpy(object)
    usual = pd.Series(counts * (signs != "")).groupby(signs).sum().idxmax()
    return (signs != "") & (signs != usual)


def to_zero_or_one(cells: pd.Series) -> pd.Series:
    """NaN where a cell is neither."""
    numbers = to_numbers(cells).fillna(cells.str.lower().map(ANSWERS).astype(float))
    return numbers.where(numbers.isin([0, 1]))


def sizes(texts: pd.Series) -> np.ndarray:
    """What texts are worth as numbers with either decimal mark, for putting them in order; NaN for words."""
    with_point, with_comma = _readings(texts)
    return np.where(with_point.isna(), with_comma, with_point)


def _readings(texts: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The numbers with a decimal point, and with a decimal comma. Either may have its digits in groups."""
    texts = substitute(substitute(texts, MINUS, "-"), rf" ?{CURRENCY} ?", "")
    texts = substitute(texts, r"^\((.*)\)$|^(.*\d)-$", r"-\1\2")
    scale = np.where(texts.str.endswith("%").to_numpy(bool), 100, 1)
    texts = substitute(texts, r" ?%$", "")

    def reading(mark: str, other: str) -> pd.Series:
        group = f"[{other} '\N{RIGHT SINGLE QUOTATION MARK}]"
        whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+)"
        if mark == ".":
            whole = rf"(?:{whole}|[1-9]\d?(?:,\d\d)+,\d{{3}})"  # as in India
        valid = matches(texts, rf"[+-]?(?:(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?|inf|infinity)")
        bare = pc.replace_substring(pa.array(substitute(texts.where(valid), group, "")), ",", ".")
        return pd.Series(np.asarray(pc.cast(bare, pa.float64())) / scale, texts.index)

    return reading(".", ","), reading(",", ".")
