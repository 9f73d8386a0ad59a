"""Stores that know more than the trained one: new items, new users and new events. It stays as it is."""

from collections import ChainMap
from dataclasses import replace

import numpy as np
import pyarrow as pa

from raysys.arrays import Array, rank_in_run
from raysys.features.histories import UNDATED, Histories, counts_below
from raysys.features.statistics import QUALITY
from raysys.features.store import Entities, FeatureStore, numbered


def with_items(store: FeatureStore, names: pa.Table, tokens: Array, vectors: Array) -> FeatureStore:
    """`names` has an `id` and a `title` for each."""
    names = names.select(["id", "title"]).cast(store.item_names.schema)
    return replace(
        store,
        items=_extended(store.items, tokens, vectors),
        item_names=pa.concat_tables([store.item_names, names]),
        item_row=ChainMap(numbered(names, len(store.item_names)), store.item_row),
    )


def with_users(store: FeatureStore, names: pa.Table, tokens: Array) -> FeatureStore:
    names = names.select(["id"]).cast(store.user_names.schema)
    return replace(
        store,
        users=_extended(store.users, tokens, np.zeros((len(names), 0), np.float32)),
        user_names=pa.concat_tables([store.user_names, names]),
        user_row=ChainMap(numbered(names, len(store.user_names)), store.user_row),
        histories=store.histories._replace(start=np.pad(store.histories.start, (0, len(names)), "edge")),
    )


def only_users(store: FeatureStore, users: Array) -> FeatureStore:
    """A store without the other users. Adding to it takes no longer for a larger log."""
    users, start = np.union1d([0], users).astype(int), store.histories.start
    lengths = start[users + 1] - start[users]
    events = np.repeat(start[users], lengths) + rank_in_run(np.repeat(users, lengths))
    names = store.user_names.take(users)
    return replace(
        store,
        histories=Histories(
            np.cumulative_sum(lengths, include_initial=True),
            *(column[events] for column in store.histories[1:]),
        ),
        users=Entities(*(column[users] for column in store.users)),
        user_names=names,
        user_row=numbered(names),
    )


def with_events(
    store: FeatureStore, user: Array, item: Array, time: np.ma.MaskedArray, rating: Array, label: Array
) -> FeatureStore:
    """Events without times follow their user's last one in the order given, at the usual gap.

    One that repeats a user, an item and a time is passed over. Item statistics do not change.
    """
    constants, known = store.constants, store.histories
    order = np.lexsort((time.filled(0), user))
    asked = store.ask(user[order], item[order], time[order])
    untimed = np.ma.getmaskarray(time)[order]
    times = asked.time + untimed * rank_in_run(asked.user) * constants.median_gap
    # It is the item's own, so the unknown user, who has no history to scan, can stand in.
    nobody = np.zeros(len(order), np.int32)
    samples = store.describe(
        asked._replace(user=nobody, seen=nobody), np.tile(constants.context.unknown, (len(order), 1))
    )
    added = {
        "position": np.where(untimed, UNDATED, asked.horizon),
        "item": asked.item,
        "time": times,
        "rating": constants.standardised(rating[order]),
        "label": label[order],
        "level": constants.level_of(rating[order]),
        "expected": samples.statistics[:, QUALITY],
    }
    first, places = (
        known.start[asked.user] + counts_below(known.time, known.start, asked.user, times + step)
        for step in (0, 1)
    )
    new = np.ones(len(order), bool)
    if not untimed.any():
        new[:] = False
        new[np.unique(np.stack([asked.user, asked.item, times]), axis=1, return_index=True)[1]] = True
        new &= np.array(
            [n not in known.item[a:b] for n, a, b in zip(asked.item, first, places, strict=True)], bool
        )
    counts = np.bincount(asked.user[new], minlength=len(known.start) - 1)
    histories = Histories(
        start=known.start + np.cumulative_sum(counts, include_initial=True),
        **{name: np.insert(getattr(known, name), places[new], cells[new]) for name, cells in added.items()},
    )
    return replace(store, histories=histories)


def _extended(entities: Entities, tokens: Array, vectors: Array) -> Entities:
    added = Entities(np.zeros(len(tokens), np.int32), tokens, vectors)
    return Entities(*(np.concatenate(pair) for pair in zip(entities, added, strict=True)))
