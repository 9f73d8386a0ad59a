"""What a user will pick from the whole catalog.

"Liked, given that it was rated" says little of that. So candidates come from collaborative neighbours, text
neighbours and popularity, and those signals are weighed together with the like score.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from raysys.arrays import Array
from raysys.features.scan import Queries
from raysys.features.store import FeatureStore
from raysys.features.threads import one_blas_thread
from raysys.knowledge.index import CatalogIndex
from raysys.knowledge.reduction import unit

SIGNALS = (
    "all_history",
    "latest_history",
    "text",
    "liked_history",
    "popularity",
    "recent_popularity",
    "like",
)
CANDIDATES = 100
"""How many each signal proposes."""
LATEST_HALF_LIFE = 5
COLD_NEIGHBOURS = 10


class PickModel(NamedTuple):
    factors: Array
    """Each item's collaborative vector: unit length, or zero for one not picked before the test split."""
    likes: Array
    """A few broad directions of who liked what. Unlike `factors`, they keep an item's popularity."""
    popularity: Array
    """Log counts up to the test split, and over the last tenth of that."""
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
    """Its indexes are built when first needed, and serve every store that adds to the trained one."""

    def __init__(self, store: FeatureStore, model: PickModel) -> None:
        self.vectors, self.model = store.items.vectors, model
        self._last: tuple[Array, PickModel] | None = None

    @one_blas_thread()
    def candidates(
        self, store: FeatureStore, query: Queries, count: int, exclude: Array, allow: Array | None = None
    ) -> tuple[Array, Array]:
        """At least `count` items, if as many are unseen and allowed, and all their signals but `like`."""
        histories, vectors, model = store.histories, store.items.vectors, self._grown(store.items.vectors)
        events = store.first_events(query.user[0], query.seen[0])
        seen = histories.item[events]
        chosen = seen[picked(store, events)]
        age = np.arange(len(chosen))[::-1]
        weights = np.stack([np.ones(len(chosen)), 0.5 ** (age / LATEST_HALF_LIFE)]).astype(np.float32)
        tastes = unit(weights @ model.factors[chosen])
        liked = seen[histories.label[events] == 1]
        text = unit(vectors[liked].sum(0, keepdims=True))
        fancy = np.log1p(unit(model.likes @ model.likes[liked].sum(0)).clip(0) * len(self.vectors) ** 0.5)
        barred = np.zeros(len(vectors), bool)
        barred[0] = barred[seen] = barred[exclude] = True
        wanted = max(CANDIDATES, count)
        if allow is None:
            depth, added = wanted + int(barred.sum()), np.arange(len(self.vectors), len(vectors))
            lists = [ranking[:depth] for ranking in self._most_popular]
            lists.append(added[np.argsort(-model.factors[added] @ tastes[0], kind="stable")])
            if fancy.any():
                best = np.argpartition(-fancy, min(depth, len(fancy) - 1))[:depth]
                lists.append(best[np.argsort(-fancy[best], kind="stable")])
            for index, queries in ((self._by_factors, tastes), (self._by_text, text)):
                lists += list(index.search(queries[queries.any(1)], depth)[0])
            items = np.unique(np.concatenate([found[~barred[found]][:wanted] for found in lists]))
        else:
            items = np.unique(allow[~barred[allow]])
        return items, np.hstack(
            [
                model.factors[items] @ tastes.T,
                vectors[items] @ text.T,
                fancy[items, None],
                model.popularity[items],
            ]
        )

    def merit(self, signals: Array, like_logits: Array) -> Array:
        """The log of each candidate's chance, but for a constant."""
        merits: Array = with_like(signals, like_logits) @ self.model.weights
        return merits

    def _grown(self, vectors: Array) -> PickModel:
        """The model with a row for each of a store's items."""
        if len(vectors) == len(self.vectors):
            return self._filled
        if (last := self._last) is None or last[0] is not vectors:
            added = vectors[len(self.vectors) :]
            grown = self._filled._replace(
                factors=np.concatenate([self._filled.factors, self._borrowed(added)]),
                likes=np.pad(self.model.likes, ((0, len(added)), (0, 0))),
                popularity=np.pad(self.model.popularity, ((0, len(added)), (0, 0))),
            )
            last = self._last = vectors, grown
        return last[1]

    def _borrowed(self, vectors: Array) -> Array:
        """An item that nobody picked takes the mean vector of its nearest text neighbours that have one."""
        neighbours, _ = self._picked_by_text.search(vectors, COLD_NEIGHBOURS)
        means: Array = self.model.factors[neighbours].sum(1) / COLD_NEIGHBOURS * vectors.any(1)[:, None]
        return means

    @cached_property
    def _filled(self) -> PickModel:
        factors, cold = self.model.factors.copy(), ~self.model.factors.any(1)
        factors[cold] = self._borrowed(self.vectors[cold])
        return self.model._replace(factors=factors)

    @cached_property
    def _picked_by_text(self) -> CatalogIndex:
        return CatalogIndex(self.vectors, np.flatnonzero(self.model.factors.any(1) & self.vectors.any(1)))

    @cached_property
    def _by_factors(self) -> CatalogIndex:
        return CatalogIndex(self._filled.factors, np.flatnonzero(self._filled.factors.any(1)))

    @cached_property
    def _by_text(self) -> CatalogIndex:
        return CatalogIndex(self.vectors, np.flatnonzero(self.vectors.any(1)))

    @cached_property
    def _most_popular(self) -> Array:
        return 1 + np.argsort(-self.model.popularity[1:].T, kind="stable")


def with_like(signals: Array, like_logits: Array) -> Array:
    return np.column_stack([signals, -np.logaddexp(0, -like_logits)])
