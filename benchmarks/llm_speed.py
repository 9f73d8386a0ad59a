"""LoRA training, ranking and scoring against the peer of `benchmarks.flat_peer`.

Both sides have the run's backbone, LoRA rank, device, number format, threads, titles and history lines. Our
times include the expert and the prompts, and in scoring the features too. The peer is slow, so it gets a
seeded part of our samples. Both train for about as long, and those two models then do the scoring. Accuracy
is that of their own Yes/No on the same rows; the peer has no expert's token.

Our LoRA acts on the questions alone, as by default, and the peer's on every token.

Each round of training, and the unrelated pairs, start from an empty line cache. Ranking starts from the one
that a server starts with, and is also timed from an empty one. Its candidates are a user's next 50 items.
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from scipy.special import expit

from benchmarks.flat_peer import PEER_BATCHES, Peer
from benchmarks.harness import DEVICE, Row, open_run, race, timed
from raysys.ctr.folder import LLM, LlmCard
from raysys.ctr.scorer import LlmScorer
from raysys.ctr.tuning import Advised, prepare_tuning
from raysys.data.schema import Split
from raysys.expert.model import consult
from raysys.knowledge.pretrained import Pretrained
from raysys.metrics.scores import measure_all
from raysys.pipeline.settings import Settings
from raysys.training.loop import fit
from raysys.training.monitor import Monitor

ROUNDS, CANDIDATES, PAIRS, PEER_PAIRS = 3, 50, 2000, 100
TRAINED, THEIRS = {"cpu": (512, 16), "cuda": (1024, 128)}[DEVICE.type]


class Flops:
    """Counts the products of a model's linear layers. A backward pass under LoRA has as many again."""

    def __init__(self, backbone):
        body, self.dtype, self.count = backbone._model.base_model, backbone.dtype, 0
        self.each = 2 * (sum(map(torch.numel, body.parameters())) - backbone.embeddings.weight.numel())
        body.register_forward_pre_hook(self.add, with_kwargs=True)

    def add(self, module, arguments, options):
        self.count += self.each * options["inputs_embeds"].shape[1] * (1 + torch.is_grad_enabled())

    def report(self, title, seconds):
        side = 2048 if DEVICE.type == "cpu" else 8192
        square = torch.randn(side, side, dtype=self.dtype, device=DEVICE)
        peak = 2 * side**3 / min(timed(torch.mm, square, square)[1] for _ in range(10))
        rate = self.count / seconds
        print(f"  {title}: {rate / 1e9:,.0f} GFLOP/s, {rate / peak:.0%} of a matmul's {peak / 1e9:,.0f}")


def accuracy(labels, ours, theirs):
    found = [measure_all(labels, expit(logits)) for logits in (ours, theirs)]
    text = "AUC {0[auc]:.3f} and {1[auc]:.3f}; log loss {0[logloss]:.3f} and {1[logloss]:.3f}".format(*found)
    return text, found[0]["auc"] >= found[1]["auc"] and found[0]["logloss"] <= found[1]["logloss"]


def train_both(store, expert, draw, backbone, settings, folder):
    """The rates, our scorer and the peer."""
    sizes, random = [(32, 4)] + [(TRAINED, THEIRS)] * ROUNDS, np.random.default_rng(0)
    ours = [draw(Split.TRAIN, size, settings.run_length, seed) for seed, (size, _) in enumerate(sizes, 100)]
    theirs = [some[random.permutation(len(some))[:size]] for some, (_, size) in zip(ours, sizes, strict=True)]
    first = prepare_tuning(store, expert, ours[1], ours[0][:2], backbone, settings, seed=0)
    flops, seconds = Flops(first.model.backbone), []

    def train(number):
        first.model.backbone.cache.clear()
        task = replace(first, train=Advised(ours[number], consult(expert, store, ours[number])))
        seconds.append((outcome := fit(task, settings, 0, Monitor())).seconds)
        return outcome.samples

    peer = Peer(backbone, settings, first.model, store)
    peers = {f"peft, by {size}": peer.trainer(theirs, size) for size in PEER_BATCHES}
    rates = race(f"LoRA training, in {flops.dtype}", train, peers, ROUNDS)
    flops.report("raysys", sum(seconds))
    first.model.save(folder / LLM)
    scorer = LlmScorer(
        folder, LlmCard(source=backbone, settings=first.settings, weight=None), expert.token_width
    )
    peer.merge(scorer.model.backbone.dtype)
    return rates, scorer, peer


def races(store, expert, draw, backbone, settings):
    """`draw` gives samples for a split, a count, a run length and a seed."""
    settings = settings.model_copy(update={"minutes": None, "epochs": 1})
    with TemporaryDirectory() as folder:
        training, scorer, peer = train_both(store, expert, draw, backbone, settings, Path(folder))
    cache, answers = scorer.model.backbone.cache, {}

    def asked(samples, at=slice(None)):
        """The same pairs, at the times of the rows `at`."""
        user, item, time = samples.user, samples.item, samples.time[at]
        found = store.describe(store.at(user, item, time, samples.position[at]), samples.context)
        return replace(found, label=samples.label, position=samples.position[at])

    def scoring(rounds, *, cold):
        def score(number):
            if cold:
                cache.clear()
            samples = asked(rounds[number])
            answers[number] = scorer.read(store, samples, consult(expert, store, samples).token).answer
            return len(samples)

        return score

    runs = (draw(Split.TEST, CANDIDATES, CANDIDATES, seed) for seed in range(100, 200))
    lists = [asked(run, np.zeros(CANDIDATES, int)) for run in runs if len(set(run.user)) == 1][: ROUNDS + 1]
    lists[0] = lists[0][: 2 * max(PEER_BATCHES)]
    trials = {size: peer.scorer(lists[:1], size) for size in PEER_BATCHES}
    size = min(trials, key=lambda size: min(timed(trials[size], 0)[1] for _ in range(2)))
    name, cold = f"Transformers, by {size}", scoring(lists, cold=True)
    empty = CANDIDATES / np.median([timed(cold, number)[1] for number in range(ROUNDS + 1)][1:])
    cache.clear()
    scorer.warm_up(store)
    ranking = race("Ranking", scoring(lists, cold=False), {name: peer.scorer(lists, size)}, ROUNDS)
    print(f"  From an empty cache: {empty:.2f}/s, {empty / ranking[2]:.1f}x")
    columns = ([run.label for run in lists[1:]], *([*side.values()][1:] for side in (answers, peer.answers)))
    ranked = accuracy(*map(np.concatenate, columns))

    pairs, flops = draw(Split.TEST, PAIRS, 1, 100), Flops(scorer.model.backbone)
    shared, rounds = np.random.default_rng(0).permutation(len(pairs))[:PEER_PAIRS], [pairs[:1], pairs]
    theirs = peer.scorer([pairs[:1], pairs[shared]], size)
    unrelated = race("Unrelated pairs", scoring(rounds, cold=True), {name: theirs}, 1)
    flops.report("raysys", len(pairs) / unrelated[0])
    scored = accuracy(pairs.label[shared], answers[1][shared], peer.answers[1])
    return [
        Row("LoRA training, samples", *training, 12, *scored),
        Row(f"ranking {CANDIDATES} candidates, scores", *ranking, 20, *ranked),
        Row(f"{len(pairs):,} unrelated pairs, scores", *unrelated, 5, *scored),
    ]


def rows(folder, run):
    (predictor, source), settings = open_run(run), Settings.resolve(config=Path(run, "config.toml")).llm
    backbone = Pretrained.find(settings.model, settings.revision, "llm.model")

    def draw(*arguments):
        return source.take(source.draw(*arguments))

    return races(predictor.store, predictor.expert, draw, backbone, settings)
