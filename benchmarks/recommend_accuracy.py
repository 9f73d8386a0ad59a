"""`recommend` against popularity and ALS. Usage: python -m benchmarks.recommend_accuracy RUN

Each user of the test split gets ten items from the whole catalog, less what they have seen, at the time of
their first test sample. The targets are the items that they then liked in that split.

Every contender knows the user's history up to then. All are fitted on the events before the split. ALS is
tuned in the same way on the validation split, and folds each user in anew.
"""

import sys
from itertools import product

import numpy as np
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks.harness import open_run
from raysys.data.schema import Split

K = 10
DISCOUNT = 1 / np.log2(np.arange(2, K + 2))
# The weight of a disliked event, factors, regularisation and confidence.
GRID = list(product((0, 0.5, 1), (4, 8, 16, 32, 64), (1, 10, 50), (0.5, 1, 3)))


class Task:
    def __init__(self, source, split):
        self.store, queries, rows = source.store, source.queries, source.rows(split)
        self.cut = queries["position"][rows].min()
        users, first = np.unique(queries["user"][rows], return_index=True)
        self.shape = len(self.store.user_names), len(self.store.item_names)
        liked = csr_matrix(
            (queries["label"][rows], (queries["user"][rows], queries["item"][rows])), self.shape
        )
        kept = np.flatnonzero(liked[users].sum(1))
        self.users, self.times = users[kept], queries["time"][rows][first][kept]
        self.targets = liked[self.users].toarray() > 0
        histories = self.store.histories
        self.owner = np.repeat(np.arange(self.shape[0]), np.diff(histories.start))
        moment = np.zeros(self.shape[0], np.int64)
        moment[self.users] = self.times
        self.known, self.fitted = histories.time < moment[self.owner], histories.position < self.cut

    def matrix(self, events, disliked):
        weights = np.where(self.store.histories.label, 1, disliked).astype(np.float32)[events]
        matrix = csr_matrix((weights, (self.owner[events], self.store.histories.item[events])), self.shape)
        matrix.eliminate_zeros()
        return matrix

    def best(self, scores):
        unseen = self.matrix(self.known, 1)[self.users].toarray() == 0
        return np.argsort(-np.where(unseen, scores, -np.inf), axis=1, kind="stable")[:, :K]

    def popular(self, disliked):
        return self.best(np.asarray(self.matrix(self.fitted, disliked).sum(0)))

    def als(self, disliked, factors, regularisation, alpha):
        """A user with no history gets the popular items."""
        model = AlternatingLeastSquares(factors, regularisation, alpha, random_state=0)
        model.fit(self.matrix(self.fitted, disliked), show_progress=False)
        own = self.matrix(self.known, disliked)[self.users]
        found = self.best(model.recalculate_user(self.users, own) @ model.item_factors.T)
        return np.where(own.getnnz(1)[:, None] > 0, found, self.popular(0))

    def raysys(self, predictor):
        names = self.store.user_names["id"].take(self.users).to_pylist()
        lists = [
            predictor.recommend(name, K, timestamp=np.datetime64(time, "us").item())["item"]
            for name, time in zip(names, self.times.tolist(), strict=True)
        ]
        return np.array([[self.store.item_row[item] for item in items] for items in lists])

    def measure(self, found):
        """Each user's recall and NDCG."""
        hits, counts = np.take_along_axis(self.targets, found, 1), self.targets.sum(1)
        return np.stack([hits.sum(1) / counts, hits @ DISCOUNT / DISCOUNT.cumsum()[counts.clip(max=K) - 1]])


def main(run: str) -> None:
    predictor, source = open_run(run)
    validation, task = Task(source, Split.VALIDATION), Task(source, Split.TEST)
    with threadpool_limits(1, "blas"):
        tried = {choice: validation.measure(validation.als(*choice)).mean(1) for choice in GRID}
        chosen = [max(GRID, key=lambda choice: tried[choice][metric]) for metric in (0, 1)]
        peers = {f"ALS {choice}": task.als(*choice) for choice in chosen}
    peers |= {"most rated": task.popular(1), "most liked": task.popular(0)}
    ours = task.measure(task.raysys(predictor))
    draws = np.random.default_rng(0).integers(len(task.users), size=(2000, len(task.users)))
    print(f"{len(task.users)} users. Recall@{K}, NDCG@{K}, and raysys's gains with 95% intervals over users")
    print(f"  {'raysys':24} {ours[0].mean():.4f}  {ours[1].mean():.4f}")
    for name, found in peers.items():
        theirs = task.measure(found)
        gains = [
            "{:+.4f} [{:+.4f}, {:+.4f}]".format(
                gain.mean(), *np.quantile(gain[draws].mean(1), [0.025, 0.975])
            )
            for gain in ours - theirs
        ]
        print(f"  {name:24} {theirs[0].mean():.4f}  {theirs[1].mean():.4f}   {'  '.join(gains)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
