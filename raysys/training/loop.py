"""The one training loop: AdamW, data parallelism, weight averaging, early stopping and checkpoints."""

import math
import time
from collections.abc import Iterator, Sequence, Sized
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from raysys.arrays import Array
from raysys.errors import InputError
from raysys.training.monitor import Monitor
from raysys.training.settings import LoopSettings
from raysys.training.team import Team
from raysys.training.weights import assign, snapshot, trainable

WARM_UP = 0.05


class Task(Protocol):
    """A model and its data. A unit is what a worker takes whole: a sample, or a pack of them."""

    @property
    def name(self) -> str:
        """The section of the settings that governs it."""

    @property
    def model(self) -> nn.Module: ...

    @property
    def unit_sizes(self) -> Array:
        """The number of samples in each unit."""

    @property
    def tokens(self) -> int:
        """How many tokens this worker's forward passes have taken so far."""

    def losses(self, units: Array) -> Iterator[Tensor]:
        """The summed loss of each forward pass that these units need."""

    def validate(self, team: Team) -> dict[str, float]:
        """Validation metrics, the same on every worker. The lowest `logloss` wins."""


class RowByRow:
    """The base of a task whose units are the rows of `train`."""

    train: Sized
    tokens = 0

    @property
    def unit_sizes(self) -> Array:
        return np.ones(len(self.train), np.int64)


@dataclass
class Outcome:
    """How far training got. `curve` has each epoch's training loss and validation metrics."""

    steps: int = 0
    samples: int = 0
    tokens: int = 0
    seconds: float = 0.0
    resumed: int = 0
    curve: list[dict[str, float]] = field(default_factory=list)

    @property
    def epochs_since_best(self) -> int:
        return len(self.curve) - 1 - int(np.argmin([point["logloss"] for point in self.curve]))


def fit(task: Task, settings: LoopSettings, seed: int, monitor: Monitor) -> Outcome:
    """Train `task.model`, and leave it in evaluation mode with its best weights."""
    return _Loop(task, settings, seed, monitor).run()


class _Loop:
    def __init__(self, task: Task, settings: LoopSettings, seed: int, monitor: Monitor) -> None:
        self.task, self.settings, self.seed, self.monitor = task, settings, seed, monitor
        self.team = Team.current()
        self.weights = trainable(task.model)
        self.parameters = list(self.weights.values())
        self.optimizer = torch.optim.AdamW(
            self.parameters, settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )
        self.average = self.weights
        if settings.average_epochs:
            self.average = {name: weight.detach().clone() for name, weight in self.weights.items()}
        self.best = snapshot(self.weights)
        self.sizes = task.unit_sizes
        self.epoch_steps = min(len(self.sizes), math.ceil(self.sizes.sum() / settings.batch_size))
        self.outcome = Outcome()
        self.epoch_losses: list[float] = []
        self.saved_at, self.clock = 0.0, time.perf_counter()
        if checkpoint := monitor.restore():
            self._restore(checkpoint)

    def run(self) -> Outcome:
        outcome = self.outcome
        while self._spent() < 1 and not (
            outcome.curve and outcome.epochs_since_best >= self.settings.patience
        ):
            self.task.model.train()
            for units in self._rest_of_epoch():
                if outcome.seconds - self.saved_at >= self.monitor.checkpoint_seconds:
                    self._save()
                self._step(units)
                self._show()
                if self._spent() >= 1:
                    break
            self._validate()
        assign(self.weights, self.best)
        return outcome

    def _spent(self) -> float:
        """The share of the budget, of steps or of time, that is used up."""
        by_time = self.outcome.seconds / 60 / (self.settings.minutes or math.inf)
        return max(by_time, self.outcome.steps / (self.epoch_steps * self.settings.epochs))

    def _rest_of_epoch(self) -> Sequence[Array]:
        epoch, step = divmod(self.outcome.steps, self.epoch_steps)
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.sizes))
        return np.array_split(order, self.epoch_steps)[step:]

    def _step(self, units: Array) -> None:
        settings, outcome, team = self.settings, self.outcome, self.team
        # Dropout is seeded by the step, so that a resumed run equals an undisturbed one.
        torch.manual_seed(np.random.SeedSequence([self.seed, outcome.steps, team.rank]).generate_state(1)[0])
        samples = int(self.sizes[units].sum())
        numbers, tokens = torch.zeros(3, device=self.parameters[0].device), self.task.tokens
        if len(mine := units[team.rank :: team.size]):
            for part in self.task.losses(mine):
                (part / samples).backward()
                numbers[0] += part.detach() / samples
        # Workers must agree on the time, since it decides when they save and stop.
        now = time.perf_counter()
        numbers[1], numbers[2], self.clock = now - self.clock, self.task.tokens - tokens, now
        loss, seconds, tokens = team.add_up(self.parameters, numbers).tolist()
        norm = nn.utils.clip_grad_norm_(self.parameters, 1.0, foreach=True)
        self._require_finite(loss + norm.item(), f"The loss or its gradient at step {outcome.steps + 1}")
        if settings.anneal:
            rising = (self._spent() + 1 / (self.epoch_steps * settings.epochs)) / WARM_UP
            rate = settings.learning_rate * min(rising, 1, (1 - self._spent()) / (1 - WARM_UP))
            self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()
        self.optimizer.zero_grad()
        outcome.steps += 1
        if settings.average_epochs:
            # The window grows with the steps taken, so that the random start is soon forgotten.
            window = min(settings.average_epochs * self.epoch_steps, outcome.steps / 4)
            for name, weight in self.weights.items():
                self.average[name].lerp_(weight.detach(), 1 / max(window, 1))
        outcome.seconds += seconds / team.size
        outcome.samples += samples
        outcome.tokens += round(tokens)
        self.epoch_losses.append(loss)

    def _validate(self) -> None:
        self.task.model.eval()
        current = snapshot(self.weights)
        assign(self.weights, self.average)
        with torch.no_grad():
            metrics = self.task.validate(self.team)
        self._require_finite(metrics["logloss"], "The validation loss")
        self.outcome.curve.append({"loss": float(np.mean(self.epoch_losses)), **metrics})
        self.epoch_losses = []
        if self.outcome.epochs_since_best == 0:
            self.best = snapshot(self.weights)
        assign(self.weights, current)

    def _require_finite(self, value: float, what: str) -> None:
        if not math.isfinite(value):
            raise InputError(
                f"{what} is not finite, so the {self.task.name} was not saved. Lower "
                f"{self.task.name}.learning_rate (now {self.settings.learning_rate:g}), or use more bits."
            )

    def _show(self) -> None:
        outcome = self.outcome
        figures = {"loss": float(np.mean(self.epoch_losses[-50:]))}
        note = f"loss {figures['loss']:.4f}"
        if outcome.tokens:
            figures["tokens_per_second"] = outcome.tokens / outcome.seconds
        if outcome.curve and "auc" in outcome.curve[-1]:
            figures["validation_auc"] = outcome.curve[-1]["auc"]
            note += f", validation AUC {figures['validation_auc']:.4f}"
        # Training ends here unless an epoch brings a new best.
        best = len(outcome.curve) - outcome.epochs_since_best if outcome.curve else 1
        total = int(self.sizes.sum()) * min(self.settings.epochs, best + self.settings.patience)
        if self.settings.minutes:
            total = min(total, round(outcome.samples * max(1, 60 * self.settings.minutes / outcome.seconds)))
        self.monitor.progress(f"{self.task.name}: training", outcome.samples, total, note, figures)

    def _save(self) -> None:
        self.saved_at = self.outcome.seconds
        self.monitor.save(
            {
                "weights": snapshot(self.weights),
                "average": snapshot(self.average),
                "best": self.best,
                "optimizer": self.optimizer.state_dict(),
                "outcome": vars(self.outcome),
                "epoch_losses": self.epoch_losses,
            }
        )

    def _restore(self, checkpoint: dict[str, Any]) -> None:
        assign(self.weights, checkpoint["weights"])
        assign(self.average, checkpoint["average"])
        self.best = checkpoint["best"]
        self.optimizer.load_state_dict(checkpoint["optimizer"])
        self.outcome = Outcome(**checkpoint["outcome"])
        self.epoch_losses = checkpoint["epoch_losses"]
        self.outcome.resumed += 1
        self.saved_at = self.outcome.seconds
