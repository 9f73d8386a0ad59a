"""What each Ray Train worker does in the expert's stages."""

import json
import math
from functools import partial
from pathlib import Path

import numpy as np

from raysys.arrays import Array
from raysys.ctr.folder import EXPERT
from raysys.data.schema import Split
from raysys.expert.model import inherited_weights, loosened, save_expert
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
# A warm start takes one epoch, or on a small log as many as make up this many steps.
WARM_STEPS = 300


def expert_rows(
    source: SampleSet, settings: ExpertSettings, holdout: Holdout, *, refit: bool = False
) -> Array:
    offered = partial(source.rows, since=holdout.since) if refit else source.stored_rows
    rows = np.setdiff1d(offered(Split.TRAIN), source.draw(Split.TRAIN, *holdout), assume_unique=True)
    if settings.architecture == "extended":
        rows = np.r_[rows, offered(Split.HISTORY)]
    return np.sort(np.random.default_rng(holdout.seed).permutation(rows)[: settings.max_samples])


def fit_expert(
    samples: Place,
    settings: ExpertSettings,
    holdout: Holdout,
    start: Place | None,
    out: Path,
    monitor: Monitor,
) -> None:
    """With `start`, an earlier expert trains on. A refit has no validation, and starts at `holdout.since`."""
    source, seed, weights = SampleSet(samples), holdout.seed, None
    judged = source.stored_rows(Split.VALIDATION)
    rows = expert_rows(source, settings, holdout, refit=not len(judged))
    if start:
        weights = inherited_weights(
            start.fetch() / EXPERT, Roster.of(source.store).rows_in(read_roster(start))
        )
        settings = sized_for(settings, len(source.stored))
        if len(judged):
            epochs = min(settings.epochs, math.ceil(WARM_STEPS * settings.batch_size / len(rows)))
            weights, settings = loosened(weights), settings.model_copy(update={"epochs": epochs})
        else:
            rate = settings.learning_rate * settings.refit_rate
            judged, settings = (
                rows[:CHECKED],
                settings.model_copy(update={"epochs": 1, "learning_rate": rate}),
            )
    expert, outcome = train_expert(
        source.store, source.take(rows), source.take(judged), settings, seed, monitor, weights
    )
    if (team := Team.current()).rank == 0:
        save_expert(expert, out / EXPERT)
        (out / OUTCOME).write_text(json.dumps(vars(outcome) | {"workers": team.size}))
