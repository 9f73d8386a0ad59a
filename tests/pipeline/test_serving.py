"""The HTTP API of `raysys serve`, on real Ray Serve."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from ray.serve.schema import ServeDeploySchema

from raysys import Imputer
from raysys.serving import schemas
from tests.command import raysys, refusal
from tests.server import TOKEN, eventually, replicas, served

ROOT = Path(__file__).parents[2]
ITEMS = [f"{n:03}" for n in range(80)]
NEW_ITEM = {"item": "x", "title": "Iron Storm", "genres": "Action", "price": 9}
HISTORY = [{"item": "003", "rating": 1}, {"item": "x", "rating": 5}, {"item": "never seen", "rating": 2}]

pytestmark = pytest.mark.filterwarnings("ignore:There is no column device")


@pytest.fixture(scope="module")
def catalog(project):
    table = pd.read_csv(project.tables["items"]).drop(columns="item")
    return table.assign(cheap=(table["price"] < 20).astype(int))


@pytest.fixture(scope="module")
def imputer(catalog, tmp_path_factory):
    Imputer("trees").fit(catalog).save(folder := tmp_path_factory.mktemp("imputer"))
    return folder


@pytest.fixture(scope="module")
def server(model, imputer, tmp_path_factory):
    with served(tmp_path_factory.mktemp("server"), model, "--imputer", imputer, "--timeout", 8) as server:
        yield server


def test_http_the_command_and_python_agree_whatever_else_is_asked(server, predictor, model, tmp_path):
    random = np.random.default_rng(0)
    pairs = pd.DataFrame(
        {
            "user": random.choice(["u1", "u2", "u3", "new"], 240),
            "item": random.choice([*ITEMS, "unknown"], 240),
            "timestamp": random.integers(1_700_100_000, 1_702_000_000, 240),
            "device": random.choice(["tv", "phone"], 240),
        }
    )
    pairs.to_csv(tmp_path / "pairs.csv", index=False)
    raysys("predict", model, tmp_path / "pairs.csv", "--out", tmp_path / "scores.csv")
    expected = {scorer: predictor.predict(pairs, scorer) for scorer in ("llm", "expert")}
    assert abs(expected["llm"] - expected["expert"]).max() > 1e-2
    np.testing.assert_allclose(pd.read_csv(tmp_path / "scores.csv")["score"], expected["llm"], atol=1e-4)

    rows = [row | {"context": {"device": row.pop("device")}} for row in pairs.to_dict("records")]
    rows = [{name: cell for name, cell in row.items() if name != "device"} for row in rows]
    asked = [(scorer, random.permutation(240)[:size]) for size in (1, 7, 30, 240) * 3 for scorer in expected]

    def check(scorer, some):
        assert server.post("predict", {"pairs": rows[:3], "context": {"os": "x"}}).status_code == 422
        found = server.ask("predict", pairs=[rows[row] for row in some], scorer=scorer)
        assert (found["version"], found["scorer"]) == (predictor.version, scorer)
        np.testing.assert_allclose(found["scores"], expected[scorer][some], atol=1e-4)

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(check, *zip(*asked, strict=True)))


@pytest.mark.parametrize("scorer", [None, "expert"])
@pytest.mark.parametrize("user", ["u1", "new"])
def test_rank_and_recommend_take_fresh_data_as_python_does(server, predictor, user, scorer):
    people, context = [{"user": "new", "plan": "b"}], {"device": "tv"}
    knowing = predictor.knowing(
        items=pd.DataFrame([NEW_ITEM]),
        users=pd.DataFrame(people),
        history=pd.DataFrame(HISTORY).assign(user=user),
    )
    body = {"user": user, "scorer": scorer, "context": context}
    fresh = body | {"history": HISTORY, "new_items": [NEW_ITEM], "new_users": people}
    calls = [
        ("rank", body | {"items": ITEMS}, predictor.rank(user, ITEMS, scorer, None, context)),
        ("rank", fresh | {"items": ITEMS}, knowing.rank(user, ITEMS, scorer, None, context)),
        ("recommend", fresh, knowing.recommend(user, 10, scorer, None, context)),
        (
            "recommend",
            body | {"k": 3, "allow": ITEMS[:20], "exclude": ITEMS[:5]},
            predictor.recommend(user, 3, scorer, None, context, ITEMS[:5], ITEMS[:20]),
        ),
    ]
    assert not np.allclose(calls[0][2]["score"], calls[1][2]["score"], atol=1e-3)
    for endpoint, sent, expected in calls:
        found = pd.DataFrame(server.ask(endpoint, **sent)["items"])
        pd.testing.assert_frame_equal(found[expected.columns], expected, atol=1e-4, check_dtype=False)


def test_one_callers_data_is_not_kept_for_the_next(server):
    before = server.ask("rank", user="u1", items=["x", "001"])
    assert server.ask("rank", user="u1", items=["x", "001"], history=HISTORY, new_items=[NEW_ITEM]) != before
    after = server.ask("rank", user="u1", items=["x", "001"])
    assert [row["score"] for row in after["items"]] == pytest.approx(
        [row["score"] for row in before["items"]]
    )


def test_unused_input_is_named_in_the_answer(server):
    (warning,) = server.ask("rank", user="u1", items=["x"], new_items=[{"item": "x", "price": 3}])["warnings"]
    assert "genres" in warning


def test_impute_fills_nulls_as_python_does_whatever_else_is_asked(server, imputer, catalog):
    gappy = pd.concat([catalog] * 2).mask(np.random.default_rng(0).random((160, 4)) < 0.3)
    fitted, rows = Imputer.load(imputer), json.loads(gappy.to_json(orient="records"))
    expected, confidence = fitted.transform(gappy).to_dict("records"), fitted.confidence(gappy)

    def check(some):
        found = server.ask("impute", rows=rows[some])
        assert found["rows"] == expected[some]
        sure = pd.DataFrame(found["confidence"], columns=catalog.columns, dtype=float)
        np.testing.assert_allclose(sure, confidence[some], atol=1e-6)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, [slice(None), *(slice(row, row + 1 + row % 3) for row in range(20))]))
    found = server.ask("impute", rows=[{"price": None, "note": None, "title": "NA"}, {"genres": "Drama"}])
    assert found["rows"] == [
        {"price": found["rows"][0]["price"] + 0, "note": None, "title": "NA"},
        {"genres": "Drama"},
    ]
    assert "note" in found["warnings"][0]
    assert "rows[0].price" in server.ask("impute", rows=[{"price": "ten", "genres": None}])["warnings"][0]


def test_the_model_is_described(server, predictor):
    loaded = server.send("GET", "/v1/model").json()
    assert loaded["version"] == loaded["model"]["version"] == predictor.version
    assert (loaded["model"]["items"], loaded["model"]["context"]) == (80, ["device"])
    assert loaded["imputer"]["columns"]["price"] == "number"


@pytest.mark.parametrize(
    "header", [None, "Bearer", "Bearer wrong", f"Basic {TOKEN}", f"Bearer {TOKEN}x", "Bearer é"]
)
def test_only_the_token_opens_the_api(server, header):
    for method, path in [("POST", "/v1/rank"), ("GET", "/v1/model"), ("GET", "/metrics")]:
        reply = server.send(method, path, headers={"Authorization": header}, data="{")
        assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    for path in ("/docs", "/openapi.json", "/-/healthz"):
        assert server.send("GET", path, headers={"Authorization": header}).status_code == 200


RANK = {"user": "u1", "items": ["001"]}


@pytest.mark.parametrize(
    ("endpoint", "body", "message"),
    [
        ("rank", {"user": "u1"}, "items: Field required"),
        ("rank", RANK | {"items": ["1", None]}, r"items\[1\]"),
        ("rank", RANK | {"items": ["1", " "]}, "Row 2 of items"),
        ("rank", RANK | {"user": True}, "^user"),
        ("rank", RANK | {"scorer": "gat"}, "^scorer"),
        ("rank", RANK | {"histroy": []}, "^histroy"),
        ("rank", RANK | {"timestamp": "soon"}, "'soon' as its timestamp"),
        ("rank", RANK | {"context": {"os": "x"}}, "os is not context"),
        ("rank", RANK | {"context": {"device": {}}}, "^context.device: Input should be text"),
        ("rank", RANK | {"context": {"device": "x" * 300}}, "^context.device"),
        ("rank", RANK | {"history": [{"item": "1"}]}, "history needs a rating"),
        ("rank", RANK | {"history": [{"item": "1", "rating": 1e300}]}, "trained on 1 to 5"),
        ("rank", RANK | {"new_items": [{"title": "x"}]}, "new items has no column of item ids"),
        ("rank", RANK | {"user": "\ud800"}, "^user"),
        ("rank", RANK | {"items": ["1"] * (schemas.MAX_ITEMS + 1)}, "^items.*at most 10000"),
        ("rank", RANK | {"history": HISTORY[:1] * (schemas.MAX_HISTORY + 1)}, "^history.*at most 5000"),
        ("rank", RANK | {"new_items": [NEW_ITEM] * (schemas.MAX_NEW_ROWS + 1)}, "^new_items.*at most 200"),
        ("predict", {"pairs": [{"user": "u1"}]}, r"^pairs\[0\].item"),
        (
            "predict",
            {"pairs": [{"user": n, "item": 1} for n in (1, 2)], "history": HISTORY},
            "each event its user",
        ),
        ("recommend", {"user": "u1", "k": 0}, "^k"),
        ("recommend", {"user": "u1", "k": schemas.MAX_K + 1}, "^k"),
        ("impute", {"rows": [{}] * (schemas.MAX_ROWS + 1)}, "^rows.*at most 1000"),
        ("impute", {"rows": [{"colour": None}]}, "^rows.*title, genres"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_gets_422_and_its_field_is_named(server, endpoint, body, message):
    reply = server.post(endpoint, body)
    assert reply.status_code == 422
    assert re.search(message, reply.json()["detail"])


@pytest.mark.parametrize(
    ("content", "kind", "status", "message"),
    [
        (b'{"user": ', "application/json", 422, "not JSON"),
        (b"\xff\xfe{", "application/json", 422, "JSON"),
        (b"[" * 1_000_000, "application/json", 422, "JSON"),
        (b'{"user": "u1", "items": [], "context": {"device": NaN}}', "application/json", 422, "finite"),
        (json.dumps(RANK), "application/x-www-form-urlencoded", 422, "Content-Type"),
        (b" " * (schemas.MAX_BODY_BYTES + 1), "application/json", 413, "4 MiB"),
        (iter([b" " * 2**20] * 5), "application/json", 413, "4 MiB"),
    ],
    ids=["cut", "binary", "nested", "nan", "form", "large", "chunked"],
)
def test_a_body_that_cannot_be_read_is_refused(server, content, kind, status, message):
    reply = server.send("POST", "/v1/rank", data=content, headers={"Content-Type": kind})
    assert (reply.status_code, message in reply.json()["detail"]) == (status, True)


def test_empty_lists_get_empty_answers(server):
    assert server.ask("predict", pairs=[])["scores"] == []
    assert server.ask("rank", user="u1", items=[])["items"] == []
    assert server.ask("recommend", user="u1", allow=[])["items"] == []
    assert server.ask("impute", rows=[])["rows"] == []
    assert server.ask("impute", rows=[{}])["rows"] == [{}]


def test_a_stuck_language_model_gives_429_and_504_and_holds_up_nothing_else(server):
    (replica,) = replicas(server.process.pid, "Llm")
    replica.suspend()
    try:
        with ThreadPoolExecutor(70) as pool:
            waiting = [pool.submit(server.post, "rank", RANK) for _ in range(70)]
            eventually(lambda: any(call.done() for call in waiting))
            assert server.ask("rank", **RANK, scorer="expert")["items"]
            assert server.send("GET", "/-/healthz").ok
            assert not all(call.done() for call in waiting)
    finally:
        replica.resume()
    replies = {call.result().status_code: call.result() for call in waiting}
    assert replies.keys() == {429, 504}
    assert replies[429].headers["Retry-After"] == "1"
    eventually(lambda: server.post("rank", RANK).ok)


def test_the_curl_examples_of_the_docs_run(server):
    examples = re.findall(r"^curl .*(?:\n .*)*", (ROOT / "docs/serving.md").read_text(), re.MULTILINE)
    assert len(examples) >= 6
    environment = {"PATH": os.environ["PATH"], "RAYSYS_API_TOKEN": TOKEN}
    for example in examples:
        command = example.replace("http://127.0.0.1:8000", server.url) + " --fail-with-body --silent"
        done = subprocess.run(["sh", "-c", command], capture_output=True, text=True, env=environment)
        assert done.returncode == 0, example + done.stdout
        assert json.loads(done.stdout)["version"]


def test_schemathesis_finds_no_server_error(server, tmp_path):
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    command += ["-H", f"Authorization: Bearer {TOKEN}", "--seed", "0", "--max-examples", "30"]
    command += ["--checks", "not_a_server_error,status_code_conformance,response_schema_conformance"]
    done = subprocess.run([*command, "--phases", "fuzzing"], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    assert re.search("Tested: 5", done.stdout)


def test_metrics_count_latency_batches_the_cache_unknown_ids_and_scores(server):
    for _ in range(2):
        server.ask("rank", user="u1", items=["001", "unknown"])
    wanted = [
        'request_seconds_count{.*endpoint="rank".*status="200"',
        'batch_rows_sum{.*model="llm"',
        'line_tokens_total{.*cache="hit"',
        'line_tokens_total{.*cache="miss"',
        'ids_total{.*known="false".*role="item"',
        'scores_total{.*band="0.',
    ]

    def all_there():
        time.sleep(1)
        text = server.send("GET", "/metrics").text
        return all(re.search(f"ray_raysys_{name}.* [1-9]", text) for name in wanted)

    eventually(all_there, 60)


def test_the_token_is_in_no_log(server):
    (api,) = replicas(server.process.pid, "Api")
    logs = {Path(file.path).parent for file in api.open_files() if "/logs/" in file.path}
    files = [path for folder in logs for path in folder.rglob("*") if path.is_file()]
    assert len(files) > 10
    assert not [path for path in [server.log, *files] if TOKEN.encode() in path.read_bytes()]


def test_the_command_refuses_what_it_cannot_serve(model, tmp_path, monkeypatch):
    monkeypatch.delenv("RAYSYS_API_TOKEN", raising=False)
    assert "RAYSYS_API_TOKEN" in refusal("serve", model, "--host", "0.0.0.0")
    assert "nothing to serve" in refusal("serve")
    assert "no model" in refusal("serve", tmp_path, "--port", 0)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in refusal("serve", model, "--port", taken.getsockname()[1])


@pytest.mark.parametrize("name", ["cpu", "gpu"])
def test_the_configs_pass_serves_schema_and_need_the_token(name, model, monkeypatch):
    from ray.serve._private.build_app import build_app

    from raysys import InputError
    from raysys.serving.app import build

    config = ServeDeploySchema.model_validate(yaml.safe_load((ROOT / f"serve/{name}.yaml").read_text()))
    (application,) = config.applications
    arguments = application.args | {"run": str(model)}
    monkeypatch.delenv("RAYSYS_API_TOKEN", raising=False)
    with pytest.raises(InputError, match="RAYSYS_API_TOKEN"):
        build(arguments)
    monkeypatch.setenv("RAYSYS_API_TOKEN", TOKEN)
    built = build_app(build(arguments), name="raysys")
    assert {each.name for each in built.deployments} == {each.name for each in application.deployments}
