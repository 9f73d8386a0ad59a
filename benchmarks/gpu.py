"""The GPU tests and benchmarks, without Ray. Usage: python -m benchmarks.gpu [DATA [section.key=value ...]]

It runs the tests of the packages that do not know Ray. Then, with the `gpu` preset, it embeds the items of
DATA (by default the demo's), trains the expert, and races the language model as `benchmarks.llm_speed` does.
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from scipy.special import expit

from benchmarks.harness import DEVICE, machine
from benchmarks.llm_speed import races
from raysys.data.prepare import prepare
from raysys.data.schema import Split
from raysys.expert.model import consult
from raysys.expert.training import train_expert
from raysys.features.build import Log, build_store, describe_queries, fit_constants, list_queries
from raysys.features.samples import draw_runs
from raysys.knowledge.encoder import TextEncoder
from raysys.knowledge.pretrained import Pretrained
from raysys.knowledge.reduction import Reduction
from raysys.knowledge.texts import describe_items
from raysys.metrics.scores import measure_all
from raysys.pipeline.settings import Settings, parse_assignments
from raysys.training.monitor import Monitor

TESTS = [
    f"tests/{name}"
    for name in ("knowledge", "training", "expert", "llm", "ctr", "baselines", "impute/test_estimator.py")
]


def prepared(data, settings):
    """The store, and a function that draws samples as a run does."""
    with TemporaryDirectory() as folder:
        prepare(data, settings.data, Path(folder))
        log = Log.read(Path(folder))
    texts = describe_items(log.items, log.summary.columns.item_columns)
    encoder = TextEncoder(Pretrained.find(settings.knowledge.model, None, "knowledge.model"), 0)
    began, raw = time.perf_counter(), encoder(list(filter(None, texts)))
    print(f"Embedding: {len(raw) / (time.perf_counter() - began):,.0f} texts/s")
    vectors = Reduction.fit(raw, settings.knowledge.dimensions)(raw, np.array([bool(text) for text in texts]))
    constants = fit_constants(log, vectors.shape[1], settings.features)
    store, queries = build_store(log, vectors, constants), list_queries(log, constants)

    def draw(split, count, run_length=1, seed=0):
        rows = np.flatnonzero(queries["split"] == split)
        return describe_queries(
            store, queries, np.sort(rows[draw_runs(queries["user"][rows], count, run_length, seed)])
        )

    return store, draw


def measure(data="demo", *assignments):
    settings = Settings.resolve("gpu", overrides=parse_assignments(assignments))
    print(machine())
    store, draw = prepared(data, settings)
    train, validation, test = (draw(Split(split), settings.expert.max_samples) for split in range(3))
    expert, outcome = train_expert(store, train, validation, settings.expert, 0, Monitor())
    auc = measure_all(test.label, expit(consult(expert, store, test).logit))["auc"]
    print(f"Expert: {outcome.samples / outcome.seconds:,.0f} samples/s, test AUC {auc:.4f}")
    rows = races(
        store,
        expert,
        draw,
        Pretrained.find(settings.llm.model, settings.llm.revision, "llm.model"),
        settings.llm,
    )
    print(*rows, sep="\n")
    print(f"Peak memory, with the peer's: {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB")


if __name__ == "__main__":
    if DEVICE.type != "cuda":
        sys.exit("PyTorch sees no GPU.")
    failed = subprocess.run([sys.executable, "-m", "pytest", "-q", *TESTS]).returncode
    measure(*sys.argv[1:])
    sys.exit(failed)
