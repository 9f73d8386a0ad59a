"""From an encoder's vectors to the knowledge base: PCA, then unit length."""

from typing import NamedTuple, Self

import numpy as np

from raysys.arrays import Array

# On this grid every partial sum of a dot product of unit vectors is exact in float32. Similarities, and so
# the retrieved items, are then the same however the work is blocked or sharded.
GRID = 2**11


class Reduction(NamedTuple):
    centre: Array
    axes: Array
    """Empty where the whole vector is kept."""

    @classmethod
    def fit(cls, vectors: Array, dimensions: int) -> Self:
        width = vectors.shape[1]
        if not 0 < dimensions < width or len(vectors) < 2:
            return cls(np.zeros(width, np.float32), np.zeros((0, 0), np.float32))
        _, axes = np.linalg.eigh(np.cov(vectors, rowvar=False))
        axes = axes[:, ::-1][:, :dimensions]
        signs = np.sign(axes[np.abs(axes).argmax(0), np.arange(dimensions)])
        return cls(vectors.mean(0), (axes * signs).astype(np.float32))

    def __call__(self, vectors: Array, described: Array) -> Array:
        """One row for each entry of `described`. An item without a description is similar to nothing."""
        reduced = unit((vectors - self.centre) @ self.axes if self.axes.size else vectors)
        out = np.zeros((len(described), reduced.shape[1]), np.float32)
        out[described] = np.round(reduced * GRID) / GRID
        return out


def unit(vectors: Array) -> Array:
    scaled: Array = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
    return scaled
