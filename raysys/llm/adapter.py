"""LoRA on a backbone, which may be kept to some of a pass's tokens."""

import warnings
from typing import Any

from peft import LoraConfig, get_peft_model
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn

from raysys.errors import InputError
from raysys.knowledge.pretrained import import_bitsandbytes
from raysys.llm.settings import BackboneSettings


class Scope:
    """Which tokens LoRA acts on, after Activated LoRA (Greenewald et al., 2025).

    It stays as the last pass set it, for a backward pass that computes activations again.
    """

    def __init__(self, adapted: nn.Module) -> None:
        self.first = 0
        """The tokens before this one get the pretrained weights alone."""
        for layer in adapted.modules():
            for down in layer.lora_A.values() if isinstance(layer, LoraLayer) else ():
                down.register_forward_hook(self._limit)

    def _limit(self, layer: nn.Module, inputs: object, output_BTR: Tensor) -> None:
        if self.first:
            output_BTR[..., : self.first, :] = 0


def with_lora(model: Any, settings: BackboneSettings) -> Any:
    import_bitsandbytes()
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
