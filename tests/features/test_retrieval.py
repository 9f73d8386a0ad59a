"""The compiled scan against plain loops."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysys.features.build import describe_queries
from raysys.features.samples import Samples, draw_runs
from raysys.features.scan import nearest
from raysys.pipeline.sample_set import SampleSet
from tests import logs


def by_loop(built, row, reach=0):
    """The positions in the log of a sample's recent, retrieved and liked events."""
    events, vectors, shape = built.log.events, built.store.items.vectors, built.store.constants
    user, item, horizon = (built.queries[name][row] for name in ("user", "item", "horizon"))
    visible = (events["user"] == user) & ~events["sampled"]
    latest_first = np.flatnonzero(visible[: horizon + reach])[::-1].tolist()
    closest = sorted(latest_first, key=lambda event: -float(vectors[events["item"][event]] @ vectors[item]))
    liked = [event for event in latest_first if events["label"][event]]
    parts = ((latest_first, shape.recent), (closest, shape.retrieved), (liked, shape.liked))
    return [event for found, size in parts for event in (found + [-1] * size)[:size]]


def positions(built, samples):
    return np.where(samples.neighbours >= 0, built.store.histories.position[samples.neighbours], -1).tolist()


@pytest.fixture(scope="module", params=["ratings", "rare clicks", "positives", "benchmark"])
def varied(request, build):
    # Few users, so that a history is longer than one block of the Gram matrix.
    log, items, users = logs.planted(users=5, items=200, events=700)
    log["timestamp"] //= 3000
    if request.param == "rare clicks":
        log["rating"] = (np.arange(len(log)) % 9 == 0).astype(int)
    if request.param == "positives":
        log = log.drop(columns="rating")
    built = build(log, items, users, protocol="benchmark" if request.param == "benchmark" else "auto")
    assert bool(built.store.constants.liked) == (request.param == "rare clicks")
    return built


def test_retrieval_equals_a_plain_loop(varied):
    found = positions(varied, varied.samples())
    assert found == [by_loop(varied, row) for row in range(len(found))]
    assert found != [by_loop(varied, row, reach=1) for row in range(len(found))]


def test_features_do_not_depend_on_the_other_rows(varied):
    whole = varied.samples()
    order = np.random.default_rng(0).permutation(len(whole))
    parts = [describe_queries(varied.store, varied.queries, rows) for rows in np.array_split(order, 100)]
    for name, column in vars(Samples.join(parts)).items():
        np.testing.assert_array_equal(column, getattr(whole, name)[order], name)


def test_samples_survive_their_file(built, tmp_path):
    samples = built.samples()
    SampleSet.start(built.log, built.store.items.vectors[1:], built.store.constants, len(samples), tmp_path)
    (source := SampleSet(tmp_path)).write_shard(0, len(samples))
    for name, column in vars(source.take(np.arange(len(samples)))).items():
        np.testing.assert_array_equal(column, getattr(samples, name), name, strict=True)


@given(st.lists(st.integers(-3, 3), max_size=30), st.integers(0, 8))
def test_nearest_is_a_sort_in_which_the_later_event_wins_ties(values, count):
    best = np.full(count, -1, np.int32)
    nearest(np.array(values, np.float32), best)
    ranked = sorted(range(len(values)), key=lambda place: (-values[place], -place))
    assert best.tolist() == (ranked + [-1] * count)[:count]


@given(st.lists(st.integers(0, 4), max_size=60), st.integers(0, 70), st.integers(1, 9))
def test_a_smaller_draw_is_the_start_of_a_larger_one(users, count, length):
    users = np.sort(np.array(users, int))
    small, everything = (draw_runs(users, size, length, seed=1).tolist() for size in (count, 99))
    assert small == everything[:count]
    assert sorted(everything) == list(range(len(users)))
