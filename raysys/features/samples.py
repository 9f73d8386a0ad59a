"""Samples: queries with their features, as columns of arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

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


def runs_of(users: Array, length: int) -> Array:
    """Number the runs of at most `length` neighbouring rows of one user."""
    runs: Array = np.cumsum(rank_in_run(users) % length == 0) - 1
    return runs


def draw_runs(users: Array, count: int, length: int, seed: int) -> Array:
    """Draw `count` rows, in whole runs but for the last. A smaller draw is the start of a larger one."""
    runs = runs_of(users, length)
    turn = np.random.default_rng(seed).permutation(runs.max(initial=-1) + 1)
    return np.argsort(turn[runs], kind="stable")[:count]
