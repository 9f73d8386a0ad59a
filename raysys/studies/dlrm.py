"""DLRM (Naumov et al., 2019), the model that an imputation study trains on the filled table.

Shapes: B rows, F numbers, T token slots, V vectors, D their width.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raysys.arrays import Array
from raysys.impute.grid import REACH, Grid
from raysys.training.loop import RowByRow, fit
from raysys.training.monitor import Monitor
from raysys.training.settings import LoopSettings
from raysys.training.team import Team

WIDTH, HIDDEN = 16, 64
SETTINGS = LoopSettings(
    epochs=40, batch_size=128, learning_rate=3e-3, weight_decay=0.1, average_epochs=1, patience=3
)


class Dlrm(nn.Module):
    """A hole is a value of its own: a flag beside a number, an embedding for anything else."""

    def __init__(self, train: Grid) -> None:
        super().__init__()
        fields = [place for place, field in enumerate(train.fields) if not field.empty]
        self.numeric = [place for place in fields if train.fields[place].numeric]
        self.coded = [place for place in fields if place not in self.numeric]
        inputs, vectors = 2 * len(self.numeric) + 1, 1 + len(self.coded)
        self.bottom = nn.Sequential(nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, WIDTH))
        self.tables = nn.ModuleList(
            nn.EmbeddingBag(train.fields[place].width + 1, WIDTH) for place in self.coded
        )
        for weight in self.tables.parameters():
            nn.init.normal_(weight, std=0.05)
        self.top = nn.Sequential(nn.Linear(WIDTH + vectors**2, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1))

    def forward(self, grid: Grid) -> Tensor:
        numbers = [np.ones(len(grid))]
        for place in self.numeric:
            numbers += [grid.cells[place].toarray()[:, 0].clip(-REACH, REACH), ~grid.filled[:, place]]
        vectors = [self.bottom(torch.tensor(np.stack(numbers, 1), dtype=torch.float32))]
        for place, table in zip(self.coded, self.tables, strict=True):
            cells, hole_B = grid.cells[place], torch.from_numpy(~grid.filled[:, place])
            known_BD = table(
                torch.from_numpy(cells.indices).long(), torch.from_numpy(cells.indptr[:-1]).long()
            )
            vectors.append(known_BD + hole_B[:, None] * table.get_parameter("weight")[-1])
        vectors_BVD = torch.stack(vectors, 1)
        pairs_BF = (vectors_BVD @ vectors_BVD.mT).triu(1).flatten(1)
        out_B1: Tensor = self.top(torch.cat([vectors[0], pairs_BF], 1))
        return out_B1[:, 0]


@dataclass
class _Task(RowByRow):
    model: Dlrm
    grid: Grid
    target: Array
    train: Array
    validation: Array
    binary: bool
    name: str = "study"

    def losses(self, units: Array) -> Iterator[Tensor]:
        yield self._loss(self.train[units])

    def validate(self, team: Team) -> dict[str, float]:
        return {"logloss": float(self._loss(self.validation)) / len(self.validation)}

    def _loss(self, rows: Array) -> Tensor:
        loss = F.binary_cross_entropy_with_logits if self.binary else F.mse_loss
        return loss(self.model(self.grid[rows]), torch.tensor(self.target[rows]).float(), reduction="sum")


def predict_test(grid: Grid, target: Array, parts: list[Array], seed: int, *, binary: bool) -> Array:
    """Logits, or values, for the last of the training, validation and test rows."""
    train, validation, test = parts
    centre, scale = (0.0, 1.0) if binary else (target[train].mean(), target[train].std() or 1.0)
    torch.manual_seed(seed)
    task = _Task(Dlrm(grid), grid, (target - centre) / scale, train, validation, binary)
    batch_size = min(SETTINGS.batch_size, max(8, len(train) // 20))
    fit(task, SETTINGS.model_copy(update={"batch_size": batch_size}), seed, Monitor())
    with torch.no_grad():
        return np.asarray(task.model(grid[test]).numpy() * scale + centre)
