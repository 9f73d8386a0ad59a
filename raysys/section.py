"""The base of every component's settings."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """One table of the settings file. Unknown keys are refused, and values never change."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)
