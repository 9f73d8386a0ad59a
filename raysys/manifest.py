"""The manifest of a self-contained folder, which is checked against it as it opens."""

import json
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ValidationError

from raysys.errors import InputError
from raysys.files import content_digest, digest, files_in


class Sealed(BaseModel, frozen=True):
    """A subclass's default `format_version` is the newest that it reads."""

    NOUN: ClassVar[str]
    """What the folder holds. The manifest's file is named after it."""

    format_version: int
    version: str = ""
    """A digest of all the rest."""
    files: dict[str, str] = {}
    """The SHA-256 of each file."""

    def seal(self, folder: Path) -> None:
        """Write the manifest of a folder whose other files are complete."""
        files = {name: content_digest(path) for name, path in files_in(folder).items()}
        content = self.model_dump(mode="json") | {"files": files}
        content["version"] = _version(content)
        (folder / f"{self.NOUN}.json").write_text(json.dumps(content, indent=2), "utf-8")

    @classmethod
    def open(cls, folder: Path) -> Self:
        def damaged(cause: str) -> InputError:
            return InputError(
                f"The {cls.NOUN} in {folder} is damaged: {cause}. Copy it again, or train again."
            )

        own, newest = f"{cls.NOUN}.json", cls.model_fields["format_version"].default
        try:
            content = json.loads((folder / own).read_bytes())
            if content["format_version"] > newest:
                raise InputError(
                    f"The {cls.NOUN} in {folder} has format version {content['format_version']}, and this "
                    f"raysys reads up to {newest}. Upgrade raysys."
                )
            manifest = cls.model_validate(content)
        except FileNotFoundError:
            raise damaged(f"{own} is missing") from None
        except json.JSONDecodeError, UnicodeDecodeError, ValidationError, KeyError, TypeError:
            raise damaged(f"{own} is not its manifest") from None
        if manifest.version != _version(content):
            raise damaged(f"{own} has changed since it was written")
        for name, expected in manifest.files.items():
            if not (folder / name).is_file():
                raise damaged(f"{name} is missing")
            if content_digest(folder / name) != expected:
                raise damaged(f"{name} has changed since it was written")
        return manifest


def _version(content: dict[str, object]) -> str:
    return digest(content | {"version": ""})
