"""The model folder: self-contained, movable, and checked against its manifest as it opens."""

import json
from os import PathLike
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from raysys.ctr.settings import LlmSettings
from raysys.errors import InputError
from raysys.expert.settings import ExpertSettings
from raysys.files import content_digest, digest, files_in
from raysys.knowledge.pretrained import Pretrained

FORMAT_VERSION = 1
MANIFEST = "model.json"
FEATURES = "features"
EXPERT = "expert.safetensors"
LLM = "llm.safetensors"
PICKS = "picks.safetensors"
REDUCTION = "reduction.safetensors"


class EncoderCard(BaseModel, frozen=True):
    source: Pretrained
    bits: int


class LlmCard(BaseModel, frozen=True):
    source: Pretrained
    settings: LlmSettings
    weight: float | None
    """The weight of the correction; None where the score is the model's own answer."""


class Manifest(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    version: str = ""
    """A digest of all the rest."""
    expert: ExpertSettings
    encoder: EncoderCard | None
    llm: LlmCard | None
    files: dict[str, str] = {}
    """The SHA-256 of each file."""

    def seal(self, folder: Path) -> None:
        """Write the manifest of a folder whose other files are complete."""
        files = {name: content_digest(path) for name, path in files_in(folder).items()}
        content = self.model_dump(mode="json") | {"files": files}
        content["version"] = _version(content)
        (folder / MANIFEST).write_text(json.dumps(content, indent=2), "utf-8")

    @classmethod
    def open(cls, folder: Path) -> Self:
        def damaged(cause: str) -> InputError:
            return InputError(f"The model in {folder} is damaged: {cause}. Copy it again, or train again.")

        try:
            content = json.loads((folder / MANIFEST).read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"The model in {folder} has format version {content['format_version']}, and this raysys "
                    f"reads up to {FORMAT_VERSION}. Upgrade raysys."
                )
            manifest = cls.model_validate(content)
        except FileNotFoundError:
            raise damaged(f"{MANIFEST} is missing") from None
        except json.JSONDecodeError, UnicodeDecodeError, ValidationError, KeyError, TypeError:
            raise damaged(f"{MANIFEST} is not a model's manifest") from None
        if manifest.version != _version(content):
            raise damaged(f"{MANIFEST} has changed since it was written")
        for name, expected in manifest.files.items():
            if not (folder / name).is_file():
                raise damaged(f"{name} is missing")
            if content_digest(folder / name) != expected:
                raise damaged(f"{name} has changed since it was written")
        return manifest


def find_model(path: str | PathLike[str]) -> Path:
    """The model folder, given itself or its run."""
    folder = Path(path).expanduser().resolve()
    if (folder / "model").is_dir():
        return folder / "model"
    if any((folder / name).exists() for name in (MANIFEST, EXPERT, FEATURES)):
        return folder
    raise InputError(
        f"There is no model in {path}. Give the folder of a finished `raysys train`, or its model/."
    )


def _version(content: dict[str, object]) -> str:
    return digest(content | {"version": ""})
