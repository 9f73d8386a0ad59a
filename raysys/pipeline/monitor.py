"""Progress and checkpoints of work that runs in the command's own process."""

from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from typing import Any

from raysys.pipeline.display import Display
from raysys.storage import Place
from raysys.training.monitor import CHECKPOINT, Monitor


@dataclass
class OwnMonitor(Monitor):
    display: Display
    checkpoints: Place | None = None

    def progress(
        self, title: str, done: int, total: int, note: str = "", figures: Mapping[str, float] | None = None
    ) -> None:
        self.display.progress(title, done, total, note, figures)

    def save(self, checkpoint: dict[str, Any]) -> None:
        import torch

        if self.checkpoints:
            # PyTorch's own writer hides the cause of a failure, such as a full disk.
            torch.save(checkpoint, content := BytesIO())
            (self.checkpoints / CHECKPOINT).write(content.getvalue())

    def restore(self) -> dict[str, Any] | None:
        import torch

        if not self.checkpoints or not (file := self.checkpoints / CHECKPOINT).exists():
            return None
        state: dict[str, Any] = torch.load(BytesIO(file.read()), "cpu", weights_only=True)
        return state
