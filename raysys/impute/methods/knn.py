"""The mean of the nearest rows. A feature counts by its squared correlation with the target."""

import numpy as np
from scipy.sparse import csr_array

from raysys.arrays import Array
from raysys.impute.grid import Grid
from raysys.impute.methods.state import State, pack_sparse, unpack_sparse

NEIGHBOURS = 10
MAX_ROWS = 10_000
BLOCK = 256
# Whole numbers make distances exact, so ties fall the same way in any batch.
STEPS = 32


def fit(train: Grid, held: Grid, targets: list[int]) -> State:
    train = train[np.arange(min(len(train), MAX_ROWS))]
    dense = np.ma.masked_invalid(train.dense)
    centre, spread = dense.mean(0).filled(0), dense.std(0).filled(0).clip(0.1)
    scores = ((dense - centre) / spread).filled(0)
    fit_DD = ((scores.T @ scores / len(train)) ** 2 - 1 / len(train)).clip(1e-4)
    state = {"centre": centre, "spread": spread, "rows": (STEPS * scores).round().astype(np.float32)}
    for target in targets:
        own = train.owners == target
        weights = fit_DD[own].sum(0) * ~own if own.any() else np.ones(len(own))
        state |= pack_sparse(str(target), train.cells[target])
        state[f"{target}.weights"] = np.ceil(256 * weights / weights.max(initial=1e-9))
        state[f"{target}.prior"] = train.prior(target)
    return state


def believe(state: State, grid: Grid, target: int) -> Array:
    cells = unpack_sparse(str(target), state, grid.fields[target].width)
    donors = np.flatnonzero(np.diff(cells.indptr))
    count, belief = min(NEIGHBOURS, len(donors)), np.tile(state[f"{target}.prior"], (len(grid), 1))
    if not count:
        return belief
    known_ND = state["rows"][donors].astype(float)
    asked_BD = np.nan_to_num((STEPS * (grid.dense - state["centre"]) / state["spread"]).round())
    weights_BD = state[f"{target}.weights"] * ~np.isnan(grid.dense)
    # The squared distance, less the part that is the same for all donors.
    left_BF, right_FN = (
        np.hstack([weights_BD, -2 * weights_BD * asked_BD]),
        np.hstack([known_ND**2, known_ND]).T,
    )
    for start in range(0, len(grid), BLOCK):
        nearest = donors[np.argpartition(left_BF[start : start + BLOCK] @ right_FN, count - 1)[:, :count]]
        parts = (np.ones(nearest.size), nearest.ravel(), count * np.arange(len(nearest) + 1))
        votes = csr_array(parts, shape=(len(nearest), cells.shape[0])) @ cells
        belief[start : start + BLOCK] = (votes.toarray() + belief[start : start + BLOCK] / 2) / (count + 0.5)
    return belief
