"""Exact inner-product search over the catalog, with FAISS."""

import faiss
import numpy as np

from raysys.arrays import Array


class CatalogIndex:
    """Built from the vectors whenever it is needed: a flat index is only a copy of them."""

    def __init__(self, vectors: Array, rows: Array) -> None:
        """Only `rows` of `vectors` can be found."""
        self.rows = rows
        self.index = faiss.IndexFlatIP(vectors.shape[1])
        self.index.add(np.ascontiguousarray(vectors[rows], np.float32))

    def search(self, queries: Array, count: int) -> tuple[Array, Array]:
        """The best rows for each query, best first, and their scores."""
        count = min(count, len(self.rows))
        if count == 0:
            return np.zeros((len(queries), 0), np.int64), np.zeros((len(queries), 0), np.float32)
        scores, places = self.index.search(np.ascontiguousarray(queries, np.float32), count)
        return self.rows[places], scores
