"""Feature columns as tokens, fitted on the training period.

Token 0 is padding. Each field owns a range of tokens, the first of which means missing or unknown.
"""

from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from raysys.arrays import Array, rank_in_run
from raysys.data.schema import Column

BINS = 16
MAX_VALUES = 20_000
MAX_SLOTS = 8
# A value seen once stands in for the unseen ones, so that the unknown token is trained.
MIN_COUNT = 2


class Field(BaseModel, frozen=True):
    column: Column
    slots: int = 1
    values: list[str] = []
    edges: list[float] = []

    @property
    def size(self) -> int:
        return 1 + (len(self.edges) + 1 if self.column.kind == "number" else len(self.values))

    @classmethod
    def fit(cls, column: Column, cells: pa.ChunkedArray) -> Self:
        if column.kind == "number":
            numbers = cells.to_numpy()
            numbers = numbers[np.isfinite(numbers)]
            edges = np.quantile(numbers, np.arange(1, BINS) / BINS, method="lower") if len(numbers) else []
            return cls(column=column, edges=np.unique(edges).tolist())
        rows, atoms = _atoms(column, cells)
        spelt = pa.table({"atom": atoms, "folded": pc.utf8_lower(atoms)}).drop_null()
        counts = spelt.group_by("folded").aggregate([("atom", "count"), ("atom", "min")])
        counts = counts.filter(pc.field("atom_count") >= MIN_COUNT)
        values = counts.sort_by([("atom_count", "descending"), ("atom_min", "ascending")])["atom_min"][
            :MAX_VALUES
        ]
        slots = min(MAX_SLOTS, int(np.bincount(rows, minlength=1).max(initial=1)))
        return cls(column=column, slots=slots, values=values.to_pylist())

    def codes(self, atoms: pa.Array) -> Array:
        """Each one's place among the values, whatever its letter case; -1 for an unknown one."""
        values = pa.array(self.values, atoms.type)
        folded = pc.index_in(pc.utf8_lower(atoms), value_set=pc.utf8_lower(values))
        places: Array = pc.coalesce(pc.index_in(atoms, value_set=values), folded).fill_null(-1).to_numpy()
        return places

    def encode(self, cells: pa.ChunkedArray, offset: int) -> Array:
        tokens = np.zeros((len(cells), self.slots), np.int32)
        tokens[:, 0] = offset
        if self.column.kind == "number":
            numbers = cells.to_numpy()
            tokens[:, 0] += np.where(np.isfinite(numbers), 1 + np.searchsorted(self.edges, numbers), 0)
            return tokens
        rows, atoms = _atoms(self.column, cells)
        codes = self.codes(atoms)
        rows, codes = rows[codes >= 0], codes[codes >= 0]
        slot = rank_in_run(rows)
        fits = slot < self.slots
        tokens[rows[fits], slot[fits]] = offset + 1 + codes[fits]
        return tokens


def _atoms(column: Column, cells: pa.ChunkedArray) -> tuple[Array, pa.Array]:
    """Each value of each cell, and its row. The values of a text are its words."""
    array = cells.combine_chunks()
    if column.kind == "category":
        return np.arange(len(array)), array
    if column.kind == "text":
        array = pc.split_pattern_regex(array, r"[^\pL\pN]+")
    return pc.list_parent_indices(array).to_numpy(), pc.list_flatten(array)


class Vocabulary(BaseModel, frozen=True):
    """The fields of one table."""

    fields: list[Field]

    @classmethod
    def fit(cls, columns: list[Column], table: pa.Table, earlier: Vocabulary | None = None) -> Self:
        """Numbers keep their `earlier` bins."""
        kept = {f.column.key: f for f in earlier.fields if f.column.kind == "number"} if earlier else {}
        return cls(
            fields=[kept.get(column.key) or Field.fit(column, table[column.key]) for column in columns]
        )

    def tokens_in(self, earlier: Vocabulary) -> Array:
        """The earlier token of each token. A new value gets its field's unknown one."""
        tokens = [0]
        for field, before, offset in zip(self.fields, earlier.fields, earlier._offsets, strict=True):
            if field.column.kind == "number":
                tokens += range(offset, offset + field.size)
            else:
                tokens += [offset, *(offset + 1 + before.codes(pa.array(field.values, pa.string())))]
        return np.array(tokens)

    @property
    def size(self) -> int:
        return 1 + sum(field.size for field in self.fields)

    @property
    def field_of_slot(self) -> Array:
        return np.repeat(np.arange(len(self.fields)), [field.slots for field in self.fields] or 0)

    @property
    def unknown(self) -> Array:
        """The tokens of a row about which nothing is known."""
        tokens = np.zeros(len(self.field_of_slot), np.int32)
        tokens[rank_in_run(self.field_of_slot) == 0] = self._offsets
        return tokens

    def encode(self, table: pa.Table) -> Array:
        blocks = [
            field.encode(table[field.column.key], offset)
            for field, offset in zip(self.fields, self._offsets, strict=True)
        ]
        return np.hstack([np.zeros((len(table), 0), np.int32), *blocks])

    @property
    def _offsets(self) -> list[int]:
        return [int(offset) for offset in np.cumsum([1, *(field.size for field in self.fields)])[:-1]]
