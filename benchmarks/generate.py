"""A seeded log in the shape of MovieLens 25M.

Usage: python -m benchmarks.generate movies.csv OUT [SHARE [SEED]]

At a SHARE of 1 it has 162,541 users and 25,000,095 ratings over the given catalog. Each user has at least 20,
with a median near 71, and one has 32,202. Ratings come in bursts between 1995 and 2019.

The planted signal: a rating is the film's quality, plus the user's bias, plus their taste for its genres,
plus noise. truth.json has the AUC, on the last tenth of the log, of those true terms with and without the
taste. A model that beats the second has found the taste.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numba import njit
from pyarrow import csv
from sklearn.metrics import roc_auc_score

USERS, EVENTS, SHORTEST, LONGEST = 162_541, 25_000_095, 20, 32_202
FIRST, LAST = 789_652_009, 1_574_327_703


def lengths(random, users, events, longest):
    extra = np.minimum(random.lognormal(np.log(51), 1.4, users - 1), longest / 3)
    extra = random.multinomial(events - longest - SHORTEST * (users - 1), extra / extra.sum())
    return random.permutation(np.r_[SHORTEST + extra, longest])


@njit
def draw(random, counts, popularity, genres, taste):
    """Each event's item, time and taste. A user rates an item once."""
    items, times = np.empty(counts.sum(), np.int32), np.empty(counts.sum(), np.int64)
    liking, rated_by, event = np.zeros(counts.sum(), np.float32), np.full(len(popularity), -1), 0
    for user, count in enumerate(counts):
        gaps = np.where(
            random.random(count) < 0.02, random.exponential(3e6, count), random.exponential(30, count)
        )
        span = min(gaps.sum(), LAST - FIRST)
        times[event : event + count] = random.uniform(float(FIRST), LAST - span) + gaps.cumsum() * (
            span / gaps.sum()
        )
        for _ in range(count):
            item = np.searchsorted(popularity, random.random())
            while rated_by[item] == user:
                item = np.searchsorted(popularity, random.random())
            rated_by[item], items[event] = user, item
            for genre in range(genres.shape[1]):
                liking[event] += genres[item, genre] * taste[user, genre]
            event += 1
    return items, times, liking


def generate(catalog: Path, out: Path, share: float = 1, seed: int = 0) -> dict[str, float]:
    random, movies = np.random.default_rng(seed), pd.read_csv(catalog)
    longest = min(round(LONGEST * share), len(movies) * 3 // 4)
    counts = lengths(random, round(USERS * share), round(EVENTS * share), longest)
    if counts.max() > longest:
        sys.exit(f"A share of {share:g} over {len(movies):,} films leaves no room for the longest history.")
    genres = movies["genres"].str.get_dummies().to_numpy(np.float32, copy=True)
    genres /= np.sqrt(genres.sum(1, keepdims=True).clip(1))
    popularity = random.permutation((np.arange(len(movies)) + 300.0) ** -1.7).cumsum()
    taste = random.normal(0, 0.6, (len(counts), genres.shape[1]))
    items, times, liking = draw(random, counts, popularity / popularity[-1], genres, taste)
    users = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    level = 3.5 + random.normal(0, 0.45, len(movies))[items] + random.normal(0, 0.4, len(counts))[users]
    ratings = ((level + liking + random.normal(0, 0.6, len(users))) * 2).round().clip(1, 10) / 2

    out.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(catalog, out / "movies.csv")
    log = {"userId": users + 1, "movieId": movies["movieId"].to_numpy()[items], "rating": ratings}
    csv.write_csv(
        pa.table(log | {"timestamp": times}), out / "ratings.csv", csv.WriteOptions(quoting_header="none")
    )
    last = times >= np.quantile(times, 0.9)
    terms = {"with_taste": (level + liking)[last], "without_taste": level[last]}
    truth = {name: roc_auc_score(ratings[last] > 3, term) for name, term in terms.items()}
    (out / "truth.json").write_text(json.dumps(truth))
    print(
        f"{len(users):,} ratings, {len(counts):,} users; median {np.median(counts):g}, most {counts.max():,}"
    )
    return truth


if __name__ == "__main__":
    catalog, out, share, seed = [*sys.argv[1:], *["1", "0"][len(sys.argv) - 3 :]]
    print(generate(Path(catalog), Path(out), float(share), int(seed)))
