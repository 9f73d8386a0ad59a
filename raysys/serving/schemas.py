"""What callers send and get, and the limits on it."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt, WithJsonSchema

from raysys.impute.settings import MAX_COLUMNS

MAX_BODY_BYTES = 4 * 2**20
MAX_ITEMS = 10_000
MAX_K = 1_000
MAX_HISTORY = 5_000
MAX_NEW_ROWS = 200
MAX_ROWS = 1_000
MAX_ID = 256
MAX_TEXT = 10_000


def _text_or_number(limit: int) -> WithJsonSchema:
    return WithJsonSchema(
        {"anyOf": [{"type": "string", "minLength": 1, "maxLength": limit}, {"type": "number"}]}
    )


def _at_most(count: int) -> object:
    return Field(max_length=count, fail_fast=True)


Id = Annotated[
    str, Field(min_length=1, max_length=MAX_ID, coerce_numbers_to_str=True), _text_or_number(MAX_ID)
]
Time = Annotated[str, Field(min_length=1, max_length=64, coerce_numbers_to_str=True), _text_or_number(64)]
Text = Annotated[str, Field(max_length=MAX_TEXT)]
Cell = Text | StrictBool | StrictInt | StrictFloat | Annotated[list[Text | StrictInt], _at_most(200)] | None
Short = Annotated[str, Field(max_length=MAX_ID)]
Row = Annotated[dict[Short, Cell], Field(max_length=MAX_COLUMNS)]
# A request's context is repeated for each of its pairs, so its cells are small.
Trait = Short | StrictBool | StrictInt | StrictFloat | Annotated[list[Short | StrictInt], _at_most(16)] | None
Context = Annotated[dict[Short, Trait], Field(max_length=MAX_COLUMNS)]
Ids = Annotated[list[Id], _at_most(MAX_ITEMS)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class Event(Body):
    user: Id | None = None
    """Needed only where the request is about several users."""
    item: Id
    rating: float | None = None
    """On the scale of the training log. With clicks it is 0 or 1, and by default 1."""
    event: Id | None = None
    """Such as `view` or `click`, for a model whose log had an event column."""
    timestamp: Time | None = None
    """Give it for every event or for none. Without it, list the oldest first."""


class Question(Body):
    scorer: Literal["llm", "expert"] | None = None
    """The default is the language model, where the model has one."""
    timestamp: Time | None = None
    """ISO 8601, or seconds since 1970. It hides the events at or after it."""
    context: Context = {}
    """Values of the model's context columns."""
    history: Annotated[list[Event], _at_most(MAX_HISTORY)] = []
    """Events since training."""
    new_users: Annotated[list[Row], _at_most(MAX_NEW_ROWS)] = []
    """Rows like those of the users' table, each with its `user`. Known ids are passed over."""
    new_items: Annotated[list[Row], _at_most(MAX_NEW_ROWS)] = []
    """Rows like those of the items' table, each with its `item`. Known ids are passed over."""


class Pair(Body):
    user: Id
    item: Id
    timestamp: Time | None = None
    context: Context | None = None
    """Like `timestamp`, it overrides the request's own for this pair."""


class Predict(Question):
    pairs: Annotated[list[Pair], _at_most(MAX_ITEMS)]


class Rank(Question):
    user: Id
    items: Ids


class Recommend(Question):
    user: Id
    k: int = Field(10, ge=1, le=MAX_K, strict=True)
    exclude: Ids = []
    """Items to leave out, beside those that the user has seen."""
    allow: Ids | None = None
    """Recommend only among these."""


class Impute(Body):
    rows: Annotated[list[Row], _at_most(MAX_ROWS)]


class Answer(BaseModel, use_attribute_docstrings=True):
    version: str
    """The version of the model, or the imputer, that answered."""
    warnings: list[str]
    """Input that could not be used."""


class Scored(Answer):
    scorer: Literal["llm", "expert"]


class Scores(Scored):
    scores: list[float]


class RankedItem(BaseModel):
    item: str
    score: float


class Ranked(Scored):
    items: list[RankedItem]


class RecommendedItem(RankedItem):
    title: str | None
    like: float


class Recommended(Scored):
    items: list[RecommendedItem]


class Filled(Answer):
    rows: list[dict[str, object]]
    confidence: list[dict[str, float]]
    """For each row, the chance that each of its fills is right."""


class ModelCard(BaseModel):
    version: str
    scorers: list[Literal["llm", "expert"]]
    llm: str | None
    llm_weight: float | None
    feedback: str
    users: int
    items: int
    context: list[str]
    user_features: list[str]
    item_features: list[str]


class ImputerCard(BaseModel):
    version: str
    columns: dict[str, str]


class Loaded(BaseModel, use_attribute_docstrings=True):
    version: str
    """The model's, or the imputer's where that is served alone."""
    model: ModelCard | None
    imputer: ImputerCard | None


class Problem(BaseModel):
    detail: str
