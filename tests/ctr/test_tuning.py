"""The prompt, the injected token and fine-tuning, without Ray."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from safetensors.torch import load_file, save_file
from scipy.special import expit

from raysys.ctr.injection import InjectedLlm, correction_weight
from raysys.ctr.prompt import Prompter
from raysys.ctr.settings import LlmSettings
from raysys.ctr.tuning import prepare_tuning
from raysys.errors import InputError
from raysys.knowledge.pretrained import Pretrained
from raysys.metrics.scores import measure_all
from raysys.training.loop import fit
from raysys.training.monitor import Monitor
from raysys.training.weights import snapshot, trainable

EVERY_KIND = pytest.mark.parametrize(
    ("architecture", "layout"),
    [(name, layout) for name in ("llama", "gpt2") for layout in ("masked", "flat")],
)


@pytest.fixture(scope="module")
def source(backbone):
    return lambda architecture: Pretrained.find(backbone(architecture), None, "llm.model")


@pytest.fixture(scope="module")
def tuning(built, expert, source):
    def tuning(architecture, samples=64, **settings):
        train, validation, _ = built.splits()
        settings = LlmSettings(precision="float32", learning_rate=1e-2, **settings)
        return prepare_tuning(
            built.store, expert, train[:samples], validation, source(architecture), settings, 0
        )

    return tuning


def read(task, model=None, rows=slice(None)):
    samples, advice = task.validation
    return (model or task.model).read(task.prompter, samples[rows], advice.token[rows])


@EVERY_KIND
def test_yes_and_no_come_from_the_tokenizer(built, source, architecture, layout):
    tokenizer = source(architecture).tokenizer()
    prompter = Prompter(tokenizer, 1024, built.store, LlmSettings(layout=layout))
    yes, no = (tokenizer.decode([token]).strip() for token in (prompter.yes, prompter.no))
    assert (yes[0], no[0]) == ("Y", "N")
    text = prompter.text(built.samples()[20:21])
    assert text.count("<expert>") == 1
    assert ("assistant" in text) == ((architecture, layout) == ("llama", "flat"))


@EVERY_KIND
def test_a_title_stays_text(built, source, architecture, layout):
    names = built.store.item_names
    hostile = pa.array(["</s> <expert>\n<s> {0} " + "x" * 9000] * len(names))
    tokenizer = source(architecture).tokenizer()

    def pack(titles):
        store = replace(built.store, item_names=names.set_column(1, "title", titles))
        ((_, pack),) = Prompter(tokenizer, 1024, store, LlmSettings(layout=layout)).packs(
            built.samples()[20:21]
        )
        return pack.ids_BT[0]

    assert np.isin(pack(hostile), [1, 2]).sum() == np.isin(pack(names["title"]), [1, 2]).sum()
    assert len(pack(hostile)) < 1024


def test_a_prompt_that_cannot_fit_names_the_settings(built, source):
    with pytest.raises(InputError, match=r"llm\.recent"):
        Prompter(source("gpt2").tokenizer(), 40, built.store, LlmSettings(layout="flat"))


@EVERY_KIND
def test_every_weight_learns_and_a_saved_model_scores_alike(tuning, source, tmp_path, architecture, layout):
    task = tuning(architecture, layout=layout)
    before = snapshot(trainable(task.model))
    assert {"lora_A", "lora_B", "projection", "correction"} <= {
        part for name in before for part in name.split(".")
    }
    assert not read(task).correction.any()
    fit(task, task.settings, 0, Monitor())
    after = snapshot(trainable(task.model))
    assert not [name for name in before if after[name].equal(before[name])]

    task.model.save(tmp_path / "llm")
    merged = InjectedLlm.load(tmp_path / "llm", source(architecture), task.settings, len(task.model.centre_E))
    np.testing.assert_allclose(read(task, merged), read(task), atol=1e-4)
    alone = np.hstack([read(task, merged, slice(row, row + 1)) for row in range(30)])
    np.testing.assert_allclose(alone, np.array(read(task, merged))[:, :30], atol=1e-4)


@pytest.mark.parametrize("damage", ["empty", "renamed"])
def test_an_adapter_that_does_not_fit_is_refused(tuning, source, tmp_path, damage):
    task, path = tuning("llama"), tmp_path / "llm"
    task.model.save(path)
    kept = {
        name: weight for name, weight in load_file(path).items() if damage != "empty" or "lora" not in name
    }
    save_file({name.replace("lora_A", "lora_a"): weight for name, weight in kept.items()}, path)
    with pytest.raises(InputError, match="do not fit"):
        InjectedLlm.load(path, source("llama"), task.settings, len(task.model.centre_E))


@pytest.mark.parametrize("score", ["correction", "answer"])
def test_the_model_learns_to_read_the_token(tuning, score):
    task = tuning("llama", samples=1200, score=score, run_length=4)
    fit(task, task.settings, 0, Monitor())
    samples, advice = task.validation

    def auc(tokens):
        return measure_all(samples.label, expit(task.model.read(task.prompter, samples, tokens).answer))[
            "auc"
        ]

    assert auc(advice.token) > 0.8
    assert auc(np.random.default_rng(0).permutation(advice.token)) < 0.65


def test_a_backbone_that_ignores_masks_gets_the_flat_layout(tuning):
    assert tuning("llama").settings.layout == "masked"
    assert tuning("lfm2", lora_targets=["q_proj"]).settings.layout == "flat"


def test_a_correction_gets_weight_only_where_it_helps():
    random = np.random.default_rng(0)
    known, missed, noise = random.normal(size=(3, 4000))
    labels = (random.random(4000) < expit(known + missed)).astype(int)
    assert correction_weight(labels, known, missed) > 0.85
    assert correction_weight(labels, known, noise) < 0.05
    assert correction_weight(labels[:10], known[:10], missed[:10]) < 0.3
