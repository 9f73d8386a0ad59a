"""JSON records as a table, and the same records with some values replaced and the rest of their text kept."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

KEY = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*')
_DECODER = json.JSONDecoder()


@dataclass(frozen=True)
class Records:
    texts: list[str]
    """Each is a JSON object."""

    @cached_property
    def table(self) -> pa.Table:
        """Objects, and values of mixed types, are text."""
        return pa.table([_column(values) for values in self._values.values()], list(self._values))

    def lines(self, changes: Mapping[int, Mapping[int, Any]]) -> Iterator[str]:
        """`changes` has new cells of `table` by column and row."""
        names, edits = list(self._values), dict[int, dict[str, str]]()
        for place, cells in changes.items():
            values = self._values[names[place]]
            kept = [value for row, value in enumerate(values) if value is not None and row not in cells]
            textual = 2 * sum(isinstance(value, str) for value in kept) >= len(kept)
            for row, cell in cells.items():
                edits.setdefault(row, {})[names[place]] = _written(cell, textual)
        for row, text in enumerate(self.texts):
            yield re.sub(r"[\r\n]\s*", " ", _edited(text, edits[row]) if row in edits else text) + "\n"

    @cached_property
    def _values(self) -> dict[str, list[Any]]:
        records = [json.loads(text) for text in self.texts]
        names = dict.fromkeys(name for record in records for name in record)
        return {name: [record.get(name) for record in records] for name in names}


def _column(values: list[Any]) -> pa.Array:
    types = {type(value) for value in values} - {type(None)}
    if dict not in types and (len(types) < 2 or types == {int, float}):
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(values)
    return pa.array([v if isinstance(v, str | None) else json.dumps(v, ensure_ascii=False) for v in values])


def _written(cell: Any, textual: bool) -> str:
    if isinstance(cell, str) and not textual:
        with suppress(ValueError):
            cell = json.loads(cell)
    return json.dumps(cell, ensure_ascii=False)


def _edited(text: str, values: dict[str, str]) -> str:
    """A key that the record lacks is added at its end."""
    at, absent = 0, dict(values)
    while key := KEY.match(text, at):
        name, (_, at) = json.loads(key[1]), _DECODER.raw_decode(text, key.end())
        if name in values:
            text, at = text[: key.end()] + values[name] + text[at:], key.end() + len(values[name])
            absent.pop(name, None)
    added = "".join(f", {json.dumps(name, ensure_ascii=False)}: {value}" for name, value in absent.items())
    return text[:at] + added + text[at:] if at else f"{{{added[2:]}}}"
