"""The `llm` method against be_great, on `adult`.

Both fine-tune the same backbone with LoRA on the same rows for the same time, then fill rows that have one
hole each, in float32. be_great is slow, so it is timed on the first of those rows; errors are on those too.
"""

from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from be_great import GReaT

from benchmarks.harness import DEVICE, Row, timed
from benchmarks.impute_tables import load, mean_error
from raysys import Imputer
from raysys.training.hardware import number_format

MODEL = "openai-community/gpt2"
COLUMNS = [
    "age",
    "workclass",
    "education",
    "marital_status",
    "relationship",
    "sex",
    "hours_per_week",
    "income",
]
TRAINED, FILLED, SHARED = 4000, 1000, 64
PEER_STEPS = 60


def report(name, truth, gappy, filled, rate, valid):
    """An invalid or absent fill counts as the column's mean, or as a wrong category."""
    truth, gappy, filled = truth[:SHARED], gappy[:SHARED], filled.reindex(gappy.index[:SHARED])
    invalid = 0
    for column in COLUMNS:
        numeric = pd.api.types.is_numeric_dtype(valid[column])
        cells = pd.to_numeric(filled[column], errors="coerce") if numeric else filled[column]
        bad = ~(
            cells.between(valid[column].min(), valid[column].max()) if numeric else cells.isin(valid[column])
        )
        invalid += int((bad & gappy[column].isna()).sum())
        filled[column] = cells.mask(bad, valid[column].mean() if numeric else "")
    error = mean_error(truth, gappy, filled)
    print(f"{name:9} {rate:8.2f} cells/s, error {error:.3f}, {invalid} of {SHARED} invalid")
    return rate, error


def rows(folder, run):
    table = load("adult", folder)[COLUMNS].sample(TRAINED + FILLED, random_state=0).reset_index(drop=True)
    train, truth = table[:TRAINED], table[TRAINED:]
    gappy = truth.mask(np.arange(FILLED)[:, None] % len(COLUMNS) == np.arange(len(COLUMNS)))
    with TemporaryDirectory() as scratch:
        peer = GReaT(
            MODEL,
            scratch,
            batch_size=8,
            efficient_finetuning="lora",
            max_steps=PEER_STEPS,
            learning_rate=2e-3,
            save_strategy="no",
            bf16=number_format("auto", DEVICE) == torch.bfloat16,
            use_cpu=DEVICE.type == "cpu",
        )
        _, seconds = timed(peer.fit, train)
    peer.model = peer.model.merge_and_unload().eval()
    peer.model.forward = getattr(peer.model, "_original_forward", peer.model.forward)
    imputer = Imputer("llm", settings={"model": MODEL, "minutes": seconds / 60}).fit(train)
    print(f"Fine-tuned for at most {seconds:.0f} s each")

    filled, seconds = timed(peer.impute, gappy[:SHARED], temperature=0.1, max_length=64, device=DEVICE.type)
    theirs = report("be_great", truth, gappy, filled, SHARED / seconds, train)
    imputer.filler_._model.backbone.cache.clear()
    filled, seconds = timed(imputer.transform, gappy)
    ours = report("raysys", truth, gappy, filled, FILLED / seconds, train)
    accuracy = f"error {ours[1]:.3f} and {theirs[1]:.3f}"
    return [
        Row(
            "imputing with the LLM, cells", ours[0], "be_great", theirs[0], 20, accuracy, ours[1] <= theirs[1]
        )
    ]
