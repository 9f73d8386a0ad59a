"""The model folder: self-contained, movable, and checked against its manifest as it opens."""

from pathlib import Path
from typing import ClassVar

from pydantic import BaseModel, field_validator

from raysys.ctr.settings import LlmSettings
from raysys.errors import InputError
from raysys.expert.settings import ExpertSettings
from raysys.knowledge.pretrained import Pretrained
from raysys.manifest import Sealed
from raysys.storage import Location, Place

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

    @field_validator("settings", mode="before")
    @classmethod
    def _stored_without_a_scope(cls, settings: object) -> object:
        """Such an adapter was trained on every token, whatever the default is."""
        return {"lora_tokens": "all"} | settings if isinstance(settings, dict) else settings


class Manifest(Sealed, frozen=True):
    NOUN: ClassVar[str] = "model"

    format_version: int = 1
    expert: ExpertSettings
    encoder: EncoderCard | None
    llm: LlmCard | None


def locate_model(path: Location) -> Place:
    """The model folder, given itself or its run."""
    given = Place.of(path)
    for folder in (given / "model", given):
        if any((folder.current() / name).exists() for name in (MANIFEST, EXPERT, FEATURES)):
            return folder
    raise InputError(
        f"There is no model in {given}. Give the folder of a finished `raysys train`, or its model/."
    )


def find_model(path: Location) -> Path:
    """The same on this machine."""
    return locate_model(path).fetch()
