"""What every policy promises, whatever its kind."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandit as jb
from jaxbandit.environments import Environment, Round
from jaxbandit.policies import KINDS
from jaxbandit.problem import PRIVILEGED, Problem
from jaxbandit.settings import Data
from tests.policies.playing import Game, make_game, play, problem_for

ROUNDS = 60
FORMULAS = ["iwpc-clinical", "iwpc-pharmacogenetic"]
every_kind = pytest.mark.parametrize("kind", KINDS)


@every_kind
@pytest.mark.slow
def test_every_kind_keeps_the_contract(kind):
    jb.testing.check_policy(KINDS[kind](), Problem("per-arm", 3, 93) if kind in FORMULAS else None)


@pytest.mark.parametrize(("kind", "form"), [("dr-lasso", "per-arm"), *((kind, "shared") for kind in FORMULAS)])
def test_a_policy_for_one_form_refuses_the_other_by_name(kind, form):
    with pytest.raises(jb.InputError, match=kind):
        KINDS[kind]().init(Problem(form, 3, 93))


@pytest.mark.parametrize("kind", [kind for kind, policy in KINDS.items() if policy().knows])
def test_a_policy_names_the_knowledge_that_it_lacks(kind):
    policy = KINDS[kind]()
    for name in set(policy.knows) - {"folds"}:  # without which a cross-fitted oracle is the plain one
        with pytest.raises(jb.InputError, match=f"must be told the {name}"):
            policy.init(problem_for(policy).replace(**{name: None}))


def test_only_oracles_know_the_parameters_or_the_support():
    for kind, policy in KINDS.items():
        assert ("oracle" in kind) == bool(set(policy().knows) - {"noise", "sparsity"}), kind
    assert KINDS["sa-lasso"]().knows == KINDS["lasso-bandit"]().knows == ()
    assert KINDS["oful-ls"](noise_guess=1.0).knows == KINDS["lin-ts"](noise_guess=1.0).knows == ()


@every_kind
def test_a_context_of_the_wrong_shape_is_refused(kind):
    policy = KINDS[kind]()
    problem = problem_for(policy)
    with jb.policies.calls.directly():
        state = jax.eval_shape(policy.init, problem)
    with pytest.raises(jb.InputError, match="has shape"):
        jax.eval_shape(policy.act, state, jax.random.key(0), np.ones(problem.context_shape)[..., 1:])


class Playback(Environment):
    """Plays back a game. Arm k has the mean -k, so that a round's regret is the arm played."""

    game: Data

    def init(self, key):
        return None

    def problem(self, instance):
        return self.game.problem

    def draw(self, instance, key, t):
        context, rewards = jnp.asarray(self.game.contexts)[t], jnp.asarray(self.game.rewards)[t]
        return Round(context, -jnp.arange(len(rewards), dtype=float), rewards)


class Prying(jb.policies.LinUCB):
    """Its choices depend on every piece of the truth that reaches it."""

    def decide(self, state, key, context):
        told = [getattr(state.design.problem, name) for name in PRIVILEGED]
        shift = sum(jnp.sum(each) for each in told if each is not None)
        return super().decide(state, key, context + shift)


def simulated_arms(policy, game):
    result = jb.simulate(Playback(game), policy, horizon=ROUNDS, trials=1, checkpoints=ROUNDS, progress=False)
    assert not result.unconverged.any()
    return np.diff(result.regret[0], prepend=0).astype(int)


def test_the_simulator_shows_a_policy_no_future_no_other_reward_and_no_undeclared_truth():
    game, other, now = *(make_game("per-arm", dim=4, rounds=ROUNDS, seed=seed) for seed in range(2)), 45
    arms = simulated_arms(Prying(), game)
    contexts = np.concatenate([game.contexts[:now], other.contexts[now:]])
    rewards = np.where(np.arange(3) == arms[:, None], game.rewards, np.nan)
    rewards[now - 1 :] = other.rewards[now - 1 :]
    lies = other.problem.replace(noise=99.0, sparsity=99.0)
    changed = simulated_arms(Prying(), Game(lies, contexts, rewards))
    np.testing.assert_array_equal(changed[:now], arms[:now])
    assert (changed[now:] != arms[now:]).any()


@pytest.mark.parametrize("kind", ["sa-lasso", "greedy-first", "oful-eg", "lin-ts", "epsilon-greedy", "uniform"])
def test_one_arm_and_one_feature(kind):
    record = play(KINDS[kind](), make_game("per-arm", arms=1, dim=1, noise=0.0, rounds=ROUNDS))
    assert not record.arms.any() and record.valid.all() and not record.unconverged
    assert kind == "lin-ts" or np.allclose(record.propensities, 1)
