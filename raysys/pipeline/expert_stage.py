"""What each Ray Train worker does in the expert stage."""

import json
from pathlib import Path

import numpy as np

from raysys.ctr.folder import EXPERT
from raysys.data.schema import Split
from raysys.expert.model import save_expert
from raysys.expert.settings import ExpertSettings
from raysys.expert.training import train_expert
from raysys.pipeline.holdout import Holdout
from raysys.pipeline.results import OUTCOME
from raysys.pipeline.sample_set import SampleSet
from raysys.training.monitor import Monitor
from raysys.training.team import Team

MAX_VALIDATION = 200_000


def fit_expert(
    samples: Path, settings: ExpertSettings, holdout: Holdout, out: Path, monitor: Monitor
) -> None:
    source, seed = SampleSet(samples), holdout.seed
    rows = np.setdiff1d(source.rows(Split.TRAIN), source.draw(Split.TRAIN, *holdout), assume_unique=True)
    if settings.architecture == "extended":
        rows = np.r_[rows, source.rows(Split.HISTORY)]
    rows = np.sort(np.random.default_rng(seed).permutation(rows)[: settings.max_samples])
    validation = source.take(source.draw(Split.VALIDATION, MAX_VALIDATION, 1, 0))
    expert, outcome = train_expert(source.store, source.take(rows), validation, settings, seed, monitor)
    if (team := Team.current()).rank == 0:
        save_expert(expert, out / EXPERT)
        (out / OUTCOME).write_text(json.dumps(vars(outcome) | {"workers": team.size}))
