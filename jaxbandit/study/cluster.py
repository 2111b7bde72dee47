"""Runs jobs on the workers of a Dask cluster. They need jaxbandit, but no file system in common."""

import dataclasses
import functools
import itertools
import math
import pickle
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

import jax

from jaxbandit.environments import Environment
from jaxbandit.loops import on_cpu
from jaxbandit.machine import cores
from jaxbandit.settings import InputError
from jaxbandit.simulation.engine import Advance, Engine, Piece, cut
from jaxbandit.simulation.job import Job
from jaxbandit.simulation.plan import CPU_SHARING_CALLS, Plan
from jaxbandit.simulation.versions import trial_version
from jaxbandit.study import identity
from jaxbandit.study.session import Local
from jaxbandit.study.shipping import pack
from jaxbandit.study.spec import Cell
from jaxbandit.tracing import OPAQUE

CONNECT_SECONDS = 5
WORKER_WAIT_SECONDS = 600
TASKS_PER_THREAD = 16  # enough that all finish nearly together
MOST_TASK_STEPS = 10**7  # little to lose with a worker


def connect(address: str) -> Any:
    """A client of the scheduler at `address`."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("running on a cluster needs Dask: install jaxbandit with its `cluster` extra") from None
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None


class Cluster(Local):
    def __init__(self, client: Any) -> None:
        self.client, self.software = client, identity.software()
        if not hasattr(client, "wait_for_workers"):
            raise InputError(f"client must be a Dask Client, not {client!r}")
        if not client.nthreads():
            warnings.warn(f"the scheduler has no workers; waiting up to {WORKER_WAIT_SECONDS} seconds", stacklevel=1)
        try:
            client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
        except TimeoutError:
            raise InputError(f"no worker joined the scheduler within {WORKER_WAIT_SECONDS} seconds") from None

    def describe(self) -> str:
        return f"Dask workers with {self._submit(identity.device).result()}"

    @functools.cached_property
    def on_cpu(self) -> bool:
        return self._submit(on_cpu).result()

    def plan(self, cell: Cell, *arguments: Any) -> Plan:
        return self._submit(_plan, pack(cell, cell.env.instance, cell.policy.instance), *arguments).result()

    def compile(self, jobs: Sequence[Job]) -> None:
        """Each worker compiles for itself."""

    def run(self, job: Job, advance: Advance) -> Iterator[tuple[Plan, Piece]]:
        from distributed import KilledWorker, as_completed

        # As a task, the data reach each worker once and outlive any of them.
        shared = pack((job.env, job.diagnostics), job.env, *job.diagnostics.values())
        sent = self.client.submit(bytes, shared, pure=False)
        bare = dataclasses.replace(job, env=Environment(), diagnostics={})
        threads = max(1, sum(self.client.nthreads().values()))
        task_steps = min(job.steps / (TASKS_PER_THREAD * threads), MOST_TASK_STEPS)
        calls = task_steps / (job.horizon * job.plan.trials * job.plan.settings)
        stacks = max(1, min(math.ceil(len(job.policies) / job.plan.settings), CPU_SHARING_CALLS, int(calls)))
        chunks = cut(job, stacks * job.plan.settings, max(1, int(calls / stacks)) * job.plan.trials)
        running, places = as_completed(loop=self.client.loop), dict[Any, list[int]]()

        def top_up() -> None:
            room = 4 * max(1, sum(self.client.nthreads().values())) - len(places)
            for policies, trials in itertools.islice(chunks, max(0, room)):
                chosen = [job.policies[index] for index in policies]
                part = dataclasses.replace(bare, policies=chosen, trials=[trials] * len(chosen))
                future = self._submit(_run_part, sent, pack(part, chosen[0]))
                places[future] = policies
                running.add(future)

        try:
            top_up()
            for future in running:
                for piece in future.result():
                    advance(piece.result.steps)
                    yield job.plan, piece._replace(policy=places[future][piece.policy])
                del places[future]
                top_up()
        except (KilledWorker, CancelledError) as error:
            raise ConnectionError(f"the cluster lost its scheduler, or too many workers: {error}") from None
        finally:
            if self.client.status == "running":
                self.client.cancel(list(places))

    def _submit(self, function: Any, *arguments: Any) -> Any:
        return self.client.submit(_on_worker, pickle.dumps(self.software), function, *arguments, pure=False)


def _on_worker(software: bytes, function: Any, *arguments: Any) -> Any:
    expected = pickle.loads(software)
    with jax.enable_x64(expected["precision"] == "float64"):
        if identity.software() != expected:
            raise InputError(f"a worker has {identity.software()}, but this machine has {expected}")
        return function(*arguments)


def _plan(cell: bytes, *arguments: Any) -> Plan:
    return Local().plan(pickle.loads(cell), *arguments)


@functools.lru_cache(maxsize=1)
def _unpack_once(shared: bytes) -> Any:
    """The environment and the diagnostics, of which a fresh copy would be compiled again; and the versions checked."""
    return *pickle.loads(shared), set()


def _run_part(shared: bytes, part: bytes) -> list[Piece]:
    from distributed import get_worker

    env, diagnostics, checked = _unpack_once(shared)
    job = dataclasses.replace(pickle.loads(part), env=env, diagnostics=diagnostics)
    if job.version not in checked and OPAQUE not in job.version:
        if trial_version(env, job.policies[0], job.horizon, diagnostics) != job.version:
            raise InputError(
                "your code does something else on a worker than on this machine: a file, a library or a setting of "
                "JAX's that it reads differs there"
            )
        checked.add(job.version)
    threads = max(1, cores() // get_worker().state.nthreads)
    return list(Engine(job, threads).run(lambda steps: None))
