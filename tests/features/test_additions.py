"""Events that are handed in later give the samples that a store which had them gives."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysys.features.additions import only_users, with_events
from raysys.features.histories import Histories
from raysys.features.subgraphs import subgraphs

ITEMS = np.arange(1, 30)


def without(store, events):
    histories, gone = store.histories, np.zeros(len(store.histories.item) + 1, int)
    gone[events + 1] = 1
    start = histories.start - gone.cumsum()[histories.start]
    return replace(
        store, histories=Histories(start, *(np.delete(column, events) for column in histories[1:]))
    )


def handed(store, source, events, timed=True):
    histories, constants = source.histories, source.constants
    user = np.searchsorted(histories.start, events, "right") - 1
    rating = (histories.rating[events] * constants.rating_scale + constants.rating_mean).round()
    time = np.ma.array(histories.time[events], mask=not timed)
    return with_events(store, user, histories.item[events], time, rating, histories.label[events])


def graphs(store, user, time=None):
    times = np.ma.array(np.full(len(ITEMS), time or 0), mask=time is None)
    queries = store.ask(np.full(len(ITEMS), user), ITEMS, times)
    return subgraphs(store, store.describe(queries, np.zeros((len(ITEMS), 0), np.int32)))


def assert_same(ours, theirs):
    for name, one, other in zip(ours._fields, ours, theirs, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5, err_msg=name)


@given(st.integers(1, 58), st.sets(st.integers(0, 70), max_size=12), st.integers(0, 25), st.integers(0, 1))
def test_missing_events_are_put_back_in_their_place(built, user, places, cut, delay):
    store = built.store
    events = np.random.default_rng(0).permutation(store.histories.start[user] + np.array(list(places), int))
    # Those that it still has are sent too, as a caller would send a user's latest events.
    restored = handed(without(store, events[::2]), store, np.tile(events, 2))
    for time in (None, int(store.histories.time[store.histories.start[user] + cut]) + delay):
        assert_same(graphs(restored, user, time), graphs(store, user, time))


def test_the_check_above_can_fail(built):
    short = without(built.store, built.store.histories.start[4:5] - 1)
    with pytest.raises(AssertionError):
        assert_same(graphs(short, 3), graphs(built.store, 3))


def test_events_without_times_follow_the_last_in_the_order_given(built):
    store = built.store
    last = store.histories.start[4] - 1
    events = last - np.array([0, 5, 0])
    longer = handed(store, store, events, timed=False).histories
    assert longer.item[last + 1 : last + 4].tolist() == store.histories.item[events].tolist()
    assert np.diff(longer.time[last : last + 4]).tolist() == [store.constants.median_gap] * 3
    assert longer.start[4] == last + 4


def test_events_without_times_are_hidden_only_with_an_earlier_one(built):
    store = built.store
    last = store.histories.start[4] - 1
    longer, own = handed(store, store, last - np.arange(3), timed=False), np.diff(store.histories.start)[3]
    times = np.ma.array(store.histories.time[last] + np.arange(2))
    assert longer.ask(np.array([3, 3]), ITEMS[:2], times).seen.tolist() == [own - 1, own + 3]


def test_a_store_of_some_users_describes_them_alike(built):
    store = built.store
    few = only_users(store, np.array([9, 4, 9]))
    assert few.user_names["id"].to_pylist() == store.user_names["id"].take([0, 4, 9]).to_pylist()
    for row, user in enumerate([0, 4, 9]):
        assert_same(graphs(few, row), graphs(store, user))
