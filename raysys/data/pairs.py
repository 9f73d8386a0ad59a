"""The tables that scoring reads, parsed by the same rules as the training data."""

import pyarrow as pa

from raysys.data import cells, features, times
from raysys.data.database import Table, shared
from raysys.data.entities import Entity, identity
from raysys.data.reader import adopt
from raysys.data.roles import candidates, matching
from raysys.data.schema import Schema
from raysys.errors import InputError

WRITE_ISO = "Write times as in 2024-01-31T09:30:00Z, or as seconds since 1970."


def parse_pairs(table: pa.Table, schema: Schema, source: str = "the pairs") -> pa.Table:
    """The same rows as `user`, `item`, `time` and the schema's context columns."""
    headers = table.column_names
    context = matching(headers, [column.name for column in schema.context_columns])
    free = [
        header for header in headers if header not in context or matching([header], schema.roles.values())
    ]
    found = {}
    for role in ["user", "item", "timestamp"]:
        options = candidates(free, role, schema.roles.get(role))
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
            time = times.microseconds(pairs, found["timestamp"], unit="auto", remedy=WRITE_ISO)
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
