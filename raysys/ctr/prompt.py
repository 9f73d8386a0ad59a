"""The RAP prompt: a user's retrieved and recent items, the target, and a slot for the expert's token.

Prompts are put together from tokens, never from text. So a title is tokenised once, it cannot turn into
a control token, and the slot is found by position.
"""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from functools import lru_cache, partial
from itertools import batched
from typing import Any, Self

import numpy as np

from raysys.arrays import Array
from raysys.ctr.settings import LlmSettings
from raysys.errors import InputError
from raysys.features.samples import Samples
from raysys.features.store import Constants, FeatureStore
from raysys.llm.pack import Pack, Question, Tokens, flat_pack, masked_pack

TITLE_TOKENS = 24
TITLE_CHARACTERS = 400
COMMON_EVENTS = 1_000_000
SLOT_TEXT = "<expert>"
# Years are most of the tokens of a MovieLens title, and the expert knows them already.
_YEAR = re.compile(r"\s\(\d{4}\)\s*$")

type Line = tuple[int, int]
"""An item and the level of its rating."""


class Prompter:
    def __init__(
        self, tokenizer: Any, max_positions: int, store: FeatureStore, settings: LlmSettings
    ) -> None:
        self.tokenizer, self.store, self.settings = tokenizer, store, settings
        self.masked = settings.layout == "masked"
        self._tokens = lru_cache(100_000)(partial(_tokenise, tokenizer))
        self._titles: dict[int, Tokens] = {}
        constants = store.constants
        recent, extra = min(settings.recent, constants.recent), constants.retrieved + constants.liked
        self.slots = np.r_[:recent, constants.recent : constants.recent + extra]
        self.recent = recent
        rated = constants.columns.feedback == "ratings"
        spelt = verdicts(constants)
        start = [] if tokenizer.bos_token_id is None else [tokenizer.bos_token_id]
        if self.masked:
            self.opening = [*start, *self._tokens("A user's ratings:\n" if rated else "A user's choices:\n")]
            self.verdicts = [self._tokens(f":{verdict}") for verdict in spelt]
            ending, words = " liked?", (" Yes", " No")
            self.closing = self._tokens(ending)
        else:
            before, ending, words = _chat_frame(tokenizer)
            # The chat template's control tokens are meant as such.
            self.opening, self.closing = (
                tokenizer(text, add_special_tokens=False)["input_ids"] for text in (before, ending)
            )
            self.opening = self.opening or start
            self.verdicts = [self._tokens(f" (rated {v})\n" if rated else f" ({v})\n") for v in spelt]
        self.yes, self.no = _answer_ids(tokenizer, ending, words)
        self.title_tokens = 0
        titles = 2 if self.masked else len(self.slots) + 1
        spare = max_positions - self._overhead()
        if spare < 2 * titles:
            raise InputError(
                f"The prompt does not fit the {max_positions} positions of {settings.model}. "
                "Lower llm.recent and features.retrieved."
            )
        self.title_tokens = min(TITLE_TOKENS, spare // titles)
        self.line_span = self.title_tokens + max(map(len, self.verdicts))

    def over(self, store: FeatureStore) -> Self:
        """The same prompter for a store that adds to its own."""
        other = copy(self)
        other.store, other._titles = store, self._titles if store.items is self.store.items else {}
        return other

    def packs(self, samples: Samples) -> Iterator[tuple[Array, Pack]]:
        """Packs that hold each sample once, with the rows that their questions stand for."""
        return self._masked_packs(samples) if self.masked else self._flat_packs(samples)

    def common_packs(self) -> Iterator[Pack]:
        """The lines of the latest events, the most frequent first. Each pack's one question reads none."""
        histories, levels = self.store.histories, len(self.verdicts)
        latest = histories.position >= self.store.clock.position[-1] - COMMON_EVENTS
        counts = np.bincount(histories.item[latest].astype(np.int64) * levels + histories.level[latest])
        for some in batched(
            np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist(), 256, strict=False
        ):
            lines = [self._line(divmod(code, levels)) for code in some]
            yield masked_pack(self.opening, lines, [self._question(0)], self.line_span)

    def text(self, sample: Samples) -> str:
        """What the model reads for one sample."""
        (lines,), item = self._lines(sample), int(sample.item[0])
        parts: list[Tokens] = []
        if self.masked:
            parts = [self.opening, *(self._line(line) for line in dict.fromkeys(filter(None, lines)))]
        tokens, slot, _ = self._question(item) if self.masked else self._flat_question(item, lines)
        decode = self.tokenizer.decode
        question = f"{decode(tokens[:slot])}{SLOT_TEXT}{decode(tokens[slot + 1 :])}"
        return "\n".join([*(decode(part).rstrip("\n") for part in parts), question])

    def _masked_packs(self, samples: Samples) -> Iterator[tuple[Array, Pack]]:
        all_lines = self._lines(samples)
        rows: list[int] = []
        lines: dict[Line, int] = {}
        questions: list[Question] = []
        size = 0

        def pack() -> tuple[Array, Pack]:
            texts = [self._line(line) for line in lines]
            return np.array(rows), masked_pack(self.opening, texts, questions, self.line_span)

        budget = self.settings.pack_tokens
        for row in np.lexsort((samples.end, samples.user)).tolist():
            # Cutting a run in two would compute its shared lines twice, so a pack ends with a user if it can.
            if rows and size >= (budget if samples.user[row] == samples.user[rows[-1]] else budget / 2):
                yield pack()
                rows, lines, questions, size = [], {}, [], 0
            mine = list(filter(None, all_lines[row]))
            for line in mine:
                if line not in lines:
                    lines[line] = len(lines)
                    size += len(self._line(line))
            rows.append(row)
            questions.append(self._question(int(samples.item[row]), [lines[line] for line in mine]))
            size += len(questions[-1].tokens)
        if rows:
            yield pack()

    def _flat_packs(self, samples: Samples) -> Iterator[tuple[Array, Pack]]:
        questions = list(map(self._flat_question, samples.item.tolist(), self._lines(samples), strict=True))
        order = np.argsort([-len(question.tokens) for question in questions], kind="stable")
        while len(order):
            count = max(1, self.settings.pack_tokens // len(questions[order[0]].tokens))
            rows, order = order[:count], order[count:]
            yield rows, flat_pack([questions[row] for row in rows])

    def _question(self, item: int, lines: Sequence[int] = ()) -> Question:
        title = self._title(item)
        return Question([*title, 0, *self.closing], len(title), lines)

    def _flat_question(self, item: int, lines: Sequence[Line | None]) -> Question:
        tokens = list(self.opening)
        for heading, listed in (
            ("Earlier items of this user that are like the new one:\n", lines[self.recent :]),
            ("The user's latest items, oldest first:\n", lines[: self.recent][::-1]),
        ):
            if any(listed):
                tokens += self._tokens(heading)
                for line in filter(None, listed):
                    tokens += self._line(line)
        tokens += self._tokens("A graph network's summary of the user:")
        slot = len(tokens)
        tokens += [0, *self._tokens("\nThe new item:\n"), *self._title(item)]
        tokens += [*self._tokens("\nWill the user like it? Answer Yes or No."), *self.closing]
        return Question(tokens, slot)

    def _overhead(self) -> int:
        """The most positions that a prompt takes, while titles get no tokens."""
        longest = (0, int(np.argmax([len(verdict) for verdict in self.verdicts])))
        if self.masked:
            return len(self.opening) + len(self._line(longest)) + len(self._question(0).tokens)
        return len(self._flat_question(0, [longest] * len(self.slots)).tokens)

    def _lines(self, samples: Samples) -> list[list[Line | None]]:
        events, histories = samples.neighbours[:, self.slots], self.store.histories
        columns = (events.tolist(), histories.item[events].tolist(), histories.level[events].tolist())
        return [
            [(item, level) if event >= 0 else None for event, item, level in zip(*row, strict=True)]
            for row in zip(*columns, strict=True)
        ]

    def _line(self, line: Line) -> Tokens:
        return [*self._title(line[0]), *self.verdicts[line[1]]]

    def _title(self, item: int) -> Tokens:
        if item not in self._titles:
            self._titles[item] = self._tokens(title_of(self.store, item))
        return self._titles[item][: self.title_tokens]


def title_of(store: FeatureStore, item: int) -> str:
    name, title = (column[item].as_py() for column in store.item_names.columns)
    text = _YEAR.sub("", (title or (f"Item {name}" if name else "A new item"))[:TITLE_CHARACTERS])
    return " ".join(text.split())


def verdicts(constants: Constants) -> list[str]:
    """Each level of rating in words."""
    rated = constants.columns.feedback == "ratings"
    return [f"{level:g}" if rated else ("skipped", "chosen")[int(level)] for level in constants.levels]


def _tokenise(tokenizer: Any, text: str) -> Tokens:
    ids: list[int] = tokenizer(text, add_special_tokens=False, split_special_tokens=True)["input_ids"]
    return ids


def _chat_frame(tokenizer: Any) -> tuple[str, str, tuple[str, str]]:
    """The text before and after a request, and the spelling of Yes and No that follows it."""
    before, after = "", "\nAnswer:"
    if tokenizer.chat_template:
        turn = [{"role": "user", "content": SLOT_TEXT}]
        # Reasoning models would otherwise open a thought where the answer belongs.
        chat = tokenizer.apply_chat_template(
            turn, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        before, after = chat.split(SLOT_TEXT)
    return before, after, ("Yes", "No") if after[-1:].isspace() else (" Yes", " No")


def _answer_ids(tokenizer: Any, ending: str, words: tuple[str, str]) -> tuple[int, int]:
    """The first tokens at which the two answers differ, when they follow the prompt's ending."""
    yes, no = (tokenizer(ending + word, add_special_tokens=False)["input_ids"] for word in words)
    for pair in zip(yes, no, strict=False):
        if pair[0] != pair[1]:
            return pair
    raise InputError("The tokenizer of llm.model cannot tell Yes from No. Choose another model.")
