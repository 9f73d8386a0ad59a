"""Feature columns: their kinds, and the SQL that gives their values."""

import re

from raysys.data import cells, times
from raysys.data.database import Findings, Table, counted, identifier, one
from raysys.data.roles import matching, plain
from raysys.data.schema import Column, Kind
from raysys.data.settings import DataSettings
from raysys.errors import InputError, warn

STORED_AS = {"category": "VARCHAR", "text": "VARCHAR", "multi": "VARCHAR[]", "number": "DOUBLE"}
CODE_HEADER = re.compile(r"(?i:(\b|_)id|code|zip)$|[a-z]I[dD]$")
NUMBER_FORM = rf"[-+]?([0-9]+(([.,]|{cells.GROUPING})[0-9]{{3}})*([.,][0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?"
AMOUNT_FORM = rf"{NUMBER_FORM} \pL{{1,4}}"
SURVEYED_ROWS = 100_000


def infer_kind(table: Table, header: str, findings: Findings) -> Kind:
    if cells.is_list(table.type(header)):
        return "multi"
    filled, numbers, amounts, signs, padded, piped, listed, distinct, words, atoms = one(
        table.db,
        f"""SELECT count(*), count(*) FILTER (regexp_full_match(n, '{NUMBER_FORM}')),
            count(*) FILTER (regexp_full_match(v, '{AMOUNT_FORM}')),
            count(DISTINCT regexp_extract(v, '{cells.SIGN}')) FILTER (n != v),
            count(*) FILTER (regexp_full_match(v, '0[0-9]+')), count(*) FILTER ('|' IN v OR v LIKE '[%]'),
            count(*) FILTER (',' IN v OR ';' IN v), count(DISTINCT v), avg(len(string_split(v, ' '))),
            len(list_distinct(flatten(list(a))))
        FROM (
            SELECT {cells.text(table, header)} AS v, {cells.unsigned(table, header)} AS n,
                {cells.atoms(table, header)} AS a
            FROM {table.name} WHERE {cells.present(table, header)} LIMIT {SURVEYED_ROWS})""",
    )
    if not filled:
        return "category"
    if numbers >= 0.75 * filled and signs <= 1:
        return "category" if padded or CODE_HEADER.search(header.strip()) else "number"
    if numbers + amounts >= 0.75 * filled:
        findings.notes.append(
            f"{table.source}, column {header} is taken as a category; remove its units to make it a number."
        )
        return "category"
    # Pieces of prose between commas do not recur; tags do, in many combinations.
    if piped >= 0.05 * filled or (listed >= 0.2 * filled and atoms < distinct):
        return "multi"
    return "text" if words >= 4 and distinct > filled / 2 else "category"


def value(table: Table, header: str, kind: Kind, decimal: str = "auto", remedy: str = "") -> str:
    if kind == "number":
        return cells.number(table, header, decimal, remedy)
    return {"category": cells.name, "text": cells.text, "multi": cells.atoms}[kind](table, header)


def learn(table: Table, headers: list[str], settings: DataSettings, findings: Findings) -> dict[Column, str]:
    """The column that each header makes, with the SQL for its values."""
    found: dict[Column, str] = {}
    for header in headers:
        if sum(other.strip().casefold() == header.strip().casefold() for other in headers) > 1:
            raise InputError(f"{table.source} has two columns named {header}. Rename or remove one.")
        given = matching(list(settings.kinds), [header])
        kind = settings.kinds[given[0]] if given else None
        order: str = settings.date_order
        if kind in (None, "number") and times.hold_dates(table, header, order):
            order = times.date_order(table, header, moot="auto") if order == "auto" else order
            kind, sql = "number", times.years(table, header, order)
            found[Column(name=header.strip(), kind=kind, dates=order)] = sql
        else:
            kind = kind or infer_kind(table, header, findings)
            sql = found[Column(name=header.strip(), kind=kind)] = value(table, header, kind, settings.decimal)
        if kind == "number":
            count_unreadable(table, header, sql, findings)
    return found


def count_unreadable(table: Table, header: str, sql: str, findings: Findings) -> None:
    count, row, example = unreadable(table, header, sql)
    findings.count(
        "unreadable_numbers",
        count,
        f"{table.source}, column {header}: left {counted(count, 'cell')} empty for not being a "
        f"number, such as {example!r} in row {row}.",
    )


def unreadable(table: Table, header: str, sql: str) -> tuple[int, int, str]:
    """The cells that hold something which `sql` cannot read, as `Table.first` gives them."""
    condition = f"CASE WHEN ({sql}) IS NULL THEN {cells.present(table, header)} END"
    return table.first(condition, cells.text(table, header))


def recall(table: Table, columns: list[Column]) -> dict[Column, str]:
    """The SQL for columns that training has learnt. One that the table lacks is null."""
    found = {column: f"NULL::{STORED_AS[column.kind]}" for column in columns}
    findings = Findings()
    for column in columns:
        for header in matching(table.headers, [column.name])[:1]:
            remedy = "Write numbers with a decimal point and no thousands mark."
            dates = column.dates and times.years(table, header, column.dates)
            found[column] = dates or value(table, header, column.kind, remedy=remedy)
            if column.kind == "number" and not cells.is_numeric(table.type(header)):
                count_unreadable(table, header, found[column], findings)
    if absent := [column.name for column in columns if not matching(table.headers, [column.name])]:
        warn(f"There is no column {' or '.join(absent)} in {table.source}, so the model does without.")
    for note in findings.notes:
        warn(note)
    return found


def selected(features: dict[Column, str]) -> str:
    """The rest of a select list, with each value under its column's key."""
    return "".join(f", {sql} AS {identifier(column.key)}" for column, sql in features.items())


def keys(columns: list[Column]) -> str:
    return "".join(f", {identifier(column.key)}" for column in columns)


def is_index(header: str) -> bool:
    """Whether this is the row number that a data frame writes along with its columns."""
    return plain(header) in {"", "unnamed0", "indexlevel0"}
