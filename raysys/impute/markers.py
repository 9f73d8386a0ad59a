"""Which texts in a file stand for a missing cell."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

SURE = ["", "?", "NULL", "null", "N/A", "n/a", "#N/A", "\\N", "NaN", "nan", "NaT", "<NA>"]
# Each can be a real value: Namibia, a title, a grade. Among numbers, dates or booleans it cannot.
DOUBTFUL = ["NA", "na", "None", "none", "NONE", "Null", "-", "--", "."]
FORMAL = r"^([-+]?[.,]?[0-9][-+0-9.,:/ TZeE]*|(?i:true|false))$"


class Blanked(NamedTuple):
    table: pa.Table
    """With null in place of each marker."""
    markers: Counter[str]
    kept: dict[str, list[str]]
    """The doubtful markers that each column holds as real values."""


def blank_markers(table: pa.Table, given: list[str], formal: Collection[str] = ()) -> Blanked:
    """`given` replaces the detection. `formal` names columns that are known to hold numbers or dates."""
    texts = {
        place: pc.utf8_trim_whitespace(column.cast(pa.large_string()))
        for place, column in enumerate(table.columns)
        if _is_text(column.type)
    }
    values = {place: pc.unique(column).drop_null() for place, column in texts.items()}
    markers = {place: ["", *given] if given else list(SURE) for place in texts}
    if not given:
        for place, distinct in values.items():
            if table.column_names[place] in formal or _share(distinct, FORMAL) >= 0.9:
                markers[place] += DOUBTFUL
        # R writes NA in every column. One of two-letter codes may mean it all the same.
        if any("NA" in markers[place] and _held(values[place], ["NA"]) for place in texts):
            for place, distinct in values.items():
                markers[place] += ["NA"] * (_share(distinct, "^[A-Z]{2}$") == 0)
    counts: Counter[str] = Counter()
    kept = {}
    for place, cells in texts.items():
        column, name = table.column(place), table.column_names[place]
        missing = pc.is_in(cells, pa.array(markers[place], cells.type))
        counts.update(cells.filter(missing).to_pylist())
        rows = pc.if_else(missing, None, pa.arange(0, len(table)))
        table = table.set_column(place, table.field(place).with_nullable(True), column.take(rows))
        if not given and (real := set(_held(values[place], DOUBTFUL)) - set(markers[place])):
            kept[name] = sorted(real)
    return Blanked(table, counts, kept)


def _is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _held(distinct: pa.Array, markers: list[str]) -> list[str]:
    return list(distinct.filter(pc.is_in(distinct, pa.array(markers, distinct.type))).to_pylist())


def _share(distinct: pa.Array, pattern: str) -> float:
    """Of the values that are no marker."""
    real = distinct.filter(pc.invert(pc.is_in(distinct, pa.array(SURE + DOUBTFUL, distinct.type))))
    return float(pc.mean(pc.match_substring_regex(real, pattern)).as_py() or 0)
