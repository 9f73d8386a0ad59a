"""A trained model in Python, with no Ray: scoring, ranking, recommending and explaining."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit, softmax

from raysys.arrays import Array, map_arrays
from raysys.ctr import folder as files
from raysys.ctr.explanation import Explanation, list_neighbours
from raysys.ctr.folder import Manifest, find_model
from raysys.ctr.newcomers import with_newcomers
from raysys.ctr.picks import Picker, PickModel
from raysys.ctr.scorer import LlmScorer
from raysys.data.frames import Frame, arrow_table
from raysys.data.pairs import parse_pairs
from raysys.errors import InputError, warn
from raysys.expert.base import Expert
from raysys.expert.model import Advice, consult, load_expert
from raysys.features.samples import Samples
from raysys.features.scan import Queries
from raysys.features.store import FeatureStore

type Scorer = Literal["llm", "expert"]
type Id = str | int
type Time = str | int | float | datetime | None

CHUNK = 16_384


@dataclass(frozen=True)
class Predictor:
    folder: Path
    manifest: Manifest
    store: FeatureStore
    expert: Expert
    llm: LlmScorer | None

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Open a run, or its `model/` folder wherever it was moved."""
        folder = find_model(path)
        manifest = Manifest.open(folder)
        store = FeatureStore.load(folder / files.FEATURES)
        expert = load_expert(folder / files.EXPERT, store.constants, manifest.expert)
        llm = LlmScorer(folder, manifest.llm, expert.token_width) if manifest.llm else None
        return cls(folder, manifest, store, expert, llm)

    @property
    def version(self) -> str:
        return self.manifest.version

    def __repr__(self) -> str:
        return f"<Predictor {self.version} from {self.folder}>"

    def knowing(self, *, items: Frame | None = None, users: Frame | None = None) -> Self:
        """A predictor that also knows the features of new items and users. Known ids are passed over."""
        tables = (None if frame is None else arrow_table(frame) for frame in (items, users))
        return replace(self, store=with_newcomers(self.store, self.folder, self.manifest.encoder, *tables))

    def predict(self, frame: Frame, scorer: Scorer | None = None) -> Array:
        """The probability that each row's `user` likes its `item`, at its `timestamp` if it has one."""
        return self.score_pairs(parse_pairs(arrow_table(frame), self.store.constants.columns), scorer)

    def score_pairs(self, pairs: pa.Table, scorer: Scorer | None = None) -> Array:
        """`predict` for the result of `parse_pairs`."""
        llm, queries = self.llm_for(scorer), self._queries(pairs)
        context = self.store.constants.context.encode(pairs)
        order, scores = np.lexsort((queries.horizon, queries.user)), np.empty(len(pairs))
        for start in range(0, len(pairs), CHUNK):
            rows = order[start : start + CHUNK]
            samples = self.store.describe(Queries(*(column[rows] for column in queries)), context[rows])
            advice = consult(self.expert, self.store, samples)
            scores[rows] = llm.logits(self.store, samples, advice) if llm else advice.logit
        return np.asarray(expit(scores))

    def rank(
        self,
        user: Id,
        items: Iterable[Id],
        scorer: Scorer | None = None,
        timestamp: Time = None,
        context: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """`item` and `score`, best first. The language model corrects the expert's best few."""
        if isinstance(items, str):
            raise InputError(f"items is a list of ids, not one id: write [{items!r}].")
        llm, pairs = self.llm_for(scorer), self._pairs(user, list(items), timestamp, context)
        samples, advice = self._advised(pairs)
        logits = advice.logit.astype(float)
        if llm:
            # A model's own answers are on another scale than the expert's, so it must score every item.
            count = len(pairs) if llm.card.weight is None else llm.card.settings.cascade
            best = np.argsort(-logits, kind="stable")[:count]
            logits[best] = llm.logits(self.store, samples[best], advice.take(best))
        order = np.argsort(-logits, kind="stable")
        return pd.DataFrame({"item": pairs["item"].take(order).to_pandas(), "score": expit(logits[order])})

    def recommend(
        self,
        user: Id,
        k: int = 10,
        scorer: Scorer | None = None,
        timestamp: Time = None,
        context: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """The best `k` items of the catalog that the user has not seen: `item`, `title`, `score` and `like`.

        `score` is the chance, among the candidates, of being the next item that the user picks and likes.
        `like` is what `predict` gives.
        """
        if k < 1:
            raise InputError(f"k is {k}. Ask for at least one item.")
        llm, pair = self.llm_for(scorer), self._pairs(user, ["any"], timestamp, context)
        query = self._queries(pair)
        items, signals = self._picker.candidates(query.user[0], query.horizon[0], k)
        queries = Queries(*(column.repeat(len(items)) for column in query))._replace(item=items)
        samples = self.store.describe(
            queries, self.store.constants.context.encode(pair).repeat(len(items), 0)
        )
        advice = consult(self.expert, self.store, samples)
        logits = advice.logit.astype(float)
        best = np.argsort(-self._picker.merit(signals, logits), kind="stable")
        if llm:
            best = best[: max(k, llm.card.settings.cascade)]
            logits[best] = llm.logits(self.store, samples[best], advice.take(best))
        scores = softmax(self._picker.merit(signals, logits)) if len(items) else logits
        best = best[np.argsort(-scores[best], kind="stable")[:k]]
        names = self.store.item_names.take(items[best]).rename_columns(["item", "title"]).to_pandas()
        return names.assign(score=scores[best], like=expit(logits[best]))

    def explain(
        self, user: Id, item: Id, timestamp: Time = None, context: Mapping[str, Any] | None = None
    ) -> Explanation:
        sample, advice = self._advised(self._pairs(user, [item], timestamp, context))
        logits = self.llm.logits(self.store, sample, advice) if self.llm else advice.logit
        return Explanation(
            title=self.store.item_names["title"][sample.item[0]].as_py(),
            expert=float(expit(advice.logit[0])),
            score=float(expit(logits[0])),
            prompt=self.llm.prompter(self.store).text(sample) if self.llm else None,
            neighbours=list_neighbours(self.store, sample, advice.attention[0]),
        )

    def llm_for(self, scorer: Scorer | None) -> LlmScorer | None:
        """The language model that a scorer calls for. The default is the language model, if there is one."""
        if scorer not in (None, "llm", "expert"):
            raise InputError(f"{scorer!r} is not a scorer. Choose llm or expert.")
        if scorer == "llm" and self.llm is None:
            raise InputError(
                "This model was trained only as far as the expert. Use that scorer, or train on."
            )
        return None if scorer == "expert" else self.llm

    @cached_property
    def _picker(self) -> Picker:
        return Picker(self.store, PickModel(**map_arrays(self.folder / files.PICKS)))

    def _pairs(
        self, user: Id, items: list[Id], timestamp: Time, context: Mapping[str, Any] | None
    ) -> pa.Table:
        columns = self.store.constants.columns
        known = [column.name for column in columns.context_columns]
        if unknown := [name for name in context or {} if name not in known]:
            raise InputError(
                f"{unknown[0]} is not context of this model, which has: {', '.join(known) or 'none'}."
            )
        shared = {**dict.fromkeys(known), **(context or {}), "user": user}
        shared |= {} if timestamp is None else {"timestamp": timestamp}
        cells = {name: [value] * len(items) for name, value in shared.items()} | {"item": items}
        return parse_pairs(arrow_table(cells), columns, "the request")

    def _queries(self, pairs: pa.Table) -> Queries:
        store, times = self.store, pairs["time"]
        if not store.constants.columns.timed and times.null_count < len(times):
            raise InputError("This model's log had no times, so a timestamp can hide nothing. Leave it out.")
        moments = np.ma.array(times.fill_null(0).to_numpy(), mask=times.is_null().to_numpy())
        if (moments < store.clock.time[0]).filled(False).any():
            first = np.datetime64(int(store.clock.time[0]), "us").astype("M8[s]")
            warn(f"Some timestamps are read as before the log starts ({first}), and see no history.")
        return store.ask(store.user_rows(pairs["user"]), store.item_rows(pairs["item"]), moments)

    def _advised(self, pairs: pa.Table) -> tuple[Samples, Advice]:
        samples = self.store.describe(self._queries(pairs), self.store.constants.context.encode(pairs))
        return samples, consult(self.expert, self.store, samples)
