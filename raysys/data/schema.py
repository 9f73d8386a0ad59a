"""The canonical form of a dataset: what `prepare` writes and every later stage reads.

`events.parquet` has one row per event or sampled negative, in the order of the protocol:

| column | type | meaning |
|---|---|---|
| `user`, `item` | int32 | row in `users.parquet` and `items.parquet` |
| `time` | int64 | microseconds since 1970, UTC; 0 where the log has no times |
| `rating` | float32 | the rating; in a log without ratings, the label as far as it was known at `time` |
| `label` | int8 | 0 or 1 |
| `split` | int8 | a `Split` |
| `horizon` | int32 | the row may see just the rows before this position, which is never past its own |
| `sampled` | bool | a sampled negative, which enters no history or statistic |

All training samples come before all validation samples, and those before all test samples.

`context.parquet` has the same rows and the context columns; it is absent when there are none.
`items.parquet` has `id` and `title` (null where unknown), then the items' columns; `users.parquet` has `id`,
then the users' columns. Both hold every id of their table and of the log. A column is stored under
`Column.key`, so that no name can clash.
"""

from enum import IntEnum
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field

EVENTS = "events.parquet"
CONTEXT = "context.parquet"
ITEMS = "items.parquet"
USERS = "users.parquet"
SUMMARY = "dataset.json"

type Kind = Literal["category", "multi", "number", "text"]
type Feedback = Literal["ratings", "clicks", "positives"]


class Split(IntEnum):
    REACTION = -2
    """A click or purchase apart from its impression. It enters histories, and is no sample."""
    HISTORY = -1
    TRAIN = 0
    VALIDATION = 1
    TEST = 2


class Column(BaseModel, frozen=True):
    """A feature column, stored as string (`category`, `text`), list of strings (`multi`) or float64."""

    name: str
    kind: Kind
    dates: str | None = Field(default=None, exclude_if=lambda order: order is None)
    """For a number that is the year of a date: the order that training's cells showed, or else `auto`."""

    @property
    def key(self) -> str:
        return f"column:{self.name}"


class Schema(BaseModel, frozen=True):
    """What a model needs to know about the data that it was trained on."""

    feedback: Feedback
    timed: bool
    item_columns: list[Column]
    user_columns: list[Column]
    context_columns: list[Column]
    roles: dict[str, str]
    """The header that the log used for each role."""
    positive_above: float = 3
    """Where the feedback is ratings."""
    events: dict[str, bool] = {}
    """Where it is clicks that came from an event column: whether each kind is positive."""
    seed: int = 0
    """What drew the order and the splits, where the log has no times."""


class Summary(BaseModel, frozen=True):
    """How the files were read. `raysys inspect --json` prints it."""

    interactions: int
    users: int
    items: int
    positive_rate: float
    first: str | None
    last: str | None
    samples: dict[str, int]
    layout: str
    protocol: str
    label: str
    """The rule that made the labels, in words."""
    columns: Schema
    ignored: list[str]
    """Columns of the log that are not used."""
    problems: dict[str, int]
    """Counts of duplicates, unknown items and unusable rows; zeros are left out."""
    notes: list[str]
    """One sentence for each problem and for each guess that the user should know of."""

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.model_validate_json((folder / SUMMARY).read_bytes())
