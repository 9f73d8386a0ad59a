"""The commands, each in a process of its own."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from raysys.pipeline import batch
from raysys.pipeline.display import Display
from raysys.pipeline.settings import RaySettings
from raysys.storage import Place
from tests.command import raysys, refusal

PAIRS = "User,Item,note\nu2,007,1.50\nnew,001,\nu1,7,=1+1\nu2,007,x\n"


def test_a_moved_model_gives_the_same_scores_in_a_new_process(project, model, predictor, tmp_path):
    (tmp_path / "pairs.csv").write_text(PAIRS)
    backbone = Path(project.settings["llm"]["model"])
    aside = backbone.rename(backbone.with_name("aside"))
    try:
        done = raysys(
            "predict", shutil.copytree(model, tmp_path / "m"), "pairs.csv", "--out", "s.csv", cwd=tmp_path
        )
    finally:
        aside.rename(backbone)
    assert "1 of 4 rows have a new user" in done.stderr
    lines = (tmp_path / "s.csv").read_text().splitlines()
    assert [line.rsplit(",", 1)[0] for line in lines] == PAIRS.splitlines()
    scores = pd.read_csv(tmp_path / "s.csv", dtype={"Item": str})
    np.testing.assert_allclose(scores["score"], predictor.predict(scores), atol=1e-4)
    assert not np.allclose(scores["score"], predictor.predict(scores, "expert"), atol=1e-4)


def test_a_large_job_gives_the_same_scores_on_ray_data(project, model, predictor, tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "LARGE", 100)
    pairs = pd.read_csv(project.log, dtype=str).tail(400)
    pairs.to_csv(tmp_path / "pairs.csv", index=False)
    job = batch.Batch(
        batch.Job(Place.of(model)),
        None,
        RaySettings(workers=2),
        Place.of(tmp_path / "log"),
        Display(quiet=True),
    )
    np.testing.assert_allclose(
        job.predict(str(tmp_path / "pairs.csv"))["score"], predictor.predict(pairs), atol=1e-4
    )
    assert (tmp_path / "log").exists()


def test_recommend_for_everyone(model, predictor, tmp_path):
    raysys("recommend", model, "--all", "-k", 3, "--scorer", "expert", "--out", tmp_path / "best.parquet")
    best = pd.read_parquet(tmp_path / "best.parquet")
    assert best["rank"].tolist() == [1, 2, 3] * 60
    assert list(best["item"][best["user"] == "u7"]) == list(predictor.recommend("u7", 3, "expert")["item"])


def test_recommend_prints_titles_as_text(model):
    done = raysys("recommend", model, "--user", "nobody", "-k", 80, "--scorer", "expert")
    assert "<script>[bold]Night [2J" in done.stdout
    assert "has not seen user 'nobody'" in done.stderr


def test_explain(model, predictor):
    shown = raysys("explain", model, "--user", "u1", "--item", "003").stdout
    assert f"Score {predictor.explain('u1', '003').score:.4f}" in shown
    assert all(word in shown for word in ("Winter Night", "retrieved", "attention", "<expert>"))


def test_inspect_starts_neither_ray_nor_torch(project):
    done = raysys(
        *("inspect", project.log, "--items", project.tables["items"], "--json", "--columns", "rating="),
        *("--set", "data.kinds.price=category"),
        program=(sys.executable, "-X", "importtime", "-m", "raysys"),
    )
    summary = json.loads(done.stdout)
    assert (summary["interactions"], summary["users"], summary["positive_rate"]) == (3000, 60, 1)
    assert {"name": "price", "kind": "category"} in summary["columns"]["item_columns"]
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert imported & {"duckdb", "ray", "torch"} == {"duckdb"}


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (None, [], "log.csv"),
        ("buyer_no,item,rating\n1,2,3\n", [], "--columns user="),
        ("", [], "empty"),
        ("user,item,rating\n", [], "no usable interactions"),
        ("user,item,rating\n" + "".join(f"{n},{n},5\n" for n in range(40)), [], "one class"),
        ("", ["--set", "expert.epoch=3"], "Did you mean expert.epochs?"),
        ("", ["--set", "llm.bits=3"], "llm.bits cannot be"),
    ],
)
def test_wrong_input_gets_one_message_and_leaves_nothing(tmp_path, content, arguments, message):
    if content is not None:
        (tmp_path / "log.csv").write_text(content)
    assert message in refusal("train", tmp_path / "log.csv", "--out", tmp_path / "run", *arguments)
    assert not (tmp_path / "run").exists()


def test_a_damaged_model_gets_one_message(model, tmp_path):
    (tmp_path / "pairs.csv").write_text(PAIRS)
    folder = shutil.copytree(model, tmp_path / "model")
    (folder / "llm.safetensors").write_bytes(b"")
    message = refusal("predict", folder, tmp_path / "pairs.csv", "--out", tmp_path / "s.csv")
    assert "damaged: llm.safetensors" in message
    assert not (tmp_path / "s.csv").exists()


def test_an_input_is_never_overwritten(model, tmp_path):
    (pairs := tmp_path / "pairs.csv").write_text(PAIRS)
    assert "one of the inputs" in refusal("predict", model, pairs, "--out", pairs)
    assert pairs.read_text() == PAIRS


def test_the_runs_own_predictions_are_never_overwritten(project):
    assert "run's own" in refusal(
        "predict", project.run, project.log, "--out", project.run / "predictions.parquet"
    )
