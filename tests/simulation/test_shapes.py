import jax.numpy as jnp
import pytest

import jaxbandit as jb
from jaxbandit.environments import Environment, Round
from jaxbandit.policies import Policy, choose

GOOD = Round(jnp.ones(3), jnp.zeros(2), jnp.zeros(2))


def environment(drawn=GOOD, problem=None, **settings):
    class Mine(Environment):
        def init(self, key):
            return None

        def problem(self, instance):
            return problem or jb.Problem("per-arm", 2, 3)

        def draw(self, instance, key, t):
            return drawn

    return Mine(**settings)


def policy(act=lambda decision, state: (decision, state), update=lambda state: state):
    class Own(Policy):
        def init(self, problem):
            return {"sums": jnp.zeros(2, jnp.int32)}

        def act(self, state, key, context):
            return act(choose(jnp.zeros(2), key), state)

        def update(self, state, context, decision, reward):
            return update(state)

    return Own()


@pytest.mark.parametrize("delay", [0, 2])
@pytest.mark.parametrize(
    ("of_environment", "of_policy", "message"),
    [
        ({"problem": (2, 3)}, {}, "Mine.problem must return a Problem, not tuple"),
        ({"drawn": tuple(GOOD)}, {}, "Mine.draw must return a Round, not tuple"),
        ({"drawn": GOOD._replace(context=jnp.ones(4))}, {}, r"`context`.* shape \(3,\), not \(4,\)"),
        ({"drawn": GOOD._replace(means=jnp.ones(3))}, {}, r"`means`.* shape \(2,\), not \(3,\)"),
        ({"drawn": GOOD._replace(rewards=1.0)}, {}, r"`rewards`.* shape \(2,\), not float"),
        ({}, {"act": lambda decision, state: decision}, "Own.act must return a Decision"),
        ({}, {"act": lambda decision, state: (decision._replace(arm=jnp.zeros(1, int)), state)}, "`arm` must be a"),
        ({}, {"update": lambda state: None}, "dict became NoneType"),
        ({}, {"update": lambda state: {"sums": state["sums"][:1]}}, r"\['sums'\] went from int32\[2\] to int32\[1\]"),
        ({}, {"update": lambda state: {"sums": state["sums"] / 2}}, r"from int32\[2\] to float32\[2\]"),
    ],
)
def test_a_wrong_shape_is_refused_by_name(of_environment, of_policy, message, delay):
    with pytest.raises(jb.InputError, match=message):
        jb.simulate(environment(**of_environment, delay=delay), policy(**of_policy), horizon=3, trials=1)


def test_a_users_policy_is_traced_once_for_its_version_and_once_to_compile():
    traces = []

    class Noting(jb.policies.LinUCB):
        def init(self, problem):
            traces.append(problem)
            return super().init(problem)

    jb.sweep(jb.environments.PerArm(dim=2), Noting(), {"radius": [1, 2]}, horizon=3, trials=40)
    assert len(traces) == 2
