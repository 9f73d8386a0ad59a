"""The samples of a run, and which of them each model gets."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors.numpy import load

from raysys.arrays import Array, map_arrays, save_arrays
from raysys.ctr.folder import FEATURES
from raysys.data.schema import Split
from raysys.features.build import Log, build_store, describe_queries, list_queries
from raysys.features.samples import Samples, draw_runs
from raysys.features.store import Constants, FeatureStore
from raysys.storage import Location, Place

QUERIES = "queries.safetensors"
STORED = "stored.safetensors"
MIN_VALIDATION = 200_000
# Beside the expert's own samples, there is room for those that are held out for the language model.
SPARE = 1.15
# Fewer rows than this share are described anew sooner than their shards are read.
SPARSE = 0.02
_SHARD = re.compile(r"part-(\d+)\.safetensors")


class SampleSet:
    """Rows are sorted by user and then position, however they were sharded.

    Shards hold the features of the test samples, and of as many others as the expert will read. Any sample
    can be described from the store.
    """

    def __init__(self, folder: Location) -> None:
        self.place = Place.of(folder)
        self.folder = self.place.fetch(skip="part-*")
        self.queries, self.stored = (
            map_arrays(self.folder / QUERIES),
            map_arrays(self.folder / STORED)["rows"],
        )

    @staticmethod
    def start(log: Log, vectors: Array, constants: Constants, max_samples: int, out: Path) -> None:
        """Write all but the shards."""
        build_store(log, vectors, constants).save(out / FEATURES)
        save_arrays(queries := list_queries(log, constants), out / QUERIES)
        random, split = np.random.default_rng(0), queries["split"]
        stored = split == Split.TEST
        for wanted, most in (
            (split <= Split.TRAIN, SPARE * max_samples),
            (split == Split.VALIDATION, max(MIN_VALIDATION, max_samples // 5)),
        ):
            rows = np.flatnonzero(wanted)
            stored[random.choice(rows, min(len(rows), int(most)), replace=False, shuffle=False)] = True
        save_arrays({"rows": np.flatnonzero(stored).astype(np.int32)}, out / STORED)

    @cached_property
    def store(self) -> FeatureStore:
        return FeatureStore.load(self.folder / FEATURES)

    def rows(self, split: Split, since: int = 0) -> Array:
        return np.flatnonzero((self.queries["split"] == split) & (self.queries["position"] >= since))

    def stored_rows(self, split: Split) -> Array:
        rows: Array = self.stored[self.queries["split"][self.stored] == split]
        return rows

    def draw(self, split: Split, count: int, run_length: int, seed: int, since: int = 0) -> Array:
        """Ascending rows from position `since` on. With one seed, a smaller draw is part of a larger one."""
        rows = self.rows(split, since)
        return np.sort(rows[draw_runs(self.queries["user"][rows], count, run_length, seed)])

    def write_shard(self, start: int, stop: int) -> int:
        """Store the samples of `stored[start:stop]`, and count them. Writing one again changes nothing."""
        with self._shard(start).published() as draft:
            save_arrays(vars(describe_queries(self.store, self.queries, self.stored[start:stop])), draft)
        return stop - start

    def shard_starts(self) -> list[int]:
        return [int(found[1]) for name in self.place.entries() if (found := _SHARD.fullmatch(name))]

    def parts(self, rows: Array) -> Iterator[Samples]:
        """The samples of ascending `rows`, a shard's at a time."""
        places = np.searchsorted(self.stored, rows).clip(max=len(self.stored) - 1)
        starts = self.shard_starts()
        sparse = not starts or len(rows) < SPARSE * len(self.stored)
        pieces = np.split(np.arange(len(rows)), np.searchsorted(places, starts[1:]))
        for start, some in zip(starts or [0], pieces, strict=True):
            if not len(some):
                continue
            if sparse or (self.stored[places[some]] != rows[some]).any():
                yield describe_queries(self.store, self.queries, rows[some])
            else:
                yield Samples(**load(self._shard(start).read()))[places[some] - start]

    def take(self, rows: Array) -> Samples:
        return Samples.join(list(self.parts(rows)))

    def _shard(self, start: int) -> Place:
        return self.place / f"part-{start:012d}.safetensors"
