"""The way of a call's rows: the expert scores them all, then the language model corrects a shortlist.

Each step takes several calls at once, so that a server can batch its callers.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import expit, softmax

from raysys.arrays import Array
from raysys.ctr.picks import Picker
from raysys.ctr.scorer import LlmScorer
from raysys.expert.base import Expert
from raysys.expert.model import Advice, consult
from raysys.features.samples import Samples
from raysys.features.scan import Queries
from raysys.features.store import FeatureStore


@dataclass
class Cascade:
    """`predict`: every row gets its score, in its place. `advise` sets the last four fields."""

    store: FeatureStore
    queries: Queries
    context: Array
    llm: LlmScorer | None
    samples: Samples = field(init=False)
    advice: Advice = field(init=False)
    logits: Array = field(init=False)
    shortlist: Array = field(init=False)
    """The rows for the language model."""

    def choose(self, llm: LlmScorer) -> Array:
        # One user's rows share their prompt lines.
        return np.lexsort((self.queries.seen, self.queries.user))

    def result(self) -> pa.Table:
        return pa.table({"score": expit(self.logits)})


@dataclass
class Ranking(Cascade):
    ids: pa.ChunkedArray

    def choose(self, llm: LlmScorer) -> Array:
        # A model's own answers are on another scale than the expert's, so it must score every item.
        return _best(self.logits)[: None if llm.card.weight is None else llm.card.settings.cascade]

    def result(self) -> pa.Table:
        order = _best(self.logits)
        return pa.table({"item": self.ids.take(order), "score": expit(self.logits[order])})


@dataclass
class Recommendation(Cascade):
    picker: Picker
    signals: Array
    k: int

    def choose(self, llm: LlmScorer) -> Array:
        count = llm.card.settings.cascade
        return _best(self._merits())[: max(count, self.k) if llm.card.weight is None else count]

    def result(self) -> pa.Table:
        own_scale = self.llm and self.llm.card.weight is None
        rows = self.shortlist if own_scale else np.arange(len(self.logits))
        scores = softmax(self._merits()[rows]) if len(rows) else np.zeros(0)
        best = _best(scores)[: self.k]
        names = self.store.item_names.take(self.queries.item[rows[best]])
        like = expit(self.logits[rows[best]])
        return pa.table({"item": names["id"], "title": names["title"], "score": scores[best], "like": like})

    def _merits(self) -> Array:
        return self.picker.merit(self.signals, self.logits)


class Referral(NamedTuple):
    """Some rows of a cascade's shortlist."""

    cascade: Cascade
    rows: Array


def advise(expert: Expert, cascades: Sequence[Cascade]) -> None:
    """Describe the rows, score them with the expert and draw up the shortlists."""
    for group in _grouped(cascades, lambda cascade: cascade.store):
        store = group[0].store
        queries = Queries(*map(np.concatenate, zip(*(cascade.queries for cascade in group), strict=True)))
        samples = store.describe(queries, np.concatenate([cascade.context for cascade in group]))
        advice, start = consult(expert, store, samples), 0
        for cascade in group:
            rows = slice(start, start := start + len(cascade.context))
            cascade.samples, cascade.advice = samples[rows], advice.take(rows)
            cascade.logits = cascade.advice.logit.astype(float)
            cascade.shortlist = cascade.choose(cascade.llm) if cascade.llm else np.zeros(0, int)


def correct(llm: LlmScorer, referrals: Sequence[Referral]) -> None:
    """Put the language model's logits in place of the expert's."""
    for group in _grouped(referrals, lambda referral: referral.cascade.store):
        samples = Samples.join([cascade.samples[rows] for cascade, rows in group])
        parts = zip(*(cascade.advice.take(rows) for cascade, rows in group), strict=True)
        logits, start = llm.logits(group[0].cascade.store, samples, Advice(*map(np.concatenate, parts))), 0
        for cascade, rows in group:
            cascade.logits[rows] = logits[start : (start := start + len(rows))]


def _grouped[T](members: Iterable[T], key: Callable[[T], Any]) -> Iterable[list[T]]:
    """Calls that brought data of their own have a store of their own, whose rows mean something else."""
    groups = defaultdict(list)
    for member in members:
        groups[id(key(member))].append(member)
    return groups.values()


def _best(scores: Array) -> Array:
    return np.argsort(-scores, kind="stable")
