"""The quick readers agree with the database, and events are labelled as the training log was."""

from datetime import datetime
from unittest.mock import patch

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysys import InputError
from raysys.data import clean
from raysys.data.frames import arrow_table
from raysys.data.pairs import parse_events, parse_pairs
from raysys.data.schema import Column, Schema

CONTEXT = [Column(name="device", kind="category"), Column(name="position", kind="number")]
SCHEMA = Schema(
    feedback="ratings",
    timed=True,
    item_columns=[],
    user_columns=[],
    context_columns=CONTEXT,
    roles={"user": "uid"},
)
NAMES = st.integers(-(2**40), 2**40) | st.from_regex(r"[0-9A-Za-z_-]{1,6}", fullmatch=True) | st.just("NA")
TIMES = (
    st.none()
    | st.integers(10**8, 10**10 - 1)
    | st.integers(10**12, 10**13 - 1)
    | st.builds(
        lambda time, zone: time.isoformat() + zone,
        st.datetimes(datetime(1900, 1, 1), datetime(2999, 1, 1)),
        st.sampled_from(["", "Z", "+02:00", "-09:30"]),
    )
)
ROW = {"user": NAMES, "item": NAMES, "timestamp": TIMES, "device": st.none() | NAMES}
ROW["position"] = st.none() | st.floats(allow_nan=False, allow_infinity=False)


@settings(max_examples=60)
@given(st.lists(st.fixed_dictionaries(ROW), min_size=1, max_size=3))
def test_clean_cells_are_read_as_the_database_reads_them(rows):
    table = arrow_table({name: [row[name] for row in rows] for name in ROW})
    with patch("raysys.data.pairs.shared", side_effect=AssertionError):
        quick = parse_pairs(table, SCHEMA)
    with patch.object(clean, "MAX_ROWS", 0):
        assert quick.to_pydict() == parse_pairs(table, SCHEMA).to_pydict()


@pytest.mark.parametrize(
    ("schema", "cells", "labels"),
    [
        ({"positive_above": 3.5}, {"rating": [3.5, 4]}, [0, 1]),
        ({"positive_above": 3.5}, {"Stars": ["3,5", "4"]}, [0, 1]),
        ({"feedback": "clicks"}, {"rating": [0, None]}, [0, 1]),
        ({"feedback": "clicks", "roles": {"rating": "hit"}}, {"hit": [False, True]}, [0, 1]),
        ({"feedback": "clicks", "events": {"buy": True, "view": False}}, {"event": ["view", "Buy"]}, [0, 1]),
        ({"feedback": "positives"}, {"rating": [None, 7]}, [1, 1]),
    ],
)
def test_events_get_the_labels_of_the_training_log(schema, cells, labels):
    events = parse_events(
        pa.table({"user": [1, 1], "item": [1, 2]} | cells), SCHEMA.model_copy(update=schema)
    )
    assert events["label"].to_pylist() == labels


@pytest.mark.parametrize(
    ("feedback", "cells", "message"),
    [
        ("ratings", {"rating": [1, None]}, "Row 2 of the history needs a rating"),
        ("ratings", {"rating": ["1", "good"]}, "'good'"),
        ("positives", {"rating": [1, 0]}, "Row 2 of the history needs to be positive"),
        ("clicks", {"event": ["view", "view"]}, "no event view"),
        ("clicks", {"rating": [1, 5]}, "0 or 1"),
        ("clicks", {"timestamp": [1_700_000_000, None]}, "for every event, or for none"),
    ],
)
def test_a_wrong_event_is_named(feedback, cells, message):
    with pytest.raises(InputError, match=message):
        parse_events(
            pa.table({"user": [1, 1], "item": [1, 2]} | cells),
            SCHEMA.model_copy(update={"feedback": feedback}),
        )
