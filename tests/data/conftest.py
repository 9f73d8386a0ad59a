import csv
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import pyarrow.parquet as pq
import pytest

from raysys.data.prepare import prepare
from raysys.data.schema import Summary
from raysys.data.settings import DataSettings


@dataclass
class Prepared:
    folder: Path
    summary: Summary

    def rows(self, name):
        return pq.read_table(self.folder / f"{name}.parquet").to_pylist()

    def events(self, *fields):
        """The chosen fields of each event, with the ids as the log wrote them."""
        ids = {role: [row["id"] for row in self.rows(f"{role}s")] for role in ["user", "item"]}
        rows = [row | {role: ids[role][row[role]] for role in ids} for row in self.rows("events")]
        return [tuple(row[field] for field in fields) for row in rows]


@pytest.fixture(scope="session")
def write(tmp_path_factory):
    """Save rows, text or bytes under a name in a new folder, and give the path."""
    root = tmp_path_factory.mktemp("inputs")

    def write(content, name="log.csv"):
        path = Path(mkdtemp(dir=root)) / name
        if isinstance(content, list):
            with path.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows(content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    root = tmp_path_factory.mktemp("prepared")

    def prepared(data, **settings):
        out = Path(mkdtemp(prefix="it's [out]", dir=root))
        return Prepared(out, prepare(str(data), DataSettings(**settings), out))

    return prepared


@pytest.fixture(scope="session")
def log(write):
    """A small rating log over the items 1 to 4."""
    rows = [[f"u{n % 3}", n % 4 + 1, n % 5 + 1, 1_700_000_000 + n] for n in range(12)]
    return write([["user", "item", "rating", "timestamp"], *rows])
