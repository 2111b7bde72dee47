"""The one way in which the package writes a file."""

import contextlib
import os
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

PARTIAL = ".*.partial"  # what a kill can leave behind


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Replace a file all at once, so that a crash or a full disk leaves the old one or the new one.

    The new one has the old one's mode. Nothing is written through a link: a link at `path` is itself replaced.
    """
    partial = path.parent / PARTIAL.replace("*", uuid.uuid4().hex)
    try:
        with partial.open("xb") as file:
            if path.is_file():
                partial.chmod(stat.S_IMODE(path.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename and str(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)
