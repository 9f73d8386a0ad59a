"""The mean of the rows that share a key, as a city follows from a postcode. Only `auto` uses it."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from raysys.arrays import Array
from raysys.impute.grid import Grid
from raysys.impute.methods.state import State, pack_sparse, unpack_sparse

# The other methods see a key with fewer values than this whole.
LEAST_KEYS = 16
MAX_CANDIDATES = 12
SMOOTHINGS = (0.05, 1.0, 5.0, 25.0)


class _Choice(NamedTuple):
    error: float
    field: int
    smoothing: float
    keys: Array
    counts: Array
    sums: csr_array


def fit(train: Grid, held: Grid, targets: list[int]) -> State:
    keys = {field: train.keys(field) for field in range(len(train.fields))}
    sizes = {field: len(np.unique(column[column >= 0])) for field, column in keys.items()}
    repeating = [field for field in keys if LEAST_KEYS <= sizes[field] < 0.9 * (keys[field] >= 0).sum()]
    candidates = sorted(repeating, key=lambda field: train.fields[field].numeric)[:MAX_CANDIDATES]
    state: State = {}
    for target in targets:
        rows, prior = train.known(target), train.prior(target)
        state[f"{target}.prior"] = prior
        cells = train.cells[target][rows]
        choices = [_try(field, keys[field][rows], cells, prior) for field in candidates if field != target]
        if choices and len(rows):
            best = min(choices, key=lambda choice: choice.error)
            state |= {f"{target}.{name}": np.atleast_1d(getattr(best, name)) for name in best._fields[1:-1]}
            state |= pack_sparse(str(target), best.sums)
    return state


def believe(state: State, grid: Grid, target: int) -> Array:
    belief = np.tile(state[f"{target}.prior"], (len(grid), 1))
    if f"{target}.keys" in state:
        known, asked = state[f"{target}.keys"], grid.keys(int(state[f"{target}.field"][0]))
        group = np.searchsorted(known, asked).clip(max=len(known) - 1)
        found, smoothing = (known[group] == asked) & (asked >= 0), state[f"{target}.smoothing"]
        sums = unpack_sparse(str(target), state, belief.shape[1])[group[found]].toarray()
        counts = state[f"{target}.counts"][group[found], None]
        belief[found] = (sums + smoothing * belief[found]) / (counts + smoothing)
    return belief


def _try(field: int, keys: Array, cells: csr_array, prior: Array) -> _Choice:
    """The best smoothing for this key, by the squared error with each row left out in turn."""
    distinct, group, counts = np.unique(keys, return_inverse=True, return_counts=True)
    members = csr_array((np.ones(len(keys)), (group, np.arange(len(keys)))), shape=(len(distinct), len(keys)))
    sums, squares = members @ cells, members @ cells.power(2).sum(1)
    size, towards = sums.power(2).sum(1), sums @ prior

    def error(smoothing: float) -> float:
        weight = counts + smoothing
        cross = size + smoothing * towards
        length = cross + smoothing * towards + smoothing**2 * (prior @ prior)
        return float(((weight**2 * squares - 2 * weight * cross + counts * length) / (weight - 1) ** 2).sum())

    best = min(SMOOTHINGS, key=error)
    return _Choice(error(best), field, best, distinct, counts, sums)
