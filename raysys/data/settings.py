"""How a dataset is read and labelled."""

from typing import Literal

from pydantic import Field, field_validator

from raysys.data.roles import USUAL_HEADERS
from raysys.data.schema import Kind
from raysys.errors import suggestion
from raysys.section import Section


class DataSettings(Section):
    """The `data` table."""

    items: str | None = None
    """A file with one row per item: its id, a title and any other columns."""
    users: str | None = None
    """A file with one row per user: their id and any other columns."""
    columns: dict[str, str] = Field(default_factory=dict)
    """The header of each role whose name is not a usual one. An empty header turns the role off."""
    names: list[str] = Field(default_factory=list)
    """A header for a log that has none."""
    item_names: list[str] = Field(default_factory=list)
    """A header for an items file that has none."""
    user_names: list[str] = Field(default_factory=list)
    """A header for a users file that has none."""
    positive: list[str] = Field(default_factory=list)
    """The values of the event column that make an impression positive."""
    positive_above: float | None = None
    """Ratings above this are positive. The default is 3 on a five-star scale."""
    context: list[str] = Field(default_factory=list)
    """Columns of the log to use as features. They must be known before the user reacts."""
    protocol: Literal["auto", "benchmark", "production"] = "auto"
    """Which events are samples. `auto` is `benchmark` for a published layout, else `production`."""
    negatives: int = Field(default=4, ge=1, le=1000)
    """Negatives drawn for each positive, where the log has only positives."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Seeds the negatives, and the order of a log without times."""
    kinds: dict[str, Kind] = Field(default_factory=dict)
    """The kind of each feature column that should not be inferred."""
    date_order: Literal["auto", "day-first", "month-first"] = "auto"
    """How to read 01/02/2024. `auto` needs a day above 12 somewhere in the column."""
    time_unit: Literal["auto", "epoch", "days"] = "auto"
    """What numeric times count: seconds or finer since 1970, or a spreadsheet's days since 1900."""
    decimal: Literal["auto", "point", "comma"] = "auto"
    """The decimal mark. `auto` refuses a column that leaves the meaning of 1,234 open."""
    separator: str | None = Field(default=None, min_length=1, max_length=4)
    """What separates the cells of text files. The default is to detect it."""
    encoding: str | None = None
    """The encoding of text files. The default detects UTF-8, UTF-16 and Western European ones."""
    memory_gib: float = Field(default=3, ge=0.25)
    """The memory for sorting and joining. Larger work spills to the temporary folder."""

    @field_validator("columns")
    @classmethod
    def known_roles(cls, columns: dict[str, str]) -> dict[str, str]:
        for role in columns:
            if role not in USUAL_HEADERS:
                raise ValueError(f"{role} is not a role. {suggestion(role, USUAL_HEADERS)}")
        return columns
