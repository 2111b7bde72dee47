import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import binomtest

import jaxbandit as jb
from jaxbandit.environments import Log
from jaxbandit.environments.log import LoggedRows
from jaxbandit.offpolicy.estimates import estimate
from jaxbandit.offpolicy.intervals import lower_limit, upper_limit
from jaxbandit.policies import Constant, Uniform
from tests.logs import simulated

LOGGERS = {
    "uniform": lambda generator, x, arms: np.full((len(x), arms), 1 / arms),
    "rare first arm": lambda generator, x, arms: np.tile(softmax(np.linspace(-1.5, 1.5, arms)), (len(x), 1)),
    "softmax": lambda generator, x, arms: softmax(3 * (x[:, None] - 0.5) * np.linspace(-2, 2, arms), axis=1),
    "epsilon-greedy": lambda generator, x, arms: 0.1 / arms + 0.9 * np.eye(arms)[(x * arms).astype(int)],
    "dirichlet": lambda generator, x, arms: generator.dirichlet(np.ones(arms), len(x)),
}


def coverage(logger, arms, rate, logs, rows=2000):
    """Of each estimator, for arm 0. Its mean reward rises with x, and is `rate` on average."""
    generator, covered = np.random.default_rng(arms), []
    for _ in range(logs):
        x = generator.random(rows)
        chances = LOGGERS[logger](generator, x, arms)
        played = (chances.cumsum(1) < generator.random((rows, 1))).sum(1).clip(max=arms - 1)
        paid = generator.random(rows) < rate + min(rate, 1 - rate) * (2 * x - 1) * (played == 0)
        logged = LoggedRows(x[:, None], played, paid.astype(float), chances[np.arange(rows), played])
        found = estimate(logged, arms, lambda arm: np.full(rows, float(arm == 0)), (0, 1))
        if found.matched:
            assert all(0 <= each.low < each.high <= 1 for each in found[:3])
            covered.append([each.low <= rate <= each.high for each in found[:3]])
    return np.mean(covered, 0)


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.001, 0.02, 0.5, 0.999])
@pytest.mark.parametrize("arms", [2, 10, 50])
@pytest.mark.parametrize("logger", LOGGERS)
def test_intervals_cover_at_any_rate_and_with_skewed_propensities(logger, arms, rate):
    assert coverage(logger, arms, rate, logs=1000).min() >= 0.93


def test_intervals_cover_at_a_real_click_rate():
    assert coverage("uniform", 10, 0.005, logs=300).min() >= 0.93


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(20, 5000), st.floats(0, 1))
def test_for_equal_weights_on_clicks_the_limits_are_clopper_and_pearsons(rows, share):
    clicks = (np.arange(rows) < share * rows).astype(float)
    exact = binomtest(int(clicks.sum()), rows).proportion_ci()
    limits = lower_limit(clicks, 0), upper_limit(clicks, 1)
    np.testing.assert_allclose(limits, exact, atol=0.02 * (exact.high - exact.low))


@pytest.mark.parametrize(("clicks", "exact"), [(0, 0.0183), (1, 0.0275)])
def test_few_clicks_leave_room_above_and_none_below_zero(clicks, exact):
    rows = {"arm": np.arange(400) % 2, "reward": (np.arange(400) < clicks) * 1}
    for each in jb.evaluate(Log(data=rows, uniform=True), Constant(0))[:3]:
        assert each.low == pytest.approx(0, abs=2e-4) and each.low >= 0 and each.high == pytest.approx(exact, rel=0.1)


def test_on_ample_data_the_intervals_are_those_of_the_normal_law():
    for each in jb.evaluate(Log(data=simulated(rows=10_000)), Constant(0))[:3]:
        assert each.high - each.low == pytest.approx(2 * 1.96 * each.se, rel=0.05)


def test_the_chance_of_treatment_is_not_the_propensity():
    rows = {"arm": (np.arange(1000) % 5 == 0) * 1, "reward": np.arange(1000) % 2, "propensity": np.full(1000, 0.2)}
    for use in jb.evaluate, jb.simulate, jb.sweep:
        with pytest.raises(jb.InputError, match="mean weight 4"):
            use(Log(data=rows), Constant(0))


def test_a_greedy_logger_tells_nothing_of_the_contexts_in_which_it_shunned_an_arm():
    x = np.linspace(0, 1, 1000)  # arm 0 pays where x < 1/2, and was played only there
    log = Log(data={"x": x, "arm": (x > 0.5) * 1, "reward": (x < 0.5) * 1, "propensity": np.ones(1000)})
    found = jb.evaluate(log, Constant(0))
    assert all(0.45 < each.low < 0.5 and each.high == 1 for each in found[:3]) and found.uncovered == 0.5
    with pytest.raises(jb.InputError, match="could play only 1 of the 2 arms"):
        jb.simulate(log, Constant(0))
    summary = jb.sweep(log, Constant(0), trials=2).summary()
    assert summary["value"].isna().all() and summary["uncovered"].tolist() == [0.5]


def test_one_tiny_propensity_does_not_spoil_a_replay():
    rows = simulated(rows=10_000).assign(arm=np.arange(10_000) % 2, propensity=0.5)
    rows.loc[7, "propensity"] = 1e-4
    log = Log(data=rows)
    assert jb.simulate(log, Uniform(), trials=2).matched[:, -1].min() > 4800 and "bias" in log.notes[-1]


def test_propensities_that_leave_no_rows_give_no_value():
    generator = np.random.default_rng(0)
    chances = generator.dirichlet(np.full(30, 0.1), 3000)
    arm = np.array([generator.choice(30, p=each) for each in chances])
    rows = {"arm": arm, "reward": arm % 2, "propensity": chances[np.arange(3000), arm]}
    for use in jb.simulate, jb.sweep:
        with pytest.raises(jb.InputError, match="cannot be replayed: the least propensity"):
            use(Log(data=rows), jb.policies.LinUCB())


def month(seed, columns=("age", "income"), shift=0.0, arms="ab"):
    """Arm a pays where age is above 40, and any other arm elsewhere."""
    generator = np.random.default_rng(seed)
    age, arm = generator.normal(40 + shift, 10, 2000), generator.choice(list(arms), 2000)
    rows = pd.DataFrame({"age": age, "income": generator.normal(size=2000)})[list(columns)]
    return rows.assign(arm=arm, reward=1 * ((arm == "a") == (age > 40)), propensity=1 / len(arms))


@pytest.mark.parametrize("change", [{"columns": ("income", "age")}, {"shift": 15}, {"arms": "abc"}])
def test_a_state_is_held_only_on_rows_that_are_encoded_as_its_own(change):
    first, policy = Log(data=month(0)), jb.policies.LinUCB()
    state = policy.warm_start(policy.init(first.problem()), *first.rows())
    with pytest.raises(jb.InputError, match="like=first"):
        jb.evaluate(Log(data=month(1, **change)), policy, state)
    if "arms" not in change:
        assert jb.evaluate(Log(data=month(1, **change), like=first), policy, state).snips.value > 0.97


def test_a_text_names_an_arm_by_its_label():
    log = Log(data={"arm": [1, 2, 3] * 20, "reward": [1, 0, 0] * 20}, uniform=True)
    assert [jb.evaluate(log, Constant(arm)).ips.value for arm in ("1", 1, 0)] == [1, 0, 1]
    assert jb.simulate(log, Constant("1"), trials=2).value_mean == 1
    summary = jb.sweep(log, Constant(), {"policy.arm": [1, 0]}, trials=2).summary()
    assert summary[["arm_label", "value"]].to_numpy().tolist() == [["2", 0], ["1", 1]]
    with pytest.raises(jb.InputError, match="unknown arm 'benign'"):
        jb.simulate(log, Constant("benign"))
