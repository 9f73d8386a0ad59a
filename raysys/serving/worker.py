"""The one thread on which a replica does its model's work, which keeps the event loop free."""

import asyncio
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import ray

from raysys.errors import InputError
from raysys.pipeline.capacity import Pool

CALLERS = 32
"""The most requests in one of the expert's batches."""
# More would starve the language model while quick requests keep the cores busy.
NICENESS = 4


@dataclass(frozen=True)
class Refusal:
    """The caller's mistake. It travels as a result: Ray would wrap an exception in tracebacks."""

    message: str


class Worker:
    def __init__(self, threads: int | None) -> None:
        """The default is a thread for each CPU of the replica."""
        share = ray.get_runtime_context().get_assigned_resources()
        pool = Pool(1, threads or share.get("CPU", 0), share.get("GPU", 0))
        self._executor = ThreadPoolExecutor(1, "model", pool.enter)

    async def run[T](self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._executor, work)


def give_way() -> None:
    """From now on, other processes that want a core go first. On Linux each thread has its own priority."""
    niceness = os.nice(0) + NICENESS
    for thread in os.listdir("/proc/self/task") if sys.platform == "linux" else ["0"]:  # noqa: PTH208
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, int(thread), niceness)


def attempt[T](work: Callable[[], T]) -> T | Exception:
    try:
        return work()
    except Exception as error:
        return error


def together[T](work: Callable[[list[T]], object], jobs: Sequence[T | Exception]) -> list[T | Exception]:
    """Do the jobs in one go. If that fails, do each alone, so that one caller's fault stays its own."""
    sound = [job for job in jobs if not isinstance(job, Exception)]
    if not sound or not isinstance(failure := attempt(lambda: work(sound)), Exception):
        return list(jobs)
    if len(jobs) == 1:
        return [failure]
    return [together(work, [job])[0] for job in jobs]


def refusal(error: Exception) -> Refusal:
    """Any error but the caller's own is raised."""
    if isinstance(error, InputError):
        return Refusal(str(error))
    raise error
