"""95% bootstrap intervals that resample users, since one user's rows are not independent."""

from typing import TypedDict

import numpy as np

from raysys.arrays import Array
from raysys.metrics.scores import METRICS, Measure

RESAMPLES = 400


class Estimate(TypedDict):
    """A part is None where it is undefined, such as the AUC of one class or the interval of one user."""

    value: float | None
    low: float | None
    high: float | None


def estimate(labels: Array, scores: Array, users: Array) -> dict[str, Estimate]:
    return {name: _bootstrap(metric(labels, scores), users) for name, metric in METRICS.items()}


def paired_gain(labels: Array, scores: Array, baseline: Array, users: Array) -> dict[str, Estimate]:
    """Each metric of `scores` minus that of `baseline`, both measured on the same resamples."""

    def difference(ours: Measure, theirs: Measure) -> Measure:
        return lambda weights: ours(weights) - theirs(weights)

    return {
        name: _bootstrap(difference(metric(labels, scores), metric(labels, baseline)), users)
        for name, metric in METRICS.items()
    }


def _bootstrap(measure: Measure, users: Array) -> Estimate:
    value = measure(np.ones(len(users)))
    names, group = np.unique(users, return_inverse=True)
    if np.isnan(value) or len(names) < 2:
        return Estimate(value=None if np.isnan(value) else value, low=None, high=None)
    random = np.random.default_rng(0)
    draws = (random.integers(len(names), size=len(names)) for _ in range(RESAMPLES))
    values = [measure(np.bincount(draw, minlength=len(names))[group]) for draw in draws]
    low, high = np.nanquantile(values, [0.025, 0.975])
    return Estimate(value=value, low=float(low), high=float(high))
