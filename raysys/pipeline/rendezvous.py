"""How training workers find each other.

PyTorch's usual store listens on every interface, without authentication. Workers of a Ray that stays on
loopback meet through a file instead.
"""

import secrets
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import ray.train
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig


def torch_config(folder: Path, *, gpus: bool) -> TorchConfig:
    if not ip_address(ray.util.get_node_ip_address()).is_loopback:
        return TorchConfig()
    return _ByFile(backend="nccl" if gpus else "gloo", folder=folder)


@dataclass(kw_only=True)
class _ByFile(TorchConfig):
    folder: Path

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


class _FileBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        # A retry must not find the keys of the attempt before it.
        file = backend_config.folder / f"meeting-{secrets.token_hex(4)}"
        worker_group.execute(_join, backend_config.backend, file)


def _join(backend: str, file: Path) -> None:
    context = ray.train.get_context()
    if (size := context.get_world_size()) > 1:
        file.parent.mkdir(parents=True, exist_ok=True)
        store = dist.FileStore(str(file), size)  # type: ignore[attr-defined]
        dist.init_process_group(backend, store=store, rank=context.get_world_rank(), world_size=size)
