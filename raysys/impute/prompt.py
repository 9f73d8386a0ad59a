"""Rows as prompts: a line "Rating is 4.5," for each cell, then "Genres is" for the one in question.

Under a mask each line stands alone, so rows share their common cells and a row's questions share its lines.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from raysys.impute.grid import Grid
from raysys.llm.pack import Pack, Question, Tokens, flat_pack, masked_pack

NAME_TOKENS, VALUE_TOKENS = 12, 32
LINE_SPAN = 16
"""How far after the lines' start a question starts. Only a longer line overlaps it."""
MAX_LINES = 32
CHARACTERS = 400


class Ask(NamedTuple):
    row: int
    field: int
    start: Tokens = ()
    """What is already written of a text."""


class RowPrompter:
    def __init__(self, tokenizer: Any, context: list[int], *, masked: bool, budget: int) -> None:
        """`context` lists the fields that questions may read. A pass takes about `budget` tokens."""
        self.tokenizer, self.context, self.masked, self.budget = tokenizer, context, masked, budget
        self.tokens = lru_cache(200_000)(self._tokenise)
        start = [] if tokenizer.bos_token_id is None else [tokenizer.bos_token_id]
        self.header = [*start, *self.tokens("A record:\n")]
        self.stop = self.tokens("\n")[-1]

    def packs(self, grid: Grid, asks: Sequence[Ask]) -> Iterator[tuple[Sequence[Ask], Pack]]:
        """Packs that hold each of the asks, in their order."""
        lines: dict[Tokens, int] = {}
        questions: list[Question] = []
        size = 0
        for done, ask in enumerate(asks, 1):
            read = self._lines(grid, ask)
            question = [0, *self.tokens(f" {grid.fields[ask.field].name}")[:NAME_TOKENS], *self.tokens(" is")]
            if self.masked:
                size += sum(len(line) for line in read if line not in lines)
                places = [lines.setdefault(line, len(lines)) for line in read]
                questions.append(Question([*question, *ask.start], 0, places))
            else:
                before = [*self.header, *[token for line in read for token in line][: self.budget // 3]]
                questions.append(Question([*before, *question, *ask.start], len(before)))
            size += len(questions[-1].tokens)
            if size >= self.budget or done == len(asks):
                pack = (
                    masked_pack(self.header, list(lines), questions, LINE_SPAN)
                    if self.masked
                    else flat_pack(questions)
                )
                yield asks[done - len(questions) : done], pack
                lines, questions, size = {}, [], 0

    def value(self, text: str) -> Tokens:
        return self.tokens(f" {text[:CHARACTERS]}")[:VALUE_TOKENS]

    def _lines(self, grid: Grid, ask: Ask) -> list[Tokens]:
        texts = grid.texts[ask.row]
        fields = [field for field in self.context if field != ask.field and texts[field] is not None]
        if len(fields) > MAX_LINES:
            fields = sorted(fields, key=lambda field: (not grid.fields[field].worded, abs(field - ask.field)))
        return [self._line(grid, field, texts[field]) for field in fields[:MAX_LINES]]

    def _line(self, grid: Grid, place: int, text: str) -> Tokens:
        field = grid.fields[place]
        if field.kind == "number" and field.digits and field.decimal == "point":
            # Each digit is a token, and those past the third say little.
            text = text[: max(4, text.find("."))].rstrip(".") if "e" not in text else text
        return (
            *self.tokens(field.name)[:NAME_TOKENS],
            *self.tokens(" is"),
            *self.value(text),
            *self.tokens(","),
        )

    def _tokenise(self, text: str) -> Tokens:
        return tuple(self.tokenizer(text, add_special_tokens=False, split_special_tokens=True)["input_ids"])


def asks_of(rows: Sequence[int] | np.ndarray, field: int) -> list[Ask]:
    return [Ask(int(row), field) for row in rows]
