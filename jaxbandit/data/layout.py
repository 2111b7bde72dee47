"""Finds the table in a sheet, among titles, empty rows, footers and columns without names."""

import re

import numpy as np
import pandas as pd

from jaxbandit.data import sheets
from jaxbandit.data.cells import TEXT, matches, plain, sizes, substitute, tidy
from jaxbandit.data.notes import left_out
from jaxbandit.data.sheets import Sheet
from jaxbandit.settings import InputError, require_known

HEADER_ROWS = 100  # among which the header is looked for
FOOTER_ROWS = 5
SAMPLE_ROWS = 200  # that show what a column holds
SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average|median|count)\W*", re.IGNORECASE)
UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?)?")  # as pandas writes an index, and reads it back


def find_table(found: list[Sheet], named: list[str], wanted: str | None) -> tuple[Sheet, pd.DataFrame, tuple[str, ...]]:
    """The sheet whose header has the `named` columns, its rows under their names, and notes on what was left out."""
    if wanted is not None:
        require_known("sheet", wanted, [sheet.name for sheet in found if sheet.name])
        found = [sheet for sheet in found if sheet.name == wanted]
    headers = [_header(sheet.cells, named) for sheet in found]
    best = max(count for count, _ in headers)
    (sheet, header), *rivals = [(s, row) for s, (count, row) in zip(found, headers, strict=True) if count == best]
    if rivals and best:
        raise InputError(f"the sheets {sheet.name!r} and {rivals[0][0].name!r} both fit; choose one with `sheet`")
    cells, header = _unmerged(sheet, header) if sheet.merged else (sheet.cells, header)
    if named and not best and _looks_like_data(header, cells.loc[header.name + 1 :]):
        raise InputError(f"it has no header with a column {named[0]!r}; add a first row that names the columns")
    rows, notes = _body(cells.loc[header.name + 1 :], header)
    _refuse_units(rows, header, named)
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
            if not kept and (cells.is_unique or (position == 0 and cells.astype(str).str.strip().str.isdigit().all())):
                notes.append(f"{name}: left out, as it comes first and has no name, like an index")
                continue
        if name not in kept:
            kept[name] = position
        elif frame.iloc[:, position].equals(frame.iloc[:, kept[name]]):
            notes.append(f"{name}: is there twice, and used once")
        else:
            raise InputError(f"columns {kept[name] + 1} and {position + 1} are both named {name!r}, and they differ")
    return frame.iloc[:, list(kept.values())].set_axis(list(kept), axis=1), tuple(notes)


def _header(cells: pd.DataFrame, named: list[str]) -> tuple[int, pd.Series]:
    """The first row about as wide as the table to have the most of the names, and how many it has."""
    start = sheets.filled_cells(cells, most=1).argmax()
    top = sheets.tidy_grid(cells.iloc[start : start + HEADER_ROWS])
    filled = top.fillna("").ne("").sum(axis=1)
    top = top[filled > filled[filled >= min(2, filled.max())].median() / 2]
    wanted = set(map(plain, named))
    counts = [len(wanted & {plain(cell) for cell in row if cell}) for row in top.to_numpy()]
    return max(counts), top.iloc[np.argmax(counts)]


def _unmerged(sheet: Sheet, header: pd.Series) -> tuple[pd.DataFrame, pd.Series]:
    """Every cell of a merged area gets its value. A header that is merged downward ends with its lowest row."""
    grid, rows = sheet.cells.to_numpy(object, na_value=""), sheet.cells.index
    last = max([header.name, *(area.bottom for area in sheet.merged if area.top == header.name)])
    for top, left, bottom, right in sorted(sheet.merged, key=lambda area: area.right - area.left):
        if top in rows and left <= grid.shape[1]:
            start, stop = rows.searchsorted([top, bottom + 1])
            is_heading = top <= last or np.count_nonzero(grid[start]) < 2  # which stays one cell wide
            grid[start:stop, left - 1 : left if is_heading else right] = grid[start, left - 1]
    cells = pd.DataFrame(grid, rows, sheet.cells.columns, dtype=object).astype(TEXT)
    return cells, sheets.tidy_grid(cells.loc[:last].tail(1)).iloc[0]


def _looks_like_data(header: pd.Series, rows: pd.DataFrame) -> bool:
    """Whether half of its cells are numbers, or stand again further down their columns."""
    cells, sample = header[header.fillna("").ne("")], rows.head(SAMPLE_ROWS).to_numpy(object, na_value=None)
    recurs = (sample[:, cells.index - 1] == cells.to_numpy()).any(0)
    return np.mean(recurs | matches(cells.astype(TEXT), r"[\d\W]+")) >= 0.5


def _refuse_units(rows: pd.DataFrame, header: pd.Series, named: list[str]) -> None:
    """A first row with no digit above a column of numbers, and no value that another row has."""
    first, wanted = rows.iloc[0].fillna("").astype(TEXT).str.strip(), set(map(plain, named))
    if len(rows) < 5 or matches(first, r".*\d.*").any():
        return
    filled, others = first.index[first.ne("").to_numpy(bool)], rows.iloc[1:]
    is_named = any(plain(header[column] or "") in wanted for column in filled)
    if not is_named or any(others[column].str.strip().eq(first[column]).any() for column in filled):
        return
    if any(matches(others[column].head(SAMPLE_ROWS), r".*\d.*").all() for column in filled):
        raise InputError(f"row {rows.index[0]} looks like a second header or a row of units; delete it")


def _body(rows: pd.DataFrame, header: pd.Series) -> tuple[pd.DataFrame, list[str]]:
    """Without empty rows, remarks, totals, and the header again where files were joined."""
    named = header.index[header.fillna("").ne("")]
    again = np.ones(len(rows), bool)
    for column in named:
        if again.any():
            cells = rows[column][again].fillna("").str.strip(' "\N{ZERO WIDTH NO-BREAK SPACE}')
            again[again] = cells.eq(header[column]).to_numpy(bool)
    filled = sheets.filled_cells(rows, most=2)
    remark = _remarks(rows, named, filled, again)
    is_data = (filled > 0) & ~remark & ~again
    total = _totals(rows, named, np.flatnonzero(is_data))
    kept = np.flatnonzero(is_data & ~total)
    if not len(kept):
        raise InputError("it has a header, but no rows")
    reasons = {"being a remark or a lone cell": remark, "repeating the header": again, "summing up the others": total}
    notes = [left_out(rows.index[marked], reason) for reason, marked in reasons.items() if marked.any()]
    unbroken = kept[-1] - kept[0] + 1 == len(kept)  # a slice copies nothing
    return rows.iloc[slice(kept[0], kept[-1] + 1) if unbroken else kept], notes


def _remarks(rows: pd.DataFrame, named: pd.Index, filled: np.ndarray, again: np.ndarray) -> np.ndarray:
    """[rows] Comments, and lone cells above or below the data that are unlike the values of their column."""
    comment = sheets.is_comment(rows).copy()
    if comment.any():
        comment[comment] = sheets.filled_cells(rows[comment][named], most=len(named)) < max(2, len(named))
    lone, whole = (filled == 1) & ~comment & ~again, (filled > 1) & ~comment & ~again
    if not lone.any():
        return comment
    by_file = pd.Series(whole).groupby(again.cumsum())
    earlier = by_file.cumsum()
    lone &= ((earlier == 0) | (earlier == by_file.transform("sum"))).to_numpy()
    others = named[1:] if len(named) > 1 else named
    lone[lone] = sheets.filled_cells(rows[lone][others], most=1) == 0
    cells, column = rows[named[0]][lone].fillna(""), rows[named[0]][whole].fillna("")
    shapes = (substitute(each, r"\d+", "0") for each in (cells, pd.concat([column.head(SAMPLE_ROWS), column.tail(1)])))
    is_value = cells.ne("") & (cells.isin(column) | next(shapes).isin(next(shapes)))
    lone[lone] = ~is_value.to_numpy(bool) & np.isnan(sizes(tidy(cells)))
    return comment | lone


def _totals(rows: pd.DataFrame, named: pd.Index, data: np.ndarray) -> np.ndarray:
    """[rows] Those among the last of the `data` that start with a word such as Total, and are no ordinary row."""
    candidates = []
    for position in data[: -FOOTER_ROWS - 1 : -1]:
        cells = tidy(rows.iloc[position].fillna("").astype(TEXT))
        column = cells.ne("").idxmax()
        if not SUMMARY.fullmatch(cells[column]) or rows[column].eq(rows[column].iloc[position]).sum() > 1:
            break
        candidates.append((position, column, cells))
    total, above = np.zeros(len(rows), bool), data[: len(data) - len(candidates)]
    for position, column, cells in reversed(candidates):
        in_numbers = matches(rows[column].iloc[above[:SAMPLE_ROWS]], r"[\d\W]+").all()
        numeric = named[~np.isnan(sizes(cells[named]))][:FOOTER_ROWS]
        sums = (_sums_up(cells[[each]], rows[each].iloc[above]) for each in numeric)
        total[position] = cells[named].eq("").any() or in_numbers or any(sums)
    return total


def _sums_up(cell: pd.Series, column: pd.Series) -> bool:
    values = pd.Series(sizes(tidy(column.fillna("")))).dropna()
    return np.isclose(sizes(cell), values.agg(["sum", "mean", "median", "count"]), rtol=0.005).any()
