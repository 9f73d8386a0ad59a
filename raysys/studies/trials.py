"""What a worker does for one trial of a comparison."""

import numpy as np
from scipy.special import expit

from raysys.arrays import Array
from raysys.baselines.catalog import EMBEDDINGS, ENTRIES
from raysys.baselines.records import Record, keep
from raysys.baselines.trial import Trial, fit_entry
from raysys.ctr.folder import EXPERT
from raysys.data.schema import Split
from raysys.expert.base import Expert
from raysys.expert.model import consult, load_expert
from raysys.metrics.scores import measure_all
from raysys.pipeline.expert_stage import expert_rows
from raysys.pipeline.holdout import Holdout
from raysys.pipeline.sample_set import SampleSet
from raysys.studies.orders import Order
from raysys.training.hardware import device_time

SCORED_AT_ONCE = 100_000
MAPPED_ROWS = 2_000


def carry_out(order: Order) -> None:
    source = SampleSet(order.samples)
    expert = load_expert(order.expert.fetch() / EXPERT, source.store.constants, order.settings.expert)
    work = _map_embeddings if order.record.name == EMBEDDINGS else _fit_and_score
    keep(order.run, *work(order, source, expert))


def _fit_and_score(order: Order, source: SampleSet, expert: Expert) -> tuple[Record, dict[str, Array]]:
    settings, entry = order.settings, ENTRIES[order.record.name]
    budget, length, whole = settings.compare, settings.llm.run_length, source.rows(Split.TEST)
    if entry.pretrained:
        train = source.draw(Split.TRAIN, budget.text_samples, length, settings.seed)
        validation = source.draw(Split.VALIDATION, budget.text_validation_rows, length, settings.data.seed)
        test = source.draw(Split.TEST, budget.text_rows, length, settings.data.seed)
    else:
        train = expert_rows(source, settings.expert, Holdout.of(settings, len(source.rows(Split.TRAIN))))
        validation, test = source.stored_rows(Split.VALIDATION), whole
    trial = Trial(
        source.store, source.queries, train, validation, settings.seed, order.record.trial,
        budget, settings.expert, settings.llm, expert, order.pretrained,
    )  # fmt: skip
    fitted = fit_entry(entry, trial)
    if curve := fitted.outcome.curve:
        judged = curve[-1 - fitted.outcome.epochs_since_best]
    else:
        judged = measure_all(source.queries["label"][validation], expit(fitted.logits(validation)))
    parts = [fitted.logits(test[:1])[:0]]  # The first call loads compiled code.
    began, unit = device_time()
    for start in range(0, len(test), SCORED_AT_ONCE):
        parts.append(fitted.logits(test[start : start + SCORED_AT_ONCE]))
    results: dict[str, object] = {
        "validation": judged,
        "outcome": vars(fitted.outcome),
        "figures": fitted.figures,
        "unit": unit,
    }
    results["cost"] = 1000 * (device_time()[0] - began) / len(test)
    arrays: dict[str, Array] = {
        "rows": np.searchsorted(whole, test),
        "logits": np.concatenate(parts).astype(np.float32),
    }
    return order.record.model_copy(update=results), arrays


def _map_embeddings(order: Order, source: SampleSet, expert: Expert) -> tuple[Record, dict[str, Array]]:
    from sklearn.manifold import TSNE

    samples, random = source.take(source.draw(Split.TEST, MAPPED_ROWS, 1, 0)), np.random.default_rng(0)
    vectors = {
        "expert": consult(expert, source.store, samples).token,
        "text": source.store.items.vectors[samples.item],
    }
    method = TSNE(perplexity=min(30, len(samples) / 3), max_iter=500, init="random", random_state=0)
    # The noise parts the samples of one item, which have the same text.
    maps = {
        name: method.fit_transform(some + random.normal(0, 1e-3, some.shape))
        for name, some in vectors.items()
    }
    return order.record, maps | {"label": samples.label}
