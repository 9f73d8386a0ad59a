"""A load test of `raysys serve` on loopback. Usage: python -m benchmarks.serve_speed RUN [MINUTES]

The empty endpoint is a bare deployment on the same Serve, with the same settings, and is called in turns with
`rank`. The language model is asked about users that it has not met, from the moment it has started. Its
peer is the one of `benchmarks.flat_peer`, on the same pairs, in this process and so without HTTP. A
correction of weight 0 is never computed, so such a model is served with weight 1.

Then MINUTES of mixed load follow (default 10), with the memory of all the server's processes each minute.
"""

import json
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from ray import serve

from benchmarks.flat_peer import PEER_BATCHES, Peer
from benchmarks.harness import machine, weighted
from raysys import Predictor
from raysys.pipeline.display import Display
from raysys.serving.arguments import Arguments
from raysys.serving.local import deploy, started

REQUESTS, CALLERS, LLM_REQUESTS, PEER_REQUESTS = 500, 8, 30, 3


class Caller:
    """One connection, and seeded requests about the model's own items, and its users who have a history."""

    def __init__(self, port, store, seed):
        self.connection, self.random = HTTPConnection("127.0.0.1", port), np.random.default_rng(seed)
        self.users = store.user_names["id"].filter(np.diff(store.histories.start) > 0).to_numpy()
        self.items = store.item_names["id"][1:].to_numpy()

    def post(self, path, body):
        text, began = json.dumps(body), time.perf_counter()
        self.connection.request("POST", path, text, {"Content-Type": "application/json"})
        reply = self.connection.getresponse()
        content = reply.read()
        assert reply.status == 200, content
        return time.perf_counter() - began

    def some(self, count):
        return self.random.choice(self.items, count, replace=False).tolist()

    def about(self, **more):
        return {"user": self.random.choice(self.users), "scorer": "expert"} | more

    def empty(self):
        return self.post("/empty", {})

    def rank(self):
        return self.post("/v1/rank", self.about(items=self.some(100)))

    def rank_with_history(self):
        history = [{"item": item, "rating": 1} for item in self.some(10)]
        return self.post("/v1/rank", self.about(items=self.some(100), history=history))

    def recommend(self):
        return self.post("/v1/recommend", self.about())

    def newcomer(self):
        name = f"new-{self.random.integers(2**62)}"
        item = {"item": name, "title": f"The {name}"}
        return self.post("/v1/rank", self.about(user=name, items=[name, *self.some(20)], new_items=[item]))

    def predict(self, user=None, items=None):
        user = user or self.random.choice(self.users)
        return self.post(
            "/v1/predict", {"pairs": [{"user": user, "item": i} for i in items or self.some(50)]}
        )


@serve.deployment(ray_actor_options={"num_cpus": 0}, max_ongoing_requests=512)
class Empty:
    async def __call__(self):
        return "ok"


def report(name, seconds, rate):
    p50, p99 = np.percentile(seconds, [50, 99]) * 1000
    print(f"  {name:24} p50 {p50:9,.1f} ms   p99 {p99:9,.1f} ms   {rate:7,.2f} requests/s", flush=True)
    return p50


def throughput(callers, kind, count):
    began = time.perf_counter()
    with ThreadPoolExecutor(len(callers)) as pool:
        list(pool.map(lambda caller: [getattr(caller, kind)() for _ in range(count)], callers))
    return len(callers) * count / (time.perf_counter() - began)


def race_expert(callers):
    kinds = ["empty", "rank", "rank_with_history", "recommend"]
    seconds = np.array([[getattr(callers[0], kind)() for kind in kinds] for _ in range(50 + REQUESTS)])[50:]
    print(f"Latency of one caller, {REQUESTS} requests; throughput of {CALLERS} callers")
    medians = [
        report(kind, column, throughput(callers, kind, REQUESTS // CALLERS))
        for kind, column in zip(kinds, seconds.T, strict=True)
    ]
    print(f"  rank of 100 takes {medians[1] / medians[0]:.2f}x the empty endpoint")


def race_llm(caller, predictor):
    users = caller.random.choice(caller.users, LLM_REQUESTS, replace=False)
    asked, scorer, store = [(user, caller.some(50)) for user in users], predictor.llm, predictor.store
    settings = scorer.card.settings
    peer = Peer(scorer.card.source.within(predictor.folder), settings, scorer.model, store)
    peer.merge(scorer.model.backbone.dtype)
    calls = [predictor.ranking(user, items, "expert", None, None) for user, items in asked[:PEER_REQUESTS]]
    rounds = [store.describe(call.queries, call.context) for call in calls]
    peers = {size: peer.scorer([*rounds, rounds[0][:4]], size) for size in PEER_BATCHES}
    ours, theirs = [], {size: [] for size in peers}
    for number, (user, items) in enumerate(asked):
        caller.connection.close()  # The server drops one that idles while the peer runs.
        ours.append(caller.predict(user, items))
        for size, score in peers.items() if number < PEER_REQUESTS else ():
            score(-1)
            began = time.perf_counter()
            score(number)
            theirs[size].append(time.perf_counter() - began)
    print(f"LLM predict of 50, for {LLM_REQUESTS} users; the peer gets the first {PEER_REQUESTS}")
    report("raysys", ours, len(ours) / sum(ours))
    for size, seconds in theirs.items():
        report(f"Transformers, by {size}", seconds, len(seconds) / sum(seconds))
    ratios = np.min(list(theirs.values()), 0) / ours[:PEER_REQUESTS]
    print(f"  {np.median(ratios):.1f}x, the median of {ratios.round(1)} on the same requests")


def soak(callers, minutes):
    kinds = ["predict", "rank", "rank_with_history", "recommend", "newcomer"]
    for minute in range(1, minutes + 1):
        end = time.monotonic() + 60

        def load(caller, kind, end=end):
            return list(iter(lambda: getattr(caller, kind)() if time.monotonic() < end else None, None))

        with ThreadPoolExecutor(len(kinds)) as pool:
            seconds = list(pool.map(load, callers, kinds))
        memory = sum(child.memory_full_info().pss for child in psutil.Process().children(recursive=True))
        counts = ", ".join(f"{len(each)} {kind}" for kind, each in zip(kinds, seconds, strict=True))
        rank = 1000 * np.median(seconds[1])
        print(f"  minute {minute:2}: {memory / 2**20:,.0f} MiB; {counts}; rank p50 {rank:.0f} ms", flush=True)


def main(run: str, minutes: str = "10") -> None:
    predictor = Predictor.load(run)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    out = sys.stdout
    with TemporaryDirectory() as scratch, started("127.0.0.1", port, Path(scratch, "ray.log"), Display()):
        sys.stdout = out
        deploy(Arguments(run=str(weighted(predictor, Path(scratch, "model")))))
        serve.run(
            Empty.bind(), name="empty", route_prefix="/empty", logging_config={"enable_access_log": False}
        )
        print(machine())
        callers = [Caller(port, predictor.store, seed) for seed in range(CALLERS)]
        race_expert(callers)
        race_llm(Caller(port, predictor.store, CALLERS), predictor)
        soak([Caller(port, predictor.store, 100 + seed) for seed in range(CALLERS)], int(minutes))


if __name__ == "__main__":
    main(*sys.argv[1:])
