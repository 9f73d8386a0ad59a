"""One model under one choice of settings: what it is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from raysys.arrays import Array
from raysys.baselines.catalog import Entry
from raysys.baselines.settings import CompareSettings
from raysys.ctr.settings import LlmSettings
from raysys.expert.base import Expert
from raysys.expert.settings import ExpertSettings
from raysys.features.build import describe_queries
from raysys.features.samples import Samples
from raysys.features.store import FeatureStore
from raysys.knowledge.pretrained import Pretrained
from raysys.training.loop import Outcome
from raysys.training.settings import LoopSettings


class Fitted(NamedTuple):
    logits: Callable[[Array], Array]
    """For some rows of the queries."""
    outcome: Outcome
    figures: dict[str, float] = {}  # noqa: RUF012


@dataclass(frozen=True)
class Trial:
    store: FeatureStore
    queries: dict[str, Array]
    train: Array
    validation: Array
    """Like `train`, ascending rows of the queries."""
    seed: int = 0
    number: int = 0
    budget: CompareSettings = field(default_factory=CompareSettings)
    expert_settings: ExpertSettings = field(default_factory=ExpertSettings)
    llm: LlmSettings = field(default_factory=LlmSettings)
    expert: Expert | None = None
    pretrained: Pretrained | None = None

    def samples(self, rows: Array) -> Samples:
        return describe_queries(self.store, self.queries, rows)

    def shaped(self, **slots: int) -> Trial:
        """The same with other numbers of `recent`, `retrieved`, `liked` or `pooled` events."""
        constants = self.store.constants.model_copy(update=slots)
        return replace(self, store=replace(self.store, constants=constants))

    @property
    def factors(self) -> tuple[float, float]:
        """What multiplies the default learning rate and regularisation: 1 at first, then 1/4 to 4."""
        point = qmc.Halton(2, scramble=False).random(self.number + 2)[-1]
        rate, regularisation = 16 ** (point - 0.5) if self.number else (1, 1)
        return float(rate), float(regularisation)

    def varied[S: LoopSettings](self, settings: S) -> S:
        rate, decay = np.multiply(self.factors, [settings.learning_rate, settings.weight_decay]).tolist()
        return settings.model_copy(update={"learning_rate": rate, "weight_decay": decay})


def fit_entry(entry: Entry, trial: Trial) -> Fitted:
    from raysys.baselines.network import fit_network

    module, name = entry.maker.split(":")
    maker = getattr(import_module(f"{__package__}.{module}"), name)
    fit = partial(fit_network, maker) if isinstance(maker, type) else maker
    fitted: Fitted = fit(_erased(trial, entry.without), **entry.options)
    return fitted


def _erased(trial: Trial, without: tuple[str, ...]) -> Trial:
    """Erasing the events themselves leaves nothing of them in any feature. Their order stays."""
    histories, queries = trial.store.histories, trial.queries
    columns = {"times": ["time"], "ratings": ["rating", "label", "level", "expected"]}
    blanks = {name: np.zeros_like(getattr(histories, name)) for what in without for name in columns[what]}
    if "times" in without:
        queries = queries | {"time": np.zeros_like(queries["time"])}
    return replace(trial, store=replace(trial.store, histories=histories._replace(**blanks)), queries=queries)
