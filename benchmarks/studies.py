"""What the machinery of a study costs, on one machine and on a cluster."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jaxbandit as jb
from jaxbandit.machine import cores

ENV, POLICY, HORIZON = jb.environments.Shared(), jb.policies.SALasso(), 1000


def elapsed(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, horizon=HORIZON, progress=False, **options)
    return time.perf_counter() - start


def overhead(options):
    """About a minute's work, stored and summarised, beside the same work in memory."""
    speed = jb.simulate(ENV, POLICY, horizon=HORIZON, trials=256 * cores(), progress=False).steps_per_second
    trials = int(60 * speed / HORIZON)
    bare = elapsed(jb.simulate, ENV, POLICY, trials=trials)
    with tempfile.TemporaryDirectory() as folder:
        stored = elapsed(jb.sweep, ENV, POLICY, trials=trials, out=folder)
    yield {"trials": trials, "`simulate`, s": bare, "`sweep` into a folder, s": stored, "ratio": stored / bare}


def cluster(options):
    """Dask workers on this machine, each held to one core."""
    from distributed import Client, LocalCluster

    seconds = {}
    for count in (1, 2):
        workers = LocalCluster(n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        with workers, Client(workers) as client:
            for address, core in zip(client.nthreads(), sorted(os.sched_getaffinity(0)), strict=False):
                client.run(_hold_to, core, workers=[address])
            elapsed(jb.sweep, ENV, POLICY, trials=256, client=client)  # compiles
            seconds[count] = elapsed(jb.sweep, ENV, POLICY, trials=2048, client=client)
        yield {"one-core workers": count, "seconds": seconds[count], "speed-up": seconds[1] / seconds[count]}


def _hold_to(core):
    for thread in os.listdir("/proc/self/task"):  # noqa: PTH208
        os.sched_setaffinity(int(thread), {core})


STUDY = """
horizon = 700
trials = {trials}
[environment]
kind = "shared"
arms = 7
dim = 60
noise = {noise}
[[policy]]
kind = "sa-lasso"
lambda0 = {{ low = 0.03, high = 1, count = {count}, log = true }}
[[policy]]
kind = "linucb"
"""


def commands(options):
    """Whole processes, with a warm cache of compiled programs."""
    sizes = {
        "usual": (100, 5, [0.5]),
        "10x trials": (1000, 5, [0.5]),
        "10x settings": (100, 50, [0.5]),
        "10x environments": (100, 5, [noise / 10 for noise in range(1, 11)]),
    }

    def seconds(*arguments):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "jaxbandit", *map(str, arguments)], check=True, capture_output=True)
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as folder:
        for name, (trials, count, noise) in sizes.items():
            study, out = Path(folder, "study.toml"), Path(folder, name)
            study.write_text(STUDY.format(trials=trials, count=count, noise=noise))
            seconds("run", study, "--out", f"{out} warm-up", "--trials", 100)
            whole = seconds("run", study, "--out", out)
            yield {
                "study": name,
                "`run`, s": whole,
                "of which simulating": jb.load(out).record.simulate_seconds,
                "`run` again": seconds("run", study, "--out", out),
                "`--dry-run`": seconds("run", study, "--dry-run"),
                "`report`": seconds("report", out),
            }
