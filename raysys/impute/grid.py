"""A table as the arrays that the methods work on."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, vstack

from raysys.arrays import Array
from raysys.impute.fields import WORD, Field
from raysys.impute.parsing import parse

# How many standard deviations an outlier counts as, where it is a feature.
REACH = 8


@dataclass(frozen=True)
class Grid:
    fields: list[Field]
    cells: list[csr_array]
    """Each field's cells in the form of a belief. A row without an entry holds nothing that is known."""
    texts: Array
    """Each row's cells as text, None where empty."""

    @classmethod
    def read(cls, table: pa.Table, fields: list[Field]) -> Self:
        parsed, texts = parse(table, fields)
        cells = list(map(_encode, fields, parsed, strict=True))
        return cls(fields, cells, np.stack([column.to_numpy() for column in texts], 1))

    @classmethod
    def join(cls, grids: Sequence[Self]) -> Self:
        cells = [vstack(parts, "csr") for parts in zip(*(grid.cells for grid in grids), strict=True)]
        return cls(grids[0].fields, cells, np.concatenate([grid.texts for grid in grids]))

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(self.fields, [cells[rows] for cells in self.cells], self.texts[rows])

    def known(self, field: int) -> Array:
        """The rows whose cell can be learned from."""
        return np.flatnonzero(np.diff(self.cells[field].indptr))

    def observed(self, field: int) -> Array:
        """Those, and the rows of a category too rare to be listed."""
        return self.known(field) if self.fields[field].numeric else np.flatnonzero(self.filled[:, field])

    def prior(self, field: int) -> Array:
        """The mean belief. Every value keeps a little probability."""
        cells, rows = self.cells[field], len(self.known(field))
        spare = (
            0 if self.fields[field].numeric else 1 / (cells.shape[1] + (self.fields[field].kind == "multi"))
        )
        return np.asarray((cells.sum(0) + spare) / max(rows + (spare > 0), 1))

    @cached_property
    def filled(self) -> Array:
        return np.asarray(np.not_equal(self.texts, np.array(None)))

    @cached_property
    def owners(self) -> Array:
        """The field of each column of `dense`."""
        widths = [int(not field.empty) if field.numeric else field.frequent for field in self.fields]
        return np.repeat(np.arange(len(widths)), widths)

    @cached_property
    def dense(self) -> Array:
        """Numbers, and indicators of the frequent values; NaN where a cell is missing."""
        out = np.full((len(self), len(self.owners)), np.nan)
        for field in np.unique(self.owners):
            rows, columns = self.observed(field), np.flatnonzero(self.owners == field)
            out[np.ix_(rows, columns)] = self.cells[field][:, : len(columns)][rows].toarray()
        return out.clip(-REACH, REACH)

    def keys(self, field: int) -> Array:
        """A number for each cell's text; -1 for an empty one."""
        texts = self.texts[:, field]
        return np.array(
            [zlib.crc32(text.encode()) + (len(text) << 32) if text else -1 for text in texts], np.int64
        )

    def words(self, field: int) -> Array:
        """Which of its field's frequent words each cell holds."""
        number = {word: place for place, word in enumerate(self.fields[field].words)}
        out = np.zeros((len(self), len(number)), np.float32)
        for row in np.flatnonzero(self.filled[:, field]) if number else ():
            out[
                row, [number[word] for word in WORD.findall(self.texts[row, field].lower()) if word in number]
            ] = 1
        return out


def _encode(field: Field, parsed: pa.ChunkedArray) -> csr_array:
    cells = parsed.combine_chunks()
    if field.numeric:
        rows = np.flatnonzero(cells.is_valid())
        entries, columns = (
            (cells.drop_null().to_numpy() - field.centre) / field.scale,
            np.zeros(len(rows), int),
        )
    else:
        rows = np.arange(len(cells))
        if field.kind == "multi":
            rows, cells = pc.list_parent_indices(cells).to_numpy(), pc.list_flatten(cells)
        codes = pc.index_in(cells, value_set=pa.array(field.values, cells.type)).fill_null(-1).to_numpy()
        rows, columns = np.unique(np.stack([rows, codes])[:, codes >= 0], axis=1)
        entries = np.ones(len(rows))
    return csr_array((entries, (rows, columns)), shape=(len(parsed), field.width))
