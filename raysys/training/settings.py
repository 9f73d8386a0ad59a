"""What the training loop needs to know. The expert's and the language model's settings extend it."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from raysys.section import Section

type Precision = Literal["auto", "float32", "bfloat16"]


class LoopSettings(Section):
    epochs: PositiveInt = 1
    """The most passes over the training samples."""
    minutes: PositiveFloat | None = None
    """Stop after this long. Where it stops the training, results depend on the machine's speed."""
    batch_size: PositiveInt = 1024
    """Samples in a step, over all workers together."""
    learning_rate: PositiveFloat = 1e-3
    """AdamW's learning rate."""
    weight_decay: NonNegativeFloat = 0.0
    """AdamW's weight decay."""
    anneal: bool = False
    """Warm the learning rate up over the first 5% of training, then lower it linearly to zero."""
    average_epochs: NonNegativeFloat = 0.0
    """Keep a moving average of the weights over about this many epochs; 0 keeps the weights themselves."""
    patience: PositiveInt = 2
    """Stop after this many epochs without a better validation log loss."""
