"""The imputation paper's three studies: remove cells, fill them in each way, and train DLRM on the result."""

import json
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.stats import t as student

from raysys.arrays import Array
from raysys.errors import InputError
from raysys.files import check_writable, digest, published
from raysys.impute.filler import filled
from raysys.impute.fitting import fit_filler
from raysys.impute.grid import Grid
from raysys.impute.parsing import learn_fields
from raysys.impute.settings import ImputeSettings
from raysys.pipeline.display import Display
from raysys.pipeline.settings import Settings
from raysys.studies import measures
from raysys.studies.dlrm import predict_test
from raysys.studies.problems import Problem, draw_holes, from_log, from_table, without
from raysys.training.monitor import Monitor

type Task = Literal["classify", "rank", "regress"]

FILLS = "fills"


def study_imputation(
    task: Task, data: str, out: Path, label: str | None, settings: Settings, display: Display
) -> dict[str, Any]:
    """Write `out / TASK.json`. Filled tables are kept in `out`, for a rerun and for the other tasks."""
    check_writable(out)
    if out.exists() and not (out / FILLS).is_dir() and (out.is_file() or any(out.iterdir())):
        raise InputError(
            f"{out} exists and is not a study's folder, so it was left alone. Choose another --out."
        )
    problem = from_table(data, label, settings) if task == "classify" else from_log(data, settings)
    study, impute = settings.study, settings.impute
    impute = impute.model_copy(
        update={"kinds": problem.kinds | impute.kinds, "minutes": impute.minutes or study.minutes}
    )
    runs: dict[str, list[dict[str, float]]] = {method: [] for method in study.methods}
    for seed in range(settings.seed, settings.seed + study.seeds):
        holes = draw_holes(problem.features, settings, seed)
        gappy, rows = without(problem.features, holes), len(problem.label)
        parts = np.split(np.random.default_rng([seed, 1]).permutation(rows), [rows * 6 // 10, rows * 8 // 10])
        # Every method's table is read by the same fields, which know only the observed training cells.
        fields = learn_fields(gappy.take(parts[0]), impute)
        truth = Grid.read(problem.features, fields)
        for method in study.methods:
            display.progress("study", sum(map(len, runs.values())), len(runs) * study.seeds, method)
            own = impute.model_copy(update={"method": method})
            grid = Grid.read(gappy if method == "none" else _filled(gappy, parts[0], own, seed, out), fields)
            result = _downstream(task, problem, grid, parts, seed)
            if method != "none":
                result["fill error"] = measures.fill_error(truth[parts[2]], grid[parts[2]], holes[parts[2]])
            runs[method].append(result)
    results = {method: _summarised(seeds) for method, seeds in runs.items()}
    report = {"task": task, "rows": rows, "study": study.model_dump(), "results": results, "seeds": runs}
    (out / FILLS).mkdir(parents=True, exist_ok=True)
    with published(out / f"{task}.json") as draft:
        draft.write_text(json.dumps(report, indent=2), "utf-8")
    return report


def _filled(gappy: pa.Table, train: Array, settings: ImputeSettings, seed: int, out: Path) -> pa.Table:
    cells = [str(column.to_pylist()) for column in gappy.columns]
    path = (
        out
        / FILLS
        / f"{settings.method}-{digest(cells, gappy.column_names, settings.model_dump(), seed)}.parquet"
    )
    if not path.exists():
        filler = fit_filler(gappy.take(train), settings, seed, Monitor())
        with published(path) as draft:
            pq.write_table(filled(gappy, filler.fills(gappy)), draft)
    return pq.read_table(path)


def _downstream(task: Task, problem: Problem, grid: Grid, parts: list[Array], seed: int) -> dict[str, float]:
    target, test = problem.rating if task == "regress" else problem.label, parts[2]
    predicted = predict_test(grid, target, parts, seed, binary=task != "regress")
    if task == "rank":
        return measures.ranking(target[test], predicted, problem.user[test])
    return (measures.regression if task == "regress" else measures.classification)(target[test], predicted)


def _summarised(seeds: list[dict[str, float]]) -> dict[str, dict[str, float | None]]:
    """Each metric's mean, and the half-width of its 95% Student interval over the seeds."""
    count, summary = len(seeds), {}
    for name in seeds[0]:
        values = np.array([seed[name] for seed in seeds])
        margin = float(student.ppf(0.975, count - 1) * values.std(ddof=1) / count**0.5) if count > 1 else None
        summary[name] = {"mean": float(values.mean()), "margin": margin}
    return summary
