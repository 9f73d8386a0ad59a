"""The language model with the expert's token injected, and the score that comes of it.

Shapes: Q questions, E the expert's token width, D the model's.
"""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from scipy.special import log_expit
from torch import Tensor, nn

from raysys.arrays import Array
from raysys.ctr.prompt import Prompter
from raysys.ctr.settings import LlmSettings
from raysys.features.samples import Samples
from raysys.features.store import FeatureStore
from raysys.knowledge.pretrained import Pretrained
from raysys.llm.backbone import Backbone
from raysys.llm.pack import Pack
from raysys.training.weights import assign, snapshot, trainable

# The prior standard deviation of the correction's weight.
WEIGHT_PRIOR = 0.25


class Reading(NamedTuple):
    """What the language model makes of some samples, as logits."""

    answer: Array
    """Yes against No."""
    correction: Array

    def logit(self, expert: Array, weight: float | None) -> Array:
        """The final score. A model that has no weight gives its own answer."""
        return self.answer if weight is None else expert + weight * self.correction


class InjectedLlm(nn.Module):
    centre_E: Tensor
    scale_E: Tensor

    def __init__(self, backbone: Backbone, token_width: int) -> None:
        super().__init__()
        self.backbone = backbone
        with torch.no_grad():
            words_VD = backbone.embeddings(torch.arange(256, device=backbone.device)).float()
        self.word_size = words_VD.square().mean().sqrt().item()
        with backbone.device:
            self.projection = nn.Linear(token_width, words_VD.shape[1])
            self.correction = nn.Linear(backbone.head.in_features, 1, bias=False)
            self.register_buffer("centre_E", torch.zeros(token_width))
            self.register_buffer("scale_E", torch.ones(token_width))
        nn.init.zeros_(self.correction.weight)

    def adapt(self, tokens_QE: Array) -> None:
        """Scale the expert's tokens, so that the projected ones start out about as large as a word."""
        self.centre_E.copy_(torch.from_numpy(tokens_QE.mean(0)))
        self.scale_E.copy_(torch.from_numpy(tokens_QE.std(0).clip(0.05)))

    def forward(self, pack: Pack, tokens_QE: Array) -> Tensor:
        scaled_QE = (torch.from_numpy(tokens_QE).to(self.backbone.device) - self.centre_E) / self.scale_E
        hidden_QD: Tensor = self.backbone(pack, self.word_size * self.projection(scaled_QE))  # Eq. 15
        return hidden_QD.float()

    def logits(self, hidden_QD: Tensor, prompter: Prompter) -> tuple[Tensor, Tensor]:
        """The parts of a `Reading`. Only two rows of the output layer are needed."""
        head, words = self.backbone.head, [prompter.yes, prompter.no]
        bias = None if head.bias is None else head.bias[words].float()
        yes_Q, no_Q = F.linear(hidden_QD, head.weight[words].float(), bias).unbind(-1)
        # A model's hidden states have any size; at unit length, one learning rate suits them all.
        return yes_Q - no_Q, self.correction(F.normalize(hidden_QD))[:, 0]

    @torch.inference_mode()
    def read(self, prompter: Prompter, samples: Samples, tokens_QE: Array) -> Reading:
        out = np.zeros((2, len(samples)), np.float32)
        # Results are fetched at the end, so that a GPU works on one pack while the next is put together.
        read = [
            (rows, torch.stack(self.logits(self(pack, tokens_QE[rows]), prompter)))
            for rows, pack in prompter.packs(samples)
        ]
        for rows, logits_2Q in read:
            out[:, rows] = logits_2Q.cpu().numpy()
        return Reading(*out)

    def prompter(self, store: FeatureStore, settings: LlmSettings) -> Prompter:
        return Prompter(self.backbone.tokenizer, self.backbone.max_positions, store, settings)

    def save(self, path: Path) -> None:
        save_file(snapshot(self._learned()), path)

    def restore(self, path: Path) -> None:
        assign(self._learned(), load_file(path))

    @classmethod
    def load(cls, path: Path, source: Pretrained, settings: LlmSettings, token_width: int) -> Self:
        model = cls(Backbone(source, settings, training=False, plain_lines=settings.plain_lines), token_width)
        model.restore(path)
        model.backbone.freeze(settings.cache_mib)
        return model.eval()

    def _learned(self) -> dict[str, Tensor]:
        return trainable(self) | dict(self.named_buffers(recurse=False))


def correction_weight(labels: Array, expert: Array, correction: Array) -> float:
    """How much of the correction to apply, from 0 to 1, judged on validation rows.

    It is the most probable weight under a normal prior around 0: few rows or a weak gain give little weight.
    """
    weights = np.linspace(0, 1, 101)
    signs = 2.0 * labels - 1
    costs = [
        -log_expit(signs * (expert + weight * correction)).sum() + (weight / WEIGHT_PRIOR) ** 2 / 2
        for weight in weights
    ]
    return round(float(weights[np.argmin(costs)]), 2)
