"""Texts to vectors: the mean of a model's last hidden layer."""

import numpy as np
import torch
from transformers import AutoModel

from raysys.arrays import Array
from raysys.knowledge.pretrained import Pretrained
from raysys.training.hardware import best_device, number_format, use_fast_linears

MAX_TOKENS = 128
BATCH_TOKENS = 2048


class TextEncoder:
    def __init__(self, source: Pretrained, bits: int) -> None:
        self.device = best_device()
        dtype: torch.dtype | str = torch.float32
        if self.device.type == "cuda":
            # "auto" is the stored format: a sentence encoder keeps its 32 bits, and so matches a CPU.
            dtype = number_format("auto", self.device) if bits else "auto"
        self.tokenizer = source.tokenizer()
        self.model = source.model(AutoModel, self.device, dtype, bits).requires_grad_(False)
        use_fast_linears(self.model)

    @torch.inference_mode()
    def __call__(self, texts: list[str]) -> Array:
        """Texts of one length are batched together, so the tokenizer needs no padding token."""
        limit = min(MAX_TOKENS, getattr(self.model.config, "max_position_embeddings", MAX_TOKENS))
        ids = self.tokenizer(texts, truncation=True, max_length=limit, split_special_tokens=True)["input_ids"]
        lengths = np.array([len(row) for row in ids])
        vectors = np.zeros((len(texts), self.model.config.hidden_size), np.float32)
        for length in np.unique(lengths):
            rows = np.flatnonzero(lengths == length)
            for some in np.array_split(rows, -(-len(rows) * length // BATCH_TOKENS)):
                ids_BT = torch.tensor([ids[row] for row in some], device=self.device)
                vectors[some] = self.model(ids_BT).last_hidden_state.float().mean(1).cpu().numpy()
        return vectors
