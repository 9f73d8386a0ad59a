"""compare, evaluate and the report."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from sklearn.metrics import roc_auc_score

import raysys
from raysys import InputError
from tests import clusters
from tests.command import raysys as command
from tests.command import refusal

BUDGET = {
    "compare": {"epochs": 3, "trials": 2, "text_samples": 64, "text_rows": 40, "text_validation_rows": 8}
}


@pytest.fixture(scope="module")
def compared(project, tmp_path_factory):
    """`p5` fails in its trial, since its model is no T5, and `ptab` before it."""
    run = project.copy(tmp_path_factory.mktemp("compared"))
    models = {"compare.t5": project.settings["llm"]["model"], "compare.encoder": str(run), "ray.workers": 1}
    return run, raysys.compare(run, "bias,p5,ptab,din", "all", settings=BUDGET | models, quiet=True)


def test_failures_lose_no_other_model(compared):
    run, comparison = compared
    assert set(comparison.failures) == {"p5", "p5, trial 2", "ptab"}
    assert "compare.encoder" in comparison.failures["ptab"]
    table = pd.read_parquet(run / "compare.parquet").set_index("name")
    assert table.loc[["expert", "llm", "bias", "din", "rella"], "n"].tolist() == [300, 150, 300, 300, 40]
    assert table.loc[["bias", "din", "elcorec"], "trials"].tolist() == [1, 2, 1]
    assert table.loc["din", "gain"] == pytest.approx(table.loc["din", "auc"] - table.loc["expert", "auc"])
    assert table.loc["bias", "gain_low"] < table.loc["bias", "gain"] < table.loc["bias", "gain_high"] < 0
    assert list(comparison.findings.studies) == ["rap", "numbers", "cost", "efficiency", "layout"]


def test_validation_data_chooses_the_trial(compared):
    trials = [
        json.loads(path.read_text())["validation"] for path in compared[0].glob("compare/din-*/record.json")
    ]
    assert len({trial["auc"] for trial in trials}) == 2
    best = min(trials, key=lambda trial: trial["logloss"])
    assert compared[1].table.set_index("name").loc["din", "validation_auc"] == best["auc"]


def test_it_resumes(compared):
    done = command("compare", compared[0], "--models", "DIN, bias")
    assert done.stderr.splitlines() == ["din: up to date", "bias: up to date"]
    assert all(
        words in done.stdout for words in ("All 300 test rows", "The same 40 test rows", "Deploy the expert.")
    )


def test_trials_under_another_budget_are_set_aside_and_kept(compared, tmp_path):
    run = shutil.copytree(compared[0], tmp_path / "run")

    def names(epochs):
        return set(raysys.compare(run, "bias", settings={"compare.epochs": epochs}, quiet=True).table["name"])

    assert names(2) & {"bias", "din", "rella"} == {"bias", "rella"}
    assert names(3) == set(compared[1].table["name"])


def test_a_retrained_expert_keeps_the_baselines_and_drops_its_variants(project, compared, tmp_path):
    run = shutil.copytree(compared[0], tmp_path / "run")
    project.train(run, {"expert.epochs": 1, "ray.workers": 1}, until="expert")
    assert list(pd.read_parquet(run / "compare.parquet")["name"]) == ["expert", "bias", "din", "rella"]


def test_what_cannot_be_compared_is_refused(project, tmp_path):
    with pytest.raises(InputError, match="no finished run"):
        raysys.compare(tmp_path / "nothing")
    assert not (tmp_path / "nothing").exists()
    with pytest.raises(InputError, match="settled the settings of features"):
        raysys.compare(project.run, settings={"features.recent": 3})
    shutil.rmtree((run := project.copy(tmp_path)) / "stages")
    assert "raysys train" in refusal("report", run)


def test_the_report_in_a_browser(compared, tmp_path):
    """One title is a script. It is in the report only where it was attended to, so here it is put there."""
    run = shutil.copytree(compared[0], tmp_path / "<i>run")
    (path,) = run.glob("stages/evaluation-*/examples.json")
    title = "<script>alert(1)</script><img src=//example.invalid/x>"
    path.write_text(json.dumps([example | {"title": title} for example in json.loads(path.read_text())]))
    command("report", run)
    flags = ["--disable-quic", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=clusters.program("chromium"), args=flags).new_page()
        heard = []
        for event in ("console", "pageerror", "dialog", "request"):
            page.on(event, lambda what: heard.append(getattr(what, "url", what)))
        page.goto((run / "report.html").as_uri())
        assert heard == [(run / "report.html").as_uri()]
        assert page.inner_text("h1") == "Deploy the expert."
        assert title in page.inner_text("article")
        assert page.title().startswith("<i>run")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
        for width in (1280, 375):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") == width


@pytest.fixture(scope="module")
def later(project):
    """It starts with the training log's last 50 events. `ranker` knows a little of the label."""
    log, random = pd.read_csv(project.log, dtype={"item": str}), np.random.default_rng(0)
    more = log.sample(400, random_state=1).assign(timestamp=log["timestamp"].max() + 600 * np.arange(1, 401))
    later = pd.concat([log.tail(50), more], ignore_index=True)
    return later.assign(ranker=later["rating"] + 5 * random.normal(size=450))


def test_evaluate_scores_each_row_with_the_history_before_it(model, predictor, later, tmp_path):
    later.rename(columns=str.upper).to_csv(tmp_path / "later.csv", sep=";", decimal=",", index=False)
    found = json.loads(
        command("evaluate", model, tmp_path / "later.csv", "--against", "ranker", "--json").stdout
    )
    new, test = later[50:], found["test"]
    ours = roc_auc_score(new["rating"] > 3, predictor.knowing(history=new).predict(new, "expert"))
    theirs, gain = roc_auc_score(new["rating"] > 3, new["ranker"]), test["gains"]["expert"]
    assert (test["rows"], found["llm_rows"]["rows"], list(gain)) == (400, 150, ["auc"])
    assert test["scorers"]["expert"]["auc"]["value"] == pytest.approx(ours)
    assert 0 < gain["auc"]["low"] < gain["auc"]["value"] == pytest.approx(ours - theirs)
    assert "Left out 50 events" in found["notes"][-1]


def test_evaluate_hides_a_requests_rows_from_each_other(model, predictor, later, tmp_path):
    new = later[50:].assign(request="page")
    new.to_csv(tmp_path / "later.csv", index=False)
    opened = new.assign(timestamp=new.groupby("user")["timestamp"].transform("min"))
    auc = raysys.evaluate(model, tmp_path / "later.csv")["test"]["scorers"]["expert"]["auc"]["value"]
    assert auc == pytest.approx(roc_auc_score(new["rating"] > 3, predictor.predict(opened, "expert")))


def test_evaluate_takes_a_log_of_one_day(model, later, tmp_path):
    later[50:90].assign(timestamp="2030-01-01").to_csv(tmp_path / "later.csv", index=False)
    assert raysys.evaluate(model, tmp_path / "later.csv")["test"]["rows"] == 40


@pytest.mark.parametrize(
    ("change", "against", "message"),
    [
        (lambda log: log[:50], None, "Give a log of later events"),
        (lambda log: log, "rank", "--against"),
        (lambda log: log, "rating", "gives the label"),
        (lambda log: log.drop(columns="timestamp"), None, "no timestamp column"),
        (lambda log: log.drop(columns="rating"), None, "rating column"),
    ],
)
def test_evaluate_names_what_is_wrong(model, later, tmp_path, change, against, message):
    change(later).to_csv(tmp_path / "later.csv", index=False)
    with pytest.raises(InputError, match=message):
        raysys.evaluate(model, tmp_path / "later.csv", against)
