"""What a cluster can give a stage's workers, now or once it has grown."""

import math
import os
import re
from pathlib import Path
from typing import NamedTuple

from raysys.errors import InputError
from raysys.pipeline.settings import RaySettings

CLUSTER_CPUS = 4
HEAD = "node:__internal_head__"
_MONITOR = re.compile(r"ray/autoscaler/\w+/monitor\.py$")


def steady_folder(*, leave: bool) -> None:
    """Where nodes share a disk, one that joins unpacks the job's folder anew, under the processes in it.

    Workers have no use for it, and leave. The driver goes back in, for its relative paths.
    """
    if (job := Path(__file__).parents[2]).parent.name == "working_dir_files":
        os.chdir(job.parent if leave else job)


class Pool(NamedTuple):
    """The workers or actors of a stage, and what each of them gets."""

    size: int
    cpus: float
    gpus: float

    def enter(self) -> None:
        """Hold this worker to its share."""
        steady_folder(leave=True)
        if not self.gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        import torch

        torch.set_num_threads(max(1, int(self.cpus)))


class Nodes(NamedTuple):
    """Nodes of one kind."""

    most: float
    cpus: float
    gpus: float

    def room(self, cpus: float, gpus: float) -> float:
        each = min(self.cpus / cpus, self.gpus / gpus if gpus else math.inf)
        return self.most * fitting if (fitting := int(min(each, 2**20) + 1e-9)) and self.most else 0


UNKNOWN = Nodes(math.inf, math.inf, math.inf)


def possible_nodes(*, private: bool) -> list[list[Nodes]]:
    """The nodes that are there, and those that an autoscaler may start."""
    import ray

    alive = [node for node in ray.nodes() if node["Alive"]]
    there = [Nodes(1, node["Resources"].get("CPU", 0), node["Resources"].get("GPU", 0)) for node in alive]
    if private:
        return [there]
    context = ray.get_runtime_context()
    port = str(context.gcs_address).rpartition(":")[2]
    if any(HEAD in node["Resources"] and node["NodeID"] == context.get_node_id() for node in alive):
        return [there, _node_types(port)]
    return [there, ray.get(ray.remote(num_cpus=0, resources={HEAD: 0.001})(_node_types).remote(port))]


def _node_types(port: str) -> list[Nodes]:
    """On the head. Ray publishes no node types, so they are read from the file that its monitor was given.

    KubeRay's autoscaler runs in another container, and may be able to start anything.
    """
    import psutil
    import yaml

    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        options = dict(word.split("=", 1) for word in words if "=" in word)
        if any(map(_MONITOR.search, words)) and options.get("--gcs-address", "").endswith(f":{port}"):
            if not (path := options.get("--autoscaling-config")):
                return []
            if not (file := Path(path).expanduser()).is_absolute() or not os.access(file, os.R_OK):
                break
            config = yaml.safe_load(file.read_text("utf-8"))
            return [
                Nodes(
                    min(kind.get("max_workers", most), most) + (name == config["head_node_type"]),
                    kind.get("resources", {}).get("CPU", math.inf),
                    kind.get("resources", {}).get("GPU", 0),
                )
                for most in [config.get("max_workers", math.inf)]
                for name, kind in config["available_node_types"].items()
            ]
    return [UNKNOWN]


def share_out(settings: RaySettings, layouts: list[list[Nodes]], *, private: bool) -> Pool:
    """Ray would wait for ever for what it cannot get, so that is refused here."""
    cpus, gpus, workers = settings.cpus, settings.gpus, settings.workers
    if gpus == "auto":
        gpus = float(
            any(nodes.gpus and nodes.most and nodes != UNKNOWN for layout in layouts for nodes in layout)
        )

    def room(cpus: float) -> float:
        return max(sum(nodes.room(cpus, gpus) for nodes in layout) for layout in layouts)

    if cpus == "auto":
        largest = max(nodes.cpus for layout in layouts for nodes in layout)
        whole = range(int(largest if private else min(largest, CLUSTER_CPUS)), 0, -1)
        shares = [*whole, *(hundredths / 100 for hundredths in range(99, 0, -1))]
        cpus = next((share for share in shares if room(share) >= workers), 1)
    if room(cpus) < workers:
        asked = f"{workers} worker(s) with {cpus:g} CPU(s)" + (f" and {gpus:g} GPU(s)" if gpus else "")
        where = "this machine" if private else "the cluster, at its largest,"
        raise InputError(
            f"The settings ask for {asked} each, and {where} "
            f"has room for {room(cpus):g}. Lower ray.workers, ray.cpus or ray.gpus, use --preset cpu, or "
            + ("join a cluster with --address." if private else "allow it larger nodes.")
        )
    return Pool(workers, cpus, gpus)
