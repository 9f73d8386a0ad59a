"""What the expert networks share."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raysys.features.subgraphs import Subgraphs
from raysys.features.vocabulary import Vocabulary

EMBEDDING_SCALE = 0.02


class Opinion(NamedTuple):
    logit_B: Tensor
    token_BD: Tensor
    """What the language model is handed."""
    attention_BS: Tensor
    """The weight of each neighbour slot, averaged over heads."""


class Expert(nn.Module):
    token_width: int

    def forward(self, graphs: Subgraphs) -> Opinion:
        raise NotImplementedError

    def loss(self, opinion: Opinion, label_B: Tensor, rating_B: Tensor) -> Tensor:
        """Summed over the batch (Eq. 19)."""
        return F.binary_cross_entropy_with_logits(opinion.logit_B, label_B, reduction="sum")

    def adapt(self, graphs: Subgraphs) -> None:
        """Fit the input scaling, if the network has any, to the training samples."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


class ReadsStatistics(Expert):
    centre_F: Tensor
    scale_F: Tensor
    range_2F: Tensor

    def expect_statistics(self, count: int) -> None:
        self.register_buffer("centre_F", torch.zeros(count))
        self.register_buffer("scale_F", torch.ones(count))
        self.register_buffer("range_2F", torch.zeros(2, count))

    def adapt(self, graphs: Subgraphs) -> None:
        statistics_BF = graphs.statistics_BF
        # Gaps and counts outgrow the training period, and a network extrapolates wildly.
        self.range_2F.copy_(torch.stack(statistics_BF.aminmax(dim=0)))
        self.centre_F.copy_(statistics_BF.mean(0))
        # A statistic that hardly varies in training must not dominate when it does later.
        self.scale_F.copy_(statistics_BF.std(0, correction=0).clamp(min=0.05))

    def statistics(self, graphs: Subgraphs) -> Tensor:
        return ((graphs.statistics_BF.clamp(*self.range_2F) - self.centre_F) / self.scale_F).clamp(-6, 6)


def embedding(rows: int, width: int) -> nn.Embedding:
    table = nn.Embedding(rows, width)
    nn.init.normal_(table.weight, std=EMBEDDING_SCALE)
    return table


def lookup(table_ND: Tensor, rows: Tensor) -> Tensor:
    """`table_ND[rows]`. Its gradient is summed in a fixed order, so that a seed repeats."""
    if table_ND.is_cuda:
        return F.embedding(rows, table_ND)
    # On a CPU this keeps the order too, and is faster.
    return table_ND.index_select(0, rows.flatten()).view(*rows.shape, table_ND.shape[1])


class Fields(nn.Module):
    """Each field's embedding, side by side. A field with several values takes their mean."""

    slots_FT: Tensor
    unknown_T: Tensor

    def __init__(self, vocabulary: Vocabulary, width: int) -> None:
        super().__init__()
        self.table = embedding(vocabulary.size, width)
        self.width = width * len(vocabulary.fields)
        slots_FT = torch.arange(len(vocabulary.fields))[:, None] == torch.tensor(vocabulary.field_of_slot)
        self.register_buffer("slots_FT", slots_FT.float(), persistent=False)
        self.register_buffer("unknown_T", torch.tensor(vocabulary.unknown), persistent=False)

    def forward(self, tokens_BT: Tensor, forget: float = 0.0) -> Tensor:
        """In training, a share `forget` of the rows become unknown, to teach what to do with new ones."""
        if self.training and forget:
            lost_B1 = torch.rand(len(tokens_BT), 1, device=tokens_BT.device) < forget
            tokens_BT = torch.where(lost_B1, self.unknown_T, tokens_BT)
        share_BFT = self.slots_FT * (tokens_BT > 0)[:, None]
        share_BFT = share_BFT / share_BFT.sum(-1, keepdim=True).clamp(min=1)
        return (share_BFT @ lookup(self.table.weight, tokens_BT)).flatten(1)
