from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import pandas as pd
import pyarrow as pa
import pytest

from raysys.data.pairs import parse_entities, parse_pairs
from raysys.data.schema import Column, Schema
from raysys.data.tables import check_output, read_table, write_table
from raysys.errors import InputError

SCHEMA = Schema(
    feedback="clicks",
    timed=True,
    item_columns=[Column(name="tags", kind="multi"), Column(name="price", kind="number")],
    user_columns=[],
    context_columns=[Column(name="device", kind="category"), Column(name="position", kind="number")],
    roles={"user": "buyer", "item": "thing"},
)
MOMENT = datetime(2024, 1, 31, tzinfo=UTC)
MICROSECONDS = 1_706_659_200_000_000

pytestmark = pytest.mark.filterwarnings("ignore:There is no column")


def parse_time(value):
    return parse_pairs(pa.table({"user": [1], "item": [1], "timestamp": [value]}), SCHEMA)["time"][0].as_py()


def test_pairs_are_normalised_as_in_training():
    table = pa.table(
        {
            "Buyer": [" 007", "12.0"],
            "item_id": [3.0, 1e15],
            "time": ["2024-01-31", ""],
            "DEVICE": ["tv", None],
        }
    )
    parsed = parse_pairs(table, SCHEMA)
    assert parsed.to_pydict() == {
        "user": ["007", "12"],
        "item": ["3", "1000000000000000"],
        "time": [MICROSECONDS, None],
        "column:device": ["tv", None],
        "column:position": [None, None],
    }
    assert parsed.schema.types == [pa.string(), pa.string(), pa.int64(), pa.string(), pa.float64()]
    assert parse_pairs(table.slice(0, 0), SCHEMA).schema == parsed.schema


@pytest.mark.parametrize(
    "times",
    [
        pd.to_datetime([MOMENT, None]).tz_convert("Asia/Tokyo"),
        pd.to_datetime(["2024-01-31", None]).as_unit("ns"),
        [MOMENT.timestamp(), float("nan")],
        [date(2024, 1, 31), None],
    ],
)
def test_pairs_from_a_data_frame(times):
    frame = pd.DataFrame({"user": pd.Categorical(["a", "b"]), "item": [1, 2], "timestamp": times})
    frame["device"] = frame["position"] = None
    parsed = parse_pairs(pa.Table.from_pandas(frame), SCHEMA).to_pydict()
    assert (parsed["user"], parsed["item"], parsed["time"]) == (["a", "b"], ["1", "2"], [MICROSECONDS, None])


def test_threads_do_not_see_each_others_pairs():
    def user(n):
        return parse_pairs(pa.table({"user": [n], "item": [1]}), SCHEMA)["user"][0].as_py()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(user, range(20))) == list(map(str, range(20)))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"user": ["a"]}, "no item column in pairs.csv"),
        ({"user": ["a", " "], "item": [1, 2]}, "Row 2 of pairs.csv has no user"),
        ({"user": [1, 2], "item": [float("nan"), 2]}, "Row 1 of pairs.csv has no item"),
        ({"user": [1, 2], "item": [1, 2], "time": ["", "soon"]}, "Row 2 of pairs.csv has 'soon'"),
        ({"user": [1], "item": [1], "time": ["01/02/2024"]}, "day or the month"),
    ],
)
def test_bad_pairs(columns, message):
    with pytest.raises(InputError, match=message):
        parse_pairs(pa.table(columns), SCHEMA, "pairs.csv")


@pytest.mark.parametrize(
    "value",
    [
        *["2024-01-31", "2024-01-31T02:00:00+02:00", "31/01/2024", "31 Jan 2024", "1706659200", 20240131],
        *[
            1_706_659_200.0,
            1_706_659_200_000,
            MICROSECONDS,
            MICROSECONDS * 1000,
            MOMENT,
            datetime(2024, 1, 31),
        ],
    ],
)
def test_times(value):
    assert parse_time(value) == MICROSECONDS


@pytest.mark.parametrize("value", ["soon", "infinity", "2024-02-30", 1e30])
def test_bad_times(value):
    with pytest.raises(InputError, match="Write times as"):
        parse_time(value)


def test_a_date_and_a_time_of_day_are_one_timestamp(write, prepared):
    rows = [["User", "Item", "Date", "Time"], *([n % 3, n, "31/01/2024", f"00:00:0{n}"] for n in range(9))]
    result = prepared(log := write(rows))
    assert (result.summary.last, result.summary.ignored) == ("2024-01-31T00:00:08+00:00", [])
    assert parse_pairs(read_table(log), result.summary.columns)["time"][0].as_py() == MICROSECONDS


def test_context_named_time_is_not_the_timestamp():
    schema = SCHEMA.model_copy(update={"context_columns": [Column(name="time", kind="number")]})
    (row,) = parse_pairs(pa.table({"user": [1], "item": [1], "time": [14]}), schema).to_pylist()
    assert (row["time"], row["column:time"]) == (None, 14)


def test_new_items_may_lack_columns():
    assert parse_entities(pa.table({"thing": [5], "tags": [["a", "b"]]}), "item", SCHEMA).to_pylist() == [
        {"id": "5", "title": None, "column:tags": ["a", "b"], "column:price": None}
    ]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".jsonl"])
def test_cells_keep_their_text(tmp_path, suffix):
    cells = ["007", "12.0", " padded ", 'a "b",\tc\nd', "NA", "=1+1", "Zoë's \\", None]
    table = pa.table({" User's Id": cells, "day": ["2024-01-31T00:00:00Z"] * 8, "on": ["01-02-2024"] * 8})
    path = tmp_path / "new" / f"it's{suffix}"
    write_table(table, path)
    assert read_table(str(path)).to_pydict() == table.to_pydict()
    assert list(path.parent.iterdir()) == [path]


def test_empty_and_repeated_headers_survive(write, tmp_path):
    content = ",a,a,A\n0,1,,3\n"
    write_table(read_table(write(content)), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == content


def test_a_header_alone_is_zero_pairs(write):
    assert parse_pairs(read_table(write("user,item\n")), SCHEMA).num_rows == 0


def test_a_row_with_too_many_cells_is_refused(write):
    with pytest.raises(InputError, match="row 2 has more cells"):
        read_table(write("user,item\na,1\nb,2,3\nc,4\n"))


@pytest.mark.parametrize(
    ("name", "message"), [("", "is a folder"), ("a.xlsx", "no known format"), ("file/a.csv", "not a folder")]
)
def test_bad_outputs(tmp_path, name, message):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=message):
        check_output(tmp_path / name)


def test_a_quote_that_never_closes_is_refused(write):
    with pytest.raises(InputError, match="quote in row 3001 seems never to close"):
        read_table(write("user,item\n" + "a,1\n" * 3000 + 'b,"2\nc,3\nd,4\n'))


def test_quotes_are_text_in_a_file_that_does_not_quote(write):
    table = read_table(write('id\ttitle\n1\t"Heat" (1995)\n2\t5" disk\n'))
    assert table["title"].to_pylist() == ['"Heat" (1995)', '5" disk']
