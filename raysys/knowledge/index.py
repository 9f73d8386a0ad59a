"""Exact inner-product search over the catalog, with FAISS."""

from functools import cache
from typing import Any

import faiss
import numpy as np

from raysys.arrays import Array
from raysys.training.hardware import best_device

# FAISS selects no more on a GPU.
GPU_RESULTS = 2048


class CatalogIndex:
    """Built from the vectors whenever it is needed: a flat index is only a copy of them."""

    def __init__(self, vectors: Array, rows: Array) -> None:
        """Only `rows` of `vectors` can be found."""
        self.rows = rows
        self.index = faiss.IndexFlatIP(vectors.shape[1])
        self.index.add(np.ascontiguousarray(vectors[rows], np.float32))
        self.on_gpu = None
        if (device := best_device()).type == "cuda" and faiss.get_num_gpus():
            self.on_gpu = faiss.index_cpu_to_gpu(_resources(), device.index, self.index)

    def search(self, queries: Array, count: int) -> tuple[Array, Array]:
        """The best rows for each query, best first, and their scores."""
        count = min(count, len(self.rows))
        if count == 0:
            return np.zeros((len(queries), 0), np.int64), np.zeros((len(queries), 0), np.float32)
        index = self.index if self.on_gpu is None or count > GPU_RESULTS else self.on_gpu
        scores, places = index.search(np.ascontiguousarray(queries, np.float32), count)
        return self.rows[places], scores


@cache
def _resources() -> Any:
    resources = faiss.StandardGpuResources()
    resources.setTempMemory(2**28)  # By default it takes 1.5 GiB from the language model.
    return resources
