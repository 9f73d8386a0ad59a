"""Torch-RecHub's DIN on a MovieLens 1M folder. It prints the seconds and the validation AUC of each check.

It has the histories' items and ratings, the film's year and first genre, and the user's fields. Batches are
cut straight from tensors, which is quicker than the library's loader. Earlier checks are not timed.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch_rechub.basic.features import SequenceFeature, SparseFeature
from torch_rechub.models.ranking import DIN
from torch_rechub.trainers import CTRTrainer

from benchmarks.movielens import EARLIER_EVENTS, read_ratings

HISTORY, WIDTH, BATCH = 30, 16, 1024
CHECKS_PER_EPOCH, PATIENCE = 4, 4


def samples(folder):
    """The columns, and the rows of the training and validation splits."""
    options = {"sep": "::", "engine": "python", "encoding": "latin-1"}
    users = pd.read_csv(folder / "users.dat", names=["user", "gender", "age", "job", "zip"], **options)
    movies = pd.read_csv(folder / "movies.dat", names=["item", "title", "genres"], **options)
    movies = movies.assign(year=movies["title"].str[-5:-1], genre=movies["genres"].str.partition("|")[0])
    log = read_ratings(folder).merge(users, "left").merge(movies[["item", "year", "genre"]], "left")
    names = ("user", "gender", "age", "job", "item", "year", "genre", "rating")
    columns = {name: pd.factorize(log[name])[0] + 1 for name in names}
    steps = np.arange(1, HISTORY + 1)
    earlier, present = np.arange(len(log))[:, None] - steps, steps <= log[["seen"]].to_numpy()
    columns |= {f"past_{name}": columns[name][earlier] * present for name in ("item", "rating")}
    # DIN attends to each sequence with a target of its own, and the target's rating is what is asked.
    columns["rating"] = np.full(len(log), columns["rating"].max() + 1)
    rows = np.flatnonzero(log["seen"] >= EARLIER_EVENTS)
    rows = rows[np.argsort(log["position"].to_numpy()[rows])]
    columns = {
        name: torch.tensor(cells)
        for name, cells in (columns | {"label": log["rating"].to_numpy() > 3}).items()
    }
    return columns, *torch.tensor(rows).tensor_split([len(rows) * 8 // 10, len(rows) * 9 // 10])[:2]


def main(folder, began, rate="3e-3"):
    torch.manual_seed(0)
    columns, train, validation = samples(Path(folder))
    label = columns.pop("label")
    fields = {name: SparseFeature(name, int(cells.max()) + 1, WIDTH) for name, cells in columns.items()}
    targets = [fields[name] for name in ("item", "rating")]
    histories = [SequenceFeature(f"past_{f.name}", f.vocab_size, WIDTH, "concat", f.name) for f in targets]
    others = [fields[name] for name in ("user", "gender", "age", "job", "year", "genre")]
    model = DIN(others, histories, targets, {"dims": [128, 64]}, {"dims": [36]})
    trainer = CTRTrainer(model, optimizer_params={"lr": float(rate), "weight_decay": 1e-5, "fused": True})

    def batches(rows):
        return (
            ({name: cells[some] for name, cells in columns.items()}, label[some])
            for some in rows.split(BATCH)
        )

    aucs, untimed = [], 0.0
    while True:
        for part in train[torch.randperm(len(train))].chunk(CHECKS_PER_EPOCH):
            trainer.train_one_epoch(batches(part))
            before = time.time()
            aucs.append(trainer.evaluate(model, batches(validation)))
            print(json.dumps([time.time() - float(began) - untimed, aucs[-1]]), flush=True)
            untimed += time.time() - before
            if len(aucs) - np.argmax(aucs) > PATIENCE:
                return


if __name__ == "__main__":
    main(*sys.argv[1:])
