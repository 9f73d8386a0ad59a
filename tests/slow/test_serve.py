"""Serving through scaling, faults, rollouts and shutdown."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil
import pytest
import yaml
from ray import serve

from raysys import Imputer, Predictor
from raysys.files import move_over
from raysys.pipeline.cluster import private_ray
from tests import projects
from tests.server import TOKEN, Client, eventually, load, replicas, served, statuses

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:There is no column device")]

PAIRS = [{"user": f"u{n % 7}", "item": f"{n:03}"} for n in range(40)]
CALLS = [("predict", {"pairs": PAIRS, "scorer": scorer}) for scorer in ("llm", "expert")]


@pytest.fixture(scope="module")
def dashboard(models):
    with patch.dict(os.environ, RAYSYS_API_TOKEN=TOKEN), private_ray(dashboard=True) as address:
        yield address
        serve.shutdown()


@pytest.fixture(scope="module")
def models(project, retrained, tmp_path_factory):
    """Two versions that differ in both networks, one that is damaged, and one whose adapter does not fit."""
    root = tmp_path_factory.mktemp("models")
    old = projects.reweighted(project.run / "model", root / "old", 30.0)
    new = projects.reweighted(retrained.path / "model", root / "new", 30.0)
    damaged = shutil.copytree(new, root / "damaged")
    (damaged / "expert.safetensors").write_bytes(b"")
    unloadable = projects.reweighted(
        new,
        root / "unloadable",
        30.0,
        lambda folder: shutil.copy(folder / "picks.safetensors", folder / "llm.safetensors"),
    )
    return {"old": old, "new": new, "damaged": damaged, "unloadable": unloadable}


@pytest.fixture(scope="module")
def answered_by(models):
    """Checks that each answer is that of the version it names, and gives the names of those versions."""
    predictors = {name: Predictor.load(models[name]) for name in ("old", "new")}
    names = {predictor.version: name for name, predictor in predictors.items()}
    expected = cache(lambda name, scorer: predictors[name].predict(pd.DataFrame(PAIRS), scorer))
    assert abs(expected("old", "llm") - expected("new", "llm")).max() > 1e-2

    def check(replies):
        answers = [(body["scorer"], reply.json()) for (_, body), reply in list(replies) if reply.ok]
        for scorer, found in answers:
            np.testing.assert_allclose(found["scores"], expected(names[found["version"]], scorer), atol=1e-4)
        return {names[found["version"]] for _, found in answers}

    return check


@pytest.fixture(scope="module")
def deploy(dashboard, models, tmp_path_factory):
    """`serve deploy` of the CPU config, with a model and a free port filled in."""
    config = yaml.safe_load((Path(__file__).parents[2] / "serve/cpu.yaml").read_text())
    assert config["http_options"]["host"] == "127.0.0.1"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = config["http_options"]["port"] = probe.getsockname()[1]

    def run(name, status):
        config["applications"][0]["args"]["run"] = str(models[name])
        (path := tmp_path_factory.mktemp("config") / "cpu.yaml").write_text(yaml.safe_dump(config))
        command = [
            Path(sys.executable).with_name("serve"),
            "deploy",
            path,
            "--address",
            f"http://{dashboard}",
        ]
        subprocess.run(command, check=True)
        eventually(lambda: application().status == status, 240)
        return Client(f"http://127.0.0.1:{port}")

    return run


def application():
    return serve.status().applications["raysys"]


def running(deployment):
    return application().deployments[deployment].replica_states.get("RUNNING", 0)


def test_the_command_follows_its_folder_and_drains_on_ctrl_c(models, answered_by, tmp_path):
    folder = shutil.copytree(models["old"], tmp_path / "model")
    with served(tmp_path, folder) as server:
        with load(server, CALLS) as replies:
            (folder / "features/histories.safetensors").write_bytes(b"")
            eventually(lambda: server.said("does not load") == 1)
            assert answered_by(replies) == {"old"}
            move_over(shutil.copytree(models["new"], tmp_path / "next"), folder)
            eventually(lambda: server.said("new version is serving"), 240)
        assert (statuses(replies).keys(), answered_by(replies)) == ({200}, {"old", "new"})
        drains(
            server, ("predict", {"pairs": PAIRS * 250}), lambda: os.killpg(server.process.pid, signal.SIGINT)
        )


def test_an_imputer_alone_is_served_without_a_token_and_drains_on_sigterm(tmp_path):
    table = pd.DataFrame({"a": np.arange(200.0), "b": 2 * np.arange(200.0)})
    Imputer("knn").fit(table).save(tmp_path / "imputer")
    with served(tmp_path, "--imputer", tmp_path / "imputer", token="") as server:
        assert server.ask("impute", rows=[{"a": 50, "b": None}])["rows"][0]["b"] == pytest.approx(100, abs=5)
        assert server.post(*CALLS[0]).status_code == 404
        assert server.send("GET", "/v1/model", headers={"Host": "shop.example"}).status_code == 403
        assert not replicas(server.process.pid, "Expert")
        drains(server, ("impute", {"rows": [{"a": 1, "b": None}] * 1000}), server.process.terminate)


def test_a_model_without_a_language_model_is_served(project, tmp_path):
    with served(tmp_path, project.train(project.copy(tmp_path), until="expert").path) as server:
        found = server.ask("recommend", user="new", k=5)
        assert (found["scorer"], len(found["items"])) == ("expert", 5)
        assert not replicas(server.process.pid, "Llm")
        assert server.post(*CALLS[0]).status_code == 422
        assert server.post("impute", {"rows": []}).status_code == 404


def test_replicas_grow_under_load_and_shrink_afterwards(deploy, answered_by):
    client = deploy("old", "RUNNING")
    assert Client(client.url, "wrong").post(*CALLS[0]).status_code == 401
    assert running("Llm") == running("Expert") == 1
    with load(client, CALLS[:1] * 12, pause=0) as replies:
        eventually(lambda: running("Llm") == 2, 180)
    assert (statuses(replies).keys(), answered_by(replies), running("Expert")) == ({200}, {"old"}, 1)
    eventually(lambda: running("Llm") == 1, 180)


def test_replicas_that_are_killed_under_load_come_back(deploy, answered_by):
    client = deploy("old", "RUNNING")
    with load(client, CALLS) as replies:
        eventually(lambda: len(replies) > 10)
        killed = [*replicas(os.getpid(), "Expert"), *replicas(os.getpid(), "Llm")]
        assert len(killed) >= 2
        for replica in killed:
            replica.kill()
        psutil.wait_procs(killed, 10)
        for call in CALLS:
            eventually(lambda call=call: client.post(*call).ok)
    assert statuses(replies).keys() <= {200, 504}
    assert answered_by(replies) == {"old"}


def test_a_rollout_fails_no_request_and_a_broken_version_takes_none(deploy, answered_by):
    client = deploy("old", "RUNNING")
    with load(client, CALLS) as replies:
        for name in ("damaged", "unloadable"):
            deploy(name, "DEPLOY_FAILED")
            count = len(replies)
            eventually(lambda count=count: len(replies) > count + 20)
            assert answered_by(replies) == {"old"}
        deploy("new", "RUNNING")
    assert (statuses(replies).keys(), answered_by(replies)) == ({200}, {"old", "new"})
    assert answered_by([(call, client.post(*call)) for call in CALLS]) == {"new"}


def drains(server, call, interrupt):
    """Requests that have arrived are answered, the command succeeds, and nothing is left running."""
    children = psutil.Process(server.process.pid).children(recursive=True)
    with ThreadPoolExecutor(6) as pool:
        calls = [pool.submit(server.post, *call) for _ in range(6)]
        eventually(lambda: sum(c.status == "ESTABLISHED" for c in psutil.Process().net_connections()) >= 6)
        assert server.send("GET", "/v1/model").ok
        assert not all(each.done() for each in calls)
        interrupt()
    assert [each.result().status_code for each in calls] == [200] * 6
    assert server.process.wait(120) == 0
    assert "Traceback" not in server.log.read_text()
    eventually(lambda: not any(c.is_running() and c.status() != "zombie" for c in children), 10)
