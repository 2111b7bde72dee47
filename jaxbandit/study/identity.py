"""Fingerprints of everything that a result depends on, so that a stored one is reused only if it is still right."""

import functools
import hashlib
import importlib.metadata
import json
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxbandit
from jaxbandit.environments.user_table import UserTable
from jaxbandit.machine import cores
from jaxbandit.settings import Tree
from jaxbandit.simulation.job import checkpoint_rounds
from jaxbandit.study.source import describe
from jaxbandit.study.spec import Cell, Study

NOT_SIMULATION = ("study", "report", "cli.py", "theory.py", "progress.py", "cuda.py")


def digest(value: Any) -> str:
    content = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()[:20]


def software() -> dict[str, str]:
    """What computes the results. The hash of the source tells apart two commits with one version number."""
    precision = jax.dtypes.canonicalize_dtype(float).name
    return {"jaxbandit": jaxbandit.__version__, "source": _own_source(), "jax": jax.__version__, "precision": precision}


def package_versions() -> dict[str, str]:
    others = {name: importlib.metadata.version(name) for name in ("jax", "jaxlib", "numpy")}
    return {"jaxbandit": jaxbandit.__version__, **others, "python": platform.python_version()}


def device() -> str:
    kind, count = jax.local_devices()[0].device_kind, jax.local_device_count()
    return f"cpu ({platform.machine()}, {cores()} cores)" if kind == "cpu" else f"{count} x {kind}"


def kind_of(tree: Any) -> str:
    """A built-in's kind. A user's class goes by its own kind, if it declares one, or else by its name."""
    return vars(type(tree)).get("kind", type(tree).__name__)


class Fingerprints:
    """Names each cell of a study by what its trials depend on: not their number, nor any label or path."""

    def __init__(self, study: Study) -> None:
        self.study, self._trees = study, dict[int, tuple[Tree, str]]()
        self._arrays: dict[int, tuple[np.ndarray, Any]] = {}
        self._code: Callable[[type], str] = functools.cache(lambda code: digest(describe(code)))
        self._rounds = functools.cache(self._describe_rounds)
        diagnostics = {name: digest(describe(each)) for name, each in study.diagnostics.items()}
        self._common = digest([software(), diagnostics])

    def problem(self, cell: Cell) -> str:
        """Cells that share this face the same draws."""
        return digest([self._tree(cell.env.instance), cell.horizon, cell.seed])

    def run(self, cell: Cell) -> str:
        return digest([self._common, self.problem(cell), self._tree(cell.policy.instance), self._rounds(cell.horizon)])

    def _describe_rounds(self, horizon: int) -> str:
        return digest(checkpoint_rounds(self.study.checkpoints, horizon).astype(np.int64).tobytes())

    def _tree(self, tree: Tree) -> str:
        if id(tree) not in self._trees:  # the tree is kept too, so that its id is not reused
            values = vars(tree)
            if isinstance(tree, UserTable):  # its arrays stand for its source, which its notes name
                values = {
                    name: value for name, value in values.items() if name not in ("path", "remarks") and name[0] != "_"
                }
            fields = {name: self._value(value) for name, value in values.items()}
            if isinstance(path := values.get("path"), str) and Path(path).is_file():
                fields["path"] = digest(Path(path).read_bytes())  # data may be moved, but not changed
            self._trees[id(tree)] = tree, digest([self._code(type(tree)), fields])
        return self._trees[id(tree)][1]

    def _value(self, value: Any) -> Any:
        """A large array is hashed once, however many settings share it."""
        if not isinstance(value, np.ndarray):
            return describe(value)
        if id(value) not in self._arrays:
            self._arrays[id(value)] = value, describe(value)
        return self._arrays[id(value)][1]


@functools.cache
def _own_source() -> str:
    root = Path(jaxbandit.__file__).parent
    files = sorted(file for file in root.rglob("*.py") if file.relative_to(root).parts[0] not in NOT_SIMULATION)
    return digest([file.read_text("utf-8") for file in files])
