"""The simulator's draws, for tests that play them in a Python loop."""

import functools

import jax

from jaxbandit.simulation import trial


@functools.partial(jax.jit, static_argnums=1)
def _draw(env, horizon):
    return trial.draw_segment(env, trial.new_trial(env, 0, 0), 0, horizon, horizon)


def first_trial(env, horizon):
    """Its rounds, and the policy's keys."""
    rounds, keys, _ = _draw(env, horizon)
    return jax.device_get(rounds), keys


def stepping(policy):
    """Its `act` and `update`, compiled once for each class."""
    return (functools.partial(jax.jit(method), policy) for method in (type(policy).act, type(policy).update))
