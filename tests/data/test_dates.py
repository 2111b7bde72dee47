import datetime as dt
import re
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxbandit import InputError
from jaxbandit.environments import Table

EPOCH = dt.date(1970, 1, 1)


def read(column):
    return Table({"x": column}, np.arange(len(column)) % 2, standardise=False)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.dates(dt.date(1200, 1, 1), dt.date(2900, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%A, %B %d, %Y"]),
)
def test_dates_read_back(dates, form):
    dates = [*dates, dt.date(1100, 1, 25)]
    assert read([each.strftime(form) for each in dates]).matrix[:, 1].tolist() == [(x - EPOCH).days for x in dates]


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        (["1970-02", "1971-01"], [31, 365]),
        (["Feb 1970", "January 1971"], [31, 365]),
        (["02/1970", "1/1971"], [31, 365]),
        (["1970Q2", "1971-Q1"], [90, 365]),
        (["25/12/99", "25/01/00"], [10950, 10981]),
        (["25-Jan-68", "25-Jan-70"], [-707, 24]),
        (["25.01.70", "01.02.70"], [24, 31]),
        (["1970-01-02 12:00+06:00", "1970-01-02T12:00:00-06"], [1.25, 1.75]),
        (["12:00 am", "12:00 PM"], [0, 0.5]),
        (["36:00:00", "1 day, 6:00:00"], [1.5, 1.25]),
    ],
)
def test_other_spellings(cells, days):
    assert read(cells).matrix[:, 1].tolist() == days


@pytest.mark.parametrize(
    "cells", [["4.2.10", "4.2.11", "5.1.10"], ["10.11.12", "10.15.7", "9.1.10"], ["2010-11", "2011-12", "2012-13"]]
)
def test_versions_and_seasons_are_categories(cells):
    assert set(read(cells * 2).feature_names[1:]) == {f"x = {cell}" for cell in cells}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"25/03/{year}" for year in range(40, 100)], "row 0: found '25/03/40', expected a year of four digits"),
        (["25-Mar-40", "25-Mar-75", "25-Mar-99"], "expected a year of four digits"),
        (["2024-01-31", "9999-12-31", "2024-03-01"], "row 1: found '9999-12-31'"),
        ([dt.date(2024, 1, 31), dt.date(1, 1, 1), dt.date(2024, 3, 1)], "row 1: found '0001-01-01'"),
        (np.array(["2024-01-31", "9999-12-31"], "datetime64[s]"), "row 1: found '9999-12-31"),
        (["2024-01-31 10:61", "2024-01-31 10:51", "2024-01-31 10:41"], "row 0"),
    ],
)
def test_an_ambiguous_or_impossible_date_is_refused_with_its_row(cells, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(cells)


DAYS = pd.to_datetime(["1970-01-02", "1970-01-05", "1970-02-01"])
SPANS = DAYS - pd.Timestamp(0)
TYPED = {
    "timestamps": DAYS,
    "timestamps with a zone": DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo"),
    "dates": DAYS.date,
    "durations": SPANS,
    "Python's durations": pd.Series(SPANS.to_pytimedelta(), dtype=object),
    "periods": DAYS.to_period("D"),
    "Arrow's dates": pd.arrays.ArrowExtensionArray(pa.array(DAYS.date)),
    "Arrow's durations": pd.arrays.ArrowExtensionArray(pa.array(SPANS)),
}


@pytest.mark.parametrize("kind", TYPED)
def test_a_typed_column_keeps_its_meaning(tmp_path, kind):
    frame = pd.DataFrame({"x": TYPED[kind], "y": [0, 1, 0]})
    frame.to_parquet(tmp_path / "t.parquet")
    for source in (frame, tmp_path / "t.parquet", pa.Table.from_pandas(frame)):
        assert Table(source, "y", standardise=False).matrix[:, 1].tolist() == [1, 4, 31]


def test_weeks_are_dates_and_a_missing_time_is_missing():
    weeks = pd.period_range("1970-01-05", periods=3, freq="W")
    assert read(weeks).matrix[:, 1].tolist() == [4, 11, 18]
    assert read(DAYS.insert(0, pd.NaT)).matrix[:, 1:].tolist() == [[4, 1], [1, 0], [4, 0], [31, 0]]


def test_reading_dates_leaves_warnings_alone():
    before = list(warnings.filters)
    dates = pd.date_range("2001-03-25", periods=3000).strftime("%d %b %Y")
    Table(dict.fromkeys("abcdefgh", dates), np.arange(3000) % 2)
    assert warnings.filters == before
