from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np
import pytest
import torch
from torch import nn

from raysys.errors import InputError
from raysys.training.loop import fit
from raysys.training.monitor import Monitor
from raysys.training.settings import LoopSettings
from raysys.training.weights import assign


@dataclass
class Line:
    """Fit y = 2x. `script` dictates the validation losses."""

    script: list
    scale: float = 1.0
    name: str = "expert"
    tokens: int = 0
    seen: list = field(default_factory=list)

    def __post_init__(self):
        torch.manual_seed(0)
        self.model = nn.Sequential(nn.Dropout(0.2), nn.Linear(1, 1))
        self.unit_sizes = np.ones(40, int)

    def losses(self, units):
        x = torch.tensor(units / 40, dtype=torch.float32)[:, None]
        yield self.scale * (self.model(x) - 2 * x).square().sum()

    def validate(self, team):
        self.seen.append(self.weight)
        return {"logloss": self.script.pop(0) if self.script else abs(self.weight - 2), "auc": 0.5}

    @property
    def weight(self):
        return self.model[1].weight.item()


def test_training_stops_early_and_keeps_the_best_epoch():
    task = Line([0.9, 0.5, 0.6, 0.7, 0.1])
    outcome = fit(task, LoopSettings(epochs=9, batch_size=8, patience=2), 0, Monitor())
    assert (outcome.steps, outcome.samples, len(outcome.curve)) == (20, 160, 4)
    assert task.weight == task.seen[1] != task.seen[3]


def test_a_time_budget_ends_training():
    outcome = fit(Line([]), LoopSettings(epochs=9, batch_size=8, minutes=1e-9), 0, Monitor())
    assert (outcome.steps, len(outcome.curve)) == (1, 1)


def test_a_resumed_run_equals_an_undisturbed_one():
    class Keeper(Monitor):
        checkpoint_seconds = 0

        def __init__(self, start=None):
            self.start, self.saved = start, []

        def save(self, checkpoint):
            self.saved.append(deepcopy(checkpoint))

        def restore(self):
            return self.start

    settings = LoopSettings(epochs=3, batch_size=8, learning_rate=0.1, anneal=True, average_epochs=1)
    whole, keeper = Line([]), Keeper()
    curve = fit(whole, settings, 0, keeper).curve
    for step in (3, 5, 12):
        resumed, second = Line([]), Keeper(keeper.saved[step])
        assert fit(resumed, settings, 0, second).curve == curve
        assert resumed.weight == whole.weight
        assert len(second.saved) == 15 - step


@pytest.mark.parametrize("task", [Line([], scale=np.inf), Line([np.nan])])
def test_a_loss_that_is_not_finite_stops_the_run_with_its_cause(task):
    with pytest.raises(InputError, match=r"not finite.*expert\.learning_rate"):
        fit(task, LoopSettings(), 0, Monitor())


@pytest.mark.parametrize(
    "saved", [{}, {"b": torch.ones(2)}, {"a": torch.ones(1)}, {"a": torch.ones(2), "b": torch.ones(2)}]
)
def test_loading_is_strict(saved):
    with pytest.raises(InputError, match="do not fit"):
        assign({"a": torch.zeros(2)}, saved)
