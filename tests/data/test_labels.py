"""An arm's label is a name: no two are merged, and no row is dropped, on a guess."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxbandit import InputError
from jaxbandit.environments import Log, Table


def rows(labels, repeats=4):
    return "x\ty\n" + "".join(f"{row / 2}\t{label}\n" for row, label in enumerate(labels * repeats))


def as_table(source, **settings):
    table = Table(source, "y", **settings)
    return [table.arm_names[arm] for arm in table.outcomes], table.arm_names


def as_log(source, **settings):
    log = Log(source, arm="y", reward="x", uniform=True, **settings)
    return [log.arm_names[arm] for arm in log.rows().arms], log.arm_names


@pytest.mark.parametrize("read", [as_table, as_log])
@pytest.mark.parametrize(
    "labels",
    [
        ["5%", "10%", "none"],
        ["2.1", "2.10", "2.2"],
        ["10%", "$5", "€5"],
        ["0", "1", "unknown"],
        ["01", "1", "2"],
        ["50%", "0.6", "-"],
        ["1000", "1e3", "missing"],
        ["9007199254740992", "9007199254740993"],
    ],
    ids=" ".join,
)
def test_labels_that_are_spelt_differently_are_different_arms(saved, read, labels):
    assert read(saved(rows(labels))) == (labels * 4, tuple(labels))
    assert read(saved(rows(labels)), arms=labels[::-1]) == (labels * 4, tuple(labels[::-1]))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.text("aAn01.,$%-", min_size=1, max_size=4), min_size=2, max_size=4, unique=True))
def test_labels_come_back_as_they_were_or_the_choice_is_put_to_the_user(labels):
    data = {"x": np.arange(2 * len(labels)) / 2, "y": labels * 2}
    try:
        assert as_table(data)[0] == labels * 2
    except InputError as error:
        assert "`arms`" in str(error)
    assert as_table(data, arms=labels)[0] == labels * 2


@pytest.mark.parametrize("read", [as_table, as_log])
@pytest.mark.parametrize(("first", "second"), [("low", "Low"), ("low", "low."), ("1", "1.0")])
def test_spellings_that_may_be_one_arm_are_the_users_to_settle(saved, read, first, second):
    path = saved(rows([first, second, "z"]))
    with pytest.raises(InputError, match=re.escape(f"both {first!r} and {second!r}")):
        read(path)
    assert read(path, arms=[first, "z"])[0] == [first, first, "z"] * 4
    assert read(path, categorical="y")[0] == [first, second, "z"] * 4


def test_a_label_that_may_mean_missing_is_the_users_to_settle(saved):
    path = saved(rows(["EU", "NA", "SA", ""]))
    with pytest.raises(InputError, match="'NA' in 4 rows, which may be an arm or a missing value"):
        as_table(path)
    assert as_table(path, arms=["EU", "NA", "SA"])[0] == ["EU", "NA", "SA"] * 4
    assert as_table(path, arms=["EU", "SA"])[0] == ["EU", "SA"] * 4
    with pytest.raises(InputError, match="row 3: found 'NA', expected the arm that was played"):
        as_log(path, arms=["EU", "SA"])


def test_most_of_a_table_is_not_dropped_unasked(saved):
    path = saved("x,z,y\n" + "1,2,a\n2,3,\n3,1,\n4,2,\n5,1,b\n")
    with pytest.raises(InputError, match="empty in 3 of the 5 rows"):
        Table(path, "y")
    assert Table(path, "y", arms=["a", "b"]).size == 2


def test_numbers_go_by_size_and_match_the_arms_as_numbers(saved):
    assert as_table(saved(rows(["10", "9", "1"])), categorical="y")[1] == ("1", "9", "10")
    assert as_table(saved(rows(["2.0", "1.0"])))[1] == ("1", "2")
    assert as_table(saved(rows(["0,50", "1,25"])), arms=[1.25, 0.5])[0] == ["0.5", "1.25"] * 4
    with pytest.raises(InputError, match=re.escape("found '2.10', expected one of the arms")):
        as_table(saved(rows(["2.1", "2.10", "2.2"])), arms=["2.1", "2.2"])


def test_an_ordered_categorical_keeps_its_order(tmp_path):
    order, cost = ("low", "medium", "high"), [[0, 2, 4], [1, 0, 2], [2, 1, 0]]
    frame = pd.DataFrame({"x": [0.5, 7, 30, 2]})
    frame["y"] = pd.cut(frame["x"], [0, 5, 10, 100], labels=order)
    frame.to_parquet(tmp_path / "t.parquet")
    for source, label in ((frame, "y"), (tmp_path / "t.parquet", "y"), (frame[["x"]], frame["y"])):
        table = Table(source, label, cost=cost)
        assert table.labels == order and table.payoffs[table.outcomes, 2].tolist() == [-4, -2, 0, -4]
    assert as_log(frame)[1] == order
    assert Table(frame.drop(1), "y", cost=cost).labels == order and as_table(frame.drop(1))[1] == ("low", "high")
    assert as_table(frame.assign(y=pd.cut(frame["x"], [0, 5, 10, 100])))[1] == ("(0, 5]", "(5, 10]", "(10, 100]")


def test_a_masked_label_or_feature_is_missing():
    x, y = np.ma.masked_equal([[1], [-999], [3], [5]], -999), np.ma.masked_equal([0, 1, 0, 9], 9)
    table = Table(data=x, label=y, standardise=False)
    assert table.labels == ("0", "1") and table.matrix.tolist() == [[1, 1, 0], [1, 2, 1], [1, 3, 0]]
    with pytest.raises(InputError, match="row 1"):
        Table(data=np.ones((4, 1)), rewards=np.ma.hstack([x, x + 1]))
