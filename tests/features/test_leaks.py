"""No feature of a sample depends on its own label or on a later event."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from raysys.expert.model import consult
from raysys.expert.settings import ExpertSettings
from raysys.expert.training import train_expert
from raysys.features.subgraphs import subgraphs
from raysys.metrics.scores import measure_all
from raysys.training.monitor import Monitor
from tests import logs


def features(built, position):
    """Everything that a model is given about the sample at this position."""
    samples = built.samples()
    return [tensor.tolist() for tensor in subgraphs(built.store, samples[samples.position == position])]


def rewritten(built, position):
    """Flip the label at a position, and give every later event another label, item and user."""
    events = {name: column.copy() for name, column in built.log.events.items()}
    events["label"][position:] ^= 1
    events["rating"][position:] = np.where(events["label"][position:], 5, 1)
    for role in ("user", "item"):
        events[role][position + 1 :] = np.random.default_rng(0).permutation(events[role][position + 1 :])
    changed = logs.built_from(replace(built.log, events=events), built.store.constants)
    # Which ids have an embedding is a fitted constant too.
    changed.store = replace(changed.store, items=built.store.items, users=built.store.users)
    return changed


def seeing(built, horizons):
    return logs.built_from(
        replace(built.log, events=built.log.events | {"horizon": horizons.astype(np.int32)}),
        built.store.constants,
    )


@pytest.mark.parametrize("protocol", ["benchmark", "production"])
@pytest.mark.parametrize("share", [0.3, 0.6, 0.85, 0.95])
def test_a_label_and_later_events_change_no_feature(build, protocol, share):
    log, items, users = logs.planted(users=12, events=600)
    built = build(log.assign(timestamp=log["timestamp"] // 2000), items, users, protocol=protocol)
    position = int(share * len(log))
    assert features(built, position)[3]
    assert features(rewritten(built, position), position) == features(built, position)

    leaky = seeing(built, np.arange(len(log)) + 1)
    assert features(rewritten(leaky, position), position) != features(leaky, position)


def pages_of_coin_flips():
    random = np.random.default_rng(0)
    page = np.arange(1200).repeat(10)
    click = random.integers(2, size=1200)[page]
    return pd.DataFrame(
        {
            "user": random.integers(100, size=1200)[page],
            "item": np.concatenate([random.choice(200, 10, replace=False) for _ in range(1200)]),
            "click": click,
            "timestamp": logs.START + 60 * page,
            "dwell": 30 * click,
        }
    )


def trained_auc(built):
    train, validation, test = built.splits()
    expert, _ = train_expert(built.store, train, validation, ExpertSettings(epochs=2), 0, Monitor())
    return measure_all(test.label, expit(consult(expert, built.store, test).logit))["auc"]


def test_coin_flips_cannot_be_learned(build):
    built = build(pages_of_coin_flips())
    assert built.log.summary.ignored == ["dwell"]
    assert trained_auc(built) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("leak", [{"protocol": "benchmark"}, {"context": ["dwell"]}])
def test_coin_flips_are_learned_through_a_leak(build, leak):
    assert trained_auc(build(pages_of_coin_flips(), **leak)) > 0.9


def test_a_late_purchase_is_unknown_until_it_happens(build):
    def history_of_second_view(events):
        rows = [("a", "view", 0), ("b", "view", 10), *events]
        rows += [(f"c{n}", kind, 100 + n) for n in range(20) for kind in ["view", "purchase"][: 1 + n % 2]]
        log = pd.DataFrame(rows, columns=["item", "event", "timestamp"]).assign(user="u")
        built = build(log.assign(timestamp=log["timestamp"] + logs.START), positive=["purchase"])
        samples, store = built.samples(), built.store
        labels = [store.histories.label[row[row >= 0]].tolist() for row in samples.neighbours[:, :6]]
        return samples.label[0], labels[1], labels[2]

    assert history_of_second_view([]) == (0, [0], [0, 0])
    assert history_of_second_view([("a", "purchase", 20)]) == (1, [0], [1, 0, 0])
    assert history_of_second_view([("a", "purchase", 5)]) == (1, [1, 0], [0, 1, 0])
