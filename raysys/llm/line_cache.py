"""The keys and values of line tokens that no longer learn, kept from pack to pack.

A line's token depends only on the tokens before it in the header and in its own line. So the cache is a
trie, and a title is computed once whatever rating follows it.

Shapes: T tokens of a pack, F those that must be computed, H heads, D head width.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from raysys.arrays import Array
from raysys.llm.pack import Pack


class LineCache:
    """It holds `capacity` tokens. When the next pack may not fit, it drops all but the oldest half.

    Those are the likeliest to be common, and a token's parent is always older than it.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.tables: dict[nn.Module, list[Tensor]] = {}
        """For each layer's attention, the keys and then the values."""
        self._rows: dict[tuple[int, int], int] = {}
        self._hits = self._misses = 0

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def nbytes(self) -> int:
        return sum(table.nbytes for table in chain.from_iterable(self.tables.values()))

    def clear(self) -> None:
        self._rows.clear()

    def take_counts(self) -> tuple[int, int]:
        """How many line tokens were found, and how many computed, since the last call."""
        counts, self._hits, self._misses = (self._hits, self._misses), 0, 0
        return counts

    @torch.inference_mode()
    def reserve(self) -> None:
        """Take up all its memory now, rather than as it fills."""
        for table in chain.from_iterable(self.tables.values()):
            table[len(self) :].zero_()

    @contextmanager
    def visit(self, pack: Pack, device: torch.device) -> Iterator[Visit]:
        """Run the pack's forward pass inside. It must have at most `capacity` tokens."""
        try:
            fresh_F, rows_T = self._place(pack)
            written_F, read_T = (torch.from_numpy(rows).to(device) for rows in (rows_T[fresh_F], rows_T))
            yield Visit(self, fresh_F, written_F, read_T)
        except BaseException:
            self.clear()  # Some rows were promised and never written.
            raise

    def _place(self, pack: Pack) -> tuple[Array, Array]:
        assert pack.positions_T is not None
        known, size, first = self._rows, pack.ids_BT.size, pack.first_question
        if len(known) + size > self.capacity:
            while len(known) > min(self.capacity // 2, self.capacity - size):
                known.popitem()
        fresh: list[int] = []
        rows: list[int] = []
        tokens = zip(pack.ids_BT[0, :first].tolist(), pack.positions_T[:first].tolist(), strict=True)
        for place, (token, position) in enumerate(tokens):
            before = pack.header if position == pack.header else place
            key = (rows[before - 1] if before else -1, token)
            if key not in known:
                known[key] = len(known)
                fresh.append(place)
            rows.append(known[key])
        self._hits, self._misses = self._hits + first - len(fresh), self._misses + len(fresh)
        # Questions borrow the free rows.
        borrowed = range(len(known), len(known) + size - first)
        return np.array([*fresh, *range(first, size)], int), np.array([*rows, *borrowed])


@dataclass
class Visit:
    cache: LineCache
    fresh_F: Array
    """The places in the pack of the tokens to compute."""
    written_F: Tensor
    read_T: Tensor
    calls: int = 0

    def completed(self, layer: nn.Module, *fresh_1HFD: Tensor) -> list[Tensor]:
        """Store a layer's new keys and values, and return those of the whole pack."""
        tables, self.calls = self.cache.tables, self.calls + 1
        if layer not in tables:
            tables[layer] = [t.new_empty(self.cache.capacity, t.shape[1], t.shape[3]) for t in fresh_1HFD]
        for table, fresh in zip(tables[layer], fresh_1HFD, strict=True):
            table.index_copy_(0, self.written_F, fresh[0].transpose(0, 1))
        return self._read(layer)

    def before(self, layer: nn.Module, *own_1HQD: Tensor) -> list[Tensor]:
        """The pack's stored keys and values, and then these, which keep their gradients."""
        return [torch.cat(pair, 2) for pair in zip(self._read(layer), own_1HQD, strict=True)]

    def _read(self, layer: nn.Module) -> list[Tensor]:
        return [
            table.index_select(0, self.read_T).transpose(0, 1)[None] for table in self.cache.tables[layer]
        ]
