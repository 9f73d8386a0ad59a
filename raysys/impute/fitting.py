"""Fitting an imputer. Each method is judged on rows that it did not learn from, column by column."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from raysys.arrays import Array
from raysys.errors import InputError
from raysys.impute.beliefs import blend, choose, confidence_curve, judge
from raysys.impute.filler import Filler, Plan, holes_in
from raysys.impute.grid import Grid
from raysys.impute.methods import BLENDED, classical
from raysys.impute.parsing import learn_fields
from raysys.impute.settings import ImputeSettings
from raysys.training.monitor import Monitor

FOLDS = 5
HELD_ROWS = 3_000
"""A larger table has one fold, of at most this many rows."""
LLM_HELD_ROWS = 500
# `auto` tries the language model on a column of few values that the other methods leave much to gain on.
LLM_MIN_ROWS, LLM_MAX_VALUES, LLM_ROOM = 200, 64, 0.2


def fit_filler(
    table: pa.Table, settings: ImputeSettings, seed: int, monitor: Monitor, only: list[int] | None = None
) -> Filler:
    """Learn to fill the columns at the places `only`, by default all. A hole is a null or a NaN."""
    if not len(table) or not table.num_columns:
        raise InputError("The table has no rows to learn from. It needs rows below its header.")
    gappy = [place for place, column in enumerate(table.columns) if len(holes_in(column))]
    table = table.take(np.random.default_rng(seed).permutation(len(table))[: settings.max_rows])
    grid = Grid.read(table, learn_fields(table, settings))
    targets = [t for t, field in enumerate(grid.fields) if not field.empty and (only is None or t in only)]
    fitting = _Fitting(Filler(settings, grid.fields, {}, {}), grid, _folds(len(grid)), seed, monitor)
    method = settings.method
    fitting.fit_classical(
        BLENDED if method == "auto" else ("mean",) if method in ("llm", "mean") else ("mean", method), targets
    )
    if method == "llm" and targets:
        fitting.fit_language(list(range(len(grid.fields))), targets)
    elif method == "auto" and settings.llm_rows and len(grid) >= LLM_MIN_ROWS:
        context = [place for place, field in enumerate(grid.fields) if field.worded]
        wanted = [
            t for t in targets if (t in gappy or not gappy) and set(context) - {t} and fitting.has_room(t)
        ]
        if wanted:
            fitting.fit_language(context, wanted)
    return fitting.pruned()


def _folds(rows: int) -> list[Array]:
    """The held-out rows of each fold."""
    if rows > HELD_ROWS:
        return [np.arange(min(HELD_ROWS, rows // FOLDS))]
    return np.array_split(np.arange(rows), FOLDS) if rows >= 2 * FOLDS else [np.arange(0)]


@dataclass
class _Fitting:
    filler: Filler
    grid: Grid
    folds: list[Array]
    seed: int
    monitor: Monitor

    def fit_classical(self, methods: tuple[str, ...], targets: list[int]) -> None:
        filler, parts = self.filler, [self._parts(held) for held in self.folds]
        for done, method in enumerate(methods):
            self.monitor.progress("impute: fitting", done, len(methods), method)
            filler.states[method] = [classical(method).fit(train, held, targets) for train, held in parts]
        for target in targets:
            rows = np.intersect1d(np.concatenate(self.folds), self.grid.observed(target))
            if not len(rows):
                filler.plans[target] = Plan(weights={"mean" if len(methods) > 2 else methods[-1]: 1})
                continue
            beliefs = {method: self._held_belief(method, rows, target) for method in methods}
            auto = filler.settings.method == "auto"
            weights = (
                blend(list(beliefs.values()), self.grid.cells[target][rows])
                if auto
                else np.eye(len(methods))[-1]
            )
            filler.plans[target] = self._plan(target, rows, beliefs, dict(zip(methods, weights, strict=True)))

    def has_room(self, target: int) -> bool:
        field, plan = self.grid.fields[target], self.filler.plans[target]
        if field.numeric or field.worded or not 1 < len(field.values) <= LLM_MAX_VALUES:
            return False
        return (plan.error or 0) > LLM_ROOM * (plan.mean_error or 0)

    def fit_language(self, context: list[int], targets: list[int]) -> None:
        from raysys.impute.tuning import tune  # Transformers takes seconds to import.

        filler, settings = self.filler, self.filler.settings
        train, held = self._parts(self.folds[0])
        useful = np.flatnonzero(train.filled[:, targets].any(1))[: max(settings.llm_rows, 1)]
        filler.language, state = tune(
            train[useful], held, context, targets, settings, self.seed, self.monitor
        )
        filler.states["llm"] = [state]
        for target in targets:
            rows = np.intersect1d(self.folds[0][:LLM_HELD_ROWS], self.grid.observed(target))
            if settings.method == "llm" and (not len(rows) or self.grid.fields[target].kind == "text"):
                filler.plans[target] = Plan(weights={"llm": 1})
            elif len(rows):
                filler.plans[target] = self._with_language(target, rows)

    def pruned(self) -> Filler:
        filler = self.filler
        used = {method for plan in filler.plans.values() for method in plan.weights}
        filler.states = {method: folds for method, folds in filler.states.items() if method in used}
        filler.language = filler.language if "llm" in used else None
        return filler

    def _with_language(self, target: int, rows: Array) -> Plan:
        plan = self.filler.plans[target]
        beliefs = {method: self._held_belief(method, rows, target) for method in {"mean", *plan.weights}}
        beliefs["llm"], share = self.filler.believe("llm", self.grid[rows], target), 1.0
        if self.filler.settings.method == "auto":
            others = sum(weight * beliefs[method] for method, weight in plan.weights.items())
            share = blend([np.asarray(others), beliefs["llm"]], self.grid.cells[target][rows])[1]
        weights = {method: weight * (1 - share) for method, weight in plan.weights.items()} | {"llm": share}
        return self._plan(target, rows, beliefs, weights) if share else plan

    def _parts(self, held: Array) -> tuple[Grid, Grid]:
        return self.grid[np.setdiff1d(np.arange(len(self.grid)), held)], self.grid[held]

    def _held_belief(self, method: str, rows: Array, target: int) -> Array:
        """Each row's belief from the fold that held it out."""
        parts = zip(
            (np.intersect1d(held, rows) for held in self.folds), self.filler.states[method], strict=True
        )
        return np.vstack(
            [classical(method).believe(state, self.grid[some], target) for some, state in parts if len(some)]
        )

    def _plan(self, target: int, rows: Array, beliefs: dict[str, Array], weights: dict[str, float]) -> Plan:
        field, truth = self.grid.fields[target], self.grid.cells[target][rows]
        weights = {method: float(weight) for method, weight in weights.items() if weight}
        belief = sum(weight * beliefs[method] for method, weight in weights.items())
        choice = choose(field, np.asarray(belief), bounded="zero" not in weights)
        error, credit = judge(field, choice, truth)
        plain, _ = judge(field, choose(field, beliefs["mean"]), truth)
        return Plan(
            weights=weights,
            error=error,
            mean_error=plain,
            curve=confidence_curve(field, choice.signal, credit),
        )
