"""Fitting the pick model: weights on validation data, then factors on all events up to its end."""

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import log_softmax
from sklearn.utils.extmath import randomized_svd

from raysys.arrays import Array
from raysys.ctr.picks import CANDIDATES, SIGNALS, Picker, PickModel, picked, with_like
from raysys.expert.base import Expert
from raysys.expert.model import consult
from raysys.features.scan import Queries
from raysys.features.store import FeatureStore
from raysys.knowledge.reduction import unit

MIN_FACTORS, MAX_FACTORS = 16, 64
LIKE_FACTORS = 8
LESSONS = 400
# Where validation data is scarce, the weights stay near these.
PRIOR_WEIGHTS = np.array([2.0, 1.0, 1.0, 0.6, 0.5, 0.4, 1.0])


def fit_picks(store: FeatureStore, expert: Expert, moments: Queries, validation_end: int) -> PickModel:
    """`moments` are validation samples. After each, what its user went on to like should come first."""
    model = PickModel(*collaborative(store, store.constants.train_end), PRIOR_WEIGHTS)
    picker, histories, lessons = Picker(store, model), store.histories, []
    ends = store.at(*moments[:3], np.full(len(moments.user), validation_end)).seen
    for row in range(min(LESSONS, len(ends))):
        query = moments.take(np.array([row]))
        later = slice(*(histories.start[query.user[0]] + [query.seen[0], ends[row]]))
        liked = histories.item[later][histories.label[later] == 1]
        items, signals = picker.candidates(store, query, CANDIDATES, np.zeros(0, int))
        if (hits := np.isin(items, liked)).any():
            context = np.tile(store.constants.context.unknown, (len(items), 1))
            like = consult(expert, store, store.describe(query.about(items), context)).logit
            lessons.append((with_like(signals, like), hits / hits.sum()))

    def cost(weights: Array) -> tuple[float, Array]:
        slope = (weights - PRIOR_WEIGHTS) / PRIOR_WEIGHTS**2
        total = slope @ (weights - PRIOR_WEIGHTS) / 2
        for signals, target in lessons:
            log_chance = log_softmax(signals @ weights)
            total -= target @ log_chance
            slope += (np.exp(log_chance) - target) @ signals
        return total, slope

    weights = minimize(cost, PRIOR_WEIGHTS, jac=True, bounds=[(0, None)] * len(SIGNALS)).x
    return PickModel(*collaborative(store, validation_end), weights)


def collaborative(store: FeatureStore, end: int) -> tuple[Array, Array, Array]:
    """Truncated SVDs of who picked what, with busy users and popular items damped, and of who liked what."""
    histories, items = store.histories, len(store.items.id)
    kept = picked(store, slice(None)) & (histories.position < end)
    user = np.repeat(np.arange(len(histories.start) - 1, dtype=np.int32), np.diff(histories.start))[kept]
    item = histories.item[kept]
    counts = np.bincount(item, minlength=items)
    recent = np.bincount(item[histories.position[kept] >= 0.9 * end], minlength=items)
    damping = (np.bincount(user)[user] ** -0.5 * counts[item] ** -0.25).astype(np.float32)
    matrix = csr_array((damping, (user, item)), shape=(len(histories.start) - 1, items))
    size = min(matrix.shape)
    factors = min(max(MIN_FACTORS, size // 100), MAX_FACTORS, max(1, size // 4))
    _, _, axes = randomized_svd(matrix, factors, n_iter=4, random_state=0)
    vectors = unit(axes.T) * (counts > 0)[:, None]
    matrix = csr_array((histories.label[kept].astype(np.float32), (user, item)), shape=matrix.shape)
    _, sizes, axes = randomized_svd(matrix, min(LIKE_FACTORS, factors), n_iter=4, random_state=0)
    likes = axes.T * sizes / np.hypot(sizes, sizes[-1]).clip(1e-9)
    popularity = np.log1p(np.column_stack([counts, recent]))
    return vectors.astype(np.float32), likes.astype(np.float32), popularity.astype(np.float32)
