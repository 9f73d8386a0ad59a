"""The language model as a click predictor."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from raysys.llm.settings import BackboneSettings
from raysys.training.settings import LoopSettings


class LlmSettings(BackboneSettings, LoopSettings):
    layout: Literal["masked", "flat"] = "masked"
    """`masked` computes a history line once for all questions that read it; `flat` is the paper's prompt."""
    lora_tokens: Literal["questions", "all"] = "questions"
    """What LoRA acts on in the masked layout. Lines that it leaves alone are cached in training too."""
    score: Literal["correction", "answer"] = "correction"
    """`correction` adds a learned, shrunk term to the expert's logit; `answer` is Yes against No."""
    teacher: float = Field(0.75, ge=0, le=1)
    """With `correction`: the share of the expert's probability, beside the label, in the Yes/No target."""
    recent: NonNegativeInt = 15
    """How many of a sample's recent events the prompt lists."""
    train_samples: PositiveInt = 512
    """How many samples it trains on. With `correction`, at most a tenth of the training split."""
    validation_samples: PositiveInt = 256
    """How many samples choose the epoch and the correction's weight."""
    test_samples: PositiveInt = 256
    """How many test rows it scores."""
    run_length: PositiveInt = 16
    """Samples are drawn in runs of this many of one user, which share most of their lines."""
    cascade: PositiveInt = 20
    """`rank` and `recommend` ask it about this many of the expert's best items."""
    batch_size: PositiveInt = 16
    anneal: bool = True

    @property
    def plain_lines(self) -> bool:
        return self.lora_tokens == "questions" and self.layout == "masked"
