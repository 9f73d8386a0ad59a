"""What a run reports: `metrics.json`, `predictions.parquet`, `report.html` and the closing table."""

import json
from importlib import resources
from typing import Any

from jinja2 import Environment, StrictUndefined

from raysys.storage import Place

# Files of the stages.
OUTCOME = "outcome.json"
VECTORS = "vectors.safetensors"
CARD = "card.json"
SCORES = "scores.json"
PREDICTIONS = "predictions.parquet"

HEADINGS = ("scorer", "rows", "AUC", "log loss", "accuracy")
NAMES = {"expert": "expert", "llm": "language model", "llm_answer": "its own Yes/No"}


def publish_results(
    run: Place, data: dict[str, Any], trained: dict[str, Place], evaluation: Place
) -> dict[str, Any]:
    metrics: dict[str, Any] = json.loads((evaluation / SCORES).read()) | {
        "training": {name: json.loads((folder / OUTCOME).read()) for name, folder in trained.items()},
        "data": data,
    }
    template = (resources.files(__package__) / "report.html.jinja").read_text("utf-8")
    page = Environment(autoescape=True, undefined=StrictUndefined).from_string(template)
    html = page.render(metrics, headings=HEADINGS, rows=score_rows(metrics), verdict=verdict(metrics))
    (run / PREDICTIONS).write((evaluation / PREDICTIONS).read())
    (run / "report.html").write(html.encode())
    (run / "metrics.json").write(json.dumps(_without_nan(metrics), indent=2).encode())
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
    gain = shared["gains"]["llm"]["auc"]
    if gain["low"] is not None and (gain["low"] > 0 or gain["high"] < 0):
        finding = f"The language model ranks {'better' if gain['low'] > 0 else 'worse'} than the expert."
    else:
        finding = "These rows show no difference in AUC between the language model and the expert."
    return (
        finding if shared["weight"] is None else f"{finding} Its correction has weight {shared['weight']:g}."
    )


def _row(name: str, count: int, estimates: dict[str, Any], sign: str = "") -> list[str]:
    def cell(value: float | None, low: float | None, high: float | None) -> str:
        if value is None:
            return "undefined"
        return f"{value:{sign}.4f}" + ("" if low is None else f" [{low:{sign}.3f}, {high:{sign}.3f}]")

    return [name, f"{count:,}", *(cell(**estimates[metric]) for metric in ("auc", "logloss", "accuracy"))]


def _without_nan(value: Any) -> Any:
    """JSON has no NaN, which is the AUC of validation rows of one class."""
    return json.loads(json.dumps(value), parse_constant=lambda _: None)
