"""How work that takes a while talks to whatever runs it."""

from typing import Any


class Monitor:
    """Shows nothing and keeps no checkpoint. The pipeline's subclass does both."""

    def progress(self, title: str, done: int, total: int, note: str = "") -> None:
        pass

    def save(self, checkpoint: dict[str, Any]) -> None:
        """Every worker calls this at the same step."""

    def restore(self) -> dict[str, Any] | None:
        return None
