"""Order, horizons, splits and negatives, against plain loops."""

from collections import Counter

import duckdb
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysys.data import prepare
from raysys.data.database import connect
from raysys.errors import InputError

quick = settings(max_examples=12, deadline=None, derandomize=True, database=None)
HEADER = ["user", "item", "timestamp", "request", "click"]
FIELDS = ["user", "item", "time", "label", "horizon", "split"]


@st.composite
def logs(draw):
    event = st.tuples(
        st.sampled_from(["7", "007", "10", "NA"]),
        st.sampled_from(["2", "11", "02", "b", "B", "100000000000000000000000000000000000000001"]),
        st.integers(1, 12),
        st.sampled_from(["", "", "r1", "r2"]),
    )
    events = draw(st.lists(event, min_size=30, max_size=50, unique_by=lambda event: event[:3]))
    # An opening that gives training both classes under either protocol.
    opening = [("0", str(item), 0, "", item % 2) for item in range(7)]
    return [(*event, draw(st.integers(0, 1))) for event in events] + opening + [("0", "2", 13, "", 1)]


def id_order(name):
    return (0, int(name), name) if name.isdigit() else (1, 0, name)


def in_order(rows):
    return sorted(rows, key=lambda row: (row[2], id_order(row[0]), id_order(row[1])))


@quick
@given(rows=logs())
def test_benchmark_equals_a_plain_loop(write, prepared, rows):
    ordered = in_order(rows)
    samples = [at for at, row in enumerate(ordered) if sum(old[0] == row[0] for old in ordered[:at]) >= 5]
    count = len(samples)
    splits = {at: (nth >= count * 8 // 10) + (nth >= count * 9 // 10) for nth, at in enumerate(samples)}
    expected = [
        (user, item, time * 10**6, click, at, splits.get(at, -1))
        for at, (user, item, time, _, click) in enumerate(ordered)
    ]
    assert prepared(write([HEADER, *rows]), protocol="benchmark").events(*FIELDS) == expected


@quick
@given(rows=logs())
def test_production_equals_a_plain_loop(write, prepared, rows):
    ordered = in_order(rows)
    times = [row[2] for row in ordered]
    starts = sorted({times.index(time) for time in times})
    validation = min(starts[1:-1], key=lambda start: abs(start - len(rows) * 8 // 10))
    test = min((s for s in starts if s > validation), key=lambda start: abs(start - len(rows) * 9 // 10))
    expected = []
    for at, (user, item, time, request, click) in enumerate(ordered):
        opened = min(row[2] for row in rows if (row[0], row[3]) == (user, request)) if request else time
        expected.append(
            (user, item, time * 10**6, click, times.index(opened), (at >= validation) + (at >= test))
        )
    assert prepared(write([HEADER, *rows])).events(*FIELDS) == expected


def test_a_log_without_times_keeps_each_request_together(write, prepared):
    rows = [
        [f"u{page % 4}", item, f"p{page}", item % 2] for page in range(20) for item in range(page, page + 3)
    ]
    header = ["user", "item", "request", "click"]
    events = prepared(write([header, *rows])).events(*FIELDS)
    for at in range(0, 60, 3):
        assert {(user, *rest) for user, _, _, _, *rest in events[at : at + 3]} == {
            (events[at][0], at, (at >= 48) + (at >= 54))
        }
    assert prepared(write([header, *rows[::-1]])).events(*FIELDS) == events
    assert prepared(write([header, *rows]), seed=1).events(*FIELDS) != events


@pytest.mark.parametrize("protocol", ["production", "benchmark"])
def test_negatives_follow_their_positive_and_avoid_the_users_items(write, prepared, protocol):
    rows = [[n % 2, [0, 3, 4, 9][n // 2 % 4] + n % 2, n // 4, f"d{n}"] for n in range(80)]
    items = write([["id"], *([n] for n in range(12))], "items.csv")
    log = write([["user", "item", "time", "device"], *rows])
    result = prepared(log, items=items, negatives=20, context=["device"], protocol=protocol)
    events = result.events("user", "item", "time", "horizon", "split", "sampled", "label", "rating")
    context = result.rows("context")
    assert (result.summary.interactions, result.summary.positive_rate) == (80, 1)
    assert sum(result.summary.samples.values()) == 21 * (80 if protocol == "production" else 70)
    drawn, source = Counter(), 0
    for at, (user, item, time, horizon, split, sampled, label, rating) in enumerate(events):
        assert label == rating == (not sampled)
        if sampled:
            assert (user, time, horizon, split) == (events[source][0], *events[source][2:5])
            assert context[at] == context[source]
            drawn[user, int(item)] += 1
        else:
            source = at
            assert horizon == (at if protocol == "benchmark" else [event[2] for event in events].index(time))
    assert set(drawn) == {(str(u), i) for u in range(2) for i in range(12) if i - u not in {0, 3, 4, 9}}
    assert max(drawn.values()) < 1.6 * min(drawn.values())


def test_the_rows_do_not_depend_on_the_thread_count(tmp_path, prepared, monkeypatch):
    log = tmp_path / "log.parquet"
    rows = "SELECT hash(n) % 999 AS user, hash(-n) % 500 AS item, n % 9973 AS time FROM range(130000) t(n)"
    duckdb.sql(rows).write_parquet(str(log))
    tables = []
    for threads in ["1", "4"]:
        monkeypatch.setattr(prepare, "connect", lambda n=threads, **options: connect(threads=n, **options))
        tables.append(pq.read_table(prepared(log, negatives=1).folder / "events.parquet"))
    assert tables[0].equals(tables[1])


@pytest.mark.parametrize(
    ("protocol", "message"),
    [("production", "2 distinct times, too few"), ("benchmark", "0 samples, too few")],
)
def test_too_few_samples(write, prepared, protocol, message):
    with pytest.raises(InputError, match=message):
        prepared(write("user,item,click,time\na,1,0,1\na,2,1,1\nb,1,1,2\n"), protocol=protocol)
