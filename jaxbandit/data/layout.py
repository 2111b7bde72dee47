"""Finds the table in a sheet, among titles, empty rows, footers and columns without names."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxbandit.data import sheets
from jaxbandit.data.cells import plain, tidy
from jaxbandit.data.sheets import Sheet
from jaxbandit.settings import InputError, require_known

HEADER_ROWS = 100  # among which the header is looked for
FOOTER_ROWS = 5
SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average|median|count)\W*", re.IGNORECASE)
UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?)?")  # as pandas writes an index, and reads it back


def find_table(found: list[Sheet], named: list[str], wanted: str | None) -> tuple[Sheet, pd.DataFrame, tuple[str, ...]]:
    """The sheet whose header has the `named` columns, its rows under their names, and notes on what was left out."""
    if wanted is not None:
        require_known("sheet", wanted, [sheet.name for sheet in found if sheet.name])
        found = [sheet for sheet in found if sheet.name == wanted]
    headers = [_header(sheet.cells, named) for sheet in found]
    best = max(matches for matches, _ in headers)
    (sheet, header), *rivals = [(s, row) for s, (matches, row) in zip(found, headers, strict=True) if matches == best]
    if rivals and best:
        raise InputError(f"the sheets {sheet.name!r} and {rivals[0][0].name!r} both fit; choose one with `sheet`")
    if named and not best and pd.to_numeric(header.dropna(), errors="coerce").notna().mean() >= 0.5:
        raise InputError(f"it has no header with a column {named[0]!r}; add a first row that names the columns")
    rows, notes = _body(sheet.cells.loc[header.name + 1 :], header)
    names = header.dropna().tolist()
    sheets.require_aligned_rows(rows, needed=max(position for position, name in enumerate(names, 1) if name))
    if len(names) < rows.shape[1] and sheets.filled_cells(rows[[len(names) + 1]], most=1).any():
        if not rows[1].is_unique:
            raise InputError(f"the header has {len(names)} cells, and the rows have more")
        names.insert(0, "")  # R writes the rows' names, and no header for them
    frame, more = with_names(rows.iloc[:, : len(names)].set_axis(names, axis=1))
    return sheet, frame, (*notes, *more)


def with_names(frame: pd.DataFrame) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Give each column a name of its own. Leave out an unnamed index, and a column that is there twice."""
    if frame.empty:
        raise InputError("the table has no rows" if frame.shape[1] else "the table has no columns")
    kept, notes = dict[str, int](), []
    for position, header in enumerate(frame.columns):
        name = " ".join(str(header).split())
        if UNNAMED.fullmatch(name):
            name, cells = f"column {position + 1}", frame.iloc[:, position]
            if cells.dropna().astype(str).str.strip().eq("").all():
                continue
            if not kept and (cells.is_unique or position == 0):
                notes.append(f"{name}: left out, as it comes first and has no name, like an index")
                continue
        if name not in kept:
            kept[name] = position
        elif frame.iloc[:, position].equals(frame.iloc[:, kept[name]]):
            notes.append(f"{name}: is there twice, and used once")
        else:
            raise InputError(f"columns {kept[name] + 1} and {position + 1} are both named {name!r}, and they differ")
    return frame.iloc[:, list(kept.values())].set_axis(list(kept), axis=1), tuple(notes)


def left_out(rows: Sequence[object], reason: str) -> str:
    listed = ", ".join(map(str, rows[:5])) + (f" and {len(rows) - 5:,} more" if len(rows) > 5 else "")
    return f"{'rows' if len(rows) > 1 else 'row'} {listed}: left out, {reason}"


def _header(cells: pd.DataFrame, named: list[str]) -> tuple[int, pd.Series]:
    """The first row about as wide as the table to have the most of the names, and how many it has."""
    start = sheets.filled_cells(cells, most=1).argmax()
    top = sheets.tidy_grid(cells.iloc[start : start + HEADER_ROWS])
    filled = top.fillna("").ne("").sum(axis=1)
    top = top[filled > filled[filled >= min(2, filled.max())].median() / 2]
    wanted = set(map(plain, named))
    matches = [len(wanted & {plain(cell) for cell in row if cell}) for row in top.to_numpy()]
    return max(matches), top.iloc[np.argmax(matches)]


def _body(rows: pd.DataFrame, header: pd.Series) -> tuple[pd.DataFrame, list[str]]:
    """Without empty rows, remarks, totals, and the header again where files were joined."""
    named = header.index[header.fillna("").ne("")]
    empty = sheets.filled_cells(rows, most=1) == 0
    remark = sheets.is_note(rows) & ~empty & (sheets.filled_cells(rows.loc[:, : named[0]], most=1) > 0)
    if remark.any():  # a value that whole rows have too marks a row whose other cells are missing
        lone, whole = rows[named[0]][remark], rows[named[0]][~remark & ~empty]
        remark[remark] = ~lone.isin(whole).to_numpy(bool) & (len(named) > 1)
    again = np.ones(len(rows), bool)
    for column in named:
        if again.any():
            again[again] = (
                rows[column][again].fillna("").str.strip(' "\N{ZERO WIDTH NO-BREAK SPACE}').eq(header[column])
            )
    total = np.zeros(len(rows), bool)
    for position in np.flatnonzero(~(empty | remark | again))[: -FOOTER_ROWS - 1 : -1]:
        cells = tidy(rows.iloc[position].dropna())
        column = cells.ne("").idxmax()
        if not SUMMARY.fullmatch(cells[column]) or rows[column].eq(rows[column].iloc[position]).sum() > 1:
            break
        total[position] = True
    kept = np.flatnonzero(~(empty | remark | again | total))
    if not len(kept):
        raise InputError("it has a header, but no rows")
    reasons = {"being a remark or a lone cell": remark, "repeating the header": again, "summing up the others": total}
    notes = [left_out(rows.index[marked], reason) for reason, marked in reasons.items() if marked.any()]
    unbroken = kept[-1] - kept[0] + 1 == len(kept)  # a slice copies nothing
    return rows.iloc[slice(kept[0], kept[-1] + 1) if unbroken else kept], notes
