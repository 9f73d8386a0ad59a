"""Files and folders that appear whole or not at all, and their digests."""

import errno
import hashlib
import json
import os
import re
import secrets
import shutil
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import gettempdir

from raysys.errors import DiskFullError, InputError

_FULL = re.compile("No space left on device|Disk quota exceeded")


def check_writable(path: Path) -> None:
    if "runtime_resources/working_dir_files" in path.absolute().as_posix():
        raise InputError(
            f"{path.name} would be written into the job's working folder, which Ray deletes afterwards. "
            "Give an absolute path that all nodes share, or a URI such as s3://bucket/runs/shop."
        )
    existing = next(parent for parent in path.absolute().parents if parent.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"{path} cannot be written: {existing} is not a folder that you may write to.")


@contextmanager
def published(target: Path) -> Iterator[Path]:
    """Yield an unused path beside `target`. The file or folder made there replaces `target` on success."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".draft-{secrets.token_hex(4)}-{target.name}")
    try:
        yield draft
        move_over(draft, target)
    finally:
        remove(draft)


def move_over(source: Path, target: Path) -> None:
    """Rename `source` to `target`, which may exist."""
    old = target.with_name(f".old-{target.name}")
    if source.is_dir() and target.is_dir():
        # A rename cannot replace a folder that holds files.
        remove(old)
        target.rename(old)
    source.replace(target)
    remove(old)


def recover(folder: Path) -> None:
    """Tidy up after a writer that was killed. Only the holder of the folder's lock may call it."""
    for old in folder.glob(".old-*"):
        if not (target := old.with_name(old.name.removeprefix(".old-"))).exists():
            old.rename(target)
    for left in [path for kind in ("draft", "old", "seen") for path in folder.glob(f".{kind}-*")]:
        remove(left)


def is_disk_full(error: BaseException) -> bool:
    """Each library has an error of its own for it, and Ray wraps those, but all quote the system's words."""
    return bool(_FULL.search("".join(traceback.format_exception(error))))


@contextmanager
def full_disk_explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, DiskFullError) or not is_disk_full(error):
            raise
        raise DiskFullError(
            errno.ENOSPC,
            f"A disk is full: the output's, or that of {gettempdir()}, here or on a worker. Finished stages "
            "are unharmed. Free some space, and run the command again.",
        ) from error


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def files_in(folder: Path) -> dict[str, Path]:
    """The files below a folder, hidden ones aside, by their names relative to it."""
    found = {path.relative_to(folder): path for path in sorted(folder.rglob("*")) if path.is_file()}
    return {
        name.as_posix(): path
        for name, path in found.items()
        if not any(part.startswith(".") for part in name.parts)
    }


def content_digest(path: Path) -> str:
    """The SHA-256 of a file, or one digest of a folder's names and contents."""
    if path.is_dir():
        return digest({name: content_digest(file) for name, file in files_in(path).items()})
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*values: object) -> str:
    """A short, stable key for JSON-like values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]
