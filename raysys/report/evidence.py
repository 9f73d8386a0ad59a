"""What a run has measured, gathered from its files."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit

from raysys.arrays import Array, map_arrays
from raysys.baselines.catalog import ENTRIES
from raysys.baselines.records import Kept, Record, best_trials, kept_in
from raysys.errors import InputError
from raysys.metrics.intervals import Estimate, paired_gain
from raysys.storage import Place

METRICS = "metrics.json"
# Files of the evaluation stage.
ROWS = "rows.safetensors"
EXAMPLES = "examples.json"


class ScoredRows(NamedTuple):
    """The test split, in the order of its samples."""

    label: Array
    user: Array
    expert: Array
    """Its logit."""
    averages: Array
    """The user's running bias plus the item's running quality."""
    history: Array
    popularity: Array
    """The user's earlier events, and the item's in training."""
    llm: Array
    """Its probability, or NaN where it did not score the row."""


class Scorer(NamedTuple):
    name: str
    family: str
    rows: Array
    scores: Array
    cost: float
    unit: str
    outcome: dict[str, Any]
    record: Record | None = None


def scorer_of(kept: Kept) -> Scorer:
    record, arrays = kept.record, kept.arrays()
    family, scores = ENTRIES[record.name].family, expit(arrays["logits"].astype(float))
    return Scorer(
        record.name, family, arrays["rows"], scores, record.cost, record.unit, record.outcome, record
    )


@dataclass
class Evidence:
    metrics: dict[str, Any]
    stages: dict[str, Place]
    trials: list[Kept]

    @classmethod
    def of(cls, run: Place) -> Self:
        if not (run / METRICS).exists():
            raise InputError(f"There is no finished run in {run}. Give the --out folder of `raysys train`.")
        metrics = json.loads((run / METRICS).read())
        stages = {kind: run / "stages" / name for kind, name in metrics.get("stages", {}).items()}
        if not stages or not all(folder.is_whole() for folder in stages.values()):
            raise InputError(
                f"The stages that the model in {run} was made from are gone. Run its `raysys train` again."
            )
        return cls(metrics, stages, kept_in(run, metrics["stages"].values()))

    @cached_property
    def rows(self) -> ScoredRows:
        return ScoredRows(**map_arrays(self.stages["evaluation"].fetch() / ROWS))

    @property
    def examples(self) -> list[dict[str, Any]]:
        examples: list[dict[str, Any]] = json.loads((self.stages["evaluation"] / EXAMPLES).read())
        return examples

    @cached_property
    def scorers(self) -> dict[str, Scorer]:
        rows, cost, training = self.rows, self.metrics["cost"], self.metrics["training"]
        everything, scores = np.arange(len(rows.label)), expit(rows.expert.astype(float))
        found = [
            Scorer("expert", "raysys", everything, scores, cost["expert"], cost["unit"], training["expert"])
        ]
        if len(read := np.flatnonzero(~np.isnan(rows.llm))):
            found.append(
                Scorer("llm", "raysys", read, rows.llm[read], cost["llm"], cost["llm_unit"], training["llm"])
            )
        found += map(scorer_of, best_trials(self.trials).values())
        return {scorer.name: scorer for scorer in found}

    def gain(self, scorer: Scorer, other: Scorer) -> Estimate:
        """The paired difference in AUC, on the rows that both have scored."""
        rows, ours, theirs = np.intersect1d(scorer.rows, other.rows, assume_unique=True, return_indices=True)
        label, user = self.rows.label[rows], self.rows.user[rows]
        return paired_gain(label, scorer.scores[ours], other.scores[theirs], user)["auc"]

    @property
    def rival(self) -> Scorer | None:
        """The baseline with the best validation log loss, of those that scored every row."""
        losses = {
            name: scorer.record.validation["logloss"]
            for name, scorer in self.scorers.items()
            if scorer.record and scorer.family not in ("variant", "text")
        }
        return self.scorers[min(losses, key=losses.__getitem__)] if losses else None
