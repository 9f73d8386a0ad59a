"""A trained model in Python, with no Ray: scoring, ranking, recommending and explaining."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from raysys.arrays import Array, map_arrays
from raysys.ctr import folder as files
from raysys.ctr.cascade import Cascade, Ranking, Recommendation, Referral, advise, correct
from raysys.ctr.explanation import Explanation, list_neighbours
from raysys.ctr.folder import Manifest, find_model
from raysys.ctr.newcomers import Newcomers
from raysys.ctr.picks import Picker, PickModel
from raysys.ctr.scorer import LlmScorer
from raysys.data.frames import Frame, arrow_table
from raysys.data.pairs import moments, parse_ids, parse_pairs
from raysys.errors import InputError, warn
from raysys.expert.base import Expert
from raysys.expert.model import load_expert
from raysys.features.additions import only_users
from raysys.features.scan import Queries
from raysys.features.store import FeatureStore

type Scorer = Literal["llm", "expert"]
type Id = str | int
type Time = str | int | float | datetime | None
type Context = Mapping[str, Any] | None

CHUNK = 16_384


@dataclass(frozen=True)
class Predictor:
    folder: Path
    manifest: Manifest
    store: FeatureStore
    expert: Expert
    llm: LlmScorer | None
    picker: Picker
    newcomers: Newcomers

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Open a run, or its `model/` folder wherever it was moved."""
        folder = find_model(path)
        manifest = Manifest.open(folder)
        store = FeatureStore.load(folder / files.FEATURES)
        expert = load_expert(folder / files.EXPERT, store.constants, manifest.expert)
        llm = LlmScorer(folder, manifest.llm, expert.token_width) if manifest.llm else None
        picker = Picker(store, PickModel(**map_arrays(folder / files.PICKS)))
        return cls(folder, manifest, store, expert, llm, picker, Newcomers(folder, manifest.encoder))

    @property
    def version(self) -> str:
        return self.manifest.version

    @property
    def needs_llm(self) -> bool:
        return self.llm_for(None) is not None

    def __repr__(self) -> str:
        return f"<Predictor {self.version} from {self.folder}>"

    def ready(self, *, llm: bool) -> Self:
        """Load now what the first calls would, after which the folder is not opened again."""
        self.newcomers.load()
        user, item = (names["id"][-1].as_py() for names in (self.store.user_names, self.store.item_names))
        self.rank(user, [f" {item}"], None if llm else "expert")
        self.recommend(user, 1, "expert")
        if llm and (scorer := self.llm_for(None)):
            scorer.warm_up(self.store)
        return self

    def knowing(
        self, *, items: Frame | None = None, users: Frame | None = None, history: Frame | None = None
    ) -> Self:
        """A predictor that also knows the features of new items and users, and events since training."""
        store, newcomers = self.store, self.newcomers
        steps = ((newcomers.add_items, items), (newcomers.add_users, users), (newcomers.add_events, history))
        for add, frame in steps:
            store = store if frame is None else add(store, arrow_table(frame))
        return replace(self, store=store)

    def about(self, users: Sequence[Id]) -> Self:
        """A predictor that forgets all other users, which makes `knowing` quick on a large log."""
        return replace(self, store=only_users(self.store, self.store.user_rows(parse_ids(users, "user"))))

    def predict(self, frame: Frame, scorer: Scorer | None = None) -> Array:
        """The probability that each row's `user` likes its `item`, at its `timestamp` if it has one."""
        return self.score_pairs(parse_pairs(arrow_table(frame), self.store.constants.columns), scorer)

    def score_pairs(self, pairs: pa.Table, scorer: Scorer | None = None) -> Array:
        """`predict` for the result of `parse_pairs`."""
        whole, scores = self.scoring(pairs, scorer), np.empty(len(pairs))
        order = np.lexsort((whole.queries.seen, whole.queries.user))
        for start in range(0, len(pairs), CHUNK):
            rows = order[start : start + CHUNK]
            chunk = Cascade(self.store, whole.queries.take(rows), whole.context[rows], whole.llm)
            scores[rows] = self._run(chunk)["score"]
        return scores

    def rank(
        self,
        user: Id,
        items: Iterable[Id],
        scorer: Scorer | None = None,
        timestamp: Time = None,
        context: Context = None,
    ) -> pd.DataFrame:
        """`item` and `score`, best first. The language model corrects the expert's best few."""
        return self._run(self.ranking(user, items, scorer, timestamp, context)).to_pandas()

    def recommend(
        self,
        user: Id,
        k: int = 10,
        scorer: Scorer | None = None,
        timestamp: Time = None,
        context: Context = None,
        exclude: Iterable[Id] = (),
        allow: Iterable[Id] | None = None,
    ) -> pd.DataFrame:
        """The best `k` items of the catalog that the user has not seen: `item`, `title`, `score` and `like`.

        `score` is the chance, among the candidates, of being an item that the user goes on to like.
        `like` is what `rank` gives.
        """
        return self._run(self.recommending(user, k, scorer, timestamp, context, exclude, allow)).to_pandas()

    def explain(self, user: Id, item: Id, timestamp: Time = None, context: Context = None) -> Explanation:
        self._run(call := self.ranking(user, [item], None, timestamp, context))
        return Explanation(
            title=self.store.item_names["title"][call.samples.item[0]].as_py(),
            expert=float(expit(call.advice.logit[0])),
            score=float(expit(call.logits[0])),
            prompt=self.llm.prompter(self.store).text(call.samples) if self.llm else None,
            neighbours=list_neighbours(self.store, call.samples, call.advice.attention[0]),
        )

    def llm_for(self, scorer: Scorer | None) -> LlmScorer | None:
        """The language model that a scorer calls for, unless its correction has no weight."""
        if scorer not in (None, "llm", "expert"):
            raise InputError(f"{scorer!r} is not a scorer. Choose llm or expert.")
        if scorer == "llm" and self.llm is None:
            raise InputError(
                "This model was trained only as far as the expert. Use that scorer, or train on."
            )
        return self.llm if scorer != "expert" and self.llm and self.llm.card.weight != 0 else None

    # The same calls, checked and not yet run. A server runs those of several callers together.

    def scoring(self, pairs: pa.Table, scorer: Scorer | None) -> Cascade:
        return Cascade(self.store, *self._encoded(pairs), self.llm_for(scorer))

    def ranking(
        self, user: Id, items: Iterable[Id], scorer: Scorer | None, timestamp: Time, context: Context
    ) -> Ranking:
        ids = _item_ids(items, "items")
        queries, tokens = self._asked(user, self.store.item_rows(ids), timestamp, context)
        return Ranking(self.store, queries, tokens, self.llm_for(scorer), ids)

    def recommending(
        self,
        user: Id,
        k: int,
        scorer: Scorer | None,
        timestamp: Time,
        context: Context,
        exclude: Iterable[Id],
        allow: Iterable[Id] | None,
    ) -> Recommendation:
        if k < 1:
            raise InputError(f"k is {k}. Ask for at least one item.")
        store = self.store
        query, tokens = self._asked(user, np.zeros(1, np.int32), timestamp, context)
        allowed = None if allow is None else store.item_rows(_item_ids(allow, "allow"))
        if allowed is not None and not allowed.all():
            warn("Some of the allowed items are not in the catalog, and were left out. Give their features.")
        items, signals = self.picker.candidates(
            store, query, k, store.item_rows(_item_ids(exclude, "exclude")), allowed
        )
        queries, tokens = query.about(items), tokens.repeat(len(items), 0)
        return Recommendation(store, queries, tokens, self.llm_for(scorer), self.picker, signals, k)

    def pairs(
        self,
        users: Sequence[Id],
        items: Sequence[Id],
        times: Sequence[Time] | None,
        context: Mapping[str, Sequence[Any]],
    ) -> pa.Table:
        """What `parse_pairs` gives. Context that is left out is unknown."""
        known, columns = self.check_context(context), self.store.constants.columns
        cells = dict.fromkeys(known, [None] * len(users)) | {**context, "user": users, "item": items}
        return parse_pairs(
            arrow_table(cells | ({"timestamp": times} if times else {})), columns, "the request"
        )

    def check_context(self, names: Iterable[str]) -> list[str]:
        """All the model's own names."""
        known = [column.name for column in self.store.constants.columns.context_columns]
        if unknown := [name for name in names if name not in known]:
            raise InputError(
                f"{unknown[0]} is not context of this model, which has: {', '.join(known) or 'none'}."
            )
        return known

    def _asked(self, user: Id, items: Array, timestamp: Time, context: Context) -> tuple[Queries, Array]:
        cells = {name: [value] for name, value in (context or {}).items()}
        query, tokens = self._encoded(
            self.pairs([user], ["any"], None if timestamp is None else [timestamp], cells)
        )
        return query.about(items), tokens.repeat(len(items), 0)

    def _encoded(self, pairs: pa.Table) -> tuple[Queries, Array]:
        store, times = self.store, moments(pairs)
        if times.count():
            if not store.constants.columns.timed:
                raise InputError(
                    "This model's log had no times, so a timestamp can hide nothing. Leave it out."
                )
            if times.min() < store.clock.time[0]:
                first = np.datetime64(int(store.clock.time[0]), "us").astype("M8[s]")
                warn(f"Some timestamps are read as before the log starts ({first}), and see no history.")
        queries = store.ask(store.user_rows(pairs["user"]), store.item_rows(pairs["item"]), times)
        return queries, store.constants.context.encode(pairs)

    def _run(self, cascade: Cascade) -> pa.Table:
        advise(self.expert, [cascade])
        if cascade.llm and len(cascade.shortlist):
            correct(cascade.llm, [Referral(cascade, cascade.shortlist)])
        return cascade.result()


def _item_ids(ids: Iterable[Id], name: str) -> pa.ChunkedArray:
    if isinstance(ids, str):
        raise InputError(f"{name} is a list of ids, not one id: write [{ids!r}].")
    return parse_ids(list(ids), "item", name)
