"""The policies that the manual of release 0.2.0 has its reader write."""

import jax.numpy as jnp

import jaxbandit as jb
from jaxbandit.policies.forced_sampling import forced_schedule
from jaxbandit.settings import Count, Positive


class ExploreFirst(jb.policies.GreedyRule):
    rounds: Count = 10

    def estimator(self, problem):
        return jb.estimators.Lasso(alpha=lambda t, dim: 0.5 * jnp.sqrt(jnp.log(dim) / t))

    def decide(self, state, key, context):
        rate = jnp.where(state.decisions <= self.rounds, 1.0, 0.0)
        return jb.policies.choose_or_explore(state.scores(context), key, rate)


class RidgeBandit(jb.policies.ForcedSamplingRule):
    ridge: Positive = 1.0

    def schedule(self, t, design):
        return forced_schedule(t, design.models, q=1)

    def estimators(self, problem):
        return jb.estimators.Ridge(self.ridge), jb.estimators.Ridge(self.ridge)


class UCB1(jb.policies.Policy):
    def init(self, problem):
        return {"pulls": jnp.full(problem.arms, 1e-6), "sums": jnp.zeros(problem.arms)}

    def act(self, state, key, context):
        bonus = jnp.sqrt(2 * jnp.log(2 + state["pulls"].sum()) / state["pulls"])
        return jb.policies.choose(state["sums"] / state["pulls"] + bonus, key), state

    def update(self, state, context, decision, reward):
        played = jnp.arange(len(state["pulls"])) == decision.arm
        return {"pulls": state["pulls"] + played, "sums": state["sums"] + played * reward}
