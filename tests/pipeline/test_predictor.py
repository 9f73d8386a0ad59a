"""A trained model in Python."""

import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysys import InputError, InputWarning, Predictor
from raysys.data.pairs import parse_pairs
from raysys.data.schema import Split
from raysys.pipeline.sample_set import SampleSet

ITEMS = [f"{n:03}" for n in range(80)]

pytestmark = pytest.mark.filterwarnings("ignore:There is no column device")


@pytest.fixture(scope="module")
def log(project):
    return pd.read_csv(project.log, dtype={"item": str})


def test_features_at_scoring_equal_those_in_training(project, predictor, log):
    source = SampleSet(*project.run.glob("stages/samples-*"))
    trained = source.take(np.flatnonzero(source.queries["split"] >= Split.TRAIN))

    def described(delay):
        asked = log.iloc[trained.position]
        table = pa.table(asked.assign(timestamp=asked["timestamp"] + delay))
        call = predictor.scoring(parse_pairs(table, predictor.store.constants.columns), "expert")
        return predictor.store.describe(call.queries, call.context)

    scored = described(0)
    for name in vars(trained).keys() - {"label", "rating", "position"}:
        np.testing.assert_array_equal(getattr(scored, name), getattr(trained, name), name)
    assert (described(1).end == trained.end + 1).all()


def test_predict_repeats_the_runs_own_scores(project, log):
    rows, predictor = pd.read_parquet(project.run / "predictions.parquet"), Predictor.load(project.run)
    np.testing.assert_allclose(predictor.predict(log.tail(300), "expert"), rows["expert"], atol=1e-5)
    scored = rows["score"].notna()
    np.testing.assert_allclose(predictor.predict(log.tail(300))[scored], rows["score"][scored], atol=1e-4)


@settings(max_examples=10)
@given(
    st.lists(st.tuples(st.sampled_from(["u1", "u2", "new"]), st.sampled_from([*ITEMS[:4], "7"])), max_size=8)
)
def test_a_score_does_not_depend_on_the_other_rows(predictor, pairs):
    frame = pd.DataFrame(pairs, columns=["user", "item"])
    alone = [predictor.predict(frame[row : row + 1])[0] for row in range(len(frame))]
    np.testing.assert_allclose(predictor.predict(frame), alone, atol=1e-4)


def test_ids_are_text(predictor):
    known, padded, other, unknown = predictor.predict(
        {"user": ["u1"] * 4, "item": ["007", " 007", "7", "?"]}, "expert"
    )
    assert known == padded != other == unknown


def test_a_single_value_stands_for_every_row(predictor):
    whole = predictor.predict({"user": ["u1"] * 2, "item": ITEMS[:2]}, "expert")
    assert predictor.predict({"user": "u1", "item": ITEMS[:2]}, "expert").tolist() == whole.tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda predictor: predictor.predict({"user": "u1", "item": "1", "os": "tv"}), "no column device"),
        (lambda predictor: predictor.knowing(items={"item": "x", "genres": "a", "price": "5 kg"}), "'5 kg'"),
        (lambda predictor: predictor.rank("u1", ["1"], timestamp=2024), "see no history"),
    ],
)
def test_input_that_goes_unused_is_named(predictor, call, message):
    with pytest.warns(InputWarning, match=message):
        call(predictor)


def test_rank_asks_the_language_model_about_the_best_few(predictor):
    ranked = predictor.rank("u1", ITEMS)
    assert sorted(ranked["item"]) == ITEMS
    assert ranked["score"].is_monotonic_decreasing
    expert, llm = (predictor.predict(ranked.assign(user="u1"), scorer) for scorer in ("expert", "llm"))
    best = expert >= np.sort(expert)[-5]
    assert abs(expert - llm).max() > 1e-3
    np.testing.assert_allclose(ranked["score"], np.where(best, llm, expert), atol=1e-4)
    assert predictor.rank("u1", []).empty


def test_recommend_searches_the_whole_catalog_less_what_was_seen(predictor, log):
    unseen = set(ITEMS) - set(log["item"][log["user"] == "u1"])
    everything = predictor.recommend("u1", 1000)
    assert sorted(everything["item"]) == sorted(unseen)
    assert everything["score"].is_monotonic_decreasing
    expert, llm = (predictor.predict(everything.assign(user="u1"), scorer) for scorer in ("expert", "llm"))
    corrected = abs(everything["like"] - expert) > 1e-5
    assert corrected.sum() == 5
    np.testing.assert_allclose(everything["like"], np.where(corrected, llm, expert), atol=1e-4)
    assert len(predictor.recommend("u1", 3)) == 3


def test_a_new_user_gets_the_items_that_others_like(predictor, log):
    scores = pd.Series(predictor.predict({"user": ["new"] * 80, "item": ITEMS}, "expert"), ITEMS)
    liking = log.groupby("item")["rating"].mean()
    assert scores.corr(liking) > 0.8
    assert liking[predictor.recommend("new", 10, "expert")["item"]].mean() > liking.mean()


def test_a_new_item_is_scored_by_its_features(predictor, project, log):
    new = {"item": ["x", "y"], "title": ["Iron Storm"] * 2, "genres": ["Action", "Horror"], "price": [9, 9]}
    knowing = predictor.knowing(items=new)
    rated = log.merge(pd.read_csv(project.tables["items"], dtype=str))
    taste = rated.pivot_table("rating", "user", rated["genres"].str[:6])
    action, horror = (knowing.predict({"user": taste.index, "item": [item] * 60}, "expert") for item in "xy")
    assert np.corrcoef(action - horror, taste["Action"] - taste["Horror"])[0, 1] > 0.6
    assert {"x", "y"} <= set(knowing.recommend("u1", 1000, "expert")["item"])
    assert "Iron Storm" in knowing.explain("u1", "x").prompt


def test_a_new_user_is_scored_by_their_features(predictor):
    knowing = predictor.knowing(users={"user": ["x", "y"], "plan": ["a", "b"]})
    assert len(set(knowing.predict({"user": ["x", "y", "z"], "item": ["001"] * 3}, "expert"))) == 3


def test_explain_shows_the_events_before_the_timestamp(predictor, log):
    own = log[log["user"] == "u1"]
    event = own.iloc[8]
    found = predictor.explain("u1", event["item"], event["timestamp"], {"device": event["device"]})
    recent = found.neighbours.query("relation == 'recent'")
    assert (
        recent[["item", "rating"]].to_numpy().tolist() == own[7:1:-1][["item", "rating"]].to_numpy().tolist()
    )
    assert found.neighbours["attention"].sum() == pytest.approx(1)
    assert found.score == pytest.approx(predictor.predict(own[8:9])[0], abs=1e-4)
    assert "<expert>" in found.prompt


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda predictor: predictor.predict({"user": ["u1"]}), "no item column"),
        (lambda predictor: predictor.predict({"user": ["u1", None], "item": ["1", "2"]}), "Row 2"),
        (lambda predictor: predictor.predict({"user": ["u1", "u2"], "item": ["1"]}), "length"),
        (lambda predictor: predictor.predict([("u1", "1")]), "data frame"),
        (lambda predictor: predictor.rank("u1", "001"), "list of ids"),
        (lambda predictor: predictor.rank("u1", ["001"], "gat"), "not a scorer"),
        (lambda predictor: predictor.rank("u1", ["001"], timestamp="soon"), "soon"),
        (lambda predictor: predictor.rank("u1", ["001"], timestamp=45250.375), "spreadsheet"),
        (lambda predictor: predictor.recommend("u1", context={"os": "x"}), "device"),
        (lambda predictor: predictor.recommend("u1", 0), "at least one"),
    ],
)
def test_a_wrong_call_names_its_cause(predictor, call, message):
    with pytest.raises(InputError, match=message):
        call(predictor)


def test_damage_to_any_file_is_named(model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    for name in [*json.loads((folder / "model.json").read_text())["files"], "model.json"]:
        path, content = folder / name, (folder / name).read_bytes()
        for damage in (lambda: path.write_bytes(content[:-3]), path.unlink):  # noqa: B023
            damage()
            with pytest.raises(InputError, match=f"damaged: {name}"):
                Predictor.load(folder)
        path.write_bytes(content)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "model.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="Upgrade"):
        Predictor.load(tmp_path)


def test_events_since_training_take_effect_at_once(predictor, project):
    catalog = pd.read_csv(project.tables["items"], dtype=str)
    action, horror = (catalog["item"][catalog["genres"].str.startswith(g)] for g in ("Action", "Horror"))

    def preference(liked, disliked):
        history = {"user": "new", "item": [*liked[:6], *disliked[:6]], "rating": [5] * 6 + [1] * 6}
        knowing = predictor.knowing(history=history)
        assert not set(history["item"]) & set(knowing.recommend("new", 80, "expert")["item"])
        one, other = (knowing.rank("new", items[6:], "expert")["score"].mean() for items in (action, horror))
        return one - other

    assert preference(action, horror) > preference(horror, action) + 0.3


def test_recommend_keeps_to_what_is_allowed(predictor):
    best = predictor.recommend("new", 3, "expert")["item"].tolist()
    assert predictor.recommend("new", 2, "expert", exclude=best[:1])["item"].tolist() == best[1:]
    with pytest.warns(InputWarning, match="not in the catalog"):
        assert (
            predictor.recommend("new", 5, "expert", allow=[best[2], "?", best[0]])["item"].tolist()
            == best[::2]
        )
