"""Everything that turns a user, an item and a time into a sample, in training and in scoring alike."""

from collections.abc import MutableMapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from raysys.arrays import Array, map_arrays, save_arrays
from raysys.data.schema import Schema
from raysys.features.histories import UNDATED, Clock, Histories, Tallies, counts_below
from raysys.features.samples import Samples
from raysys.features.scan import Found, Queries, Setup, scan
from raysys.features.statistics import statistics_width
from raysys.features.threads import one_blas_thread
from raysys.features.vocabulary import Vocabulary


class Constants(BaseModel, frozen=True):
    """What was fitted on the training period, and the shapes that follow."""

    columns: Schema
    items: Vocabulary
    users: Vocabulary
    context: Vocabulary
    item_ids: int
    user_ids: int
    """Rows of the id embeddings, the unknown one included."""
    text_width: int
    recent: int
    retrieved: int
    liked: int
    pooled: int
    train_end: int
    positive_rate: float
    rating_mean: float
    rating_scale: float
    levels: list[float]
    """The ratings that have an embedding and a spelling in the prompt."""
    median_gap: int

    def standardised(self, ratings: Array) -> Array:
        return ((ratings - self.rating_mean) / self.rating_scale).astype(np.float32)

    def level_of(self, ratings: Array) -> Array:
        levels = np.array(self.levels)
        return np.searchsorted((levels[1:] + levels[:-1]) / 2, ratings).astype(np.int8)

    @property
    def statistics(self) -> int:
        return statistics_width(len(self.items.fields))


class Entities(NamedTuple):
    """One row for each user or item. `id` is its row in the id embeddings."""

    id: Array
    tokens: Array
    vectors: Array


_GROUPS = {"histories": Histories, "tallies": Tallies, "clock": Clock, "items": Entities, "users": Entities}


@dataclass(frozen=True)
class FeatureStore:
    constants: Constants
    histories: Histories
    tallies: Tallies
    clock: Clock
    items: Entities
    users: Entities
    item_names: pa.Table
    """`id` and `title`; both are null in row 0."""
    user_names: pa.Table
    item_row: MutableMapping[str, int]
    user_row: MutableMapping[str, int]

    @one_blas_thread()
    def describe(self, queries: Queries, context: Array) -> Samples:
        """Compute the features. A row's result does not depend on the other rows."""
        constants, rows = self.constants, len(queries.user)
        user, item, horizon, seen = (np.array(a, np.int32) for a in (*queries[:2], *queries[3:]))
        queries = Queries(user, item, np.array(queries.time, np.int64), horizon, seen)
        slots = constants.recent + constants.retrieved + constants.liked
        found = Found(
            end=np.zeros(rows, np.int32),
            neighbours=np.full((rows, slots), -1, np.int32),
            similarity=np.zeros((rows, slots), np.float32),
            statistics=np.zeros((rows, constants.statistics), np.float32),
        )
        scan(queries, np.lexsort((seen, user)), self.histories, self.tallies, self._setup, found)
        label, rating = np.zeros(rows, np.int8), np.zeros(rows, np.float32)
        return Samples(user, item, queries.time, *found, context, label, rating, np.full(rows, -1, np.int32))

    def ask(self, user: Array, item: Array, time: np.ma.MaskedArray) -> Queries:
        """Queries at these times. A masked one is just after the user's, or else the log's, last event."""
        histories, user = self.histories, np.array(user, np.int32)
        start, stop = histories.start[user], histories.start[user + 1]
        latest = np.full(len(user), self.clock.time[-1])
        latest[stop > start] = histories.time[stop[stop > start] - 1]
        untimed = np.ma.getmaskarray(time)
        times = np.where(untimed, latest + self.constants.median_gap, time.data)
        horizon = np.where(untimed, self.clock.position[-1], self.clock.horizon(times))
        seen = counts_below(histories.time, histories.start, user, times)
        # Undated events are hidden only along with one that came before them.
        dated = self.at(user, item, times, np.full(len(user), UNDATED)).seen
        return Queries(user, item, times, horizon, np.where(untimed | (seen >= dated), stop - start, seen))

    def at(self, user: Array, item: Array, time: Array, horizon: Array) -> Queries:
        """Queries that see the events before these places in the log."""
        user, horizon = np.array(user, np.int32), np.array(horizon, np.int32)
        seen = counts_below(self.histories.position, self.histories.start, user, horizon)
        return Queries(user, item, time, horizon, seen)

    def item_rows(self, ids: pa.ChunkedArray) -> Array:
        return np.array([self.item_row.get(name, 0) for name in ids.to_pylist()], np.int32)

    def user_rows(self, ids: pa.ChunkedArray) -> Array:
        return np.array([self.user_row.get(name, 0) for name in ids.to_pylist()], np.int32)

    def first_events(self, user: int, count: int) -> slice:
        """Their place in the histories."""
        return slice(start := self.histories.start[user], start + count)

    def save(self, folder: Path) -> None:
        folder.mkdir()
        (folder / "constants.json").write_text(self.constants.model_dump_json(), "utf-8")
        for name in _GROUPS:
            save_arrays(getattr(self, name)._asdict(), folder / f"{name}.safetensors")
        pq.write_table(self.item_names, folder / "items.parquet")
        pq.write_table(self.user_names, folder / "users.parquet")

    @classmethod
    def load(cls, folder: Path) -> Self:
        items, users = (pq.read_table(folder / f"{role}s.parquet") for role in ("item", "user"))
        return cls(
            constants=Constants.model_validate_json((folder / "constants.json").read_bytes()),
            **{name: group(**map_arrays(folder / f"{name}.safetensors")) for name, group in _GROUPS.items()},
            item_names=items,
            user_names=users,
            item_row=numbered(items),
            user_row=numbered(users),
        )

    @cached_property
    def _setup(self) -> Setup:
        constants = self.constants
        return Setup(
            self.items.vectors,
            self.items.tokens,
            constants.items.field_of_slot,
            constants.items.size,
            constants.recent,
            constants.retrieved,
            constants.train_end,
            constants.positive_rate,
        )


def numbered(names: pa.Table, first: int = 0) -> dict[str, int]:
    """The row of each id."""
    return {name: row for row, name in enumerate(names["id"].to_pylist(), first)}
