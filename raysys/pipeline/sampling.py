"""The samples stage: the feature store, then every sample's features, sharded by user on Ray Data."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import ray.data

from raysys.arrays import Array, map_arrays, run_starts, save_arrays
from raysys.ctr.folder import FEATURES
from raysys.features.build import Log, build_store, describe_queries, fit_constants, list_queries
from raysys.features.settings import FeatureSettings
from raysys.features.store import Constants, FeatureStore
from raysys.files import published
from raysys.pipeline.cluster import Cluster
from raysys.pipeline.display import Display
from raysys.pipeline.embeddings import VECTORS
from raysys.pipeline.sample_set import QUERIES, part_path

SHARD_ROWS = 200_000


def make_samples(
    read: Callable[[], Log],
    embeddings: Path,
    settings: FeatureSettings,
    earlier: Constants | None,
    cluster: Cluster,
    display: Display,
    out: Path,
) -> None:
    users = _write_store(read(), map_arrays(embeddings / VECTORS)["vectors"], settings, earlier, out)
    # Compiled here once, the workers find it in numba's cache.
    describe_queries(FeatureStore.load(out / FEATURES), map_arrays(out / QUERIES), slice(1))
    count = cluster.settings.shards
    cuts = shard_cuts(users, -(-len(users) // SHARD_ROWS) if count == "auto" else count)
    cluster.connect()
    shards = [{"start": start, "stop": stop} for start, stop in pairwise(cuts)]
    dataset = ray.data.from_items(shards, override_num_blocks=len(shards))
    dataset.set_name("samples")
    done = 0
    display.progress("samples", 0, len(users))
    for result in dataset.map_batches(partial(describe_shards, folder=out), batch_size=None).iter_rows():
        done += result["rows"]
        display.progress("samples", done, len(users))


def shard_cuts(users: Array, count: int) -> list[int]:
    """Where to cut rows sorted by user into about equal parts, between users. No shuffle is needed."""
    edges = np.r_[run_starts(users), len(users)]
    cuts: list[int] = np.unique(edges[np.searchsorted(edges, np.linspace(0, len(users), count + 1))]).tolist()
    return cuts


def describe_shards(shards: Any, folder: Path) -> Iterator[dict[str, Array]]:
    store, queries = FeatureStore.load(folder / FEATURES), map_arrays(folder / QUERIES)
    for start, stop in zip(shards["start"], shards["stop"], strict=True):
        with published(part_path(folder, start)) as draft:
            describe_queries(store, queries, slice(start, stop)).write(draft)
        yield {"rows": np.array([stop - start])}


def _write_store(
    log: Log, vectors: Array, settings: FeatureSettings, earlier: Constants | None, out: Path
) -> Array:
    constants = fit_constants(log, vectors.shape[1], settings, earlier)
    build_store(log, vectors, constants).save(out / FEATURES)
    queries = list_queries(log, constants)
    save_arrays(queries, out / QUERIES)
    return queries["user"]
