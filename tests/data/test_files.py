"""A file as people save it gives the clean file's result."""

import csv
import gzip
import io
import json
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from raysys.data.prepare import fingerprint
from raysys.data.settings import DataSettings
from raysys.errors import InputError

HEADER = ["user", "item", "rating", "timestamp"]
USERS = ["007", "7", "NA", "Zoë", "#1", "o'k"]
START = datetime(2024, 1, 10, 9, 30, tzinfo=UTC)
ROWS = [(USERS[n % 6], n + 1, [4.5, 2.0, 3.5][n % 3], START + timedelta(hours=17 * n)) for n in range(10)]
EXPECTED = [(user, str(item), rating, int(time.timestamp()) * 10**6) for user, item, rating, time in ROWS]


def text(separator=",", header=HEADER, item=str, rating=str, time=datetime.isoformat, rows=ROWS):
    buffer = io.StringIO()
    cells = [[u, item(i), rating(r), time(t)] for u, i, r, t in rows]
    csv.writer(buffer, delimiter=separator, lineterminator="\n").writerows([header, *cells])
    return buffer.getvalue()


def comma(number):
    return str(number).replace(".", ",")


def parquet(rows=ROWS):
    buffer = io.BytesIO()
    pq.write_table(pa.table(list(map(list, zip(*rows, strict=True))), names=HEADER), buffer)
    return buffer.getvalue()


def workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(
        buffer,
        {"strings_to_formulas": False, "remove_timezone": True, "default_date_format": "dd/mm/yy hh:mm"},
    ) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return buffer.getvalue()


JSON_LINES = "".join(json.dumps(dict(zip(HEADER, row, strict=True)), default=str) + "\n" for row in ROWS)
FORMS = {
    "clean": text(),
    "decimal commas": text(";", rating=comma),
    "titled decimal commas": "Ratings\n\n" + text(";", rating=comma),
    "a comma in the title": "Ratings, March\n" + text(";", rating=comma),
    "double colons": text().replace(",", "::"),
    "byte-order mark": text().replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": text("\t").encode("utf-16"),
    "latin-1": text().encode("latin-1"),
    "gzip": gzip.compress(text().encode()),
    "padded": text(header=[" USER_ID", "Item Id ", "Rating", "TimeStamp"]).replace(",", ", "),
    "title and empty rows": "Report,,,\nExported,today,,\n\n" + text().replace("\nNA", "\n\n,,,\nNA"),
    "comments": "# Exported today\n# by me\n" + text(),
    "fenced": f"```csv\n{text()}```\n",
    "a total": text() + "Total,,34.5,\n",
    "float ids": text(item=float),
    "seconds": text(time=datetime.timestamp),
    "milliseconds": text(time=lambda t: int(t.timestamp()) * 1000),
    "offsets": text(time=lambda t: f"{t.astimezone(timezone(timedelta(hours=2))):%Y-%m-%d %H:%M:%S %z}"),
    "day first": text(time=lambda t: f"{t:%d.%m.%Y %H:%M}"),
    "month first": text(time=lambda t: f"{t:%m/%d/%y %I:%M %p}"),
    "compact times": text(time=lambda t: f"{t:%Y%m%d%H%M%S}"),
    "parquet": parquet(),
    "workbook": workbook(
        Empty=[],
        Notes=[["From the shop"], ["In March"]],
        Log=[["Ratings, March"], [], HEADER, *ROWS[:5], [], *ROWS[5:]],
    ),
    "json lines": JSON_LINES,
}


def read(result):
    assert result.summary.problems == {}
    return result.events("user", "item", "rating", "time")


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_events(write, prepared, form):
    assert read(prepared(write(FORMS[form], "it's [a] log*.csv"))) == EXPECTED


def test_a_file_without_a_header(write, prepared):
    log = write(text().partition("\n")[2])
    assert read(prepared(log, names=HEADER)) == EXPECTED
    with pytest.raises(InputError, match=r"no user column.*--names"):
        prepared(log)
    with pytest.raises(InputError, match="has 4 columns, but --names gives 3"):
        prepared(log, names=HEADER[:3])


def test_a_workbook_of_several_tables(write, prepared):
    items = [["id", "title", "price"], [1, 'Say "a",\nb', 1.234], [2, "=1+1", 0.1 + 0.2]]
    book = write(workbook(Log=[HEADER, *ROWS], Items=items), "Shop.XLSX")
    with pytest.raises(InputError, match=r"sheets Log, Items.*Shop\.XLSX#Log"):
        prepared(book)
    with pytest.raises(InputError, match="Did you mean Items"):
        prepared(f"{book}#Item")
    result = prepared(f"{book}#log", items=f"{book}#Items")
    assert result.events("user", "item", "rating", "time") == EXPECTED
    assert [list(row.values()) for row in result.rows("items")[:2]] == [
        ["1", *items[1][1:]],
        ["2", "=1+1", 0.3],
    ]
    assert fingerprint(f"{book}#Log", DataSettings()) != fingerprint(f"{book}#Items", DataSettings())


def test_headers_stay_text(write, prepared):
    log = write(text(header=['the "buyer"', "sku'); --", "rating", "time"]))
    assert read(prepared(log, columns={"user": 'the "buyer"', "item": "sku'); --"})) == EXPECTED


@pytest.mark.parametrize("encode", [parquet, lambda rows: text(rows=rows).encode()])
def test_a_folder_of_parts_behind_a_uri(tmp_path, prepared, encode):
    (tmp_path / "part-0").write_bytes(encode(ROWS[:4]))
    (tmp_path / "part-1").write_bytes(encode(ROWS[4:]))
    (tmp_path / "_SUCCESS").touch()
    assert read(prepared(tmp_path.as_uri())) == EXPECTED


@pytest.mark.parametrize(
    ("time", "setting", "choice"),
    [
        (lambda t: f"{t:%d/%m/%Y %H:%M}", "date_order", "day-first"),
        (lambda t: t.timestamp() / 86_400 + 25_569, "time_unit", "days"),
    ],
)
def test_ambiguous_times_need_a_setting(write, prepared, time, setting, choice):
    log = write(text(time=time, rows=ROWS[:4]))
    with pytest.raises(InputError, match=f"data.{setting}={choice}"):
        prepared(log)
    assert read(prepared(log, **{setting: choice})) == EXPECTED[:4]


def test_valid_utf8_is_never_taken_for_another_encoding(write, prepared):
    assert ("罢伎茬黎",) in prepared(write(text().replace("Zoë", "罢伎茬黎"))).events("user")


def test_json_on_one_long_line_is_not_cut_inside_a_character(write, prepared):
    for shift in range(2):
        rows = [dict(zip(HEADER, row, strict=True)) | {"note": "x" * shift + "é" * 200_000} for row in ROWS]
        assert read(prepared(write(json.dumps(rows, default=str, ensure_ascii=False)))) == EXPECTED


def test_bad_rows_are_counted_and_explained(write, prepared):
    last = text().splitlines()[-1]
    bad = [
        ",1,4,2024-01-01",
        "a,1,good,2024-01-01",
        "a,1,4,soon",
        "a,1,4,99999-01-01",
        "a,1,4,2024-01-01,x",
        "a,1",
    ]
    summary = prepared(write(text() + "\n".join([*bad, last, last.replace("4.5", "1")]))).summary
    assert summary.interactions == 11
    assert summary.problems == {"unusable_rows": 6, "duplicates": 1, "conflicting_rows": 1}
    notes = " ".join(summary.notes)
    assert "row 12 ('good')" in notes
    assert "row 13 ('soon')" in notes
    assert "row 17 (user Zoë, item 10)" in notes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("user,item\n", "no usable interactions"),
        ("user,item,time\na,b,soon\n", "no readable timestamp"),
        ("user,thing\na,b\n", "--columns item=NAME"),
        (b"PK\x03\x04", "workbook"),
        (parquet()[:-20], "cannot be read"),
        (gzip.compress(text().encode())[:-20], "cannot be read"),
        (JSON_LINES + "{broken\n", "cannot be read"),
        (bytes(range(256)), "log.csv"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_name_the_file(write, prepared, content, message):
    log = write(content)
    with pytest.raises(InputError, match=message) as error:
        prepared(log)
    assert log in str(error.value)


def test_the_fingerprint_follows_contents_and_settings(write):
    def of(log=FORMS["clean"], items="id\n1\n", **settings):
        return fingerprint(write(log), DataSettings(items=write(items), **settings))

    assert of() == of() == of(memory_gib=1)
    assert len({of(), of(log=text() + "a"), of(items="id\n2\n"), of(seed=1)}) == 4
    with pytest.raises(InputError, match=r"absent\.csv does not exist"):
        fingerprint(str(Path(write("")).with_name("absent.csv")), DataSettings())
