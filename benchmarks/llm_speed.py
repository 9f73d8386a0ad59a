"""LoRA training and scoring against Transformers with peft. Usage: python -m benchmarks.llm_speed RUN

Both sides have the run's backbone, LoRA rank, device, number format, threads, titles and history lines, on
samples drawn as a run draws them. The peer reads the flat prompt with its best honest settings: tokenised
beforehand, sorted by length, in batches of several sizes, logits at the last position only, and LoRA merged
for scoring. It is slow, so in each round it gets a seeded part of that round's samples. Each round of scoring
starts from an empty line cache.
"""

import sys
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

from benchmarks.harness import DEVICE, machine, open_run, race
from raysys.ctr.injection import InjectedLlm
from raysys.ctr.tuning import Advised, prepare_tuning
from raysys.data.schema import Split
from raysys.expert.model import consult
from raysys.llm.backbone import Backbone
from raysys.training.loop import fit
from raysys.training.monitor import Monitor

ROUNDS = 3
TRAINED, SCORED, THEIRS, PEER_BATCHES = {
    "cpu": (192, 1000, 12, (1, 4)),
    "cuda": (1024, 4000, 256, (4, 16, 32)),
}[DEVICE.type]


class Peer:
    def __init__(self, source, settings, dtype, prompter):
        model = AutoModelForCausalLM.from_pretrained(
            source.name, revision=source.revision, dtype=dtype, device_map=DEVICE
        )
        if settings.gradient_checkpointing:
            model.activation_checkpointing_enable({"use_reentrant": False})
        self.model = get_peft_model(model, LoraConfig(r=settings.lora_rank, lora_alpha=settings.lora_alpha))
        self.prompter = prompter

    def batches(self, samples, size):
        prompts = {}
        for rows, pack in self.prompter.packs(samples):
            for row, ids, answer in zip(rows, pack.ids_BT, pack.answers_Q, strict=True):
                prompts[row] = torch.from_numpy(ids[: answer % len(ids) + 1])
        order = sorted(prompts, key=lambda row: len(prompts[row]))
        batches = []
        for start in range(0, len(order), size):
            rows = order[start : start + size]
            ids = torch.nn.utils.rnn.pad_sequence([prompts[row] for row in rows], True, -1, "left")
            answers = torch.tensor(np.where(samples.label[rows], self.prompter.yes, self.prompter.no))
            batches.append([part.to(DEVICE) for part in (ids.clamp(min=0), (ids >= 0).long(), answers)])
        return batches

    def logits(self, ids, mask):
        return self.model(input_ids=ids, attention_mask=mask, logits_to_keep=1, use_cache=False).logits[:, 0]

    def trainer(self, rounds, size):
        batches = [self.batches(samples, size) for samples in rounds]
        optimizer = torch.optim.AdamW([p for p in self.model.parameters() if p.requires_grad], fused=True)

        def train(number):
            self.model.train()
            for ids, mask, answers in batches[number]:
                F.cross_entropy(self.logits(ids, mask).float(), answers).backward()
            optimizer.step()
            optimizer.zero_grad()
            return len(rounds[number])

        return train

    def scorer(self, rounds, size):
        batches = [self.batches(samples, size) for samples in rounds]

        @torch.inference_mode()
        def score(number):
            for ids, mask, _ in batches[number]:
                self.logits(ids, mask)
            return len(rounds[number])

        return score


def draw_rounds(draw, split, count, settings):
    """Our samples and the peer's for each round. The warm-up round is small."""
    sizes = [(32, 4)] + [(count, THEIRS)] * ROUNDS
    ours = [draw(split, size, settings.run_length, seed) for seed, (size, _) in enumerate(sizes, 100)]
    random = np.random.default_rng(0)
    return ours, [
        some[random.permutation(len(some))[:size]] for some, (_, size) in zip(ours, sizes, strict=True)
    ]


def tokens_per_sample(prompter, rounds):
    return sum(pack.ids_BT.size for some in rounds for _, pack in prompter.packs(some)) / sum(
        map(len, rounds)
    )


def races(store, expert, draw, backbone, settings):
    """`draw` gives samples for a split, a count, a run length and a seed."""
    settings = settings.model_copy(update={"minutes": None, "epochs": 1})
    model = InjectedLlm(Backbone(backbone, settings, training=False), expert.token_width)
    model.backbone.freeze(settings.cache_mib)
    masked = model.prompter(store, settings)
    flat = model.prompter(store, settings.model_copy(update={"layout": "flat", "pack_tokens": 1}))

    ours, theirs = draw_rounds(draw, Split.TRAIN, TRAINED, settings)
    masked_tokens, flat_tokens = (tokens_per_sample(prompter, ours[1:]) for prompter in (masked, flat))
    print(f"Tokens a sample: {masked_tokens:.0f} masked, {flat_tokens:.0f} flat")
    first = prepare_tuning(store, expert, ours[0], ours[0][:2], backbone, settings, seed=0)

    def train(number):
        task = replace(first, train=Advised(ours[number], consult(expert, store, ours[number])))
        return fit(task, settings, 0, Monitor()).samples

    peer = Peer(backbone, settings, first.model.backbone.dtype, flat)
    peers = {f"peft, batches of {size}": peer.trainer(theirs, size) for size in PEER_BATCHES}
    race(f"LoRA training ({first.model.backbone.dtype}; {machine()})", train, peers, ROUNDS)

    ours, theirs = draw_rounds(draw, Split.TEST, SCORED, settings)

    def score(number):
        model.backbone.cache.clear()
        return len(model.read(masked, ours[number], consult(expert, store, ours[number]).token).answer)

    peer = Peer(backbone, settings, model.backbone.dtype, flat)
    peer.model = peer.model.merge_and_unload().eval()
    peers = {f"Transformers, batches of {size}": peer.scorer(theirs, size) for size in PEER_BATCHES}
    race(f"Scoring ({model.backbone.dtype}; {machine()})", score, peers, ROUNDS)


def main(run: str) -> None:
    predictor, source = open_run(run)
    card = predictor.llm.card

    def draw(*arguments):
        return source.take(source.draw(*arguments))

    races(predictor.store, predictor.expert, draw, card.source.within(predictor.folder), card.settings)


if __name__ == "__main__":
    main(*sys.argv[1:])
