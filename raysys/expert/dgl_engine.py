"""The paper's expert on DGL: a real heterograph, `HeteroGraphConv` over `GATConv`, and the dense weights."""

import os
import sysconfig
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from raysys.errors import InputError
from raysys.expert.base import lookup
from raysys.expert.paper import RELATIONS, GraphLayer, Nodes, PaperExpert
from raysys.expert.pooling import SLOPE
from raysys.expert.settings import ExpertSettings
from raysys.features.store import Constants


def require_dgl() -> None:
    if find_spec("dgl") is None:
        raise InputError(
            "expert.engine=dgl needs DGL, which has no build for this Python. Its older wheel works: "
            f"uv pip install --target {sysconfig.get_path('purelib')} --python-version 3.11 --no-deps "
            "dgl==1.1.3. Or set expert.engine=dense, which gives the same results."
        )


def _dgl() -> Any:
    require_dgl()
    os.environ.setdefault("DGLBACKEND", "pytorch")
    import dgl
    import dgl.nn

    return dgl


def heterograph(present_BK: Tensor) -> Any:
    """One graph of all the subgraphs. Item and feature nodes are the present slots, row by row."""
    user_N = present_BK.nonzero()[:, 0]
    item_N = torch.arange(len(user_N), device=user_N.device)
    ends = {"user": user_N, "item": item_N, "feature": item_N}
    return _dgl().heterograph({relation: (ends[relation[0]], ends[relation[2]]) for relation in RELATIONS})


class DglExpert(PaperExpert):
    """It saves the weights of `PaperExpert`, so a trained model needs no DGL. It reports no attention."""

    def __init__(self, constants: Constants, settings: ExpertSettings) -> None:
        super().__init__(constants, settings)
        # A plain list, since the layers above already own the parameters.
        self.convolutions = [
            (layer, _convolution(layer, settings.width))
            for layer in self.layers
            if isinstance(layer, GraphLayer)
        ]

    def graph(self, present_BK: Tensor) -> Any:
        return heterograph(present_BK)

    def propagate(self, nodes: Nodes) -> tuple[Tensor, Tensor, Tensor]:
        present_BK = nodes.present_BK
        graph = self.graph(present_BK)
        states = {
            "user": nodes.user_BD,
            "item": nodes.items_BKD[present_BK],
            "feature": lookup(nodes.features_ND, nodes.rows_BK[present_BK]),
        }
        for layer, convolution in self.convolutions:
            attention = convolution.mods["clicked_by"]
            attention.attn_l, attention.attn_r = layer.attend_item_HD[None], layer.attend_user_HD[None]
            messages = convolution(graph, states)
            states = {kind: layer.update(kind, message.flatten(1)) for kind, message in messages.items()}
        sizes_B = present_BK.sum(1)
        return states["user"], states["item"][sizes_B.cumsum(0) - sizes_B], torch.zeros(present_BK.shape)


def _convolution(layer: GraphLayer, width: int) -> Any:
    dgl = _dgl()
    relations = {}
    for _, name, _ in RELATIONS:
        relation = dgl.nn.GATConv(width, width, layer.heads, negative_slope=SLOPE, bias=False)
        relation.fc = layer.send[name]
        # Attention over one neighbour is 1 whatever these are. `propagate` sets those that matter.
        del relation.attn_l, relation.attn_r
        relation.attn_l = relation.attn_r = torch.zeros(1, layer.heads, width)
        relations[name] = relation
    return dgl.nn.HeteroGraphConv(relations, aggregate="sum")
