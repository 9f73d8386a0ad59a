"""AUC by the length of the user's history and by the item's popularity."""

from itertools import pairwise

import numpy as np

from raysys.metrics.intervals import spelt
from raysys.metrics.scores import measure_all
from raysys.report.evidence import Evidence
from raysys.report.leaderboard import Table, number, only

SLICES = {
    "history": ("By the user's earlier events", [0, 5, 20, 100, 500]),
    "popularity": ("By the item's events in training", [0, 1, 10, 100, 1000]),
}
# The run's own language model, and the paper's where it has been studied.
READERS = ("llm", "elcorec")
FEWEST_ROWS = 20


def slices(evidence: Evidence) -> list[Table]:
    scorers, rows = evidence.scorers, evidence.rows
    expert = scorers["expert"]
    others = [*filter(None, [evidence.rival]), *(scorers[name] for name in READERS if name in scorers)]
    tables = []
    for column, (title, edges) in SLICES.items():
        values, lines = getattr(rows, column), []
        for low, high in pairwise([*edges, np.inf]):
            if not (inside := (values >= low) & (values < high)).any():
                continue
            span = f"{low:,}" + (
                " or more" if high == np.inf else f" to {high - 1:,}" if high > low + 1 else ""
            )
            auc = measure_all(rows.label[inside], expert.scores[inside])["auc"]
            line = [
                span,
                f"{inside.sum():,}",
                number(auc) if inside.sum() >= FEWEST_ROWS else "too few",
            ]
            for other in others:
                some = other.rows[inside[other.rows]]
                gain = (
                    spelt(evidence.gain(only(other, some), expert), "+")
                    if len(some) >= FEWEST_ROWS
                    else "too few"
                )
                line.append(gain if len(some) == inside.sum() else f"{gain} ({len(some):,} rows)")
            lines.append(line)
        headings = ("events", "rows", "expert's AUC", *(f"{other.name} - expert" for other in others))
        tables.append(Table(title, headings, lines))
    return tables
