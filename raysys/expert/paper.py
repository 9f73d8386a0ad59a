"""The expert of the ELCoRec paper (equations 8 to 19), computed densely.

A subgraph has a user, K item nodes (the target first, then the recent items) and one feature node for each
item. Only the user has more than one neighbour in a relation, so the other three relations are linear maps.

Shapes: B samples, K item nodes, N distinct items, H heads, D the width of a node or of a head.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raysys.expert.base import Expert, Fields, Opinion, embedding, lookup
from raysys.expert.pooling import SLOPE, pool
from raysys.expert.settings import ExpertSettings
from raysys.features.store import Constants
from raysys.features.subgraphs import Subgraphs

HEADS = (8, 1)
RELATIONS = (
    ("user", "interacted", "item"),
    ("item", "clicked_by", "user"),
    ("item", "belongs_to", "feature"),
    ("feature", "has_instance", "item"),
)


class Nodes(NamedTuple):
    user_BD: Tensor
    items_BKD: Tensor
    features_ND: Tensor
    rows_BK: Tensor
    """Each item node's row of `features_ND`."""
    present_BK: Tensor


class GraphLayer(nn.Module):
    """Eq. 3 to 5 for each relation. A node sums its relations, then its heads are merged."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.send = nn.ModuleDict(
            {name: nn.Linear(width, heads * width, bias=False) for _, name, _ in RELATIONS}
        )
        self.merge = nn.ModuleDict(
            {kind: nn.Linear(heads * width, width) for kind in ("user", "item", "feature")}
        )
        self.attend_item_HD = nn.Parameter(torch.randn(heads, width) / math.sqrt(width))
        self.attend_user_HD = nn.Parameter(torch.randn(heads, width) / math.sqrt(width))

    def update(self, kind: str, messages: Tensor) -> Tensor:
        """Eq. 5 leaves the activation open. ReLU costs a fraction of ELU, and this is the widest tensor."""
        merged: Tensor = self.merge[kind](F.relu(messages, inplace=True))
        return merged

    def queries(self) -> tuple[Tensor, Tensor, Tensor]:
        """The projection of items for the user, and the attention vectors as they act on nodes before it."""
        send_HED = self.send.get_parameter("clicked_by.weight").unflatten(0, (self.heads, -1))
        item_HD, user_HD = (
            torch.einsum("he,hed->hd", vector, send_HED)
            for vector in (self.attend_item_HD, self.attend_user_HD)
        )
        return send_HED, item_HD, user_HD

    def user(self, user_BD: Tensor, items_BKD: Tensor, present_BK: Tensor) -> Tensor:
        """Items are averaged before they are projected, not after."""
        send_HED, item_HD, user_HD = self.queries()
        match_BHK = F.leaky_relu(
            item_HD.expand(len(user_BD), -1, -1) @ items_BKD.mT + (user_BD @ user_HD.T)[..., None], SLOPE
        )
        weight_BHK = match_BHK.masked_fill(~present_BK[:, None], -torch.inf).softmax(-1)
        return self.update("user", torch.einsum("bhd,hed->bhe", weight_BHK @ items_BKD, send_HED).flatten(1))

    def last_user(self, user_BD: Tensor, before: GraphLayer, nodes: Nodes) -> tuple[Tensor, Tensor]:
        """`user` and its attention in a layer of one head. Items are merged after they are averaged."""
        ((send_ED,), (item_D,), (user_D,)), merge = self.queries(), before.merge["item"]
        offset_B = user_BD @ user_D + merge.get_parameter("bias") @ item_D
        mean_BE, weight_BK = pool(
            before.send["has_instance"](nodes.features_ND),
            before.send["interacted"](nodes.user_BD),
            item_D @ merge.get_parameter("weight"),
            torch.where(nodes.present_BK, offset_B[:, None], -torch.inf),
            nodes.rows_BK,
        )
        return self.update("user", merge(mean_BE) @ send_ED.T), weight_BK

    def item(self, user_BD: Tensor, features_BD: Tensor) -> Tensor:
        return self.update("item", self.send["has_instance"](features_BD) + self.send["interacted"](user_BD))

    def features(self, item_BD: Tensor) -> Tensor:
        return self.update("feature", self.send["belongs_to"](item_BD))


class PaperExpert(Expert):
    def __init__(self, constants: Constants, settings: ExpertSettings) -> None:
        super().__init__()
        self.token_width = width = settings.width
        self.recent = constants.recent
        self.user_id = embedding(constants.user_ids, width)
        self.item_id = embedding(constants.item_ids, width)
        self.rating = embedding(len(constants.levels) + 1, width)
        self.user_fields = Fields(constants.users, width)
        self.context_fields = Fields(constants.context, width)
        self.item_fields = Fields(constants.items, width)
        self.user_input = nn.Linear(width + self.user_fields.width + self.context_fields.width, width)
        self.item_input = nn.Linear(3 * width, width)
        self.feature_input = nn.Linear(self.item_fields.width or 1, width)
        self.layers = nn.ModuleList(GraphLayer(width, heads) for heads in HEADS)

    def forward(self, graphs: Subgraphs) -> Opinion:
        user_BD, target_BD, weight_BK = self.propagate(self.nodes(graphs))
        attention_BS = F.pad(weight_BK[:, 1:], (0, graphs.present_BS.shape[1] - self.recent))
        return Opinion(F.cosine_similarity(user_BD, target_BD), target_BD, attention_BS)  # Eq. 18

    def nodes(self, graphs: Subgraphs) -> Nodes:
        recent = slice(self.recent)
        items_BK = torch.cat([graphs.target_B[:, None], graphs.neighbours_BS[:, recent]], 1)
        user = [
            lookup(self.user_id.weight, graphs.user_id_B),
            self.user_fields(graphs.user_tokens_BT),
            self.context_fields(graphs.context_BT),
        ]
        # Eq. 12, with each embedding table projected before its rows are looked up.
        id_DD, time_DD, rating_DD = self.item_input.weight.chunk(3, 1)
        ids_ND = lookup(self.item_id.weight, graphs.item_id_N) @ id_DD.T
        # The target has no rating, and a time gap of zero.
        ratings_BK = F.pad(graphs.level_BS[:, recent] + 1, (1, 0))
        times_BKD = time_encoding(F.pad(graphs.seconds_BS[:, recent], (1, 0)), self.token_width)
        items_BKD = F.linear(times_BKD, time_DD, self.item_input.bias) + lookup(ids_ND, items_BK)
        items_BKD += lookup(self.rating.weight @ rating_DD.T, ratings_BK)
        fields_NF = self.item_fields(graphs.item_tokens_NT)
        fields_NF = F.pad(fields_NF, (0, self.feature_input.in_features - fields_NF.shape[1]))
        return Nodes(
            self.user_input(torch.cat(user, -1)),  # Eq. 8
            items_BKD,
            self.feature_input(fields_NF),  # Eq. 13
            items_BK,
            F.pad(graphs.present_BS[:, recent], (1, 0), value=True),
        )

    def propagate(self, nodes: Nodes) -> tuple[Tensor, Tensor, Tensor]:
        """Two layers, computing only the nodes that the final user and target depend on."""
        first, second = (layer for layer in self.layers if isinstance(layer, GraphLayer))
        user_BD = first.user(nodes.user_BD, nodes.items_BKD, nodes.present_BK)
        target_BD = second.item(user_BD, first.features(nodes.items_BKD[:, 0]))
        user_BD, weight_BK = second.last_user(user_BD, first, nodes)
        return user_BD, target_BD, weight_BK


def time_encoding(seconds_BK: Tensor, width: int) -> Tensor:
    """Eq. 10 and 11. Whole turns are removed in float64: a gap of years has more digits than float32."""
    place_D = torch.arange(width, dtype=torch.float64, device=seconds_BK.device)
    turns_BKD = (seconds_BK[..., None] * (10_000 ** (-place_D / width) / math.tau)).frac_().float()
    return turns_BKD.add_((place_D % 2 / 4).float()).mul_(math.tau).sin_()
