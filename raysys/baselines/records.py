"""What `raysys compare` keeps in a run: a folder for each finished trial."""

from collections.abc import Collection
from typing import Any, NamedTuple

from pydantic import BaseModel

from raysys.arrays import Array, map_arrays, save_arrays
from raysys.baselines.catalog import ENTRIES
from raysys.storage import Place

FOLDER = "compare"
_RECORD, _ARRAYS = "record.json", "arrays.safetensors"


class Record(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    name: str
    trial: int
    key: str
    """A digest of all that the result depends on."""
    stages: list[str]
    """The stages that it was made from. Once the run has others, it no longer counts."""
    validation: dict[str, float] = {}
    outcome: dict[str, Any] = {}
    figures: dict[str, float] = {}
    cost: float = 0
    """Of a thousand scores, in `unit`."""
    unit: str = ""


class Kept(NamedTuple):
    record: Record
    folder: Place

    def arrays(self) -> dict[str, Array]:
        """For a model, `logits` and the `rows` of the test split that they are for."""
        return map_arrays(self.folder.fetch() / _ARRAYS)


def keep(run: Place, record: Record, arrays: dict[str, Array]) -> None:
    with (run / FOLDER / f"{record.name}-{record.trial}").published() as draft:
        draft.mkdir()
        save_arrays(arrays, draft / _ARRAYS)
        (draft / _RECORD).write_text(record.model_dump_json(), "utf-8")


def kept_in(run: Place, stages: Collection[str]) -> list[Kept]:
    folders = (run / FOLDER / name for name in (run / FOLDER).entries() if not name.startswith("."))
    found = [Kept(Record.model_validate_json((f / _RECORD).read()), f) for f in folders if f.is_whole()]
    return [kept for kept in found if set(kept.record.stages) <= set(stages)]


def best_trials(found: list[Kept]) -> dict[str, Kept]:
    """Each model's trial with the lowest validation log loss, in the catalog's order."""
    names = [name for name in ENTRIES if any(kept.record.name == name for kept in found)]
    return {
        name: min((k for k in found if k.record.name == name), key=lambda k: k.record.validation["logloss"])
        for name in names
    }
