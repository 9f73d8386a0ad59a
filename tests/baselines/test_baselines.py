"""Every baseline and variant, on a log in which a rating is an item's quality plus a taste for its genre."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from raysys import InputError
from raysys.baselines import catalog, readers
from raysys.baselines.catalog import ENTRIES, MODELS
from raysys.baselines.settings import CompareSettings
from raysys.baselines.trial import Trial, fit_entry
from raysys.ctr.settings import LlmSettings
from raysys.expert.settings import ExpertSettings
from raysys.expert.training import train_expert
from raysys.knowledge.pretrained import Pretrained
from raysys.training.monitor import Monitor
from tests import logs

ARCHITECTURES = {"encoder": "bert", "t5": "t5", "llm": "llama"}


@pytest.fixture(scope="module")
def rows(built):
    return [np.flatnonzero(built.queries["split"] == split) for split in range(3)]


@pytest.fixture(scope="module")
def trial_of(built, expert, backbone, rows):
    llm = LlmSettings(
        learning_rate=1e-2, lora_targets=["q_proj", "v_proj", "up_proj"], run_length=4, cache_mib=8
    )
    base = Trial(
        built.store,
        built.queries,
        *rows[:2],
        budget=CompareSettings(epochs=4),
        expert_settings=ExpertSettings(epochs=2),
        llm=llm,
        expert=expert,
    )

    def of(name):
        kind = ENTRIES[name].pretrained
        return replace(base, pretrained=kind and Pretrained.find(backbone(ARCHITECTURES[kind]), None, ""))

    return of


def learnt(name, trial, test, tolerance):
    """The AUC. A row's score does not depend on the other rows."""
    logits = (fitted := fit_entry(ENTRIES[name], trial)).logits(test)
    np.testing.assert_allclose(fitted.logits(test[7:8]), logits[7:8], atol=tolerance)
    return roc_auc_score(trial.queries["label"][test], logits)


@pytest.mark.parametrize("name", catalog.MODEL_GROUPS["classical"])
def test_it_learns_the_planted_signal(name, trial_of, rows):
    assert learnt(name, trial_of(name), rows[2], 1e-4) > 0.72


@pytest.fixture(scope="module")
def worded(build):
    """Its title says whether an item is liked."""
    log, items, _ = logs.planted(events=1000)
    items["title"] = np.where(items["item"].astype(int) % 2, "Golden", "Storm")
    return build(log.assign(rating=np.where(log["item"].astype(int) % 2, 5, 1)), items)


@pytest.mark.parametrize("name", [*catalog.MODEL_GROUPS["text"], "elcorec"])
def test_it_learns_a_signal_in_the_titles(name, trial_of, worded, monkeypatch):
    # Random weights need more than a fine-tune's learning rate.
    monkeypatch.setattr(readers, "SETTINGS", readers.SETTINGS.model_copy(update={"learning_rate": 3e-3}))
    monkeypatch.setattr(readers, "LEAST_SAMPLES", 1600)
    monkeypatch.setattr(readers, "HISTORY", 1)
    train, validation, test = (np.flatnonzero(worded.queries["split"] == split) for split in range(3))
    trial = replace(
        trial_of(name), store=worded.store, queries=worded.queries, train=train, validation=validation
    )
    if name == "elcorec":
        trial = replace(
            trial,
            expert=train_expert(worded.store, *worded.splits()[:2], ExpertSettings(epochs=1), 0, Monitor())[
                0
            ],
        )
    # Where the hardware has bfloat16, the language model is in it.
    assert learnt(name, trial, test, 0.2 if ENTRIES[name].pretrained == "llm" else 1e-4) > 0.85


def test_a_model_without_ratings_cannot_see_them(trial_of, rows):
    def logits(name, trial):
        return fit_entry(ENTRIES[name], replace(trial, train=rows[0][:200])).logits(rows[2])

    trial = trial_of("expert-no-ratings")
    histories = trial.store.histories
    flipped = histories._replace(
        rating=-histories.rating, label=1 - histories.label, time=histories.time // 2
    )
    other = replace(trial, store=replace(trial.store, histories=flipped))
    np.testing.assert_array_equal(logits("expert-no-ratings", trial), logits("expert-no-ratings", other))
    assert not np.allclose(logits("expert-no-times", trial), logits("expert-no-times", other))


def test_prompts_with_and_without_rap_are_about_as_long(trial_of, rows):
    def lengths(name):
        trial = replace(trial_of(name), train=rows[1][:32], validation=rows[1][:4])
        return fit_entry(ENTRIES[name], trial).figures

    rap, retrieved = lengths("elcorec-flat"), lengths("rella")
    assert rap["flat_tokens"] == pytest.approx(retrieved["flat_tokens"], rel=0.3)
    assert rap["spelt_out_tokens"] > 1.5 * rap["flat_tokens"]


def test_the_first_trial_has_the_defaults_and_the_others_differ(trial_of):
    factors = [replace(trial_of("din"), number=number).factors for number in range(8)]
    assert factors[0] == (1, 1)
    assert len(set(factors)) == 8
    assert 0.25 <= np.min(factors) < 1 < np.max(factors) <= 4


def test_names_as_users_type_them():
    def chosen(text):
        return catalog.chosen(text, MODELS, catalog.MODEL_GROUPS, "model")

    assert chosen(" DIN, text,din,") == ["din", "p5", "ptab", "ctrbert", "collm", "rella"]
    assert len(chosen("all")) == 23
    with pytest.raises(InputError, match="Did you mean deepfm"):
        chosen("deep_fm")
