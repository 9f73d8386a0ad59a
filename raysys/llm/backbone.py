"""A pretrained causal language model with LoRA, and its forward pass over a pack."""

from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM

from raysys.arrays import Array
from raysys.knowledge.pretrained import Pretrained
from raysys.llm import attention
from raysys.llm.adapter import Scope, with_lora
from raysys.llm.line_cache import LineCache, Visit
from raysys.llm.pack import Pack, Question, masked_pack
from raysys.llm.settings import BackboneSettings
from raysys.training.hardware import best_device, number_format, use_fast_linears


class Backbone(nn.Module):
    """With `plain_lines`, LoRA leaves a masked pack's lines alone, so that training too can cache them."""

    def __init__(
        self, source: Pretrained, settings: BackboneSettings, *, training: bool, plain_lines: bool = False
    ) -> None:
        super().__init__()
        self.device = best_device()
        self.dtype = number_format(
            settings.precision if training else settings.scoring_precision, self.device
        )
        self.quantised = bool(settings.bits)
        self.tokenizer = source.tokenizer()
        model = source.model(AutoModelForCausalLM, self.device, self.dtype, settings.bits)
        self.max_positions: int = getattr(model.config, "max_position_embeddings", None) or 2**20
        self.sparse = model.config._attn_implementation == "sdpa" and model.is_backend_compatible()
        if self.sparse:
            model.set_attn_implementation(attention.NAME)
        if training and settings.gradient_checkpointing:
            model.activation_checkpointing_enable({"use_reentrant": False})
        self.adapted: Any = with_lora(model, settings)
        self.scope = Scope(self.adapted) if plain_lines else None
        self.cache, self._turn = LineCache(0), Lock()
        self.eval()

    @property
    def embeddings(self) -> nn.Embedding:
        table: nn.Embedding = self._model.get_input_embeddings()
        return table

    @property
    def head(self) -> nn.Linear:
        layer: nn.Linear = self._model.get_output_embeddings()
        return layer

    @property
    def _model(self) -> Any:
        return self.adapted.get_base_model()

    def freeze(self, cache_mib: int) -> None:
        """Get ready for scoring. LoRA on all tokens is merged, unless quantised weights would lose it."""
        if not self.quantised and not self.scope:
            self.adapted.merge_and_unload()
        self.requires_grad_(False).eval()
        use_fast_linears(self._model.base_model)
        self.start_cache(cache_mib)

    def start_cache(self, mib: int) -> None:
        """A model gets none if it does not hand it on to its attention, or goes through a layer twice."""
        self.cache = LineCache(2 * self.sparse)
        if self.sparse:
            pack = masked_pack([0], [], [Question([0], 0)], 0)
            _, visit = self._fresh(pack, self.embeddings(torch.from_numpy(pack.ids_BT).to(self.device)))
            sound = 0 < visit.calls == len(self.cache.tables)
            self.cache = LineCache(mib * 2**20 // (self.cache.nbytes // 2) if sound else 0)

    def forward(self, pack: Pack, vectors_QD: Tensor) -> Tensor:
        """The last hidden state at each answer, with `vectors_QD` in the questions' slots (Eq. 16)."""
        ids_BT, slots_Q, answers_Q = (torch.from_numpy(array).to(self.device) for array in pack[:3])
        inputs_BTD = self.embeddings(ids_BT)
        inputs_BTD = (
            inputs_BTD.flatten(0, 1).index_copy(0, slots_Q, vectors_QD.to(self.dtype)).view_as(inputs_BTD)
        )
        with self._turn:
            if pack.visible_TT is None:
                return self._hidden(inputs_BTD)[answers_Q]
            size = pack.ids_BT.size
            if size > self.cache.capacity:
                hidden_FD = self._some(pack, inputs_BTD, np.arange(size))
            elif self.scope and torch.is_grad_enabled():
                hidden_FD = self._questions(pack, inputs_BTD)
            else:
                hidden_FD, _ = self._fresh(pack, inputs_BTD)
        return hidden_FD[answers_Q - size]  # Questions come last, and are always computed.

    def _questions(self, pack: Pack, inputs_1TD: Tensor) -> Tensor:
        """The questions in a pass of their own, so that the backward pass has no lines to go through."""
        training = self.training
        _, visit = self.eval()._fresh(pack.lines_alone(), inputs_1TD)
        self.train(training)
        places_Q = np.arange(pack.first_question, pack.ids_BT.size)
        return self._some(pack, inputs_1TD, places_Q, with_cached=visit.before)

    @torch.inference_mode()
    def _fresh(self, pack: Pack, inputs_1TD: Tensor) -> tuple[Tensor, Visit]:
        """Compute the tokens that the cache lacks."""
        with self.cache.visit(pack, self.device) as visit:
            if not len(visit.fresh_F):
                return inputs_1TD[0, :0], visit
            return self._some(pack, inputs_1TD, visit.fresh_F, with_cached=visit.completed), visit

    def _some(self, pack: Pack, inputs_1TD: Tensor, places_F: Array, **options: Any) -> Tensor:
        """The hidden states of some of a masked pack's tokens."""
        assert pack.visible_TT is not None
        assert pack.positions_T is not None
        visible_FT, lines = pack.visible_TT[places_F], int((places_F < pack.first_question).sum())
        if self.sparse:
            options["blocks"] = attention.Blocks.of(
                visible_FT, min(lines, len(places_F) - 1), self.dtype, self.device
            )
        return self._hidden(
            inputs_1TD[:, places_F],
            lines,
            position_ids=torch.from_numpy(pack.positions_T[places_F])[None].to(self.device),
            attention_mask=attention.additive(visible_FT[None, None], self.dtype, self.device),
            **options,
        )

    def _hidden(self, inputs_BTD: Tensor, lines: int = 0, **layout: Any) -> Tensor:
        if self.scope:
            self.scope.first = lines
        hidden_BTD: Tensor = self._model.base_model(inputs_embeds=inputs_BTD, use_cache=False, **layout)[0]
        return hidden_BTD.flatten(0, 1)
