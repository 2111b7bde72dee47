"""The functions of one trial, batched over settings and trials and compiled for the device."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata

from jaxbandit.environments import Environment
from jaxbandit.loops import on_cpu
from jaxbandit.policies import Policy
from jaxbandit.simulation import trial as one
from jaxbandit.simulation.diagnostics import Diagnostic
from jaxbandit.simulation.job import Job
from jaxbandit.tracing import as_version, program

# Each core has its own trials, so XLA should not split operations over threads or hand them to libraries. Either
# would also keep the loop over rounds from compiling to one kernel.
CPU_OPTIONS = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",  # one operation at a time
}


class Stack(NamedTuple):
    """Policies that differ only in their leaves, as one pytree with a leading axis."""

    number: Array  # which gives that axis to a policy with no leaves
    policies: Policy

    @staticmethod
    def of(policies: Sequence[Policy], width: int) -> "Stack":
        padded = [*policies, *[policies[-1]] * (width - len(policies))]
        return Stack(np.arange(width), jax.tree.map(lambda *leaves: np.stack(leaves), *padded))  # type: ignore[arg-type]


class Played(NamedTuple):
    arms: Array  # [length]
    regret: Array | None  # [length]
    failures: Array  # [] so far
    estimate_is_zero: Array  # []
    weights: Array | None  # [dim]


class Programs(NamedTuple):
    """Trials and segments have a leading axis of trials; the rest have settings, then trials."""

    blank: Callable[[], one.Progress]  # memory for `begin` to fill
    new_trials: Callable[..., one.Trial]
    begin: Callable[..., one.Progress]
    draw: Callable[..., one.Segment]
    play: Callable[..., tuple[one.Progress, Played]]
    diagnose: Callable[..., dict[str, Array]] | None = None


def compile_programs(job: Job) -> Programs:
    """Compile for the default device, from shapes alone. A repeat with the same shapes and version is free."""
    with as_version(job.version):
        return _compile(job)


def _compile(job: Job) -> Programs:
    horizon, plan = job.horizon, job.plan
    env, stack = jax.eval_shape(_as_given, job.env.bare(), Stack.of(job.policies[:1], plan.settings))
    diagnostics = tuple((name, function) for name, function in job.diagnostics.items() if function)
    index, indices = jax.ShapeDtypeStruct((), jnp.int32), jax.ShapeDtypeStruct((plan.trials,), jnp.int32)
    new_trials = _trace(_new_trials, env, jax.ShapeDtypeStruct((), jnp.uint32), indices)
    trials = new_trials.out_info
    draw = _trace(_draw, env, trials, index, plan.length, plan.batch, static=(3, 4))
    progress = _trace(_begin, env, stack, trials, horizon, job.capacity, None, static=(3, 4)).out_info
    begin = _trace(_begin, env, stack, trials, horizon, job.capacity, progress, static=(3, 4), donate=5)
    blank = _trace(_blank, jax.tree.structure(progress), tuple(jax.tree.leaves(progress)), static=(0, 1))
    traced = {"blank": blank, "new_trials": new_trials, "begin": begin, "draw": draw}
    if diagnostics:
        traced["diagnose"] = _trace(_diagnose, env, trials, progress, diagnostics, static=(3,))

    def compile_play(one_kernel: bool) -> Any:
        lowered = _trace(_play, stack, progress, draw.out_info, index, index, one_kernel, static=(5,), donate=1).lower()
        if one_kernel and jax.__version_info__ < (0, 12) and "custom_call @lapack" in lowered.as_text():
            return compile_play(False)  # trying would fail, and print XLA's error
        return lowered.compile()

    with ThreadPoolExecutor(1) as pool:
        others = {name: pool.submit(each.lower().compile) for name, each in traced.items()}
        try:
            play = compile_play(on_cpu())
        except jax.errors.JaxRuntimeError:  # before JAX 0.12, one kernel cannot hold a sort or a library call
            play = compile_play(False)
    return Programs(play=play, **{name: future.result() for name, future in others.items()})


def _trace(function: Any, *arguments: Any, static: tuple[int, ...] = (), donate: int | tuple[()] = ()) -> Any:
    options = {
        "static_argnums": static,
        "donate_argnums": donate,
        "compiler_options": CPU_OPTIONS if on_cpu() else None,
    }
    return program(function, *arguments, **options).trace(*arguments)


def _each(function: Callable[..., Any], *batched: Any) -> Any:
    """Map over a leading axis: in lockstep on a GPU, and in turn on a CPU, where every loop then does just its work."""
    if not on_cpu():
        return jax.vmap(function)(*batched)
    if len(jax.tree.leaves(batched)[0]) > 1:
        return lax.map(lambda arguments: function(*arguments), batched)
    return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], function(*jax.tree.map(lambda leaf: leaf[0], batched)))


def _as_given(*arguments: Any) -> Any:
    return arguments


def _new_trials(env: Environment, seed: Array, indices: Array) -> one.Trial:
    return _each(functools.partial(one.new_trial, env, seed), indices)


def _blank(structure: Any, leaves: tuple[jax.ShapeDtypeStruct, ...]) -> one.Progress:
    return jax.tree.unflatten(structure, [jnp.zeros(leaf.shape, leaf.dtype) for leaf in leaves])


def _begin(env: Environment, stack: Stack, trials: one.Trial, horizon: int, capacity: int, spent: Any) -> one.Progress:
    """`spent` is a finished progress whose memory is reused: fresh pages cost more than filling them."""

    def begin(_: Array, policy: Policy) -> one.Progress:
        return _each(lambda trial: one.begin(env, policy, trial, horizon, capacity), trials)

    progress = _each(begin, *stack)
    progress = jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), progress)  # a weak type would change as it is played
    # JAX drops an argument that goes unused. With `keep_unused` it would never release the program.
    count, _ = lax.optimization_barrier((progress.invalid, spent))
    return progress._replace(invalid=count)


def _draw(env: Environment, trials: one.Trial, first: Array, length: int, batch: int) -> one.Segment:
    return _each(lambda trial: one.draw_segment(env, trial, first, length, batch), trials)


def _play(
    stack: Stack, progress: one.Progress, segments: one.Segment, start: Array, stop: Array, one_kernel: bool
) -> tuple[one.Progress, Played]:
    def play(policy: Policy, progress: one.Progress, segment: one.Segment) -> tuple[one.Progress, Played]:
        progress, arms = (_play_as_one_kernel if one_kernel else one.play)(policy, progress, segment, start, stop)
        regret = one.regrets(segment, arms)
        return progress, Played(
            arms, regret, one.failures(progress), one.estimate_is_zero(progress), one.weights(progress)
        )

    return _each(lambda _, policy, each: _each(functools.partial(play, policy), each, segments), *stack, progress)


def _play_as_one_kernel(*arguments: Any) -> tuple[one.Progress, Array]:
    """Have XLA compile the rounds whole. Dispatching each small operation takes longer than its arithmetic."""

    def call(policy: Policy, progress: one.Progress, segment: one.Segment, start: Array, stop: Array) -> Any:
        # Before JAX 0.12, an argument that goes unused aborts XLA. So `start` reads them all, and stays as it is.
        leaves = jax.tree.leaves((policy, progress, segment))
        leaves = [jax.random.key_data(x) if jnp.issubdtype(x.dtype, jax.dtypes.prng_key) else x for x in leaves]
        zeros = sum(jnp.count_nonzero(leaf.ravel()[:1] == 0).astype(start.dtype) for leaf in leaves)
        return one.play(policy, progress, segment, jnp.maximum(start, -zeros), stop)

    progress, arms = jax.jit(call)(*arguments)
    return progress, set_xla_metadata(arms, xla_cpu_small_call="true", inlineable="false")  # marks the call


def _diagnose(
    env: Environment, trials: one.Trial, progress: one.Progress, diagnostics: tuple[tuple[str, Diagnostic], ...]
) -> dict[str, Array]:
    def measure(trial: one.Trial, progress: one.Progress) -> dict[str, Array]:
        return {name: diagnose(progress.state, env.problem(trial.instance)) for name, diagnose in diagnostics}

    return _each(lambda each: _each(measure, trials, each), progress)
