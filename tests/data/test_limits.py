"""Input past a limit is refused with its cause, under a cap on memory and time."""

import gzip
import resource
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from tests.command import raysys

MEMORY, SECONDS = 2 * 2**30, 30
HEADER = b"user,item,rating\n"


def long_line(path):
    with path.open("wb") as file:
        file.write(HEADER + "é".encode())
        file.truncate(3 * 2**30)


def many_columns(path):
    path.write_text("user,item" + ",c" * 200_000 + "\n1,2" + ",3" * 200_000)


def many_parquet_columns(path):
    pq.write_table(pa.table({f"c{n}": [1] for n in range(5_000)}), path)


def packed(path):
    path.write_bytes(gzip.compress(HEADER) + gzip.compress(b"1,2,3\n" * 2**22) * 1000)


def nested(path):
    path.write_text('{"user": 1, "item": ' + "[" * 200_000 + "]" * 200_000 + "}")


def far_cell(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "user")
        sheet.write("XFD1048576", "a stray cell")


def packed_workbook(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("xl/workbook.xml", "")
        archive.filelist[0].file_size = 3 * 2**30


def capped(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))

    errors = raysys(*arguments, status=2, preexec_fn=cap, timeout=SECONDS).stderr
    assert len(errors.splitlines()) == 1
    return errors


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (long_line, "a line of more than 2,000,000"),
        (many_columns, "the limit is 2,000"),
        (many_parquet_columns, "the limit is 2,000"),
        (packed, "more than 300 times its size"),
        (nested, "depth of 128"),
        (far_cell, "max 100000000"),
        (packed_workbook, "a workbook may 2,147,483,648"),
    ],
)
def test_a_table(tmp_path, make, cause):
    make(tmp_path / "log")
    assert cause in capped("inspect", tmp_path / "log")


@pytest.mark.parametrize(("make", "cause"), [(long_line, "1 MiB"), (None, "nested too deeply")])
def test_a_settings_file(tmp_path, make, cause):
    path = tmp_path / "settings.toml"
    make(path) if make else path.write_text("seed = " + "[" * 100_000)
    assert cause in capped("inspect", "log.csv", "--config", path)
