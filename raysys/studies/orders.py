"""A trial that is to be run, and what its result depends on."""

from typing import NamedTuple, Self

from raysys.baselines.catalog import ENTRIES
from raysys.baselines.records import Record
from raysys.files import digest
from raysys.knowledge.pretrained import Pretrained
from raysys.pipeline.settings import Settings
from raysys.storage import Place

# Raise it when a model changes. Its trials are then run again.
VERSION = 1
_RUN_ONLY = {"model", "revision", "train_samples", "validation_samples", "test_samples", "cascade", "minutes"}


class Order(NamedTuple):
    record: Record
    """Without its results."""
    run: Place
    samples: Place
    expert: Place
    settings: Settings
    pretrained: Pretrained | None

    @classmethod
    def of(
        cls,
        name: str,
        trial: int,
        run: Place,
        stages: dict[str, Place],
        settings: Settings,
        pretrained: Pretrained | None,
    ) -> Self:
        entry, budget = ENTRIES.get(name), settings.compare.model_dump()
        needs = ["samples"] + ["expert"] * (entry is None or entry.family == "variant")
        inputs: list[object] = [budget["minutes"], budget["epochs"], settings.expert.max_samples]
        if pretrained:
            inputs = [
                pretrained.fingerprint(),
                {key: budget[key] for key in budget if key.startswith("text_")},
            ]
            reads_llm = entry and entry.pretrained == "llm"
            inputs.append(
                settings.llm.model_dump(exclude=_RUN_ONLY) if reads_llm else settings.llm.run_length
            )
        record = Record(
            name=name,
            trial=trial,
            key=digest(VERSION, settings.seed, inputs),
            stages=[stages[kind].name for kind in needs],
        )
        return cls(record, run, stages["samples"], stages["expert"], settings, pretrained)

    @property
    def title(self) -> str:
        return self.record.name + (f", trial {self.record.trial + 1}" if self.record.trial else "")
