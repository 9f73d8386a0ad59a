"""What `raysys compare` keeps in a run: a folder for each finished trial."""

from collections.abc import Collection
from typing import Any, NamedTuple, Self

from pydantic import BaseModel

from raysys.arrays import Array, map_arrays, save_arrays
from raysys.baselines.catalog import ENTRIES
from raysys.storage import Place

FOLDER = "compare"
_TERMS, _RECORD, _ARRAYS = "terms.json", "record.json", "arrays.safetensors"


class Record(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    name: str
    trial: int
    budget: str
    """A digest of the settings that the result depends on."""
    source: str
    """The fingerprint of its pretrained model."""
    stages: list[str]
    """The stages that it was made from. Once the run has others, it no longer counts."""
    validation: dict[str, float] = {}
    outcome: dict[str, Any] = {}
    figures: dict[str, float] = {}
    cost: float = 0
    """Of a thousand scores, in `unit`."""
    unit: str = ""


class Terms(BaseModel, frozen=True):
    """Those of the last comparison. Trials under others are kept, and count again when those return."""

    settings: dict[str, Any] = {}
    """Where they differ from the run's."""
    budgets: dict[str, str] = {}

    @classmethod
    def of(cls, run: Place) -> Self:
        file = run / FOLDER / _TERMS
        return cls.model_validate_json(file.read()) if file.exists() else cls()

    def save(self, run: Place) -> None:
        (run / FOLDER / _TERMS).write(self.model_dump_json().encode())


class Kept(NamedTuple):
    record: Record
    folder: Place

    def arrays(self) -> dict[str, Array]:
        """For a model, `logits` and the `rows` of the test split that they are for."""
        return map_arrays(self.folder.fetch() / _ARRAYS)


def keep(run: Place, record: Record, arrays: dict[str, Array]) -> None:
    with (run / FOLDER / f"{record.name}-{record.trial}-{record.budget}").published() as draft:
        draft.mkdir()
        save_arrays(arrays, draft / _ARRAYS)
        (draft / _RECORD).write_text(record.model_dump_json(), "utf-8")


def kept_in(run: Place, stages: Collection[str]) -> list[Kept]:
    budgets = set(Terms.of(run).budgets.values())
    folders = (run / FOLDER / name for name in (run / FOLDER).entries() if name.rpartition("-")[2] in budgets)
    found = [
        Kept(Record.model_validate_json((f / _RECORD).read()), f)
        for f in folders
        if f.is_whole() and f.name[0] != "."
    ]
    return [kept for kept in found if set(kept.record.stages) <= set(stages)]


def best_trials(found: list[Kept]) -> dict[str, Kept]:
    """Each model's trial with the lowest validation log loss, in the catalog's order."""
    names = [name for name in ENTRIES if any(kept.record.name == name for kept in found)]
    return {
        name: min((k for k in found if k.record.name == name), key=lambda k: k.record.validation["logloss"])
        for name in names
    }
