"""The language model and its fine-tuning."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from raysys.section import Section
from raysys.training.settings import Precision


class BackboneSettings(Section):
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """A causal language model: a hub id or a folder."""
    revision: str | None = None
    """The hub revision; by default the cached one, or else the latest."""
    bits: Literal[0, 4, 8] = 0
    """Load the weights quantised by bitsandbytes; 0 leaves them as they are."""
    precision: Precision = "auto"
    """The number format in training. `auto` is bfloat16 where the hardware has it."""
    scoring_precision: Precision = "float32"
    """The number format in scoring."""
    lora_rank: PositiveInt = 8
    """The rank of the LoRA matrices."""
    lora_alpha: PositiveFloat = 16.0
    """LoRA's update is scaled by `lora_alpha / lora_rank`."""
    lora_dropout: float = Field(0.0, ge=0, lt=1)
    """Dropout on LoRA's input."""
    lora_targets: list[str] = Field(default_factory=list)
    """Names of the layers to adapt; by default peft's choice for the architecture, mostly query and value."""
    gradient_checkpointing: bool = False
    """Compute activations again in the backward pass, to save memory."""
    cache_mib: NonNegativeInt = 1024
    """The most memory for keeping the keys and values of history lines."""
    pack_tokens: PositiveInt = 1536
    """About how many tokens go through the model at once."""
