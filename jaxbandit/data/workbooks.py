"""A workbook's cells as text."""

import datetime
import io
from typing import NamedTuple

from python_calamine import CalamineSheet, CalamineWorkbook, MergedCellsNotSupported

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods; .xls
DAY = datetime.timedelta(days=1)


class Area(NamedTuple):
    """Cells that are merged. Rows and columns count from 1, and both ends are included."""

    top: int
    left: int
    bottom: int
    right: int


def open_sheets(content: bytes) -> list[tuple[CalamineSheet, list[Area]]]:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    try:
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=True) for name in workbook.sheet_names]
    except MergedCellsNotSupported:
        return [(workbook.get_sheet_by_name(name, load_merged_cells=False), []) for name in workbook.sheet_names]
    return [(each, [Area(*(i + 1 for i in (*a, *b))) for a, b in each.merged_cell_ranges]) for each in sheets]


def rows_of(sheet: CalamineSheet, decimal: str | None) -> dict[int, list[str]]:
    """By their numbers, the rows that are not empty. A number is written with the mark that it will be read with."""

    def as_text(cell: object) -> str:
        if isinstance(cell, float):  # as whole numbers are too; their ".0" would be taken for a sign of decimal points
            return str(cell).removesuffix(".0").replace(".", decimal or ".")
        return f"{cell.days} days {cell % DAY}" if isinstance(cell, datetime.timedelta) else str(cell)

    margin = [""] * (sheet.start or (0, 0))[1]
    rows = enumerate(sheet.iter_rows() if sheet.start else (), 1)
    return {number: [*margin, *map(as_text, row)] for number, row in rows if row.count("") < len(row)}
