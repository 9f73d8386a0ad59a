"""The tables that scoring reads and writes, parsed by the same rules as the training data."""

import os
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

from raysys.data import cells, features, times
from raysys.data.database import Findings, Table, connect, literal, shared
from raysys.data.entities import Entity, identity
from raysys.data.reader import Reader, adopt
from raysys.data.roles import candidates
from raysys.data.schema import Schema
from raysys.data.sources import parts
from raysys.data.text import Dialect
from raysys.errors import InputError
from raysys.files import published

SEPARATORS = {".csv": ",", ".tsv": "\t"}
OUTPUT_SUFFIXES = [*SEPARATORS, ".parquet", ".jsonl"]
WRITE_ISO = "Write times as in 2024-01-31T09:30:00Z, or as seconds since 1970."


def read_table(path: str) -> pa.Table:
    """A file with its own headers and rows. The cells of a text file are strings, null where empty."""
    files = parts(path)
    with TemporaryDirectory(prefix="raysys-") as scratch, connect(temp_directory=f"{scratch}/spill") as db:
        findings = Findings()
        table = Reader(db, Path(scratch), findings).load("cells", files, path, Dialect())
        if findings.problems:
            raise InputError(findings.notes[-1])
        count, row, _ = table.first("ragged", "1")
        if count:
            raise InputError(
                f"{path}, row {row} has more cells than the header. Quote cells that hold the separator."
            )
        return (
            db.sql("SELECT * EXCLUDE (row, ragged) FROM cells").to_arrow_table().rename_columns(table.headers)
        )


def parse_pairs(table: pa.Table, schema: Schema, source: str = "the pairs") -> pa.Table:
    """The same rows as `user`, `item`, `time` and the schema's context columns."""
    headers = table.column_names
    found = {}
    for role in ["user", "item", "timestamp"]:
        options = candidates(headers, role, schema.roles.get(role))
        if options:
            found[role] = options[0]
        elif role != "timestamp":
            raise InputError(
                f"There is no {role} column in {source}, only {', '.join(headers)}. Name it {role}."
            )
    with shared().cursor() as db:
        pairs = adopt(db, table, source)
        time = "NULL::BIGINT"
        if "timestamp" in found:
            time = times.microseconds(pairs, found["timestamp"], remedy=WRITE_ISO)
        parsed = db.sql(f"""
            SELECT {cells.name(pairs, found["user"])} AS user, {cells.name(pairs, found["item"])} AS item,
                {time} AS time{features.selected(features.recall(pairs, schema.context_columns))}
            FROM {pairs.name}
        """).to_arrow_table()
        if "timestamp" in found and parsed["time"].null_count:
            require_times(pairs, found["timestamp"], time)
    for role in ["user", "item"]:
        require_ids(parsed[role], role, source)
    return parsed


def parse_time(value: str | int | float | datetime) -> int:
    """Microseconds since 1970."""
    with shared().cursor() as db:
        table = adopt(db, pa.table({"timestamp": [str(value)]}), "The request")
        time = times.microseconds(table, "timestamp", remedy=WRITE_ISO)
        ((parsed,),) = db.execute(f"SELECT {time} FROM {table.name}").fetchall()
    if parsed is None:
        raise InputError(f"{value!r} is not a time. {WRITE_ISO}")
    return int(parsed)


def parse_entities(table: pa.Table, role: Entity, schema: Schema) -> pa.Table:
    """New items or users, in the form of the prepared dataset's own."""
    source = f"the new {role}s"
    with shared().cursor() as db:
        entities = adopt(db, table, source)
        _, select = identity(entities, role, schema.roles)
        found = features.recall(entities, schema.item_columns if role == "item" else schema.user_columns)
        parsed = db.sql(f"SELECT {select}{features.selected(found)} FROM {entities.name}").to_arrow_table()
    require_ids(parsed["id"], role, source)
    return parsed


def require_ids(ids: pa.ChunkedArray, role: str, source: str) -> None:
    if ids.null_count:
        row = ids.is_null().index(True).as_py() + 1
        raise InputError(f"Row {row} of {source} has no {role} id. Fill it in, or remove the row.")


def require_times(table: Table, header: str, sql: str) -> None:
    count, row, example = features.unreadable(table, header, sql)
    if count:
        raise InputError(f"Row {row} of {table.source} has {example!r} as its {header}. {WRITE_ISO}")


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


def write_table(table: pa.Table, path: Path) -> None:
    """Write a table in the format of the path's suffix. The file appears whole or not at all."""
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
            options = f"DELIMITER {literal(SEPARATORS[suffix])}"
        db.execute(
            f"COPY ({query}) TO {literal(str(draft.absolute()))} (FORMAT csv, HEADER false, {options})"
        )
