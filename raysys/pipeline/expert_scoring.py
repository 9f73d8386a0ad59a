"""The expert on every test row, with what the report slices them by and a few explained ones."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from raysys.arrays import save_arrays
from raysys.ctr.explanation import list_neighbours
from raysys.ctr.folder import EXPERT
from raysys.data.schema import Split
from raysys.expert.base import Expert
from raysys.expert.model import consult, load_expert
from raysys.features.build import describe_queries
from raysys.features.samples import Samples
from raysys.features.statistics import BIAS, POPULARITY, QUALITY
from raysys.features.store import FeatureStore
from raysys.pipeline.results import SCORES
from raysys.pipeline.sample_set import SampleSet
from raysys.pipeline.settings import Settings
from raysys.report.evidence import EXAMPLES, ScoredRows
from raysys.storage import Place
from raysys.training.hardware import device_time, one_thread

HEEDED = 5
TIMED_ROWS = 20_000
EXPERT_ROWS = "expert_rows.safetensors"


def score_test_rows(samples: Place, expert: Place, settings: Settings, out: Path) -> None:
    source = SampleSet(samples)
    store, rows, parts = source.store, source.rows(Split.TEST), []
    network = load_expert(expert.fetch() / EXPERT, store.constants, settings.expert)
    for part in source.parts(rows):
        parts.append(
            ScoredRows(
                label=part.label,
                user=part.user,
                expert=consult(network, store, part).logit,
                averages=part.statistics[:, QUALITY] + part.statistics[:, BIAS],
                history=part.end - store.histories.start[part.user],
                popularity=np.expm1(part.statistics[:, POPULARITY]).round(),
                llm=np.full(len(part), np.nan),
            )
        )
    scored = ScoredRows(*map(np.concatenate, zip(*parts, strict=True)))
    save_arrays(scored._asdict(), out / EXPERT_ROWS)
    chosen = {
        kind: describe_queries(store, source.queries, rows[[row]]) for kind, row in _telling(scored).items()
    }
    examples = [_example(kind, network, store, sample) for kind, sample in chosen.items()]
    (out / EXAMPLES).write_text(json.dumps(examples))
    with one_thread():  # Batches are too small to keep many busy, and a baseline has one.
        began, unit = device_time()
        timed = consult(network, store, describe_queries(store, source.queries, rows[:TIMED_ROWS])).logit
        cost = {"unit": unit, "expert": 1000 * (device_time()[0] - began) / len(timed)}
    (out / SCORES).write_text(json.dumps({"cost": cost}))


def _telling(scored: ScoredRows) -> dict[str, int]:
    """Rows that are well into each tail, but are not its freaks."""
    hits = np.where(scored.label == 1, scored.expert, -scored.expert)
    kinds = {"A confident yes": (scored.label == 1, 0.9), "A confident no": (scored.label == 0, 0.9)}
    kinds["A miss"] = (hits < 0, 0.1)
    return {
        kind: int(rows[np.argsort(hits[rows], kind="stable")[int(share * len(rows))]])
        for kind, (among, share) in kinds.items()
        if len(rows := np.flatnonzero(among))
    }


def _example(kind: str, network: Expert, store: FeatureStore, sample: Samples) -> dict[str, Any]:
    advice = consult(network, store, sample)
    listed = list_neighbours(store, sample, advice.attention[0]).fillna({"title": ""})
    heeded = listed.groupby(["item", "title", "rating"], as_index=False)["attention"].sum()
    return {
        **store.item_names.slice(sample.item[0], 1).to_pylist()[0],
        "kind": kind,
        "user": store.user_names["id"][sample.user[0]].as_py(),
        "label": int(sample.label[0]),
        "score": float(expit(advice.logit[0])),
        "heeded": heeded.nlargest(HEEDED, "attention").to_dict("records"),
    }
