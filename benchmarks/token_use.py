"""Does the language model read the expert's token? Usage: python -m benchmarks.token_use RUN

It scores the run's own test rows again with the tokens shuffled between rows, and prints each AUC with its
paired 95% interval.
"""

import sys

import numpy as np
from scipy.special import expit

from benchmarks.harness import open_run
from raysys.data.schema import Split
from raysys.expert.model import consult
from raysys.metrics.intervals import estimate, paired_gain
from raysys.pipeline.settings import Settings


def main(run: str) -> None:
    predictor, source = open_run(run)
    settings = Settings.resolve(config=f"{run}/config.toml")
    rows = source.draw(Split.TEST, settings.llm.test_samples, settings.llm.run_length, settings.data.seed)
    samples, store, llm = source.take(rows), predictor.store, predictor.llm
    advice = consult(predictor.expert, store, samples)
    reading = llm.read(store, samples, advice.token)
    shuffled = llm.read(store, samples, np.random.default_rng(0).permutation(advice.token))
    logits = {
        "expert": advice.logit,
        "own Yes/No": reading.answer,
        "shuffled tokens": shuffled.answer,
        "default score": reading.logit(advice.logit, llm.card.weight),
    }
    scores = {name: expit(logit.astype(float)) for name, logit in logits.items()}
    print(f"{len(samples):,} rows of {len(set(samples.user))} users; correction weight {llm.card.weight}")
    for name, score in scores.items():
        print(
            f"{name:32}",
            "{value:.4f} [{low:.4f}, {high:.4f}]".format(
                **estimate(samples.label, score, samples.user)["auc"]
            ),
        )
    for name, base in (
        ("own Yes/No", "expert"),
        ("shuffled tokens", "own Yes/No"),
        ("default score", "expert"),
    ):
        gain = paired_gain(samples.label, scores[name], scores[base], samples.user)["auc"]
        print(f"{f'{name} - {base}':32}", "{value:+.4f} [{low:+.4f}, {high:+.4f}]".format(**gain))


if __name__ == "__main__":
    main(*sys.argv[1:])
