import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxbandit as jb
from jaxbandit.policies import Constant, LinUCB, Uniform
from jaxbandit.settings import NonNegative
from jaxbandit.study.axes import expand
from tests.study.small import ENV, LINUCB, SIZES, STUDY, assert_same, write, write_own_study


class Noisy(Uniform):
    noise: NonNegative = 0.0


def labels(results):
    return [row.labels for row in results.rows]


def combinations(table, **options):
    return expand(table, lambda name: name == "q", **options)[1]


def test_a_sweep_equals_simulating_each_setting():
    results = jb.sweep(ENV, LINUCB, {"radius": np.array([0.1, 1]), "noise": [0.05, 0.5]}, **SIZES)
    pairs = [(noise, radius) for noise in (0.05, 0.5) for radius in (0.1, 1)]
    assert_same(results, [jb.simulate(ENV.replace(noise=noise), LinUCB(radius), **SIZES) for noise, radius in pairs])
    assert results.summary()[["noise", "radius"]].to_records(index=False).tolist() == pairs
    assert results.summary()["regret_mean"].nunique() == 4


def test_a_study_file_equals_the_same_sweep(tmp_path):
    assert_same(jb.run(write(tmp_path, STUDY)), jb.sweep(ENV, LINUCB, {"radius": [0.1, 1]}, **SIZES))


def test_a_users_policy_runs_from_a_study_file(tmp_path):
    assert_same(jb.run(write_own_study(tmp_path, "beside")), [jb.simulate(ENV, Constant(1), **SIZES)] * 2)


def test_numeric_settings_compile_once_and_each_shape_once():
    traces = []

    class Counted(Noisy):
        def act(self, state, key, context):
            traces.append(context.shape)
            return super().act(state, key, context)

    grid = {"policy.noise": jb.Range(0, 1, 7), "signal": [1, 2, 3], "dim": [4, 5]}
    assert len(jb.sweep(ENV, Counted(), grid, horizon=50, trials=1)) == 42
    assert sorted(traces) == [(4,), (4,), (5,), (5,)]  # once for its version, and once to compile


def test_settings_go_to_their_owners():
    policies = {"a": LINUCB, "b": LINUCB, "fixed": Constant()}
    results = jb.sweep(ENV, policies, {"radius": 2.0, "b.ridge": [1, 3], "arm": [np.int64(1)]}, **SIZES, seed=[4])
    assert labels(results) == [
        {"policy": "a", "seed": 4, "radius": 2},
        {"policy": "b", "seed": 4, "radius": 2, "ridge": 1},
        {"policy": "b", "seed": 4, "radius": 2, "ridge": 3},
        {"policy": "fixed", "seed": 4, "arm": 1},
    ]
    assert_same(results.where(ridge=3), [jb.simulate(ENV, LinUCB(2, 3), **SIZES, seed=4)])


def test_a_random_search_with_tied_settings():
    grid = {"radius": {"low": 0.1, "high": 10, "log": True}, "noise": [0.1, 0.2], "signal": [1, 2]}
    table = jb.sweep(ENV, LINUCB, grid, samples=3, together=["noise", "signal"], **SIZES).summary()
    assert len(table) == 6 and table["radius"].nunique() == 3
    assert set(zip(table["noise"], table["signal"], strict=True)) == {(0.1, 1), (0.2, 2)}


def test_ranges():
    assert [each["h"] for each in combinations({"h": jb.Range(0, 0.3, 4)})] == [0, 0.1, 0.2, 0.3]
    assert [each["h"] for each in combinations({"h": jb.Range(0.001, 10, 5, log=True)})] == [0.001, 0.01, 0.1, 1, 10]
    assert [each["q"] for each in combinations({"q": jb.Range(1, 3, 9)})] == [1, 2, 3]


def test_a_logarithmic_search_is_uniform_in_the_exponent():
    from scipy.stats import kstest

    drawn = combinations({"h": jb.Range(0.01, 100, log=True), "g": jb.Range(0.01, 100, log=True)}, samples=2000)
    h, g = np.log10([[each["h"], each["g"]] for each in drawn]).T
    assert kstest(h, "uniform", (-2, 4)).pvalue > 0.01 and abs(np.corrcoef(h, g)[0, 1]) < 0.1


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 20), st.integers(0, 20), st.integers(0, 2**32 - 1))
def test_more_samples_keep_the_earlier_ones(samples, more, seed):
    table = {"h": jb.Range(1, 2), "g": jb.Range(1, 100, log=True)}
    few = combinations(table, samples=samples, seed=seed)
    assert combinations(table, samples=samples + more, seed=seed)[:samples] == few
    assert len(few) == samples and all(1 <= each["h"] <= 2 and 1 <= each["g"] <= 100 for each in few)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"grid": {"radiu": [1]}}, "Did you mean 'radius'"),
        ({"grid": {"linucb.radiu": [1]}}, "Did you mean 'linucb.radius'"),
        ({"grid": {"radius": []}}, "radius is an empty list"),
        ({"grid": {"radius": [1, -1]}}, "radius = -1"),
        ({"grid": {"radius": [[1, 2]]}}, "radius holds several values"),
        ({"grid": {"radius": None}}, "radius = None"),
        ({"grid": {"radius": [1], "policy.radius": [2]}}, "radius twice"),
        ({"grid": {"horizon": [10, 20]}}, "pass a list as the argument `horizon`"),
        ({"grid": ["radius"]}, "grid must map"),
        ({"grid": {"radius": range(10**12)}}, "more than 100,000 values"),
        ({"grid": {"radius": range(1000), "ridge": range(1, 1000)}}, "999,000 settings"),
        ({"grid": {"radius": jb.Range(0, 1)}}, "`samples`"),
        ({"grid": {"radius": [1]}, "samples": 3}, "`samples` is given"),
        ({"grid": {"radius": [1, 2], "ridge": [1]}, "together": ["radius", "ridge"]}, "radius has 2, ridge has 1"),
        ({"grid": {"radius": [1], "noise": [1]}, "together": ["radius", "noise"]}, "same owner"),
        ({"together": "radius"}, "together"),
        ({"policy": Noisy(), "grid": {"noise": [1]}}, "'policy.noise' or 'environment.noise'"),
        ({"policy": [LINUCB, LINUCB]}, "'linucb' is repeated"),
        ({"policy": []}, "empty"),
        ({"policy": "linucb"}, "must be an instance of Policy"),
        ({"trials": 10**9}, "too large for this machine"),
        ({"trials": 10**4, "horizon": 1000, "checkpoints": 1000, "grid": {"radius": range(5000)}}, "output folder"),
        ({"client": "localhost"}, "must be a Dask Client"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, message):
    with pytest.raises(jb.InputError, match=message):
        jb.sweep(**{"env": ENV, "policy": LINUCB, **SIZES, **arguments})
