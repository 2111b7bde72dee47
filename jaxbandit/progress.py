"""What is shown while work goes on: notes on the data, and a bar that appears once it has taken a while."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Sequence

QUIET_SECONDS = 2.0
MOST_NOTES = 500


def show_notes(notes: Sequence[str]) -> None:
    """Print what was done to a user's data. Its names may hold control characters, which a terminal would obey."""
    if len(notes) > MOST_NOTES:  # those on rows come last
        notes = [*notes[: MOST_NOTES - 10], f"({len(notes) - MOST_NOTES:,} more lines are in `notes`)", *notes[-10:]]
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    for note in notes:
        line = "".join(letter if letter.isprintable() else " " for letter in note)
        print(line.encode(encoding, "backslashreplace").decode(encoding))


@contextlib.contextmanager
def progress_bar(steps: int, enabled: bool = True, title: str = "") -> Iterator[Callable[[int], None]]:
    """Yield a function that any thread may call with the steps it has just done."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, redirect_stdout=False, refresh_per_second=4)
    task = bar.add_task(escape(title or "Simulating"), total=steps)
    timer = threading.Timer(QUIET_SECONDS, bar.start)
    if enabled and (console.is_terminal or console.is_jupyter):
        timer.start()
    try:
        yield lambda done: bar.advance(task, done)
    finally:
        timer.cancel()
        if timer.ident:
            timer.join()
            bar.stop()
