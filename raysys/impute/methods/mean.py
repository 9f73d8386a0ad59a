"""The mean of a number, and the most frequent of other values."""

import numpy as np

from raysys.arrays import Array
from raysys.impute.grid import Grid
from raysys.impute.methods.state import State


def fit(train: Grid, held: Grid, targets: list[int]) -> State:
    return {str(target): train.prior(target) for target in targets}


def believe(state: State, grid: Grid, target: int) -> Array:
    return np.tile(state[str(target)], (len(grid), 1))
