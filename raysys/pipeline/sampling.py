"""The samples' features, sharded by user on Ray Data."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import ray.data

from raysys.arrays import Array, run_starts
from raysys.features.build import describe_queries
from raysys.pipeline.capacity import steady_folder
from raysys.pipeline.cluster import Cluster
from raysys.pipeline.sample_set import SampleSet
from raysys.storage import Place

SHARD_ROWS = 200_000


def make_shards(cluster: Cluster, folder: Place) -> None:
    source, display = SampleSet(folder), cluster.display
    users, count = source.queries["user"][source.stored], cluster.settings.shards
    # Compiled here once, this machine's workers find it in numba's cache.
    describe_queries(source.store, source.queries, slice(1))
    cuts = shard_cuts(users, -(-len(users) // SHARD_ROWS) if count == "auto" else count)
    cluster.connect()
    shards = [{"start": start, "stop": stop} for start, stop in pairwise(cuts)]
    dataset = ray.data.from_items(shards, override_num_blocks=len(shards))
    dataset.set_name("samples")
    done = 0
    display.progress("samples", 0, len(users))
    results = dataset.map_batches(describe_samples, fn_args=[folder], batch_size=None)  # type: ignore[arg-type]
    for result in results.iter_rows():
        done += result["rows"]
        display.progress("samples", done, len(users))
    if source.shard_starts() != cuts[:-1]:
        raise RuntimeError(f"The shards in {folder} are not those that the workers wrote.")


def shard_cuts(users: Array, count: int) -> list[int]:
    """Where to cut rows sorted by user into about equal parts, between users. No shuffle is needed."""
    edges = np.r_[run_starts(users), len(users)]
    cuts: list[int] = np.unique(edges[np.searchsorted(edges, np.linspace(0, len(users), count + 1))]).tolist()
    return cuts


def describe_samples(shards: Any, folder: Place) -> Iterator[dict[str, Array]]:
    steady_folder(leave=True)
    source = SampleSet(folder)
    for start, stop in zip(shards["start"], shards["stop"], strict=True):
        source.write_shard(start, stop)
        yield {"rows": np.array([stop - start])}
