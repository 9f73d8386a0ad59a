"""`--from` and `--refit`."""

import numpy as np
import pandas as pd
import pytest
from safetensors.torch import load_file

from raysys import InputError, Predictor

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:There is no column device")]


def test_a_warm_start_trains_on_little_and_keeps_what_was_learned(project, retrained):
    training = retrained.metrics["training"]
    assert training["expert"]["curve"][0]["auc"] > 0.88
    assert training["llm"]["samples"] == 24
    old, new = Predictor.load(project.run), Predictor.load(retrained)
    names = old.store.item_names["id"][1:]
    np.testing.assert_array_equal(
        old.store.items.vectors[1:], new.store.items.vectors[new.store.item_rows(names)]
    )
    one, other = (load_file(model.folder / "llm.safetensors")["projection.weight"] for model in (old, new))
    assert 0.99 < np.corrcoef(one.flatten(), other.flatten())[0, 1] < 1


def test_a_refit_learns_the_end_of_the_log_and_leaves_the_evaluation_alone(
    project, longer, retrained, tmp_path
):
    refitted = Predictor.load(retrained).predict(
        {"user": [f"u{n}" for n in range(60)], "item": "00"}, "expert"
    )
    copy = tmp_path / "run"
    plain = project.train(retrained.path.copy(copy), start_from=project.run, **longer)
    assert (plain.seconds, plain.metrics) == ({}, retrained.metrics)
    unknown = Predictor.load(plain).predict({"user": [f"u{n}" for n in range(60)], "item": "00"}, "expert")
    assert refitted.mean() > unknown.mean() + 0.15
    # The next warm start begins from the expert that has not seen the rows which it will be tested on.
    kept = retrained.path / "model/evaluated/expert.safetensors"
    assert kept.read_bytes() == (copy / "model/expert.safetensors").read_bytes()


def test_a_model_that_does_not_fit_is_refused(project, retrained, tmp_path):
    with pytest.raises(InputError, match=r"expert\.width was 32 there and is 16 here"):
        project.train(tmp_path / "a", {"expert.width": 16}, start_from=project.run)
    with pytest.raises(InputError, match=r"context features was device \(category\) there and is none"):
        project.train(tmp_path / "a", {"data.context": []}, start_from=project.run)
    with pytest.raises(InputError, match="would look too good"):
        project.train(tmp_path / "a", start_from=retrained)


def test_a_run_without_ray_equals_one_on_it(project, tmp_path):
    run = project.train(tmp_path, {"ray": {}})
    assert not (tmp_path / "ray.log").exists()
    here, there = (pd.read_parquet(folder / "predictions.parquet") for folder in (run.path, project.run))
    pd.testing.assert_frame_equal(here, there, atol=1e-3)
