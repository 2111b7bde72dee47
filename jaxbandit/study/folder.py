"""An output folder, which is only ever added to."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from jaxbandit.files import PARTIAL
from jaxbandit.settings import InputError
from jaxbandit.study.record import CURVES, RECORD, NoRecord, Record, read_record
from jaxbandit.study.store import ParquetStore

LOCK = ".lock"
ELSEWHERE = "Nothing in it was changed; choose another folder."


def require_ours(folder: Path, marker: str) -> bool:
    """Refuse a folder that has content but lacks `marker`. Returns whether it has that file."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder. {ELSEWHERE}")
    if (folder / marker).exists():
        return True
    ignored = (LOCK, PARTIAL, ".DS_Store")
    if others := sorted(each.name for each in folder.glob("*") if not any(map(each.match, ignored))):
        raise InputError(f"{folder} already holds something else, such as {others[0]!r}. {ELSEWHERE}")
    return False


def stored_runs(folder: Path) -> set[str]:
    return set(ParquetStore(folder / CURVES).parts)


def stored_record(folder: Path, new: Record) -> Record | None:
    """The folder's record, if it has one. Refuses unless the new study contains all of the stored one."""
    try:
        old = read_record(folder)
    except NoRecord:
        if not (runs := stored_runs(folder)):
            if require_ours(folder, RECORD):
                raise
        elif runs.isdisjoint(new.study.runs):
            raise InputError(
                f"{folder} holds trials of a different study, and no usable {RECORD}. {ELSEWHERE}"
            ) from None
        return None  # each trial is stored under all that it depends on, so those that are there can be used
    if not any((folder / CURVES).glob("*.parquet")):
        return None  # as when a user's policy failed to compile; there is nothing to lose or to reuse
    for name, value in old.software.items():
        if (now := new.software.get(name)) != value:
            what = "jaxbandit's source" if name == "source" else name
            raise InputError(f"{folder} was computed with {what} {value}, and this run has {now}. {ELSEWHERE}")
    if old.study.board and new.study.board:
        return old  # entrants and problems come and go, and all their trials are kept
    for run, trials in old.study.runs.items():
        if run not in new.study.runs:
            raise InputError(
                f"{folder} holds a different study: a setting, the horizon, the seed, the checkpoints, the "
                f"diagnostics, the data or your own code was changed or removed. {ELSEWHERE}"
            )
        if new.study.runs[run] < trials:
            raise InputError(f"{folder} holds this study with {trials} trials, which is more. {ELSEWHERE}")
    return old


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out. The operating system drops the lock if this process is killed."""
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"another run is writing to {folder}. Wait for it, or choose another folder.") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    try:
        for leftover in (*folder.glob(PARTIAL), *folder.glob(f"{CURVES}/{PARTIAL}")):
            leftover.unlink()
        yield
    finally:
        lock.release()


def open_for_writing(folder: Path) -> ParquetStore:
    """Open the stored trials. A damaged file is set aside, so that its trials are computed again."""
    store = ParquetStore(folder / CURVES)
    for file in store.damaged:
        warnings.warn(f"{file} is damaged, so its trials will be computed again", stacklevel=1)
        file.replace(file.with_name(f".{file.name}.damaged"))
    return store
