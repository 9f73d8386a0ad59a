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


def test_a_wholly_empty_column_stays_and_is_named(fill, capsys):
    assert fill("a,b\n1,\n,?\n1,\n") == "a,b\n1,\n1,?\n1,\n"
    assert "no value to learn from: b." in capsys.readouterr().out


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
    assert table.read_text() == "a,b\n1,\n1,2\n"
