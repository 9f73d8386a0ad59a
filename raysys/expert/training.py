"""Training an expert on samples."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from raysys.arrays import Array
from raysys.expert.base import Expert
from raysys.expert.model import build_expert, consult
from raysys.expert.settings import ExpertSettings
from raysys.features.samples import Samples
from raysys.features.store import FeatureStore
from raysys.features.subgraphs import subgraphs
from raysys.metrics.scores import measure_all
from raysys.training.hardware import best_device
from raysys.training.loop import Outcome, RowByRow, fit
from raysys.training.monitor import Monitor
from raysys.training.team import Team
from raysys.training.weights import assign

# A small log gets smaller batches, so that an epoch still has this many steps.
MIN_STEPS = 40
SCALING_SAMPLES = 20_000


@dataclass
class ExpertTask(RowByRow):
    model: Expert
    store: FeatureStore
    train: Samples
    validation: Samples
    name: str = "expert"

    def losses(self, units: Array) -> Iterator[Tensor]:
        samples, device = self.train[units], self.model.device
        opinion = self.model(subgraphs(self.store, samples).to(device))
        label_B, rating_B = torch.tensor(np.stack([samples.label, samples.rating]), device=device)
        yield self.model.loss(opinion, label_B, rating_B)

    def validate(self, team: Team) -> dict[str, float]:
        def score(rows: Array) -> Array:
            return consult(self.model, self.store, self.validation[rows]).logit

        return measure_all(self.validation.label, expit(team.map_rows(score, len(self.validation))))


def sized_for(settings: ExpertSettings, samples: int) -> ExpertSettings:
    return settings.model_copy(update={"batch_size": min(settings.batch_size, max(16, samples // MIN_STEPS))})


def train_expert(
    store: FeatureStore,
    train: Samples,
    validation: Samples,
    settings: ExpertSettings,
    seed: int,
    monitor: Monitor,
    inherited: dict[str, Tensor] | None = None,
) -> tuple[Expert, Outcome]:
    torch.manual_seed(seed)
    expert = build_expert(store.constants, settings)
    return expert, fit_on(expert, store, train, validation, settings, seed, monitor, inherited)


def fit_on(
    expert: Expert,
    store: FeatureStore,
    train: Samples,
    validation: Samples,
    settings: ExpertSettings,
    seed: int,
    monitor: Monitor,
    inherited: dict[str, Tensor] | None = None,
) -> Outcome:
    expert.adapt(subgraphs(store, train[:: -(-len(train) // SCALING_SAMPLES)]))
    if inherited:
        assign(expert.state_dict(), expert.state_dict() | inherited)
    # The DGL wheel that works with this Python has no GPU kernels.
    expert.to("cpu" if settings.engine == "dgl" else best_device())
    task = ExpertTask(expert, store, train, validation)
    return fit(task, settings if inherited else sized_for(settings, len(train)), seed, monitor)
