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
from raysys.training.monitor import Monitor
from raysys.training.team import Team

MAX_VALIDATION = 200_000
# After a refit nothing is left to validate on. These training samples only show that the weights are sound.
CHECKED = 1_000


def fit_expert(
    samples: Path, settings: ExpertSettings, holdout: Holdout, start: Path | None, out: Path, monitor: Monitor
) -> None:
    """With `start`, an earlier expert learns the samples from `holdout.since` on."""
    source, seed, weights = SampleSet(samples), holdout.seed, None
    rows = np.setdiff1d(source.rows(Split.TRAIN), source.draw(Split.TRAIN, *holdout), assume_unique=True)
    if settings.architecture == "extended":
        rows = np.r_[rows, source.rows(Split.HISTORY)]
    rows = np.random.default_rng(seed).permutation(rows)
    if start:
        weights = inherited_weights(start / EXPERT, Roster.of(source.store).rows_in(read_roster(start)))
        new = source.queries["position"][rows] >= holdout.since
        settings = sized_for(settings, len(rows))
        # Samples that it has fitted would only overfit it, so they just fill up a first batch.
        rows = np.r_[rows[new], rows[~new]][: max(new.sum(), settings.batch_size)]
        settings = settings.model_copy(update={"learning_rate": settings.learning_rate * settings.warm_rate})
    rows = np.sort(rows[: settings.max_samples])
    judged = source.draw(Split.VALIDATION, MAX_VALIDATION, 1, 0)
    if not len(judged):
        judged, settings = rows[:CHECKED], settings.model_copy(update={"epochs": 1})
    expert, outcome = train_expert(
        source.store, source.take(rows), source.take(judged), settings, seed, monitor, weights
    )
    if (team := Team.current()).rank == 0:
        save_expert(expert, out / EXPERT)
        (out / OUTCOME).write_text(json.dumps(vars(outcome) | {"workers": team.size}))
