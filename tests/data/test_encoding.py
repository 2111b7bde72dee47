"""An encoding is fitted on some rows, and applied to others."""

import numpy as np
import pandas as pd
import pytest

from jaxbandit import InputError
from jaxbandit.environments import Log, Table


def frame(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    x = np.where(rng.random(rows) < 0.1, np.nan, rng.normal(seed, 1 + seed, rows))
    columns = {"town": rng.choice(["Ayr", "Bath", "Cork"], rows), "sex": rng.choice(["f", "m"], rows)}
    return pd.DataFrame({"x": x, "z": rng.random(rows), **columns, "arm": rng.choice(["a", "b"], rows)}).assign(
        reward=rng.random(rows)
    )


def as_table(data, **settings):
    return Table(data, "arm", drop="reward", **settings)


def as_log(data, **settings):
    return Log(data, uniform=True, **settings)


@pytest.mark.parametrize("read", [as_table, as_log])
@pytest.mark.parametrize(("column", "value"), [("x", 1e4), ("z", np.nan), ("town", "Aa"), ("sex", "x")])
def test_in_order_no_row_depends_on_a_later_one(read, column, value):
    changed = frame()
    changed.loc[399, column] = value
    before, after = read(frame(), sample="in-order"), read(changed).replace(sample="in-order")
    np.testing.assert_array_equal(before.matrix[:399], after.matrix[:399])
    assert (before.matrix[399] != after.matrix[399]).any() and "first 100 rows" in "".join(after.notes)


def test_the_prefix_gives_the_means_and_is_the_users_to_choose():
    z = frame()["z"].to_numpy()
    table = as_table(frame(), sample="in-order", features="z", fit_rows=30)
    np.testing.assert_allclose(table.matrix[:, 1], (z - z[:30].mean()) / z[:30].std(), atol=1e-6)


def test_a_column_that_varies_only_after_the_prefix_is_kept():
    late = np.arange(400) >= 200
    table = as_table(frame().assign(z=2023 + late, sex=np.where(late, "m", "f")), sample="in-order")
    for name in ("z", "sex = f"):
        column = table.matrix[:, table.feature_names.index(name)]
        assert len(set(column[late])) == len(set(column[~late])) == 1 and column[0] != column[-1]


@pytest.mark.parametrize("first_read", [as_table, as_log])
def test_other_rows_get_the_same_features_by_name(first_read):
    first, later = first_read(frame()), frame(50, seed=3).iloc[:, ::-1].assign(extra=1.5, arm="b")
    later.loc[0, "town"], later.loc[1, "town"] = "Dover", "CORK"
    second, x = as_log(later, like=first), frame()["x"].fillna(frame()["x"].median())
    expected = (later["x"].fillna(x.median()) - x.mean()) / x.std(ddof=0)
    assert second.feature_names == first.feature_names and second.rows().arms.tolist() == [1] * 50
    np.testing.assert_allclose(second.matrix[:, 1], expected, atol=1e-5)
    assert second.matrix[:2, 4:7].tolist() == [[0, 0, 0], [0, 0, 1]] and "Dover" in "".join(second.notes)


def test_rows_that_do_not_fit_an_encoding_are_refused():
    first = as_log(frame())
    for later, message in (
        (frame().drop(columns="z"), "unknown column 'z'"),
        (frame().assign(z="high"), "column 'z', row 0"),
        (frame().assign(arm="c"), "expected one of the arms a, b"),
    ):
        with pytest.raises(InputError, match=message):
            as_log(later, like=first)
    with pytest.raises(InputError, match="like must be a Table or a Log"):
        as_log(frame(), like="first.csv")


def test_differences_that_float32_would_lose_are_refused():
    data = {"clock": 1.7e9 + np.arange(8) / 2, "gain": np.arange(8) % 3, "arm": [0, 1] * 4}
    with pytest.raises(InputError, match=r"column 'clock'.*float32"):
        Table(data, "arm", standardise=False)
    with pytest.raises(InputError, match=r"column 'clock'.*float32"):
        Log(data, reward="clock", uniform=True)
    with pytest.raises(InputError, match=r"rewards.*float32"):
        Table(np.eye(4), rewards=1.7e9 + np.eye(4))


def test_a_feature_that_gives_the_answer_away_is_refused():
    data = frame().assign(reward=np.arange(400) % 2)
    with pytest.raises(InputError, match="'bought' matches the reward one to one"):
        as_log(data.assign(bought=np.where(data["reward"], "sold", "unsold")))
    with pytest.raises(InputError, match="'paid' is a copy of the reward"):
        as_log(frame().assign(paid=frame()["reward"]))
    with pytest.raises(InputError, match="'paid' is a copy of the reward"):
        Table(frame().assign(paid=frame()["reward"]), rewards=["z", "reward"])
