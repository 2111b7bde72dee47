import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

import jaxbandit as jb
from jaxbandit.environments import Log
from jaxbandit.offpolicy import evaluate, reward_model
from jaxbandit.offpolicy.evaluation import is_fixed
from jaxbandit.policies import Constant, EpsilonGreedy, Uniform
from tests.logs import FOUR_ROWS, simulated


def believing_the_truth(policy, log):
    state = policy.init(log.problem())
    return state._replace(fit=state.fit._replace(coef=jnp.array([[0, 1], [0.4, 0]])))


def test_four_rows():
    found = evaluate(Log(data=FOUR_ROWS), Constant(0))
    assert (found.ips.value, found.matched) == (0.5, 2)
    assert "<th>self-normalised IPS</th> <td>0.3333</td>" in " ".join(found._repr_html_().split())
    assert found.snips.value == pytest.approx(1 / 3) and found.effective_rows == pytest.approx(36 / 20)
    assert found.ips.se == pytest.approx(np.std([2, 0, 0, 0], ddof=1) / 2)
    # Each row of arm 0 is predicted by the other's reward, and the two rows of arm 1 by their mean.
    assert found.dr.value == pytest.approx((0 + 2 * 1 + 1 + 4 * -1 + 0.5 + 0.5) / 4)
    assert evaluate(Log(data=FOUR_ROWS), Uniform()).ips.value == pytest.approx((1 + 0.625) / 4)


@pytest.mark.parametrize(("policy", "matched"), [(Constant(2), 0), (Uniform(), 4)])
def test_an_arm_that_was_never_logged_has_no_value(policy, matched):
    log = Log(data=FOUR_ROWS, arms=3)
    found, replayed = evaluate(log, policy), jb.simulate(log, policy, trials=3)
    assert found.matched == matched and np.isnan([found.ips, found.snips, found.dr]).all()
    assert np.isnan(replayed.value_mean) and (matched or not replayed.matched.any())


def test_one_matched_row_rules_out_no_value():
    found = evaluate(Log(data=FOUR_ROWS | {"arm": [0, 1, 1, 1]}), Constant(0))
    assert found.snips.value == 1 and np.isnan(found.snips.se) and {each[2:] for each in found[:3]} == {(0, 1)}


def test_intervals_cover_the_true_value_at_their_stated_rate():
    logs, greedy = 512, EpsilonGreedy(0.0)
    parts = [Log(data=simulated(rows=logs * 300), standardise=False)]
    while len(parts) < logs:
        parts = [half for part in parts for half in part.split()]
    problem, truths = parts[0].problem(), np.array([0.5, 0.45, 0.58])
    policies = (
        (Constant(0), Constant(0).init(problem)),
        (Uniform(), Uniform().init(problem)),
        (greedy, believing_the_truth(greedy, parts[0])),
    )
    found = [[evaluate(log, policy, state)[:3] for policy, state in policies] for log in parts]
    value, _, low, high = np.transpose(found)  # each [estimators, policies, logs]
    covered = (low <= truths[:, None]) & (truths[:, None] <= high)
    assert covered.mean(2).min() > 0.94 and ((high - low).mean(2) < 1.25 * 2 * 1.96 * value.std(2)).all()
    assert (abs(value.mean(2) - truths) < 3.5 * value.std(2) / np.sqrt(logs)).all()
    ips, _, dr = value.std(2)
    assert dr[2] < 0.9 * ips[2]


def test_a_randomised_policy_is_the_mixture_of_its_parts():
    log, greedy = Log(data=simulated(rows=300), standardise=False), EpsilonGreedy(0.0)
    state = believing_the_truth(greedy, log)
    parts, mixed = (evaluate(log, greedy, state), evaluate(log, Uniform())), evaluate(log, EpsilonGreedy(0.5), state)
    assert mixed.ips.value == pytest.approx(np.mean([part.ips.value for part in parts]), abs=0.02)
    assert mixed.matched == 300 > parts[0].matched and parts[0].effective_rows < 0.8 * mixed.effective_rows


def test_a_policy_that_learns_needs_a_state():
    log = Log(data=FOUR_ROWS)
    with pytest.raises(jb.InputError, match="LinUCB learns: replay it"):
        evaluate(log, jb.policies.LinUCB())
    with pytest.raises(jb.InputError, match="log must be an instance of Log"):
        evaluate(jb.environments.PerArm(), Uniform())
    wider = jb.policies.LinUCB().init(jb.Problem("per-arm", 2, 5))
    with pytest.raises(jb.InputError, match=r"shape \(5,\), not \(1,\)"):
        evaluate(log, jb.policies.LinUCB(), wider)


def test_a_forced_round_does_not_pass_for_what_a_policy_has_learned():
    log, policy = Log(data=FOUR_ROWS), jb.policies.Greedy(start=1)
    with pytest.raises(jb.InputError, match="forced to play arm 0"):
        evaluate(log, policy, policy.init(log.problem()))


def test_a_policy_that_learns_only_in_update_is_not_fixed():
    class Counting(Uniform):
        def init(self, problem):
            return 0

        def act(self, state, key, context):
            return jb.policies.choose(jnp.zeros(2), key), state

        def update(self, state, context, decision, reward):
            return state + reward

    assert not is_fixed(Counting(), jb.Problem("per-arm", 2, 1))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(2, 40), st.integers(1, 30), st.data())
def test_no_prediction_depends_on_its_own_reward(rows, dim, data):
    generator, row = np.random.default_rng(rows * dim), data.draw(st.integers(0, rows - 1))
    X, y, known = generator.normal(size=(rows, dim)), generator.normal(size=rows), generator.random(rows) < 0.7
    other = y + 100 * ((np.arange(rows) == row) | ~known)
    assert reward_model.cross_fitted(X, y, known)[row] == reward_model.cross_fitted(X, other, known)[row]


@pytest.mark.parametrize("dim", [5, 80])
def test_the_reward_model_is_the_ridge_fit_with_the_least_gcv(dim):
    generator = np.random.default_rng(dim)
    X = generator.normal(size=(50, dim)) * np.geomspace(3, 0.01, dim)
    y = 2 + X[:, 0] + generator.normal(size=50)

    def gcv(alpha):
        hat = Ridge(alpha).fit(X, np.eye(50)).predict(X)
        freedom = 50 - reward_model.CAUTION * np.trace(hat)
        return np.square(y - hat @ y).sum() / freedom**2 if freedom > 0 else np.inf

    expected = Ridge(min(reward_model.PENALTIES * np.linalg.norm(X - X.mean(0), 2) ** 2, key=gcv)).fit(X, y)
    np.testing.assert_allclose(np.append(*reward_model.ridge(X, y)), [*expected.coef_, expected.intercept_], atol=1e-9)
