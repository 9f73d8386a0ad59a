"""The imputation paper's metrics for each task, and the direct error of fills."""

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from raysys.arrays import Array
from raysys.impute.beliefs import Choice, judge
from raysys.impute.grid import Grid

DEPTHS = (3, 5, 10)


def classification(labels: Array, logits: Array) -> dict[str, float]:
    """Averaged over both classes by their size."""
    scores = precision_recall_fscore_support(labels, logits > 0, average="weighted", zero_division=0)
    return {name: float(score) for name, score in zip(("precision", "recall", "F1"), scores, strict=False)}


def ranking(labels: Array, scores: Array, users: Array) -> dict[str, float]:
    """Each user's own rows are ranked. A user who liked none of them does not count."""
    order = np.argsort(-scores, kind="stable")
    lists = [hits for user in np.unique(users) if (hits := labels[order][users[order] == user]).any()]

    def gain(hits: Array) -> float:
        return float((hits / np.log2(np.arange(len(hits)) + 2)).sum())

    recall = {f"R@{k}": np.mean([hits[:k].sum() / hits.sum() for hits in lists]) for k in DEPTHS}
    ndcg = {
        f"N@{k}": np.mean([gain(hits[:k]) / gain(np.sort(hits)[::-1][:k]) for hits in lists]) for k in DEPTHS
    }
    return {name: float(value) for name, value in (recall | ndcg).items()}


def regression(ratings: Array, predicted: Array) -> dict[str, float]:
    misses = predicted - ratings
    return {
        "MAE": float(abs(misses).mean()),
        "MSE": float((misses**2).mean()),
        "RMSE": float((misses**2).mean() ** 0.5),
    }


def fill_error(truth: Grid, filled: Grid, holes: Array) -> float:
    """The mean over columns of: RMSE in standard deviations, the share of wrong values, or 1 - F1."""
    errors = []
    for place, field in enumerate(truth.fields):
        rows = np.intersect1d(np.flatnonzero(holes[:, place]), truth.observed(place))
        if field.empty or not len(rows):
            continue
        if field.numeric or field.kind == "multi":
            given = filled.cells[place][rows].toarray()
            value = given[:, 0] * field.scale + field.centre if field.numeric else given > 0
            errors.append(judge(field, Choice(value, value), truth.cells[place][rows])[0] / field.scale)
        else:
            errors.append(np.mean(filled.texts[rows, place] != truth.texts[rows, place]))
    return float(np.mean(errors)) if errors else 0.0
