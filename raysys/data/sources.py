"""The files behind a path or an object-store URI."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path, PurePosixPath

import pyarrow as pa
from pyarrow import fs

from raysys.data import limits
from raysys.errors import InputError
from raysys.storage import Place

TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".parquet", ".jsonl", ".ndjson", ".json", ".gz", ""}
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
GZIP_MAGIC = b"\x1f\x8b"
BLOCK_BYTES = 2**22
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

    def digest(self) -> str:
        found = sha256()
        for block in self._blocks():
            found.update(block)
        return found.hexdigest() + (self.sheet or "")

    def on_disk(self, scratch: Path) -> Path:
        """The unpacked bytes as a local file, which is a copy only where it has to be."""
        target = unused_path(scratch)
        if isinstance(self.system, fs.LocalFileSystem) and not self._packed():
            # DuckDB takes a path for a pattern, and guesses from its suffix and folders.
            target.symlink_to(self.path)
        else:
            with target.open("wb") as copy:
                copy.writelines(self._blocks())
        return target

    def _packed(self) -> bool:
        with self._opened() as file:
            return bool(file.read(2) == GZIP_MAGIC)

    def _blocks(self) -> Iterator[bytes]:
        """The file's bytes, unpacked if they are gzip."""
        with self._opened() as file:
            stream, size = pa.CompressedInputStream(file, "gzip") if self._packed() else file, 0
            while block := stream.read(BLOCK_BYTES):
                if (size := size + len(block)) > max(limits.PACKING * file.tell(), 64 * BLOCK_BYTES):
                    raise InputError(
                        f"{self.shown} unpacks to more than {limits.PACKING} times its size. Unpack it first."
                    )
                yield block

    @contextmanager
    def _opened(self) -> Iterator[pa.NativeFile]:
        try:
            with self.system.open_input_file(self.path) as file:
                yield file
        except OSError as error:
            raise InputError(f"{self.shown} cannot be read: {error}. Check it, or copy it again.") from error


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
