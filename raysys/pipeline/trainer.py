"""Ray Train around the training loop: workers, checkpoints, retries and progress."""

import json
import math
import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from time import monotonic
from typing import Any

import ray.train
import torch
from ray.experimental import internal_kv
from ray.train.torch import TorchTrainer

from raysys.errors import InputError, UnreachableError
from raysys.files import is_disk_full
from raysys.pipeline.bundles import Bundle, unpack, written_by
from raysys.pipeline.capacity import Pool
from raysys.pipeline.cluster import Cluster
from raysys.pipeline.display import Display
from raysys.pipeline.rendezvous import torch_config
from raysys.pipeline.signals import signals_kept
from raysys.storage import Place
from raysys.training.monitor import CHECKPOINT, Monitor

type Job = Callable[[Path, Monitor], None]
"""The first worker writes its results into the folder."""

PROGRESS_SECONDS = 0.5
PATIENCE_SECONDS = 120


def run_workers(job: Job, cluster: Cluster, checkpoints: Place, out: Path) -> None:
    """Run `job` on each worker. A later call with the same `checkpoints` resumes from them."""
    pool, settings, board = cluster.connect(), cluster.settings, f"raysys-{secrets.token_hex(8)}"
    with TemporaryDirectory(prefix="raysys-") as meeting:
        trainer = TorchTrainer(
            # Ray's annotations describe its first Train API, in which a worker returned nothing.
            lambda: _work(job, pool, board, settings.checkpoint_seconds),  # type: ignore[arg-type]
            torch_config=torch_config(Path(meeting), gpus=bool(pool.gpus)),
            scaling_config=ray.train.ScalingConfig(
                num_workers=pool.size,
                use_gpu=bool(pool.gpus),
                resources_per_worker={"CPU": pool.cpus} | ({"GPU": pool.gpus} if pool.gpus else {}),
            ),
            run_config=ray.train.RunConfig(
                name=checkpoints.name,
                storage_path=checkpoints.parent.path,
                storage_filesystem=checkpoints.system,
                checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
                failure_config=ray.train.FailureConfig(max_failures=settings.retries),
            ),
        )
        finished = Event()
        watcher = Thread(target=_watch, args=(board, cluster.display, finished), daemon=True)
        watcher.start()
        try:
            with signals_kept():
                result = trainer.fit().return_value  # type: ignore[attr-defined]
        finally:
            finished.set()
            watcher.join()
    internal_kv._internal_kv_del(board)
    if isinstance(result, Exception):
        raise result
    unpack(result, out)


def _work(job: Job, pool: Pool, board: str, interval: float) -> Bundle | Exception:
    """Errors that no retry would mend are returned: Ray would retry them and wrap them in tracebacks."""
    pool.enter()
    try:
        return written_by(lambda out: job(out, _RayMonitor(board, interval)))
    except Exception as error:
        mendable = isinstance(error, InputError) and not isinstance(error, UnreachableError)
        if mendable or (pool.size == 1 and is_disk_full(error)):
            return error
        raise


def _watch(board: str, display: Display, finished: Event) -> None:
    last, began = None, monotonic()
    while not finished.wait(PROGRESS_SECONDS):
        if (text := internal_kv._internal_kv_get(board)) not in (None, last):
            display.progress(*json.loads(last := text))
        elif last is None and monotonic() - began > PATIENCE_SECONDS:
            display.say("  The workers have not begun. `ray status` shows what they wait for.")
            began = math.inf


class _RayMonitor(Monitor):
    """Progress goes through Ray's key-value store: `ray.train.report` would make all workers wait."""

    def __init__(self, board: str, interval: float) -> None:
        self.board, self.shown, self.checkpoint_seconds = board, 0.0, interval
        self.leads = ray.train.get_context().get_world_rank() == 0

    def progress(
        self, title: str, done: int, total: int, note: str = "", figures: Mapping[str, float] | None = None
    ) -> None:
        if self.leads and (done == total or monotonic() - self.shown >= PROGRESS_SECONDS):
            self.shown = monotonic()
            internal_kv._internal_kv_put(self.board, json.dumps([title, done, total, note, figures]))

    def save(self, checkpoint: dict[str, Any]) -> None:
        with TemporaryDirectory() as folder:
            if self.leads:
                torch.save(checkpoint, Path(folder) / CHECKPOINT)
            saved = ray.train.Checkpoint.from_directory(folder) if self.leads else None
            ray.train.report({"steps": checkpoint["outcome"]["steps"]}, saved)

    def restore(self) -> dict[str, Any] | None:
        if (checkpoint := ray.train.get_checkpoint()) is None:
            return None
        with checkpoint.as_directory() as folder:
            state: dict[str, Any] = torch.load(Path(folder) / CHECKPOINT, "cpu", weights_only=True)
        return state
