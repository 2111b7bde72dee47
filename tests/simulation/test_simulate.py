import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxbandit as jb
from jaxbandit.environments import Environment, Round
from jaxbandit.policies import Constant, Uniform
from jaxbandit.settings import NonNegative
from jaxbandit.simulation.job import checkpoint_rounds
from tests.study.small import ENV, LINUCB, SIZES


class Gap(Environment):
    """Arm 1 pays `gap` more than arm 0, so each round's regret tells which was played."""

    gap: NonNegative = 1.0

    def init(self, key):
        return None

    def problem(self, instance):
        return jb.Problem("per-arm", 2, 1)

    def draw(self, instance, key, t):
        means = self.gap * jnp.arange(2.0)
        return Round(jnp.ones(1), means, means)


def test_chunks_change_no_trial_and_the_next_seed_shares_none():
    def sequences(**arguments):
        return jb.simulate(Gap(), Uniform(), horizon=50, **arguments).regret

    whole = sequences(trials=8)
    assert len(np.unique(whole, axis=0)) == 8
    np.testing.assert_array_equal(sequences(trials=8, chunk=3), whole)
    np.testing.assert_array_equal(sequences(trials=1001)[:8], whole)  # many a call, and a padded last call
    assert len(np.unique([*whole, *sequences(trials=8, seed=1)], axis=0)) == 16


def test_no_key_is_used_twice():
    with jax.debug_key_reuse(True):
        assert jb.simulate(Gap(), Uniform(), horizon=7, trials=2).regret.shape == (2, 7)


def test_a_million_rounds_sum_without_drift():
    result = jb.simulate(Gap(0.1), Constant(0), horizon=10**6, trials=1, checkpoints=7)
    np.testing.assert_allclose(result.regret[0], 0.1 * result.rounds, atol=0.01, rtol=0)
    assert result.rounds[-1] == 10**6


def test_all_policies_face_the_same_draws():
    def per_round(policy):
        return np.diff(jb.simulate(ENV, policy, **SIZES).regret, prepend=0)

    first, second = per_round(Constant(0)), per_round(Constant(1))
    assert ((first > 0) != (second > 0)).all()  # exactly one arm is the best
    for policy in (Uniform(), LINUCB):
        regret = per_round(policy)
        assert (np.isclose(regret, first) | np.isclose(regret, second)).all()


def test_a_longer_horizon_keeps_the_earlier_rounds():
    short = jb.simulate(ENV, Uniform(), **SIZES)
    long = jb.simulate(ENV, Uniform(), horizon=5000, trials=3, checkpoints=range(1, 51))
    np.testing.assert_allclose(long.regret[:, :50], short.regret, rtol=1e-5)


def test_checkpoints_pick_from_the_full_curve():
    every = jb.simulate(ENV, LINUCB, **SIZES)
    some = jb.simulate(ENV, LINUCB, **SIZES, checkpoints=[20, 1, 20, 70])
    assert some.rounds.tolist() == [1, 20, 50]
    np.testing.assert_allclose(some.regret, every.regret[:, [0, 19, 49]], rtol=1e-12)
    assert some.regret_se == pytest.approx(np.std(every.regret[:, -1], ddof=1) / np.sqrt(3))


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 1000), st.integers(1, 10**9))
def test_a_count_of_checkpoints_gives_rising_rounds_to_the_horizon(count, horizon):
    rounds = checkpoint_rounds(count, horizon)
    assert min(count, horizon) / 2 <= len(rounds) <= count
    assert rounds[-1] == horizon and (np.diff(rounds, prepend=0) > 0).all()


def test_scores_that_are_not_numbers_are_counted_and_warned_of():
    class Broken(Uniform):
        def act(self, state, key, context):
            return jb.policies.choose(jnp.full(2, jnp.nan), key), state

    with pytest.warns(jb.UnconvergedWarning, match="150 solves"):
        assert jb.simulate(Gap(), Broken(), **SIZES).unconverged.tolist() == [50, 50, 50]


def test_a_count_of_failures_may_be_kept_in_a_dict():
    class Doubtful(Uniform):
        def init(self, problem):
            return {"unconverged": 2, "other": 5}

        def act(self, state, key, context):
            return jb.policies.choose(jnp.zeros(2), key), state

    with pytest.warns(jb.UnconvergedWarning, match="6 solves"):
        jb.simulate(Gap(), Doubtful(), **SIZES)


def test_estimates_that_stay_zero_are_reported():
    blind = ENV.replace(signal=0, noise=0)
    with pytest.warns(jb.ZeroEstimatesWarning):
        assert "every estimate still zero" in repr(jb.simulate(blind, LINUCB, **SIZES))
    with pytest.warns(jb.ZeroEstimatesWarning):
        assert jb.sweep(blind, LINUCB, **SIZES).summary()["zero_estimates"].tolist() == [3]
    with warnings.catch_warnings(action="error"):
        assert not jb.simulate(ENV, LINUCB, **SIZES).estimate_is_zero.any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"horizon": 0}, "horizon = 0"),
        ({"horizon": 10.5}, "horizon = 10.5"),
        ({"horizon": 10**12}, "horizon"),
        ({"trials": "8"}, "trials = '8'"),
        ({"trials": 10**9}, "too large for this machine"),
        ({"seed": -1}, "seed"),
        ({"chunk": 0}, "chunk"),
        ({"checkpoints": 0}, "checkpoints"),
        ({"checkpoints": [1, [2, 3]]}, "checkpoints"),
        ({"diagnostics": ["puls"]}, "Did you mean 'pulls'"),
        ({"diagnostics": None}, "unknown diagnostic"),
        ({"diagnostics": [lambda state, problem: 0, lambda state, problem: 1]}, "same name"),
        ({"diagnostics": {"pulls": lambda state, problem: 0}}, "'pulls' belongs"),
        ({"policy": jb.policies.LinUCB}, "must be an instance of Policy, not a class; write LinUCB"),
        ({"env": LINUCB}, "must be an instance of Environment, not the policy LinUCB"),
        ({"policy": LINUCB.replace(radius=[1, 2])}, "use `sweep`"),
        ({"policy": Constant(2)}, "the arms are 0 to 1"),
        ({"env": ENV.replace(dim=10**7), "horizon": 10**7}, "too large for this machine"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, message):
    with pytest.raises(jb.InputError, match=message):
        jb.simulate(**{"env": ENV, "policy": LINUCB, **SIZES, **arguments})


def test_the_horizon_is_needed_unless_the_rounds_end():
    class Short(Gap):
        natural_horizon = 50

    assert jb.simulate(Short(), Constant(0), trials=1).regret[0, -1] == 50
    with pytest.raises(jb.InputError, match="give a horizon"):
        jb.simulate(Gap(), Uniform())


def test_a_notebook_shows_the_curve_in_brief():
    page = jb.simulate(Gap(), Constant(0), **SIZES)._repr_html_()
    assert "Mean regret 50 &plusmn; 0 after 50 rounds, 3 trials" in page and page.count("<tr") == 7


@pytest.mark.parametrize("policy", [jb.policies.LinUCB(), jb.policies.LinTS()], ids=repr)
def test_chance_play_is_called_so(policy, recwarn):
    generator = np.random.default_rng(0)
    features = generator.normal(size=(1000, 3))
    label = (features[:, 0] > np.median(features[:, 0])).astype(int)

    def play(scale):
        table = jb.environments.Table(data=scale * features, label=label, standardise=False)
        return jb.simulate(table, policy, trials=4, progress=False)

    assert not play(1).like_uniform and not recwarn.list
    with pytest.warns(jb.UniformPlayWarning, match="no better than uniform play"):
        tiny = play(1e-6)
    assert "no better than uniform play" in repr(tiny) and tiny.uniform_regret.tolist() == [500] * 4


def test_calls_are_kept_short_and_that_changes_no_result(monkeypatch):
    from jaxbandit.simulation import chunk

    def play():
        env = jb.environments.PerArm(arms=2, dim=4, sparsity=2)
        return jb.simulate(env, jb.policies.LinUCB(), horizon=300, trials=2, diagnostics="pulls")

    whole, spans, paced = play(), [], chunk.Player._paced
    monkeypatch.setattr(chunk, "CALL_SECONDS", 0)
    monkeypatch.setattr(chunk, "FIRST_PACE", 7)
    monkeypatch.setattr(chunk.Player, "_paced", lambda *given: (spans.append(s) or s for s in paced(*given)))
    np.testing.assert_equal(play()._by_trial(), whole._by_trial())
    assert {stop - start for start, stop in spans} == {1, 7}
