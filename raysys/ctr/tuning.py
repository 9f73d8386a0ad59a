"""Fine-tuning the language model: LoRA and the projection learn; the expert is consulted once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.special import expit
from torch import Tensor

from raysys.arrays import Array, run_starts
from raysys.ctr.injection import InjectedLlm, Reading, correction_weight
from raysys.ctr.prompt import Prompter
from raysys.ctr.settings import LlmSettings
from raysys.expert.base import Expert
from raysys.expert.model import Advice, consult
from raysys.features.samples import Samples, runs_of
from raysys.features.store import FeatureStore
from raysys.knowledge.pretrained import Pretrained
from raysys.llm.backbone import Backbone
from raysys.llm.mask_check import obeys_mask
from raysys.metrics.scores import measure_all
from raysys.training.team import Team


class Advised(NamedTuple):
    samples: Samples
    advice: Advice


@dataclass
class TuningTask:
    model: InjectedLlm
    prompter: Prompter
    settings: LlmSettings
    train: Advised
    validation: Advised
    name: str = "llm"
    tokens: int = 0

    @cached_property
    def _units(self) -> list[Array]:
        """Runs of one user's samples stay together where they share lines."""
        length = self.settings.run_length if self.prompter.masked else 1
        users = self.train.samples.user
        return np.split(np.arange(len(users)), run_starts(runs_of(users, length))[1:])

    @property
    def unit_sizes(self) -> Array:
        return np.array([len(unit) for unit in self._units])

    def losses(self, units: Array) -> Iterator[Tensor]:
        chosen = np.concatenate([self._units[unit] for unit in units])
        (samples, advice), model, prompter = self.train, self.model, self.prompter
        for places, pack in prompter.packs(samples[chosen]):
            rows, self.tokens = chosen[places], self.tokens + pack.ids_BT.size
            hidden_QD = model(pack, advice.token[rows])
            label_Q = torch.from_numpy(samples.label[rows]).to(hidden_QD)
            if self.settings.score == "answer":
                head = model.backbone.head
                words_QV = head(hidden_QD.to(head.weight.dtype)).float()
                word_Q = torch.where(label_Q > 0, prompter.yes, prompter.no)
                yield F.cross_entropy(words_QV, word_Q, reduction="sum")  # Eq. 20
            else:
                expert_Q = torch.from_numpy(advice.logit[rows]).to(hidden_QD)
                answer_Q, correction_Q = model.logits(hidden_QD, prompter)
                # The expert's probability teaches how to read the token with less noise than a label does.
                target_Q = label_Q.lerp(expert_Q.sigmoid(), self.settings.teacher)
                logits, targets = (
                    torch.cat([answer_Q, expert_Q + correction_Q]),
                    torch.cat([target_Q, label_Q]),
                )
                yield F.binary_cross_entropy_with_logits(logits, targets, reduction="sum") / 2

    def validate(self, team: Team) -> dict[str, float]:
        samples, advice = self.validation

        def read(rows: Array) -> Array:
            return np.stack(self.model.read(self.prompter, samples[rows], advice.token[rows]), 1)

        reading = Reading(*team.map_rows(read, len(samples)).T)
        if self.settings.score == "answer":
            return measure_all(samples.label, expit(reading.answer))
        weight = correction_weight(samples.label, advice.logit, reading.correction)
        return measure_all(samples.label, expit(reading.logit(advice.logit, weight))) | {
            "weight": weight,
            "answer_auc": measure_all(samples.label, expit(reading.answer))["auc"],
        }


def prepare_tuning(
    store: FeatureStore,
    expert: Expert,
    train: Samples,
    validation: Samples,
    source: Pretrained,
    settings: LlmSettings,
    seed: int,
) -> TuningTask:
    advised = [Advised(samples, consult(expert, store, samples)) for samples in (train, validation)]
    return tuning_task(store, advised[0], advised[1], source, settings, seed)


def tuning_task(
    store: FeatureStore,
    train: Advised,
    validation: Advised,
    source: Pretrained,
    settings: LlmSettings,
    seed: int,
) -> TuningTask:
    """The task's settings have the flat layout if the backbone cannot be trusted with a mask."""
    torch.manual_seed(seed)
    backbone = Backbone(source, settings, training=True, plain_lines=settings.plain_lines)
    model = InjectedLlm(backbone, train.advice.token.shape[1])
    if settings.layout == "masked" and not obeys_mask(model.backbone):
        settings = settings.model_copy(update={"layout": "flat"})
    if settings.plain_lines:
        backbone.start_cache(settings.cache_mib)
    model.adapt(train.advice.token)
    return TuningTask(model, model.prompter(store, settings), settings, train, validation)
