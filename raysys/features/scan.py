"""One compiled pass over a user's history: recent, retrieved and liked events, and the statistics."""

from typing import NamedTuple

import numpy as np
from numba import njit

from raysys.arrays import Array
from raysys.features.histories import Histories, Tallies
from raysys.features.statistics import (
    BIAS,
    ITEM_STATISTICS,
    MATCH_STATISTICS,
    QUALITY,
    USER_STATISTICS,
    field_statistics,
    item_statistics,
    match_statistics,
    running_sums,
    user_statistics,
)

# Rows of the Gram matrix held at once: 8 MiB for a user with 32,000 events.
BLOCK = 64
MATCH = ITEM_STATISTICS + USER_STATISTICS
FIELDS = MATCH + MATCH_STATISTICS


class Queries(NamedTuple):
    """Would `user` like `item` at `time`, given their first `seen` events and the log before `horizon`?"""

    user: Array
    item: Array
    time: Array
    horizon: Array
    seen: Array

    def take(self, rows: Array) -> Queries:
        return Queries(*(column[rows] for column in self))

    def about(self, items: Array) -> Queries:
        """The first query, asked of each of these items."""
        return self.take(np.zeros(len(items), int))._replace(item=items)


class Found(NamedTuple):
    """What `scan` fills in. Slots are the recent, the retrieved, then the liked events, best first."""

    end: Array
    """The place in the histories just past the visible events."""
    neighbours: Array
    """Places in the histories; -1 for an empty slot."""
    similarity: Array
    statistics: Array


class Setup(NamedTuple):
    vectors: Array
    tokens: Array
    fields: Array
    token_count: int
    recent: int
    retrieved: int
    train_end: int
    positive_rate: float


@njit(cache=True, nogil=True)
def scan(
    queries: Queries, order: Array, histories: Histories, tallies: Tallies, setup: Setup, found: Found
) -> None:
    """Answer the queries, which `order` sorts by user and then `seen`."""
    taste = np.zeros((setup.token_count, 2))
    low = 0
    for high in range(1, len(order) + 1):
        if high == len(order) or queries.user[order[high]] != queries.user[order[low]]:
            _scan_user(queries, order[low:high], histories, tallies, setup, taste, found)
            low = high


@njit(cache=True)
def _scan_user(
    queries: Queries,
    rows: Array,
    histories: Histories,
    tallies: Tallies,
    setup: Setup,
    taste: Array,
    found: Found,
) -> None:
    first, length = histories.start[queries.user[rows[0]]], queries.seen[rows[-1]]
    sums, times = running_sums(histories, first, length), histories.time[first : first + length]
    history_ND = _gather(setup.vectors, histories.item[first : first + length])
    liked, likes, seen = np.empty(length, np.int64), 0, 0
    for block in range(0, len(rows), BLOCK):
        some = rows[block : block + BLOCK]
        reach = queries.seen[some[-1]]
        gram_BN = _gather(setup.vectors, queries.item[some]) @ history_ND[:reach].T
        for index, row in enumerate(some):
            item, horizon = queries.item[row], queries.horizon[row]
            while seen < queries.seen[row]:
                for token in setup.tokens[histories.item[first + seen]]:
                    taste[token, 0] += 1
                    taste[token, 1] += histories.rating[first + seen] - histories.expected[first + seen]
                liked[likes] = seen
                likes += histories.label[first + seen]
                seen += 1
            similarity, slots, out = gram_BN[index, :seen], found.neighbours[row], found.statistics[row]
            for slot in range(min(setup.recent, seen)):
                slots[slot] = seen - 1 - slot
            nearest(similarity, slots[setup.recent : setup.recent + setup.retrieved])
            for slot in range(min(len(slots) - setup.recent - setup.retrieved, likes)):
                slots[setup.recent + setup.retrieved + slot] = liked[likes - 1 - slot]
            for slot in range(len(slots)):
                if slots[slot] >= 0:
                    found.similarity[row, slot] = similarity[slots[slot]]
                    slots[slot] += first
            found.end[row] = first + seen
            item_statistics(out, tallies, item, horizon, setup.train_end)
            user_statistics(out[BIAS:], sums, times, seen, queries.time[row], setup.positive_rate)
            match_statistics(out[MATCH:], histories, first, similarity, item, out[QUALITY], out[BIAS])
            field_statistics(out[FIELDS:], setup.tokens[item], setup.fields, taste, seen, out[BIAS])
    for event in range(first, first + seen):
        for token in setup.tokens[histories.item[event]]:
            taste[token, 0] = taste[token, 1] = 0


@njit(cache=True)
def _gather(vectors: Array, items: Array) -> Array:
    out = np.empty((len(items), vectors.shape[1]), np.float32)
    for row, item in enumerate(items):
        for column in range(vectors.shape[1]):
            out[row, column] = vectors[item, column]
    return out


@njit(cache=True)
def nearest(similarity: Array, best: Array) -> None:
    """Fill `best` with the places of the largest similarities, largest first; the later event wins a tie."""
    if len(best) == 0:
        return
    # A key orders as its similarity and then its place do. Putting one in its slot takes no branch.
    empty = np.int64(-(2**63))
    keys, bits = np.full(len(best), empty), similarity.view(np.int32)
    for place in range(len(similarity) - 1, -1, -1):
        size = np.int64(bits[place] & 0x7FFFFFFF)
        key = ((size if bits[place] >= 0 else -size) << 32) + place
        if key > keys[-1]:
            for slot in range(len(keys)):
                keys[slot], key = max(keys[slot], key), min(keys[slot], key)
    for slot in range(min(len(best), len(similarity))):
        best[slot] = keys[slot] & 0x7FFFFFFF
