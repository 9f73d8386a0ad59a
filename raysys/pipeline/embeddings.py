"""The embeddings stage: item texts to the knowledge base."""

from functools import partial
from hashlib import blake2b
from pathlib import Path

import numpy as np
import pyarrow as pa

from raysys.arrays import Array, map_arrays, save_arrays
from raysys.ctr.folder import REDUCTION, TEXTS, EncoderCard
from raysys.errors import InputError
from raysys.knowledge.reduction import Reduction
from raysys.pipeline.blocks import Work, map_blocks
from raysys.pipeline.cluster import Cluster
from raysys.pipeline.earlier import KNOWN_TEXTS
from raysys.pipeline.results import VECTORS

# Blocks do not depend on the number of actors, so neither do the vectors.
BLOCK = 512


def embed_items(
    texts: list[str],
    encoder: EncoderCard | None,
    dimensions: int,
    earlier: Path | None,
    cluster: Cluster,
    out: Path,
    *,
    on_ray: bool,
) -> None:
    """`encoder` is None where no text is read. An `earlier` model's PCA and vectors are kept."""
    if encoder is None:
        save_arrays({"vectors": np.zeros((len(texts), 1), np.float32)}, out / VECTORS)
        return
    digests = np.frombuffer(b"".join(blake2b(text.encode(), digest_size=8).digest() for text in texts), "<i8")
    known: dict[int, Array] = {}
    if earlier and (earlier / KNOWN_TEXTS).exists():
        before = map_arrays(earlier / KNOWN_TEXTS)
        known = dict(zip(before["digests"].tolist(), before["vectors"], strict=True))
    kept = np.array([digest in known for digest in digests.tolist()])
    wanted = np.array([bool(text) for text in texts]) & ~kept
    raw = _embedded([texts[row] for row in np.flatnonzero(wanted)], encoder, cluster, on_ray=on_ray)
    reduction = Reduction(**map_arrays(earlier / REDUCTION)) if earlier else Reduction.fit(raw, dimensions)
    vectors = reduction(raw.reshape(-1, len(reduction.centre)), wanted)
    if earlier and vectors.shape[1] != min(dimensions or len(reduction.centre), len(reduction.centre)):
        raise InputError(f"The model of --from has knowledge.dimensions={vectors.shape[1]}. Give the same.")
    for row in np.flatnonzero(kept):
        vectors[row] = known[digests[row]]
    save_arrays(reduction._asdict(), out / REDUCTION)
    save_arrays({"vectors": vectors}, out / VECTORS)
    save_arrays({"digests": digests}, out / TEXTS)


def _embedded(texts: list[str], encoder: EncoderCard, cluster: Cluster, *, on_ray: bool) -> Array:
    if not texts:
        return np.zeros(0, np.float32)
    table = pa.table({"text": sorted(set(texts), key=lambda text: (len(text), text))})
    blocks = [table.slice(start, BLOCK) for start in range(0, len(table), BLOCK)]
    found: dict[str, Array] = {}
    for block in map_blocks("embeddings", partial(_embedder, encoder), blocks, cluster, on_ray=on_ray):
        vectors = block["vector"].combine_chunks().flatten().to_numpy().reshape(len(block), -1)
        found |= dict(zip(block["text"].to_pylist(), vectors, strict=True))
    return np.stack([found[text] for text in texts])


def _embedder(card: EncoderCard) -> Work:
    from raysys.knowledge.encoder import TextEncoder

    encoder = TextEncoder(card.source, card.bits)

    def embed(block: pa.Table) -> pa.Table:
        vectors = encoder(block["text"].to_pylist())
        return block.append_column(
            "vector", pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        )

    return embed
