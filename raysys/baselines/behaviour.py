"""The user-behaviour baselines. Each sums the history up in its own way, for one MLP over all the fields.

Shapes: B samples, L events of the history, D the width.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_rechub.models.ranking.dien import AUGRU
from torch_rechub.models.ranking.din import ActivationUnit

from raysys.baselines.network import DROPOUT, WIDTH, Inputs, Network, mlp, unnormalised
from raysys.expert.base import Opinion, embedding
from raysys.features.store import Constants


class Behaviour(Network):
    def __init__(self, constants: Constants) -> None:
        super().__init__(constants)
        self.deep = mlp(self.flat + 2 * WIDTH, activation="prelu")

    def interest(self, inputs: Inputs) -> Tensor:
        raise NotImplementedError

    def logit(self, inputs: Inputs) -> Tensor:
        interest_BD = self.interest(inputs)
        parts = [inputs.fields_BFD.flatten(1), interest_BD, interest_BD * inputs.target_BD]
        logit_B1: Tensor = self.deep(torch.cat(parts, 1))
        return logit_B1


class Gru4Rec(Behaviour):
    """Hidasi et al., 2016."""

    def __init__(self, constants: Constants) -> None:
        super().__init__(constants)
        self.gru = nn.GRU(WIDTH, WIDTH, batch_first=True)

    def interest(self, inputs: Inputs) -> Tensor:
        last_BD: Tensor = self.gru(inputs.history_BLD)[1][0]
        return last_BD


class Caser(Behaviour):
    """Tang and Wang, 2018: horizontal filters over a few events, and vertical ones over all."""

    HORIZONTAL, VERTICAL = 16, 4

    def __init__(self, constants: Constants) -> None:
        super().__init__(constants)
        heights = range(1, min(3, self.length) + 1)
        self.horizontal = nn.ModuleList(nn.Conv1d(WIDTH, self.HORIZONTAL, height) for height in heights)
        self.vertical = nn.Linear(self.length, self.VERTICAL)
        self.merge = nn.Linear(len(heights) * self.HORIZONTAL + self.VERTICAL * WIDTH, WIDTH)

    def interest(self, inputs: Inputs) -> Tensor:
        history_BDL = inputs.history_BLD.mT.contiguous()
        parts = [filters(history_BDL).max(-1).values.relu() for filters in self.horizontal]
        return F.relu(self.merge(torch.cat([*parts, self.vertical(history_BDL).flatten(1)], 1)))


class SasRec(Behaviour):
    """Kang and McAuley, 2018, with one block. Only its last position is read, so only that is computed."""

    def __init__(self, constants: Constants) -> None:
        super().__init__(constants)
        self.position = embedding(self.length, WIDTH)
        self.attention = nn.MultiheadAttention(WIDTH, 1, batch_first=True)
        self.before, self.after = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.feed = nn.Sequential(
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, WIDTH),
            nn.ReLU(),
            nn.Linear(WIDTH, WIDTH),
            nn.Dropout(DROPOUT),
        )

    def interest(self, inputs: Inputs) -> Tensor:
        events_BLD = inputs.history_BLD + self.position.weight
        normal_BLD, hidden_BL = self.before(events_BLD), F.pad(~inputs.present_BL[:, :-1], (0, 1))
        read_B1D, _ = self.attention(normal_BLD[:, -1:], normal_BLD, normal_BLD, hidden_BL)
        last_BD = events_BLD[:, -1] + read_B1D[:, 0]
        interest_BD: Tensor = self.after(last_BD + self.feed(last_BD))
        return interest_BD


class Din(Behaviour):
    """Zhou et al., 2018."""

    def __init__(self, constants: Constants) -> None:
        super().__init__(constants)
        self.unit = unnormalised(ActivationUnit(WIDTH, activation="prelu"))

    def interest(self, inputs: Inputs) -> Tensor:
        interest_BD: Tensor = self.unit(inputs.history_BLD, inputs.target_BD) / self.length**0.5
        return interest_BD


class Dien(Behaviour):
    """Zhou et al., 2019."""

    AUXILIARY = 0.1

    def __init__(self, constants: Constants) -> None:
        super().__init__(constants)
        self.extractor, self.evolver = nn.GRU(WIDTH, WIDTH, batch_first=True), AUGRU(WIDTH)
        self._auxiliary = torch.zeros(())

    def interest(self, inputs: Inputs) -> Tensor:
        history_BLD, present_BL = inputs.history_BLD, inputs.present_BL
        states_BLD = self.extractor(history_BLD)[0]
        if self.training:
            # Each state should tell the user's next event from that of another sample.
            own_BL, other_BL = (
                (states_BLD[:, :-1] * following[:, 1:]).sum(-1)
                for following in (history_BLD, history_BLD.roll(1, 0))
            )
            costs_BL = (F.softplus(-own_BL) + F.softplus(other_BL)) * present_BL[:, :-1]
            self._auxiliary = costs_BL.sum() / self.length
        visible_BL = F.pad(present_BL[:, :-1], (0, 1), value=True)
        interest_BD: Tensor = self.evolver(states_BLD, inputs.target_BD, visible_BL)[1]
        return interest_BD

    def loss(self, opinion: Opinion, label_B: Tensor, rating_B: Tensor) -> Tensor:
        return super().loss(opinion, label_B, rating_B) + self.AUXILIARY * self._auxiliary
