"""The expert's AUC with features removed, with and without `--impute`.

Usage: python -m benchmarks.impute_run MOVIELENS_1M_FOLDER RUN

Each movie's genres, and each user attribute, are removed with a chance of 30%.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import raysys
from raysys.metrics.intervals import paired_gain

SHARE = 0.3
FIRST_FEATURE = {"movies.dat": 2, "users.dat": 1}


def punch(source: Path, target: Path) -> None:
    random = np.random.default_rng(0)
    shutil.copy(source / "ratings.dat", target)
    for name, first in FIRST_FEATURE.items():
        rows = [line.split(b"::") for line in (source / name).read_bytes().splitlines()]
        rows = [row[:first] + [cell * (random.random() >= SHARE) for cell in row[first:]] for row in rows]
        (target / name).write_bytes(b"".join(b"::".join(row) + b"\n" for row in rows))


def main(data: str, run: str) -> None:
    scores = {}
    with TemporaryDirectory() as folder:
        punch(Path(data), Path(folder))
        for impute in (False, True):
            done = raysys.train(folder, run, until="expert", impute=impute)
            print(f"impute={impute}: AUC {done.metrics['test']['scorers']['expert']['auc']['value']:.4f}")
            rows = pd.read_parquet(done.path / "predictions.parquet")
            scores[impute] = rows["expert"].to_numpy()
    users = pd.factorize(rows["user"])[0]
    gain = paired_gain(rows["label"].to_numpy(), scores[True], scores[False], users)["auc"]
    print("difference {value:+.4f} [{low:+.4f}, {high:+.4f}]".format(**gain))


if __name__ == "__main__":
    main(*sys.argv[1:])
