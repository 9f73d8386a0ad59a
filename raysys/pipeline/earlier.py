"""The model that a run starts from (`--from`), and whether it fits the run's data and settings."""

import shutil
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np

from raysys.arrays import map_arrays, save_arrays
from raysys.ctr import folder as files
from raysys.ctr.folder import EncoderCard, Manifest, find_model
from raysys.data.schema import Schema
from raysys.errors import InputError
from raysys.features.roster import Roster
from raysys.features.store import FeatureStore
from raysys.knowledge.pretrained import Pretrained
from raysys.pipeline.settings import Settings
from raysys.storage import Place

KNOWN_TEXTS = "known.safetensors"
_ADAPTER = {"lora_rank", "lora_alpha", "lora_targets", "lora_tokens", "score", "layout"}


@dataclass(frozen=True)
class Earlier:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: str | PathLike[str]) -> Self:
        return cls(folder := find_model(path), Manifest.open(folder))

    def write(self, out: Path) -> None:
        """Gather what later stages take from it.

        A refitted model has trained on events that a longer log holds out, so it keeps its earlier expert.
        """
        store = FeatureStore.load(self.folder / files.FEATURES)
        if (self.folder / files.EVALUATED).is_dir():
            shutil.copytree(self.folder / files.EVALUATED, out, dirs_exist_ok=True)
        else:
            write_start(store, self.folder, out)
        for name in (files.LLM, files.REDUCTION):
            if (self.folder / name).exists():
                shutil.copyfile(self.folder / name, out / name)
        if (self.folder / files.TEXTS).exists():
            known = map_arrays(self.folder / files.TEXTS) | {"vectors": store.items.vectors[1:]}
            save_arrays(known, out / KNOWN_TEXTS)

    def pinned(self, settings: Settings) -> Settings:
        """The settings, with the revisions of the hub models that this one was made from."""
        for name, card in (("llm", self.manifest.llm), ("knowledge", self.manifest.encoder)):
            section = getattr(settings, name)
            if card and card.source.name == section.model and not section.revision:
                section = section.model_copy(update={"revision": card.source.revision})
                settings = settings.model_copy(update={name: section})
        return settings

    def check(self, roster: Roster, schema: Schema, settings: Settings, encoder: EncoderCard | None) -> None:
        """The expert's inputs must mean what they did."""
        constants, own = roster.constants, self.manifest.encoder
        was, features = constants.columns, settings.features
        facts = {
            "expert.architecture": (self.manifest.expert.architecture, settings.expert.architecture),
            "expert.width": (self.manifest.expert.width, settings.expert.width),
            "features.recent": (constants.recent, features.recent),
            "features.retrieved": (constants.retrieved, features.retrieved),
            "features.pooled": (constants.pooled, features.pooled),
            "features.liked": (constants.liked, features.liked if constants.liked else 0),
            "the feedback": (was.feedback, schema.feedback),
            "--positive-above": (was.positive_above, schema.positive_above),
            "having timestamps": (was.timed, schema.timed),
            "data.seed": (was.seed, schema.seed),
            **{
                f"the {role} features": tuple(
                    ", ".join(f"{c.name} ({c.kind})" for c in getattr(side, f"{role}_columns")) or "none"
                    for side in (was, schema)
                )
                for role in ("item", "user", "context")
            },
            "knowledge.model": (_named(own, self.folder), _named(encoder, Path())),
        }
        for name, (before, now) in facts.items():
            if before != now:
                raise InputError(
                    f"--from needs a model like this run's, but {name} was {before} there and is {now} here. "
                    "Give the same options and data.kinds, or train without --from."
                )

    def has_adapter(self, backbone: Pretrained, settings: Settings) -> bool:
        card = self.manifest.llm
        return bool(
            card
            and card.source.within(self.folder).fingerprint() == backbone.fingerprint()
            and card.settings.model_dump(include=_ADAPTER) == settings.llm.model_dump(include=_ADAPTER)
        )


def write_start(store: FeatureStore, expert: Path, out: Path) -> None:
    """Write what a later expert starts from. `expert` is the folder of this one's weights."""
    out.mkdir(exist_ok=True)
    shutil.copyfile(expert / files.EXPERT, out / files.EXPERT)
    (out / files.ROSTER).write_text(Roster.of(store).model_dump_json(), "utf-8")


def read_roster(start: Place) -> Roster:
    return Roster.model_validate_json((start / files.ROSTER).read())


def first_new(roster: Roster, store: FeatureStore) -> int:
    """The position in a store's log from which the earlier expert has not trained. Without times it is 0."""
    clock, end = store.clock, store.constants.train_end
    if not store.constants.columns.timed:
        return 0
    if (position := int(clock.horizon(np.array(roster.until)))) > end:
        until = np.datetime64(roster.until, "us").astype("M8[s]")
        raise InputError(
            f"The model of --from has trained on events up to {until}, some of which this log holds out, so "
            "its scores would look too good. Use a log that ends later, or train without --from."
        )
    return position


def _named(card: EncoderCard | None, folder: Path) -> str:
    return card.source.within(folder).fingerprint() if card else "unused"
