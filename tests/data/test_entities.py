import pyarrow as pa
import pytest

from raysys.data.pairs import parse_entities
from raysys.data.tables import read_table
from raysys.errors import InputError, InputWarning

ITEMS = """\
,ID,Name,Tags,Price,Zip,Brand,About
0,10,"Two
lines, ""quoted""\",a|b,"1,250.50",02139,NA,"A long, slow tale of one"
1,2,Plain,b,3,10001,Acme,"Short, but not so very short"
2,1,,,n/a,10001,,Nothing much to say here
"""


def test_kinds_and_values(write, prepared, log):
    items = write(ITEMS, "items.csv")
    result = prepared(log, items=items)
    schema, rows = result.summary.columns, result.rows("items")
    assert {column.name: column.kind for column in schema.item_columns} == {
        "Tags": "multi",
        "Price": "number",
        "Zip": "category",
        "Brand": "category",
        "About": "text",
    }
    assert [list(row.values()) for row in rows] == [
        ["1", None, None, None, "10001", None, "Nothing much to say here"],
        ["2", "Plain", ["b"], 3, "10001", "Acme", "Short, but not so very short"],
        ["3", *[None] * 6],
        ["4", *[None] * 6],
        ["10", 'Two\nlines, "quoted"', ["a", "b"], 1250.5, "02139", "NA", "A long, slow tale of one"],
    ]
    assert (result.summary.items, result.summary.problems) == (4, {"unknown_items": 2})
    assert parse_entities(read_table(items), "item", schema).to_pylist() == [rows[4], rows[1], rows[0]]


def test_users_without_a_header_and_with_faults(write, prepared, log):
    users = write("u0,30,\"['x', 'y']\"\nu1,old,[]\nu0,31,\n,32,\n", "users.csv")
    result = prepared(log, users=users, user_names=["user", "age", "likes"], kinds={"Age": "number"})
    assert [list(row.values()) for row in result.rows("users")] == [
        ["u0", 30, ["x", "y"]],
        ["u1", None, None],
        ["u2", None, None],
    ]
    assert result.summary.problems == dict.fromkeys(
        ["unreadable_numbers", "unusable_user_rows", "duplicate_users", "unknown_users"], 1
    )


@pytest.mark.parametrize(
    ("cells", "settings", "numbers"),
    [
        (["1,250", "3,5"], {}, [1.25, 3.5]),
        (["1,250", "3.5"], {}, [1250, 3.5]),
        (["1.250", "2.000,5"], {}, [1250, 2000.5]),
        (["1\N{NO-BREAK SPACE}250,5", "3"], {}, [1250.5, 3]),
        (["1,250", "3"], {"decimal": "point"}, [1250, 3]),
    ],
)
def test_number_marks(write, prepared, log, cells, settings, numbers):
    items = write([["id", "price"], *enumerate(cells, 1)], "items.csv")
    assert [
        row["column:price"] for row in prepared(log, items=items, **settings).rows("items")[:2]
    ] == numbers


@pytest.mark.parametrize(
    ("items", "settings", "message"),
    [
        ('id,price\n1,"1,250"\n', {}, "data.decimal=comma"),
        ("code,price\n1,2\n", {}, "no column of item ids"),
        ("id,price\n001,2\n", {}, "none of the log's items"),
        ("id,size,Size\n1,2,3\n", {}, "two columns named size"),
        ("id,price\n1,2\n", {"kinds": {"prize": "number"}}, "Did you mean price"),
        ("id,price\n1,2\n", {"columns": {"title": "heading"}}, "no column heading"),
    ],
)
def test_refusals(write, prepared, log, items, settings, message):
    with pytest.raises(InputError, match=message):
        prepared(log, items=write(items, "items.csv"), **settings)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,250.50", "-$3", "$0.25"], [1250.5, -3, 0.25]),
        (["1.250,50 €", "3 €", "0,25 €"], [1250.5, 3, 0.25]),
        (["$999", "$1,299", "$45"], [999, 1299, 45]),
        (["12%", "7.5 %", "0%"], [12, 7.5, 0]),
        (["$1", "2 €", "$3"], ["$1", "2 €", "$3"]),
        (["2001-01-01", "2001-07-02", "1990-12-20"], [2001.001, 2001.5, 1990.967]),
        (["01.01.2001", "02.07.2001", "20.12.1990"], [2001.001, 2001.5, 1990.967]),
        (["1.2.10", "1.3.11", "2.1.10"], ["1.2.10", "1.3.11", "2.1.10"]),
    ],
)
def test_amounts_and_dates_are_numbers(write, prepared, log, cells, values):
    items = write([["id", "x"], *enumerate(cells, 1)], "items.csv")
    result = prepared(log, items=items)
    assert [row["column:x"] for row in result.rows("items")[:3]] == values
    assert parse_entities(read_table(items), "item", result.summary.columns)["column:x"].to_pylist() == values


@pytest.mark.parametrize(("last", "ids"), [("7", ["1", "2", "3", "4"]), ("8", ["1", "2", "3", "4", "Total"])])
def test_only_a_sum_makes_a_row_a_total(write, prepared, log, last, ids):
    items = write(f"id,price\n1,3\n2,4\nTotal,{last}\n", "items.csv")
    assert [row["id"] for row in prepared(log, items=items).rows("items")] == ids


def test_a_new_date_is_read_in_the_order_of_training_whatever_the_other_rows(write, prepared, log):
    schema = prepared(log, items=write("id,x\n1,12/20/1990\n", "items.csv")).summary.columns
    with pytest.warns(InputWarning, match="TBD"):
        new = parse_entities(pa.table({"id": [8, 9], "x": ["07/02/2001", "TBD"]}), "item", schema)
    assert new["column:x"].to_pylist() == [2001.5, None]
