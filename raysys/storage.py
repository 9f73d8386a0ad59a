"""A place on a disk or in an object store.

Work is done on local files: `fetch` gives a folder to read, and `published` takes a finished file or folder.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Self
from urllib.parse import quote, unquote, urlsplit

import pyarrow as pa
from filelock import FileLock
from pyarrow import fs

from raysys import files
from raysys.errors import InputError, UnreachableError

type Location = str | os.PathLike[str]
type Listing = list[tuple[str, int, int]]
"""Each file's name, size and time."""

WHOLE = ".whole"
"""An object store cannot rename a folder, so this file is written last."""
KEPT_SECONDS = 3 * 86_400


class _ChangedError(Exception):
    """A folder was replaced while it was being copied."""


@dataclass(frozen=True)
class Place(os.PathLike[str]):
    """It is only a name, so each process reaches it with credentials of its own."""

    location: str

    @classmethod
    def of(cls, location: Location) -> Self:
        text = os.fspath(location)
        if "://" not in text:
            return cls(str(Path(text).expanduser().resolve()))
        if urlsplit(text).password:
            raise InputError(
                "A URI holds a password, which would end up in logs and in the run. Give credentials in the "
                "environment, as in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        place = cls(text)
        return cls(place.path) if isinstance(place.system, fs.LocalFileSystem) else place

    def __str__(self) -> str:
        return unquote(self.location.partition("?")[0]) if self.remote else self.location

    def __fspath__(self) -> str:
        return self.location

    def __truediv__(self, name: str) -> Place:
        if not self.remote:
            return Place(f"{self.location.rstrip('/')}/{name}")
        start, mark, options = self.location.partition("?")
        return Place(f"{start.rstrip('/')}/{quote(name)}{mark}{options}")

    @property
    def remote(self) -> bool:
        return "://" in self.location

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def parent(self) -> Place:
        if not self.remote:
            return Place(str(Path(self.location).parent))
        start, mark, options = self.location.partition("?")
        return Place(start.rstrip("/").rpartition("/")[0] + mark + options)

    @property
    def system(self) -> fs.FileSystem:
        return self._opened[0]

    @property
    def path(self) -> str:
        return self._opened[1]

    def is_within(self, other: Place) -> bool:
        return self.remote == other.remote and PurePosixPath(self.path).is_relative_to(other.path)

    def exists(self) -> bool:
        with self._explained():
            return bool(self.system.get_file_info(self.path).type != fs.FileType.NotFound)

    def is_file(self) -> bool:
        with self._explained():
            return bool(self.system.get_file_info(self.path).is_file)

    def is_whole(self) -> bool:
        """Whether a folder was published here."""
        return (self / WHOLE).exists() if self.remote else Path(self.location).is_dir()

    def check_writable(self) -> None:
        """An object store shows it only when it is written to."""
        if not self.remote:
            files.check_writable(Path(self.location))

    def entries(self, *, recursive: bool = False) -> dict[str, fs.FileInfo]:
        """What is below a folder, by relative name. With `recursive`, the files alone."""
        with self._explained():
            found = self.system.get_file_info(fs.FileSelector(self.path, True, recursive))
        return {
            info.path.removeprefix(self.path).lstrip("/"): info
            for info in sorted(found, key=lambda info: info.path)
            if info.is_file or not recursive
        }

    def read(self) -> bytes:
        with self._explained(), self.system.open_input_file(self.path) as file:
            return bytes(file.read())

    def write(self, content: bytes) -> None:
        with self.published() as draft:
            draft.write_bytes(content)

    def remove(self) -> None:
        if not self.remote:
            files.remove(Path(self.location))
            return
        with self._explained(), suppress(FileNotFoundError):  # A folder may vanish with its last file.
            kind = self.system.get_file_info(self.path).type
            if kind == fs.FileType.File:
                self.system.delete_file(self.path)
            elif kind == fs.FileType.Directory:
                (self / WHOLE).remove()
                self.system.delete_dir(self.path)

    def fetch(self, skip: str = "") -> Path:
        """The folder on this machine. A remote one is copied once, less the names that match `skip`."""
        if not self.remote:
            return Path(self.location)
        while True:
            source = self.current()
            with self._cached(wanted := source._visible(skip)) as copy:
                try:
                    if not copy.exists():
                        source._download(wanted, copy, skip)
                    return copy
                except _ChangedError:
                    continue

    def current(self) -> Place:
        """While a remote folder is being replaced, or if that was cut short, its spare is the whole one."""
        return self._spare if self.remote and not self.is_whole() and self._spare.is_whole() else self

    @contextmanager
    def published(self) -> Iterator[Path]:
        """Yield an unused local path. The file or folder made there replaces this one, whole, on success."""
        if not self.remote:
            with files.published(Path(self.location)) as draft:
                yield draft
            return
        with TemporaryDirectory(prefix="draft-", dir=_cache()) as scratch:
            yield (draft := Path(scratch, self.name))
            if draft.is_file():
                self._copy(Place(str(draft)), self)
                return
            for target in (self._spare, self) if self.is_whole() else (self,):
                target._send(draft)
                (target / WHOLE).write(b"")
            self._spare.remove()

    @contextmanager
    def published_together(self, prepare: Callable[[Path], object]) -> Iterator[Place]:
        """Publish a new folder that `prepare` starts. Other machines add files to the place it yields."""
        if self.remote:
            with TemporaryDirectory(prefix="draft-", dir=_cache()) as scratch:
                prepare(Path(scratch))
                self._send(Path(scratch))
            yield self
            (self / WHOLE).write(b"")
            return
        with self.published() as draft:
            draft.mkdir()
            prepare(draft)
            yield Place(str(draft))
            for left in draft.glob(".draft-*"):  # By a writer that was killed.
                files.remove(left)

    def _download(self, wanted: Listing, copy: Path, skip: str) -> None:
        with files.published(copy) as draft:
            draft.mkdir()
            try:
                for name, *_ in wanted:
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                    self._copy(self / name, Place(str(draft / name)))
            finally:
                if self._visible(skip) != wanted:
                    raise _ChangedError

    def _send(self, draft: Path) -> None:
        """Upload a folder, and keep it as this machine's copy."""
        self.remove()
        for path in sorted(filter(Path.is_file, draft.rglob("*"))):
            self._copy(Place(str(path)), self / path.relative_to(draft).as_posix())
        with self._cached(self._visible("")) as copy, files.published(copy) as links:
            shutil.copytree(draft, links, copy_function=os.link)

    @property
    def _spare(self) -> Place:
        return self.parent / f".next-{self.name}"

    @property
    def _opened(self) -> tuple[fs.FileSystem, str]:
        if not self.remote:
            return fs.LocalFileSystem(), self.location
        parts = urlsplit(self.location)
        with self._explained():
            system, root = _system(parts._replace(path="/").geturl())
        return system, f"{root.rstrip('/')}{unquote(parts.path)}".rstrip("/")

    def _visible(self, skip: str) -> Listing:
        found = self.entries(recursive=True).items()
        return [
            (n, info.size, info.mtime_ns) for n, info in found if "/." not in f"/{n}" and not fnmatch(n, skip)
        ]

    @contextmanager
    def _cached(self, listing: Listing) -> Iterator[Path]:
        """The locked place of the copy of these very files. Copies that nobody has asked for lately go."""
        (entry := _cache() / files.digest(self.location, listing)).mkdir(exist_ok=True)
        entry.touch()
        for other in _cache().iterdir():
            with suppress(FileNotFoundError):
                if other.stat().st_mtime < time.time() - KEPT_SECONDS:
                    shutil.rmtree(other, ignore_errors=True)
        with FileLock(entry / ".lock"):
            yield entry / self.name

    def _copy(self, source: Place, target: Place) -> None:
        with self._explained():
            fs.copy_files(source.path, target.path, source.system, target.system, chunk_size=2**23)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise UnreachableError(
                f"{self} cannot be reached: {error}. Check the path and your access."
            ) from error


@cache
def _system(root: str) -> tuple[fs.FileSystem, str]:
    """Opening a bucket may ask the network for its region, so it is done once."""
    opened: tuple[fs.FileSystem, str] = fs.FileSystem.from_uri(root)
    return opened


def _cache() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "raysys", "copies")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder
