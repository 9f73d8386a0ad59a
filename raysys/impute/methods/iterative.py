"""Each column as a ridge regression on the others, fitted by expectation maximisation.

Chained regressions approach the same fills a column at a time. Solving for all of a row's holes at once
stays exact where two nearly equal columns are both missing.
"""

from collections.abc import Iterator

import numpy as np

from raysys.arrays import Array
from raysys.impute.grid import Grid
from raysys.impute.methods.state import State, widened

MAX_ROWS = 5_000
ROUNDS = 12
PENALTIES = np.geomspace(1e-4, 10, 11)


def fit(train: Grid, held: Grid, targets: list[int]) -> State:
    dense = train.dense[:MAX_ROWS]
    present, identity = ~np.isnan(dense), np.eye(dense.shape[1])
    mean = np.nansum(dense, 0) / present.sum(0).clip(1)
    centred = np.nan_to_num(dense - mean)
    # Starting from the pairs that are both present, a mostly empty column needs few rounds.
    strengths, axes = np.linalg.eigh(centred.T @ centred / (present.T @ present.astype(float)).clip(1))
    covariance = (axes * strengths.clip(1e-3)) @ axes.T
    for _ in range(ROUNDS if not present.all() else 1):
        precision = np.linalg.inv(covariance + (1e-4 + 0.5 / len(dense)) * identity)
        centred, doubt = _completed(dense - mean, precision)
        mean = mean + (shift := centred.mean(0))
        covariance = ((centred - shift).T @ (centred - shift) + doubt) / len(dense)
    state = {"mean": mean, "covariance": covariance}
    errors = [_errors(covariance, penalty, train, present.sum(0), targets) for penalty in PENALTIES]
    for target, best in zip(targets, np.argmin(errors, 0), strict=True):
        state |= {f"{target}.penalty": PENALTIES[best : best + 1], f"{target}.prior": train.prior(target)}
    return state


def believe(state: State, grid: Grid, target: int) -> Array:
    own, mean = grid.owners == target, state["mean"]
    precision = np.linalg.inv(state["covariance"] + state[f"{target}.penalty"] * np.eye(len(mean)))
    centred, _ = _completed(np.where(own, np.nan, grid.dense - mean), precision)
    return widened(centred[:, own] + mean[own], state[f"{target}.prior"], grid.fields[target])


def _completed(centred: Array, precision: Array) -> tuple[Array, Array]:
    """The rows with each hole at its conditional mean, and the sum of their conditional covariances."""
    out, doubt = np.nan_to_num(centred), np.zeros_like(precision)
    pull = out @ precision
    for rows, holes in _patterns(np.isnan(centred)):
        spread = np.linalg.inv(precision[np.ix_(holes, holes)])
        out[np.ix_(rows, holes)] = -pull[np.ix_(rows, holes)] @ spread
        doubt[np.ix_(holes, holes)] += len(rows) * spread
    return out, doubt


def _patterns(missing: Array) -> Iterator[tuple[list[int], Array]]:
    groups: dict[bytes, list[int]] = {}
    for row in np.flatnonzero(missing.any(1)).tolist():
        groups.setdefault(missing[row].tobytes(), []).append(row)
    return ((rows, np.flatnonzero(missing[rows[0]])) for rows in groups.values())


def _errors(covariance: Array, penalty: float, grid: Grid, counts: Array, targets: list[int]) -> list[float]:
    """Each target's generalised cross-validation error."""
    precision = np.linalg.inv(covariance + penalty * np.eye(len(covariance)))
    freedom, errors = 1 - penalty * precision.diagonal(), []
    for target in targets:
        own = grid.owners == target
        residual = np.linalg.solve(precision[np.ix_(own, own)], precision[own])
        room = 1 - (1 + freedom[~own].sum()) / counts[own].max(initial=1)
        errors.append(
            float(((residual @ covariance) * residual).sum() / room**2) if room > 0.05 else 1e9 / penalty
        )
    return errors
