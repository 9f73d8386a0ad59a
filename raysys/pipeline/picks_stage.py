"""The picks stage: what `recommend` needs beyond the like score."""

from pathlib import Path

import numpy as np

from raysys.arrays import save_arrays
from raysys.ctr.folder import EXPERT, PICKS
from raysys.ctr.pick_fitting import fit_picks
from raysys.data.schema import Split
from raysys.expert.model import load_expert
from raysys.expert.settings import ExpertSettings
from raysys.features.scan import Queries
from raysys.pipeline.sample_set import SampleSet


def make_picks(samples: Path, expert: Path, settings: ExpertSettings, out: Path) -> None:
    source = SampleSet(samples)
    rows = source.rows(Split.VALIDATION)
    end = int(source.queries["position"][rows].max()) + 1
    liked = np.random.default_rng(0).permutation(rows[source.queries["label"][rows] == 1])
    moments = Queries(*(source.queries[name][liked] for name in Queries._fields))
    network = load_expert(expert / EXPERT, source.store.constants, settings)
    save_arrays(fit_picks(source.store, network, moments, end)._asdict(), out / PICKS)
