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
from raysys.storage import Place
from raysys.training.loop import fit
from raysys.training.monitor import Monitor
from raysys.training.team import Team

# An earlier adapter only has to follow the expert, so it gets this part of the samples.
WARM_PART = 4


def fit_llm(
    samples: Place,
    expert: Place,
    backbone: Pretrained,
    settings: Settings,
    holdout: Holdout,
    adapter: Place | None,
    out: Path,
    monitor: Monitor,
) -> None:
    from raysys.ctr.tuning import prepare_tuning  # The driver need not import Transformers.

    source, llm = SampleSet(samples), settings.llm
    wanted = -(-llm.train_samples // WARM_PART) if adapter else llm.train_samples
    count = min(wanted, holdout.samples or wanted)
    since = holdout.since if holdout.samples and len(source.rows(Split.TRAIN, holdout.since)) else 0
    task = prepare_tuning(
        source.store,
        load_expert(expert.fetch() / EXPERT, source.store.constants, settings.expert),
        source.take(source.draw(Split.TRAIN, count, llm.run_length, settings.seed, since)),
        source.take(
            source.draw(Split.VALIDATION, llm.validation_samples, llm.run_length, settings.data.seed)
        ),
        backbone,
        llm,
        settings.seed,
    )
    if adapter:
        task.model.restore(adapter.fetch() / LLM)
    outcome = fit(task, llm, settings.seed, monitor)
    if (team := Team.current()).rank == 0:
        weight = outcome.curve[-1 - outcome.epochs_since_best].get("weight")
        task.model.save(out / LLM)
        (out / CARD).write_text(
            LlmCard(source=backbone, settings=task.settings, weight=weight).model_dump_json()
        )
        (out / OUTCOME).write_text(json.dumps(vars(outcome) | {"workers": team.size}))
