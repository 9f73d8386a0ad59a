"""The language model as an imputer. Only free text is generated, so no other fill can be invalid.

One hidden state scores all of a column's values. A value's vector starts as the mean output embedding of its
tokens, which keeps what the model already knows; a number is a distribution over bins.

Shapes: Q questions, V values or bins, D the model's width.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from raysys.arrays import Array
from raysys.impute.fields import Field
from raysys.impute.filler import LanguageCard
from raysys.impute.grid import Grid
from raysys.impute.methods.state import State
from raysys.impute.prompt import VALUE_TOKENS, Ask, RowPrompter, asks_of
from raysys.impute.settings import ImputeSettings
from raysys.llm.backbone import Backbone
from raysys.llm.pack import Pack
from raysys.training.weights import assign, trainable

BINS = 24
# Adam moves every weight at the same pace, and a head reads hundreds of them at once.
HEAD_PACE = 0.15
TRUST = 0.3
"""How much of the pretrained model's own preference counts at the start."""


class Head(nn.Module):
    words_VD: Tensor
    prior_V: Tensor
    points_V: Tensor
    centre_D: Tensor
    scale_D: Tensor

    def __init__(self, field: Field, backbone: Backbone, prompter: RowPrompter) -> None:
        super().__init__()
        self.field, table_VD = field, backbone.head.weight.detach()
        size, width = BINS if field.numeric else field.width, table_VD.shape[1]
        words = [table_VD[list(prompter.value(value))].float().mean(0) for value in field.values]
        words_VD = torch.stack(words) if words else torch.zeros(size, width)
        self.register_buffer("words_VD", words_VD - words_VD.mean(0), persistent=False)
        for name, length in {"prior_V": size, "points_V": size, "centre_D": width, "scale_D": width}.items():
            self.register_buffer(name, torch.ones(length))
        self.learned_VD = nn.Parameter(torch.zeros(size, width))
        self.trust = nn.Parameter(torch.zeros(1))

    def forward(self, hidden_QD: Tensor) -> Tensor:
        hidden_QD = hidden_QD - self.centre_D
        known_QV = (TRUST + 5 * self.trust) * hidden_QD @ self.words_VD.T
        return self.prior_V + known_QV + HEAD_PACE * (hidden_QD / self.scale_D) @ self.learned_VD.T

    def belief(self, logits_QV: Tensor) -> Tensor:
        chances_QV = logits_QV.sigmoid() if self.field.kind == "multi" else logits_QV.softmax(-1)
        return chances_QV @ self.points_V[:, None] if self.field.numeric else chances_QV


class RowModel(nn.Module):
    def __init__(
        self, backbone: Backbone, card: LanguageCard, fields: list[Field], settings: ImputeSettings
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.prompter = RowPrompter(
            backbone.tokenizer, card.context, masked=card.masked, budget=settings.pack_tokens
        )
        scored = [target for target in card.targets if fields[target].kind != "text"]
        self.heads = nn.ModuleDict({str(t): Head(fields[t], backbone, self.prompter) for t in scored})
        self.heads.to(backbone.device)
        # Each question opens with a learned vector of its column's own.
        word_D = backbone.embeddings.weight[self.prompter.tokens(" and")[-1]].detach().float()
        self.openings = nn.Parameter(word_D.repeat(len(fields), 1))

    def forward(self, asks: Sequence[Ask], pack: Pack) -> Tensor:
        hidden_QD: Tensor = self.backbone(pack, self.openings[[ask.field for ask in asks]])
        return hidden_QD.float()

    def head(self, field: int) -> Head:
        head = self.heads[str(field)]
        assert isinstance(head, Head)
        return head

    def words(self, hidden_QD: Tensor) -> Tensor:
        logits_QV: Tensor = self.backbone.head(hidden_QD.to(self.backbone.head.weight.dtype))
        return logits_QV.float()

    def read(self, grid: Grid, asks: Sequence[Ask]) -> Tensor:
        return torch.cat([self(some, pack) for some, pack in self.prompter.packs(grid, asks)])

    @torch.inference_mode()
    def believe(self, grid: Grid, target: int) -> Array:
        head = self.head(target)
        return head.belief(head(self.read(grid, asks_of(range(len(grid)), target)))).double().cpu().numpy()

    @torch.inference_mode()
    def write(self, grid: Grid, target: int) -> tuple[Array, Array]:
        """Greedy texts, and the chance that the model gives each."""
        tokens: list[list[int]] = [[] for _ in range(len(grid))]
        chances, open_rows = np.ones(len(grid)), list(range(len(grid)))
        tokenizer = self.backbone.tokenizer
        while open_rows:
            asks, open_rows = [Ask(row, target, tuple(tokens[row])) for row in open_rows], []
            for some, pack in self.prompter.packs(grid, asks):
                best = self.words(self(some, pack)).softmax(-1).max(-1)
                for ask, chance, token in zip(some, best.values.tolist(), best.indices.tolist(), strict=True):
                    chances[ask.row] *= chance
                    if token not in (self.prompter.stop, tokenizer.eos_token_id):
                        tokens[ask.row].append(token)
                        open_rows += [ask.row] * (len(tokens[ask.row]) < VALUE_TOKENS)
        texts = [" ".join(tokenizer.decode(row, skip_special_tokens=True).split()) for row in tokens]
        # A spreadsheet would run a cell that starts with one of these.
        usual = grid.fields[target].values[0]
        return np.array([text.lstrip("=+-@ ") or usual for text in texts], object), chances

    @classmethod
    def load(cls, card: LanguageCard, state: State, fields: list[Field], settings: ImputeSettings) -> Self:
        model = cls(Backbone(card.source, settings, training=False), card, fields, settings)
        assign(model.learned(), {name: torch.tensor(weight) for name, weight in state.items()})
        model.backbone.freeze(settings.cache_mib)
        return model.eval()

    def learned(self) -> dict[str, Tensor]:
        return trainable(self) | {f"heads.{name}": value for name, value in self.heads.state_dict().items()}
