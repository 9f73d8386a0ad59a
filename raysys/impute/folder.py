"""An imputer's folder: self-contained and movable, with nothing to unpickle."""

import json
from typing import ClassVar

from safetensors.numpy import load_file

from raysys.arrays import save_arrays
from raysys.errors import InputError
from raysys.impute.fields import Field
from raysys.impute.filler import Filler, LanguageCard, Plan
from raysys.impute.methods.state import State
from raysys.impute.settings import ImputeSettings
from raysys.manifest import Sealed
from raysys.storage import WHOLE, Location, Place

MANIFEST = "imputer.json"
ARRAYS = "arrays.safetensors"
TREES = "trees.json"


class Manifest(Sealed, frozen=True):
    NOUN: ClassVar[str] = "imputer"

    format_version: int = 1
    settings: ImputeSettings
    fields: list[Field]
    plans: dict[int, Plan]
    folds: dict[str, int]
    language: LanguageCard | None


def check_target(location: Location) -> Place:
    """Only an earlier imputer may be replaced, and only if nothing else was put in its folder."""
    folder, own = Place.of(location), {MANIFEST, ARRAYS, TREES, "backbone", WHOLE}
    folder.check_writable()
    names = {""} if folder.is_file() else set(folder.entries())
    if names and not (MANIFEST in names and names <= own):
        raise InputError(f"{folder} holds more than an imputer, so it was left alone. Choose another folder.")
    return folder


def save_filler(filler: Filler, location: Location) -> None:
    folder = check_target(location)
    parts = {
        f"{method}/{fold}/{name}": part
        for method, states in filler.states.items()
        for fold, state in enumerate(states)
        for name, part in state.items()
    }
    texts = {name: parts.pop(name) for name, part in list(parts.items()) if isinstance(part, str)}
    with folder.published() as draft:
        draft.mkdir()
        save_arrays(parts, draft / ARRAYS)
        (draft / TREES).write_text(json.dumps(texts), "utf-8")
        if card := filler.language:
            card = card.model_copy(update={"source": card.source.copied_into(draft, "backbone")})
        folds = {method: len(states) for method, states in filler.states.items()}
        Manifest(
            settings=filler.settings, fields=filler.fields, plans=filler.plans, folds=folds, language=card
        ).seal(draft)


def open_imputer(location: Location) -> Manifest:
    folder = Place.of(location)
    if not any((folder.current() / name).exists() for name in (MANIFEST, ARRAYS)):
        raise InputError(f"There is no imputer in {folder}. Give a folder that `raysys impute --save` wrote.")
    return Manifest.open(folder.fetch())


def load_filler(location: Location) -> Filler:
    manifest, folder = open_imputer(location), Place.of(location).fetch()
    states: dict[str, list[State]] = {method: [{} for _ in range(n)] for method, n in manifest.folds.items()}
    for key, part in (load_file(folder / ARRAYS) | json.loads((folder / TREES).read_bytes())).items():
        method, fold, name = key.split("/")
        states[method][int(fold)][name] = part
    if card := manifest.language:
        card = card.model_copy(update={"source": card.source.within(folder.resolve())})
    return Filler(manifest.settings, manifest.fields, manifest.plans, states, card)
