"""Zero for a number. Otherwise the value that sorts first, which a label encoder would call zero."""

import numpy as np

from raysys.arrays import Array
from raysys.impute.grid import Grid
from raysys.impute.methods.state import State


def fit(train: Grid, held: Grid, targets: list[int]) -> State:
    return {}


def believe(state: State, grid: Grid, target: int) -> Array:
    field, belief = grid.fields[target], np.zeros((len(grid), grid.fields[target].width))
    if field.numeric:
        return belief - field.centre / field.scale
    belief[:, field.values.index(min(field.values))] = 1
    return belief
