"""The models' deployments. Only a replica that has something to serve imports torch.

Each gets None for a path where there is nothing for it, and then answers None.
"""

import asyncio
from typing import Any

from ray import serve

from raysys.serving.worker import Worker, give_way
from raysys.storage import Place


class Shell:
    service: Any = None

    async def card(self) -> Any:
        return self.service and self.service.card()

    async def answer(self, call: Any) -> Any:
        return self.service and await self.service.answer(call)


class Expert(Shell):
    async def __init__(self, path: Place | None) -> None:  # type: ignore[misc]  # Serve awaits it.
        self.service = path and await _scoring(path, Worker(None), llm=False)
        await _after_llm()


class Llm(Shell):
    async def __init__(self, path: Place | None, threads: int | None) -> None:  # type: ignore[misc]
        self.service = path and await _scoring(path, Worker(threads), llm=True)
        give_way()


class Imputer(Shell):
    async def __init__(self, path: Place | None, threads: int | None) -> None:  # type: ignore[misc]
        if path:
            from raysys.serving.imputing import Imputing

            worker = Worker(threads)
            self.service = await worker.run(lambda: Imputing(path, worker))
            give_way()


async def _scoring(path: Place, worker: Worker, *, llm: bool) -> Any:
    from raysys.serving.scoring import Scoring

    return await worker.run(lambda: Scoring(path, worker, llm=llm))


async def _after_llm() -> None:
    """In a rollout, a new expert must not take over unless its language model loads too."""
    application = serve.get_replica_context().app_name
    while True:
        status = await asyncio.to_thread(serve.status)
        state = status.applications[application].deployments[Llm.__name__].status
        if state == "DEPLOY_FAILED":
            raise RuntimeError("The language model of this version does not load.")
        if state != "UPDATING":
            return
        await asyncio.sleep(0.2)
