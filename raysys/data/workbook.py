"""A sheet of a workbook as CSV, which is then read like any other text file."""

import csv
import zipfile
from datetime import date, time
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from raysys.data import limits
from raysys.data.roles import matching
from raysys.data.sources import unused_path
from raysys.errors import InputError, suggestion

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def as_csv(path: Path, source: str, sheet: str | None, scratch: Path) -> Path:
    target = unused_path(scratch)
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(part.file_size for part in archive.infolist())
            if size > limits.WORKBOOK_BYTES:
                raise InputError(
                    f"{source} holds {size:,} bytes, and a workbook may {limits.WORKBOOK_BYTES:,}. "
                    "Save it as CSV."
                )
        with path.open("rb") as file, target.open("w", encoding="utf-8", newline="") as out:
            book = CalamineWorkbook.from_filelike(file)
            cells = _chosen(book, source, sheet)
            csv.writer(out).writerows(map(_text, row) for row in cells.to_python())
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{source} is not a workbook that can be read ({error}). Unpack a zip archive, remove a "
            "password or stray cells, or save the table as CSV."
        ) from error
    return target


def _chosen(book: CalamineWorkbook, source: str, sheet: str | None) -> CalamineSheet:
    names = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    if sheet and not (names := matching(book.sheet_names, [sheet])[:1]):
        raise InputError(f"{source} has no sheet {sheet}. {suggestion(sheet, book.sheet_names)}")
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names or book.sheet_names[:1]]
    # A sheet of notes has one column, and fewer rows than the table.
    longest = max(sheets, key=lambda cells: cells.height)
    tables = [cells for cells in sheets if cells is longest or min(cells.height, cells.width) > 1]
    if len(tables) > 1:
        names = [cells.name for cells in tables]
        raise InputError(f"{source} has the sheets {', '.join(names)}. Name one, as in {source}#{names[0]}.")
    return tables[0]


def _text(cell: object) -> object:
    """A spreadsheet keeps every number as a float of 15 digits."""
    match cell:
        case float():
            return int(cell) if cell.is_integer() and abs(cell) < 1e15 else f"{cell:.15G}"
        case date() | time():
            return cell.isoformat()
        case _:
            return cell
