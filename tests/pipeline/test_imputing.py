"""The imputer on Ray, and inside a run."""

import numpy as np
import pandas as pd

from raysys import Predictor
from raysys.cli.imputing import impute
from raysys.impute.folder import load_filler
from raysys.pipeline import imputing


def test_two_workers_fill_as_their_saved_imputer_does_alone(project, tmp_path, monkeypatch):
    monkeypatch.setattr(imputing, "BLOCK", 7)
    truth = pd.read_csv(project.tables["items"], dtype=str)[["genres", "price"]].assign(n=range(80))
    truth.mask(np.arange(80)[:, None] % 5 == [0, 1, 9]).to_csv(table := tmp_path / "t.csv", index=False)
    settings = [f"impute.model={project.settings['llm']['model']}", "ray.workers=2"]
    impute(str(table), tmp_path / "ray.csv", "llm", save=tmp_path / "imputer", assignments=settings)
    impute(str(table), tmp_path / "alone.csv", load=tmp_path / "imputer")
    assert (tmp_path / "ray.csv").read_text() == (tmp_path / "alone.csv").read_text()
    assert pd.read_csv(tmp_path / "ray.csv").notna().all(axis=None)
    assert [path.name for path in tmp_path.glob("*.log")] == ["ray.csv.ray.log"]
    assert not list(tmp_path.glob(".*"))


def test_a_run_fills_its_items_and_new_ones(project, tmp_path):
    items = pd.read_csv(project.tables["items"], dtype=str)
    items["shelf"] = "shelf " + items["genres"].str[:5]
    items.assign(genres=items["genres"].mask(items.index % 4 == 0)).to_csv(
        tmp_path / "items.csv", index=False
    )
    run = project.train(
        tmp_path / "run",
        {"ray.workers": 1, "expert.epochs": 1},
        items=tmp_path / "items.csv",
        impute=True,
        until="expert",
    )
    (stage,) = run.path.glob("stages/impute-*")
    genres = pd.read_parquet(stage / "items.parquet")["column:genres"]
    assert all(truth.split("|")[0] in filled for truth, filled in zip(items["genres"], genres, strict=True))
    fields = load_filler(run.path / "model/imputers/item").fields
    assert [field.name for field in fields] == ["genres", "price", "shelf", "title"]

    new = {
        "item": ["x", "y"],
        "title": "Iron",
        "genres": [None, "Horror"],
        "price": 9,
        "shelf": "shelf Horro",
    }
    tokens = Predictor.load(run).knowing(items=new).store.items.tokens
    assert tokens[-1, 0] in tokens[-2]
