"""Each command, Python call and endpoint on a tiny input, a usual one and ten times that.

Usage: python -m benchmarks.latency FOLDER RUN [commands|scoring|python|http ...]

FOLDER holds adult/ and ml-1m-half/, and RUN is a whole run on the second. Logs are drawn by seed over 1,000
films. A command is timed once, from its start to its exit; a call is the median of three after a first.
"""

import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import machine, timed, weighted
from benchmarks.impute_tables import load, punched
from benchmarks.serve_speed import Caller
from raysys import Imputer, Predictor
from tests.server import served

EVENTS, PAIRS, READ, ITEMS, ROWS = (
    (1000, 100_000, 1_000_000), (10, 10_000, 100_000), (1, 50, 500), (1, 100, 1000), (100, 1000, 10_000)
)  # fmt: skip


def show(title, work, sizes=(None,), repeats=1):
    """A first call that is repeated is not counted."""
    cells = []
    for size in sizes:
        seconds = median([timed(work, size)[1] for _ in range(repeats)][repeats > 1 :])
        cells.append(
            (f"{size:,}: " if size else "")
            + (f"{seconds:.2f} s" if seconds > 0.1 else f"{1000 * seconds:.1f} ms")
        )
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def python(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def raysys(*arguments):
    python("-m", "raysys", *arguments)


class Timings:
    def __init__(self, folder, run, root):
        self.folder, self.root = folder, root
        self.model = weighted(Predictor.load(run), root / "model")
        self.predictor, self.random = Predictor.load(self.model), np.random.default_rng(0)
        store = self.predictor.store
        self.users = store.user_names["id"].filter(np.diff(store.histories.start) > 0).to_numpy()
        self.items = store.item_names["id"][1:].to_numpy()
        self.table = punched(load("adult", folder), 0.05, 0)

    def user(self):
        return self.random.choice(self.users)

    def some(self, count):
        return self.random.choice(self.items, count, replace=False).tolist()

    def pairs(self, count):
        """Fifty for each user."""
        users = self.random.choice(self.users, -(-count // 50)).repeat(50)[:count]
        return pd.DataFrame({"user": users, "item": self.random.choice(self.items, count)})

    def log(self, count):
        user, item = self.random.integers(1, [count // 100, 1000], (count, 2)).T
        rating = (np.sin(user) + np.sin(item) + self.random.normal(3.3, 1, count)).round().clip(1, 5)
        time = pd.to_datetime(self.random.integers(1.6e9, 1.7e9, count), unit="s")
        return pd.DataFrame({"user": user, "item": item, "rating": rating, "timestamp": time})

    def saved(self, name, make, sizes):
        for size in sizes:
            make(size).to_csv(self.root / f"{name}{size}.csv", index=False)
        return lambda size: self.root / f"{name}{size}.csv"

    def commands(self):
        root, names, movies = self.root, ["item", "title", "genres"], self.folder / "ml-1m-half/movies.dat"
        films = pd.read_csv(movies, sep="::", names=names, engine="python", encoding="latin-1")[:1000]
        films.to_csv(root / "items.csv", index=False)
        log, items = self.saved("log", self.log, EVENTS), ["--items", root / "items.csv"]
        later = self.saved(
            "later", lambda n: self.pairs(n).assign(rating=np.arange(n) % 5 + 1, timestamp=2e9), PAIRS
        )
        table, out = self.saved("table", self.table.head, ROWS), ["--out", root / "out.csv"]

        def train(size):
            options = ["--until", "expert", "--set", "expert.epochs=1"]
            raysys("train", log(size), *items, "--out", root / f"run{size}", *options)

        show("`import raysys`", lambda _: python("-c", "import raysys"), repeats=4)
        show("`--help`", lambda _: raysys("--help"), repeats=4)
        show("`inspect`, events", lambda n: raysys("inspect", log(n), *items), EVENTS)
        show("`train --until expert`, one epoch", train, EVENTS)
        show("the same with nothing to do", train, EVENTS)
        show(
            "`compare --models bias`",
            lambda n: raysys("compare", root / f"run{n}", "--models", "bias"),
            EVENTS,
        )
        show("`report`", lambda n: raysys("report", root / f"run{n}"), EVENTS)
        show("`evaluate`, events", lambda n: raysys("evaluate", root / "run100000", later(n)), PAIRS)
        show("`impute`, rows", lambda n: raysys("impute", table(n), *out), ROWS)
        study = ["--set", "study.seeds=1", "--set", "study.methods=mean", "--out", root / "study"]
        show(
            "`study`, one seed of `mean`",
            lambda n: raysys("study", "imputation", "classify", table(n), *study),
            ROWS,
        )

    def scoring(self):
        model, out, user = self.model, ["--out", self.root / "out.csv"], ["--user", self.user()]
        pairs, expert = self.saved("pairs", self.pairs, {*PAIRS, *READ}), ["--scorer", "expert"]
        show("`predict`, expert, pairs", lambda n: raysys("predict", model, pairs(n), *out, *expert), PAIRS)
        show("`predict`, LLM", lambda n: raysys("predict", model, pairs(n), *out), READ)
        show(
            "`recommend --user`, expert, k",
            lambda n: raysys("recommend", model, *user, "-k", n, *expert),
            (1, 10, 100),
        )
        everyone = (len(self.predictor.store.user_names) - 1,)
        show(
            "`recommend --all`, expert, users",
            lambda _: raysys("recommend", model, "--all", *out, *expert),
            everyone,
        )
        show("`explain`, LLM", lambda _: raysys("explain", model, *user, "--item", self.items[0]))

    def python(self):
        model, user, some = self.predictor, self.user, self.some
        show("`Predictor.load`", lambda _: Predictor.load(self.model), repeats=4)
        show("`predict`, expert, pairs", lambda n: model.predict(self.pairs(n), "expert"), PAIRS, 4)
        show("`rank`, expert, items", lambda n: model.rank(user(), some(n), "expert"), ITEMS, 4)
        show("`rank`, LLM", lambda n: model.rank(user(), some(n)), ITEMS, 4)
        show("`recommend`, expert, k", lambda n: model.recommend(user(), n, "expert"), (1, 10, 100), 4)
        show("`explain`, LLM", lambda _: model.explain(user(), *some(1)), repeats=4)
        show("`knowing`, events", lambda n: model.knowing(history=self.pairs(n).assign(rating=4)), ITEMS, 4)
        imputer = Imputer()
        show("`Imputer.fit`, rows", lambda n: imputer.fit(self.table[:n]), ROWS)
        show("`Imputer.transform`", lambda n: imputer.transform(self.table[-n:]), ROWS, 4)

    def http(self):
        Imputer().fit(self.table[:1000]).save(self.root / "imputer")
        starting = served(self.root, self.model, "--imputer", self.root / "imputer", token="")
        server, seconds = timed(starting.__enter__)
        print(f"| `serve`, until it answers | {seconds:.0f} s |")

        def post(path, **body):
            Caller(int(server.url.rpartition(":")[2]), self.predictor.store, 0).post(f"/v1/{path}", body)

        def rows(count):
            return self.table[-count:].astype(object).where(pd.notna, None).to_dict("records")

        try:
            expert, user = {"scorer": "expert"}, self.user
            show(
                "`/v1/predict`, expert, pairs",
                lambda n: post("predict", pairs=self.pairs(n).to_dict("records"), **expert),
                ITEMS,
                4,
            )
            show(
                "`/v1/rank`, expert, items",
                lambda n: post("rank", user=user(), items=self.some(n), **expert),
                ITEMS,
                4,
            )
            show("`/v1/rank`, LLM", lambda n: post("rank", user=user(), items=self.some(n)), ITEMS, 4)
            show(
                "`/v1/recommend`, expert, k",
                lambda n: post("recommend", user=user(), k=n, **expert),
                (1, 10, 100),
                4,
            )
            show("`/v1/impute`, rows", lambda n: post("impute", rows=rows(n)), (5, 100, 1000), 4)
            show("`/v1/model`", lambda _: server.send("GET", "/v1/model"), repeats=4)
        finally:
            starting.__exit__(None, None, None)


def main(folder: str, run: str, *parts: str) -> None:
    print(machine())
    with TemporaryDirectory() as root:
        timings = Timings(Path(folder), run, Path(root))
        for part in parts or ("commands", "scoring", "python", "http"):
            getattr(timings, part)()


if __name__ == "__main__":
    main(*sys.argv[1:])
