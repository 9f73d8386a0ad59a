"""Building, saving, loading and consulting an expert."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from raysys.arrays import Array
from raysys.expert.base import Expert
from raysys.expert.dgl_engine import DglExpert
from raysys.expert.extended import ExtendedExpert
from raysys.expert.paper import PaperExpert
from raysys.expert.settings import ExpertSettings
from raysys.features.samples import Samples
from raysys.features.store import Constants, FeatureStore
from raysys.features.subgraphs import subgraphs
from raysys.training.hardware import best_device
from raysys.training.weights import assign, snapshot

BATCH = 1024
KEPT, KEPT_OF_IDS = 0.5, 0.3


class Advice(NamedTuple):
    """An `Opinion` on any number of samples, as arrays."""

    logit: Array
    token: Array
    attention: Array

    def take(self, rows: Array | slice) -> Advice:
        return Advice(*(column[rows] for column in self))


def build_expert(constants: Constants, settings: ExpertSettings) -> Expert:
    if settings.architecture == "extended":
        return ExtendedExpert(constants, settings)
    return (DglExpert if settings.engine == "dgl" else PaperExpert)(constants, settings)


def save_expert(expert: Expert, path: Path) -> None:
    save_file(snapshot(expert.state_dict()), path)


def load_expert(path: Path, constants: Constants, settings: ExpertSettings) -> Expert:
    expert = build_expert(constants, settings.model_copy(update={"engine": "dense"}))
    assign(expert.state_dict(), load_file(path))
    return expert.to(best_device()).eval()


def inherited_weights(path: Path, rows: dict[str, Array]) -> dict[str, torch.Tensor]:
    """A saved expert's weights, with these rows of each table. Input ranges are left to be fitted anew."""
    return {
        name: weight[rows[table]] if (table := name.removesuffix(".weight")) in rows else weight
        for name, weight in load_file(path).items()
        if not name.endswith("range_2F")
    }


def loosened(weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Shrunk weights. As they are, they would only overfit the samples they know."""
    kept = {name: KEPT_OF_IDS if name.endswith("_id.weight") else KEPT for name in weights}
    return {n: w * kept[n] if n.endswith((".weight", ".bias")) else w for n, w in weights.items()}


@torch.inference_mode()
def consult(expert: Expert, store: FeatureStore, samples: Samples) -> Advice:
    advice = Advice(
        np.empty(len(samples), np.float32),
        np.empty((len(samples), expert.token_width), np.float32),
        np.empty(samples.neighbours.shape, np.float32),
    )
    for start in range(0, len(samples), BATCH):
        rows = slice(start, start + BATCH)
        opinion = expert(subgraphs(store, samples[rows]).to(expert.device))
        for column, part in zip(advice, opinion, strict=True):
            column[rows] = part.cpu().numpy()
    return advice
