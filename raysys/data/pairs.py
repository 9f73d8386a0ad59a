"""The tables that scoring reads, parsed by the same rules as the training data."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from raysys.arrays import Array
from raysys.data import cells, clean, features, times
from raysys.data.database import Table, shared
from raysys.data.entities import Entity, identity
from raysys.data.frames import arrow_table
from raysys.data.reader import adopt
from raysys.data.roles import candidates, matching
from raysys.data.schema import Schema
from raysys.errors import InputError, suggestion

WRITE_ISO = "Write times as in 2024-01-31T09:30:00Z, or as seconds since 1970."
_CLEAN: dict[str, clean.Reader] = {"category": clean.names, "number": clean.numbers}


def parse_pairs(table: pa.Table, schema: Schema, source: str = "the pairs") -> pa.Table:
    """The same rows as `user`, `item`, `time` and the schema's context columns."""
    columns = schema.context_columns
    if all(
        column.name in table.column_names and column.kind in _CLEAN and not column.dates for column in columns
    ):
        readers = {column.key: (column.name, _CLEAN[column.kind]) for column in columns}
        if (parsed := _clean(table, schema, readers)) is not None:
            return parsed
    context = matching(table.column_names, [column.name for column in columns])
    free = [h for h in table.column_names if h not in context or matching([h], schema.roles.values())]
    with shared().cursor() as db:
        pairs = adopt(db, table, source)
        return _parsed(pairs, free, schema, features.selected(features.recall(pairs, columns)))


def parse_events(table: pa.Table, schema: Schema, source: str = "the history") -> pa.Table:
    """The same rows as `user`, `item`, `time`, `rating` and `label`, by the rule of the training log."""
    parsed = _clean(table, schema, {"rating": ("rating", clean.numbers), "event": ("event", clean.names)})
    if parsed is None:
        parsed = _events(table, schema, source)
    ratings = parsed["rating"].to_numpy()
    if schema.feedback == "ratings":
        labels, wrong, needed = ratings > schema.positive_above, np.isnan(ratings), "a rating"
    else:
        if schema.feedback == "clicks":
            ratings = np.where(np.isnan(ratings), _reactions(parsed, ratings, schema, source), ratings)
            wrong, needed = ~np.isin(ratings, (0, 1)), "a rating of 0 or 1"
        else:
            ratings, wrong, needed = np.ones(len(ratings)), ratings == 0, "to be positive"
        labels = ratings == 1
    if wrong.any():
        raise InputError(
            f"Row {wrong.argmax() + 1} of {source} needs {needed}, like the training log's events."
        )
    time = parsed["time"] if schema.timed else pa.nulls(len(parsed), pa.int64())
    if 0 < time.null_count < len(time):
        row = time.is_null().index(True).as_py() + 1
        raise InputError(f"Row {row} of {source} has no timestamp. Give one for every event, or for none.")
    return pa.table(
        {"user": parsed["user"], "item": parsed["item"], "time": time, "rating": ratings, "label": labels}
    )


def parse_ids(ids: Sequence[object], role: Entity, source: str = "the request") -> pa.ChunkedArray:
    if (found := clean.ids(ids)) is not None:
        return pa.chunked_array([found])
    with shared().cursor() as db:
        table = adopt(db, arrow_table({role: list(ids)}), source)
        parsed = db.sql(f"SELECT {cells.name(table, role)} FROM {table.name}").to_arrow_table().column(0)
    require_ids(parsed, role, source)
    return parsed


def moments(parsed: pa.Table) -> np.ma.MaskedArray:
    """Its times, masked where there is none."""
    return np.ma.array(parsed["time"].fill_null(0).to_numpy(), mask=parsed["time"].is_null().to_numpy())


def _clean(table: pa.Table, schema: Schema, more: dict[str, tuple[str, clean.Reader]]) -> pa.Table | None:
    readers = {"user": ("user", clean.ids), "item": ("item", clean.ids), "time": ("timestamp", clean.times)}
    headers = [header for header, _ in (readers | more).values()]
    # The log's own header for a role comes first, even if it is the usual name of another.
    if any(matching(headers, [header]) not in ([], [role]) for role, header in schema.roles.items()):
        return None
    return clean.read(table, readers | more)


def _reactions(parsed: pa.Table, ratings: Array, schema: Schema, source: str) -> Array:
    """Whether each event that has no rating is positive. One that has no kind either is a click."""
    reacted = np.ones(len(parsed))
    for row, kind in enumerate(parsed["event"].to_pylist()):
        if kind and np.isnan(ratings[row]):
            if kind.lower() not in schema.events:
                advice = suggestion(kind, schema.events) if schema.events else "Give a rating of 0 or 1."
                raise InputError(f"Row {row + 1} of {source}: the training log had no event {kind}. {advice}")
            reacted[row] = schema.events[kind.lower()]
    return reacted


def _events(table: pa.Table, schema: Schema, source: str) -> pa.Table:
    with shared().cursor() as db:
        events, rating, kind = adopt(db, table, source), "NULL::DOUBLE", "NULL::VARCHAR"
        for header in candidates(events.headers, "rating", schema.roles.get("rating"))[:1]:
            rating = cells.number(events, header, remedy="Write numbers with a decimal point.")
            count, row, example = features.unreadable(events, header, rating)
            if count:
                raise InputError(f"Row {row} of {source} has {example!r} as its {header}. Give a number.")
        for header in candidates(events.headers, "event", schema.roles.get("event"))[:1]:
            kind = cells.name(events, header)
        return _parsed(events, events.headers, schema, f", {rating} AS rating, {kind} AS event")


def _parsed(table: Table, headers: list[str], schema: Schema, more: str) -> pa.Table:
    """`user`, `item` and `time`, found among `headers`, then the rest of a select list."""
    found = {}
    for role in ["user", "item", "timestamp"]:
        if options := candidates(headers, role, schema.roles.get(role)):
            found[role] = options[0]
        elif role != "timestamp":
            raise InputError(
                f"There is no {role} column in {table.source}, only {', '.join(table.headers)}. "
                f"Name it {role}."
            )
    time = "NULL::BIGINT"
    if "timestamp" in found:
        time = times.microseconds(table, found["timestamp"], unit="auto", remedy=WRITE_ISO)
    parsed = table.db.sql(f"""
        SELECT {cells.name(table, found["user"])} AS user, {cells.name(table, found["item"])} AS item,
            {time} AS time{more}
        FROM {table.name}
    """).to_arrow_table()
    if "timestamp" in found and parsed["time"].null_count:
        require_times(table, found["timestamp"], time)
    for role in ["user", "item"]:
        require_ids(parsed[role], role, table.source)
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
