"""The feature-interaction baselines. As in the ELCoRec paper, the history is a mean, and one more field.

Shapes: B samples, F fields, D the width, C channels.
"""

import torch
from torch import Tensor, nn
from torch_rechub.basic import layers

from raysys.baselines.network import HIDDEN, WIDTH, Inputs, Network, mlp
from raysys.expert.base import Opinion, ReadsStatistics
from raysys.features.store import Constants
from raysys.features.subgraphs import Subgraphs

DEPTH = 2


def inner_products(fields_BFD: Tensor) -> Tensor:
    first, second = torch.triu_indices(fields_BFD.shape[1], fields_BFD.shape[1], 1, device=fields_BFD.device)
    return (fields_BFD @ fields_BFD.mT)[:, first, second]


class WideDeep(Network):
    """Cheng et al., 2016."""

    def __init__(self, constants: Constants) -> None:
        super().__init__(constants)
        self.wide, self.deep = layers.LR(self.flat), mlp(self.flat)

    def logit(self, inputs: Inputs) -> Tensor:
        flat = inputs.fields_BFD.flatten(1)
        logit_B1: Tensor = self.wide(flat) + self.deep(flat)
        return logit_B1


class DeepFm(WideDeep):
    """Guo et al., 2017."""

    def __init__(self, constants: Constants) -> None:
        super().__init__(constants)
        self.interactions = self.interacting()

    def interacting(self) -> nn.Module:
        layer: nn.Module = layers.FM()
        return layer

    def logit(self, inputs: Inputs) -> Tensor:
        logit_B1: Tensor = super().logit(inputs) + self.interactions(inputs.fields_BFD)
        return logit_B1


class XDeepFm(DeepFm):
    """Lian et al., 2018."""

    def interacting(self) -> nn.Module:
        layer: nn.Module = layers.CIN(self.fields, [16] * DEPTH)
        return layer


class Dcn(Network):
    """Wang et al., 2017."""

    cross_network = layers.CrossNetwork

    def __init__(self, constants: Constants, numbers: int = 0) -> None:
        super().__init__(constants)
        inputs = self.flat + numbers
        self.cross, self.deep = self.cross_network(inputs, DEPTH), mlp(inputs, output=False)
        self.output = layers.LR(inputs + HIDDEN[-1])

    def logit(self, inputs: Inputs) -> Tensor:
        return self.crossed(inputs.fields_BFD.flatten(1))

    def crossed(self, flat: Tensor) -> Tensor:
        logit_B1: Tensor = self.output(torch.cat([self.cross(flat), self.deep(flat)], 1))
        return logit_B1


class DcnV2(Dcn):
    """Wang et al., 2021: the parallel form, at full rank."""

    cross_network = layers.CrossNetV2


class DcnV2WithStatistics(DcnV2, ReadsStatistics):
    def __init__(self, constants: Constants) -> None:
        super().__init__(constants, constants.statistics)
        self.expect_statistics(constants.statistics)

    def forward(self, graphs: Subgraphs) -> Opinion:
        flat = torch.cat([self.inputs(graphs).fields_BFD.flatten(1), self.statistics(graphs) / 4], 1)
        return self.opinion(self.crossed(flat), graphs)


class AutoInt(Network):
    """Song et al., 2019."""

    def __init__(self, constants: Constants) -> None:
        super().__init__(constants)
        interacting = (layers.InteractingLayer(WIDTH, num_heads=2) for _ in range(DEPTH))
        self.stack = nn.Sequential(*interacting, nn.Flatten(), layers.LR(self.flat))

    def logit(self, inputs: Inputs) -> Tensor:
        logit_B1: Tensor = self.stack(inputs.fields_BFD)
        return logit_B1


class FiBiNet(Network):
    """Huang et al., 2019: the deep form, with one bilinear matrix for all fields."""

    def __init__(self, constants: Constants) -> None:
        super().__init__(constants)
        self.squeeze = layers.SENETLayer(self.fields)
        self.bilinear = nn.ModuleList(
            layers.BiLinearInteractionLayer(WIDTH, self.fields, "field_all") for _ in range(2)
        )
        self.linear, self.deep = layers.LR(self.flat), mlp(self.flat * (self.fields - 1))

    def logit(self, inputs: Inputs) -> Tensor:
        plain = inputs.fields_BFD
        pairs = [layer(side) for layer, side in zip(self.bilinear, (plain, self.squeeze(plain)), strict=True)]
        logit_B1: Tensor = self.linear(plain.flatten(1)) + self.deep(torch.cat(pairs, 1).flatten(1))
        return logit_B1


class Pnn(Network):
    """Qu et al., 2016: the form with inner products."""

    def __init__(self, constants: Constants, generated: int = 0) -> None:
        super().__init__(constants)
        fields = self.fields + generated
        self.deep = mlp(fields * WIDTH + fields * (fields - 1) // 2)

    def logit(self, inputs: Inputs) -> Tensor:
        fields_BFD = inputs.fields_BFD
        logit_B1: Tensor = self.deep(torch.cat([fields_BFD.flatten(1), inner_products(fields_BFD)], 1))
        return logit_B1


class Fgcnn(Pnn):
    """Liu et al., 2019: convolutions across the fields, pooled and recombined into new fields for a PNN."""

    CHANNELS, NEW_FIELDS = (1, 4, 6), 3

    def __init__(self, constants: Constants) -> None:
        super().__init__(constants, DEPTH * self.NEW_FIELDS)
        self.convolutions, self.recombinations = nn.ModuleList(), nn.ModuleList()
        for level in range(1, DEPTH + 1):
            before, after = self.CHANNELS[level - 1 : level + 1]
            convolution = nn.Conv2d(before, after, (3, 1), padding="same")
            self.convolutions.append(nn.Sequential(convolution, nn.MaxPool2d((2, 1)), nn.Tanh()))
            self.recombinations.append(
                nn.Linear(after * (self.fields >> level) * WIDTH, self.NEW_FIELDS * WIDTH)
            )

    def logit(self, inputs: Inputs) -> Tensor:
        maps_BCFD, fields = inputs.fields_BFD[:, None], [inputs.fields_BFD]
        for convolution, recombination in zip(self.convolutions, self.recombinations, strict=True):
            maps_BCFD = convolution(maps_BCFD)
            fields.append(recombination(maps_BCFD.flatten(1)).tanh().unflatten(1, (-1, WIDTH)))
        return super().logit(inputs._replace(fields_BFD=torch.cat(fields, 1)))


class FiGnn(Network):
    """Li et al., 2019: fields are the nodes of a complete graph, whose edges are weighed by attention."""

    def __init__(self, constants: Constants) -> None:
        super().__init__(constants)
        self.initial = layers.InteractingLayer(WIDTH, num_heads=2)
        self.edge = nn.Linear(WIDTH, 2, bias=False)
        self.send_FDD, self.receive_FDD = (
            nn.Parameter(torch.randn(self.fields, WIDTH, WIDTH) / WIDTH**0.5) for _ in range(2)
        )
        self.update, self.readout = nn.GRUCell(WIDTH, WIDTH), nn.Linear(WIDTH, 2)

    def logit(self, inputs: Inputs) -> Tensor:
        first_BFD = state_BFD = self.initial(inputs.fields_BFD)
        source_BF, target_BF = self.edge(first_BFD).unbind(-1)
        itself_FF = torch.eye(self.fields, dtype=torch.bool, device=first_BFD.device)
        match_BFF = nn.functional.leaky_relu(target_BF[:, :, None] + source_BF[:, None])
        weight_BFF = match_BFF.masked_fill(itself_FF, -torch.inf).softmax(-1)
        for _ in range(DEPTH):
            gathered_BFD = weight_BFF @ torch.einsum("bfd,fde->bfe", state_BFD, self.send_FDD)
            message_BFD = torch.einsum("bfd,fde->bfe", gathered_BFD, self.receive_FDD)
            updated = self.update(message_BFD.flatten(0, 1), state_BFD.flatten(0, 1))
            state_BFD = updated.view(first_BFD.shape) + first_BFD
        score_BF, gate_BF = self.readout(state_BFD).unbind(-1)
        logit_B1: Tensor = (score_BF * gate_BF.sigmoid()).sum(1, keepdim=True)
        return logit_B1
