"""A run's progress on Ray's Prometheus endpoint, where each name has the prefix `ray_raysys_`."""

from collections.abc import Mapping

from ray.util.metrics import Gauge

MEANINGS = {
    "progress": "The share of the stage that is done.",
    "rows_per_second": "Rows or samples that the stage gets through.",
    "loss": "The recent training loss.",
    "validation_auc": "The AUC after the last epoch.",
    "tokens_per_second": "Tokens that the language model trains on.",
}


class Gauges:
    """The driver sets them, since it outlives the workers."""

    def __init__(self, run: str) -> None:
        self.run = run
        self._gauges = {
            name: Gauge(f"raysys_{name}", meaning, ("run", "stage")) for name, meaning in MEANINGS.items()
        }

    def __call__(self, stage: str, figures: Mapping[str, float]) -> None:
        for name, value in figures.items():
            self._gauges[name].set(value, {"run": self.run, "stage": stage})
