"""The finished samples of a run, and which of them each model gets."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from raysys.arrays import Array, map_arrays
from raysys.ctr.folder import FEATURES
from raysys.data.schema import Split
from raysys.features.samples import Samples, draw_runs
from raysys.features.store import FeatureStore

QUERIES = "queries.safetensors"


def part_path(folder: Path, first_row: int) -> Path:
    return folder / f"part-{first_row:012d}.parquet"


class SampleSet:
    """Rows are sorted by user and then position, however they were sharded."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.queries = map_arrays(folder / QUERIES)

    @cached_property
    def store(self) -> FeatureStore:
        return FeatureStore.load(self.folder / FEATURES)

    def rows(self, split: Split, since: int = 0) -> Array:
        return np.flatnonzero((self.queries["split"] == split) & (self.queries["position"] >= since))

    def draw(self, split: Split, count: int, run_length: int, seed: int, since: int = 0) -> Array:
        """Ascending rows from position `since` on. With one seed, a smaller draw is part of a larger one."""
        rows = self.rows(split, since)
        return np.sort(rows[draw_runs(self.queries["user"][rows], count, run_length, seed)])

    def parts(self, rows: Array) -> Iterator[Samples]:
        """The samples of ascending `rows`, one shard at a time."""
        starts = sorted(int(path.stem.removeprefix("part-")) for path in self.folder.glob("part-*.parquet"))
        for start, some in zip(starts, np.split(rows, np.searchsorted(rows, starts[1:])), strict=True):
            if len(some):
                yield Samples.read(part_path(self.folder, start))[some - start]

    def take(self, rows: Array) -> Samples:
        return Samples.join(list(self.parts(rows)))
