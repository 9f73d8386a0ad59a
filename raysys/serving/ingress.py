"""The FastAPI ingress. It checks a request and hands it to a deployment, and imports no model."""

import asyncio
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException
from fastapi.responses import PlainTextResponse
from fastapi.security import HTTPBearer
from ray import serve
from ray.exceptions import RayActorError
from ray.serve.exceptions import BackPressureError, DeploymentUnavailableError
from ray.serve.handle import DeploymentHandle

from raysys.serving import schemas
from raysys.serving.guard import Guard, read_token
from raysys.serving.metrics import Latency, scrape
from raysys.serving.problems import MEANINGS, RESPONSES, explain_errors
from raysys.serving.worker import Refusal

type Handle = DeploymentHandle[Any]

RETRY_AFTER = 1
# A request is tried again when its replica dies, but not so often that one request could end them all.
ATTEMPTS = 2
NO_MODEL = "This server has no model. Start it with a RUN."
NO_IMPUTER = "This server has no imputer. Start it with --imputer."


@dataclass(frozen=True)
class Offer:
    """What the ingress knows of the application."""

    model: bool
    llm: bool
    imputer: bool
    timeout: float
    private: bool
    """Whether `raysys serve` runs it on a Ray of its own, and so has checked the address."""


@serve.ingress()
class Api:
    def __init__(self, expert: Handle, llm: Handle, imputer: Handle, offer: Offer):
        self.expert, self.llm, self.imputer, self.offer = expert, llm, imputer, offer
        self.token = read_token(None if offer.private else "Each node that serves")

    def __serve_build_asgi_app__(self) -> FastAPI:
        api = FastAPI(title="raysys", version=version("raysys"), redoc_url=None)
        # `Guard` checks the token. This only has the docs page ask for it.
        v1 = APIRouter(
            prefix="/v1", responses=RESPONSES, dependencies=[Depends(HTTPBearer(auto_error=False))]
        )
        v1.post("/predict", response_model=schemas.Scores)(self.predict)
        v1.post("/rank", response_model=schemas.Ranked)(self.rank)
        v1.post("/recommend", response_model=schemas.Recommended)(self.recommend)
        v1.post("/impute", response_model=schemas.Filled)(self.impute)
        v1.get("/model")(self.model)
        api.include_router(v1)
        if self.offer.private:
            api.get("/metrics", response_class=PlainTextResponse, include_in_schema=False)(scrape)
        explain_errors(api)
        api.add_middleware(Guard, token=self.token, latency=Latency())
        return api

    async def predict(self, body: schemas.Predict) -> Any:
        """The probability that each user likes each item, in the order of the pairs."""
        return await self._score(body)

    async def rank(self, body: schemas.Rank) -> Any:
        """The items, best first. The language model corrects the expert's best few."""
        return await self._score(body)

    async def recommend(self, body: schemas.Recommend) -> Any:
        """The best items of the catalog that the user has not seen."""
        return await self._score(body)

    async def impute(self, body: schemas.Impute) -> Any:
        """The rows with each null filled, and the confidence in each fill."""
        return await self._answer([self.imputer] * self.offer.imputer, body, NO_IMPUTER)

    async def model(self) -> schemas.Loaded:
        """What is loaded."""
        model = await self._ask(self.expert.card) if self.offer.model else None
        imputer = await self._ask(self.imputer.card) if self.offer.imputer else None
        card = model or imputer
        return schemas.Loaded(version=card.version if card else "", model=model, imputer=imputer)

    async def _score(self, body: schemas.Question) -> Any:
        # In a rollout, a replica of another version may not have what this ingress expects of it.
        order = (
            [self.llm, self.expert] if self.offer.llm and body.scorer != "expert" else [self.expert, self.llm]
        )
        return await self._answer(order * self.offer.model, body, NO_MODEL)

    async def _answer(self, handles: list[Handle], body: schemas.Body, lacking: str) -> Any:
        for handle in handles:
            if isinstance(found := await self._ask(handle.answer, body), Refusal):
                raise HTTPException(422, found.message)
            if found is not None:
                return found
        raise HTTPException(404, lacking)

    async def _ask(self, method: Handle, *arguments: object) -> Any:
        try:
            async with asyncio.timeout(self.offer.timeout):
                for _ in range(ATTEMPTS):
                    response: Any = method.remote(*arguments)
                    try:
                        return await response
                    except RayActorError:
                        continue
                    except asyncio.CancelledError:
                        response.cancel()
                        raise
        except TimeoutError:
            detail = f"No answer within {self.offer.timeout:g} s. Send fewer rows, or try again."
            raise HTTPException(504, detail) from None
        except BackPressureError:
            raise HTTPException(429, MEANINGS[429], {"Retry-After": str(RETRY_AFTER)}) from None
        except DeploymentUnavailableError:
            pass
        raise HTTPException(503, MEANINGS[503], {"Retry-After": str(RETRY_AFTER)})
