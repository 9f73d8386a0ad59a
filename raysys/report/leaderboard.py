"""Every scorer's metrics, each beside the expert's on the same rows."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from raysys.arrays import Array
from raysys.metrics.intervals import Estimate, spelt
from raysys.metrics.scores import measure_all, user_auc
from raysys.report.evidence import Evidence, Scorer

HEADINGS = (
    "model",
    "AUC",
    "AUC - expert's",
    "per-user AUC",
    "log loss",
    "accuracy",
    "trials",
    "training",
    "cost",
)


class Table(NamedTuple):
    title: str
    headings: tuple[str, ...]
    rows: list[list[str]]
    note: str = ""


class Standing(NamedTuple):
    scorer: Scorer
    metrics: dict[str, float]
    gain: Estimate | None
    """Over the expert."""
    trials: int

    def cells(self) -> list[str]:
        auc, *rest = (number(self.metrics[name]) for name in ("auc", "user_auc", "logloss", "accuracy"))
        gain, seconds = spelt(self.gain, "+") if self.gain else "", f"{self.scorer.outcome['seconds']:,.0f} s"
        price = f"{cost(self.scorer.cost)} {self.scorer.unit.removesuffix('econds')}"
        return [self.scorer.name, auc, gain, *rest, str(self.trials), seconds, price]


def number(value: float) -> str:
    return "undefined" if np.isnan(value) else f"{value:.4f}"


def cost(value: float) -> str:
    return np.format_float_positional(value, 2, fractional=False, trim="-")


def standing(evidence: Evidence, scorer: Scorer) -> Standing:
    label, user = evidence.rows.label[scorer.rows], evidence.rows.user[scorer.rows]
    metrics = measure_all(label, scorer.scores) | {"user_auc": user_auc(label, scorer.scores, user)}
    gain = None if scorer.name == "expert" else evidence.gain(scorer, evidence.scorers["expert"])
    return Standing(
        scorer, metrics, gain, sum(kept.record.name == scorer.name for kept in evidence.trials) or 1
    )


def only(scorer: Scorer, rows: Array) -> Scorer:
    return scorer._replace(rows=rows, scores=scorer.scores[np.searchsorted(scorer.rows, rows)])


def boards(evidence: Evidence, standings: dict[str, Standing]) -> list[Table]:
    """One for each set of rows, best first."""
    groups = defaultdict(list)
    for found in standings.values():
        if found.scorer.family != "variant":
            groups[found.scorer.rows.tobytes()].append(found)
    tables = []
    for members in sorted(groups.values(), key=lambda members: -len(members[0].scorer.rows)):
        rows = members[0].scorer.rows
        if members[0].scorer.name != "expert":
            members.append(standing(evidence, only(evidence.scorers["expert"], rows)))
        members.sort(key=lambda found: -found.metrics["auc"])
        whole = "All" if len(rows) == len(evidence.rows.label) else "The same"
        title = f"{whole} {len(rows):,} test rows, of {len(np.unique(evidence.rows.user[rows])):,} users"
        tables.append(Table(title, HEADINGS, [found.cells() for found in members]))
    return tables


def as_table(standings: dict[str, Standing]) -> pa.Table:
    """The rows of `compare.parquet`."""

    def row(found: Standing) -> dict[str, Any]:
        scorer, gain = found.scorer, found.gain or Estimate(value=0.0, low=0.0, high=0.0)
        return {
            "name": scorer.name,
            **found.metrics,
            "n": len(scorer.rows),
            "gain": gain["value"],
            "gain_low": gain["low"],
            "gain_high": gain["high"],
            "family": scorer.family,
            "trials": found.trials,
            "validation_auc": scorer.record and scorer.record.validation["auc"],
            "training_samples": scorer.outcome["samples"],
            "training_seconds": scorer.outcome["seconds"],
            "cost": scorer.cost,
            "cost_unit": scorer.unit,
        }

    return pa.Table.from_pylist([row(found) for found in standings.values()])
