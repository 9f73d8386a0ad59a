"""Jobs on a real autoscaler, with everything in an object store, and Prometheus watching."""

import io
import json
import re
import time

import numpy as np
import pandas as pd
import pytest
import yaml

from raysys import Predictor
from raysys.pipeline.sample_set import SampleSet
from raysys.storage import Place
from tests import clusters, projects
from tests.command import options, raysys
from tests.server import Client, eventually, load

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:There is no column device")]


@pytest.fixture(scope="module")
def cluster(bucket, project):
    with clusters.autoscaler() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def prometheus(cluster, tmp_path_factory):
    with clusters.prometheus(cluster, tmp_path_factory.mktemp("prometheus")) as client:
        yield client


@pytest.fixture(scope="module")
def data(project, bucket):
    """The project's arguments, with its files in the store."""
    for name, path in {"log": project.log, **project.tables}.items():
        Place.of(f"{bucket}/{name}.csv").write(Place.of(path).read())
    tables = {f"data.{name}": f"{bucket}/{name}.csv" for name in project.tables}
    return [f"{bucket}/log.csv", "--config", project.run / "config.toml", *options(tables)]


@pytest.fixture(scope="module")
def trained(cluster, prometheus, data, bucket):
    """The run, the job's log, and how many workers came first."""
    assert not cluster.workers()
    settings = {"llm.epochs": 8, "llm.patience": 8}
    job = cluster.submit("train", *data, "--out", f"{bucket}/runs/shop", *options(settings))
    most = eventually(lambda: len(cluster.workers()) or cluster.status(job) == "FAILED")
    return Place.of(f"{bucket}/runs/shop"), cluster.finish(job), most


def auc(run):
    return json.loads((Place.of(run) / "metrics.json").read())["test"]["scorers"]["expert"]["auc"]["value"]


def test_a_job_brings_workers_and_gets_the_auc_of_one_machine(cluster, trained, project):
    run, log, most = trained
    assert most >= 1
    assert auc(run) == pytest.approx(auc(project.run), abs=0.003)
    assert "samples: done" in log
    assert "language model - expert" in log
    assert not re.search("\x1b|Traceback", log)
    assert b"INFO" in (run / "ray.log").read()
    assert not (run / "stages/.checkpoints").entries(recursive=True)
    actors = {actor["class_name"] for actor in cluster.listed("actors")}
    assert all(any(name in actor for actor in actors) for name in ("EmbeddingsWorker", "EvaluationWorker"))
    (upload,) = cluster.home.glob("ray/session_latest/runtime_resources/working_dir_files/*/pyproject.toml")
    assert sum(path.stat().st_size for path in upload.parent.rglob("*")) < 5 * 2**20


def test_a_job_predicts_from_the_store_and_into_it(cluster, trained, bucket, project):
    job = cluster.submit(
        "predict", trained[0], f"{bucket}/log.csv", "--out", f"{bucket}/scores.csv", "--scorer", "expert"
    )
    cluster.finish(job)
    scores = pd.read_csv(io.BytesIO(Place.of(f"{bucket}/scores.csv").read()), dtype={"item": str})
    expected = Predictor.load(trained[0]).predict(pd.read_csv(project.log, dtype={"item": str}), "expert")
    np.testing.assert_allclose(scores["score"], expected, atol=1e-4)


def test_a_job_compares_and_a_job_imputes(cluster, trained, bucket):
    cluster.finish(cluster.submit("compare", trained[0], "--models", "bias"))
    table = pd.read_parquet(io.BytesIO((trained[0] / "compare.parquet").read())).set_index("name")
    assert 0.7 < table.loc["bias", "auc"] < table.loc["expert", "auc"]
    Place.of(f"{bucket}/holes.csv").write(b"kind,size\na,1\nb,\na,3\n")
    arguments = [f"{bucket}/holes.csv", "--out", f"{bucket}/filled.csv", "--method", "mean"]
    cluster.finish(cluster.submit("impute", *arguments))
    assert Place.of(f"{bucket}/filled.csv").read() == b"kind,size\na,1\nb,2\na,3\n"


def test_a_node_that_does_not_see_the_run_is_named(cluster, project, tmp_path):
    program = [*clusters.on_own_disk(tmp_path, "50m"), clusters.BIN / "raysys"]
    train = [
        "train",
        project.log,
        "--out",
        tmp_path / "run",
        "--until",
        "samples",
        "--address",
        cluster.address,
    ]
    said = raysys(*train, program=program, env=cluster.environment, status=2).stderr
    assert f"does not see {tmp_path / 'run'}" in said
    assert "Traceback" not in said


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "s3://bucket/big", "--set", "ray.gpus=2"], "the cluster, at its largest, has room for 0"),
        (["--out", "runs/shop"], "which Ray deletes"),
    ],
)
def test_a_job_that_cannot_work_fails_at_once(cluster, data, arguments, message):
    log = cluster.finish(cluster.submit("train", *data, *arguments), "FAILED")
    assert message in log
    assert "data: done" not in log


def test_the_gpu_preset_brings_a_node_with_a_gpu_and_idle_workers_go(cluster, data, bucket, project):
    assert not any("GPU" in node for node in cluster.workers())
    model = project.settings["knowledge"]["model"]
    arguments = [
        data[0],
        "--items",
        f"{bucket}/items.csv",
        "--preset",
        "gpu",
        "--set",
        f"knowledge.model={model}",
    ]
    job = cluster.submit("train", *arguments, "--out", f"{bucket}/runs/gpu", "--until", "embeddings")
    eventually(lambda: any("GPU" in node for node in cluster.workers()))
    cluster.finish(job)
    eventually(lambda: not cluster.workers())


def test_a_run_survives_the_death_of_workers_a_node_and_its_driver(cluster, data, bucket, project, tmp_path):
    settings = {"expert.epochs": 12, "expert.patience": 12, "expert.learning_rate": 5e-4}
    settings |= {"ray.shards": 60, "ray.workers": 2}
    reference = project.train(project.copy(tmp_path), settings, until="expert")
    settings |= {"ray.cpus": 1, "ray.checkpoint_seconds": 0.5}
    run = Place.of(f"{bucket}/runs/faults")
    arguments = [*data, "--out", run, "--until", "expert", *options(settings)]
    job = cluster.submit("train", *arguments)

    def stored(pattern):
        assert cluster.status(job) in ("PENDING", "RUNNING"), cluster.logs(job)
        return {name for name in (run / "stages").entries(recursive=True) if re.search(pattern, name)}

    def trainer_after_a_checkpoint():
        """Ray has recorded a checkpoint once the next one is on its way."""
        before, since = stored("state.pt"), set()
        eventually(lambda: since.update(stored("state.pt") - before) or len(since) > 1, 300)
        return cluster.processes("ray::RayTrainWorker")[-1]

    eventually(lambda: stored("part-"), 240)
    eventually(lambda: cluster.processes("ray::MapBatches(describe_samples)"))[0].kill()
    assert not stored("samples-.*/.whole")
    (worker := trainer_after_a_checkpoint()).kill()
    eventually(lambda: not cluster.processes("ray::RayTrainWorker") or not worker.is_running())
    time.sleep(3)  # A checkpoint that was on its way has arrived.
    node = trainer_after_a_checkpoint().parent()
    assert node.name() == "raylet"
    clusters.kill([node, *node.children(recursive=True)])
    time.sleep(3)
    trainer_after_a_checkpoint()
    clusters.kill(cluster.processes("-m jobs.train"))
    cluster.finish(job, "FAILED")
    assert not (run / "model").exists()

    log = cluster.finish(cluster.submit("train", *arguments, "--set", "ray.checkpoint_seconds=60"))
    assert "samples: up to date" in log
    assert auc(run) == pytest.approx(auc(reference), abs=0.003)
    trained = json.loads((run / "metrics.json").read())["training"]["expert"]
    assert trained["samples"] == reference.metrics["training"]["expert"]["samples"]
    assert trained["resumed"] >= 2
    ours, theirs = (
        SampleSet(next(place / name for name in place.entries() if name.startswith("samples-")))
        for place in (run / "stages", Place.of(reference) / "stages")
    )
    assert len(ours.shard_starts()) > 30
    np.testing.assert_equal(vars(ours.take(ours.stored)), vars(theirs.take(theirs.stored)))


def test_prometheus_answers_every_query_of_the_grafana_dashboard(
    cluster, prometheus, trained, bucket, tmp_path
):
    with Place.of(f"{bucket}/served").published() as draft:
        projects.reweighted(Predictor.load(trained[0]).folder, draft, 1.0)
    config = yaml.safe_load((clusters.ROOT / "serve/cpu.yaml").read_text())
    port = config["http_options"]["port"] = clusters.free_ports(1)[0]
    config["proxy_location"] = "HeadOnly"  # The nodes share one machine's ports.
    config["applications"][0]["args"]["run"] = f"{bucket}/served"
    (tmp_path / "serve.yaml").write_text(yaml.safe_dump(config))
    cluster.run("serve", "deploy", tmp_path / "serve.yaml", "--address", cluster.url, check=True)
    client = Client(f"http://127.0.0.1:{port}")
    eventually(lambda: clusters.answers(client, "GET", "/v1/model"), 240)

    def empty(query):
        window = {"query": query, "start": time.time() - 3600, "end": time.time(), "step": 2}
        series = prometheus.send("GET", "/api/v1/query_range", params=window).json()["data"]["result"]
        return not any(float(value) > 0 for each in series for _, value in each["values"])

    with load(client, [("rank", {"user": "u1", "items": ["001", "002", "new"]})]):
        deadline = time.monotonic() + 60
        while (left := list(filter(empty, clusters.grafana_queries()))) and time.monotonic() < deadline:
            time.sleep(2)
    assert left == []
    assert len(clusters.grafana_queries()) == 14
