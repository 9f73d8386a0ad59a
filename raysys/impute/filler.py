"""A fitted imputer: what it does for each column, and filling a table with it."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from raysys.arrays import Array
from raysys.impute.beliefs import choose
from raysys.impute.dtypes import WIDER, is_opaque, is_text
from raysys.impute.fields import Field
from raysys.impute.grid import Grid
from raysys.impute.methods import METHODS
from raysys.impute.methods.state import State
from raysys.impute.parsing import find_column, unique_names
from raysys.impute.settings import ImputeSettings
from raysys.impute.spelling import spell
from raysys.knowledge.pretrained import Pretrained

if TYPE_CHECKING:
    from raysys.impute.language import RowModel

BLOCK = 4096


class Plan(BaseModel, frozen=True):
    """How one column is filled, and how that went on held-out cells."""

    weights: dict[str, float]
    error: float | None = None
    mean_error: float | None = None
    """The error of the mean or the most frequent value, on the same cells."""
    curve: tuple[list[float], list[float]] = ([0.0], [0.5])


class LanguageCard(BaseModel, frozen=True):
    source: Pretrained
    masked: bool
    context: list[int]
    targets: list[int]


class Fills(NamedTuple):
    """What goes into the holes of one column."""

    rows: Array
    values: pa.Array
    confidence: Array


@dataclass
class Filler:
    settings: ImputeSettings
    fields: list[Field]
    plans: dict[int, Plan]
    states: dict[str, list[State]]
    """For each method, what it learned on each fold. Their beliefs are averaged."""
    language: LanguageCard | None = None

    def fills(self, table: pa.Table) -> dict[int, Fills]:
        """The fills for each column of `table` that has nulls and a plan, by its place."""
        names, found = unique_names(table), {}
        fields, places, holes = list(self.fields), {}, {}
        for target, field in enumerate(self.fields):
            if (at := find_column(names, field)) is None or is_opaque((column := table.column(at)).type):
                continue
            if field.numeric and is_text(column.type):
                fields[target] = field.as_written(column.cast(pa.large_string()))
            if target in self.plans:
                places[target], holes[target] = at, holes_in(column)
        rows = np.unique(np.concatenate([np.zeros(0, int), *holes.values()]))
        grid = Grid.read(table.take(rows), fields) if len(rows) else None
        for target, mine in holes.items():
            if grid and len(mine):
                blocks = np.array_split(np.searchsorted(rows, mine), -(-len(mine) // BLOCK))
                values, confidence = map(
                    np.concatenate, zip(*(self._fill(grid[b], target) for b in blocks), strict=True)
                )
                spelt = spell(fields[target], values, table.column(places[target]))
                found[places[target]] = Fills(mine, spelt, confidence)
        return found

    def believe(self, method: str, grid: Grid, target: int) -> Array:
        if method == "llm":
            return self._model.believe(grid, target)
        folds = self.states[method]
        return np.asarray(sum(METHODS[method].believe(state, grid, target) for state in folds) / len(folds))

    def _fill(self, grid: Grid, target: int) -> tuple[Array, Array]:
        plan, field = self.plans[target], self.fields[target]
        if field.kind == "text" and "llm" in plan.weights:
            return self._model.write(grid, target)
        belief = sum(weight * self.believe(method, grid, target) for method, weight in plan.weights.items())
        choice = choose(field, np.asarray(belief), bounded="zero" not in plan.weights)
        return choice.value, np.interp(choice.signal, *plan.curve)

    @cached_property
    def _model(self) -> RowModel:
        from raysys.impute.language import RowModel  # Transformers takes seconds to import.

        assert self.language
        return RowModel.load(self.language, self.states["llm"][0], self.fields, self.settings)

    def __getstate__(self) -> dict[str, Any]:
        """scikit-learn copies estimators between processes. The language model loads again there."""
        return {name: value for name, value in vars(self).items() if name != "_model"}


def holes_in(column: pa.ChunkedArray) -> Array:
    return np.flatnonzero(column.is_null(nan_is_null=True))


def filled(table: pa.Table, fills: dict[int, Fills]) -> pa.Table:
    """The table with nothing changed but the cells of the fills."""
    for place, (rows, values, _) in fills.items():
        column, order = table.column(place), np.arange(len(table))
        order[rows] = len(table) + np.arange(len(rows))
        if len(rows) == len(table):
            merged = pa.chunked_array([values])
        else:
            merged = pa.chunked_array([*column.cast(values.type).chunks, values]).take(order)
        if pa.types.is_dictionary(column.type):
            listed = pa.concat_arrays([column.combine_chunks().dictionary, values]).unique()
            codes = pc.index_in(merged, listed).cast(column.type.index_type)
            merged = pa.DictionaryArray.from_arrays(
                codes.combine_chunks(), listed, ordered=column.type.ordered
            )
        merged = merged.cast(column.type) if column.type in WIDER else merged
        table = table.set_column(place, table.field(place).with_type(merged.type), merged)
    return table
