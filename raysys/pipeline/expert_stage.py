"""What each Ray Train worker does in the expert's stages."""

import json
from pathlib import Path

import numpy as np

from raysys.ctr.folder import EXPERT
from raysys.data.schema import Split
from raysys.expert.model import inherited_weights, save_expert
from raysys.expert.settings import ExpertSettings
from raysys.expert.training import sized_for, train_expert
from raysys.features.roster import Roster
from raysys.pipeline.earlier import read_roster
from raysys.pipeline.holdout import Holdout
from raysys.pipeline.results import OUTCOME
from raysys.pipeline.sample_set import SampleSet
from raysys.storage import Place
from raysys.training.monitor import Monitor
from raysys.training.team import Team

# After a refit nothing is left to validate on. These training samples only show that the weights are sound.
CHECKED = 1_000


def fit_expert(
    samples: Place,
    settings: ExpertSettings,
    holdout: Holdout,
    start: Place | None,
    out: Path,
    monitor: Monitor,
) -> None:
    """With `start`, an earlier expert learns the samples from `holdout.since` on."""
    source, seed, weights = SampleSet(samples), holdout.seed, None
    offered = source.rows if start else source.stored_rows
    rows = np.setdiff1d(offered(Split.TRAIN), source.draw(Split.TRAIN, *holdout), assume_unique=True)
    if settings.architecture == "extended":
        rows = np.r_[rows, offered(Split.HISTORY)]
    rows = np.random.default_rng(seed).permutation(rows)
    if start:
        weights = inherited_weights(
            start.fetch() / EXPERT, Roster.of(source.store).rows_in(read_roster(start))
        )
        new = source.queries["position"][rows] >= holdout.since
        settings = sized_for(settings, len(rows))
        # Samples that it has fitted would only overfit it, so they just fill up a first batch.
        rows = np.r_[rows[new], rows[~new]][: max(new.sum(), settings.batch_size)]
        settings = settings.model_copy(update={"learning_rate": settings.learning_rate * settings.warm_rate})
    rows = np.sort(rows[: settings.max_samples])
    judged = source.stored_rows(Split.VALIDATION)
    if not len(judged):
        judged, settings = rows[:CHECKED], settings.model_copy(update={"epochs": 1})
    expert, outcome = train_expert(
        source.store, source.take(rows), source.take(judged), settings, seed, monitor, weights
    )
    if (team := Team.current()).rank == 0:
        save_expert(expert, out / EXPERT)
        (out / OUTCOME).write_text(json.dumps(vars(outcome) | {"workers": team.size}))
