"""How work that takes a while talks to whatever runs it."""

from collections.abc import Mapping
from typing import Any

CHECKPOINT = "state.pt"


class Monitor:
    """Shows nothing and keeps no checkpoint. The pipeline's subclasses do both."""

    checkpoint_seconds = 60.0
    leads = True
    """Whether this is the first of the workers, which writes the results."""

    def progress(
        self, title: str, done: int, total: int, note: str = "", figures: Mapping[str, float] | None = None
    ) -> None:
        """`note` is for a person, and `figures` for a dashboard."""

    def save(self, checkpoint: dict[str, Any]) -> None:
        """Every worker calls this at the same step."""

    def restore(self) -> dict[str, Any] | None:
        return None
