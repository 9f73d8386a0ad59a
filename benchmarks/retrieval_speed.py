"""From a log to each sample's retrieved history, against a FAISS search for each sample.

Both have the items' vectors. The peer has a process on each core, and for each user a flat index that grows
with their history. raysys runs its `samples` stage, so it also computes every running statistic and writes it
all to disk. Both are timed from a parsed log, and then from the ratings file, which raysys also checks.
"""

import os
import shutil
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import faiss
import numpy as np

import raysys
from benchmarks.harness import Row, open_run, race
from benchmarks.movielens import EARLIER_EVENTS, read_ratings
from raysys.data.schema import Split


def search(vectors, k):
    """The places and the similarities of the nearest earlier items, for each of one user's samples."""
    faiss.omp_set_num_threads(1)
    index = faiss.IndexFlatIP(vectors.shape[1])
    scores, places = np.zeros((len(vectors), k), np.float32), np.zeros((len(vectors), k), np.int64)
    index.add(vectors[:EARLIER_EVENTS])
    for row in range(EARLIER_EVENTS, len(vectors)):
        index.search(vector := vectors[row : row + 1], k, D=scores[row : row + 1], I=places[row : row + 1])
        index.add(vector)
    return places[EARLIER_EVENTS:], scores[EARLIER_EVENTS:]


def rows(folder, run):
    data, source, found = folder / "ml-1m-half", open_run(run)[1], []
    store, count = source.store, int((source.queries["split"] >= Split.TRAIN).sum())
    ids = np.array(store.item_names["id"][1:].to_pylist(), int)
    vectors = np.zeros((ids.max() + 1, store.constants.text_width), np.float32)
    vectors[ids], recent, k = store.items.vectors[1:], store.constants.recent, store.constants.retrieved
    with TemporaryDirectory() as scratch, get_context("spawn").Pool(os.process_cpu_count()) as pool:
        copy = shutil.copytree(run, Path(scratch, "run"))

        def ours(stages, _):
            for stage in stages:
                shutil.rmtree(*copy.glob(f"stages/{stage}-*"))
            assert list(raysys.train(data, copy, until="samples", quiet=True).seconds) == stages
            return count

        def theirs(parsed, _):
            log = read_ratings(data) if parsed is None else parsed
            users = np.split(vectors[log["item"]], np.flatnonzero(log["seen"] == 0)[1:])
            found[:] = pool.starmap(search, [(user, k) for user in users], 20)
            return sum(len(places) for places, _ in found)

        rates = {
            title: race(title, partial(ours, stages), {"FAISS": partial(theirs, parsed)}, 5)
            for title, stages, parsed in (
                ("a log to retrieved histories, samples", ["samples"], read_ratings(data)),
                ("the same from the file", ["data", "samples"], None),
            )
        }
    places, scores = map(np.concatenate, zip(*found, strict=True))
    samples = source.take(np.flatnonzero(source.queries["split"] >= Split.TRAIN))
    same = np.isclose(samples.similarity[:, recent : recent + k], scores * (places >= 0), atol=1e-6).all(1)
    accuracy = f"the same similarities in {same.mean():.1%} of the samples"
    return [Row(title, *rate, 2, accuracy, same.all()) for title, rate in rates.items()]
