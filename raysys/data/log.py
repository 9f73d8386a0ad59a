"""The interaction log: its roles, its usable rows and its duplicates."""

from raysys.data import cells, features, times
from raysys.data.database import Database, Findings, Table, counted, one
from raysys.data.roles import USUAL_HEADERS, candidates, matching, plain
from raysys.data.schema import Column
from raysys.data.settings import DataSettings
from raysys.errors import InputError


def find_roles(table: Table, settings: DataSettings, findings: Findings) -> dict[str, str]:
    """The header of each role that the log has."""
    # A title usually belongs to the items file.
    named = {role: name for role, name in settings.columns.items() if role != "title" or not settings.items}
    roles = {role: table.require(name, f"--columns {role}={name}") for role, name in named.items() if name}
    context = matching(table.headers, settings.context)
    for role in USUAL_HEADERS:
        # In a log, a bare "name" could as well be the user's.
        free = [
            header for header in table.headers if header not in roles.values() and plain(header) != "name"
        ]
        found = sorted(candidates(free, role), key=lambda header: header in context)
        if role in settings.columns or not found:
            continue
        roles[role] = found[0]
        if role == "timestamp" and (day := times.day_header(table, found[0])):
            findings.notes.append(f"The timestamp is {day} and {found[0]} together.")
        elif len(found) > 1:
            findings.notes.append(
                f"The {role} is taken from {found[0]}, not {found[1]}; --columns {role}=NAME changes that."
            )
    # One of the two gives the label, and the other is ignored.
    if settings.positive or "rating" in roles:
        roles.pop("rating" if settings.positive else "event", None)
    for role in ["user", "item"]:
        if role not in roles:
            raise InputError(
                f"{table.source} has no {role} column among {', '.join(table.headers)}. Name it with "
                f"--columns {role}=NAME, or give a file without a header one with --names."
                + (
                    " If its cells were not told apart, use --set data.separator=X."
                    if len(table.headers) < 2
                    else ""
                )
            )
    if roles["user"] == roles["item"]:
        raise InputError(f"{roles['user']} cannot be both the user and the item. Change --columns.")
    for role in ["rating", "event"]:
        if roles.get(role) in context:
            raise InputError(f"{roles[role]} gives the label, so it cannot be a feature. Change --context.")
    return roles


def read_log(table: Table, roles: dict[str, str], settings: DataSettings, findings: Findings) -> list[Column]:
    """Make the table `log` of the usable rows, typed and without duplicates. Returns its context columns."""
    headers = list(dict.fromkeys(table.require(name, "--context") for name in settings.context))
    context = features.learn(table, headers, settings, findings)
    values = {"timestamp": "0::BIGINT", "rating": "NULL::DOUBLE"}
    for role in ["user", "item", "request", "event", "title"]:
        read = cells.text if role == "title" else cells.name
        values[role] = read(table, roles[role]) if role in roles else "NULL::VARCHAR"
    if "timestamp" in roles:
        values["timestamp"] = times.microseconds(
            table, roles["timestamp"], settings.date_order, settings.time_unit
        )
    if "rating" in roles:
        values["rating"] = cells.number(table, roles["rating"], settings.decimal)
    needed = [role for role in ["user", "item", "timestamp", "rating", "event"] if role in roles]
    select = ", ".join(f'{sql} AS "{role}"' for role, sql in values.items())
    table.db.execute(
        f"CREATE TABLE log AS SELECT row, ragged, {select}{features.selected(context)} FROM {table.name}"
    )
    drop_unusable(table, {role: roles[role] for role in needed}, findings)
    note_spreadsheet_ids(table, roles, findings)
    table.db.execute(f"DROP TABLE {table.name}")
    drop_duplicates(table.db, table.source, list(context), findings)
    return list(context)


def drop_unusable(table: Table, needed: dict[str, str], findings: Findings) -> None:
    db, last_fault = table.db, "It needs rows below its header."
    for role, header in [("", ""), *needed.items()]:
        condition = f'"{role}" IS NULL' if role else "ragged"
        count, row = one(db, f"SELECT count(*), min(row) FROM log WHERE {condition}")
        if not count:
            continue
        fault, example = "more cells than the header", ""
        if role:
            (cell,) = one(db, f"SELECT {cells.text(table, header)} FROM {table.name} WHERE row = {row}")
            fault, example = f"no readable {role} in column {header}", f" ({cell!r})" if cell else " (empty)"
        where = f"{counted(count, 'row')} with {fault}, such as row {row}{example}"
        findings.count("unusable_rows", count, f"{table.source}: left out {where}.")
        last_fault = f"It has {where}. Mend them, or choose other columns with --columns."
        db.execute(f"DELETE FROM log WHERE {condition}")
    if not one(db, "SELECT count(*) FROM log")[0]:
        raise InputError(f"{table.source} has no usable interactions. {last_fault}")


def note_spreadsheet_ids(table: Table, roles: dict[str, str], findings: Findings) -> None:
    for role in ["user", "item"]:
        rounded = f"regexp_full_match({role}, '[0-9]([.,][0-9]+)?E\\+[0-9]+')"
        count, example = one(table.db, f"SELECT count(*), min({role}) FROM log WHERE {rounded}")
        findings.count(
            "rounded_ids",
            count,
            f"{table.source}, column {roles[role]}: a spreadsheet seems to have rounded "
            f"{counted(count, 'id')}, such as {example}, which can merge {role}s; export the column as text.",
        )


def drop_duplicates(db: Database, source: str, context: list[Column], findings: Findings) -> None:
    """Keep one of the rows that agree in every column in use."""
    occasion = f'user, item, "timestamp", request, event{features.keys(context)}'
    # Grouping by a hash first is far lighter, and leaves few rows to compare in full.
    db.execute(f"""
        CREATE TABLE repeats AS
        SELECT row, user, item, row > min(row) OVER (PARTITION BY {occasion}, rating) AS copy,
            row > min(row) OVER (PARTITION BY {occasion}) AS repeat
        FROM log
        WHERE hash({occasion}) IN (SELECT hash({occasion}) AS h FROM log GROUP BY h HAVING count(*) > 1)
    """)
    for problem, condition, note in [
        ("duplicates", "copy", "left out {} repeating an earlier one"),
        ("conflicting_rows", "repeat AND NOT copy", "kept {} giving an earlier event another rating"),
    ]:
        count, row, user, item = one(
            db,
            f"SELECT count(*), min(row), arg_min(user, row), arg_min(item, row) "
            f"FROM repeats WHERE {condition}",
        )
        example = f"such as row {row} (user {user}, item {item})"
        findings.count(problem, count, f"{source}: {note.format(counted(count, 'row'))}, {example}.")
    db.execute("DELETE FROM log WHERE row IN (SELECT row FROM repeats WHERE copy); DROP TABLE repeats")
