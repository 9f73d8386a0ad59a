"""AUC, log loss and accuracy of probabilities against 0/1 labels."""

from collections.abc import Callable

import numpy as np

from raysys.arrays import Array

type Measure = Callable[[Array], float]
"""A metric of fixed rows, as a function of their groups' weights. Resampling then needs no second sort."""


def weighted_auc(labels: Array, scores: Array, groups: Array) -> Measure:
    """Ties count as half. The result is NaN where a class has no weight."""
    order = np.argsort(scores, kind="stable")
    positives, negatives = order[labels[order] == 1], order[labels[order] != 1]
    below, up_to = (np.searchsorted(scores[negatives], scores[positives], side) for side in ("left", "right"))
    of_positives, of_negatives = groups[positives], groups[negatives]

    def measure(weights: Array) -> float:
        positive, negative = (
            weights[of_positives],
            np.cumulative_sum(weights[of_negatives], include_initial=True),
        )
        pairs = positive.sum() * negative[-1]
        return float((positive * (negative[below] + negative[up_to])).sum() / 2 / pairs) if pairs else np.nan

    return measure


def weighted_logloss(labels: Array, scores: Array, groups: Array) -> Measure:
    right = np.where(labels == 1, scores, 1 - scores.astype(np.float64))
    return _weighted_mean(-np.log(right.clip(1e-15)), groups)


def weighted_accuracy(labels: Array, scores: Array, groups: Array) -> Measure:
    return _weighted_mean((scores > 0.5) == (labels == 1), groups)


METRICS = {"auc": weighted_auc, "logloss": weighted_logloss, "accuracy": weighted_accuracy}


def measure_all(labels: Array, scores: Array) -> dict[str, float]:
    everyone = np.zeros(len(labels), np.intp)
    return {name: metric(labels, scores, everyone)(np.ones(1)) for name, metric in METRICS.items()}


def user_auc(labels: Array, scores: Array, users: Array) -> float:
    """The mean, weighted by rows, of the AUCs of the users who have both classes."""
    group, level = (np.unique(column, return_inverse=True)[1] for column in (users, scores))
    _, key, ties = np.unique(group * len(scores) + level, return_inverse=True, return_counts=True)
    rows, positives = np.bincount(group), np.bincount(group, labels)
    rank = (ties.cumsum() - (ties - 1) / 2)[key] - (rows.cumsum() - rows)[group]
    won, pairs = (
        np.bincount(group, rank * labels) - positives * (positives + 1) / 2,
        positives * (rows - positives),
    )
    mixed = pairs > 0
    return float(np.average(won[mixed] / pairs[mixed], weights=rows[mixed])) if mixed.any() else np.nan


def _weighted_mean(values: Array, groups: Array) -> Measure:
    sums, counts = np.bincount(groups, values), np.bincount(groups)
    return lambda weights: float((weights * sums).sum() / (weights * counts).sum())
