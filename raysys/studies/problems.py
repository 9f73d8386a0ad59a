"""The tables that an imputation study works on, and the holes that it makes in them."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.stats import rankdata

from raysys.arrays import Array, rank_in_run
from raysys.data.prepare import prepare
from raysys.data.roles import matching
from raysys.data.tables import read_sheet
from raysys.errors import InputError, suggestion
from raysys.features.build import Log
from raysys.impute.entities import features_of
from raysys.impute.grid import Grid
from raysys.impute.markers import blank_markers
from raysys.impute.parsing import learn_fields, unique_names
from raysys.impute.settings import Kind
from raysys.pipeline.settings import Settings

MIN_ROWS = 50
USER_ROWS = 100


@dataclass(frozen=True)
class Problem:
    """The label and the rating are no part of `features`, so no imputer can see them."""

    features: pa.Table
    kinds: dict[str, Kind]
    label: Array
    rating: Array
    user: Array

    def __post_init__(self) -> None:
        if len(self.label) < MIN_ROWS:
            raise InputError(f"A study needs at least {MIN_ROWS} labelled rows, and has {len(self.label)}.")


def from_table(path: str, label: str | None, settings: Settings) -> Problem:
    """Any table with a label of two values, by default its last column. The later value is positive."""
    table = blank_markers(read_sheet(path, settings.data).table, settings.impute.missing).table
    names = unique_names(table)
    if not (found := matching(names, [label or names[-1]])):
        raise InputError(
            f"{path} has no column {label}, which --label names. {suggestion(label or '', names)}"
        )
    table = table.rename_columns(names).filter(pc.field(found[0]).is_valid())
    table = table.take(np.random.default_rng(0).permutation(len(table))[: settings.study.rows])
    values, labels = np.unique(table[found[0]].to_numpy(), return_inverse=True)
    if len(values) != 2:
        raise InputError(
            f"{found[0]} has {len(values)} values, and a label needs two. Name one with --label."
        )
    return Problem(table.drop_columns(found[0]), {}, labels, labels, np.zeros(len(labels), int))


def from_log(data: str, settings: Settings) -> Problem:
    """Up to 100 events each of a seeded draw of users, beside the users' and the items' own columns."""
    with TemporaryDirectory(prefix="raysys-") as folder:
        prepare(data, settings.data, Path(folder))
        log = Log.read(Path(folder))
    schema, events, random = log.summary.columns, log.events, np.random.default_rng(0)
    if schema.feedback != "ratings":
        raise InputError(f"{data} has no ratings, which this study predicts. Use classify, on a table.")
    turn = random.permutation(len(log.users) + 1)[events["user"]]
    rows = np.lexsort((random.random(len(turn)), turn))
    rows = rows[rank_in_run(turn[rows]) < USER_ROWS][: settings.study.rows]
    columns: dict[str, pa.ChunkedArray] = {}
    kinds: dict[str, Kind] = {}
    for role, table, own in (
        ("user", log.users, schema.user_columns),
        ("item", log.items, schema.item_columns),
    ):
        table = table.take(events[role][rows] - 1)
        described = features_of(table, own, settings.impute.missing)
        columns[role], kinds[role] = table["id"], "category"
        own_kinds = {column.name: column.kind for column in own}
        for name, cells in zip(described.column_names, described.columns, strict=True):
            unique = f"{role} {name}" if name in {*columns, "item", "time"} else name
            columns[unique], kinds[unique] = cells, own_kinds.get(name, "category")
    if schema.timed:
        columns["time"] = pa.array(events["time"][rows], pa.timestamp("us"))
    return Problem(pa.table(columns), kinds, *(events[name][rows] for name in ("label", "rating", "user")))


def draw_holes(table: pa.Table, settings: Settings, seed: int) -> Array:
    """Which cells to remove. The chance of a dependent hole grows with the rank in the first column."""
    study = settings.study
    chance = np.full(table.shape, study.share)
    if study.holes == "dependent":
        first = table.select([0])
        grid = Grid.read(first, learn_fields(first, settings.impute.model_copy(update={"kinds": {}})))
        order = grid.cells[0] @ np.arange(1, grid.fields[0].width + 1)
        chance *= 2 * (rankdata(order)[:, None] - 0.5) / len(table)
        chance[:, 0] = 0
    return np.random.default_rng(seed).random(chance.shape) < chance


def without(table: pa.Table, holes: Array) -> pa.Table:
    rows = np.arange(len(table))
    columns = [
        column.take(pa.array(rows, mask=mask)) for column, mask in zip(table.columns, holes.T, strict=True)
    ]
    return pa.table(columns, table.column_names)
