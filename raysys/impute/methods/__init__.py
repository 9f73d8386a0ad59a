"""The classical methods. Each is a module with a `fit` and a `believe`.

A belief has a row for each row of the grid: a standardised number, or a probability for each of the field's
values. It never depends on the target's own cell, nor on the other rows.
"""

from typing import Protocol

from raysys.arrays import Array
from raysys.impute.grid import Grid
from raysys.impute.methods import iterative, lookup, mean, neighbours, trees, zero
from raysys.impute.methods.state import State


class Classical(Protocol):
    def fit(self, train: Grid, held: Grid, targets: list[int]) -> State:
        """`held` may decide when to stop."""

    def believe(self, state: State, grid: Grid, target: int) -> Array: ...


METHODS: dict[str, Classical] = {
    "zero": zero,
    "mean": mean,
    "knn": neighbours,
    "iterative": iterative,
    "trees": trees,
    "lookup": lookup,
}
