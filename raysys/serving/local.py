"""`raysys serve`: the application on a private Ray, following its folders as they are retrained."""

import os
import re
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from time import sleep
from unittest.mock import patch

from ray import serve

from raysys.ctr import folder as models
from raysys.errors import InputError
from raysys.files import remove
from raysys.pipeline.cluster import Cluster
from raysys.pipeline.display import Display
from raysys.pipeline.settings import RaySettings
from raysys.pipeline.signals import signals_kept
from raysys.serving.app import application
from raysys.serving.arguments import Arguments
from raysys.storage import Place

APPLICATION = "raysys"
WATCH_SECONDS = 2
SERVE_ENVIRONMENT = {
    # Ray starts workers at nearly the lowest priority, which leaves a slow model no way to give way.
    "RAY_worker_niceness": "0",
    # No replica blocks its event loop, so the threads that Serve keeps for that would only add hand-overs.
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
}


def serve_locally(arguments: Arguments, host: str, port: int, display: Display, *, dashboard: bool) -> None:
    """Serve until interrupted, then answer the requests that have arrived."""
    port = _free_port(host, port)
    with TemporaryDirectory(prefix="raysys-") as scratch:
        copies = (Path(scratch, str(number)) for number in count())
        seen, live = _stamp(arguments), next(copies)
        first = _copied(arguments, live)
        with started(host, port, Path(scratch, "ray.log"), display, dashboard=dashboard):
            deploy(first)
            display.say(
                f"Serving at http://{f'[{host}]' if ':' in host else host}:{port}. /docs lists the API."
            )
            with suppress(KeyboardInterrupt):
                serving = first
                while True:
                    sleep(WATCH_SECONDS)
                    if seen != (seen := _stamp(arguments)):
                        serving, live = _roll_out(arguments, serving, live, next(copies), display)
            display.say("Finishing the open requests.")


@contextmanager
def started(host: str, port: int, log: Path, display: Display, *, dashboard: bool = False) -> Iterator[None]:
    settings = RaySettings(dashboard=dashboard)
    with (
        patch.dict(os.environ, SERVE_ENVIRONMENT),
        Cluster("local", settings, Place.of(log), display) as cluster,
    ):
        with _reserved(host, port), signals_kept():
            cluster.connect()
            serve.start(
                http_options={"host": host, "port": port}, logging_config={"enable_access_log": False}
            )
        try:
            yield
        finally:
            serve.delete(APPLICATION)
            # A second Ctrl-C cuts the draining short, but must not cut Ray's own clean-up short.
            previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
            serve.shutdown()
            signal.signal(signal.SIGINT, previous)


def deploy(arguments: Arguments) -> None:
    try:
        serve.run(application(arguments, private=True), name=APPLICATION)
    except RuntimeError as error:
        deployments = serve.status().applications[APPLICATION].deployments.values()
        causes = "\n".join(each.message for each in deployments if each.status == "DEPLOY_FAILED")
        if found := re.search("InputError: (.*)", causes):
            raise InputError(found[1]) from None
        raise RuntimeError(causes) from error


def _roll_out(
    source: Arguments, serving: Arguments, live: Path, fresh: Path, display: Display
) -> tuple[Arguments, Path]:
    """What is being served afterwards, and the folder of its copies."""
    touched = False
    try:
        new, touched = _copied(source, fresh), True
        deploy(new)
    except (InputError, OSError, RuntimeError) as error:
        display.say(f"The new version does not load, so the old one goes on serving. {error}")
        if touched:
            deploy(serving)  # Otherwise Serve would replace a replica that dies with the broken version.
        remove(fresh)
        return serving, live
    remove(live)
    display.say("The new version is serving.")
    return new, fresh


def _copied(arguments: Arguments, folder: Path) -> Arguments:
    """Replicas read a checked copy, so nothing that is done to the originals can reach an answer."""
    folder.mkdir()
    copies = {}
    if arguments.run:
        models.Manifest.open(model := models.find_model(arguments.run))
        copies["run"] = str(model.copy(folder / "model"))
    if arguments.imputer:
        from raysys.impute.folder import open_imputer

        open_imputer(arguments.imputer)
        copies["imputer"] = str(Place.of(arguments.imputer).fetch().copy(folder / "imputer"))
    return arguments.model_copy(update=copies)


def _stamp(arguments: Arguments) -> list[tuple[str, int, int]]:
    """It changes when a file does, so a copy that was caught half done is tried again."""
    stamp = []
    with suppress(InputError, OSError):
        for folder in filter(None, [arguments.run and models.locate_model(arguments.run), arguments.imputer]):
            found = Place.of(folder).entries(recursive=True).values()
            stamp += [(info.path, info.mtime_ns, info.size) for info in found]
    return sorted(stamp)


def _free_port(host: str, port: int) -> int:
    try:
        with socket.create_server((host, port), family=_family(host)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise InputError(
            f"Nothing can listen on {host}, port {port}: {error.strerror}. Choose another --host or --port."
        ) from None


@contextmanager
def _reserved(host: str, port: int) -> Iterator[None]:
    """Ray's processes take free ports as they start, and could take this one before Serve does."""
    with socket.socket(_family(host)) as holder:
        for option in (socket.SO_REUSEADDR, socket.SO_REUSEPORT):
            holder.setsockopt(socket.SOL_SOCKET, option, 1)
        holder.bind((host, port))
        yield


def _family(host: str) -> socket.AddressFamily:
    return socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)[0][0]
