"""A trained language model, ready to score samples. Its weights load when first needed."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from raysys.arrays import Array
from raysys.ctr.folder import LLM, LlmCard
from raysys.expert.model import Advice
from raysys.features.samples import Samples
from raysys.features.store import FeatureStore

if TYPE_CHECKING:
    from raysys.ctr.injection import InjectedLlm, Reading
    from raysys.ctr.prompt import Prompter


class LlmScorer:
    def __init__(self, folder: Path, card: LlmCard, token_width: int) -> None:
        self.folder, self.card, self.token_width = folder, card, token_width
        self._prompter: Prompter | None = None

    @cached_property
    def model(self) -> InjectedLlm:
        from raysys.ctr.injection import InjectedLlm  # Transformers takes seconds to import.

        source = self.card.source.within(self.folder)
        return InjectedLlm.load(self.folder / LLM, source, self.card.settings, self.token_width)

    def prompter(self, store: FeatureStore) -> Prompter:
        self._prompter = self._prompter or self.model.prompter(store, self.card.settings)
        return self._prompter.over(store)

    def warm_up(self, store: FeatureStore) -> None:
        """Fill nearly half of the line cache with the commonest lines, and take up the rest of its memory."""
        model, prompter = self.model, self.prompter(store)
        cache, token = model.backbone.cache, np.zeros((1, self.token_width), np.float32)
        with torch.inference_mode():
            for pack in prompter.common_packs() if prompter.masked else ():
                if len(cache) + pack.ids_BT.size > cache.capacity // 2:
                    break
                model(pack, token)
        cache.reserve()
        cache.take_counts()

    def read(self, store: FeatureStore, samples: Samples, tokens: Array) -> Reading:
        return self.model.read(self.prompter(store), samples, tokens)

    def logits(self, store: FeatureStore, samples: Samples, advice: Advice) -> Array:
        return self.read(store, samples, advice.token).logit(advice.logit, self.card.weight)
