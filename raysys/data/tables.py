"""Reading a user's table as it is, and writing one."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from raysys.data.database import Findings, connect, literal, shared
from raysys.data.reader import Reader, adopt, format_of
from raysys.data.records import Records
from raysys.data.settings import DataSettings
from raysys.data.sources import parts
from raysys.data.text import Dialect, as_utf8
from raysys.errors import InputError
from raysys.storage import Location, Place

SEPARATORS = {".csv": ",", ".tsv": "\t"}
OUTPUT_SUFFIXES = [*SEPARATORS, ".parquet", ".jsonl"]


class Sheet(NamedTuple):
    table: pa.Table
    findings: Findings
    records: Records | None = None


def read_table(path: str) -> pa.Table:
    return read_sheet(path, DataSettings()).table


def read_sheet(path: str, settings: DataSettings, *, verbatim: bool = False) -> Sheet:
    """A file with its own headers and rows. The cells of a text file are strings, null where empty."""
    files = parts(path)
    dialect = Dialect(
        tuple(settings.names), encoding=settings.encoding, separator=settings.separator, verbatim=verbatim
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
        # DuckDB would change some of Parquet's types, and some of JSON's values.
        kind = format_of(local := files[0].on_disk(Path(scratch)))
        if kind == "parquet" and len(files) == 1:
            return Sheet(pq.read_table(local), findings)
        if kind == "json" and verbatim:
            copies = [
                as_utf8(file.on_disk(Path(scratch)), file.shown, settings.encoding, Path(scratch), Findings())
                for file in files
            ]
            texts = db.execute("FROM read_json_objects_auto(?)", [list(map(str, copies))]).fetchall()
            records = Records([text for (text,) in texts])
            if not all(text.startswith("{") for text in records.texts):
                raise InputError(f"{path} holds a record that is not a JSON object. Remove it.")
            return Sheet(records.table, findings, records)
        cells = db.sql("SELECT * EXCLUDE (row, ragged) FROM cells").to_arrow_table()
    return Sheet(cells.rename_columns(table.headers), findings)


def check_output(path: Location) -> str:
    """Refuse a path that `write_table` could not write. Returns its suffix."""
    place = Place.of(path)
    if place.exists() and not place.is_file():
        raise InputError(f"{place} is a folder. Name a file, such as {place / 'scores.csv'}.")
    if (suffix := Path(place.name).suffix.lower()) not in OUTPUT_SUFFIXES:
        raise InputError(
            f"{place} has no known format. End its name with one of {', '.join(OUTPUT_SUFFIXES)}."
        )
    place.check_writable()
    return suffix


def write_table(table: pa.Table, path: Location, like: Findings | None = None) -> None:
    """Write a table in the format of the path's suffix, whole or not at all.

    Text is written `like` the file that it came from: a .csv keeps a `;` or `|`, and quotes stay off.
    """
    suffix = check_output(path)
    with Place.of(path).published() as draft, shared().cursor() as db:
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
            own = like.separator if like else None
            mark = own if suffix == ".csv" and own in (";", "|") else SEPARATORS[suffix]
            options = f"DELIMITER {literal(mark)}"
            if like and not like.quoted and mark == own:
                split = " OR ".join(f"{literal(mark)} IN c{index}::VARCHAR" for index in range(len(names)))
                options += "" if rows.first(split, "1")[0] else ", QUOTE '', ESCAPE ''"
        db.execute(
            f"COPY ({query}) TO {literal(str(draft.absolute()))} (FORMAT csv, HEADER false, {options})"
        )
