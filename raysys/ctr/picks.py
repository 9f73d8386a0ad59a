"""What a user will pick from the whole catalog.

"Liked, given that it was rated" says little of that. So candidates come from collaborative neighbours, text
neighbours and popularity, and those signals are weighed together with the like score.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from raysys.arrays import Array
from raysys.features.store import FeatureStore
from raysys.knowledge.index import CatalogIndex
from raysys.knowledge.reduction import unit

SIGNALS = ("all_history", "latest_history", "text", "popularity", "recent_popularity", "like")
CANDIDATES = 100
"""How many each signal proposes."""
LATEST_HALF_LIFE = 5
COLD_NEIGHBOURS = 10


class PickModel(NamedTuple):
    factors: Array
    """Each item's collaborative vector: unit length, or zero for one that nobody picked in training."""
    popularity: Array
    """Log counts over all of training, and over its last tenth."""
    weights: Array
    """One for each of `SIGNALS`."""


def picked(store: FeatureStore, events: slice) -> Array:
    """Which of these events the user chose. Any rating is a choice; an impression without a click is not."""
    labels = store.histories.label[events]
    chosen: Array = (
        np.ones(len(labels), bool) if store.constants.columns.feedback == "ratings" else labels == 1
    )
    return chosen


class Picker:
    def __init__(self, store: FeatureStore, model: PickModel) -> None:
        self.store, self.weights = store, model.weights
        added = ((0, len(store.items.id) - len(model.factors)), (0, 0))
        self.factors, self.popularity = np.pad(model.factors, added), np.pad(model.popularity, added)
        self._borrow_factors()

    def candidates(self, user: int, horizon: int, count: int) -> tuple[Array, Array]:
        """At least `count` unseen items, if there are as many, and all their signals but `like`."""
        histories, vectors, events = (
            self.store.histories,
            self.store.items.vectors,
            self.store.seen_by(user, horizon),
        )
        seen = histories.item[events]
        chosen = seen[picked(self.store, events)]
        age = np.arange(len(chosen))[::-1]
        weights = np.stack([np.ones(len(chosen)), 0.5 ** (age / LATEST_HALF_LIFE)]).astype(np.float32)
        tastes = unit(weights @ self.factors[chosen])
        text = unit(vectors[seen[histories.label[events] == 1]].sum(0, keepdims=True))
        depth = max(CANDIDATES, count) + len(seen)
        lists = [ranking[:depth] for ranking in self._most_popular]
        for index, queries in ((self._by_factors, tastes), (self._by_text, text)):
            lists += list(index.search(queries[queries.any(1)], depth)[0])
        items = np.unique(
            np.concatenate([found[~np.isin(found, seen)][: depth - len(seen)] for found in lists])
        )
        return items, np.hstack(
            [self.factors[items] @ tastes.T, vectors[items] @ text.T, self.popularity[items]]
        )

    def merit(self, signals: Array, like_logits: Array) -> Array:
        """The log of each candidate's chance, but for a constant."""
        merits: Array = with_like(signals, like_logits) @ self.weights
        return merits

    def _borrow_factors(self) -> None:
        """An item that nobody picked takes the mean vector of its nearest text neighbours that have one."""
        vectors = self.store.items.vectors
        warm, described = self.factors.any(1), vectors.any(1)
        if len(cold := np.flatnonzero(~warm & described)):
            index = CatalogIndex(vectors, np.flatnonzero(warm & described))
            neighbours, _ = index.search(vectors[cold], COLD_NEIGHBOURS)
            self.factors[cold] = sum(self.factors[column] for column in neighbours.T) / COLD_NEIGHBOURS

    @cached_property
    def _by_factors(self) -> CatalogIndex:
        return CatalogIndex(self.factors, np.flatnonzero(self.factors.any(1)))

    @cached_property
    def _by_text(self) -> CatalogIndex:
        return CatalogIndex(self.store.items.vectors, np.flatnonzero(self.store.items.vectors.any(1)))

    @cached_property
    def _most_popular(self) -> Array:
        return 1 + np.argsort(-self.popularity[1:].T, kind="stable")


def with_like(signals: Array, like_logits: Array) -> Array:
    return np.column_stack([signals, -np.logaddexp(0, -like_logits)])
