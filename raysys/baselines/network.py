"""What the classical networks share: their inputs and their training.

They are `Expert`s, so the expert's task and loop serve them. Their layers come from Torch-RecHub; its whole
models own their embeddings, which have no way to carry a history's ratings.

Shapes: B samples, F fields, L events of the history, D the width.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch_rechub.basic.layers import MLP

from raysys.baselines.trial import Fitted, Trial
from raysys.expert.base import Expert, Fields, Opinion, embedding, lookup
from raysys.expert.model import build_expert, consult
from raysys.expert.settings import ExpertSettings
from raysys.expert.training import fit_on
from raysys.features.store import Constants
from raysys.features.subgraphs import Subgraphs
from raysys.training.monitor import Monitor

WIDTH = 32
HIDDEN = [128, 64]
DROPOUT = 0.1
# Later samples are often of users and items that training has not seen, so the unknown rows must be trained.
FORGET_USER, FORGET_ITEM = 0.5, 0.05
SETTINGS = ExpertSettings(batch_size=1024, learning_rate=1e-2, weight_decay=0.2, patience=2)


class Inputs(NamedTuple):
    fields_BFD: Tensor
    """The target's id, the user's, the other fields, the history's mean item and its mean rating."""
    history_BLD: Tensor
    """Oldest first, and zero in the empty slots, which come before the others."""
    present_BL: Tensor

    @property
    def target_BD(self) -> Tensor:
        return self.fields_BFD[:, 0]


class Network(Expert):
    token_width = 0

    def __init__(self, constants: Constants) -> None:
        super().__init__()
        self.length = constants.recent
        self.item_id, self.user_id = (
            embedding(constants.item_ids, WIDTH),
            embedding(constants.user_ids, WIDTH),
        )
        vocabularies = (constants.items, constants.users, constants.context)
        self.tables = nn.ModuleList(Fields(vocabulary, WIDTH) for vocabulary in vocabularies)
        self.fields = 4 + sum(len(vocabulary.fields) for vocabulary in vocabularies)
        self.flat = self.fields * WIDTH
        # A rating scales its item, so that a sum can tell the liked from the disliked, and adds to it.
        self.rating = nn.Embedding(len(constants.levels), 2 * WIDTH)
        with torch.no_grad():
            levels_R1 = torch.from_numpy(constants.standardised(torch.tensor(constants.levels).numpy()))[
                :, None
            ]
            scale_RD, shift_RD = self.rating.weight.chunk(2, 1)
            scale_RD.copy_(torch.cat([levels_R1, levels_R1 * 0 + 1], 1).clamp(-2, 2).repeat(1, WIDTH // 2))
            shift_RD.mul_(0.05)

    def logit(self, inputs: Inputs) -> Tensor:
        """One column."""
        raise NotImplementedError

    def forward(self, graphs: Subgraphs) -> Opinion:
        return self.opinion(self.logit(self.inputs(graphs)), graphs)

    def opinion(self, logit_B1: Tensor, graphs: Subgraphs) -> Opinion:
        return Opinion(logit_B1[:, 0], logit_B1[:, :0], torch.zeros_like(graphs.level_BS))

    def inputs(self, graphs: Subgraphs) -> Inputs:
        items_ND = lookup(self.item_id.weight, self._forgetting(graphs.item_id_N, FORGET_ITEM))
        events_BL, levels_BL, present_BL = (
            column[:, : self.length].flip(1)
            for column in (graphs.neighbours_BS, graphs.level_BS, graphs.present_BS)
        )
        scale_BLD, shift_BLD = (lookup(half, levels_BL) for half in self.rating.weight.chunk(2, 1))
        history_BLD = torch.addcmul(shift_BLD, lookup(items_ND, events_BL), scale_BLD) * present_BL[..., None]
        share_B1L = (present_BL / present_BL.sum(1, keepdim=True).clamp(min=1))[:, None]
        tokens = (graphs.item_tokens_NT[graphs.target_B], graphs.user_tokens_BT, graphs.context_BT)
        fields = [
            lookup(items_ND, graphs.target_B),
            lookup(self.user_id.weight, self._forgetting(graphs.user_id_B, FORGET_USER)),
            *(table(some, FORGET_ITEM) for table, some in zip(self.tables, tokens, strict=True)),
            (share_B1L @ history_BLD)[:, 0],
            (share_B1L @ shift_BLD)[:, 0],
        ]
        return Inputs(torch.cat(fields, 1).unflatten(1, (-1, WIDTH)), history_BLD, present_BL)

    def _forgetting(self, ids: Tensor, share: float) -> Tensor:
        return ids * (torch.rand(len(ids), device=ids.device) >= share) if self.training else ids


def mlp(inputs: int, *, output: bool = True, activation: str = "relu") -> nn.Module:
    return unnormalised(MLP(inputs, output, HIDDEN, DROPOUT, activation))


def unnormalised(module: nn.Module) -> nn.Module:
    """Torch-RecHub puts a batch norm after each layer. Its statistics would not follow averaged weights."""
    for name, layer in list(module.named_modules()):
        if isinstance(layer, nn.BatchNorm1d):
            module.set_submodule(name, nn.Identity())
    return module


def fit_network(kind: type[Network], trial: Trial) -> Fitted:
    return trained(kind, trial)[1]


def trained(kind: type[Network], trial: Trial) -> tuple[Expert, Fitted]:
    trial, budget = trial.shaped(retrieved=0, liked=0, pooled=1), trial.budget
    torch.manual_seed(trial.seed)
    settings = trial.varied(SETTINGS).model_copy(update={"minutes": budget.minutes, "epochs": budget.epochs})
    return (network := kind(trial.store.constants)), _fitted(network, trial, settings)


def expert(trial: Trial) -> Fitted:
    """The run's own expert, trained anew under its own budget."""
    torch.manual_seed(trial.seed)
    return _fitted(build_expert(trial.store.constants, trial.expert_settings), trial, trial.expert_settings)


def _fitted(network: Expert, trial: Trial, settings: ExpertSettings) -> Fitted:
    train, validation = trial.samples(trial.train), trial.samples(trial.validation)
    outcome = fit_on(network, trial.store, train, validation, settings, trial.seed, Monitor())
    return Fitted(lambda rows: consult(network, trial.store, trial.samples(rows)).logit, outcome)
