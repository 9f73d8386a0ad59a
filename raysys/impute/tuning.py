"""Fine-tuning the imputer's language model on the observed cells of any row."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy.special import logit
from torch import Tensor

from raysys.arrays import Array
from raysys.impute.filler import LanguageCard
from raysys.impute.grid import Grid
from raysys.impute.language import BINS, RowModel
from raysys.impute.methods.state import State
from raysys.impute.prompt import Ask, asks_of
from raysys.impute.settings import ImputeSettings
from raysys.knowledge.pretrained import Pretrained
from raysys.llm.backbone import Backbone
from raysys.llm.mask_check import obeys_mask
from raysys.training.loop import RowByRow, fit
from raysys.training.monitor import Monitor
from raysys.training.team import Team
from raysys.training.weights import snapshot

MIN_STEPS = 60
CHECKED_ROWS = 48


@dataclass
class RowTask(RowByRow):
    model: RowModel
    targets: list[int]
    train: Grid
    held: Grid
    name: str = "impute"

    def losses(self, units: Array) -> Iterator[Tensor]:
        return self._losses(self.train[units])

    def validate(self, team: Team) -> dict[str, float]:
        return {"logloss": float(sum(self._losses(self.held))) / max(len(self.held), 1)}

    def _losses(self, grid: Grid) -> Iterator[Tensor]:
        model, asks = self.model, []
        for target in self.targets:
            if grid.fields[target].kind == "text":
                asks += [
                    Ask(row, target, model.prompter.value(grid.texts[row, target]))
                    for row in grid.observed(target).tolist()
                ]
            else:
                asks += asks_of(grid.known(target), target)
        for some, pack in model.prompter.packs(grid, sorted(asks)):
            self.tokens += pack.ids_BT.size
            # A text is answered at each of its tokens, and then ends.
            lengths = np.array([len(ask.start) + 1 for ask in some])
            places = [
                end - len(ask.start) + np.arange(len(ask.start) + 1)
                for ask, end in zip(some, pack.answers_Q, strict=True)
            ]
            hidden_QD = model(some, pack._replace(answers_Q=np.concatenate(places)))
            fields = np.repeat([ask.field for ask in some], lengths)
            yield sum(
                (
                    self._loss(grid, [ask for ask in some if ask.field == field], hidden_QD[fields == field])
                    for field in np.unique(fields)
                ),
                torch.zeros((), device=hidden_QD.device),
            )

    def _loss(self, grid: Grid, asks: list[Ask], hidden_QD: Tensor) -> Tensor:
        model, field = self.model, grid.fields[asks[0].field]
        if field.kind == "text":
            words_Q = torch.tensor([token for ask in asks for token in (*ask.start, model.prompter.stop)])
            return F.cross_entropy(model.words(hidden_QD), words_Q.to(hidden_QD.device)) * len(asks)
        head = model.head(asks[0].field)
        truth_QV = torch.from_numpy(grid.cells[asks[0].field][[ask.row for ask in asks]].toarray()).to(
            hidden_QD
        )
        if field.kind == "multi":
            return F.binary_cross_entropy_with_logits(head(hidden_QD), truth_QV, reduction="sum")
        truth_QV = _over_bins(truth_QV, head.points_V) if field.numeric else truth_QV
        return F.cross_entropy(head(hidden_QD), truth_QV, reduction="sum")


def tune(
    train: Grid,
    held: Grid,
    context: list[int],
    targets: list[int],
    settings: ImputeSettings,
    seed: int,
    monitor: Monitor,
) -> tuple[LanguageCard, State]:
    source = Pretrained.find(settings.model, settings.revision, "impute.model")
    torch.manual_seed(seed)
    backbone = Backbone(source, settings, training=True)
    card = LanguageCard(source=source, masked=obeys_mask(backbone), context=context, targets=targets)
    model = RowModel(backbone, card, train.fields, settings)
    for target in map(int, model.heads):
        _adapt(model, train, target)
    task = RowTask(model, targets, train, held[np.arange(min(len(held), CHECKED_ROWS))])
    batch_size = min(settings.batch_size, max(4, len(train) * settings.epochs // MIN_STEPS))
    fit(task, settings.model_copy(update={"batch_size": batch_size}), seed, monitor)
    return card, {name: weight.numpy() for name, weight in snapshot(model.learned()).items()}


@torch.no_grad()
def _adapt(model: RowModel, train: Grid, target: int) -> None:
    """Start a head from its column's prior, on centred hidden states of about unit size."""
    head, field, prior = model.head(target), train.fields[target], train.prior(target)
    hidden_QD = model.read(train, asks_of(range(min(len(train), CHECKED_ROWS)), target))
    spread_D = hidden_QD.std(0, correction=0)
    head.centre_D.copy_(hidden_QD.mean(0))
    head.scale_D.copy_(spread_D + 0.5 * hidden_QD.abs().median() + 1e-6)
    if field.numeric:
        numbers = np.r_[train.cells[target].data, prior]
        head.points_V.copy_(torch.from_numpy(np.quantile(numbers, (np.arange(BINS) + 0.5) / BINS)))
        prior = _over_bins(torch.from_numpy(numbers)[:, None], head.points_V.cpu()).mean(0).numpy() + 1e-6
    head.prior_V.copy_(torch.from_numpy(logit(prior) if field.kind == "multi" else np.log(prior)))


def _over_bins(numbers_Q1: Tensor, points_V: Tensor) -> Tensor:
    """A number counts for the bins near it too, which teaches their order."""
    return (-((numbers_Q1 - points_V) / 0.25).square() / 2).softmax(-1)
