"""`--from` against training from scratch, on a log that has grown by 5%.

Usage: python -m benchmarks.warm_start DATA FOLDER [expert] [SEED]

DATA is a MovieLens 1M folder. The earlier run has its ratings but for the latest 5 in 105, and only the
users and films that those have. Both later runs have all of them, and the same test rows. `expert` stops
before the language model. Each run is a command of its own, in a new folder.

Last, the earlier run is refitted, and scores the ratings that it lacks, each with the history before it.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

from raysys import Predictor
from raysys.metrics.intervals import paired_gain


def shortened(data: Path, out: Path) -> Path:
    out.mkdir(parents=True)
    ratings = [line.split(b"::") for line in (data / "ratings.dat").read_bytes().splitlines()]
    ratings = sorted(ratings, key=lambda cells: int(cells[3]))[: round(len(ratings) / 1.05)]
    (out / "ratings.dat").write_bytes(b"\n".join(map(b"::".join, ratings)))
    for column, name in enumerate(["users.dat", "movies.dat"]):
        known, lines = {cells[column] for cells in ratings}, (data / name).read_bytes().splitlines()
        (out / name).write_bytes(b"\n".join(line for line in lines if line.split(b"::")[0] in known))
    return out


def train(*arguments):
    subprocess.run(
        [sys.executable, "-m", "raysys", "train", *arguments], check=True, stdout=subprocess.DEVNULL
    )


def main(data: str, folder: str, until: str = "llm", seed: str = "0") -> None:
    root, options = Path(folder), ["--set", f"seed={seed}", *["--until", "expert"] * (until == "expert")]
    runs = {
        "earlier": [shortened(Path(data), root / "data")],
        "scratch": [data],
        "warm": [data, "--from", root / "earlier"],
    }
    for name, arguments in runs.items():
        began = time.perf_counter()
        train(*arguments, "--out", root / name, *options)
        metrics = json.loads((root / name / "metrics.json").read_text())
        loops = ", ".join(f"{model} {found['seconds']:.0f} s" for model, found in metrics["training"].items())
        auc = metrics["test"]["scorers"]["expert"]["auc"]["value"]
        print(
            f"{name:8} AUC {auc:.4f}; training: {loops}; command {time.perf_counter() - began:.0f} s",
            flush=True,
        )
    scratch, warm = (pd.read_parquet(root / name / "predictions.parquet") for name in ("scratch", "warm"))
    columns = (warm["label"], warm["expert"], scratch["expert"], warm["user"].astype(int))
    print("warm - scratch:", paired_gain(*(column.to_numpy() for column in columns))["auc"])

    log = pd.read_csv(
        Path(data, "ratings.dat"), sep="::", engine="python", names=["user", "item", "rating", "timestamp"]
    )
    later = log.sort_values("timestamp", kind="stable")[round(len(log) / 1.05) :]
    scores = [Predictor.load(root / "earlier").knowing(history=later).predict(later, "expert")]
    train(*runs["earlier"], "--out", root / "earlier", "--refit", *options)
    scores.insert(0, Predictor.load(root / "earlier").knowing(history=later).predict(later, "expert"))
    print(
        "refitted - not:",
        paired_gain((later["rating"] > 3).to_numpy(int), *scores, later["user"].to_numpy())["auc"],
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
