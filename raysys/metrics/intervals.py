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
    groups = np.unique(users, return_inverse=True)[1]
    return {name: _bootstrap(metric(labels, scores, groups), groups) for name, metric in METRICS.items()}


def paired_gain(labels: Array, scores: Array, baseline: Array, users: Array) -> dict[str, Estimate]:
    """Each metric of `scores` minus that of `baseline`, both measured on the same resamples."""
    groups = np.unique(users, return_inverse=True)[1]

    def difference(ours: Measure, theirs: Measure) -> Measure:
        return lambda weights: ours(weights) - theirs(weights)

    return {
        name: _bootstrap(difference(metric(labels, scores, groups), metric(labels, baseline, groups)), groups)
        for name, metric in METRICS.items()
    }


def spelt(found: Estimate, sign: str = "") -> str:
    value, low, high = found["value"], found["low"], found["high"]
    if value is None:
        return "undefined"
    return f"{value:{sign}.4f}" + ("" if low is None else f" [{low:{sign}.3f}, {high:{sign}.3f}]")


def direction(gain: Estimate) -> int:
    """1 or -1 where the interval lies on that side of zero, else 0."""
    return ((gain["low"] or 0) > 0) - ((gain["high"] or 0) < 0)


def _bootstrap(measure: Measure, groups: Array) -> Estimate:
    count = int(groups.max()) + 1
    value = measure(np.ones(count))
    if np.isnan(value) or count < 2:
        return Estimate(value=None if np.isnan(value) else value, low=None, high=None)
    random = np.random.default_rng(0)
    draws = (random.integers(count, size=count) for _ in range(RESAMPLES))
    low, high = np.nanquantile(
        [measure(np.bincount(draw, minlength=count)) for draw in draws], [0.025, 0.975]
    )
    return Estimate(value=value, low=float(low), high=float(high))
