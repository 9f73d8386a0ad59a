"""The evaluation stage: score the test rows as a deployed model would, and measure the result."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit

from raysys.arrays import Array, map_arrays, save_arrays
from raysys.ctr.folder import EXPERT, LlmCard
from raysys.ctr.scorer import LlmScorer
from raysys.data.schema import Split
from raysys.expert.model import consult, load_expert
from raysys.features.build import describe_queries
from raysys.metrics.intervals import estimate, paired_gain
from raysys.pipeline.blocks import Work, map_blocks
from raysys.pipeline.cluster import Cluster
from raysys.pipeline.expert_scoring import EXPERT_ROWS, score_test_rows
from raysys.pipeline.results import PREDICTIONS, SCORES
from raysys.pipeline.sample_set import SampleSet
from raysys.pipeline.settings import Settings
from raysys.report.evidence import ROWS, ScoredRows
from raysys.storage import Place
from raysys.training.hardware import device_time

BLOCK = 128


def evaluate(
    samples: Place,
    expert: Place,
    llm: tuple[Place, LlmCard] | None,
    settings: Settings,
    cluster: Cluster,
    out: Path,
    *,
    on_ray: bool,
) -> None:
    source = SampleSet(samples)
    store, rows = source.store, source.rows(Split.TEST)
    cluster.call("score_test_rows", partial(score_test_rows, samples, expert, settings), out)
    scored = ScoredRows(**{name: np.array(column) for name, column in map_arrays(out / EXPERT_ROWS).items()})
    (out / EXPERT_ROWS).unlink()
    logits, label, user, final = scored.expert.astype(float), scored.label, scored.user, scored.llm
    scores = {"test": _measured(label, user, expert=expit(logits))} | json.loads((out / SCORES).read_text())
    if llm:
        drawn = source.draw(
            Split.TEST, settings.llm.test_samples, settings.llm.run_length, settings.data.seed
        )
        blocks = [pa.table({"row": drawn[start : start + BLOCK]}) for start in range(0, len(drawn), BLOCK)]
        work = partial(_reader, samples, expert, *llm, settings)
        read = pa.concat_tables(map_blocks("evaluation", work, blocks, cluster, on_ray=on_ray)).sort_by("row")
        some = np.searchsorted(rows, drawn)
        final[some], answer = (expit(read[name].to_numpy().astype(float)) for name in ("logit", "answer"))
        shared = _measured(
            label[some], user[some], expert=expit(logits[some]), llm=final[some], llm_answer=answer
        )
        scores["llm_rows"] = shared | {"weight": llm[1].weight}
        scores["cost"] |= {
            "llm": 1000 * read["seconds"].to_numpy().mean(),
            "llm_unit": read["unit"][0].as_py(),
        }
    save_arrays(scored._asdict(), out / ROWS)
    times = source.queries["time"][rows]
    table = pa.table(
        {
            "user": store.user_names["id"].take(user),
            "item": store.item_names["id"].take(source.queries["item"][rows]),
            "timestamp": pa.array(
                times, pa.timestamp("us", "UTC"), mask=np.full(len(rows), not store.constants.columns.timed)
            ),
            "label": label,
            "expert": expit(logits),
            "score": pa.array(final, mask=np.isnan(final)),
        }
    )
    pq.write_table(table.take(np.argsort(source.queries["position"][rows])), out / PREDICTIONS)
    (out / SCORES).write_text(json.dumps(scores))


def _measured(label: Array, user: Array, **scorers: Array) -> dict[str, Any]:
    """Each scorer's metrics on the same rows, and the others' paired gains over the expert."""
    return {
        "rows": len(label),
        "users": len(np.unique(user)),
        "scorers": {name: estimate(label, scores, user) for name, scores in scorers.items()},
        "gains": {
            name: paired_gain(label, scores, scorers["expert"], user)
            for name, scores in scorers.items()
            if name != "expert"
        },
    }


def _reader(samples: Place, expert: Place, folder: Place, card: LlmCard, settings: Settings) -> Work:
    source = SampleSet(samples)
    network = load_expert(expert.fetch() / EXPERT, source.store.constants, settings.expert)
    scorer = LlmScorer(folder.fetch(), card, network.token_width)
    scorer.prompter(source.store)  # It loads the model, which is no part of a score's cost.

    def read(block: pa.Table) -> pa.Table:
        # A few rows are described anew sooner than their shard is read.
        some = describe_queries(source.store, source.queries, block["row"].to_numpy())
        advice = consult(network, source.store, some)
        began, unit = device_time()
        reading = scorer.read(source.store, some, advice.token)
        cost = {"seconds": [(device_time()[0] - began) / len(some)] * len(some), "unit": [unit] * len(some)}
        logits = {"answer": reading.answer, "logit": reading.logit(advice.logit, card.weight)}
        return pa.table({"row": block["row"], **logits, **cost})

    return read
