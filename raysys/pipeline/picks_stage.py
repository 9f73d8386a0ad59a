"""The picks stage: what `recommend` needs beyond the like score."""

from pathlib import Path

import numpy as np

from raysys.arrays import map_arrays, save_arrays
from raysys.ctr.folder import EXPERT, PICKS
from raysys.ctr.pick_fitting import collaborative, fit_picks
from raysys.ctr.picks import PickModel
from raysys.data.schema import Split
from raysys.expert.model import load_expert
from raysys.expert.settings import ExpertSettings
from raysys.features.build import ASKED
from raysys.pipeline.sample_set import SampleSet
from raysys.storage import Place


def make_picks(samples: Place, expert: Place, settings: ExpertSettings, out: Path) -> None:
    source = SampleSet(samples)
    rows = source.rows(Split.VALIDATION)
    end = int(source.queries["position"][rows].max()) + 1
    # One moment for each user, or the busiest would decide alone. It is their first, with the most to come.
    users, first = np.unique(source.queries["user"][rows], return_index=True)
    liking = np.isin(users, source.queries["user"][rows[source.queries["label"][rows] == 1]])
    chosen = np.random.default_rng(0).permutation(rows[first[liking]])
    moments = source.store.at(*(source.queries[name][chosen] for name in ASKED))
    network = load_expert(expert.fetch() / EXPERT, source.store.constants, settings)
    save_arrays(fit_picks(source.store, network, moments, end)._asdict(), out / PICKS)


def refit_picks(samples: Place, picks: Place, out: Path) -> None:
    """The weights stay those of the validation data."""
    store, weights = SampleSet(samples).store, map_arrays(picks.fetch() / PICKS)["weights"]
    model = PickModel(*collaborative(store, store.constants.train_end), weights)
    save_arrays(model._asdict(), out / PICKS)
