"""The samples' features, sharded by user: on Ray Data, or on this process's threads."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from raysys.arrays import Array, run_starts
from raysys.features.build import describe_queries
from raysys.pipeline.capacity import steady_folder
from raysys.pipeline.cluster import Cluster
from raysys.pipeline.sample_set import SampleSet
from raysys.storage import Place

SHARD_ROWS = 200_000


def make_shards(cluster: Cluster, folder: Place, *, on_ray: bool) -> None:
    source, display = SampleSet(folder), cluster.display
    users, count = source.queries["user"][source.stored], cluster.settings.shards
    # Compiled here once, this machine's workers find it in numba's cache.
    describe_queries(source.store, source.queries, slice(1))
    size = SHARD_ROWS if on_ray else SHARD_ROWS // 16
    cuts, done = shard_cuts(users, -(-len(users) // size) if count == "auto" else count), 0
    display.progress("samples", 0, len(users))
    for rows in _on_ray(cluster, folder, cuts) if on_ray else _on_threads(source, cuts):
        display.progress("samples", done := done + rows, len(users))
    if source.shard_starts() != cuts[:-1]:
        raise RuntimeError(f"The shards in {folder} are not those that the workers wrote.")


def _on_ray(cluster: Cluster, folder: Place, cuts: list[int]) -> Iterator[int]:
    cluster.connect()
    import ray.data

    shards = [{"start": start, "stop": stop} for start, stop in pairwise(cuts)]
    dataset = ray.data.from_items(shards, override_num_blocks=len(shards))
    dataset.set_name("samples")
    results = dataset.map_batches(describe_samples, fn_args=[folder], batch_size=None)  # type: ignore[arg-type]
    return (result["rows"] for result in results.iter_rows())


def _on_threads(source: SampleSet, cuts: list[int]) -> Iterator[int]:
    with ThreadPoolExecutor(os.process_cpu_count()) as threads:
        yield from threads.map(source.write_shard, cuts[:-1], cuts[1:])


def shard_cuts(users: Array, count: int) -> list[int]:
    """Where to cut rows sorted by user into about equal parts, between users. No shuffle is needed."""
    edges = np.r_[run_starts(users), len(users)]
    cuts: list[int] = np.unique(edges[np.searchsorted(edges, np.linspace(0, len(users), count + 1))]).tolist()
    return cuts


def describe_samples(shards: Any, folder: Place) -> Iterator[dict[str, Array]]:
    steady_folder(leave=True)
    source = SampleSet(folder)
    for start, stop in zip(shards["start"], shards["stop"], strict=True):
        yield {"rows": np.array([source.write_shard(start, stop)])}
