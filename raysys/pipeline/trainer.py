"""Ray Train around the training loop: workers, checkpoints, retries and progress."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from time import monotonic
from typing import Any

import ray.train
import torch
from ray.train.torch import TorchTrainer

from raysys.errors import InputError
from raysys.files import published, remove
from raysys.pipeline.cluster import Pool
from raysys.pipeline.display import Display
from raysys.pipeline.rendezvous import torch_config
from raysys.pipeline.signals import signals_kept
from raysys.training.monitor import Monitor

type Job = Callable[[Monitor], None]

RETRIES = 2
PROGRESS_SECONDS = 0.5
CHECKPOINT = "state.pt"


def run_workers(job: Job, pool: Pool, display: Display, out: Path) -> None:
    """Run `job` on each worker. `out` is the draft of a stage; the same stage resumes from its checkpoint."""
    name = "-".join(out.name.split("-")[-2:])
    storage, board = out.parent / ".checkpoints", out / ".progress"
    trainer = TorchTrainer(
        # Ray's annotations describe its first Train API, in which a worker returned nothing.
        lambda: _work(job, pool, board),  # type: ignore[arg-type]
        torch_config=torch_config(storage / name, gpus=bool(pool.gpus)),
        scaling_config=ray.train.ScalingConfig(
            num_workers=pool.size,
            use_gpu=bool(pool.gpus),
            resources_per_worker={"CPU": pool.cpus} | ({"GPU": pool.gpus} if pool.gpus else {}),
        ),
        run_config=ray.train.RunConfig(
            name=name,
            storage_path=str(storage),
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
            failure_config=ray.train.FailureConfig(max_failures=RETRIES),
        ),
    )
    finished = Event()
    watcher = Thread(target=_watch, args=(board, display, finished), daemon=True)
    watcher.start()
    try:
        with signals_kept():
            complaint = trainer.fit().return_value  # type: ignore[attr-defined]
    finally:
        finished.set()
        watcher.join()
    remove(board)
    for old in storage.glob(f"{name.split('-')[0]}-*"):
        remove(old)
    if complaint:
        raise InputError(complaint)


def _work(job: Job, pool: Pool, board: Path) -> str | None:
    """The user's errors are returned: Ray would retry them and wrap them in tracebacks."""
    pool.enter()
    try:
        job(_RayMonitor(board))
    except InputError as error:
        return str(error)
    return None


def _watch(board: Path, display: Display, finished: Event) -> None:
    last = None
    while not finished.wait(PROGRESS_SECONDS):
        with suppress(FileNotFoundError):
            if (text := board.read_text()) != last:
                display.progress(*json.loads(last := text))


class _RayMonitor(Monitor):
    def __init__(self, board: Path) -> None:
        self.board, self.shown = board, 0.0
        self.leads = ray.train.get_context().get_world_rank() == 0

    def progress(self, title: str, done: int, total: int, note: str = "") -> None:
        if self.leads and monotonic() - self.shown >= PROGRESS_SECONDS:
            self.shown = monotonic()
            with published(self.board) as draft:
                draft.write_text(json.dumps([title, done, total, note]))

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
