"""The files that describe clusters, against their schemas."""

import re
import shlex
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.runtime_env import RuntimeEnv
from ray.serve.schema import ServeDeploySchema

from raysys import InputError
from raysys.pipeline.capacity import Nodes, share_out
from raysys.pipeline.settings import RaySettings

ROOT = Path(__file__).parents[2]


def read(name):
    return yaml.safe_load((ROOT / name).read_text())


def test_the_aws_cluster(monkeypatch):
    monkeypatch.chdir(ROOT)
    validate_config(config := prepare_config(read("cluster.yaml")))
    commands = " ".join(" ".join(value) for key, value in config.items() if key.endswith("_commands"))
    assert not re.search(r"0\.0\.0\.0|ray-wheels", commands)
    assert "--dashboard-host=127.0.0.1" in commands
    head, *workers = config["available_node_types"].values()
    assert head["resources"] == {"CPU": 0}
    for kind in workers:
        assert (kind["min_workers"], kind["node_config"]["InstanceMarketOptions"]) == (
            0,
            {"MarketType": "spot"},
        )
    assert all(Path(source).exists() for source in config["file_mounts"].values())


@pytest.mark.parametrize(("name", "key"), [("rayjob", "rayClusterSpec"), ("rayservice", "rayClusterConfig")])
def test_the_kuberay_manifests(name, key):
    """KubeRay's own schemas come only with its operator, so this covers the pods and Serve's config."""
    spec = read(f"kubernetes/{name}.yaml")["spec"]
    assert f"ray=={spec[key]['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()
    for group in [spec[key]["headGroupSpec"], *spec[key]["workerGroupSpecs"]]:
        pod = {"apiVersion": "v1", "kind": "Pod", **group["template"]}
        kubernetes_validate.validate(pod, kubernetes_validate.latest_version(), strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(
            pod | {"spec": {"container": []}}, kubernetes_validate.latest_version(), strict=True
        )
    if name == "rayservice":
        ServeDeploySchema.model_validate(yaml.safe_load(spec["serveConfigV2"]))


def test_the_image_copies_what_is_there_and_not_ignored():
    lines = re.findall("^COPY (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    sources = {source for line in lines for source in shlex.split(line)[:-1]}
    assert sources == set(re.findall("^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert all((ROOT / source).exists() for source in sources)


@pytest.mark.parametrize("name", ["runtime_env", "runtime_env_install"])
def test_the_runtime_environments(name, monkeypatch):
    monkeypatch.chdir(ROOT)
    environment = RuntimeEnv(**read(f"jobs/{name}.yaml"))
    assert ("ray==" in str(environment.get("pip"))) == name.endswith("install")


GROWING = [[Nodes(1, 0, 0)], [Nodes(2, 16, 0), Nodes(3, 2, 1)]]


@pytest.mark.parametrize(
    ("settings", "layouts", "private", "share"),
    [
        ({}, [[Nodes(1, 8, 1)]], True, (8, 0)),
        ({"workers": 3, "gpus": "auto"}, [[Nodes(1, 2, 3)]], True, (0.66, 1)),
        ({}, GROWING, False, (4, 0)),
        ({"workers": 3, "gpus": 1}, GROWING, False, (2, 1)),
        ({"workers": 4, "gpus": 1}, GROWING, False, None),
        ({"cpus": 20}, GROWING, False, None),
        ({}, GROWING[:1], False, None),
    ],
)
def test_workers_get_what_the_nodes_can_ever_give(settings, layouts, private, share):
    if share:
        assert share_out(RaySettings(**settings), layouts, private=private)[1:] == share
    else:
        with pytest.raises(InputError, match="has room for"):
            share_out(RaySettings(**settings), layouts, private=private)
