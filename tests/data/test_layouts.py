"""Published layouts, written here with invented rows."""

import hashlib
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pooch
import pytest

from raysys.data import datasets
from raysys.data.layouts import LAYOUTS, Archive
from raysys.errors import InputError


def ratings(separator):
    rows = [(1, n % 2 + 1, n % 5 + 1, 900_000_000 + n) for n in range(15)]
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


TITLE = '"Rêve" (Dream, A) (1987)'
MOVIELENS = {
    "MovieLens 100K": {
        "u.data": ratings("\t"),
        "u.item": f"1|{TITLE}|01-Jan-1987||url|0|0|0|0|1|1{'|0' * 13}\n2|Untitled||||1{'|0' * 18}\n",
        "u.user": "1|25|F|writer|01234\n",
    },
    "MovieLens 1M": {
        "ratings.dat": ratings("::"),
        "movies.dat": f"1::{TITLE}::Children's|Comedy\n2::Untitled::\n",
        "users.dat": "1::F::25::20::01234\n",
    },
    "MovieLens 25M or latest": {
        "ratings.csv": "userId,movieId,rating,timestamp\n" + ratings(","),
        "movies.csv": 'movieId,title,genres\n1,"""Rêve"" (Dream, A) (1987)",Children\'s|Comedy\n'
        "2,Untitled,(no genres listed)\n",
        "tags.csv": "userId,movieId,tag,timestamp\n",
    },
}


@pytest.mark.parametrize(
    ("layout", "user"),
    [
        ("MovieLens 100K", ["1", 25, "F", "writer", "01234"]),
        ("MovieLens 1M", ["1", "F", "25", "20", "01234"]),
        ("MovieLens 25M or latest", ["1"]),
    ],
)
def test_movielens(tmp_path, prepared, layout, user):
    for name, content in MOVIELENS[layout].items():
        (tmp_path / name).write_text(content, encoding="latin-1")
    result = prepared(tmp_path)
    assert (result.summary.layout, result.summary.problems) == (layout, {})
    assert result.summary.samples == {"train": 8, "validation": 1, "test": 1}
    assert result.summary.first == "1998-07-09T16:00:00+00:00"
    assert result.rows("items") == [
        {"id": "1", "title": TITLE, "column:year": 1987, "column:genres": ["Children's", "Comedy"]},
        {"id": "2", "title": "Untitled", "column:year": None, "column:genres": None},
    ]
    assert list(result.rows("users")[0].values()) == user


def test_book_crossing(tmp_path, prepared):
    rated = [(user, f"0{book}X", (user + book) % 11) for user in range(21) for book in range(6)]
    rated[-1] = (20, "lost", 5)
    files = {
        "BX-Book-Ratings.csv": ['"User-ID";"ISBN";"Book-Rating"']
        + [f'"{u}";"{b}";"{r}"' for u, b, r in rated],
        "BX-Books.csv": ['"ISBN";"Book-Title";"Book-Author";"Year-Of-Publication";"Publisher";"Image-URL-S"']
        + [f'"0{n}X";"A \\"Tale\\"; Retold";"Anon";"{n and 1990}";"Press";"url"' for n in range(6)],
        "BX-Users.csv": ['"User-ID";"Location";"Age"', '"0";"köln, \ngermany";NULL', '"1";"oslo";"30"'],
    }
    for name, lines in files.items():
        (tmp_path / name).write_text("\r\n".join(lines), encoding="latin-1")
    result = prepared(tmp_path)
    events = result.events("user", "split", "rating", "label")
    assert [split for _, split, _, _ in events] == [-1] * 105 + [0] * 16 + [1] * 2 + [2] * 2
    assert sorted(int(user) for user, *_ in events[105:]) == list(range(20))
    assert all(label == (rating >= 5) for _, _, rating, label in events)
    assert result.summary.problems == {"unknown_items": 1, "unknown_users": 19}
    assert list(result.rows("items")[0].values()) == ["00X", 'A "Tale"; Retold', "Anon", None, "Press"]
    assert list(result.rows("users")[0].values()) == ["0", ["köln", "germany"], None]


def test_the_demo(prepared):
    summary = prepared("demo").summary
    assert (summary.interactions, summary.users, summary.items) == (100_004, 671, 9066)
    assert summary.samples == {"train": 77_319, "validation": 9665, "test": 9665}
    assert [column.name for column in summary.columns.item_columns] == ["year", "genres"]


@pytest.fixture
def publisher(tmp_path):
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_dataset_is_downloaded_once_and_checked(tmp_path, publisher, prepared, monkeypatch):
    def offer(checksum):
        layout = replace(LAYOUTS[1], archives={"tiny": Archive(f"{publisher}/tiny.zip", f"md5:{checksum}")})
        monkeypatch.setattr(datasets, "LAYOUTS", [layout])

    archive, cache = tmp_path / "tiny.zip", tmp_path / "cache"
    with zipfile.ZipFile(archive, "w") as packed:
        for name, content in MOVIELENS["MovieLens 1M"].items():
            packed.writestr(f"tiny/{name}", content)
    monkeypatch.setattr(pooch, "os_cache", lambda _: cache)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    offer("0" * 32)
    with pytest.raises(InputError, match=r"tiny could not be downloaded.*does not match"):
        prepared("tiny")
    assert not list(cache.iterdir())

    offer(hashlib.md5(archive.read_bytes()).hexdigest())
    assert prepared("tiny").summary.interactions == 15
    archive.unlink()
    assert prepared("tiny").summary.interactions == 15
