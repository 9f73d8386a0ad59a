"""Which cells of a file stand for a missing one."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from raysys.impute.dtypes import is_number, is_text, widened
from raysys.impute.fields import Field
from raysys.impute.parsing import find_column, unique_names

SURE = ["", "?", "NULL", "null", "N/A", "n/a", "#N/A", "\\N", "NaN", "nan", "NaT", "<NA>"]
# Each can be a real value: Namibia, a title, a grade. Among numbers, dates or booleans it cannot.
DOUBTFUL = ["NA", "na", "None", "none", "NONE", "Null", "-", "--", "."]
FORMAL = r"(?i)^([-+]?\p{Sc}?[.,]?\d[\d.,' ]*(e[-+]?\d+|\p{Sc}|%)?|(\d+[-/.]){2}\d.*|\d+:\d.*|true|false)$"
CODE = "^[A-Z]{2,5}$"


class Blanked(NamedTuple):
    table: pa.Table
    """With null in place of each marker."""
    markers: Counter[str]
    kept: dict[str, list[str]]
    """The doubtful markers that each column holds as real values."""


def blank_markers(table: pa.Table, given: list[str], fields: Sequence[Field] = ()) -> Blanked:
    """`given` replaces the detection. A fitted imputer's `fields` decide in place of the other rows."""
    table, counts, kept = widened(table), Counter[str](), {}
    texts = {
        place: pc.utf8_trim_whitespace(column.cast(pa.large_string()))
        for place, column in enumerate(table.columns)
        if is_text(column.type)
    }
    distinct = {place: pc.unique(column).drop_null() for place, column in texts.items()}
    known = {find_column(unique_names(table), field): field for field in fields}
    doubtful = {} if given else _detected(distinct, known)
    for place, column in enumerate(table.columns):
        if place in texts:
            cells, markers = texts[place], ["", *(given or SURE + doubtful[place])]
            missing = pc.is_in(cells, pa.array(markers, cells.type))
            if not given and (real := set(_held(distinct[place], DOUBTFUL)) - set(markers)):
                kept[table.column_names[place]] = sorted(real)
        elif is_number(column.type) and (numbers := _numbers(given)):
            cells, missing = column, pc.is_in(column.cast(pa.float64(), safe=False), pa.array(numbers))
        else:
            continue
        counts.update(map(str, cells.filter(missing).to_pylist()))
        rows = pc.if_else(missing, None, pa.arange(0, len(table)))
        table = table.set_column(place, table.field(place), column.take(rows))
    return Blanked(table, counts, kept)


def _detected(distinct: dict[int, pa.Array], known: dict[int | None, Field]) -> dict[int, list[str]]:
    """The doubtful markers that mean missing in each column."""
    values = {
        place: pa.array(known[place].values, pa.string()) if place in known else own
        for place, own in distinct.items()
    }
    formal = [
        place
        for place in values
        if (place in known and known[place].numeric) or _share(values[place], FORMAL) >= 0.9
    ]
    # R writes NA in every column. One of codes may mean it all the same.
    from_r = any(_held(distinct[place], ["NA"]) for place in formal)
    found = {}
    for place, own in values.items():
        uses_na = not _held(own, ["NA"]) if place in known else from_r
        found[place] = DOUBTFUL if place in formal else ["NA"] * (uses_na and _share(own, CODE) < 0.5)
    return found


def _numbers(texts: list[str]) -> list[float]:
    return [float(text) for text in texts if text.removeprefix("-").replace(".", "", 1).isdecimal()]


def _held(distinct: pa.Array, markers: list[str]) -> list[str]:
    return list(distinct.filter(pc.is_in(distinct, pa.array(markers, distinct.type))).to_pylist())


def _share(distinct: pa.Array, pattern: str) -> float:
    """Of the values that are no marker."""
    real = distinct.filter(pc.invert(pc.is_in(distinct, pa.array(SURE + DOUBTFUL, distinct.type))))
    return float(pc.mean(pc.match_substring_regex(real, pattern)).as_py() or 0)
