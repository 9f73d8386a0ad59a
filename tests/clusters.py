"""Real servers on loopback: an object store, an autoscaling Ray of local nodes, and Prometheus."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import psutil
import pytest
import requests
import yaml

from raysys.pipeline.cluster import PRIVATE
from tests.server import TOKEN, Client, eventually

ROOT, BIN = Path(__file__).parents[1], Path(sys.executable).parent
HEAD = "f" * 51 + "00000"
NODE = {"object_store_memory": 200_000_000}
COMMANDS = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")


def program(name):
    if not (found := shutil.which(name, path=f"{ROOT / '.tools/bin'}:{os.environ['PATH']}")):
        pytest.skip(f"needs {name}, which .ci/run installs")
    return found


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def running(command, log, **options):
    """It ends the process, and all that it started."""
    with log.open("w") as file:
        process = psutil.Popen(list(map(str, command)), stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        kill([process, *process.children(recursive=True)])
        process.wait()


def answers(client, method, path):
    with suppress(requests.ConnectionError):
        return client.send(method, path, headers={} if client.token else {"Authorization": None}).ok


@contextmanager
def object_store(folder):
    """SeaweedFS, with the bucket s3://bucket."""
    names = [f"-{part}.port{grpc}" for part in ("s3", "master", "volume", "filer") for grpc in ("", ".grpc")]
    ports = free_ports(len(names))
    command = [program("weed"), "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    command += [
        "-s3.port.iceberg=0",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=50",
    ]
    command += ["-master.electionTimeout=1s", *map("{}={}".format, names, ports, strict=True)]
    address, keys = (
        f"http://127.0.0.1:{ports[0]}",
        {"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret"},
    )
    keys |= {
        "AWS_ENDPOINT_URL": address,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with patch.dict(os.environ, keys, XDG_CACHE_HOME=str(folder / "cache")), running(command, folder / "log"):
        from pyarrow import fs

        eventually(lambda: answers(Client(address, ""), "GET", "/healthz"))
        fs.S3FileSystem(endpoint_override=address, allow_bucket_creation=True).create_dir("bucket")
        yield "s3://bucket"


@dataclass
class Autoscaler(Client):
    """`url` is the dashboard's."""

    process: psutil.Process = None
    address: str = ""
    environment: dict = None
    home: Path = None

    def run(self, name, *arguments, **options):
        command = [BIN / name, *map(str, arguments)]
        return subprocess.run(
            command, env=self.environment, cwd=ROOT, capture_output=True, text=True, **options
        )

    def submit(self, job, *arguments):
        name = f"{job}-{len(self.send('GET', '/api/jobs/').json())}"
        source = ["--working-dir", "."] if job == "train" else ["--runtime-env", "jobs/runtime_env.yaml"]
        # The driver has a cache of its own, so workers must fetch what they need from the store.
        cache = f"XDG_CACHE_HOME={self.home / 'driver'}"
        options = ["--address", self.url, "--submission-id", name, *source]
        self.run(
            "ray",
            "job",
            "submit",
            "--no-wait",
            *options,
            "--",
            "env",
            cache,
            "python",
            "-m",
            f"jobs.{job}",
            *arguments,
            check=True,
        )
        return name

    def status(self, job):
        return self.send("GET", f"/api/jobs/{job}").json()["status"]

    def logs(self, job):
        return self.send("GET", f"/api/jobs/{job}/logs").json()["logs"]

    def finish(self, job, status="SUCCEEDED"):
        eventually(lambda: self.status(job) not in ("PENDING", "RUNNING"), 600)
        assert self.status(job) == status, self.logs(job)
        return self.logs(job)

    def listed(self, kind):
        return self.send("GET", f"/api/v0/{kind}?limit=1000").json()["data"]["result"]["result"]

    def workers(self):
        return [
            node["resources_total"]
            for node in self.listed("nodes")
            if node["state"] == "ALIVE" and not node["is_head_node"]
        ]

    def processes(self, title):
        found = []
        for child in self.process.children(recursive=True):
            with suppress(psutil.Error):
                found += [child] * (title in " ".join(child.cmdline()))
        return found


@contextmanager
def autoscaler():
    """A head without CPUs, which may start two nodes of two CPUs and one that advertises a GPU."""
    port, dashboard, agent, client = free_ports(4)
    kinds = {"head": ({"CPU": 0}, 0), "cpu": ({"CPU": 2} | NODE, 2), "gpu": ({"CPU": 1, "GPU": 1} | NODE, 1)}
    config = {
        "cluster_name": "local",
        "max_workers": 3,
        "idle_timeout_minutes": 0.25,
        "provider": {
            "type": "external",
            "module": "local_nodes.Provider",
            "gcs_address": f"127.0.0.1:{port}",
            **dict.fromkeys(
                [
                    "use_node_id_as_ip",
                    "disable_node_updaters",
                    "disable_launch_config_check",
                    "launch_multiple",
                ],
                True,
            ),
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default" if name == "head" else name: {
                "resources": resources,
                "node_config": {},
                "max_workers": most,
            }
            for name, (resources, most) in kinds.items()
        },
        **{name: {} for name in ("auth", "docker", "file_mounts")},
        **{name: [] for name in ("cluster_synced_files", *(f"{name}_commands" for name in COMMANDS))},
    }
    with TemporaryDirectory(prefix="ray") as folder:  # The path of a socket must be short.
        home = Path(folder)
        # With this file at home, a head does not look for a cloud's metadata service.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        (home / "cluster.yaml").write_text(yaml.safe_dump(config))
        environment = os.environ | PRIVATE | {"HOME": folder, "RAY_TMPDIR": folder, "RAYSYS_API_TOKEN": TOKEN}
        environment |= {"PATH": f"{BIN}:{os.environ['PATH']}", "NUMBA_CACHE_DIR": str(home / "numba")}
        environment |= {"RAY_metrics_report_interval_ms": "1000"}
        subprocess.run(
            [BIN / "ray", "get-auth-token", "--generate"], env=environment, check=True, capture_output=True
        )
        fake = {"RAY_FAKE_CLUSTER": "1", "RAY_enable_autoscaler_v2": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
        fake |= {"RAY_CLOUD_INSTANCE_ID": HEAD, "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD}
        (home / "provider").mkdir()
        fake["PYTHONPATH"] = str((ROOT / "tests/local_nodes.py").copy_into(home / "provider").parent)
        command = [
            BIN / "ray",
            "start",
            "--head",
            "--block",
            "--num-cpus=0",
            "--disable-usage-stats",
            f"--port={port}",
        ]
        command += [
            "--dashboard-host=127.0.0.1",
            f"--dashboard-port={dashboard}",
            f"--ray-client-server-port={client}",
        ]
        command += [f"--dashboard-agent-listen-port={agent}", f"--autoscaling-config={home / 'cluster.yaml'}"]
        with running(command, home / "log", env=environment | fake, cwd=home) as process:
            token = (home / ".ray/auth_token").read_text().strip()
            cluster = Autoscaler(
                f"http://127.0.0.1:{dashboard}", token, process, f"127.0.0.1:{port}", environment, home
            )
            eventually(
                lambda: (
                    "Ray runtime started" in (home / "log").read_text()
                    and answers(cluster, "GET", "/api/jobs/")
                )
            )
            yield cluster


@contextmanager
def prometheus(cluster, folder):
    """With the shipped config, but for this cluster's folder and a shorter interval."""
    config = (ROOT / "monitoring/prometheus.yml").read_text()
    (folder / "prometheus.yml").write_text(config.replace("/tmp/", f"{cluster.home}/").replace("10s", "2s"))
    (folder / "ray_token").symlink_to(cluster.home / ".ray/auth_token")
    address = f"127.0.0.1:{free_ports(1)[0]}"
    command = [program("prometheus"), "--config.file=prometheus.yml", f"--web.listen-address={address}"]
    with running(command, folder / "log", cwd=folder):
        eventually(lambda: answers(Client(f"http://{address}"), "GET", "/-/ready"))
        yield Client(f"http://{address}")


def grafana_queries():
    panels = json.loads((ROOT / "monitoring/grafana.json").read_text())["panels"]
    return [
        target["expr"].replace("$__rate_interval", "20s")
        for panel in panels
        for target in panel.get("targets", [])
    ]


def on_own_disk(folder, size):
    """The start of a command that runs with a small disk of its own at `folder`."""
    start = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        f'mount -t tmpfs -o size={size} x "$0" && exec "$@"',
        folder,
    ]
    if not shutil.which("unshare") or subprocess.run([*start, "true"]).returncode:
        pytest.skip("needs mount namespaces")
    return start
