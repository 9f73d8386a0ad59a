"""What a run reports: `metrics.json`, `predictions.parquet`, `report.html` and the closing table."""

import json
from typing import Any

from raysys.metrics.intervals import direction, spelt
from raysys.report.evidence import METRICS
from raysys.report.publishing import is_current, publish_report
from raysys.storage import Place

# Files of the stages.
OUTCOME = "outcome.json"
VECTORS = "vectors.safetensors"
CARD = "card.json"
SCORES = "scores.json"
PREDICTIONS = "predictions.parquet"

HEADINGS = ("scorer", "rows", "AUC", "log loss", "accuracy")
NAMES = {"expert": "expert", "llm": "language model", "llm_answer": "its own Yes/No"}


def publish_results(run: Place, data: dict[str, Any], stages: dict[str, Place]) -> dict[str, Any]:
    evaluation, trained = stages["evaluation"], [name for name in ("expert", "llm") if name in stages]
    metrics: dict[str, Any] = json.loads((evaluation / SCORES).read()) | {
        "training": {name: json.loads((stages[name] / OUTCOME).read()) for name in trained},
        "data": data,
        "stages": {name: folder.name for name, folder in stages.items()},
    }
    (run / PREDICTIONS).write((evaluation / PREDICTIONS).read())
    (run / METRICS).write(json.dumps(_without_nan(metrics), indent=2).encode())
    if not is_current(run):
        publish_report(run)
    return metrics


def score_rows(metrics: dict[str, Any]) -> list[list[str]]:
    """The closing table's rows. Those with the same count are the same test rows."""
    rows = [_row("expert, all test rows", metrics["test"]["rows"], metrics["test"]["scorers"]["expert"])]
    if shared := metrics.get("llm_rows"):
        names = ["expert", "llm"] + ["llm_answer"] * (shared["weight"] is not None)
        rows += [_row(NAMES[name], shared["rows"], shared["scorers"][name]) for name in names]
        rows.append(_row("language model - expert", shared["rows"], shared["gains"]["llm"], sign="+"))
    return rows


def verdict(metrics: dict[str, Any]) -> str:
    if not (shared := metrics.get("llm_rows")):
        return "The language model was not trained."
    if shared["weight"] == 0:
        return "The language model's correction did not help on validation data, so its weight is 0."
    if side := direction(shared["gains"]["llm"]["auc"]):
        finding = f"The language model ranks {'better' if side > 0 else 'worse'} than the expert."
    else:
        finding = "These rows show no difference in AUC between the language model and the expert."
    return (
        finding if shared["weight"] is None else f"{finding} Its correction has weight {shared['weight']:g}."
    )


def _row(name: str, count: int, estimates: dict[str, Any], sign: str = "") -> list[str]:
    return [
        name,
        f"{count:,}",
        *(spelt(estimates[metric], sign) for metric in ("auc", "logloss", "accuracy")),
    ]


def _without_nan(value: Any) -> Any:
    """JSON has no NaN, which is the AUC of validation rows of one class."""
    return json.loads(json.dumps(value), parse_constant=lambda _: None)
