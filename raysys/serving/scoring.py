"""What a replica of the expert or of the language model does.

Either holds a whole predictor and answers a request by itself. The expert's share of the work is small,
and so no answer mixes two versions of the model during a rollout.
"""

from typing import Any, NamedTuple

from ray import serve
from scipy.special import expit

from raysys.ctr.cascade import Cascade, Referral, advise, correct
from raysys.ctr.predictor import Predictor
from raysys.errors import warnings_collected
from raysys.serving import metrics
from raysys.serving.calls import Call, answer, model_card, plan, rows_in
from raysys.serving.schemas import MAX_ITEMS, ModelCard
from raysys.serving.worker import CALLERS, Refusal, Worker, attempt, refusal, together
from raysys.storage import Place

# A long request takes turns with the others, this many rows at a time, and stops when its caller has gone.
LLM_ROWS = 64


class Planned(NamedTuple):
    cascade: Cascade
    warnings: list[str]


class Scoring:
    def __init__(self, path: Place, worker: Worker, *, llm: bool) -> None:
        self.predictor = Predictor.load(path).ready(llm=llm)
        self.worker, self.metrics, self.reads = worker, metrics.Work(), llm

    def card(self) -> ModelCard:
        return model_card(self.predictor)

    async def answer(self, call: Call) -> dict[str, Any] | Refusal | None:
        """None if this replica does not hold what the call needs."""
        if not self.reads and call.scorer != "expert" and self.predictor.needs_llm:
            return None
        planned = await self._advise(call)
        if isinstance(planned, Exception):
            return refusal(planned)
        cascade = planned.cascade
        for start in range(0, len(cascade.shortlist), LLM_ROWS):
            outcome = await self._correct(Referral(cascade, cascade.shortlist[start : start + LLM_ROWS]))
            if isinstance(outcome, Exception):
                return refusal(outcome)
        trained, users, items = self.predictor.store, cascade.queries.user, cascade.queries.item
        if cascade.store is not trained:
            users = trained.user_rows(cascade.store.user_names["id"])[users]
        self.metrics.ids("user", users)
        self.metrics.ids("item", items * (items < len(trained.item_names)))
        self.metrics.scores(expit(cascade.logits))
        return answer(call, cascade.result()) | {
            "version": self.predictor.version,
            "scorer": call.scorer or ("llm" if self.predictor.llm else "expert"),
            "warnings": planned.warnings,
        }

    # Nobody waits for company: a batch is whatever arrived while the last one ran.
    @serve.batch(
        max_batch_size=MAX_ITEMS,
        batch_wait_timeout_s=0,
        batch_size_fn=lambda calls: sum(max(rows_in(call), MAX_ITEMS // CALLERS) for call in calls),
    )
    async def _advise(self, calls: list[Call]) -> list[Planned | Exception]:
        predictor = self.predictor

        def planned(call: Call) -> Planned:
            with warnings_collected() as warnings:
                return Planned(plan(predictor, call), warnings)

        def consult(plans: list[Planned]) -> None:
            advise(predictor.expert, [each.cascade for each in plans])

        plans = await self.worker.run(
            lambda: together(consult, [attempt(lambda: planned(call)) for call in calls])  # noqa: B023
        )
        self.metrics.batch("expert", [len(p.cascade.context) for p in plans if isinstance(p, Planned)])
        return plans

    @serve.batch(
        max_batch_size=2 * LLM_ROWS,
        batch_wait_timeout_s=0,
        batch_size_fn=lambda referrals: sum(len(referral.rows) for referral in referrals),
    )
    async def _correct(self, referrals: list[Referral]) -> list[Referral | Exception]:
        llm = self.predictor.llm
        assert llm
        outcomes = await self.worker.run(lambda: together(lambda some: correct(llm, some), referrals))
        self.metrics.batch("llm", [len(referral.rows) for referral in referrals])
        self.metrics.tokens(*llm.model.backbone.cache.take_counts())
        return outcomes
