"""From beliefs to fills: blending them, choosing a value, and judging the choice."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression, nnls
from scipy.sparse import csr_array

from raysys.arrays import Array
from raysys.impute.fields import Field

CLOSE = 0.25
"""A number is right if it is within this many of its column's standard deviations."""
LEAST_WEIGHT = 0.05
CURVE_POINTS, CELLS_PER_POINT = 10, 40


class Choice(NamedTuple):
    value: Array
    """Numbers in their own unit, or places in the field's values, or a mask over its atoms."""
    signal: Array
    """What confidence is read from: the number itself, or the credit that the belief expects."""


def choose(field: Field, belief: Array, *, bounded: bool = True) -> Choice:
    if field.numeric:
        numbers = belief[:, 0] * field.scale + field.centre
        if bounded and field.spellings:
            points = np.array(field.points)
            numbers = points[np.searchsorted((points[1:] + points[:-1]) / 2, numbers)]
        else:
            numbers = numbers.clip(field.points[0], field.points[-1]) if bounded else numbers
            numbers = numbers.round(field.digits) + 0.0  # The sum turns -0.0 into 0.0.
        return Choice(numbers, belief[:, 0])
    if field.kind != "multi":
        return Choice(belief.argmax(1), belief.max(1))
    # The likeliest few atoms, as many as give the best expected F1.
    order = np.argsort(-belief, 1, kind="stable")
    hits = np.take_along_axis(belief, order, 1).cumsum(1)
    f1 = 2 * hits / (np.arange(1, belief.shape[1] + 1) + hits[:, -1:].clip(1))
    return Choice(order.argsort(1) <= f1.argmax(1)[:, None], f1.max(1))


def judge(field: Field, choice: Choice, truth: csr_array) -> tuple[float, Array]:
    """The error of some fills, and each one's credit from 0 to 1.

    The error is the root of the mean square for numbers, the share of wrong categories, or 1 less the F1.
    """
    cells = truth.toarray()
    if field.numeric:
        misses = (choice.value - field.centre) / field.scale - cells[:, 0]
        return float(np.sqrt(np.mean(misses**2)) * field.scale), 1.0 * (abs(misses) <= CLOSE)
    if field.kind == "multi":
        credit = 2 * (choice.value * cells).sum(1) / (choice.value.sum(1) + cells.sum(1))
    else:
        credit = cells[np.arange(len(cells)), choice.value]
    return float(1 - credit.mean()), credit


def blend(beliefs: list[Array], truth: csr_array) -> Array:
    """The weights, summing to 1, with the least squared error."""
    cells = truth.toarray()
    misses = [belief - cells for belief in beliefs]
    products = np.array([[np.vdot(one, other) for other in misses] for one in misses])
    strengths, axes = np.linalg.eigh(products / max(products.diagonal().min(), 1e-9))
    # On the simplex, least squares is non-negative least squares with one more row, rescaled.
    rows = np.vstack([(axes * strengths.clip(1e-9) ** 0.5).T, np.ones(len(beliefs))])
    weights: Array = nnls(rows, np.r_[np.zeros(len(beliefs)), 1])[0]
    weights *= weights >= LEAST_WEIGHT * weights.sum()
    return np.asarray(weights / weights.sum())


def confidence_curve(field: Field, signal: Array, credit: Array) -> tuple[list[float], list[float]]:
    """The mean credit of held-out fills at some levels of their signal."""
    groups = np.array_split(np.argsort(signal), np.clip(len(signal) // CELLS_PER_POINT, 1, CURVE_POINTS))
    levels = [float(signal[group].mean()) for group in groups]
    credits = np.array([(credit[group].sum() + 0.5) / (len(group) + 1) for group in groups])
    return levels, (credits if field.numeric else isotonic_regression(credits).x).tolist()
