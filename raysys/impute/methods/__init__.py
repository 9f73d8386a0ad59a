"""The classical methods. Each is a module with a `fit` and a `believe`, and a name in the settings' `Method`.

A belief has a row for each row of the grid: a standardised number, or a probability for each of the field's
values. It never depends on the target's own cell, nor on the other rows.
"""

from importlib import import_module
from typing import Protocol, cast, get_args

from raysys.arrays import Array
from raysys.impute.grid import Grid
from raysys.impute.methods.state import State
from raysys.impute.settings import Method

BLENDED = (*(name for name in get_args(Method.__value__) if name not in ("auto", "llm", "zero")), "lookup")


class Classical(Protocol):
    def fit(self, train: Grid, held: Grid, targets: list[int]) -> State:
        """`held` may decide when to stop."""

    def believe(self, state: State, grid: Grid, target: int) -> Array: ...


def classical(name: str) -> Classical:
    return cast(Classical, import_module(f"{__name__}.{name}"))
