"""The model folder: self-contained, movable, and checked against its manifest as it opens."""

from os import PathLike
from pathlib import Path
from typing import ClassVar

from pydantic import BaseModel

from raysys.ctr.settings import LlmSettings
from raysys.errors import InputError
from raysys.expert.settings import ExpertSettings
from raysys.knowledge.pretrained import Pretrained
from raysys.manifest import Sealed

MANIFEST = "model.json"
FEATURES = "features"
IMPUTERS = "imputers"
"""Where there is one, it holds an imputer named `item`, one named `user`, or both."""
EXPERT = "expert.safetensors"
LLM = "llm.safetensors"
PICKS = "picks.safetensors"
REDUCTION = "reduction.safetensors"
TEXTS = "texts.safetensors"
"""A digest of each item's text, by which a later run knows what it need not embed again."""
EVALUATED = "evaluated"
"""In a refitted model: the expert as it was evaluated, and its `ROSTER`."""
ROSTER = "roster.json"


class EncoderCard(BaseModel, frozen=True):
    source: Pretrained
    bits: int


class LlmCard(BaseModel, frozen=True):
    source: Pretrained
    settings: LlmSettings
    weight: float | None
    """The weight of the correction; None where the score is the model's own answer."""


class Manifest(Sealed, frozen=True):
    NOUN: ClassVar[str] = "model"

    format_version: int = 1
    expert: ExpertSettings
    encoder: EncoderCard | None
    llm: LlmCard | None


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
