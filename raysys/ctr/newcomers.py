"""What arrives after training: items and users with their features, and events."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from raysys.arrays import Array, map_arrays
from raysys.ctr.folder import IMPUTERS, REDUCTION, EncoderCard
from raysys.data.entities import Entity
from raysys.data.pairs import moments, parse_entities, parse_events
from raysys.data.schema import Column
from raysys.errors import InputError, warn
from raysys.features.additions import with_events, with_items, with_users
from raysys.features.store import FeatureStore
from raysys.knowledge.reduction import Reduction
from raysys.knowledge.texts import describe_items

if TYPE_CHECKING:
    from raysys.impute.filler import Filler
    from raysys.knowledge.encoder import TextEncoder


class Newcomers:
    """It adds to a store by a model's own rules. What that takes is loaded when first needed."""

    def __init__(self, folder: Path, encoder: EncoderCard | None) -> None:
        self.folder, self.card = folder, encoder

    def load(self) -> None:
        _ = self._encoder, self._reduction
        for filler in self._fillers.values():
            filler.load()

    def add_items(self, store: FeatureStore, table: pa.Table) -> FeatureStore:
        columns = store.constants.columns
        items = parse_entities(table, "item", columns)
        items = self._imputed("item", _new_rows(items, store.item_rows(items["id"])), columns.item_columns)
        if not len(items):
            return store
        texts = describe_items(items, columns.item_columns)
        vectors = np.zeros((len(texts), store.constants.text_width), np.float32)
        if any(texts) and self._encoder and self._reduction:
            raw = self._encoder(list(filter(None, texts)))
            vectors = self._reduction(raw, np.array([bool(text) for text in texts]))
        return with_items(store, items, store.constants.items.encode(items), vectors)

    def add_users(self, store: FeatureStore, table: pa.Table) -> FeatureStore:
        columns = store.constants.columns
        users = parse_entities(table, "user", columns)
        users = self._imputed("user", _new_rows(users, store.user_rows(users["id"])), columns.user_columns)
        return with_users(store, users, store.constants.users.encode(users))

    def add_events(self, store: FeatureStore, table: pa.Table) -> FeatureStore:
        """Their unknown users and items become known ones without features."""
        constants = store.constants
        events = parse_events(table, constants.columns)
        ratings, (low, *_, high) = events["rating"].to_numpy(), constants.levels * 2
        if len(wild := np.flatnonzero((ratings < 2 * low - high) | (ratings > 2 * high - low))):
            raise InputError(
                f"Row {wild[0] + 1} of the history has the rating {ratings[wild[0]]:g}, and the model was "
                f"trained on {low:g} to {high:g}. Use that scale."
            )
        if len(odd := np.flatnonzero((ratings < low) | (ratings > high))):
            warn(f"The history has the rating {ratings[odd[0]]:g}, outside training's {low:g} to {high:g}.")
        if len(ids := events["user"].filter(store.user_rows(events["user"]) == 0).unique()):
            store = with_users(store, pa.table({"id": ids}), np.tile(constants.users.unknown, (len(ids), 1)))
        if len(ids := events["item"].filter(store.item_rows(events["item"]) == 0).unique()):
            blank = (column[np.zeros(len(ids), int)] for column in (store.items.tokens, store.items.vectors))
            store = with_items(store, pa.table({"id": ids, "title": pa.nulls(len(ids))}), *blank)
        user, item = store.user_rows(events["user"]), store.item_rows(events["item"])
        return with_events(store, user, item, moments(events), ratings, events["label"].to_numpy())

    def _imputed(self, role: Entity, table: pa.Table, columns: list[Column]) -> pa.Table:
        if role not in self._fillers:
            return table
        from raysys.impute.entities import fill_entities

        return fill_entities(table, columns, self._fillers[role])

    @cached_property
    def _fillers(self) -> dict[str, Filler]:
        if not (folders := list((self.folder / IMPUTERS).glob("[!.]*"))):
            return {}
        from raysys.impute.folder import load_filler

        return {folder.name: load_filler(folder) for folder in folders}

    @cached_property
    def _reduction(self) -> Reduction | None:
        return Reduction(**map_arrays(self.folder / REDUCTION)) if self.card else None

    @cached_property
    def _encoder(self) -> TextEncoder | None:
        if not self.card:
            return None
        from raysys.knowledge.encoder import TextEncoder  # Transformers takes seconds to import.

        return TextEncoder(self.card.source.within(self.folder), self.card.bits)


def _new_rows(table: pa.Table, known: Array) -> pa.Table:
    """The first row of each id that the model does not know."""
    _, first = np.unique(table["id"].to_numpy(), return_index=True)
    return table.take(first[known[first] == 0])
