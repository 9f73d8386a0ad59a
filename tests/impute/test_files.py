"""`raysys impute` on files."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysys import InputError
from raysys.cli.imputing import impute
from tests.command import raysys, refusal


@pytest.fixture(scope="module")
def fill(tmp_path_factory):
    def fill(text, name="t.csv", **options):
        folder = tmp_path_factory.mktemp("table")
        (folder / name).write_text(text, "utf-8")
        impute(str(folder / name), folder / f"out-{name}", **{"method": "mean"} | options)
        return (folder / f"out-{name}").read_text("utf-8")

    return fill


CELLS = st.sampled_from(
    ["007", "1.50", "12.0", " x ", "None", "NA", '"a,""b"""', "=1+1", "é", "", "?", "NULL"]
)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=12))
def test_every_other_cell_keeps_its_exact_text(fill, rows):
    lines = [f"{a},{n}.0,{b}" for n, (a, b) in enumerate(rows)]
    out = fill("\n".join(["a,n,a", *lines]), missing="?,NULL", kinds="a=category").splitlines()
    assert out[0] == "a,n,a"
    for n, (row, line) in enumerate(zip(rows, out[1:], strict=True)):
        for place, (before, after) in enumerate(zip(row, line.split(f",{n}.0,"), strict=True)):
            known = {other[place] for other in rows} - {"", "?", "NULL"}
            assert after == before if before in known or not known else after not in ("", "?", "NULL")


def test_markers_are_told_from_real_values(fill, capsys):
    text = "country,title,size,colour\nNA,None,NA,NA\nNA,None,4,red\nDE,Up,?,red\nN/A,NULL,4,blue\n"
    assert fill(text).splitlines()[1:] == ["NA,None,4,red", "NA,None,4,red", "DE,Up,4,red", "NA,None,4,blue"]
    shown = capsys.readouterr().out
    assert "Read as missing: empty cells, NA (2), N/A (1), NULL (1), ? (1)." in shown
    assert "Kept NA in country" in shown


def test_fills_are_spelt_as_their_column_is(fill):
    rows = [f"1{n},50; {n}0;31.01.2024;['a', 'b'];TRUE" for n in range(1, 4)]
    out = fill("\n".join(["Stock list", "", "price;n;day;tags;ok", rows[0], ";;;;", "", *rows[1:], ";;;;"]))
    assert out.splitlines() == ["price;n;day;tags;ok", rows[0], rows[1], *rows[1:]]


def test_an_amount_is_filled_with_its_sign_and_a_total_is_not_learned_from(fill, capsys):
    filled = fill("name,price,share\na,$1.50,10%\nb,$4.00,\nc,,20%\nd,$5.00,60%\nTotal,$10.50,\n")
    assert filled.splitlines()[2:] == ["b,$4.00,30%", "c,$3.50,20%", "d,$5.00,60%"]
    assert fill("a,b\nx,-$3.00\ny,\nz,-$1.00\n").splitlines()[2] == "y,-$2.00"
    assert "which is a total" in capsys.readouterr().out


def test_counts_that_were_saved_as_floats_get_a_whole_fill(fill):
    rows = "".join(f"a,{n * n}.0\n" for n in range(22))
    assert fill(f"name,count\nb,\n{rows}").splitlines()[1] in ("b,150.0", "b,151.0")


def test_a_wholly_empty_column_stays_and_is_named(fill, capsys):
    assert fill("a,b\n1,\n,?\n1,\n") == "a,b\n1,\n1,?\n1,\n"
    assert "no readable value to learn from: b." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Sales, March\na;b\nx;1,50\ny;\nz;1,50\n", "a;b\nx;1,50\ny;1,50\nz;1,50\n"),
        ('a,n\n12" vinyl,1\nx,\n', 'a,n\n12" vinyl,1\nx,1\n'),
        ("kids,n\nNone,1\n1-2,\n3+,1\n", "kids,n\nNone,1\n1-2,1\n3+,1\n"),
        ("a,n\r\nx,1\n  \ny,\r\n", "a,n\nx,1\ny,1\n"),
        ("region,n\nNA,1\nEMEA,NA\n", "region,n\nNA,1\nEMEA,1\n"),
        ("ip,n\n10.1.10.5,1\n10.2.11.7,\n", "ip,n\n10.1.10.5,1\n10.2.11.7,1\n"),
        ("day\n20231231\n?\n20240101\n20240101\n", "day\n20231231\n20240101\n20240101\n20240101\n"),
        ("big\n1e200\n?\n1e200\n1e200\n", "big\n1e200\n1e200\n1e200\n1e200\n"),
    ],
)
def test_files_as_they_are_saved(fill, before, after):
    assert fill(before) == after


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b\n0,0,x\n1,,y\n", {}, "has 3 columns, but its header names 2"),
        ("title\nUp\nHeat, The\n?\nUp\n", {}, "row 2 has more cells"),
        ('a,n\nx,1\n"Weird Al" Yankovic,2\n"Heat, The",\n', {}, "line 3 has a stray quote"),
        ("a,b\n1 kg,1\n,3\n", {"kinds": "a=number"}, "No cell of a is a number"),
    ],
)
def test_what_cannot_be_kept_exactly_is_refused(fill, text, options, message):
    with pytest.raises(InputError, match=message):
        fill(text, **options)


def test_a_name_with_a_comma_is_no_list(fill):
    names = [f'"{last}, {first}"' for last in ("Lee", "Wu", "Roy") for first in ("Ann", "Bo", "Cy")]
    assert fill("\n".join(["n,name", *(f"1,{name}" for name in names), "1,"])).splitlines()[-1][2:] in names


def test_a_saved_imputer_reads_a_file_with_other_conventions(fill, tmp_path):
    rows = [f"{['NA', 'DE', 'DE'][n % 3]},red,{n}.50,{n + 1:02}/01/2024" for n in range(28)]
    fill(
        "\n".join(["country,colour,price,day", *rows, "DE,NA,NA,NA"]), method="iterative", save=tmp_path / "i"
    )
    out = fill("country;colour;price;day\nNA;NA;20,50;\nDE;red;;01/15/2024", method=None, load=tmp_path / "i")
    first, second = (line.split(";") for line in out.splitlines()[1:])
    assert first == ["NA", "red", "20,50", "01/21/2024"]
    assert second[2][:3] == "14,"
    with pytest.raises(InputError, match="none of the imputer's columns"):
        fill("x,y\n1,\n", method=None, load=tmp_path / "i")


def test_json_lines_keep_their_text(fill):
    same = '"at":"09:30", "N": 9007199254740993,"x":1.50, "o": {"a": [1]}'
    before = [f'{{"n":1, {same}}}', f'{{"n":"N/A", {same}}}', '{"N": 1.5, "n": -999}']
    out = fill("\n".join(before), "t.jsonl", missing="N/A,-999").splitlines()
    assert out[:2] == [before[0]] * 2
    assert out[2] == '{"N": 1.5, "n": 1, "at": "09:30", "x": 1.5, "o": {"a": [1]}}'


def test_columns_of_other_types_stay_as_they_are(tmp_path):
    others = {"bytes": [b"\xff", None], "struct": [{"a": 1}, None], "vector": [[0.5, 0.25], None]}
    types = {"view": pa.string_view(), "half": pa.float16(), "n": pa.int32()}
    cells = {"view": ["a", None], "half": [np.float16(1.5), None], "n": [3, -999]}
    table = pa.table(others | {name: pa.array(cells[name], kind) for name, kind in types.items()})
    pq.write_table(table, tmp_path / "t.parquet")
    impute(str(tmp_path / "t.parquet"), tmp_path / "out.parquet", missing="-999")
    out = pq.read_table(tmp_path / "out.parquet")
    assert out.schema == pq.read_schema(tmp_path / "t.parquet")
    assert out.to_pydict() == others | {"view": ["a", "a"], "half": [1.5, 1.5], "n": [3, 3]}


def test_json_lines_keep_their_types(fill):
    rows = [{"n": 1, "code": "007", "tags": ["a"], "ok": True}, {"n": None, "tags": None, "ok": True}]
    out = fill("\n".join(map(json.dumps, rows)), "t.jsonl")
    assert [json.loads(line) for line in out.splitlines()] == [rows[0]] * 2


def test_parquet_keeps_its_schema(tmp_path):
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(["S", None, "S"], ["S", "L"], ordered=True),
            "n": pd.array([2, 2, None], "UInt8"),
            "at": pd.to_datetime([None, "2024-01-31", "2024-01-31"]).tz_localize("Asia/Tokyo"),
        },
        index=[7, 3, 9],
    )
    frame.to_parquet(tmp_path / "t.parquet")
    impute(str(tmp_path / "t.parquet"), tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), frame.ffill().bfill())
    assert pq.read_schema(tmp_path / "out.parquet") == pq.read_schema(tmp_path / "t.parquet")


def test_a_saved_imputer_fills_one_row_in_a_new_process(tmp_path):
    x = np.arange(200)
    pq.write_table(
        pa.table({"x": x, "y": 2 * x, "side": np.where(x < 100, "low", "high")}), tmp_path / "t.parquet"
    )
    impute(str(tmp_path / "t.parquet"), tmp_path / "same.parquet", save=tmp_path / "imputer")
    (tmp_path / "new.csv").write_text("Side,x,y,more\n,20,NA,?\n")
    raysys("impute", "new.csv", "--load", "imputer", "--out", "o.csv", "--confidence", "c.csv", cwd=tmp_path)
    assert (tmp_path / "o.csv").read_text() == "Side,x,y,more\nlow,20,40,?\n"
    listed = pd.read_csv(tmp_path / "c.csv")
    assert listed[["row", "column", "value"]].to_numpy().tolist() == [[1, "Side", "low"], [1, "y", "40"]]
    assert listed["confidence"].between(0.9, 1).all()

    (tmp_path / "imputer" / "trees.json").write_text("[]")
    assert "damaged: trees.json" in refusal(
        "impute", tmp_path / "new.csv", "--load", tmp_path / "imputer", "--out", tmp_path / "o.csv"
    )


@pytest.mark.parametrize("option", ["out", "confidence", "save"])
def test_the_input_is_never_overwritten(tmp_path, option):
    (table := tmp_path / "t.csv").write_text("a,b\n1,\n1,2\n")
    (tmp_path / "link.csv").symlink_to(table)
    with pytest.raises(InputError, match=r"overwrite|left alone"):
        impute(str(table), **{"out": tmp_path / "out.csv", option: tmp_path / "link.csv"})
    with pytest.raises(InputError, match=r"overwrite|left alone"):
        impute(table.as_uri(), **{"out": tmp_path / "out.csv", option: table})
    with pytest.raises(InputError, match=r"overwrite|cannot be written"):
        impute(str(table), **{"out": tmp_path / "out.csv", option: table / "below.csv"})
    assert table.read_text() == "a,b\n1,\n1,2\n"
