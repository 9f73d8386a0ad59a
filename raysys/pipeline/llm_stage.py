"""What each Ray Train worker does in the language model's stage."""

import json
from pathlib import Path

from raysys.ctr.folder import EXPERT, LLM, LlmCard
from raysys.data.schema import Split
from raysys.expert.model import load_expert
from raysys.knowledge.pretrained import Pretrained
from raysys.pipeline.holdout import Holdout
from raysys.pipeline.results import CARD, OUTCOME
from raysys.pipeline.sample_set import SampleSet
from raysys.pipeline.settings import Settings
from raysys.training.loop import fit
from raysys.training.monitor import Monitor
from raysys.training.team import Team


def fit_llm(
    samples: Path,
    expert: Path,
    backbone: Pretrained,
    settings: Settings,
    holdout: Holdout,
    out: Path,
    monitor: Monitor,
) -> None:
    from raysys.ctr.tuning import prepare_tuning  # The driver need not import Transformers.

    source, llm = SampleSet(samples), settings.llm
    count = min(llm.train_samples, holdout.samples or llm.train_samples)
    task = prepare_tuning(
        source.store,
        load_expert(expert / EXPERT, source.store.constants, settings.expert),
        source.take(source.draw(Split.TRAIN, count, llm.run_length, settings.seed)),
        source.take(
            source.draw(Split.VALIDATION, llm.validation_samples, llm.run_length, settings.data.seed)
        ),
        backbone,
        llm,
        settings.seed,
    )
    outcome = fit(task, llm, settings.seed, monitor)
    if (team := Team.current()).rank == 0:
        weight = outcome.curve[-1 - outcome.epochs_since_best].get("weight")
        task.model.save(out / LLM)
        (out / CARD).write_text(
            LlmCard(source=backbone, settings=task.settings, weight=weight).model_dump_json()
        )
        (out / OUTCOME).write_text(json.dumps(vars(outcome) | {"workers": team.size}))
