"""Fitting an imputer and filling a table: in this process when the job is small, else on Ray."""

import secrets
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.impute.filler import Filler, Fills, holes_in
from raysys.impute.fitting import fit_filler
from raysys.impute.folder import load_filler, save_filler
from raysys.impute.parsing import unique_names
from raysys.impute.settings import ImputeSettings
from raysys.knowledge.pretrained import Pretrained
from raysys.pipeline.blocks import Work, map_blocks
from raysys.pipeline.bundles import Bundle, packed, unpack, written_by
from raysys.pipeline.cluster import Cluster
from raysys.pipeline.monitor import OwnMonitor
from raysys.storage import Place
from raysys.training.monitor import Monitor

LARGE_ROWS = 200_000
BLOCK = 20_000


@dataclass
class Imputing:
    cluster: Cluster
    shared: Place
    """Where a cluster's workers may keep checkpoints."""

    def fit(
        self, table: pa.Table, settings: ImputeSettings, seed: int, only: list[int] | None, out: Path
    ) -> None:
        """Write an imputer to the new folder `out`."""
        if settings.method not in ("auto", "llm") or not self._on_ray(table):
            _fit(table, settings, seed, only, {}, out, OwnMonitor(self.cluster.display))
            return
        from raysys.pipeline.trainer import run_workers

        checkpoints = self.shared / f".imputer-{secrets.token_hex(4)}"
        self.cluster.require_shared(self.shared, written=True)
        try:
            own = self.cluster.joined and Path(settings.model).expanduser().is_dir()
            model = written_by(partial(_copy_model, settings)) if own else {}
            job = partial(_fit, table.rename_columns(unique_names(table)), settings, seed, only, model)
            run_workers(job, self.cluster, checkpoints, out)
        finally:
            checkpoints.remove()

    def fills(self, folder: Path, table: pa.Table) -> dict[int, Fills]:
        """What `Filler.fills` gives for the imputer in `folder`."""
        rows = np.unique(np.concatenate([holes_in(column) for column in table.columns]))
        parts = [rows[start : start + BLOCK] for start in range(0, len(rows), BLOCK)]
        names, plain = table.column_names, table.rename_columns([f"c{n}" for n in range(table.num_columns)])
        blocks = [plain.take(part).add_column(0, "row", pa.array(part)) for part in parts]
        if not blocks:
            return {}
        on_ray = self._on_ray(table)
        work = (
            partial(_sent_filler, packed(folder), names)
            if on_ray
            else lambda: _filler(load_filler(folder), names)
        )
        results = map_blocks("impute: filling", work, blocks, self.cluster, on_ray=on_ray)
        return _gathered(list(results), table.num_columns)

    def _on_ray(self, table: pa.Table) -> bool:
        settings = self.cluster.settings
        return bool(self.cluster.address or settings.workers > 1 or len(table) >= LARGE_ROWS)


def _copy_model(settings: ImputeSettings, out: Path) -> None:
    Pretrained.find(settings.model, None, "impute.model").copied_into(out, "model")


def _fit(
    table: pa.Table,
    settings: ImputeSettings,
    seed: int,
    only: list[int] | None,
    model: Bundle,
    out: Path,
    monitor: Monitor,
) -> None:
    """`model` has the files of one that is on the driver's disk."""
    with TemporaryDirectory(prefix="raysys-") as folder:
        unpack(model, Path(folder))
        here = settings.model_copy(update={"model": f"{folder}/model"}) if model else settings
        filler = fit_filler(table, here, seed, monitor, only)
        if monitor.leads:
            save_filler(
                replace(filler, settings=filler.settings.model_copy(update={"model": settings.model})), out
            )


def _sent_filler(bundle: Bundle, names: list[str]) -> Work:
    with TemporaryDirectory(prefix="raysys-") as folder:
        unpack(bundle, Path(folder))
        return _filler(load_filler(folder).load(), names)


def _filler(filler: Filler, names: list[str]) -> Work:
    """A block's result has its rows, and a value and a confidence for each column, null where none is due."""

    def fill(block: pa.Table) -> pa.Table:
        result = {"row": block["row"]}
        for place, (rows, values, confidence) in filler.fills(
            block.drop_columns("row").rename_columns(names)
        ).items():
            spread = pc.index_in(pa.arange(0, len(block)), pa.array(rows))
            result |= {
                f"value{place}": values.take(spread),
                f"sure{place}": pa.array(confidence).take(spread),
            }
        return pa.table(result)

    return fill


def _gathered(results: list[pa.Table], columns: int) -> dict[int, Fills]:
    table, fills = pa.concat_tables(results, promote_options="default").sort_by("row"), {}
    for place in range(columns):
        if f"sure{place}" in table.column_names:
            due = table.select(["row", f"value{place}", f"sure{place}"]).filter(
                table[f"sure{place}"].is_valid()
            )
            fills[place] = Fills(due[0].to_numpy(), due[1].combine_chunks(), due[2].to_numpy())
    return fills
