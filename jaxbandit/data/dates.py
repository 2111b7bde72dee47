"""Dates as days since 1970, and times of day and durations as days."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxbandit.data.cells import extract, matches, require_cells

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
NAME = rf"(?P<name>{'|'.join(MONTHS)})[a-z]*"
WEEKDAY, DAY = r"(?:[a-z]+day,? |(?:mon|tue|wed|thu|fri|sat|sun),? )?", r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
YEAR, ANY_YEAR = r"(?P<year>\d{4})", r"(?P<year>\d{4}|\d\d)"
CLOCK = r"(?P<hour>\d+):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
AT_TIME = rf"(?:(?:t|,? ){CLOCK} ?(?:z|utc|(?P<side>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?)?"
FORMS = (
    rf"{YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?){AT_TIME}",
    rf"(?P<left>\d\d?)(?P<separator>[-/.])(?P<right>\d\d?)[-/.]{ANY_YEAR}{AT_TIME}",
    rf"{WEEKDAY}{DAY}\W+{NAME}\W+{ANY_YEAR}{AT_TIME}",
    rf"{WEEKDAY}{NAME}\W+{DAY}\W+{ANY_YEAR}{AT_TIME}",
    rf"{YEAR}[-/](?P<month>\d\d)",
    rf"(?P<month>\d\d?)/{YEAR}",
    rf"{NAME}\W+{YEAR}",
    rf"{YEAR}[- ]?q(?P<quarter>[1-4])",
    rf"(?:(?P<days>-?\d+) days?,? \+?)?{CLOCK}",
)
NUMBERS = ("year", "month", "day", "left", "right", "quarter", "days", "hour", "minute", "second")
# One of these shows that a column holds versions, such as 4.2.10 and 10.15.7, or seasons, such as 2023-24.
NO_DATE = r"\d\.\d+\.\d\d?|\d+\.\d\.\d\d?|\d+\.\d+\.\d|\d{4}[-/](?:1[3-9]|[2-9]\d|00)"
LONGEST_SPAN = 30  # of years with two digits; beyond it, another cut between the centuries is as likely
CENTURY_TURN = 40  # a span that starts in an earlier year of two digits is in the 2000s
REAL_DAYS = -500_000, 2_000_000  # about the years 600 and 7400; the years 1 and 9999 stand for "never"


def typed_days(cells: pd.Series) -> np.ndarray | None:
    """Of a column whose type is a date, a period or a duration; None for any other."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if cells.dtype.kind not in "Mm":
        return None
    times = np.asarray(pa.array(cells))
    return _real(cells, (times if times.dtype.kind == "m" else times - np.datetime64(0, "D")) / np.timedelta64(1, "D"))


def to_days(texts: pd.Series) -> np.ndarray:
    """Of tidy texts; NaN where one is no date, time or duration."""
    if matches(texts, NO_DATE).any() or (parts := _parts(texts)) is None:
        return np.full(len(texts), np.nan)
    year, month, day, left, right, quarter, days, hour, minute, second = (_number(parts, name) for name in NUMBERS)
    if (is_short := matches(parts["year"], r"\d\d")).any():
        year[is_short] = _with_century(texts[is_short], year[is_short])
    if (is_open := ~np.isnan(left)).any():
        dotted = all(matches(parts["separator"][is_open], r"\."))
        day[is_open], month[is_open] = _day_and_month(texts[is_open], left[is_open], right[is_open], dotted)
    named = np.asarray(pc.index_in(pa.array(parts["name"]), pa.array(MONTHS)), float) + 1
    month = np.fmax(np.fmax(month, named), 3 * quarter - 2)
    date = np.where(np.isnan(year) & ~np.isnan(hour), np.nan_to_num(days), _date(year, month, day))

    is_wrong = (minute > 59) | (second >= 61) | ((hour > 24) & ~np.isnan(year))
    hour = np.where(matches(parts["half"], "[ap]m"), hour % 12 + 12 * matches(parts["half"], "pm"), hour)
    zone = np.nan_to_num(_number(parts, "zone_hours")) + np.nan_to_num(_number(parts, "zone_minutes")) / 60
    hours = np.nansum([hour, minute / 60, second / 3600, np.where(matches(parts["side"], "-"), zone, -zone)], axis=0)
    return _real(texts, np.where(is_wrong, np.nan, date + hours / 24))


def _parts(texts: pd.Series) -> pd.DataFrame | None:
    """A row for each text, with the groups of the first form that it has."""
    waiting, found = texts.str.lower().reset_index(drop=True), []
    for form in FORMS:
        if (fits := matches(waiting, form)).any():
            found.append(extract(waiting[fits], form))
            waiting = waiting[~fits]
    groups = [*NUMBERS, "name", "separator", "half", "side", "zone_hours", "zone_minutes"]
    return pd.concat(found).reindex(range(len(texts)), columns=groups).astype(texts.dtype) if found else None


def _number(parts: pd.DataFrame, name: str) -> np.ndarray:
    digits = pa.array(parts[name])
    return np.array(pc.cast(pc.if_else(pc.equal(digits, ""), None, digits), pa.float64()))


def _with_century(texts: pd.Series, years: np.ndarray) -> np.ndarray:
    """The century turns within the longest gap between the years."""
    used = np.unique(years)
    gaps = np.diff(used, prepend=used[-1] - 100)
    first, span = used[gaps.argmax()], 100 - gaps.max()
    advice = "a year of four digits, as the column does not show which century each year is in"
    require_cells(texts, np.full(len(texts), span <= LONGEST_SPAN), advice)
    return (2000 if first < CENTURY_TURN else 1900) + first + (years - first) % 100


def _day_and_month(texts: pd.Series, left: np.ndarray, right: np.ndarray, dotted: bool) -> tuple[np.ndarray, ...]:
    day_first, month_first = (left > 12).any(), (right > 12).any()
    day_first |= dotted and not month_first  # as in Europe
    if day_first == month_first:
        advice = "a date such as 2024-01-31, as the column does not show whether the day or the month is first"
        require_cells(texts, left == right, advice)
    return (left, right) if day_first else (right, left)


def _date(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    """NaN where the calendar has no such day. Without a day, it is the month's first."""
    months, day = np.nan_to_num(12 * (year - 1970) + month - 1).astype(int), np.nan_to_num(day, nan=1)
    start, end = (each.astype("datetime64[M]").astype("datetime64[D]").astype(int) for each in (months, months + 1))
    return np.where((month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start), start + day - 1, np.nan)


def _real(cells: pd.Series, days: np.ndarray) -> np.ndarray:
    """One stand-in for "never" would leave the other dates all but equal, once they are standardised."""
    is_stand_in = (days < REAL_DAYS[0]) | (days > REAL_DAYS[1])
    require_cells(cells, ~is_stand_in, "a real date; if it stands for none, empty the cell")
    return days
