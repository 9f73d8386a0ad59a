"""Everything that turns a user, an item and a time into a sample, in training and in scoring alike."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from raysys.arrays import Array, map_arrays, save_arrays
from raysys.data.schema import Schema
from raysys.features.histories import Clock, Histories, Tallies
from raysys.features.samples import Samples
from raysys.features.scan import Found, Queries, Setup, scan
from raysys.features.statistics import statistics_width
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

    def describe(self, queries: Queries, context: Array) -> Samples:
        """Compute the features. A row's result does not depend on the other rows."""
        constants, rows = self.constants, len(queries.user)
        user, item, horizon = (np.array(a, np.int32) for a in (queries.user, queries.item, queries.horizon))
        queries = Queries(user, item, np.array(queries.time, np.int64), horizon)
        slots = constants.recent + constants.retrieved + constants.liked
        found = Found(
            end=np.zeros(rows, np.int32),
            neighbours=np.full((rows, slots), -1, np.int32),
            similarity=np.zeros((rows, slots), np.float32),
            statistics=np.zeros((rows, constants.statistics), np.float32),
        )
        scan(queries, np.lexsort((horizon, user)), self.histories, self.tallies, self._setup, found)
        label, rating = np.zeros(rows, np.int8), np.zeros(rows, np.float32)
        return Samples(user, item, queries.time, *found, context, label, rating, np.full(rows, -1, np.int32))

    def ask(self, user: Array, item: Array, time: np.ma.MaskedArray) -> Queries:
        """Queries at these times. A masked one is just after the user's, or else the log's, last event."""
        start, stop = self.histories.start[user], self.histories.start[user + 1]
        latest = np.where(stop > start, self.histories.time[stop - 1], self.clock.time[-1])
        untimed = np.ma.getmaskarray(time)
        times = np.where(untimed, latest + self.constants.median_gap, time.data)
        return Queries(
            user, item, times, np.where(untimed, self.clock.position[-1], self.clock.horizon(times))
        )

    def item_rows(self, ids: pa.ChunkedArray) -> Array:
        return np.array([self._item_row.get(name, 0) for name in ids.to_pylist()], np.int32)

    def user_rows(self, ids: pa.ChunkedArray) -> Array:
        return np.array([self._user_row.get(name, 0) for name in ids.to_pylist()], np.int32)

    def seen_by(self, user: int, horizon: int) -> slice:
        """The place in the histories of a user's events before the horizon."""
        start, stop = self.histories.start[user : user + 2]
        return slice(start, start + np.searchsorted(self.histories.position[start:stop], horizon))

    def with_items(self, table: pa.Table, vectors: Array) -> Self:
        """A store that also knows these new items, given in the form of `items.parquet`."""
        items = _extended(self.items, self.constants.items.encode(table), vectors)
        names = pa.concat_tables(
            [self.item_names, table.select(["id", "title"]).cast(self.item_names.schema)]
        )
        return replace(self, items=items, item_names=names)

    def with_users(self, table: pa.Table) -> Self:
        users = _extended(
            self.users, self.constants.users.encode(table), np.zeros((len(table), 0), np.float32)
        )
        names = pa.concat_tables([self.user_names, table.select(["id"]).cast(self.user_names.schema)])
        histories = self.histories._replace(start=np.pad(self.histories.start, (0, len(table)), "edge"))
        return replace(self, users=users, user_names=names, histories=histories)

    def save(self, folder: Path) -> None:
        folder.mkdir()
        (folder / "constants.json").write_text(self.constants.model_dump_json(), "utf-8")
        for name in _GROUPS:
            save_arrays(getattr(self, name)._asdict(), folder / f"{name}.safetensors")
        pq.write_table(self.item_names, folder / "items.parquet")
        pq.write_table(self.user_names, folder / "users.parquet")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(
            constants=Constants.model_validate_json((folder / "constants.json").read_bytes()),
            **{name: group(**map_arrays(folder / f"{name}.safetensors")) for name, group in _GROUPS.items()},
            item_names=pq.read_table(folder / "items.parquet"),
            user_names=pq.read_table(folder / "users.parquet"),
        )

    @cached_property
    def _item_row(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.item_names["id"].to_pylist())}

    @cached_property
    def _user_row(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.user_names["id"].to_pylist())}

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


def _extended(entities: Entities, tokens: Array, vectors: Array) -> Entities:
    added = Entities(np.zeros(len(tokens), np.int32), tokens, vectors)
    return Entities(*(np.concatenate(pair) for pair in zip(entities, added, strict=True)))
