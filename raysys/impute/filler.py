"""A fitted imputer: what it does for each column, and filling a table with it."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from raysys.arrays import Array
from raysys.impute.beliefs import choose
from raysys.impute.dtypes import WIDER, is_opaque, is_text
from raysys.impute.fields import Field
from raysys.impute.grid import Grid
from raysys.impute.methods import classical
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
class Gaps:
    """The rows of a table that have cells to fill."""

    columns: dict[int, tuple[int, pa.ChunkedArray]]
    """The place in the table, and the cells, of each field that can be filled."""
    rows: Array
    holes: Array
    """By row and field."""
    grid: Grid | None
    guesses: dict[int, tuple[Array, Array]] = dataclasses.field(default_factory=dict)
    """Each field's values and confidences."""

    def split(self, size: int) -> list[Gaps]:
        pieces = np.split(np.arange(len(self.rows)), range(size, len(self.rows), size))
        return [Gaps(self.columns, self.rows[p], self.holes[p], self.grid[p]) for p in pieces if self.grid]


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
        gaps = self.gaps(table)
        self.guess([gaps])
        return self.spelt(gaps, [gaps])

    def gaps(self, table: pa.Table, fillable: Array | None = None) -> Gaps:
        """The first step of `fills`. `fillable` limits it to some cells, by row and place."""
        names, fields, columns = unique_names(table), list(self.fields), {}
        holes = np.zeros((len(table), len(fields)), bool)
        for target, field in enumerate(self.fields):
            if (at := find_column(names, field)) is None or is_opaque((column := table.column(at)).type):
                continue
            if field.numeric and is_text(column.type):
                fields[target] = field.as_written(column.cast(pa.large_string()))
            if target in self.plans:
                columns[target], holes[holes_in(column), target] = (at, column), True
                holes[:, target] &= fillable is None or fillable[:, at]
        rows = np.flatnonzero(holes.any(1))
        return Gaps(columns, rows, holes[rows], Grid.read(table.take(rows), fields) if len(rows) else None)

    def guess(self, parts: Sequence[Gaps]) -> None:
        """The second step, for the gaps of any number of tables at once."""
        if not (grids := [part.grid for part in parts if part.grid]):
            return
        grid, holes = Grid.join(grids), np.concatenate([part.holes for part in parts])
        for target in np.flatnonzero(holes.any(0)).tolist():
            rows = np.flatnonzero(holes[:, target])
            blocks = [self._fill(grid[some], target) for some in np.array_split(rows, -(-len(rows) // BLOCK))]
            cuts = np.cumsum([part.holes[:, target].sum() for part in parts])[:-1]
            found = (np.split(np.concatenate(column), cuts) for column in zip(*blocks, strict=True))
            for part, values, confidence in zip(parts, *found, strict=True):
                if len(values):
                    part.guesses[target] = values, confidence

    def spelt(self, gaps: Gaps, parts: Sequence[Gaps]) -> dict[int, Fills]:
        """The last step. `parts` are the gaps, or their pieces, after `guess`."""
        found = {}
        for target, (place, column) in gaps.columns.items():
            if gaps.grid and (guesses := [part.guesses[target] for part in parts if target in part.guesses]):
                values, confidence = map(np.concatenate, zip(*guesses, strict=True))
                spelt = spell(gaps.grid.fields[target], values, column)
                found[place] = Fills(gaps.rows[gaps.holes[:, target]], spelt, confidence)
        return found

    def load(self) -> Self:
        """Load the language model now, rather than at the first fill that needs it."""
        if self.language:
            _ = self._model
        return self

    def believe(self, method: str, grid: Grid, target: int) -> Array:
        if method == "llm":
            return self._model.believe(grid, target)
        folds = self.states[method]
        return np.asarray(sum(classical(method).believe(state, grid, target) for state in folds) / len(folds))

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


def fills_by_row(fills: dict[int, Fills]) -> dict[int, dict[int, Any]]:
    return {
        place: dict(zip(rows.tolist(), values.to_pylist(), strict=True))
        for place, (rows, values, _) in fills.items()
    }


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
