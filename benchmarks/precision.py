"""How far a score moves with what is scored beside it. Usage: python -m benchmarks.precision RUN

For each number format, the run's language model answers the same test rows together and then one at a time,
each from an empty line cache. It prints the largest change in the probability of Yes.
"""

import sys

import numpy as np
from scipy.special import expit

from benchmarks.harness import open_run
from raysys.ctr.scorer import LlmScorer
from raysys.data.schema import Split
from raysys.expert.model import consult

ROWS = 12
FORMATS = {
    "float32": {},
    "bfloat16": {"scoring_precision": "bfloat16"},
    "8 bits": {"bits": 8},
    "4 bits": {"bits": 4},
}


def main(run: str) -> None:
    predictor, source = open_run(run)
    store, card = predictor.store, predictor.llm.card
    samples = source.take(source.draw(Split.TEST, ROWS, 4, seed=0))
    tokens = consult(predictor.expert, store, samples).token

    def answers(scorer, rows):
        scorer.model.backbone.cache.clear()
        return expit(scorer.read(store, samples[rows], tokens[rows]).answer.astype(float))

    for name, changes in FORMATS.items():
        changed = card.model_copy(update={"settings": card.settings.model_copy(update=changes)})
        scorer, rows = LlmScorer(predictor.folder, changed, predictor.expert.token_width), np.arange(ROWS)
        alone = np.concatenate([answers(scorer, row) for row in rows[:, None]])
        print(f"{name:9} {abs(answers(scorer, rows) - alone).max():.1e}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
