"""What the benchmarks share: a finished run, and timing two contenders in turns."""

import platform
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import torch

from raysys import Predictor
from raysys.pipeline.sample_set import SampleSet
from raysys.training.hardware import best_device

DEVICE = best_device()

type Contender = Callable[[int], int]
"""Does the work of one round, and returns how many samples that was."""


def open_run(run: str) -> tuple[Predictor, SampleSet]:
    (samples,) = Path(run).glob("stages/samples-*")
    return Predictor.load(run), SampleSet(samples)


def machine(device: torch.device = DEVICE) -> str:
    name = torch.cpu.get_capabilities().get("cpu_name", platform.machine())
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else name
    return f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}"


def race(title: str, ours: Contender, peers: dict[str, Contender], rounds: int) -> None:
    """Print the median rate of each, and ours over the best peer's. Round 0 warms up and is not counted."""
    rates: dict[str, list[float]] = {name: [] for name in ("raysys", *peers)}
    for number in range(rounds + 1):
        for name, work in {"raysys": ours, **peers}.items():
            started = time.perf_counter()
            samples = work(number)
            torch.get_device_module(DEVICE).synchronize()
            if number:
                rates[name].append(samples / (time.perf_counter() - started))
    print(title)
    for name, values in rates.items():
        print(f"  {name:28} {median(values):10,.2f} samples/s  ({min(values):,.2f} to {max(values):,.2f})")
    print(f"  {'ratio':28} {median(rates['raysys']) / max(median(rates[name]) for name in peers):10.1f}x")
