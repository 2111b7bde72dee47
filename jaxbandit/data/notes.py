"""Wording for what was done to a user's data, and for what is wrong with them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jaxbandit.settings import InputError

MOST_FAULTS = 20  # in one message


def some(names: Sequence[Any], most: int = 6, longest: int = 40) -> str:
    listed = ", ".join(str(name)[:longest] for name in names[:most])
    return listed + f" and {len(names) - most:,} more" * (len(names) > most)


def left_out(rows: Sequence[Any], reason: str) -> str:
    return f"{'rows' if len(rows) > 1 else 'row'} {some(rows, most=5)}: left out, {reason}"


def all_or_faults(steps: Iterable[Callable[[], Any]]) -> list[Any]:
    """The result of each step, or one error that names the faults of them all, so that they can be mended at once."""
    results, faults = [], list[str]()
    for step in steps:
        try:
            results.append(step())
        except InputError as error:
            faults += str(error).splitlines()
    if faults:
        more = [f"and {len(faults) - MOST_FAULTS:,} more"] * (len(faults) > MOST_FAULTS)
        raise InputError("\n".join([*faults[:MOST_FAULTS], *more]))
    return results
