import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score

from raysys.metrics.intervals import estimate, paired_gain
from raysys.metrics.scores import METRICS, user_auc


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(1, 9), st.integers(0, 3)), max_size=40))
def test_metrics_equal_scikit_learns(rows):
    labels, tenths, weights = np.array([(0, 5, 1), (1, 5, 1), *rows]).T
    scores = tenths / 10
    assert {
        name: metric(labels, scores, np.arange(len(labels)))(weights) for name, metric in METRICS.items()
    } == pytest.approx(
        {
            "auc": roc_auc_score(labels, scores, sample_weight=weights),
            "logloss": log_loss(labels, scores, sample_weight=weights),
            "accuracy": accuracy_score(labels, scores > 0.5, sample_weight=weights),
        }
    )


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    scores = random.uniform(0.1, 0.9, 300)
    return (random.random(300) < scores).astype(int), scores, np.arange(300)


def test_copies_of_a_users_rows_do_not_narrow_an_interval(rows):
    once = estimate(*rows)["auc"]
    assert once["low"] < once["value"] < once["high"]
    assert estimate(*(column.repeat(9) for column in rows))["auc"] == pytest.approx(once)


def test_a_paired_interval_finds_a_gain_that_separate_ones_miss(rows):
    labels, scores, users = rows
    better = scores + 0.005 * labels
    assert paired_gain(labels, better, scores, users)["auc"]["low"] > 0
    assert estimate(labels, better, users)["auc"]["low"] < estimate(*rows)["auc"]["value"]


def test_what_is_undefined_is_none(rows):
    labels, scores, users = rows
    assert estimate(0 * labels, scores, users)["auc"] == {"value": None, "low": None, "high": None}
    assert estimate(labels, scores, 0 * users)["auc"]["low"] is None


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 4), st.integers(0, 3)), min_size=1, max_size=60))
def test_per_user_auc_is_the_mean_of_scikit_learns(rows):
    labels, scores, users = np.array(rows).T
    mixed = [users == user for user in set(users) if len(set(labels[users == user])) == 2]
    total = sum(own.sum() * roc_auc_score(labels[own], scores[own]) for own in mixed)
    expected = total / sum(own.sum() for own in mixed) if mixed else np.nan
    assert user_auc(labels, scores, users) == pytest.approx(expected, nan_ok=True)
