import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import ndcg_score

from raysys import InputError
from raysys.cli.studies import imputation
from raysys.pipeline.settings import Settings
from raysys.studies import imputation as study
from raysys.studies.measures import ranking
from raysys.studies.problems import draw_holes, from_table
from tests import logs


@pytest.fixture
def table(tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=500)
    frame = pd.DataFrame({"x": x + 9, "twin": 9 - x, "sign": np.where(x > 0, "+x", "-x"), "clicked": x > 0.3})
    frame.to_csv(tmp_path / "t.csv", index=False)
    return str(tmp_path / "t.csv")


def results(task, data, out, *settings):
    imputation(task, data, out, assignments=["study.seeds=2", *settings])
    return json.loads((out / f"{task}.json").read_text())["results"]


def test_imputers_see_neither_the_label_nor_held_out_rows(table, tmp_path, monkeypatch):
    seen, fit = [], study.fit_filler
    monkeypatch.setattr(study, "fit_filler", lambda table, *rest: seen.append(table) or fit(table, *rest))
    settings = ["study.methods=none,mean,iterative", "study.share=0.2"]
    found = results("classify", table, tmp_path / "out", *settings)
    assert [(len(table), table.column_names) for table in seen] == [(300, ["x", "twin", "sign"])] * 4
    assert found["iterative"]["fill error"]["mean"] < found["mean"]["fill error"]["mean"] / 2
    assert found["iterative"]["F1"]["mean"] > 0.9
    assert found["mean"]["F1"]["margin"] > 0
    assert results("classify", table, tmp_path / "out", *settings) == found
    assert len(seen) == 4


def test_rank_and_regress_find_a_planted_signal(tmp_path):
    log, items, _ = logs.planted()
    path, tables = logs.saved(tmp_path, log, items)
    settings = ["study.methods=knn", f"data.items={tables['items']}"]
    assert results("rank", path, tmp_path / "out", *settings)["knn"]["N@3"]["mean"] > 0.8
    assert (
        results("regress", path, tmp_path / "out", *settings)["knn"]["RMSE"]["mean"]
        < 0.8 * log["rating"].std()
    )


def test_dependent_holes_follow_the_first_column(table):
    settings = Settings.resolve(overrides={"study": {"holes": "dependent", "share": 0.2}})
    features = from_table(table, None, settings).features
    holes, high = draw_holes(features, settings, 0), features["x"].to_numpy().astype(float) > 9
    assert not holes[:, 0].any()
    assert [holes[high, 1:].mean(), holes[~high, 1:].mean()] == pytest.approx([0.3, 0.1], abs=0.04)


def test_ranking_metrics():
    labels, scores = np.array([0, 1, 1, 0, 1, 0, 0]), np.array([9, 8, 3, 4, 7, 1, 2])
    found = ranking(labels, scores, np.array([1, 1, 1, 1, 1, 2, 2]))
    assert found["R@3"] == pytest.approx(2 / 3)
    assert found["N@3"] == pytest.approx(ndcg_score([labels[:5]], [scores[:5]], k=3))


def test_a_label_needs_two_values(table, tmp_path):
    with pytest.raises(InputError, match="needs two"):
        imputation("classify", table, tmp_path / "out", label="twin")
