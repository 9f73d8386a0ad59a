"""The run folder: what it holds, and what a second run redoes."""

import json
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from safetensors.numpy import load_file, save_file
from sklearn.metrics import roc_auc_score

from raysys import InputError, Predictor
from raysys.data.schema import Split
from raysys.pipeline.sample_set import SampleSet
from raysys.pipeline.settings import Settings
from tests.command import raysys


def test_a_run_holds_its_results(project):
    metrics = json.loads((project.run / "metrics.json").read_text())
    rows = pd.read_parquet(project.run / "predictions.parquet")
    assert list(rows) == ["user", "item", "timestamp", "label", "expert", "score"]
    last = pd.read_csv(project.log, dtype=str).tail(300)
    assert rows[["user", "item"]].to_numpy().tolist() == last[["user", "item"]].to_numpy().tolist()
    auc = metrics["test"]["scorers"]["expert"]["auc"]
    assert auc["low"] < auc["value"] == pytest.approx(roc_auc_score(rows["label"], rows["expert"]))
    assert auc["value"] > 0.85
    scored = rows.dropna()
    assert len(scored) == metrics["llm_rows"]["rows"] == 150
    for name, column in (("expert", "expert"), ("llm", "score")):
        shown = metrics["llm_rows"]["scorers"][name]["auc"]["value"]
        assert shown == pytest.approx(roc_auc_score(scored["label"], scored[column]))
    assert [stage["workers"] for stage in metrics["training"].values()] == [2, 2]
    assert f"{auc['value']:.4f}" in (project.run / "report.html").read_text()
    assert {path.suffix for path in (project.run / "model").rglob("*.*")} <= {
        *("", ".json", ".safetensors", ".parquet", ".jinja")
    }


def test_its_config_repeats_the_run_with_nothing_to_do(project, tmp_path):
    run = project.copy(tmp_path)
    assert Settings.resolve(config=run / "config.toml").llm.cascade == 5
    done = raysys("train", project.log, "--out", run, "--config", run / "config.toml")
    assert done.stderr.count("up to date") == len(done.stderr.splitlines()) == 7
    assert "language model - expert" in done.stdout


def test_a_changed_setting_redoes_what_depends_on_it(project, tmp_path):
    run = project.copy(tmp_path)
    assert not project.train(run, {"ray.shards": 9, "llm.cascade": 7}).seconds
    assert Predictor.load(run).llm.card.settings.cascade == 7
    assert list(project.train(run, {"llm.test_samples": 20}).seconds) == ["evaluation"]
    assert list(project.train(run, {"features.recent": 5}, until="samples").seconds) == ["samples"]


def test_a_changed_file_redoes_what_depends_on_it(project, tmp_path):
    run, other, log = project.copy(tmp_path), tmp_path / "log.csv", pd.read_csv(project.log, dtype=str)
    log.to_csv(other, sep=";", index=False)
    assert list(project.train(run, log=other).seconds) == ["data"]
    log[1:].to_csv(other, index=False)
    assert list(project.train(run, log=other, until="samples").seconds) == ["data", "samples"]


def test_samples_do_not_depend_on_the_shards(project, tmp_path):
    def samples(run):
        source = SampleSet(*run.glob("stages/samples-*"))
        return len(list(source.folder.glob("part-*"))), vars(source.take(source.rows(Split.TRAIN)))

    run = project.copy(tmp_path)
    next(run.glob("stages/samples-*")).rename(tmp_path / "aside")
    project.train(run, {"ray.shards": 7}, until="samples")
    (few, expected), (many, found) = samples(project.run), samples(run)
    assert (few, many) == (3, 7)
    np.testing.assert_equal(found, expected)


def test_a_loss_that_explodes_leaves_the_old_model(project, tmp_path):
    run = project.copy(tmp_path)
    with pytest.raises(InputError, match=r"not finite.*expert\.learning_rate"):
        project.train(run, {"expert.learning_rate": 1e30, "ray.workers": 1})
    assert Predictor.load(run).version == Predictor.load(project.run).version
    assert not project.train(run).seconds


def test_a_folder_that_is_not_a_run_is_left_alone(project, tmp_path):
    (tmp_path / "run.json").write_text('{"mine": 1}')
    with pytest.raises(InputError, match="not a raysys run"):
        project.train(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"run.json": '{"mine": 1}'}


def test_two_commands_cannot_write_one_run(project):
    with FileLock(Path(project.run, "stages", ".lock")), pytest.raises(InputError, match="Another raysys"):
        project.train(project.run)


def test_other_weights_under_the_same_settings_reach_the_model(project, tmp_path):
    """As after training again under a time budget."""
    run = project.copy(tmp_path)
    (path,) = run.glob("stages/expert-*/expert.safetensors")
    weights = load_file(path)
    save_file(weights | {"output.bias": weights["output.bias"] + 1}, path)
    assert list(project.train(run, until="expert").seconds) == ["evaluation", "picks"]
    assert (run / "model" / path.name).read_bytes() == path.read_bytes()


def test_training_leaves_ctrl_c_as_it_was(project):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    assert set(handlers) <= {signal.default_int_handler, signal.SIG_DFL, signal.SIG_IGN}
