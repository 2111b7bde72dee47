"""What the text in a column's cells means: a missing value, a number, yes or no, or a date."""

import contextlib
import re
import warnings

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
CURRENCY = r"(?:(?:US|R|A|C)?\p{Sc}|USD|EUR|GBP|CHF|JPY|INR|Ł)"  # Ł is the byte of £ in Central Europe's code page
MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
AT_TIME = rf"(?:(?:t|,? ){CLOCK} ?(?:z|utc|[+-]\d\d:?\d\d)?)?"
YEAR_FIRST = rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?{AT_TIME}"
YEAR_LAST = rf"\d\d?[-/.]\d\d?[-/.](?:\d\d|\d{{4}}){AT_TIME}"
MONTH_NAMED = rf"(?:[a-z]+day, )?(?:\d\d?\W+{MONTH}|{MONTH}\W+\d\d?)(?:st|nd|rd|th)?\W+\d{{2,4}}{AT_TIME}"


def plain(name: str) -> str:
    """A header without its case, spacing and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def tidy(cells: pd.Series) -> pd.Series:
    """Without stray spaces, quotes kept after a space, and the apostrophe by which a spreadsheet marks text."""
    cells = cells.str.replace(r'^ +"(.*)" *$', r"\1", regex=True).str.normalize("NFC")
    return (
        cells.str.replace(r"[\pZ\p{Cc}\x{200b}]+", " ", regex=True)
        .str.strip()
        .str.lstrip("'\N{ZERO WIDTH NO-BREAK SPACE}")
    )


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


def without_unit(cells: pd.Series) -> pd.Series:
    """Without a word that follows the digits of every cell that has any, as in "70 kg"."""
    units = cells.str.extract(r"\d ?(?P<unit>[a-zA-Z°µ]\D*)$")["unit"].dropna()
    shared = units.nunique() == 1 and len(units) == cells.str.contains(r"\d").sum()
    return cells.str.removesuffix(units.iloc[0]).str.strip() if shared else cells


def to_zero_or_one(cells: pd.Series) -> pd.Series:
    """NaN where a cell is neither."""
    numbers = to_numbers(cells).fillna(cells.str.lower().map(ANSWERS).astype(float))
    return numbers.where(numbers.isin([0, 1]))


def to_days(texts: pd.Series) -> pd.Series:
    """Days since 1970 for dates, and since midnight for times of day; NaN where a cell is neither."""
    texts = texts.mask(_matches(texts, CLOCK), "1970-01-01 " + texts)
    year_last = _matches(texts, YEAR_LAST)
    dates = texts.where(year_last | _matches(texts, f"{YEAR_FIRST}|{MONTH_NAMED}")).astype(object)
    days = _days(dates, format="ISO8601")
    days = days.fillna(_days(dates.where(days.isna() & ~year_last), format="mixed"))
    if year_last.any():
        parts = texts[year_last].str.extract(r"^(?P<first>\d+)\D(?P<second>\d+)").astype(int)
        day_first, month_first = (parts > 12).any()
        day_first |= not month_first and texts[year_last].str.match(r"\d+\.").all()  # as points are in Europe
        if day_first == month_first:
            advice = "a date such as 2024-01-31, as the column does not show whether the day or the month is first"
            require_cells(texts[year_last], parts["first"] == parts["second"], advice)
        days = days.fillna(_days(dates.where(year_last), format="mixed", dayfirst=bool(day_first)))
    return days


def _days(dates: pd.Series, **how: object) -> pd.Series:
    with warnings.catch_warnings(action="ignore"):
        moments = pd.to_datetime(dates, errors="coerce", utc=True, **how)
    return (moments - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)


def _matches(texts: pd.Series, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(pa.array(texts), f"^(?:{pattern})$", ignore_case=True), bool)


def _readings(texts: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The numbers with a decimal point, and with a decimal comma. Either may have its digits in groups."""
    texts = texts.str.replace("[\N{MINUS SIGN}\N{EN DASH}]", "-", regex=True)
    texts = texts.str.replace(rf" ?{CURRENCY} ?", "", regex=True).str.replace(
        r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", regex=True
    )
    scale = np.where(texts.str.endswith("%").to_numpy(bool), 100, 1)
    texts = texts.str.replace(r" ?%$", "", regex=True)

    def reading(mark: str, other: str) -> pd.Series:
        group = f"[{other} '\N{RIGHT SINGLE QUOTATION MARK}]"
        whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+)"
        if mark == ".":
            whole = rf"(?:{whole}|[1-9]\d?(?:,\d\d)+,\d{{3}})"  # as in India
        valid = _matches(texts, rf"[+-]?(?:(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?|inf|infinity)")
        bare = texts.where(valid).str.replace(group, "", regex=True).str.replace(",", ".", regex=False)
        return pd.Series(np.asarray(pc.cast(pa.array(bare), pa.float64())) / scale, texts.index)

    return reading(".", ","), reading(",", ".")
