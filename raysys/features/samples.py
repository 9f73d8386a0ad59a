"""Samples: queries with their features, as columns of arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raysys.arrays import Array, rank_in_run


@dataclass(frozen=True)
class Samples:
    """See `Queries` and `Found` for the columns. A sample that is only scored has label 0 and position -1."""

    user: Array
    item: Array
    time: Array
    end: Array
    neighbours: Array
    similarity: Array
    statistics: Array
    context: Array
    label: Array
    rating: Array
    """Standardised. Like the label, it is a target and never a feature."""
    position: Array

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])})

    def write(self, path: Path) -> None:
        columns = {
            name: column
            if column.ndim == 1
            else pa.FixedSizeListArray.from_arrays(column.ravel(), column.shape[1])
            for name, column in vars(self).items()
            if column.shape[1:] != (0,)  # Parquet has no list of size zero.
        }
        pq.write_table(
            pa.table(columns), path, compression="none", use_dictionary=False, write_statistics=False
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        table = pq.read_table(path)
        columns = {"context": np.zeros((len(table), 0), np.int32)}
        for name in table.column_names:
            column = table[name].combine_chunks()
            nested = pa.types.is_fixed_size_list(column.type)
            shape = (len(table), column.type.list_size) if nested else (len(table),)
            columns[name] = (column.flatten() if nested else column).to_numpy().reshape(shape)
        return cls(**columns)


def runs_of(users: Array, length: int) -> Array:
    """Number the runs of at most `length` neighbouring rows of one user."""
    runs: Array = np.cumsum(rank_in_run(users) % length == 0) - 1
    return runs


def draw_runs(users: Array, count: int, length: int, seed: int) -> Array:
    """Draw `count` rows, in whole runs but for the last. A smaller draw is the start of a larger one."""
    runs = runs_of(users, length)
    turn = np.random.default_rng(seed).permutation(runs.max(initial=-1) + 1)
    return np.argsort(turn[runs], kind="stable")[:count]
