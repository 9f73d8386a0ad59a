"""The training samples that are kept out of the expert's loss.

A correction that was tuned on samples the expert has fitted would learn to trust it too much.
"""

from typing import NamedTuple, Self

from raysys.pipeline.settings import Settings

# At least this share is set aside, so that a modest change of `llm.train_samples` keeps the expert.
LEAST, MOST = 0.01, 0.1


class Holdout(NamedTuple):
    """The arguments of `SampleSet.draw`."""

    samples: int
    run_length: int
    seed: int
    since: int = 0
    """An earlier expert has fitted the samples before this position."""

    @classmethod
    def of(cls, settings: Settings, train_samples: int, since: int = 0) -> Self:
        """`train_samples` counts from `since`."""
        llm = settings.llm
        if llm.score == "answer":
            return cls(0, 1, settings.seed, since)
        count = min(max(llm.train_samples, LEAST * train_samples), MOST * train_samples)
        return cls(max(1, int(count)), llm.run_length, settings.seed, since)
