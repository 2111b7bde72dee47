"""A real scheduler, and worker processes that cannot see the test's files, all on loopback."""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import distributed
import jax
import psutil
import pytest

import jaxbandit as jb
from jaxbandit.study import cluster, store
from tests.study.small import ENV, LINUCB, SIZES, STUDY, assert_same, environment, write, write_own_study


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as workers,
        cluster.connect(workers.scheduler_address) as client,
    ):
        yield client


def test_results_equal_local_ones(client, tmp_path):
    def sweep(**where):
        return jb.sweep(
            ENV, LINUCB, {"radius": [0.1, 1]}, **SIZES, diagnostics=["pulls", lambda state, _: state.fit.coef], **where
        )

    with distributed.get_task_stream(client) as stream:
        assert_same(sweep(client=client, out=tmp_path), sweep())
    assert len({task["worker"] for task in stream.data}) == 2
    assert sweep(out=tmp_path).record.steps == 300  # this machine carries on from the cluster's trials


def test_a_users_modules_travel_with_the_job(client, tmp_path):
    study = write_own_study(tmp_path, "travelling")
    assert_same(jb.run(study, client=client), jb.run(study))


def test_table_data_travel_with_the_job(client, tmp_path, warfarin_folder):
    env = jb.environments.Warfarin(shutil.copy(warfarin_folder / "matrix93.csv", tmp_path))
    (tmp_path / "matrix93.csv").unlink()
    policy = jb.policies.Constant(1)
    assert_same(jb.sweep(env, policy, **SIZES, client=client), [jb.simulate(env, policy, **SIZES)])


def test_workers_with_another_version_are_refused(client, monkeypatch):
    monkeypatch.setattr(jax, "__version__", "99.0")
    with pytest.raises(jb.InputError, match="a worker has"):
        jb.sweep(ENV, LINUCB, **SIZES, client=client)


def test_killing_a_worker_midway_loses_nothing(client, monkeypatch):
    def sweep(**where):
        return jb.sweep(ENV, LINUCB, {"radius": jb.Range(0, 1, 12)}, **SIZES, **where)

    expected, add = sweep(), store.MemoryStore.add
    victim = psutil.Process(min(client.run(lambda: psutil.Process().pid).values()))
    victims = [victim]

    def add_and_kill(*arguments):
        add(*arguments)
        if victims:
            victims.pop().kill()

    monkeypatch.setattr(store.MemoryStore, "add", add_and_kill)
    assert_same(sweep(client=client), expected)
    assert not victim.is_running() or victim.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{port}", "nonsense://127.0.0.1:{port}", "127.0.0.1:port"])
def test_an_unreachable_scheduler_is_a_clear_error(monkeypatch, address):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:  # ours, and not listening
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(jb.InputError, match="cannot reach a Dask scheduler"):
            cluster.connect(address.format(port=closed.getsockname()[1]))


def test_a_timeout_within_a_task_is_not_taken_for_a_slow_one(client):
    def impatient():
        raise TimeoutError("its own")

    with pytest.raises(TimeoutError, match="its own"):
        cluster.Cluster(client)._call(impatient)


def test_code_that_differs_on_a_worker_is_refused(client):
    class Local(jb.policies.Uniform):
        def act(self, state, key, context):
            import os

            return jb.policies.choose(jax.numpy.array([0.0, os.getpid()]), key), state

    with pytest.raises(jb.InputError, match="something else on a worker"):
        jb.sweep(ENV, Local(), **SIZES, client=client)


@pytest.mark.slow
def test_a_small_worker_gets_small_plans_and_its_death_is_told(monkeypatch):
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, memory_limit="1.5GiB", **options) as workers,
        cluster.connect(workers.scheduler_address) as client,
    ):
        with pytest.raises(jb.InputError, match=r"would need 1\.[0-9] GiB of memory, and 0\.[0-9] GiB"):
            jb.sweep(ENV.replace(dim=8000), LINUCB, **SIZES, client=client)
        monkeypatch.setattr(cluster, "WORKER_WAIT_SECONDS", 1)
        monkeypatch.setattr(cluster, "FETCH_SECONDS", 1)
        monkeypatch.setattr(cluster.Cluster, "compile", lambda *_: workers.sync(workers.workers[0].close))
        with (
            pytest.warns(UserWarning, match="has no workers"),
            pytest.raises(ConnectionError, match="no worker joined"),
        ):
            jb.sweep(ENV, LINUCB, **SIZES, client=client)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("openssl"), reason="makes its certificate with openssl")
def test_the_manuals_tls_settings_work_on_loopback(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/clusters.md").read_text()
    settings = re.search(r"## TLS.*?```sh\n(.*?)```", manual, re.DOTALL)[1]
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"tls://127.0.0.1:{free.getsockname()[1]}"
    quiet = "--no-dashboard --dashboard-address 127.0.0.1:0"
    script = f"""{settings}
        dask scheduler --host {address} {quiet} & scheduler=$!
        dask worker {address} --host 127.0.0.1 --nthreads 1 --no-nanny {quiet} & worker=$!
        trap 'kill $worker $scheduler' EXIT
        for try in 1 2 3 4 5; do jaxbandit run study.toml --out out --scheduler {address} && break; done
        unset ${{!DASK_*}}
        ! jaxbandit run study.toml --out other --scheduler {address} 2> refusal"""
    write(tmp_path, STUDY)
    variables = environment(PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    subprocess.run(["bash", "-c", script], cwd=tmp_path, env=variables, check=True, timeout=300)
    assert_same(jb.load(tmp_path / "out"), jb.run(tmp_path / "study.toml"))
    assert "TLS needs a certificate" in (tmp_path / "refusal").read_text()
