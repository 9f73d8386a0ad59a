"""Items and users that arrive after training, with their features."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from raysys.arrays import Array, map_arrays
from raysys.ctr.folder import IMPUTERS, REDUCTION, EncoderCard
from raysys.data.pairs import parse_entities
from raysys.data.schema import Column
from raysys.features.store import FeatureStore
from raysys.knowledge.pretrained import Pretrained
from raysys.knowledge.reduction import Reduction
from raysys.knowledge.texts import describe_items

if TYPE_CHECKING:
    from raysys.knowledge.encoder import TextEncoder


def with_newcomers(
    store: FeatureStore,
    folder: Path,
    encoder: EncoderCard | None,
    items: pa.Table | None,
    users: pa.Table | None,
) -> FeatureStore:
    columns = store.constants.columns
    if items is not None:
        items = parse_entities(items, "item", columns)
        items = _new_rows(items, store.item_rows(items["id"]))
        items = _imputed(items, columns.item_columns, folder / IMPUTERS / "item")
        texts = describe_items(items, columns.item_columns)
        vectors = np.zeros((len(texts), store.constants.text_width), np.float32)
        if encoder and any(texts):
            raw = _encoder(encoder.source.within(folder), encoder.bits)(list(filter(None, texts)))
            vectors = Reduction(**map_arrays(folder / REDUCTION))(
                raw, np.array([bool(text) for text in texts])
            )
        store = store.with_items(items, vectors)
    if users is not None:
        users = parse_entities(users, "user", columns)
        users = _new_rows(users, store.user_rows(users["id"]))
        store = store.with_users(_imputed(users, columns.user_columns, folder / IMPUTERS / "user"))
    return store


def _new_rows(table: pa.Table, known: Array) -> pa.Table:
    """The first row of each id that the model does not know."""
    _, first = np.unique(table["id"].to_numpy(), return_index=True)
    return table.take(first[known[first] == 0])


def _imputed(table: pa.Table, columns: list[Column], imputer: Path) -> pa.Table:
    if not imputer.is_dir():
        return table
    from raysys.impute.entities import fill_entities
    from raysys.impute.folder import load_filler

    return fill_entities(table, columns, load_filler(imputer))


@lru_cache(1)
def _encoder(source: Pretrained, bits: int) -> TextEncoder:
    from raysys.knowledge.encoder import TextEncoder  # Transformers takes seconds to import.

    return TextEncoder(source, bits)
