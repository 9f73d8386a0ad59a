"""From the body of a request to a call of the predictor, and from its result to the answer."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from raysys.ctr.cascade import Cascade
from raysys.ctr.picks import CANDIDATES
from raysys.ctr.predictor import Predictor
from raysys.data.frames import arrow_table
from raysys.errors import InputError, warn
from raysys.impute.settings import MAX_COLUMNS
from raysys.serving.schemas import MAX_ITEMS, Event, ModelCard, Predict, Rank, Recommend

type Call = Predict | Rank | Recommend


def plan(predictor: Predictor, call: Call) -> Cascade:
    users = [pair.user for pair in call.pairs] if isinstance(call, Predict) else [call.user]
    if call.history or call.new_users or call.new_items:
        predictor = predictor.about(users).knowing(
            items=_table(call.new_items, "new_items", "item"),
            users=_table(call.new_users, "new_users", "user"),
            history=_history(call.history, users),
        )
    if isinstance(call, Rank):
        return predictor.ranking(call.user, call.items, call.scorer, call.timestamp, call.context)
    if isinstance(call, Recommend):
        return predictor.recommending(
            call.user, call.k, call.scorer, call.timestamp, call.context, call.exclude, call.allow
        )
    own = [pair.context or {} for pair in call.pairs]
    names = column_names([call.context, *own], "context")
    predictor.check_context(names)
    context = {name: [row.get(name, call.context.get(name)) for row in own] for name in names}
    times = [pair.timestamp or call.timestamp for pair in call.pairs]
    pairs = predictor.pairs(users, [pair.item for pair in call.pairs], times if any(times) else None, context)
    return predictor.scoring(pairs, call.scorer)


def rows_in(call: Call) -> int:
    """About how many the expert will score."""
    if isinstance(call, Recommend):
        return min(MAX_ITEMS, len(call.allow) if call.allow else 6 * max(call.k, CANDIDATES))
    return len(call.pairs if isinstance(call, Predict) else call.items)


def answer(call: Call, result: pa.Table) -> dict[str, Any]:
    if isinstance(call, Predict):
        return {"scores": result["score"].to_pylist()}
    return {"items": result.to_pylist()}


def model_card(predictor: Predictor) -> ModelCard:
    store, llm = predictor.store, predictor.manifest.llm
    columns = store.constants.columns
    return ModelCard(
        version=predictor.version,
        scorers=["llm", "expert"] if llm else ["expert"],
        llm=llm.source.name if llm else None,
        llm_weight=llm.weight if llm else None,
        feedback=columns.feedback,
        users=len(store.user_names) - 1,
        items=len(store.item_names) - 1,
        context=[column.name for column in columns.context_columns],
        user_features=[column.name for column in columns.user_columns],
        item_features=[column.name for column in columns.item_columns],
    )


def column_names(rows: Sequence[Mapping[str, Any]], field: str) -> list[str]:
    names = list(dict.fromkeys(name for row in rows for name in row))
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{field} has {len(names):,} different keys, and the limit is {MAX_COLUMNS}.")
    return names


def _table(rows: Sequence[Mapping[str, Any]], field: str, role: str = "") -> pa.Table | None:
    if not rows:
        return None
    if role and (lacking := [place for place, row in enumerate(rows) if not row]):
        raise InputError(f"{field}[{lacking[0]}]: It is empty. Give its {role} and its features.")
    return arrow_table({name: [row.get(name) for row in rows] for name in column_names(rows, field)})


def _history(events: list[Event], users: list[str]) -> pa.Table | None:
    rows = [event.model_dump(exclude_none=True) for event in events]
    if any(event.user is None for event in events):
        if len(set(users)) != 1:
            raise InputError("history: the pairs are not of one user, so give each event its user.")
        rows = [{"user": users[0]} | row for row in rows]
    asked = set(users)
    if stranger := next((row["user"] for row in rows if row["user"] not in asked), None):
        warn(f"history has events of the user {stranger}, whom the request is not about.")
    return _table(rows, "history")
