"""What the benchmarks share: a finished run, and timing two contenders in turns."""

import platform
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

import torch

from raysys import Predictor
from raysys.ctr.folder import MANIFEST, Manifest
from raysys.pipeline.sample_set import SampleSet
from raysys.training.hardware import best_device

DEVICE = best_device()

type Contender = Callable[[int], int]
"""Does the work of one round, and returns how many samples that was."""


def open_run(run: str) -> tuple[Predictor, SampleSet]:
    (samples,) = Path(run).glob("stages/samples-*")
    return Predictor.load(run), SampleSet(samples)


def weighted(predictor, folder):
    """A correction of weight 0 is never computed, so such a model is copied with weight 1."""
    if predictor.needs_llm:
        return predictor.folder
    manifest = Manifest.open(predictor.folder.copy(folder))
    (folder / MANIFEST).unlink()
    manifest.model_copy(update={"llm": manifest.llm.model_copy(update={"weight": 1.0})}).seal(folder)
    return folder


def machine(device: torch.device = DEVICE) -> str:
    name = torch.cpu.get_capabilities().get("cpu_name", platform.machine())
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else name
    return f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}"


class Row(NamedTuple):
    """A line of the speed table. Rates are per second."""

    work: str
    ours: float
    peer: str
    theirs: float
    target: float
    accuracy: str
    as_accurate: bool

    @property
    def holds(self) -> bool:
        return self.ours >= self.target * self.theirs and self.as_accurate

    def __str__(self) -> str:
        ours, theirs = (
            f"{rate:,.0f}" if rate >= 1000 else f"{rate:.3g}" for rate in (self.ours, self.theirs)
        )
        rates = f"{ours} | {self.peer}, {theirs} | {self.ours / self.theirs:.1f}x"
        return (
            f"| {self.work} | {rates} | {self.target:g}x | {self.accuracy} | {'' if self.holds else 'MISSED'}"
        )


def timed(work, *arguments, **options):
    started = time.perf_counter()
    result = work(*arguments, **options)
    torch.get_device_module(DEVICE).synchronize()
    return result, time.perf_counter() - started


def race(title: str, ours: Contender, peers: dict[str, Contender], rounds: int) -> tuple[float, str, float]:
    """Our median rate, the best peer and its rate. Round 0 warms up and is not counted."""
    rates: dict[str, list[float]] = {name: [] for name in ("raysys", *peers)}
    for number in range(rounds + 1):
        for name, work in {"raysys": ours, **peers}.items():
            samples, seconds = timed(work, number)
            rates[name] += [samples / seconds] * bool(number)
    print(title)
    for name, values in rates.items():
        print(
            f"  {name:28} {median(values):10,.2f}/s  ({min(values):,.2f} to {max(values):,.2f})", flush=True
        )
    best = max(peers, key=lambda name: median(rates[name]))
    return median(rates["raysys"]), best, median(rates[best])
