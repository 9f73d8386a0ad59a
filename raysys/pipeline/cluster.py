"""The Ray that a command works on: a running cluster, or a private one that stays on loopback."""

import os
import secrets
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stdout, suppress
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO
from unittest.mock import patch

from raysys.errors import InputError
from raysys.pipeline.bundles import Bundle, unpack, written_by
from raysys.pipeline.capacity import Pool, possible_nodes, share_out, steady_folder
from raysys.pipeline.display import Display
from raysys.pipeline.settings import RaySettings
from raysys.pipeline.signals import signals_kept
from raysys.storage import Location, Place

PROBE_SECONDS = 60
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


class Cluster(ExitStack):
    """Connects when a stage first asks, so that a run with nothing to do starts no Ray."""

    def __init__(self, address: str | None, settings: RaySettings, log: Place, display: Display) -> None:
        super().__init__()
        # `ray job submit` sets RAY_ADDRESS.
        self.address = address or os.environ.get("RAY_ADDRESS")
        self.settings, self.log, self.display = settings, log, display
        self._pool: Pool | None = None
        self._shared: dict[Place, str] = {}
        self._checked: set[tuple[str, Place]] = set()

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> bool | None:
        try:
            if self._pool and isinstance(error, Exception):
                self._check_nodes()  # A node that has just joined may be the cause.
        except BaseException as cause:
            super().__exit__(type(cause), cause, cause.__traceback__)
            raise
        return super().__exit__(kind, error, trace)

    @property
    def joined(self) -> bool:
        return self.address not in (None, "local")

    @property
    def asked_for(self) -> bool:
        """Whether the user has a Ray, or settings for one. Otherwise a small job does without."""
        running = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        return bool(self.address or running or self.settings != RaySettings())

    def connect(self) -> Pool:
        if self._pool is None:
            from raysys.pipeline.gauges import Gauges

            log = self.enter_context(_kept(self.log) if self.log.remote else nullcontext(Path(self.log)))
            log.parent.mkdir(parents=True, exist_ok=True)
            file = self.enter_context(log.open("a", buffering=1, encoding="utf-8"))
            self.enter_context(self.display.detached())
            self.enter_context(_output_to(file))
            private = self._start()
            self._pool = share_out(
                self.settings, possible_nodes(private=private or not self.joined), private=private
            )
            self.enter_context(patch.object(self.display, "listener", Gauges(self.log.parent.name)))
        self._check_nodes()
        steady_folder(leave=False)
        return self._pool

    def require_shared(self, folder: Place, *, written: bool) -> None:
        """Every node must see this folder, and where it is `written`, this very one."""
        if folder.remote:
            return
        proof = self._shared[folder] = f".seen-{secrets.token_hex(4)}" if written else ""
        if written:
            (folder / proof).write(b"")
            self.callback((folder / proof).remove)

    def call(self, name: str, work: Callable[[Path], None], out: Path) -> None:
        """Have `work` write into `out`. On a cluster a worker does it, since the head does no model work."""
        if not self.joined:
            return work(out)
        import ray

        pool = self.connect()

        def task() -> Bundle:
            pool.enter()
            return written_by(work)

        options = {"name": name, "num_cpus": pool.cpus, "num_gpus": pool.gpus}
        return unpack(ray.get(ray.remote(task).options(**options).remote()), out)

    def _check_nodes(self) -> None:
        import ray

        own = ray.get_runtime_context().get_node_id()
        if self._shared and not self._checked and not ray.cluster_resources().get("CPU"):
            self.display.say("  Waiting for a first worker, to see that it shares the folders.")
            ray.get(ray.remote(num_cpus=0.01)(lambda: None).options(name="first_worker").remote())
        others = {node["NodeID"]: node for node in ray.nodes() if node["Alive"] and node["NodeID"] != own}
        probe: Any = ray.remote(num_cpus=0, max_retries=0)(lambda path: Path(path).exists())
        asked = {
            probe.options(name="check_shared_folder", label_selector={"ray.io/node-id": node}).remote(
                os.fspath(folder / self._shared[folder])
            ): (node, folder)
            for node, folder in set(product(others, self._shared)) - self._checked
        }
        for answer in (
            ray.wait(list(asked), num_returns=len(asked), timeout=PROBE_SECONDS)[0] if asked else ()
        ):
            node, folder = asked[answer]
            with suppress(ray.exceptions.RayError):  # The node has gone.
                if not ray.get(answer):
                    raise InputError(
                        f"The node {others[node]['NodeManagerHostname']} does not see {folder}. Use a folder "
                        "that all nodes share at one path, or a URI such as s3://bucket/runs/shop."
                    )
            self._checked.add(asked[answer])

    def _start(self) -> bool:
        import ray

        private = not ray.is_initialized() and not self.joined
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


def ray_log(out: Location) -> Place:
    """Where Ray's output goes, for a command that writes one file."""
    place = Place.of(out)
    return place.parent / f"{place.name}.ray.log"


@contextmanager
def _kept(log: Place) -> Iterator[Path]:
    """A local file that goes to the object store at the end, after a failure too."""
    with TemporaryDirectory(prefix="raysys-") as folder:
        try:
            yield (path := Path(folder, log.name))
        finally:
            with suppress(InputError):
                log.write(path.read_bytes())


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
