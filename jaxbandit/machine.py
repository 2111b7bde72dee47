"""The cores and memory that this process may use. In a container or a batch job, they are less than the host's."""

import functools
import importlib.util
import os
import runpy
import sys
from pathlib import Path

import psutil


@functools.cache
def cores() -> int:
    from dask.system import cpu_count

    return cpu_count()


def available_memory() -> int:
    """In bytes."""
    limit, tasks = _worker_limit()
    spare = min(_own_limit(), limit or sys.maxsize) - psutil.Process().memory_info().rss
    return max(0, min(psutil.virtual_memory().available, spare)) // tasks


@functools.cache
def _own_limit() -> int:
    # This one file of Dask's reads the limits. Importing its whole package would add a tenth to a short run.
    package = importlib.util.find_spec("distributed")
    assert package and package.origin
    limit = runpy.run_path(str(Path(package.origin).with_name("system.py")))["MEMORY_LIMIT"]
    # Slurm's control group is nested where Dask does not look.
    per_node, per_core = (int(os.environ.get(f"SLURM_MEM_PER_{unit}", 0)) * 2**20 for unit in ("NODE", "CPU"))
    return min(limit, per_node or per_core * cores() or limit)


def _worker_limit() -> tuple[int | None, int]:
    """The memory past which Dask kills this worker, and the tasks that share it."""
    try:
        worker = sys.modules["distributed"].get_worker()
    except (KeyError, ValueError):  # this is no worker
        return None, 1
    return worker.memory_manager.memory_limit, worker.state.nthreads
