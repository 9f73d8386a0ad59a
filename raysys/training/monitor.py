"""How work that takes a while talks to whatever runs it."""

from collections.abc import Mapping
from typing import Any


class Monitor:
    """Shows nothing and keeps no checkpoint. The pipeline's subclass does both."""

    checkpoint_seconds = 60.0

    def progress(
        self, title: str, done: int, total: int, note: str = "", figures: Mapping[str, float] | None = None
    ) -> None:
        """`note` is for a person, and `figures` for a dashboard."""

    def save(self, checkpoint: dict[str, Any]) -> None:
        """Every worker calls this at the same step."""

    def restore(self) -> dict[str, Any] | None:
        return None
