"""Every user's events and every item's running totals, each stored once.

One integer, the horizon, says what a sample may see: the events whose position in the log is below it.
Users and items are numbered from 1; row 0 is the unknown one, which has no events.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from raysys.arrays import Array, run_starts

# A running mean starts from this many imagined events at the prior.
ITEM_PRIOR_EVENTS = 8.0
USER_PRIOR_EVENTS = 4.0
UNDATED = 2**31 - 1
"""The position of an event that was handed in without a time, after all of its user's others."""


class Events(NamedTuple):
    """The real events of the log, in its order. `rating` is standardised."""

    position: Array
    user: Array
    item: Array
    time: Array
    rating: Array
    label: Array
    level: Array
    horizon: Array


class Histories(NamedTuple):
    """Events sorted by user, then position. Those of user `u` are at `start[u]:start[u + 1]`."""

    start: Array
    position: Array
    item: Array
    time: Array
    rating: Array
    label: Array
    level: Array
    expected: Array
    """The item's running quality when the event took place."""


class Tallies(NamedTuple):
    """The training period's events by item, then position, with the totals up to and including each."""

    start: Array
    position: Array
    totals: Array
    """Columns: rating less the user's running bias; rating; label."""


class Clock(NamedTuple):
    """Each distinct time of the log and its first position, then the position past the end."""

    time: Array
    position: Array

    def horizon(self, times: Array) -> Array:
        """The horizons that hide the events at or after these times."""
        horizons: Array = self.position[np.searchsorted(self.time, times)]
        return horizons


def index_events(events: Events, users: int, items: int, train_end: int) -> tuple[Histories, Tallies, Clock]:
    trained = events.position < train_end
    tallies = Tallies(
        _starts(events.item[trained], items),
        np.zeros(trained.sum(), np.int32),
        np.zeros((trained.sum(), 3), np.float32),
    )
    order = np.argsort(events.user, kind="stable")
    columns = {name: getattr(events, name)[order] for name in Histories._fields if name in Events._fields}
    histories = Histories(
        start=_starts(events.user, users), expected=np.zeros(len(order), np.float32), **columns
    )
    _accumulate(events, histories, tallies, train_end)
    ticks = run_starts(events.time)
    positions = np.r_[events.position[ticks], events.position[-1] + 1].astype(np.int32)
    return histories, tallies, Clock(events.time[ticks], positions)


def _starts(owners: Array, count: int) -> Array:
    return np.cumulative_sum(np.bincount(owners, minlength=count), include_initial=True)


@njit(cache=True)
def count_below(values: Array, start: int, end: int, limit: int) -> int:
    """How many of the ascending `values[start:end]` are below `limit`."""
    low, high = start, end
    while low < high:
        middle = (low + high) // 2
        if values[middle] < limit:
            low = middle + 1
        else:
            high = middle
    return low - start


@njit(cache=True)
def counts_below(values: Array, start: Array, owners: Array, limits: Array) -> Array:
    """`count_below` for each owner's own stretch of the values."""
    counts = np.empty(len(owners), np.int32)
    for row, owner in enumerate(owners):
        counts[row] = count_below(values, start[owner], start[owner + 1], limits[row])
    return counts


@njit(cache=True)
def _accumulate(events: Events, histories: Histories, tallies: Tallies, train_end: int) -> None:
    """One pass in the log's order, in which item quality and user bias each discount the other."""
    user_end, item_end = histories.start[:-1].copy(), tallies.start[:-1].copy()
    residual_sum = np.zeros(len(events.user), np.float32)
    item_totals = np.zeros((len(item_end), 3))
    for event in range(len(events.user)):
        user, item, horizon = events.user[event], events.item[event], events.horizon[event]
        rating = events.rating[event]
        first = tallies.start[item]
        count = count_below(tallies.position, first, item_end[item], horizon)
        quality = tallies.totals[first + count - 1, 0] / (count + ITEM_PRIOR_EVENTS) if count else 0.0
        first, slot = histories.start[user], user_end[user]
        count = count_below(histories.position, first, slot, horizon)
        bias = residual_sum[first + count - 1] / (count + USER_PRIOR_EVENTS) if count else 0.0
        histories.expected[slot] = quality
        residual_sum[slot] = rating - quality + (residual_sum[slot - 1] if slot > first else 0.0)
        user_end[user] += 1
        if events.position[event] < train_end:
            item_totals[item, 0] += rating - bias
            item_totals[item, 1] += rating
            item_totals[item, 2] += events.label[event]
            tallies.position[item_end[item]] = events.position[event]
            for column in range(3):
                tallies.totals[item_end[item], column] = item_totals[item, column]
            item_end[item] += 1
