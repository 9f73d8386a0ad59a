"""Which Arrow types the imputer reads."""

import pyarrow as pa
from pyarrow import types

# Arrow and DuckDB cannot compute on these.
WIDER = {pa.string_view(): pa.large_string(), pa.float16(): pa.float32()}


def widened(table: pa.Table) -> pa.Table:
    return pa.table(
        [column.cast(WIDER.get(column.type, column.type)) for column in table], table.column_names
    )


def value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if types.is_dictionary(kind) else kind


def is_text(kind: pa.DataType) -> bool:
    return value_type(kind) in (pa.string(), pa.large_string())


def is_number(kind: pa.DataType) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def is_opaque(kind: pa.DataType) -> bool:
    """Structs, bytes, durations, vectors and the like are neither read nor filled."""
    kind = value_type(kind)
    if types.is_list(kind) or types.is_large_list(kind):
        return not (is_text(kind.value_type) or types.is_integer(kind.value_type))
    others = (types.is_boolean, types.is_date, types.is_timestamp, types.is_null)
    return not any(test(kind) for test in (is_text, is_number, *others))


def readable(table: pa.Table) -> pa.Table:
    """The table with its opaque columns emptied."""
    columns = [pa.nulls(len(table), pa.string()) if is_opaque(column.type) else column for column in table]
    return pa.table(columns, table.column_names)
