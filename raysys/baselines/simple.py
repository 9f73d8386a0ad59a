"""Baselines on the expert's running statistics, with no neural network."""

from time import perf_counter

import lightgbm as lgb
import numpy as np
import torch
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from raysys.arrays import Array
from raysys.baselines.trial import Fitted, Trial
from raysys.features.samples import Samples
from raysys.features.statistics import BIAS, QUALITY
from raysys.features.store import FeatureStore
from raysys.training.loop import Outcome

MAX_ROUNDS = 2_000
PATIENCE = 40
# A tree that splits on a field with more values only memorises them.
MAX_CATEGORIES = 64
NEAREST = (1, 3, 15)


def biases(trial: Trial) -> Fitted:
    """A logistic regression on the user's running bias and the item's running quality."""

    def features(rows: Array) -> Array:
        return trial.samples(rows).statistics[:, [BIAS, QUALITY]]

    known, began = features(trial.train), perf_counter()
    model = LogisticRegression().fit(known, trial.queries["label"][trial.train])
    outcome = Outcome(samples=len(known), seconds=perf_counter() - began)
    return Fitted(lambda rows: model.decision_function(features(rows)), outcome)


def trees(trial: Trial) -> Fitted:
    """LightGBM on the statistics, the retrieved events, the context and the fields that have few values."""
    store, labels = trial.store, trial.queries["label"]
    user_slots, item_slots = (
        np.array([field.size <= MAX_CATEGORIES for field in vocabulary.fields], bool)[
            vocabulary.field_of_slot
        ]
        for vocabulary in (store.constants.users, store.constants.items)
    )

    def features(rows: Array) -> Array:
        samples = trial.samples(rows)
        fields = (
            store.users.tokens[samples.user][:, user_slots],
            store.items.tokens[samples.item][:, item_slots],
        )
        return np.hstack(
            [samples.statistics, _retrieved(store, samples), samples.context, *fields], dtype=np.float32
        )

    (rate, regularisation), known = trial.factors, features(trial.train)
    options = {
        "objective": "binary",
        "learning_rate": 0.06 * rate,
        "num_leaves": int(np.clip(len(known) ** 0.5 / 10, 8, 127)),
        "min_data_in_leaf": int(np.clip(len(known) / 200, 10, 200) * regularisation),
        "extra_trees": True,
        "feature_fraction": 0.4,
        "lambda_l2": 20 * regularisation,
        "cat_smooth": 100,
        "max_bin": 127,
        "num_threads": torch.get_num_threads(),
        "force_col_wise": True,
        "deterministic": True,
        "seed": trial.seed % 2**31,
        "verbose": -1,
    }
    categories, began = (
        list(range(store.constants.statistics + 3 * len(NEAREST), known.shape[1])),
        perf_counter(),
    )
    data = lgb.Dataset(known, labels[trial.train], categorical_feature=categories)
    check = data.create_valid(features(trial.validation), labels[trial.validation])

    def in_time(progress: lgb.callback.CallbackEnv) -> None:
        if perf_counter() - began > 60 * trial.budget.minutes:
            raise lgb.EarlyStopException(progress.iteration, progress.evaluation_result_list or [])

    model = lgb.train(
        options, data, MAX_ROUNDS, [check], callbacks=[lgb.early_stopping(PATIENCE, verbose=False), in_time]
    )
    outcome = Outcome(steps=model.best_iteration, samples=len(known), seconds=perf_counter() - began)
    threads = options["num_threads"]
    return Fitted(lambda rows: logit(model.predict(features(rows), num_threads=threads)), outcome)


def _retrieved(store: FeatureStore, samples: Samples) -> Array:
    """The mean surprise, rating and similarity of the nearest few events."""
    slots = slice(store.constants.recent, store.constants.recent + store.constants.retrieved)
    events, histories = samples.neighbours[:, slots], store.histories
    rating, present = histories.rating[events], events >= 0
    surprise = rating - histories.expected[events] - samples.statistics[:, [BIAS]]
    return np.column_stack(
        [
            (column * present)[:, :count].sum(1) / present[:, :count].sum(1).clip(1)
            for count in NEAREST
            for column in (surprise, rating, samples.similarity[:, slots])
        ]
    )
