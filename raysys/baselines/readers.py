"""The baselines that fine-tune a whole small language model on a sample's text: P5, PTab and CTR-BERT.

Shapes: B samples, T tokens, D the model's width.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.special import expit
from torch import Tensor, nn
from transformers import AutoModel, AutoModelForSeq2SeqLM

from raysys.arrays import Array
from raysys.baselines.network import mlp
from raysys.baselines.trial import Fitted, Trial
from raysys.baselines.wording import Wording
from raysys.features.samples import Samples
from raysys.metrics.scores import measure_all
from raysys.training.hardware import best_device
from raysys.training.loop import RowByRow, fit
from raysys.training.monitor import Monitor
from raysys.training.settings import LoopSettings
from raysys.training.team import Team

HISTORY = 10
MAX_TOKENS = 256
SCORING_BATCH = 16
SETTINGS = LoopSettings(batch_size=16, learning_rate=2e-4, weight_decay=0.01, anneal=True)
# A small log is read several times, until training has had this many samples.
LEAST_SAMPLES = 4_096


class Reader(nn.Module):
    kind: Any = AutoModel

    def __init__(self, trial: Trial) -> None:
        super().__init__()
        assert trial.pretrained
        torch.manual_seed(trial.seed)
        self.device, self.words = best_device(), Wording(trial.store)
        self.tokenizer = trial.pretrained.tokenizer()
        self.model = trial.pretrained.model(self.kind, self.device, torch.float32, 0)
        # A step of the whole vocabulary would cost a CPU as much as the batch does.
        self.model.get_input_embeddings().requires_grad_(False)
        self.width: int = self.model.config.hidden_size

    def loss(self, samples: Samples) -> Tensor:
        logit_B = self(samples)
        return F.binary_cross_entropy_with_logits(
            logit_B, torch.from_numpy(samples.label).to(logit_B), reduction="sum"
        )

    @torch.inference_mode()
    def logits(self, samples: Samples) -> Array:
        starts = range(0, len(samples), SCORING_BATCH)
        return np.concatenate([self(samples[at : at + SCORING_BATCH]).cpu().numpy() for at in starts])

    def encoded(self, texts: list[str]) -> dict[str, Tensor]:
        rows = self.tokenizer(texts, truncation=True, max_length=MAX_TOKENS, split_special_tokens=True)
        ids_BT = nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows["input_ids"]], True, -1)
        ids_BT = ids_BT.to(self.device)
        return {"input_ids": ids_BT.clamp(min=0), "attention_mask": (ids_BT >= 0).long()}

    def pooled(self, texts: list[str]) -> Tensor:
        """A sentence encoder's meaning is in the mean of its tokens, not in the first."""
        inputs = self.encoded(texts)
        mask_BT1 = inputs["attention_mask"][..., None]
        mean_BD: Tensor = (self.model(**inputs).last_hidden_state * mask_BT1).sum(1) / mask_BT1.sum(1)
        return mean_BD

    def person(self, samples: Samples, row: int) -> str:
        return f"{self.words.user(samples, row)} history: {self.words.history(samples, row, HISTORY)}"


class PTab(Reader):
    """Liu et al., 2022: the row as text, first under a masked-language loss and then under the label's."""

    MASKED, MASKING_PART = 0.15, 0.1

    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        self.output = nn.Linear(self.width, 1, device=self.device)
        self.masking = False

    def forward(self, samples: Samples) -> Tensor:
        logit_B: Tensor = self.output(self.pooled(self._rows(samples)))[:, 0]
        return logit_B

    def loss(self, samples: Samples) -> Tensor:
        if not self.masking:
            return super().loss(samples)
        inputs = self.encoded(self._rows(samples))
        ids_BT = inputs["input_ids"]
        hidden_BT = (torch.rand(ids_BT.shape, device=self.device) < self.MASKED) & (
            inputs["attention_mask"] > 0
        )
        inputs["input_ids"] = ids_BT.masked_fill(hidden_BT, self.tokenizer.mask_token_id or 0)
        words = self.model(**inputs).last_hidden_state[hidden_BT] @ self.model.get_input_embeddings().weight.T
        return F.cross_entropy(words, ids_BT[hidden_BT], reduction="sum") / (self.MASKED * ids_BT.shape[1])

    def _rows(self, samples: Samples) -> list[str]:
        return [f"item: {self.words.item(samples, n)} {self.person(samples, n)}" for n in range(len(samples))]


class CtrBert(Reader):
    """Muhamed et al., 2021: a tower for the user's text and one for the item's, fused late by an MLP."""

    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        self.fusion = mlp(3 * self.width).to(self.device)

    def forward(self, samples: Samples) -> Tensor:
        user_BD, item_BD = (
            self.pooled([text(samples, row) for row in range(len(samples))])
            for text in (self.person, self.words.item)
        )
        logit_B: Tensor = self.fusion(torch.cat([user_BD, item_BD, user_BD * item_BD], 1))[:, 0]
        return logit_B


class P5(Reader):
    """Geng et al., 2022: a prompt that names the user and the item, which T5 answers with yes or no."""

    kind = AutoModelForSeq2SeqLM

    def forward(self, samples: Samples) -> Tensor:
        prompts = [
            f"Will user_{user} like item_{item}, {self.words.item(samples, row)} {self.person(samples, row)}"
            for row, (user, item) in enumerate(zip(samples.user, samples.item, strict=True))
        ]
        start_B1 = torch.full((len(samples), 1), self.model.config.decoder_start_token_id, device=self.device)
        words_BV = self.model(**self.encoded(prompts), decoder_input_ids=start_B1, use_cache=False).logits[
            :, 0
        ]
        yes, no = (self.tokenizer(word, add_special_tokens=False)["input_ids"][-1] for word in ("yes", "no"))
        logit_B: Tensor = words_BV[:, yes] - words_BV[:, no]
        return logit_B


@dataclass
class ReadingTask(RowByRow):
    model: Reader
    train: Samples
    validation: Samples
    name: str = "baseline"

    def losses(self, units: Array) -> Iterator[Tensor]:
        yield self.model.loss(self.train[units])

    def validate(self, team: Team) -> dict[str, float]:
        return measure_all(self.validation.label, expit(self.model.logits(self.validation)))


def p5(trial: Trial) -> Fitted:
    return _fitted(P5(trial), trial)


def ctrbert(trial: Trial) -> Fitted:
    return _fitted(CtrBert(trial), trial)


def ptab(trial: Trial) -> Fitted:
    model = PTab(trial)
    model.masking = True
    first = _fitted(model, replace(trial, validation=trial.validation[:2]), PTab.MASKING_PART).outcome
    model.masking = False
    fitted = _fitted(model, trial, 1 - PTab.MASKING_PART)
    fitted.outcome.seconds += first.seconds
    return fitted


def _fitted(model: Reader, trial: Trial, part: float = 1) -> Fitted:
    rows = np.random.default_rng(trial.seed).permutation(trial.train)[: int(part * len(trial.train)) + 1]
    budget = {"minutes": part * trial.budget.text_minutes, "epochs": -(-LEAST_SAMPLES // len(trial.train))}
    task = ReadingTask(model, trial.samples(rows), trial.samples(trial.validation))
    outcome = fit(task, trial.varied(SETTINGS).model_copy(update=budget), trial.seed, Monitor())
    return Fitted(lambda rows: model.logits(trial.samples(rows)), outcome)
