"""What the replicas count. Ray exports each name with the prefix `ray_`."""

import asyncio
import re
from collections import defaultdict
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import ray
from ray._private.authentication.http_token_authentication import get_auth_headers_if_auth_enabled
from ray.serve.metrics import Counter, Histogram

from raysys.arrays import Array

BANDS = 10
FLUSH_SECONDS = 0.5
_OURS = re.compile(r"(# \w+ )?ray_(raysys|serve)_")


class Latency:
    def __init__(self) -> None:
        self._seconds = Histogram(
            "raysys_request_seconds",
            "How long the ingress took to answer.",
            [0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60],
            ("endpoint", "status"),  # type: ignore[arg-type]  # Ray's annotation allows one tag.
        )

    def observe(self, endpoint: str, status: int, seconds: float) -> None:
        self._seconds.observe(seconds, {"endpoint": endpoint, "status": str(status)})


class Work:
    def __init__(self) -> None:
        self._pending = defaultdict[tuple[Counter, tuple[tuple[str, str], ...]], int](int)
        sizes = [float(4**power) for power in range(9)]
        self._rows = Histogram("raysys_batch_rows", "Rows in a batch.", sizes, ("model",))
        self._callers = Histogram(
            "raysys_batch_requests", "Requests in a batch.", [1, 2, 4, 8, 16, 32], ("model",)
        )
        self._ids = Counter("raysys_ids", "Ids of scored rows.", ("role", "known"))  # type: ignore[arg-type]
        self._scores = Counter("raysys_scores", "Like scores, by the tenth that they fall in.", ("band",))
        self._tokens = Counter("raysys_line_tokens", "Tokens of history lines.", ("cache",))

    def batch(self, model: str, sizes: list[int]) -> None:
        self._rows.observe(sum(sizes), {"model": model})
        self._callers.observe(len(sizes), {"model": model})

    def ids(self, role: str, rows: Array) -> None:
        known = int(np.count_nonzero(rows))
        self._add(self._ids, known, role=role, known="true")
        self._add(self._ids, len(rows) - known, role=role, known="false")

    def scores(self, scores: Array) -> None:
        """A histogram of Ray's takes one call for each score, which would cost more than scoring."""
        for band, count in enumerate(np.bincount(np.minimum(scores * BANDS, BANDS - 1).astype(int)).tolist()):
            self._add(self._scores, count, band=f"{band / BANDS:.1f}")

    def tokens(self, hits: int, misses: int) -> None:
        self._add(self._tokens, hits, cache="hit")
        self._add(self._tokens, misses, cache="miss")

    def _add(self, counter: Counter, count: int, **tags: str) -> None:
        """Counts are gathered for a moment, since each call of Ray's slows a quick answer."""
        if not self._pending:
            asyncio.get_running_loop().call_later(FLUSH_SECONDS, self._flush)
        self._pending[counter, tuple(tags.items())] += count

    def _flush(self) -> None:
        for (counter, tags), count in self._pending.items():
            if count:  # Ray refuses zero.
                counter.inc(count, dict(tags))
        self._pending.clear()


def scrape() -> str:
    """Serve's metrics and ours, from a private Ray's agent, which is on loopback and wants Ray's token."""
    (node,) = ray.nodes()
    address = f"http://{node['NodeManagerAddress']}:{node['MetricsExportPort']}/metrics"
    request = Request(address, headers=get_auth_headers_if_auth_enabled({}))
    with build_opener(ProxyHandler({})).open(request, timeout=10) as reply:
        lines: list[str] = reply.read().decode().splitlines(keepends=True)
    return "".join(filter(_OURS.match, lines))
