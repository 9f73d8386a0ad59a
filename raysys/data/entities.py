"""The tables of items and of users."""

from pathlib import Path
from typing import Literal

from raysys.data import cells, features
from raysys.data.database import Database, Findings, Table, counted, literal, one
from raysys.data.roles import candidates, matching
from raysys.data.schema import Column
from raysys.data.settings import DataSettings
from raysys.errors import InputError

type Entity = Literal["item", "user"]

# Digits are compared as text of equal length, so that ids of any length work.
BY_ID = """NOT regexp_full_match(id, '[0-9]+'),
    CASE WHEN regexp_full_match(id, '[0-9]+') THEN (len(ltrim(id, '0')), ltrim(id, '0')) END, id"""


def identity(table: Table, role: Entity, headers: dict[str, str]) -> tuple[list[str], str]:
    """The headers that hold the id and an item's title, and the select list for those."""
    found = candidates(table.headers, role, headers.get(role)) + matching(table.headers, ["id"])
    if not found:
        raise InputError(
            f"{table.source} has no column of {role} ids among {', '.join(table.headers)}. Name it id, or as "
            f"in the log. For a file without a header, give --{role}-names."
        )
    used, select = found[:1], f"{cells.name(table, found[0])} AS id"
    if role == "item":
        title = [] if headers.get("title") == "" else candidates(table.headers, "title", headers.get("title"))
        used += title[:1]
        select += f", {cells.text(table, title[0]) if title else 'NULL::VARCHAR'} AS title"
    return used, select


def read_entities(
    table: Table, role: Entity, headers: dict[str, str], settings: DataSettings, findings: Findings
) -> list[Column]:
    """Make `listed_items` or `listed_users`: the first usable row of each id."""
    used, select = identity(table, role, headers)
    rest = [header for header in table.headers if header not in used and not features.is_index(header)]
    found = features.learn(table, rest, settings, findings)
    id_ = cells.name(table, used[0])
    count, row, _ = table.first(f"ragged OR ({id_}) IS NULL", "1")
    findings.count(
        f"unusable_{role}_rows",
        count,
        f"{table.source}: left out {counted(count, 'row')} with no id or too many cells, such as row {row}.",
    )
    table.db.execute(f"""
        CREATE TABLE listed_{role}s AS
        SELECT {select}{features.selected(found)}, count(*) OVER (PARTITION BY {id_}) AS copies
        FROM {table.name} WHERE NOT ragged AND ({id_}) IS NOT NULL
        QUALIFY row = min(row) OVER (PARTITION BY {id_})
    """)
    count, example = one(table.db, f"SELECT sum(copies - 1), min(id) FROM listed_{role}s WHERE copies > 1")
    findings.count(
        f"duplicate_{role}s",
        count or 0,
        f"{table.source}: left out {counted(count or 0, 'row')} with a repeated id, such as {example}.",
    )
    return list(found)


def count_unknown(db: Database, role: Entity, source: str, dropped: bool, findings: Findings) -> None:
    ids, rows, example, total = one(
        db,
        f"""SELECT count(DISTINCT {role}), count(*), min({role}), (SELECT count(*) FROM log)
        FROM log ANTI JOIN listed_{role}s ON {role} = id""",
    )
    if rows == total:
        raise InputError(
            f"{source} has none of the log's {role}s, such as {example}. Check that both files write ids in "
            f"the same way (007 is not 7), or leave out --{role}s."
        )
    fate = "are left out of the samples and histories" if dropped else "are kept, without features"
    findings.count(
        f"unknown_{role}s",
        ids,
        f"{source} lacks {counted(ids, role)} of the log, such as {example}; their events ({rows:,}) {fate}.",
    )


def write_entities(db: Database, role: Entity, columns: list[Column] | None, target: Path) -> None:
    """Make `items` or `users`, which number every id. `columns` is None where no file was given."""
    if columns is None:
        db.execute(f"CREATE TABLE listed_{role}s (id VARCHAR, title VARCHAR)")
    logged = f"SELECT {role} AS id, min(title) AS logged_title FROM log GROUP BY id"
    title = ", coalesce(title, logged_title) AS title" if role == "item" else ""
    db.execute(f"""
        CREATE TABLE {role}s AS
        SELECT (row_number() OVER (ORDER BY {BY_ID}) - 1)::INT AS number,
            id{title}{features.keys(columns or [])}
        FROM listed_{role}s FULL JOIN ({logged}) USING (id);
        COPY (SELECT * EXCLUDE (number) FROM {role}s ORDER BY number)
        TO {literal(str(target))} (FORMAT parquet)
    """)
