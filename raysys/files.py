"""Files and folders that appear whole or not at all, and their digests."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from raysys.errors import InputError


def check_writable(path: Path) -> None:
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
