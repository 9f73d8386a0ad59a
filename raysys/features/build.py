"""From a prepared dataset to its feature store and the queries that become its samples."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raysys.arrays import Array, rank_in_run
from raysys.data import schema
from raysys.data.schema import Split, Summary
from raysys.features.histories import Events, index_events
from raysys.features.samples import Samples
from raysys.features.settings import FeatureSettings
from raysys.features.store import Constants, Entities, FeatureStore, numbered
from raysys.features.vocabulary import Vocabulary

RARE_POSITIVES = 0.2
MAX_LEVELS = 21
# Rarer ids share the unknown row, which trains it.
MIN_ID_EVENTS = 3
# The benchmark protocol makes no sample of a user's first events. Some are described all the same, so that
# a model can learn what to do with a new user.
FIRST_EVENTS = 5
FIRST_EVENTS_SHARE = 0.05
ASKED = ("user", "item", "time", "horizon")


@dataclass(frozen=True)
class Log:
    """A prepared dataset in memory, with users and items numbered from 1."""

    summary: Summary
    events: dict[str, Array]
    items: pa.Table
    users: pa.Table
    context: pa.Table

    @classmethod
    def read(cls, folder: Path) -> Self:
        file = pq.ParquetFile(folder / schema.EVENTS)
        events = {name: file.read([name])[name].to_numpy() for name in file.schema_arrow.names}
        events |= {name: events[name] + 1 for name in ("user", "item")}
        has_context = (folder / schema.CONTEXT).exists()
        context = (
            pq.read_table(folder / schema.CONTEXT) if has_context else pa.table({"user": events["user"]})
        )
        items, users = (pq.read_table(folder / name) for name in (schema.ITEMS, schema.USERS))
        return cls(Summary.load(folder), events, items, users, context)

    def all_training(self) -> Self:
        """The same log with nothing held out."""
        return replace(self, events=self.events | {"split": self.events["split"].clip(max=int(Split.TRAIN))})

    def known_labels(self, rows: Array) -> Array:
        """The labels that histories may hold: an impression's click may still be to come."""
        column = "rating" if self.summary.columns.feedback == "clicks" else "label"
        return self.events[column][rows].astype(np.int8)


def fit_constants(
    log: Log, text_width: int, settings: FeatureSettings, earlier: Constants | None = None
) -> Constants:
    """What an `earlier` expert's weights rest on stays as it was."""
    events, columns = log.events, log.summary.columns
    train_end = int(np.flatnonzero(events["split"] == Split.TRAIN)[-1]) + 1
    item_events, user_events = (_training_counts(log, role, train_end) for role in ("item", "user"))
    trained = np.flatnonzero(~events["sampled"][:train_end])
    ratings, positive_rate = events["rating"][trained], float(log.known_labels(trained).mean())
    levels = np.unique(ratings)
    if len(levels) > MAX_LEVELS:
        levels = np.unique(np.quantile(ratings, np.linspace(0, 1, MAX_LEVELS), method="nearest"))
    users, times = events["user"][trained], events["time"][trained]
    order = np.argsort(users, kind="stable")
    gaps = np.diff(times[order])[np.diff(users[order]) == 0]
    if log.summary.protocol != "benchmark":
        gaps = gaps[gaps > 0]  # Its samples never see an event of their own time.
    # An item's free text is already in its text embedding.
    item_columns = [column for column in columns.item_columns if column.kind != "text"]
    constants = Constants(
        columns=columns,
        items=Vocabulary.fit(
            item_columns, log.items.filter(item_events[1:] > 0), earlier.items if earlier else None
        ),
        users=Vocabulary.fit(
            columns.user_columns, log.users.filter(user_events[1:] > 0), earlier.users if earlier else None
        ),
        context=Vocabulary.fit(
            columns.context_columns, log.context.take(trained), earlier.context if earlier else None
        ),
        item_ids=int(_id_rows(item_events).max()) + 1,
        user_ids=int(_id_rows(user_events).max()) + 1,
        text_width=text_width,
        recent=settings.recent,
        retrieved=settings.retrieved,
        liked=settings.liked if positive_rate < RARE_POSITIVES else 0,
        pooled=settings.pooled,
        train_end=train_end,
        positive_rate=positive_rate,
        rating_mean=float(ratings.mean(dtype=np.float64)),
        rating_scale=float(ratings.std(dtype=np.float64)) or 1.0,
        levels=levels.tolist(),
        median_gap=int(np.median(gaps)) if len(gaps) else 0,
    )
    kept = {"liked", "rating_mean", "rating_scale", "levels"}
    return constants.model_copy(update=earlier.model_dump(include=kept)) if earlier else constants


def build_store(log: Log, vectors: Array, constants: Constants) -> FeatureStore:
    """`vectors` has one row for each row of the items table."""
    real = np.flatnonzero(~log.events["sampled"]).astype(np.int32)
    columns = {name: log.events[name][real] for name in ASKED}
    ratings = log.events["rating"][real]
    events = Events(
        position=real,
        label=log.known_labels(real),
        rating=constants.standardised(ratings),
        level=constants.level_of(ratings),
        **columns,
    )

    def entities(role: str, table: pa.Table, vocabulary: Vocabulary, vectors: Array) -> Entities:
        tokens = np.vstack([vocabulary.unknown, vocabulary.encode(table)])
        ids = _id_rows(_training_counts(log, role, constants.train_end))
        return Entities(ids, tokens, np.pad(vectors, ((1, 0), (0, 0))))

    items, users = _with_unknown(log.items.select(["id", "title"])), _with_unknown(log.users.select(["id"]))
    return FeatureStore(
        constants,
        *index_events(events, len(log.users) + 1, len(log.items) + 1, constants.train_end),
        items=entities("item", log.items, constants.items, vectors),
        users=entities("user", log.users, constants.users, np.zeros((len(log.users), 0), np.float32)),
        item_names=items,
        user_names=users,
        item_row=numbered(items),
        user_row=numbered(users),
    )


def list_queries(log: Log, constants: Constants) -> dict[str, Array]:
    """The rows to describe, sorted by user and then position."""
    order = np.argsort(log.events["user"], kind="stable").astype(np.int32)
    split = log.events["split"][order]
    wanted = split >= Split.TRAIN
    early = rank_in_run(log.events["user"][order]) < FIRST_EVENTS
    first = np.flatnonzero((split == Split.HISTORY) & early & (order < constants.train_end))
    limit = int(FIRST_EVENTS_SHARE * log.summary.samples["train"])
    wanted[np.random.default_rng(0).permutation(first)[:limit]] = True
    rows = order[wanted]
    columns = {name: log.events[name][rows] for name in (*ASKED, "label", "split")}
    columns["rating"] = constants.standardised(log.events["rating"][rows])
    return columns | {"position": rows, "context": constants.context.encode(log.context)[rows]}


def describe_queries(store: FeatureStore, queries: dict[str, Array], rows: slice | Array) -> Samples:
    """The labelled samples for some rows of `list_queries`."""
    asked = store.at(*(queries[name][rows] for name in ASKED))
    samples = store.describe(asked, queries["context"][rows])
    return replace(samples, **{name: queries[name][rows] for name in ("label", "rating", "position")})


def _training_counts(log: Log, role: str, train_end: int) -> Array:
    owners = log.events[role][:train_end][~log.events["sampled"][:train_end]]
    return np.bincount(owners, minlength=len(log.items if role == "item" else log.users) + 1)


def _id_rows(counts: Array) -> Array:
    known = counts >= MIN_ID_EVENTS
    return (known.cumsum() * known).astype(np.int32)


def _with_unknown(table: pa.Table) -> pa.Table:
    text = pa.schema(dict.fromkeys(table.column_names, pa.string()))
    return pa.concat_tables([pa.Table.from_pylist([{}], text), table.cast(text)])
