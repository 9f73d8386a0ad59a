"""From any dataset to its canonical form."""

import glob
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from raysys.data import features, protocols, times
from raysys.data.database import Database, Findings, connect, literal, one
from raysys.data.datasets import Dataset, resolve
from raysys.data.entities import Entity, count_unknown, read_entities, write_entities
from raysys.data.labels import Labels, choose_labels, delay_reactions
from raysys.data.log import find_roles, read_log
from raysys.data.reader import Reader
from raysys.data.roles import matching
from raysys.data.schema import CONTEXT, EVENTS, ITEMS, SUMMARY, USERS, Column, Schema, Split, Summary
from raysys.data.settings import DataSettings
from raysys.errors import InputError, suggestion
from raysys.files import digest

ENTITY_FILES: dict[Entity, str] = {"item": ITEMS, "user": USERS}


def fingerprint(data: str, settings: DataSettings) -> str:
    """A digest of everything that decides what `prepare` writes."""
    with TemporaryDirectory(prefix="raysys-") as scratch:
        dataset = resolve(data, settings, Path(scratch))
        contents = {role: [file.digest() for file in table.files] for role, table in dataset.tables.items()}
    layout = dataset.layout.name if dataset.layout else None
    return digest(layout, contents, settings.model_dump(exclude={"items", "users", "memory_gib"}))


def prepare(data: str, settings: DataSettings, out: Path, like: Schema | None = None) -> Summary:
    """Write the canonical form of `data` into the empty folder `out`.

    A log that is only to be scored is read `like` the training log, and is all test samples.
    """
    with TemporaryDirectory(prefix="raysys-") as scratch:
        dataset = resolve(data, settings, Path(scratch))
        with connect(memory_limit=f"{settings.memory_gib}GiB", temp_directory=f"{scratch}/spill") as db:
            try:
                summary = convert(Reader(db, Path(scratch), Findings()), dataset, settings, out, like)
            except duckdb.OutOfMemoryException as error:
                raise InputError(
                    f"{data} does not fit in {settings.memory_gib:g} GiB of memory and the temporary folder. "
                    "Raise --set data.memory_gib=N, or point TMPDIR at a larger disk."
                ) from error
    (out / SUMMARY).write_text(summary.model_dump_json(indent=2), encoding="utf-8")
    return summary


def convert(reader: Reader, dataset: Dataset, given: DataSettings, out: Path, like: Schema | None) -> Summary:
    db, findings, layout = reader.db, reader.findings, dataset.layout
    settings = with_layout_defaults(given, dataset)

    table = dataset.tables["log"].load(reader, "raw_log")
    if like:
        own = {role: header for role, header in like.roles.items() if matching(table.headers, [header])}
        settings = settings.model_copy(update={"columns": own | settings.columns})
        for name in settings.context:
            table.require(
                name, "--against" if name not in [c.name for c in like.context_columns] else "the model"
            )
    roles = find_roles(table, settings, findings)
    used = {*roles.values(), *matching(table.headers, settings.context)}
    if "timestamp" in roles and (day := times.day_header(table, roles["timestamp"])):
        used.add(day)
    ignored = [header for header in table.headers if header not in used and not features.is_index(header)]
    context = read_log(table, roles, settings, findings)
    labels = choose_labels(db, table.source, roles, settings, findings, like)
    interactions, users, items, positive_rate, first, last = one(
        db,
        f"""SELECT count(*), count(DISTINCT user), count(DISTINCT item), avg(({labels.positive})::INT),
        min("timestamp"), max("timestamp") FROM log""",
    )
    if labels.feedback != "positives":
        require_both_classes(positive_rate, f"interaction in {table.source}", labels)
    elif ignored:
        findings.notes.append(
            f"No label column was recognised, so every row counts as positive. "
            f"If one of {', '.join(ignored)} is the label, name it with --columns rating=NAME."
        )
    timed = "timestamp" in roles
    if like and like.timed and not timed:
        raise InputError(f"{table.source} has no timestamp column, and the training log had. Add it.")
    if not timed:
        findings.notes.append("The log has no timestamp column, so its order and splits are drawn by seed.")
    elif 0 <= first <= last < times.YEAR:
        findings.notes.append(f"{roles['timestamp']} was read as seconds, which puts every event in 1970.")

    columns = convert_entities(reader, dataset, roles | settings.columns, settings, out)
    names = [column.name for column in columns["item"] + columns["user"] + context]
    for name in given.kinds:
        if not matching(names, [name]):
            advice = suggestion(name, names) if names else "Remove it."
            raise InputError(f"data.kinds names {name}, which is not a feature column. {advice}")

    write_events(db, table.source, labels, context, timed, settings, out, all_test=bool(like))
    return Summary(
        interactions=interactions,
        users=users,
        items=items,
        positive_rate=positive_rate,
        first=iso(first) if timed else None,
        last=iso(last) if timed else None,
        samples={} if like else count_samples(db, table.source, labels, out, findings),
        layout=layout.name if layout else "own log",
        protocol=settings.protocol,
        label=labels.words,
        columns=Schema(
            feedback=labels.feedback,
            timed=timed,
            item_columns=columns["item"],
            user_columns=columns["user"],
            context_columns=context,
            roles=roles | ({"title": title} if (title := settings.columns.get("title")) else {}),
            positive_above=labels.above,
            events=labels.events,
            seed=0 if timed else settings.seed,
        ),
        ignored=ignored,
        problems=findings.problems,
        notes=findings.notes,
    )


def with_layout_defaults(settings: DataSettings, dataset: Dataset) -> DataSettings:
    defaults: dict[str, object] = {}
    if settings.protocol == "auto":
        defaults["protocol"] = "benchmark" if dataset.layout else "production"
    if dataset.layout:
        overridden = matching(list(dataset.layout.kinds), settings.kinds)
        kinds = {name: kind for name, kind in dataset.layout.kinds.items() if name not in overridden}
        defaults["kinds"] = kinds | settings.kinds
        if settings.positive_above is None and settings.columns.get("rating") != "":
            defaults["positive_above"] = dataset.layout.positive_above
    return settings.model_copy(update=defaults)


def convert_entities(
    reader: Reader, dataset: Dataset, headers: dict[str, str], settings: DataSettings, out: Path
) -> dict[Entity, list[Column]]:
    columns: dict[Entity, list[Column]] = {}
    for role, file in ENTITY_FILES.items():
        if role in dataset.tables:
            table = dataset.tables[role].load(reader, f"raw_{role}s")
            if role == "item" and (title := settings.columns.get("title")):
                table.require(title, f"--columns title={title}")
            columns[role] = read_entities(table, role, headers, settings, reader.findings)
            dropped = role == "item" and dataset.layout is not None and dataset.layout.catalogued_only
            count_unknown(reader.db, role, table.source, dropped, reader.findings)
            if dropped:
                reader.db.execute("DELETE FROM log WHERE item NOT IN (SELECT id FROM listed_items)")
        write_entities(reader.db, role, columns.get(role), out / file)
    return {role: columns.get(role, []) for role in ENTITY_FILES}


def write_events(
    db: Database,
    source: str,
    labels: Labels,
    context: list[Column],
    timed: bool,
    settings: DataSettings,
    out: Path,
    *,
    all_test: bool,
) -> None:
    db.execute(f"""
        CREATE TABLE events AS
        SELECT row::INT AS row, users.number AS user, items.number AS item, "timestamp" AS time,
            CASE WHEN request IS NOT NULL THEN hash(request) END AS request,
            coalesce(rating, 1)::FLOAT AS rating, ({labels.positive})::TINYINT AS label, false AS reaction
        FROM (SELECT row, user, item, "timestamp", request, rating FROM log) log
        JOIN (SELECT id, number FROM users) users ON log.user = users.id
        JOIN (SELECT id, number FROM items) items ON log.item = items.id;
        CREATE TABLE context AS SELECT row{features.keys(context)} FROM log WHERE {bool(context)};
        DROP TABLE log
    """)
    if labels.delayed:
        delay_reactions(db)
    if settings.protocol == "benchmark":
        placed = protocols.benchmark(db, source, timed, settings.seed)
    else:
        placed = protocols.production(db, source, timed, settings.seed, all_test=all_test)
    if labels.feedback == "positives":
        placed = protocols.with_negatives(db, placed, settings.negatives, settings.seed)
    else:
        split = f"CASE WHEN reaction THEN {Split.REACTION:d} ELSE split END"
        placed = f"SELECT * REPLACE ({split} AS split), false AS sampled FROM ({placed})"
    select = """user::INT AS user, item::INT AS item, time, rating::FLOAT AS rating, label::TINYINT AS label,
        split::TINYINT AS split, horizon::INT AS horizon, sampled"""
    queries = {EVENTS: f"SELECT {select} FROM ({placed})"}
    if context:
        queries[CONTEXT] = f"SELECT context.* EXCLUDE (row) FROM ({placed}) JOIN context USING (row)"
    for file, query in queries.items():
        db.execute(f"COPY ({query} ORDER BY position) TO {literal(str(out / file))} (FORMAT parquet)")


def count_samples(db: Database, source: str, labels: Labels, out: Path, findings: Findings) -> dict[str, int]:
    events = db.read_parquet(glob.escape(str(out / EVENTS))).filter(f"split >= {Split.TRAIN:d}")
    samples = {}
    for split, count, rate in events.aggregate("split, count(*), avg(label)").order("split").fetchall():
        name = Split(split).name.lower()
        samples[name] = count
        if split == Split.TRAIN:
            require_both_classes(rate, f"training sample of {source}", labels)
        elif rate in {0, 1}:
            findings.notes.append(f"The {name} samples are all of one class, so they have no AUC.")
    if len(samples) < 3:
        raise InputError(f"The impressions in {source} are {protocols.TOO_FEW} Use a longer log.")
    return samples


def require_both_classes(positive_rate: float, what: str, labels: Labels) -> None:
    if positive_rate in {0, 1}:
        raise InputError(
            f"Every {what} is {'positive' if positive_rate else 'negative'} (the rule: {labels.words}), "
            f"and one class leaves nothing to learn. {labels.remedy}"
        )


def iso(microseconds: int) -> str:
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=microseconds)).isoformat()
