"""A table's cells as numbers, times, names and lists, by the rules that logs are read with."""

import pyarrow as pa

from raysys.data import cells, features, times
from raysys.data.database import Findings, Table, one, shared
from raysys.data.reader import adopt
from raysys.data.roles import matching
from raysys.errors import InputError, suggestion
from raysys.impute.dtypes import readable
from raysys.impute.fields import Field
from raysys.impute.settings import MAX_COLUMNS, ImputeSettings, Kind

SOURCE = "The table"
MAX_FEATURES = 32
"""For one column. Together, the columns of categories get about `ALL_FEATURES`."""
ALL_FEATURES = 600
COMPACT_DATE = "(19|20)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])"


def unique_names(table: pa.Table) -> list[str]:
    """A header that repeats gets its number."""
    names = table.column_names
    return [f"{name} ({n + 1})" if (n := names[:at].count(name)) else name for at, name in enumerate(names)]


def learn_fields(table: pa.Table, settings: ImputeSettings) -> list[Field]:
    names = unique_names(table)
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{SOURCE} has {len(names):,} columns, and the limit is {MAX_COLUMNS}. Split it.")
    coded = [
        name for name, kind in zip(names, table.schema.types, strict=True) if pa.types.is_dictionary(kind)
    ]
    given: dict[str, Kind] = dict.fromkeys(coded, "category")
    for name, kind in settings.kinds.items():
        if not (found := matching(names, [name])):
            raise InputError(f"impute.kinds names {name}, which is not a column. {suggestion(name, names)}")
        given[found[0]] = kind
    with shared().cursor() as db:
        source = adopt(db, readable(table).rename_columns(names), SOURCE)
        fields = [_outline(source, name, given.get(name), settings) for name in names]
        raw = db.sql(f"SELECT {', '.join(f'{source.cell(n)}::VARCHAR' for n in names)} FROM {source.name}")
        spelt = raw.to_arrow_table().columns
    each = min(MAX_FEATURES, max(2, ALL_FEATURES // (sum(not field.numeric for field in fields) or 1)))
    parsed, _ = parse(table, fields)
    return [field.learned(raw, read, each) for field, raw, read in zip(fields, spelt, parsed, strict=True)]


def parse(table: pa.Table, fields: list[Field]) -> tuple[list[pa.ChunkedArray], list[pa.ChunkedArray]]:
    """Each field's cells as its kind reads them, and as text. A column that the table lacks is null."""
    names = unique_names(table)
    with shared().cursor() as db:
        source = adopt(db, readable(table).rename_columns(names), SOURCE)
        select = []
        for field in fields:
            if (place := find_column(names, field)) is None:
                stored = features.STORED_AS["number" if field.kind == "date" else field.kind]
                select += [f"NULL::{stored}", "NULL::VARCHAR"]
            else:
                select += [_value(source, names[place], field), cells.name(source, names[place])]
        columns = db.sql(f"SELECT {', '.join(select)} FROM {source.name}").to_arrow_table().columns
    return columns[::2], columns[1::2]


def find_column(names: list[str], field: Field) -> int | None:
    found = [field.name] if field.name in names else matching(names, [field.name])
    return names.index(found[0]) if found else None


def _value(table: Table, name: str, field: Field) -> str:
    if field.kind == "date":
        return f"({times.microseconds(table, name, field.date_order)})::DOUBLE"
    return features.value(table, name, field.kind, field.decimal)


def _outline(table: Table, name: str, given: Kind | None, settings: ImputeSettings) -> Field:
    """A field's kind, and the conventions that its cells are read by."""
    kind, text = given or features.infer_kind(table, name, Findings()), cells.name(table, name)
    dated, compact, distinct, filled = one(
        table.db,
        f"""SELECT avg(regexp_matches(v, '{times.DATE_FORM}')::INT),
            bool_and(regexp_full_match(v, '{COMPACT_DATE}')), count(DISTINCT v), count(v)
        FROM (SELECT {text} AS v FROM {table.name})""",
    )
    field = Field(name=name, kind=kind)
    seems = not given and ((dated or 0) >= 0.9 or (compact and kind == "number"))
    if kind == "date" or (seems and times.readable(table, name, settings.date_order) >= 0.9 * filled):
        remedy = "Decide with the setting impute.date_order=day-first or month-first."
        order = (
            times.date_order(table, name, remedy) if settings.date_order == "auto" else settings.date_order
        )
        field = Field(name=name, kind="date", date_order=order)
    if field.kind == "number":
        remedy = "Decide with the setting impute.decimal=comma or point."
        mark = cells.decimal_mark(table, name, remedy) if settings.decimal == "auto" else settings.decimal
        field = Field.model_validate({"name": name, "kind": kind, "decimal": mark})
    if given:
        if field.numeric and filled and not _readable(table, field):
            raise InputError(f"No cell of {name} is a {kind}. Remove any units, or give it another kind.")
        return field
    coded = field.kind == "number" and distinct == 2 and filled >= 4  # The codes of a yes and a no.
    return Field(name=name, kind="category") if coded or _is_phrase(table, field) else field


def _readable(table: Table, field: Field) -> int:
    return int(one(table.db, f"SELECT count({_value(table, field.name, field)}) FROM {table.name}")[0])


def _is_phrase(table: Table, field: Field) -> bool:
    """Whether a list always has as many parts, as "Paris, France" has. A set of them would mean nothing."""
    if field.kind != "multi" or cells.is_list(table.type(field.name)):
        return False
    lengths = f"SELECT len({cells.atoms(table, field.name)}) AS n FROM {table.name}"
    query = f"SELECT n > 1 AND count(*) >= 0.9 * sum(count(*)) OVER () AS usual FROM ({lengths}) WHERE n > 0"
    return bool(one(table.db, f"SELECT bool_or(usual) FROM ({query} GROUP BY n)")[0])
