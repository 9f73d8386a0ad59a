"""Reading a user's table as it is, and writing one."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from raysys.data.database import Findings, connect, literal, shared
from raysys.data.reader import Reader, adopt, format_of
from raysys.data.settings import DataSettings
from raysys.data.sources import parts
from raysys.data.text import Dialect
from raysys.errors import InputError
from raysys.files import published

SEPARATORS = {".csv": ",", ".tsv": "\t"}
OUTPUT_SUFFIXES = [*SEPARATORS, ".parquet", ".jsonl"]


class Sheet(NamedTuple):
    table: pa.Table
    separator: str | None
    notes: list[str]


def read_table(path: str) -> pa.Table:
    return read_sheet(path, DataSettings()).table


def read_sheet(path: str, settings: DataSettings, *, keep_empty: bool = False) -> Sheet:
    """A file with its own headers and rows. The cells of a text file are strings, null where empty."""
    files = parts(path)
    dialect = Dialect(
        tuple(settings.names), encoding=settings.encoding, separator=settings.separator, keep_empty=keep_empty
    )
    with TemporaryDirectory(prefix="raysys-") as scratch, connect(temp_directory=f"{scratch}/spill") as db:
        findings = Findings()
        table = Reader(db, Path(scratch), findings).load("cells", files, path, dialect)
        if findings.problems:
            raise InputError(findings.notes[-1])
        count, row, _ = table.first("ragged", "1")
        if count:
            raise InputError(
                f"{path}, row {row} has more cells than the header. Quote cells that hold the separator."
            )
        if len(files) == 1 and format_of(local := files[0].on_disk(Path(scratch)), path) == "parquet":
            return Sheet(pq.read_table(local), None, [])  # DuckDB would change some of its types.
        cells = db.sql("SELECT * EXCLUDE (row, ragged) FROM cells").to_arrow_table()
    return Sheet(cells.rename_columns(table.headers), findings.separator, findings.notes)


def check_output(path: Path) -> None:
    """Refuse a path that `write_table` could not write."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'scores.csv'}.")
    if path.suffix.lower() not in OUTPUT_SUFFIXES:
        raise InputError(
            f"{path} has no known format. End its name with one of {', '.join(OUTPUT_SUFFIXES)}."
        )
    existing = next(parent for parent in path.absolute().parents if parent.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"{path} cannot be written: {existing} is not a folder that you may write to.")


def write_table(table: pa.Table, path: Path, separator: str | None = None) -> None:
    """Write a table in the format of the path's suffix, whole or not at all. A .csv keeps a `;` or `|`."""
    check_output(path)
    suffix = path.suffix.lower()
    with published(path) as draft, shared().cursor() as db:
        if suffix == ".parquet":
            pq.write_table(table, draft)
            return
        rows = adopt(db, table, str(path))
        names = [literal(header) for header in table.column_names]
        if suffix == ".jsonl":
            pairs = ", ".join(f"{name}, c{index}" for index, name in enumerate(names))
            query = f"SELECT json_object({pairs}) FROM {rows.name}"
            options = "QUOTE '', ESCAPE '', DELIMITER e'\\x01'"
        else:
            # The header goes in as a row, because DuckDB would rename empty and repeated ones.
            header = ", ".join(f"nullif({name}, '')" for name in names)
            texts = ", ".join(f"nullif(c{index}::VARCHAR, '')" for index in range(len(names)))
            query = f"SELECT {header} UNION ALL SELECT {texts} FROM {rows.name}"
            mark = separator if suffix == ".csv" and separator in (";", "|") else SEPARATORS[suffix]
            options = f"DELIMITER {literal(mark)}"
        db.execute(
            f"COPY ({query}) TO {literal(str(draft.absolute()))} (FORMAT csv, HEADER false, {options})"
        )
