"""A workbook's cells as text."""

import datetime
import io
import zipfile
from collections import defaultdict
from typing import NamedTuple
from xml.etree import ElementTree

from python_calamine import CalamineSheet, CalamineWorkbook, MergedCellsNotSupported

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods; .xls
ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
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
        areas = _ods_areas(content)
        return [
            (workbook.get_sheet_by_name(name, load_merged_cells=False), areas[name]) for name in workbook.sheet_names
        ]
    return [(each, [Area(*(i + 1 for i in (*a, *b))) for a, b in each.merged_cell_ranges]) for each in sheets]


def _ods_areas(content: bytes) -> dict[str | None, list[Area]]:
    """By sheet. Calamine does not read them from this format."""
    archive, areas = zipfile.ZipFile(io.BytesIO(content)), defaultdict[str | None, list[Area]](list)
    if "content.xml" not in archive.namelist() or b"-spanned=" not in (xml := archive.read("content.xml")):
        return areas

    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{ODS}number-{what}", 1))

    for sheet in ElementTree.fromstring(xml).iter(f"{ODS}table"):
        top = 1
        for row in sheet.iter(f"{ODS}table-row"):
            left = 1
            for cell in row:
                if (span := (count(cell, "rows-spanned"), count(cell, "columns-spanned"))) != (1, 1):
                    areas[sheet.get(f"{ODS}name")].append(Area(top, left, top + span[0] - 1, left + span[1] - 1))
                left += count(cell, "columns-repeated")
            top += count(row, "rows-repeated")
    return areas


def rows_of(sheet: CalamineSheet, decimal: str | None) -> dict[int, list[str]]:
    """By their numbers, the rows that are not empty. A number is written with the mark that it will be read with."""

    def as_text(cell: object) -> str:
        if isinstance(cell, float):  # as whole numbers are too; their ".0" would be taken for a sign of decimal points
            return str(cell).removesuffix(".0").replace(".", decimal or ".")
        return f"{cell.days} days {cell % DAY}" if isinstance(cell, datetime.timedelta) else str(cell)

    margin = [""] * (sheet.start or (0, 0))[1]
    rows = enumerate(sheet.iter_rows() if sheet.start else (), 1)
    return {number: [*margin, *map(as_text, row)] for number, row in rows if row.count("") < len(row)}
