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
_RUN_ONLY = {
    "revision",
    "train_samples",
    "validation_samples",
    "test_samples",
    "cascade",
    "minutes",
    "lora_tokens",
}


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
        entry = ENTRIES.get(name)
        needs = ["samples"] + ["expert"] * (entry is None or entry.family == "variant")
        record = Record(
            name=name,
            trial=trial,
            budget=budget_of(name, settings),
            source=pretrained.fingerprint() if pretrained else "",
            stages=[stages[kind].name for kind in needs],
        )
        return cls(record, run, stages["samples"], stages["expert"], settings, pretrained)

    @property
    def title(self) -> str:
        return self.record.name + (f", trial {self.record.trial + 1}" if self.record.trial else "")


def budget_of(name: str, settings: Settings) -> str:
    kind, budget = name in ENTRIES and ENTRIES[name].pretrained, settings.compare.model_dump()
    inputs: list[object] = [budget["minutes"], budget["epochs"], settings.expert.max_samples]
    if kind:
        inputs = [settings.llm.run_length, [budget[key] for key in budget if key.startswith("text_")]]
        inputs.append(settings.llm.model_dump(exclude=_RUN_ONLY) if kind == "llm" else budget[kind])
    return digest(VERSION, name, settings.seed, inputs)
