"""The embeddings stage: item texts to the knowledge base."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from raysys.arrays import Array, save_arrays
from raysys.ctr.folder import REDUCTION, EncoderCard
from raysys.knowledge.reduction import Reduction
from raysys.pipeline.actors import Work, map_blocks
from raysys.pipeline.cluster import Cluster
from raysys.pipeline.display import Display

VECTORS = "vectors.safetensors"
# Blocks do not depend on the number of actors, so neither do the vectors.
BLOCK = 512


def embed_items(
    texts: list[str],
    encoder: EncoderCard | None,
    dimensions: int,
    cluster: Cluster,
    display: Display,
    out: Path,
) -> None:
    """`encoder` is None where no item has a text."""
    if encoder is None:
        save_arrays({"vectors": np.zeros((len(texts), 1), np.float32)}, out / VECTORS)
        return
    distinct = sorted(set(filter(None, texts)), key=lambda text: (len(text), text))
    table = pa.table({"text": distinct})
    blocks = [table.slice(start, BLOCK) for start in range(0, len(table), BLOCK)]
    found: dict[str, Array] = {}
    for block in map_blocks("embeddings", partial(_embedder, encoder), blocks, cluster.connect(), display):
        vectors = block["vector"].combine_chunks().flatten().to_numpy().reshape(len(block), -1)
        found |= dict(zip(block["text"].to_pylist(), vectors, strict=True))
    raw = np.stack([found[text] for text in texts if text])
    reduction = Reduction.fit(raw, dimensions)
    save_arrays(reduction._asdict(), out / REDUCTION)
    save_arrays({"vectors": reduction(raw, np.array([bool(text) for text in texts]))}, out / VECTORS)


def _embedder(card: EncoderCard) -> Work:
    from raysys.knowledge.encoder import TextEncoder

    encoder = TextEncoder(card.source, card.bits)

    def embed(block: pa.Table) -> pa.Table:
        vectors = encoder(block["text"].to_pylist())
        return block.append_column(
            "vector", pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        )

    return embed
