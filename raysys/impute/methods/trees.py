"""Gradient-boosted trees for each column, on the others' numbers, categories, atoms and frequent words."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import lightgbm as lgb
import numpy as np

from raysys.arrays import Array
from raysys.impute.grid import Grid
from raysys.impute.methods.state import State, widened

MIN_ROWS = 10
# Shared out among a column's values, of which each needs a tree in every round.
MAX_TREES = 3_000
MAX_ROUNDS = 400
PATIENCE = 10


def fit(train: Grid, held: Grid, targets: list[int]) -> State:
    state: State = {}
    (known, owners, coded), (unseen, _, _) = _features(train), _features(held)
    for target in targets:
        state[f"{target}.prior"] = train.prior(target)
        rows, checked, others = train.observed(target), held.observed(target), owners != target
        if len(rows) < MIN_ROWS or not len(checked) or not others.any():
            continue
        options = _options(len(rows))
        categories = np.flatnonzero(coded[others]).tolist()
        data = lgb.Dataset(known[rows][:, others], categorical_feature=categories, params=options).construct()
        check = lgb.Dataset(
            unseen[checked][:, others], categorical_feature=categories, reference=data, params=options
        ).construct()
        rounds = min(MAX_ROUNDS, MAX_TREES // max(train.fields[target].frequent, 1))
        for number, ((objective, label), (_, answer)) in enumerate(
            zip(_tasks(train[rows], target), _tasks(held[checked], target), strict=True)
        ):
            state[f"{target}.{number}"] = lgb.train(
                options | objective,
                data.set_label(label),
                rounds,
                [check.set_label(answer)],
                callbacks=[lgb.early_stopping(PATIENCE, verbose=False)],
            ).model_to_string()
    return state


def believe(state: State, grid: Grid, target: int) -> Array:
    field, prior = grid.fields[target], state[f"{target}.prior"]
    if f"{target}.0" not in state:
        return np.tile(prior, (len(grid), 1))
    features, owners, _ = _features(grid)
    features = features[:, owners != target]
    models = [_booster(state[f"{target}.{n}"]) for n in range(field.frequent if field.kind == "multi" else 1)]
    estimates = np.column_stack(
        [model.predict(features, num_threads=int(len(grid) < 1_000)) for model in models]
    )
    return widened(estimates[:, : field.frequent or 1], prior, field)


@lru_cache(512)
def _booster(text: str) -> Any:
    return lgb.Booster(model_str=text)


def _options(rows: int) -> dict[str, Any]:
    return {
        "learning_rate": 0.1 if rows < 5_000 else 0.15,
        "num_leaves": int(np.clip(rows**0.5 / 4, 4, 31)),
        "min_data_in_leaf": int(np.clip(rows / 30, 2, 20)),
        "min_data_per_group": int(np.clip(rows / 30, 2, 100)),
        "feature_fraction": 0.7,
        "lambda_l2": 1.0,
        "max_bin": 127,
        "max_delta_step": 3.0,
        "feature_pre_filter": False,
        "force_col_wise": True,
        "deterministic": True,
        # On a small table, threads spend longer meeting than working.
        "num_threads": int(rows < 5_000),
        "verbose": -1,
    }


def _tasks(grid: Grid, target: int) -> Iterator[tuple[dict[str, Any], Array]]:
    """The objective and the labels of each model that a column needs."""
    field = grid.fields[target]
    values = grid.cells[target][:, : 1 if field.numeric else field.frequent].toarray()
    if field.numeric:
        yield {"objective": "l2"}, values[:, 0]
    elif field.kind == "multi" or field.frequent == 1 or len(field.values) == field.frequent == 2:
        yield from (
            ({"objective": "binary"}, label) for label in values.T[: None if field.kind == "multi" else 1]
        )
    elif field.frequent:
        # The last class is every rarer value.
        label = np.column_stack([values, np.full(len(values), 0.5)]).argmax(1)
        yield {"objective": "multiclass", "num_class": field.frequent + 1}, label


def _features(grid: Grid) -> tuple[Array, Array, Array]:
    """The features, the field that each comes from, and whether it is the code of a category."""
    blocks, owners, coded = [], [], []
    for place, field in enumerate(grid.fields):
        block = grid.dense[:, grid.owners == place]
        if single := not field.numeric and field.kind != "multi" and field.frequent > 0:
            block = np.where(block.any(1), block @ np.arange(field.frequent), field.frequent)[:, None]
        blocks += [block.astype(np.float32), grid.words(place)]
        owners += [place] * (block.shape[1] + len(field.words))
        coded += [single] * block.shape[1] + [False] * len(field.words)
    return np.hstack(blocks), np.array(owners), np.array(coded, bool)
