"""The files behind a path or an object-store URI."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from hashlib import file_digest
from io import BufferedReader
from pathlib import Path, PurePosixPath

from pyarrow import fs

from raysys.errors import InputError
from raysys.storage import Place

TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".parquet", ".jsonl", ".ndjson", ".json", ".gz", ""}
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
GZIP_MAGIC = b"\x1f\x8b"
_SHEET = re.compile(
    rf"(?P<book>.+({'|'.join(map(re.escape, WORKBOOK_SUFFIXES))}))#(?P<sheet>[^/]+)", re.IGNORECASE
)


@dataclass(frozen=True)
class File:
    system: fs.FileSystem
    path: str
    shown: str
    """The file as the user would write it."""
    sheet: str | None = None

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @contextmanager
    def open(self) -> Iterator[BufferedReader]:
        """The file's bytes, unpacked if they are gzip."""
        try:
            with self.system.open_input_file(self.path) as head:
                packed = head.read(2) == GZIP_MAGIC
            stream = self.system.open_input_stream(self.path, compression="gzip" if packed else None)
            with BufferedReader(stream) as reader:
                yield reader
        except OSError as error:
            raise InputError(f"{self.shown} cannot be read: {error}. Check it, or copy it again.") from error

    def digest(self) -> str:
        with self.open() as reader:
            return file_digest(reader, "sha256").hexdigest() + (self.sheet or "")

    def on_disk(self, scratch: Path) -> Path:
        """The unpacked bytes as a local file, which is a copy only where it has to be."""
        target = unused_path(scratch)
        with self.open() as reader:
            if isinstance(self.system, fs.LocalFileSystem) and reader.raw.seekable():
                # DuckDB takes a path for a pattern, and guesses from its suffix and folders.
                target.symlink_to(self.path)
            else:
                with target.open("wb") as copy:
                    shutil.copyfileobj(reader, copy)
        return target


def unused_path(scratch: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=scratch)) / "table"


def locate(location: str) -> list[File]:
    """The file at a location, or the tables below a folder, in the order of their names."""
    if found := _SHEET.fullmatch(location):
        return [replace(file, sheet=found["sheet"]) for file in locate(found["book"])]
    place = Place.of(location)
    shown, system, path = str(place) if place.remote else location, place.system, place.path
    if not place.exists():
        raise InputError(f"{shown} does not exist. Check the path.")
    if place.is_file():
        return [File(system, path, shown)]
    names = sorted(map(PurePosixPath, place.entries(recursive=True)))
    files = [
        File(system, f"{path}/{name}", f"{shown.rstrip('/')}/{name}")
        for name in names
        # Spark and Hadoop leave _SUCCESS and .crc files among the parts, and Excel its lock files.
        if not any(part.startswith((".", "_", "~$")) for part in name.parts)
    ]
    if not files:
        raise InputError(f"The folder {shown} is empty. Name a file, or a folder that holds the data.")
    return files


def parts(location: str) -> list[File]:
    """The files that make up one table."""
    files = locate(location)
    tables = [
        file
        for file in files
        if PurePosixPath(file.name).suffix.lower() in {*TABLE_SUFFIXES, *WORKBOOK_SUFFIXES}
        and not file.name.upper().startswith(("README", "LICENSE"))
    ]
    return tables or files
