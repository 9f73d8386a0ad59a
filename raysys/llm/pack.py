"""Token ids, positions and attention masks for one forward pass.

Shapes: B rows, T tokens, Q questions.
"""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from raysys.arrays import Array, rank_in_run

type Tokens = Sequence[int]


class Question(NamedTuple):
    """Tokens whose last one gives an answer. The one at `slot` is replaced by a vector."""

    tokens: Tokens
    slot: int
    lines: Sequence[int] = ()
    """Which lines of its pack it may read."""


class Pack(NamedTuple):
    ids_BT: Array
    slots_Q: Array
    answers_Q: Array
    """Like `slots_Q`, places in the flattened ids."""
    positions_T: Array | None = None
    visible_TT: Array | None = None
    """Which tokens each token attends to. None is the ordinary causal mask."""
    header: int = 0
    first_question: int = 0

    def lines_alone(self) -> Pack:
        """A masked pack without its questions."""
        assert self.positions_T is not None
        assert self.visible_TT is not None
        kept = slice(self.first_question)
        return self._replace(
            ids_BT=self.ids_BT[:, kept],
            positions_T=self.positions_T[kept],
            visible_TT=self.visible_TT[kept, kept],
        )


def flat_pack(questions: Sequence[Question]) -> Pack:
    """One question a row. Padding comes last, where no causal model, with attention or without, sees it."""
    lengths_Q = np.array([len(question.tokens) for question in questions])
    ids_BT = np.zeros((len(questions), lengths_Q.max()), np.int64)
    for row, question in zip(ids_BT, questions, strict=True):
        row[: len(question.tokens)] = question.tokens
    starts_Q = np.arange(len(questions)) * ids_BT.shape[1]
    return Pack(ids_BT, starts_Q + [question.slot for question in questions], starts_Q + lengths_Q - 1)


def masked_pack(
    header: Tokens, lines: Sequence[Tokens], questions: Sequence[Question], line_span: int
) -> Pack:
    """One row in which a line reads the header and itself, and a question also reads its own lines.

    All lines start at the same position, and all questions `line_span` later. So nothing about a token
    depends on what else is in the pack.
    """
    parts = [header, *lines, *(question.tokens for question in questions)]
    lengths = np.array([len(part) for part in parts])
    part_T = np.repeat(np.arange(len(parts)), lengths)
    first = 1 + len(lines)
    reads = np.eye(len(parts), dtype=bool)
    reads[:, 0] = True
    for part, question in enumerate(questions, first):
        reads[part, 1 + np.array(question.lines, int)] = True
    offsets = np.repeat([0, len(header), len(header) + line_span], [1, len(lines), len(questions)])
    ends = lengths.cumsum()
    visible_TT = reads.repeat(lengths, 1)[part_T]
    # A part reads only earlier parts, so just its own square needs the causal mask.
    for start, end in pairwise([0, *ends.tolist()]):
        visible_TT[start:end, start:end] = np.tri(end - start, dtype=bool)
    ends_Q = ends[first:]
    starts_Q = ends_Q - lengths[first:]
    return Pack(
        ids_BT=np.fromiter(chain.from_iterable(parts), np.int64)[None],
        slots_Q=starts_Q + [question.slot for question in questions],
        answers_Q=ends_Q - 1,
        positions_T=offsets[part_T] + rank_in_run(part_T),
        visible_TT=visible_TT,
        header=len(header),
        first_question=int(starts_Q[0]),
    )
