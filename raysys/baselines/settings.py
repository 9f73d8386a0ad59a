"""The budgets of `raysys compare`."""

from pydantic import Field, PositiveFloat, PositiveInt

from raysys.section import Section


class CompareSettings(Section):
    trials: int = Field(1, ge=1, le=100)
    """Settings to try for each model, the default first. The best validation log loss wins."""
    minutes: PositiveFloat = 3.0
    """The most training time of a classical model's trial."""
    epochs: PositiveInt = 20
    """Its most passes over the training samples."""
    text_minutes: PositiveFloat = 5.0
    """The most training time of a text model's trial."""
    text_samples: PositiveInt = 65_536
    """The most samples that a text model trains on."""
    text_validation_rows: PositiveInt = 128
    """How many validation rows it scores."""
    text_rows: PositiveInt = 1_000
    """How many test rows it scores."""
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The BERT of `ptab` and `ctrbert`: a hub id or a folder."""
    t5: str = "google-t5/t5-small"
    """The T5 of `p5`."""
