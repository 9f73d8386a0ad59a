"""Transformers with peft on the flat prompt, with its best honest settings.

Prompts are tokenised beforehand, sorted by length and batched. Logits are computed at the last position only,
and LoRA is merged for scoring.
"""

from itertools import batched

import numpy as np
import torch
import torch.nn.functional as F
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

from benchmarks.harness import DEVICE

PEER_BATCHES = {"cpu": (1, 4), "cuda": (4, 16, 32)}[DEVICE.type]


class Peer:
    def __init__(self, source, settings, model, store):
        """`model` is raysys's, whose number format and wording it takes."""
        plain = AutoModelForCausalLM.from_pretrained(
            source.name, revision=source.revision, dtype=model.backbone.dtype, device_map=DEVICE
        )
        if settings.gradient_checkpointing:
            plain.activation_checkpointing_enable({"use_reentrant": False})
        self.model = get_peft_model(plain, LoraConfig(r=settings.lora_rank, lora_alpha=settings.lora_alpha))
        weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        self.optimizer = torch.optim.AdamW(weights, settings.learning_rate, fused=True)
        self.prompter = model.prompter(
            store, settings.model_copy(update={"layout": "flat", "pack_tokens": 1})
        )
        self.batch_size, self.answers = settings.batch_size, {}
        """`answers` has Yes against No, for each round that it has scored."""

    def merge(self, dtype):
        self.model = self.model.merge_and_unload().to(dtype).eval()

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
            batches.append((rows, ids.clamp(min=0).to(DEVICE), (ids >= 0).long().to(DEVICE)))
        return batches

    def logits(self, ids, mask):
        found = self.model(input_ids=ids, attention_mask=mask, logits_to_keep=1, use_cache=False)
        return found.logits[:, 0].float()

    def trainer(self, rounds, size):
        batches = [self.batches(samples, size) for samples in rounds]

        def train(number):
            self.model.train()
            for step in batched(batches[number], max(1, self.batch_size // size), strict=False):
                for rows, ids, mask in step:
                    words = np.where(rounds[number].label[rows], self.prompter.yes, self.prompter.no)
                    F.cross_entropy(self.logits(ids, mask), torch.tensor(words, device=DEVICE)).backward()
                self.optimizer.step()
                self.optimizer.zero_grad()
            return len(rounds[number])

        return train

    def scorer(self, rounds, size):
        batches = [self.batches(samples, size) for samples in rounds]

        @torch.inference_mode()
        def score(number):
            answers = torch.empty(len(rounds[number]), device=DEVICE)
            for rows, ids, mask in batches[number]:
                logits = self.logits(ids, mask)
                answers[rows] = logits[:, self.prompter.yes] - logits[:, self.prompter.no]
            self.answers[number] = answers.cpu().numpy()
            return len(answers)

        return score
