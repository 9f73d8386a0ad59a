"""DuckDB, set up the same way for every reader, and the tables that hold users' cells."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import duckdb

from raysys.data.roles import matching
from raysys.errors import InputError, suggestion

type Database = duckdb.DuckDBPyConnection


def connect(**options: str) -> Database:
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    db = duckdb.connect(config={**offline, **options})
    db.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
    return db


@cache
def shared() -> Database:
    """One database for small tables, since opening it takes longer than they do. Use its `cursor()`."""
    return connect(threads="1")


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def one(db: Database, query: str) -> tuple[Any, ...]:
    """The first row of a query that always has one."""
    return db.execute(query).fetchall()[0]


@dataclass(frozen=True)
class Table:
    """A user's table inside the database.

    Its columns are `row` (counted from 1), `ragged` (more cells than headers), then `c0`, `c1` and so on,
    because headers may be empty, repeated or equal but for their letter case.
    """

    db: Database
    name: str
    source: str
    """What messages call the table."""
    headers: list[str]
    types: list[str]
    computed: dict[str, str] = field(default_factory=dict)

    def cell(self, header: str) -> str:
        return self.computed.get(header) or f"c{self.headers.index(header)}"

    def type(self, header: str) -> str:
        return "VARCHAR" if header in self.computed else self.types[self.headers.index(header)]

    def reading(self, header: str, text: str) -> Table:
        """The same table, with the SQL `text` in place of one column's cells."""
        return replace(self, computed=self.computed | {header: f"({text})"})

    def require(self, name: str, setting: str) -> str:
        """The header that a setting names."""
        if found := matching(self.headers, [name]):
            return found[0]
        raise InputError(
            f"{self.source} has no column {name}, which {setting} names. {suggestion(name, self.headers)}"
        )

    def first(self, condition: str, shown: str) -> tuple[int, int, str]:
        """How many rows meet a condition, the first of them, and the value of `shown` there."""
        query = f"SELECT count(*), min(row), arg_min({shown}, row) FROM {self.name} WHERE {condition}"
        count, row, value = one(self.db, query)
        return count, row, value


@dataclass
class Findings:
    """What the user should know about how their files were read."""

    problems: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    separator: str | None = None
    quoted: bool = True
    """How the last text file was written."""

    def count(self, problem: str, count: int, note: str) -> None:
        if count:
            self.problems[problem] = self.problems.get(problem, 0) + count
            self.notes.append(note)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
