"""Columns that need no cleaning, read without the database, whose start costs more than scoring a request.

Each reader gives what the database would, or None for a column with any cell that calls for its rules.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from math import isfinite
from typing import Any

import pyarrow as pa

from raysys.data.cells import PLAIN_NAME

type Reader = Callable[[Sequence[Any]], pa.Array | None]

MAX_ROWS = 10_000
_NAME = re.compile(PLAIN_NAME)
_ISO = re.compile(r"[12]\d{3}-\d\d-\d\dT([01]\d|2[0-3]):\d\d:\d\d(\.\d{1,6})?(Z|[-+]0\d:[03]0)?", re.ASCII)
_EPOCH = re.compile(r"[1-9]\d{8}(\d|\d{4})?", re.ASCII)
_1970 = datetime(1970, 1, 1, tzinfo=UTC)


def names(cells: Sequence[Any]) -> pa.Array | None:
    if all(c is None or type(c) is int or (type(c) is str and _NAME.fullmatch(c)) for c in cells):
        return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
    return None


def ids(cells: Sequence[Any]) -> pa.Array | None:
    found = names(cells)
    return None if found is None or found.null_count else found


def numbers(cells: Sequence[Any]) -> pa.Array | None:
    if all(cell is None or (type(cell) in (int, float) and isfinite(cell)) for cell in cells):
        return pa.array([None if cell is None else float(cell) for cell in cells], pa.float64())
    return None


def times(cells: Sequence[Any]) -> pa.Array | None:
    try:
        return pa.array([None if cell is None else _microseconds(str(cell)) for cell in cells], pa.int64())
    except ValueError:
        return None


def read(table: pa.Table, readers: Mapping[str, tuple[str, Reader]]) -> pa.Table | None:
    """`readers` has, for each column wanted, its header and its reader. A header may be absent."""
    headers = [header for header, _ in readers.values()]
    given = table.column_names
    if len(table) > MAX_ROWS or len({*headers, *given}) != len(headers) or len({*given}) != len(given):
        return None
    columns = {}
    for name, (header, reader) in readers.items():
        columns[name] = reader(table[header].to_pylist() if header in given else [None] * len(table))
        if columns[name] is None:
            return None
    return pa.table(columns)


def _microseconds(text: str) -> int:
    if _EPOCH.fullmatch(text):
        return int(text) * (1000 if len(text) > 10 else 1_000_000)
    if not _ISO.fullmatch(text):
        raise ValueError(text)
    time = datetime.fromisoformat(text)
    return (time.replace(tzinfo=time.tzinfo or UTC) - _1970) // timedelta(microseconds=1)
