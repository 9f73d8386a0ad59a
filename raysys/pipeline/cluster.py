"""The Ray that a command works on: a running cluster, or a private one that stays on loopback."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TextIO
from unittest.mock import patch

from raysys.errors import InputError
from raysys.pipeline.display import Display
from raysys.pipeline.settings import RaySettings
from raysys.pipeline.signals import signals_kept

CLUSTER_CPUS = 4
TOKEN = ".ray/auth_token"
# Processes of a private Ray bind to loopback and call nobody.
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "AWS_EC2_METADATA_DISABLED": "true",
    # A worker waits at each checkpoint until Ray Train next looks, by default every 2 s.
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.25",
}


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


class Cluster(ExitStack):
    """Connects when a stage first asks, so that a run with nothing to do starts no Ray."""

    def __init__(self, address: str | None, settings: RaySettings, log: Path, display: Display) -> None:
        super().__init__()
        # `ray job submit` sets RAY_ADDRESS.
        self.address = address or os.environ.get("RAY_ADDRESS")
        self.settings, self.log, self.display = settings, log, display
        self._pool: Pool | None = None

    def connect(self) -> Pool:
        if self._pool is None:
            log = self.enter_context(self.log.open("a", buffering=1, encoding="utf-8"))
            self.enter_context(self.display.detached())
            self.enter_context(_output_to(log))
            private = self._start()
            self._pool = self._share_out(private)
        return self._pool

    def _start(self) -> bool:
        import ray

        private = not ray.is_initialized() and self.address in (None, "local")
        if private:
            if dashboard := self.enter_context(private_ray(dashboard=self.settings.dashboard)):
                self.display.say(
                    f"  Ray's dashboard is at http://{dashboard}; `ray get-auth-token` prints its token."
                )
        elif not ray.is_initialized():
            try:
                with signals_kept():
                    ray.init(self.address)
            except (ConnectionError, ValueError) as error:
                raise InputError(
                    f"No Ray cluster answers at {self.address}: {error} Check --address."
                ) from error
            self.callback(ray.shutdown)
        from ray.data import DataContext

        self.enter_context(patch.object(DataContext.get_current(), "enable_progress_bars", False))
        return private

    def _share_out(self, private: bool) -> Pool:
        import ray

        settings, available = self.settings, ray.cluster_resources()
        cpus, gpus = settings.cpus, settings.gpus
        if cpus == "auto":
            cpus = available.get("CPU", 0) / settings.workers
            if not private:  # A worker must fit on one node, and a cluster may have yet to grow.
                largest = max(node["Resources"].get("CPU", 0) for node in ray.nodes())
                cpus = min(cpus, largest, CLUSTER_CPUS) or 1
            cpus = int(cpus) or int(cpus * 100) / 100
        if gpus == "auto":
            gpus = min(available.get("GPU", 0), 1)
        for name, each in (("CPU", cpus), ("GPU", gpus)):
            if private and each * settings.workers > available.get(name, 0):
                raise InputError(
                    f"The settings ask for {each * settings.workers:g} {name}(s), and this machine has "
                    f"{available.get(name, 0):g}. Lower ray.{name.lower()}s or ray.workers, "
                    "use --preset cpu, or join a cluster with --address."
                )
        return Pool(settings.workers, cpus, gpus)


@contextmanager
def _output_to(log: TextIO) -> Iterator[None]:
    """Ray writes from C++ as well as from Python, so the descriptor is redirected too."""
    sys.stderr.flush()
    original = os.dup(2)
    os.dup2(log.fileno(), 2)
    try:
        # A logger that is set up meanwhile keeps `sys.stderr`, so that must not become a file that closes.
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(original, 2)
        os.close(original)


@contextmanager
def private_ray(*, dashboard: bool = False) -> Iterator[str | None]:
    """Start a Ray for this process alone, and yield its dashboard's address.

    A Ray head probes cloud metadata services, even with usage statistics off, unless its home folder has a
    ray_bootstrap_config.yaml. So it gets a home of its own, which leads to the user's caches and Ray token.
    """
    with TemporaryDirectory(prefix="raysys-") as folder, patch.dict(os.environ, PRIVATE):
        import ray
        from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled

        home, real = Path(folder), Path.home()
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        for name in (".cache", ".local"):
            if (real / name).is_dir():
                (home / name).symlink_to(real / name)
        ensure_token_if_auth_enabled()
        if (real / TOKEN).is_file():  # Ray follows no link to it.
            (home / TOKEN).parent.mkdir(0o700)
            shutil.copy(real / TOKEN, home / TOKEN)
        # Ray reads this switch on import, which the caller may have done already.
        with patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False):
            try:
                with patch.dict(os.environ, HOME=folder), signals_kept():
                    context = ray.init("local", include_dashboard=dashboard)
                yield context.dashboard_url
            finally:
                ray.shutdown()
