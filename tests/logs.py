"""Seeded logs with a planted signal, and their samples, built without Ray."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd

from raysys.data.prepare import prepare
from raysys.data.schema import Split
from raysys.data.settings import DataSettings
from raysys.features.build import Log, build_store, describe_queries, fit_constants, list_queries
from raysys.features.settings import FeatureSettings
from raysys.features.store import FeatureStore
from raysys.knowledge.reduction import Reduction

WORDS = ["Night", "River", "Glass", "Winter", "Garden", "Iron", "Paper", "Storm", "Golden", "Silent"]
GENRES = ["Action", "Comedy", "Drama", "Horror"]
START = 1_700_000_000
SHAPE = FeatureSettings(recent=6, retrieved=4, liked=3)


def planted(users=60, items=80, events=3000, seed=0):
    """A log, its items and its users. A rating is the item's quality plus the user's taste for its genre."""
    random = np.random.default_rng(seed)
    genre, quality = random.integers(len(GENRES), size=items), random.normal(size=items)
    taste = random.normal(size=(users, len(GENRES)))
    user, item = np.divmod(random.choice(users * items, events, replace=False), items)
    liking = quality[item] + taste[user, genre[item]] + 0.4 * random.normal(size=events)
    log = pd.DataFrame(
        {
            "user": [f"u{n}" for n in user],
            "item": [f"{n:03}" for n in item],
            "rating": (3.5 + liking).round().clip(1, 5).astype(int),
            "timestamp": START + 600 * np.arange(events),
        }
    )
    catalog = pd.DataFrame(
        {
            "item": [f"{n:03}" for n in range(items)],
            "title": [f"{WORDS[n % 10]} {WORDS[n // 10 % 10]}" for n in range(items)],
            "genres": [GENRES[g] + "|Drama" * (g != 2 and n % 3 == 0) for n, g in enumerate(genre.tolist())],
            "price": random.integers(5, 50, items),
        }
    )
    people = pd.DataFrame({"user": [f"u{n}" for n in range(users)], "plan": random.choice(["a", "b"], users)})
    return log, catalog, people


def clustered():
    """Positives without times. User `u` picks among the thirty items of group `u % 4`."""
    random = np.random.default_rng(0)
    user = random.integers(300, size=4000)
    return pd.DataFrame({"user": user, "item": 30 * (user % 4) + random.geometric(0.1, 4000) % 30})


def saved(root, log, items=None, users=None):
    """The log's path, and the settings that name the other tables."""
    folder, paths = Path(mkdtemp(dir=root)), {}
    for name, frame in {"log": log, "items": items, "users": users}.items():
        if frame is not None:
            paths[name] = str(folder / f"{name}.csv")
            frame.to_csv(paths[name], index=False)
    return paths.pop("log"), paths


@dataclass
class Built:
    log: Log
    store: FeatureStore
    queries: dict

    def samples(self, split=None):
        rows = slice(None) if split is None else np.flatnonzero(self.queries["split"] == split)
        return describe_queries(self.store, self.queries, rows)

    def splits(self):
        return [self.samples(split) for split in (Split.TRAIN, Split.VALIDATION, Split.TEST)]


def build(root, log, items=None, users=None, shape=SHAPE, **settings):
    """Items get random vectors in place of their texts' embeddings."""
    path, tables = saved(root, log, items, users)
    out = Path(mkdtemp(dir=root))
    prepare(path, DataSettings(**tables, **settings), out)
    return built_from(Log.read(out), shape=shape)


def built_from(log, constants=None, shape=SHAPE):
    raw = np.random.default_rng(0).normal(size=(len(log.items), 8)).astype(np.float32)
    vectors = Reduction.fit(raw, 0)(raw, np.ones(len(raw), bool))
    constants = constants or fit_constants(log, 8, shape)
    return Built(log, build_store(log, vectors, constants), list_queries(log, constants))
