"""Why a pair got its score."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysys.arrays import Array
from raysys.features.samples import Samples
from raysys.features.store import FeatureStore


@dataclass(frozen=True)
class Explanation:
    title: str | None
    expert: float
    score: float
    prompt: str | None
    """None for a model without a language model."""
    neighbours: pd.DataFrame
    """Columns `relation`, `item`, `title`, `rating`, `timestamp`, `similarity` and `attention`."""


def list_neighbours(store: FeatureStore, sample: Samples, attention: Array) -> pd.DataFrame:
    constants, histories = store.constants, store.histories
    present = sample.neighbours[0] >= 0
    events = sample.neighbours[0, present]
    relations = np.repeat(
        ["recent", "retrieved", "liked"], [constants.recent, constants.retrieved, constants.liked]
    )
    names = store.item_names.take(histories.item[events])
    ratings = histories.rating[events].astype(float) * constants.rating_scale + constants.rating_mean
    return pd.DataFrame(
        {
            "relation": relations[present],
            "item": names["id"].to_pylist(),
            "title": names["title"].to_pylist(),
            "rating": ratings.round(4) + 0.0,  # The sum turns -0.0 into 0.0.
            "timestamp": pd.to_datetime(histories.time[events], unit="us", utc=True).where(
                np.full(len(events), constants.columns.timed)
            ),
            "similarity": sample.similarity[0, present],
            "attention": attention[present],
        }
    )
