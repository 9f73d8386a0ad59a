"""`raysys serve` as a user runs it, and its callers."""

import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event

import psutil
import requests

TOKEN = "s3cret-of-the-tests"


def eventually(check, seconds=120):
    end = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < end, "It did not happen in time."
        time.sleep(0.2)
    return found


@dataclass
class Client:
    url: str
    token: str = TOKEN

    def send(self, method, path, **options):
        headers = {"Authorization": f"Bearer {self.token}"} | options.pop("headers", {})
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, self.url + path, headers=headers, timeout=120, **options)

    def post(self, endpoint, body):
        return self.send("POST", f"/v1/{endpoint}", json=body)

    def ask(self, endpoint, **body):
        reply = self.post(endpoint, body)
        assert reply.status_code == 200, reply.text
        return reply.json()


@dataclass
class Server(Client):
    process: subprocess.Popen = None
    log: Path = None

    def said(self, text):
        return self.log.read_text().count(text)


def replicas(root, deployment):
    """The processes of a deployment below the process `root`."""
    found = []
    for child in psutil.Process(root).children(recursive=True):
        with suppress(psutil.Error):
            found += [child] * (f"ServeReplica:raysys:{deployment}" in " ".join(child.cmdline()))
    return found


@contextmanager
def served(folder, *arguments, token=TOKEN):
    log, environment = folder / "serve.log", os.environ | {"RAYSYS_API_TOKEN": token}
    with log.open("w") as file:
        command = [sys.executable, "-m", "raysys", "serve", *map(str, arguments), "--port", "0"]
        process = subprocess.Popen(
            command,
            stdout=file,
            stderr=file,
            env=environment,
            process_group=0,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
        )
    try:
        eventually(lambda: "Serving at" in log.read_text() or process.poll() is not None, 240)
        assert process.poll() is None, log.read_text()
        yield Server(re.search(r"http://[\d.]+:\d+", log.read_text())[0], token, process, log)
    finally:
        process.terminate()
        process.wait(120)


@contextmanager
def load(client, calls, pause=0.1):
    """Each call is an endpoint and a body, and is sent again and again. Yields their replies as they come."""
    done, replies = Event(), []

    def repeat(call):
        while not done.wait(pause):
            replies.append((call, client.post(*call)))

    with ThreadPoolExecutor(len(calls)) as pool:
        callers = [pool.submit(repeat, call) for call in calls]
        try:
            yield replies
        finally:
            done.set()
    for caller in callers:
        caller.result()


def statuses(replies):
    return Counter(reply.status_code for _, reply in replies)
