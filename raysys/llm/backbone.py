"""A pretrained causal language model with LoRA, and its forward pass over a pack."""

import sys
import warnings
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor, nn
from transformers import AutoModelForCausalLM

from raysys.arrays import Array
from raysys.errors import InputError
from raysys.knowledge.pretrained import Pretrained
from raysys.llm import attention
from raysys.llm.line_cache import LineCache
from raysys.llm.pack import Pack, Question, masked_pack
from raysys.llm.settings import BackboneSettings
from raysys.training.hardware import best_device, number_format, use_fast_linears


class Backbone(nn.Module):
    def __init__(self, source: Pretrained, settings: BackboneSettings, *, training: bool) -> None:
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
        self.adapted: Any = _with_lora(model, settings)
        self.cache = LineCache(0)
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
        """Get ready for scoring. LoRA is merged, except into quantised weights, which would round it away."""
        if not self.quantised:
            self.adapted.merge_and_unload()
        self.requires_grad_(False).eval()
        use_fast_linears(self._model.base_model)
        if self.sparse:
            self.cache = LineCache(cache_mib * 2**20 // self._cached_bytes())

    def forward(self, pack: Pack, vectors_QD: Tensor) -> Tensor:
        """The last hidden state at each answer, with `vectors_QD` in the questions' slots (Eq. 16)."""
        ids_BT, slots_Q, answers_Q = (torch.from_numpy(array).to(self.device) for array in pack[:3])
        inputs_BTD = self.embeddings(ids_BT)
        inputs_BTD = (
            inputs_BTD.flatten(0, 1).index_copy(0, slots_Q, vectors_QD.to(self.dtype)).view_as(inputs_BTD)
        )
        if pack.visible_TT is None:
            return self._hidden(inputs_BTD)[answers_Q]
        size = pack.ids_BT.size
        if size > self.cache.capacity:
            return self._hidden(inputs_BTD, **self._layout(pack, np.arange(size)))[answers_Q]
        with self.cache.visit(pack, self.device) as visit:
            layout = self._layout(pack, visit.fresh_F)
            hidden_FD = self._hidden(inputs_BTD[:, visit.fresh_F], visit=visit, **layout)
        return hidden_FD[answers_Q - size]  # Questions come last, and are always computed.

    def _hidden(self, inputs_BTD: Tensor, **layout: Any) -> Tensor:
        hidden_BTD: Tensor = self._model.base_model(inputs_embeds=inputs_BTD, use_cache=False, **layout)[0]
        return hidden_BTD.flatten(0, 1)

    def _layout(self, pack: Pack, places_F: Array) -> dict[str, Any]:
        """The positions and masks of some of a masked pack's tokens."""
        assert pack.visible_TT is not None
        assert pack.positions_T is not None
        visible_FT = pack.visible_TT[places_F]
        layout: dict[str, Any] = {
            "position_ids": torch.from_numpy(pack.positions_T[places_F])[None].to(self.device),
            "attention_mask": attention.additive(visible_FT[None, None], self.dtype, self.device),
        }
        if self.sparse:
            lines = int((places_F < pack.first_question).sum())
            layout["blocks"] = attention.Blocks.of(visible_FT, lines, self.dtype, self.device)
        return layout

    def _cached_bytes(self) -> int:
        """The size of one token's keys and values."""
        probe = LineCache(2)
        pack = masked_pack([0], [], [Question([0], 0)], 0)
        with torch.inference_mode(), probe.visit(pack, self.device) as visit:
            inputs_1TD = self.embeddings(torch.from_numpy(pack.ids_BT).to(self.device))
            self._hidden(inputs_1TD, visit=visit, **self._layout(pack, visit.fresh_F))
        # A model that does not hand the cache on to its attention gets none.
        return sum(table[0].nbytes for table in probe.tables) or sys.maxsize


def _with_lora(model: Any, settings: BackboneSettings) -> Any:
    config = LoraConfig(
        r=settings.lora_rank,
        lora_alpha=settings.lora_alpha,  # type: ignore[arg-type]  # peft only divides it.
        lora_dropout=settings.lora_dropout,
        target_modules=settings.lora_targets or None,
    )
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "fan_in_fan_out")  # peft corrects it for GPT-2 by itself.
            return get_peft_model(model, config)
    except ValueError as error:
        linear = {
            name.rsplit(".")[-1] for name, layer in model.named_modules() if isinstance(layer, nn.Linear)
        }
        raise InputError(
            f"LoRA finds no layers to adapt in {settings.model}. Set llm.lora_targets to some of: "
            f"{', '.join(sorted(linear))}."
        ) from error
