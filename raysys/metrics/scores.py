"""AUC, log loss and accuracy of probabilities against 0/1 labels."""

from collections.abc import Callable

import numpy as np

from raysys.arrays import Array

type Measure = Callable[[Array], float]
"""A metric of fixed rows, as a function of the rows' weights. Resampling then needs no second sort."""


def weighted_auc(labels: Array, scores: Array) -> Measure:
    """Ties count as half. The result is NaN where a class has no weight."""
    _, rank = np.unique(scores, return_inverse=True)

    def measure(weights: Array) -> float:
        positive = np.bincount(rank, weights * labels)
        negative = np.bincount(rank, weights * (1 - labels))
        pairs = positive.sum() * negative.sum()
        return float((positive * (negative.cumsum() - negative / 2)).sum() / pairs) if pairs else np.nan

    return measure


def weighted_logloss(labels: Array, scores: Array) -> Measure:
    right = np.where(labels == 1, scores, 1 - scores.astype(np.float64))
    losses = -np.log(right.clip(1e-15))
    return lambda weights: float(np.average(losses, weights=weights))


def weighted_accuracy(labels: Array, scores: Array) -> Measure:
    hits = (scores > 0.5) == (labels == 1)
    return lambda weights: float(np.average(hits, weights=weights))


METRICS = {"auc": weighted_auc, "logloss": weighted_logloss, "accuracy": weighted_accuracy}


def measure_all(labels: Array, scores: Array) -> dict[str, float]:
    return {name: metric(labels, scores)(np.ones(len(labels))) for name, metric in METRICS.items()}
