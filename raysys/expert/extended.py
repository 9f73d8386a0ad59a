"""The default expert: the paper's graph with retrieved items, numbers on the edges and running statistics.

Shapes: B samples, S neighbour slots, N distinct items, H heads over all relations, D and E widths, F numbers.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raysys.expert.base import Fields, Opinion, ReadsStatistics, embedding, lookup
from raysys.expert.settings import ExpertSettings
from raysys.features.store import Constants
from raysys.features.subgraphs import EDGE_NUMBERS, Subgraphs

HEADS = 2
HIDDEN = 128
TOKEN = 64
FORGET_ID = 0.2
FORGET_FIELDS = 0.1
RATING_PER_LOGIT = 0.3


class ExtendedExpert(ReadsStatistics):
    edge_range_2F: Tensor
    reach_HS: Tensor

    def __init__(self, constants: Constants, settings: ExpertSettings) -> None:
        super().__init__()
        width = settings.width
        self.item_id = embedding(constants.item_ids, width)
        self.item_fields = Fields(constants.items, width // 2 or 1)
        self.user_fields = Fields(constants.users, width // 4 or 1)
        self.context_fields = Fields(constants.context, width // 4 or 1)
        self.item_content = nn.Linear(self.item_fields.width + constants.text_width, width)
        # With few inputs the default bias is large, and items that differ only by id would all look alike.
        nn.init.zeros_(self.item_content.bias)
        self.edge = nn.Linear(EDGE_NUMBERS + 1, width)
        self.edge_match = nn.Linear(width, width, bias=False)

        sizes = [size for size in (constants.recent, constants.retrieved, constants.liked) if size]
        relation_S = torch.repeat_interleave(torch.tensor(sizes))
        relation_H = torch.arange(len(sizes)).repeat_interleave(HEADS)
        self.register_buffer("reach_HS", relation_H[:, None] == relation_S, persistent=False)
        heads = len(relation_H)
        self.attend = nn.Linear(width, heads, bias=False)

        self.expect_statistics(constants.statistics)
        self.register_buffer("edge_range_2F", torch.zeros(2, EDGE_NUMBERS))
        inputs = constants.statistics + self.user_fields.width + self.context_fields.width
        self.head = nn.Sequential(
            nn.Linear(inputs + heads * (width + 1) + 2 * width, HIDDEN),
            nn.SiLU(),
            nn.Dropout(settings.dropout),
            nn.Linear(HIDDEN, TOKEN),
            nn.SiLU(),
        )
        self.output = nn.Linear(TOKEN, 1)
        self.shortcut = nn.Linear(constants.statistics, 1, bias=False)
        nn.init.zeros_(self.shortcut.weight)
        self.token_width = TOKEN + 1
        self.rating = nn.Linear(self.token_width, 1)
        self.rated = constants.columns.feedback == "ratings"

    def loss(self, opinion: Opinion, label_B: Tensor, rating_B: Tensor) -> Tensor:
        """A rating says more than its label, so the token learns to predict that too."""
        loss = super().loss(opinion, label_B, rating_B)
        if self.rated:
            predicted_B = self.rating(opinion.token_BD)[:, 0] + RATING_PER_LOGIT * opinion.logit_B
            loss = loss + F.mse_loss(predicted_B, rating_B, reduction="sum")
        return loss

    def adapt(self, graphs: Subgraphs) -> None:
        super().adapt(graphs)
        self.edge_range_2F.copy_(torch.stack(graphs.edges_BSF.flatten(0, 1).aminmax(dim=0)))

    def forward(self, graphs: Subgraphs) -> Opinion:
        items_ND = self._items(graphs)
        target_BD, others_BSD = lookup(items_ND, graphs.target_B), lookup(items_ND, graphs.neighbours_BS)
        match_BSD = others_BSD * target_BD[:, None]
        numbers_BSF = torch.cat(
            [graphs.edges_BSF.clamp(*self.edge_range_2F), match_BSD.sum(-1, keepdim=True)], -1
        )
        edges_BSD = torch.relu_(self.edge(numbers_BSF).add_(self.edge_match(match_BSD)))

        visible_BHS = self.reach_HS & graphs.present_BS[:, None]
        weight_BHS = self.attend(edges_BSD).mT.masked_fill(~visible_BHS, -1e4).softmax(-1) * visible_BHS
        surprise_B1S = graphs.edges_BSF[:, None, :, 0]
        # The target against the items that the user liked more or less than expected.
        taste_BD = target_BD * F.embedding_bag(
            graphs.past_BL, items_ND, per_sample_weights=graphs.surprise_BL, mode="sum"
        )

        statistics_BF = self.statistics(graphs)
        parts = [
            statistics_BF,
            self.user_fields(graphs.user_tokens_BT, FORGET_FIELDS),
            self.context_fields(graphs.context_BT, FORGET_FIELDS),
            (weight_BHS @ edges_BSD).flatten(1),
            (weight_BHS * surprise_B1S).sum(-1),
            target_BD,
            taste_BD,
        ]
        hidden_BE = self.head(torch.cat(parts, -1))
        logit_B = (self.output(hidden_BE) + self.shortcut(statistics_BF))[:, 0] + taste_BD.sum(-1)
        return Opinion(logit_B, torch.cat([hidden_BE, logit_B[:, None]], -1), weight_BHS.mean(1))

    def _items(self, graphs: Subgraphs) -> Tensor:
        ids_N = graphs.item_id_N
        if self.training:
            ids_N = ids_N * (torch.rand(len(ids_N), device=ids_N.device) >= FORGET_ID)
        content_NF = torch.cat(
            [self.item_fields(graphs.item_tokens_NT, FORGET_FIELDS), graphs.item_text_NF], -1
        )
        items_ND: Tensor = lookup(self.item_id.weight, ids_N) + self.item_content(content_NF)
        return items_ND
