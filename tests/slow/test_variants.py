"""Whole runs through the command, each on a private Ray."""

import json
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from raysys import InputError, Predictor
from tests import logs
from tests.command import options, raysys

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("bits", [8, 4])
def test_the_paper_preset(backbone, tmp_path, bits):
    log, tables = logs.saved(tmp_path, *logs.planted())
    small = {"train_samples": 32, "validation_samples": 16, "test_samples": 24, "batch_size": 8}
    settings = {"llm.model": backbone("llama"), "llm.bits": bits, "expert.engine": "dgl", "expert.epochs": 5}
    settings |= {f"llm.{key}": value for key, value in small.items()}
    run = tmp_path / "run"
    raysys("train", log, "--items", tables["items"], "--out", run, "--preset", "paper", *options(settings))

    predictor, rows = Predictor.load(run), pd.read_parquet(run / "predictions.parquet").dropna()
    layers = {type(layer).__name__ for layer in predictor.llm.model.modules()}
    assert {8: "Linear8bitLt", 4: "Linear4bit"}[bits] in layers
    assert (predictor.manifest.encoder.bits, predictor.store.constants.text_width) == (bits, 64)
    assert json.loads((run / "metrics.json").read_text())["test"]["scorers"]["expert"]["auc"]["value"] > 0.65
    assert rows["score"].nunique() == 24
    np.testing.assert_allclose(predictor.predict(rows), rows["score"], atol=0.02)


def test_positives_without_times_or_a_catalog(tmp_path):
    log = logs.clustered()
    done = raysys(
        "train",
        logs.saved(tmp_path, log)[0],
        "--out",
        tmp_path / "run",
        "--until",
        "expert",
        "--set",
        "ray.shards=2",
    )
    assert "ray" not in done.stdout.lower().replace(str(tmp_path).lower(), "")
    assert "INFO" not in done.stderr
    assert "INFO" in (tmp_path / "run" / "ray.log").read_text()

    predictor = Predictor.load(tmp_path / "run")
    metrics = json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert metrics["test"]["scorers"]["expert"]["auc"]["value"] > 0.85
    assert {int(item) // 30 for item in predictor.recommend(6, 5)["item"]} == {2}
    with pytest.raises(InputError, match="only as far as the expert"):
        predictor.rank(6, [1], "llm")


def test_an_interrupted_run_stops_cleanly_and_goes_on(tmp_path):
    log, run = logs.saved(tmp_path, logs.planted()[0])[0], tmp_path / "run"
    train = ["train", log, "--out", str(run), "--until", "expert"]
    endless = options({"expert.epochs": 10**6, "expert.patience": 10**6, "ray.shards": 2})
    with subprocess.Popen(
        [sys.executable, "-m", "raysys", *train, *endless],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    ) as process:
        assert any(line.startswith("expert: training") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert not (run / "model").exists()
    assert "samples: up to date" in raysys(*train, *options({"expert.epochs": 1})).stderr
