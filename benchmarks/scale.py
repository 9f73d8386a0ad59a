"""From CSV to samples and on to an expert, at the size of MovieLens 25M.

Usage: python -m benchmarks.scale movies.csv FOLDER [all]

It generates logs of 2.5 and 25 million events, and runs `raysys train` on each in a command of its own. The
catalog is embedded beforehand. Memory is the peak of the summed PSS of all processes, sampled twice a second.
The expert gets three epochs. `all` then stores every sample, and not only those that the expert will read.
"""

import json
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.generate import generate

LOAD = "import time; began = time.time(); from raysys import Predictor; Predictor.load({!r}).rank(1, [1]); "
LOAD += "print(f'The model loads and ranks in {{time.time() - began:.1f}} s')"


def memory(process):
    total = 0
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):
            total += each.memory_full_info().pss
    return total


def train(title, data, run, *options):
    began, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "raysys", "train", data, "--out", run, *options])
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, memory(process))
        time.sleep(0.5)
    assert process.returncode == 0
    size = sum(path.stat().st_size for path in run.rglob("*"))
    print(
        f"== {title}: {time.perf_counter() - began:.0f} s, {peak / 2**30:.1f} GiB, run {size / 1e9:.1f} GB",
        flush=True,
    )


def main(catalog: str, folder: str, stored: str = "") -> None:
    root = Path(folder)
    for name, share in (("small", 0.1), ("large", 1)):
        if not (root / name).exists():
            generate(Path(catalog), root / name, share)
    train("embedding the catalog", root / "small", root / "run", "--until", "embeddings")
    for name in ("small", "large"):
        for stage in ("data", "samples"):
            for old in (root / "run").glob(f"stages/{stage}-*"):
                shutil.rmtree(old)
        train(f"{name}, CSV to samples", root / name, root / "run", "--until", "samples")
    train(
        "large, on to a model", root / "large", root / "run", "--until", "expert", "--set", "expert.epochs=3"
    )
    metrics = json.loads((root / "run/metrics.json").read_text())
    print(
        "Test AUC",
        metrics["test"]["scorers"]["expert"]["auc"],
        "; truth",
        (root / "large/truth.json").read_text(),
    )
    subprocess.run([sys.executable, "-c", LOAD.format(str(root / "run"))], check=True)
    if stored == "all":
        for old in [*(root / "run").glob("stages/data-*"), *(root / "run").glob("stages/samples-*")]:
            shutil.rmtree(old)
        options = ["--until", "samples", "--set", "expert.max_samples=25000000"]
        train("large, CSV to all samples", root / "large", root / "run", *options)


if __name__ == "__main__":
    main(*sys.argv[1:])
