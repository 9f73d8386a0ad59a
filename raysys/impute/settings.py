"""How a table is imputed. The settings that it inherits are those of the language model."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from raysys.llm.settings import BackboneSettings
from raysys.training.settings import LoopSettings

MAX_COLUMNS = 500

type Method = Literal["auto", "llm", "zero", "mean", "knn", "iterative", "trees"]
type Kind = Literal["category", "number", "date", "multi", "text"]


class ImputeSettings(BackboneSettings, LoopSettings):
    method: Method = "auto"
    """`auto` blends the others for each column, by their error on held-out cells."""
    kinds: dict[str, Kind] = Field(default_factory=dict)
    """The kind of each column that should not be inferred."""
    missing: list[str] = Field(default_factory=list)
    """The texts that mean a missing cell, beside an empty one. In a file, the default is to detect them."""
    decimal: Literal["auto", "point", "comma"] = "auto"
    """The decimal mark. `auto` refuses a column that leaves the meaning of 1,234 open."""
    date_order: Literal["auto", "day-first", "month-first"] = "auto"
    """How to read 01/02/2024. `auto` needs a day above 12 somewhere in the column."""
    max_rows: PositiveInt = 50_000
    """Fit on a seeded draw of this many rows where there are more."""
    llm_rows: NonNegativeInt = 4_000
    """The most rows that the language model trains on. With 0, `auto` does without it."""
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 2e-3
    anneal: bool = True
