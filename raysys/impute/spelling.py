"""Fills in their column's own spelling and type."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.arrays import Array
from raysys.errors import InputError
from raysys.impute.dtypes import is_text, value_type
from raysys.impute.fields import Field


def spell(field: Field, values: Array, column: pa.ChunkedArray) -> pa.Array:
    """`values` are those of a `Choice`, or generated texts. An empty column takes a fitting type."""
    kind = value_type(column.type)
    if pa.types.is_nested(kind) and field.kind == "multi":
        fills = pa.array(_atoms(field, values), pa.list_(pa.string()))
    elif field.kind == "date" and pa.types.is_temporal(kind):
        fills = pa.array(values.astype(np.int64), pa.timestamp("us", getattr(kind, "tz", None) and "UTC"))
    elif field.kind == "number" and not (is_text(kind) or pa.types.is_decimal(kind)):
        fills = pa.array(values)
    else:
        fills = pa.array(_texts(field, values, spelt=is_text(kind)), pa.string())
    try:
        return _cast(fills, kind)
    except pa.ArrowException:
        if pc.all(column.is_null(nan_is_null=True)).as_py():
            return fills
        raise InputError(
            f"The column {field.name} has the type {kind}, which cannot hold a fill such as {fills[0]}. "
            "Convert it to text."
        ) from None


def _cast(fills: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_floating(fills.type) and pa.types.is_integer(kind):
        return pc.round(fills).cast(kind, safe=False)
    if pa.types.is_string(fills.type) and pa.types.is_integer(kind):
        fills = pc.replace_substring_regex(fills, r"^\s+|(\.0*)?\s*$", "")
    return fills.cast(kind, safe=not pa.types.is_temporal(fills.type))


def _atoms(field: Field, masks: Array) -> list[list[str]]:
    return [sorted(field.values[atom] for atom in np.flatnonzero(mask)) for mask in masks]


def _texts(field: Field, values: Array, *, spelt: bool) -> list[str]:
    before, between, after = field.frame
    if values.dtype == object:
        return list(values)
    if field.kind == "multi":
        return [before + between.join(atoms) + after for atoms in _atoms(field, values)]
    if not field.numeric:
        return [field.spellings[place] for place in values]
    spellings = dict(zip(field.points, field.spellings, strict=False))
    if field.kind == "date":
        return [spellings.get(time) or str(np.datetime64(int(time), "us").astype("M8[D]")) for time in values]
    if not spelt:
        before = after = ""
    mark, padding = "," if field.decimal == "comma" else ".", before[: len(before) - len(before.lstrip())]
    return [
        spellings.get(n)
        or padding
        + "-" * int(n < 0)
        + before.lstrip()
        + f"{abs(n):.{field.digits}f}".replace(".", mark)
        + after
        for n in values
    ]
