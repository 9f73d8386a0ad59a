"""The expert network and its training."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from raysys.training.settings import LoopSettings


class ExpertSettings(LoopSettings):
    architecture: Literal["extended", "paper"] = "extended"
    """`paper` is equations 8 to 19 of the ELCoRec paper."""
    engine: Literal["dense", "dgl"] = "dense"
    """What trains the `paper` architecture. The weights and results are the same; `dense` is faster."""
    width: PositiveInt = 32
    """The size of an embedding and of a node."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """Dropout in the extended expert's head."""
    max_samples: PositiveInt = 1_000_000
    """Train on a seeded draw of this many samples where there are more."""
    refit_rate: PositiveFloat = 0.25
    """The share of `learning_rate` that `--refit` trains at."""
    epochs: PositiveInt = 20
    batch_size: PositiveInt = 512
    learning_rate: PositiveFloat = 2e-3
    weight_decay: NonNegativeFloat = 0.1
    average_epochs: NonNegativeFloat = 1.0

    @model_validator(mode="after")
    def _dgl_runs_the_paper(self) -> Self:
        if self.engine == "dgl" and self.architecture != "paper":
            raise ValueError(
                "the dgl engine runs only the paper's network; also set expert.architecture=paper"
            )
        return self
