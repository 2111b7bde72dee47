"""Where finished trials go: to Parquet files as they arrive, or to memory."""

import functools
import json
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jaxbandit.files import write_whole
from jaxbandit.simulation import Result
from jaxbandit.simulation.result import Replay, RowGroups
from jaxbandit.study.identity import digest

FLUSH_SECONDS = 5.0
FLUSH_ROWS = 2**20
METADATA_KEY = b"jaxbandit"
DIAGNOSTIC = "diagnostic."


@functools.lru_cache(maxsize=8)
def _first(trials: int) -> np.ndarray:
    """One array serves every new run, so that planning a large study takes little memory."""
    return np.arange(trials)


class MemoryStore:
    """Trials by the fingerprint of their run."""

    def __init__(self) -> None:
        self.parts: dict[str, list[tuple[np.ndarray, Any]]] = defaultdict(list)

    def missing(self, run: str, trials: int) -> np.ndarray:
        """Which of the first `trials` trials are not here."""
        if run not in self.parts:
            return _first(trials)
        present = np.zeros(trials, bool)
        for indices, _ in self.parts[run]:
            present[indices[indices < trials]] = True
        return np.flatnonzero(~present)

    def add(self, run: str, policy: str, trials: np.ndarray, result: Result) -> None:
        self.parts[run].append((trials, result))

    def flush(self) -> None:
        """Make all that was added safe and readable."""

    def read(self, run: str, trials: int) -> Result:
        """The first `trials` trials, which must all be here."""
        return Result.join([(indices, self._load(part)) for indices, part in self.parts[run]]).take(slice(trials))

    def _load(self, part: Any) -> Result:
        return part


class _RowGroup(NamedTuple):
    file: Path
    number: int
    trials: int
    shapes: dict[str, list[int]]


class ParquetStore(MemoryStore):
    """A folder of tidy files. Each is named by the hash of its bytes, and has a row group for each of its runs."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder, self.damaged = folder, list[Path]()
        self._pending, self._policies = MemoryStore(), dict[str, str]()
        self._rows, self._flushed = 0, time.monotonic()
        for file in sorted(folder.glob("[!.]*.parquet")):
            if digest(file.read_bytes()) == file.stem:
                self._index(file)
            else:
                self.damaged.append(file)

    def add(self, run: str, policy: str, trials: np.ndarray, result: Result) -> None:
        self._pending.add(run, policy, trials, result)
        self._policies[run] = policy
        self._rows += result.regret.size + sum(values.size for values in result.diagnostics.values())
        if self._rows >= FLUSH_ROWS or time.monotonic() - self._flushed >= FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        pending, self._pending, self._rows, self._flushed = self._pending, MemoryStore(), 0, time.monotonic()
        by_columns = defaultdict(list)  # a user's diagnostic may be a number for one policy and a list for another
        for run, parts in pending.parts.items():
            trials, result = np.unique(np.concatenate([indices for indices, _ in parts])), Result.join(parts)
            table = to_table(run, self._policies[run], trials, result)
            by_columns[table.schema].append((table, _contents(run, trials, result)))
        for pairs in by_columns.values():
            self._write([table for table, _ in pairs], [entry for _, entry in pairs])

    def _write(self, tables: list[pa.Table], contents: list[dict[str, Any]]) -> None:
        sink, schema = pa.BufferOutputStream(), tables[0].schema.with_metadata({METADATA_KEY: json.dumps(contents)})
        with pq.ParquetWriter(sink, schema, use_dictionary=["run", "policy", "trial", "round"]) as writer:
            for table in tables:
                writer.write_table(table, row_group_size=len(table))
        content = sink.getvalue().to_pybytes()
        self.folder.mkdir(exist_ok=True)
        write_whole(file := self.folder / f"{digest(content)}.parquet", content)
        self._index(file)

    def _index(self, file: Path) -> None:
        for number, entry in enumerate(json.loads(pq.read_schema(file).metadata[METADATA_KEY])):
            trials = np.concatenate([np.arange(*stretch) for stretch in entry["trials"]])
            self.parts[entry["run"]].append((trials, _RowGroup(file, number, len(trials), entry["shapes"])))

    def _load(self, part: _RowGroup) -> Result:
        with pq.ParquetFile(part.file, metadata=_footer(part.file)) as file:
            return _from_table(file.read_row_group(part.number, use_threads=False), part.trials, part.shapes)


def _contents(run: str, trials: np.ndarray, result: Result) -> dict[str, Any]:
    """What a file's metadata says of one row group: its run, its trials as [start, stop) pairs, and its shapes."""
    shapes = {DIAGNOSTIC + name: values.shape[2:] for name, values in result.diagnostics.items()}
    if result.confusion is not None:
        shapes["confusion"] = result.confusion.shape[1:]
    if result.weights is not None:
        shapes["weights"] = result.weights.shape[1:]
    stretches = np.split(trials, np.flatnonzero(np.diff(trials) > 1) + 1)
    return {"run": run, "trials": [[int(each[0]), int(each[-1]) + 1] for each in stretches], "shapes": shapes}


@functools.lru_cache(maxsize=64)
def _footer(file: Path) -> pq.FileMetaData:
    return pq.read_metadata(file)


def to_table(run: str, policy: str, trials: np.ndarray, result: Result) -> pa.Table:
    """A row for each trial and checkpoint."""
    checkpoints, rows = len(result.rounds), result.regret.size
    columns = {
        "run": pa.repeat(run, rows),
        "policy": pa.repeat(policy, rows),
        "trial": np.repeat(trials, checkpoints).astype(np.int32),
        "round": np.tile(result.rounds, len(trials)).astype(np.int32),
        "regret": result.regret.ravel(),
        "unconverged": np.repeat(result.unconverged, checkpoints),
        "estimate_is_zero": np.repeat(result.estimate_is_zero, checkpoints),
    }
    confusion = np.zeros((len(trials), 0), np.int64) if result.confusion is None else result.confusion
    at_horizon = np.arange(rows + 1) // checkpoints  # only a trial's last row holds what is known at the horizon
    columns["confusion"] = pa.LargeListArray.from_arrays(at_horizon * confusion[0].size, confusion.ravel())
    if result.weights is not None:
        columns["weights"] = pa.LargeListArray.from_arrays(at_horizon * result.weights[0].size, result.weights.ravel())
    if result.uniform_regret is not None:
        columns["uniform_regret"] = np.repeat(result.uniform_regret, checkpoints)
    if result.row_groups:
        excess, fitted, in_order = result.row_groups
        columns["excess"] = pa.LargeListArray.from_arrays(at_horizon * excess[0].size, excess.ravel())
        columns |= {"fitted": np.repeat(fitted, checkpoints), "in_order": np.repeat(in_order, checkpoints)}
    if result.replay:
        columns |= {name: values.ravel() for name, values in result.replay._asdict().items()}
    for name, values in sorted(result.diagnostics.items()):
        column = values.ravel()
        if values.ndim > 2:
            column = pa.LargeListArray.from_arrays(np.arange(rows + 1) * values[0, 0].size, column)
        columns[DIAGNOSTIC + name] = column
    return pa.table(columns)


def _from_table(table: pa.Table, trials: int, shapes: dict[str, list[int]]) -> Result:
    def column(name: str, *shape: int) -> np.ndarray:
        values = table[name].combine_chunks()
        values = values.flatten() if pa.types.is_large_list(values.type) else values
        return values.to_numpy(zero_copy_only=False).reshape(trials, *shape)

    def of_trials(name: str) -> Any:
        return column(name, -1)[:, -1] if name in table.column_names else None

    by_rows = "excess" in table.column_names
    return Result(
        rounds=column("round", -1)[0].astype(np.int64),
        regret=column("regret", -1),
        unconverged=of_trials("unconverged"),
        estimate_is_zero=of_trials("estimate_is_zero"),
        confusion=column("confusion", *shapes["confusion"]) if "confusion" in shapes else None,
        diagnostics={
            name.removeprefix(DIAGNOSTIC): column(name, -1, *shape)
            for name, shape in shapes.items()
            if name.startswith(DIAGNOSTIC)
        },
        replay=Replay(*(column(name, -1) for name in Replay._fields)) if "matched" in table.column_names else None,
        weights=column("weights", -1) if "weights" in shapes else None,
        row_groups=RowGroups(column("excess", -1), of_trials("fitted"), of_trials("in_order")) if by_rows else None,
        uniform_regret=of_trials("uniform_regret"),
    )
