"""ReLLa, CoLLM and the variants of ELCoRec, as settings of the language model's own stage.

All give their own Yes against No, and have LoRA on every token, as the papers' models do,
so that a study changes one thing at a time.
"""

from dataclasses import replace
from typing import Literal

import numpy as np
from torch import Tensor, nn

from raysys.arrays import Array
from raysys.baselines.network import WIDTH, Network, trained
from raysys.baselines.settings import CompareSettings
from raysys.baselines.trial import Fitted, Trial
from raysys.baselines.wording import Wording
from raysys.ctr.prompt import Prompter
from raysys.ctr.tuning import Advised, TuningTask, tuning_task
from raysys.data.schema import Split
from raysys.expert.base import Expert, Opinion
from raysys.expert.model import Advice, consult
from raysys.features.samples import draw_runs
from raysys.features.store import Constants
from raysys.features.subgraphs import Subgraphs
from raysys.training import loop
from raysys.training.monitor import Monitor

MEASURED_PROMPTS = 100


class Factors(Network):
    """CoLLM's matrix factorisation. Its token is the item's vector and the user's."""

    token_width = 2 * WIDTH

    def __init__(self, constants: Constants) -> None:
        super().__init__(constants)
        self.biases = nn.Linear(self.token_width, 1)

    def forward(self, graphs: Subgraphs) -> Opinion:
        pair_B2D = self.inputs(graphs).fields_BFD[:, :2]
        logit_B1: Tensor = (pair_B2D[:, 0] * pair_B2D[:, 1]).sum(1, keepdim=True) + self.biases(
            pair_B2D.flatten(1)
        )
        return self.opinion(logit_B1, graphs)._replace(token_BD=pair_B2D.flatten(1))


def fit(
    trial: Trial,
    token: Literal["expert", "factors", "none"],
    rap: bool,
    retrieval: bool = True,
    layout: Literal["masked", "flat"] | None = None,
    part: int = 1,
) -> Fitted:
    """Without `rap` a prompt has as many lines, all retrieved; without `retrieval`, the recent ones alone."""
    assert trial.pretrained
    constants, budget = trial.store.constants, trial.budget
    recent = min(trial.llm.recent, constants.recent)
    retrieved = constants.retrieved + (0 if rap else recent) if retrieval else 0
    shown = trial.shaped(retrieved=retrieved)
    changes = {
        "score": "answer",
        "layout": layout or trial.llm.layout,
        "recent": 0 if retrieval and not rap else recent,
        "lora_tokens": "all",
        "epochs": 1,
    }
    settings = trial.varied(trial.llm).model_copy(update=changes | {"minutes": budget.text_minutes / part})
    adviser = _factors(trial) if token == "factors" else trial.expert if token == "expert" else None

    def advised(rows: Array) -> Advised:
        if adviser:
            return Advised(shown.samples(rows), consult(adviser, trial.store, trial.samples(rows)))
        # The slot then holds one learned vector, the same for every sample.
        return Advised(shown.samples(rows), Advice(*(np.zeros((len(rows), 1), np.float32),) * 3))

    train = _part(trial, part)
    task = tuning_task(
        shown.store, advised(train), advised(trial.validation), trial.pretrained, settings, trial.seed
    )
    outcome = loop.fit(task, task.settings, trial.seed, Monitor())
    task.model.backbone.freeze(settings.cache_mib)

    def logits(rows: Array) -> Array:
        samples, advice = advised(rows)
        return task.model.read(task.prompter, samples, advice.token).answer

    return Fitted(logits, outcome, _prompt_lengths(task))


def _part(trial: Trial, part: int) -> Array:
    """Whole runs of a user's samples."""
    count = -(-len(trial.train) // part)
    users = trial.queries["user"][trial.train]
    return trial.train[np.sort(draw_runs(users, count, trial.llm.run_length, trial.seed))]


def _factors(trial: Trial) -> Expert:
    """It trains on the whole training split, for a tenth of the language model's time on top."""
    rows, random = np.flatnonzero(trial.queries["split"] == Split.TRAIN), np.random.default_rng(trial.seed)
    rows = np.sort(random.permutation(rows)[: trial.expert_settings.max_samples])
    judged = np.flatnonzero(trial.queries["split"] == Split.VALIDATION)[: len(rows)]
    budget = CompareSettings(minutes=trial.budget.text_minutes / 10)
    return trained(Factors, replace(trial, train=rows, validation=judged, budget=budget))[0]


def _prompt_lengths(task: TuningTask) -> dict[str, float]:
    """Mean tokens of the flat prompt, and of one that also spelt out each field and time (Table 6)."""
    samples, store = task.train.samples, task.prompter.store
    samples = samples[:: -(-len(samples) // MEASURED_PROMPTS)]
    flat: Prompter = task.model.prompter(
        store, task.settings.model_copy(update={"layout": "flat", "pack_tokens": 1})
    )
    length = np.mean([pack.ids_BT.size for _, pack in flat.packs(samples)])
    words, histories, extras = Wording(store), store.histories, []
    for row, events in enumerate(samples.neighbours[:, flat.slots]):
        lines = [
            f"{words.fields(histories.item[event])} {histories.time[event].astype('M8[us]').astype('M8[s]')}"
            for event in events[events >= 0]
        ]
        text = " ".join([words.user(samples, row), words.fields(samples.item[row]), *lines])
        extras.append(len(flat.tokenizer(text, add_special_tokens=False)["input_ids"]))
    return {"flat_tokens": float(length), "spelt_out_tokens": float(length + np.mean(extras))}
