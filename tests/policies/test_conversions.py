"""No conversion may lose a value, or what an array says about its values."""

import jax
import numpy as np
import pandas as pd
import pytest

import jaxbandit as jb
from jaxbandit.policies import LinUCB

PROBLEM, KEY = jb.Problem("per-arm", 1, 1), jax.random.key(0)


def coefficient(context, reward):
    decision, state = LinUCB().act(LinUCB().init(PROBLEM), KEY, context)
    return float(LinUCB().coefficients(LinUCB().update(state, context, decision, reward))[0, 0])


@pytest.mark.parametrize("whole", [int, np.int64, np.uint64, lambda value: np.array(value, np.int64)])
def test_whole_numbers_past_32_bits_keep_their_value(whole):
    assert coefficient(np.ones(1), whole(3 * 10**9)) == pytest.approx(1.5e9)
    assert coefficient(np.array([whole(3 * 10**9)]), 3.0) == pytest.approx(1e-9, abs=1e-14)


@pytest.mark.parametrize(
    ("contexts", "cause"),
    [
        (np.ma.masked_array([[1.0], [2]], [[False], [True]]), "not finite, at index 1, 0"),
        (pd.DataFrame({"x": [1, None]}, dtype="Int64"), "not finite, at index 1, 0"),
        (np.array([[1], [2j]]), "it holds complex"),
        (np.array([["2020"], ["2021"]], "datetime64[Y]"), "it holds datetime"),
        (np.array([[1.7e9], [1.7e9 + 1]]), "would lose its differences"),
    ],
)
def test_what_floats_cannot_hold_is_refused(contexts, cause):
    with pytest.raises(jb.InputError, match=cause):
        LinUCB().warm_start(LinUCB().init(PROBLEM), contexts, [0, 0], [0, 1])
    with pytest.raises(jb.InputError, match=cause):
        jb.lasso.solve(contexts, [0, 1], 0.1)


def test_whole_floats_serve_as_counts():
    assert jb.policies.LassoBandit(q=2.0).q == 2
    results = jb.sweep(
        jb.environments.Shared(), jb.policies.Uniform(), {"dim": np.logspace(1, 3, 3)}, horizon=1e1, trials=1.0
    )
    assert results.summary()[["dim", "horizon"]].to_numpy().tolist() == [[10, 10], [100, 10], [1000, 10]]
