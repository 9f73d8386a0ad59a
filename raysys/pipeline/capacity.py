"""What a cluster can give a stage's workers, now or once it has grown."""

import math
import os
from typing import NamedTuple

from raysys.errors import InputError
from raysys.pipeline.settings import RaySettings

CLUSTER_CPUS = 4


class Pool(NamedTuple):
    """The workers or actors of a stage, and what each of them gets."""

    size: int
    cpus: float
    gpus: float

    def enter(self) -> None:
        """Hold this worker to its share."""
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
        return self.most * fitting if (fitting := int(each + 1e-9)) and self.most else 0


def possible_nodes() -> list[list[Nodes]]:
    """The nodes that are there, and those that an autoscaler may start."""
    import ray
    from ray._private.state import state

    alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    config = state.get_cluster_config()
    return [
        [Nodes(1, found.get("CPU", 0), found.get("GPU", 0)) for found in alive],
        [
            Nodes(
                math.inf if kind.max_count < 0 else kind.max_count,
                kind.resources["CPU"],
                kind.resources["GPU"],
            )
            for kind in (config.node_group_configs if config else [])
        ],
    ]


def share_out(settings: RaySettings, layouts: list[list[Nodes]], *, private: bool) -> Pool:
    """Ray would wait for ever for what it cannot get, so that is refused here."""
    cpus, gpus, workers = settings.cpus, settings.gpus, settings.workers
    if gpus == "auto":
        gpus = float(any(nodes.gpus for nodes in layouts[0]))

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
