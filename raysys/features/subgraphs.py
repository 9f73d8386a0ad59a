"""A batch of samples as subgraphs: a user, a target, the neighbouring items and their features.

Shapes: B samples, S neighbour slots, L latest events, N distinct items, T token slots, F numbers.
"""

from typing import NamedTuple, Self

import numpy as np
import torch
from numba import njit
from torch import Tensor

from raysys.arrays import Array
from raysys.features.histories import Histories
from raysys.features.samples import Samples
from raysys.features.statistics import BIAS, QUALITY, SECOND
from raysys.features.store import FeatureStore

EDGE_NUMBERS = 10


class Subgraphs(NamedTuple):
    item_id_N: Tensor
    item_tokens_NT: Tensor
    item_text_NF: Tensor
    target_B: Tensor
    neighbours_BS: Tensor
    """Like `target_B`, rows of the item tensors."""
    present_BS: Tensor
    level_BS: Tensor
    seconds_BS: Tensor
    edges_BSF: Tensor
    past_BL: Tensor
    """The items of a longer history, which is pooled rather than attended to."""
    surprise_BL: Tensor
    """How much more than expected the user liked each; 0 in an empty slot."""
    user_id_B: Tensor
    user_tokens_BT: Tensor
    context_BT: Tensor
    statistics_BF: Tensor

    def to(self, device: torch.device) -> Self:
        return type(self)(*(tensor.to(device, non_blocking=True) for tensor in self))


def subgraphs(store: FeatureStore, samples: Samples) -> Subgraphs:
    items, level, seconds, edges = _edges(
        store.histories, samples.item, samples.time, samples.end, samples.neighbours, samples.similarity,
        samples.statistics,
    )  # fmt: skip
    # Where a log has only positives, no event is a surprise, but each shows a taste.
    pooling = store.constants.pooled, float(store.constants.columns.feedback == "positives")
    past, surprise = _past(store.histories, samples.user, samples.end, samples.statistics, *pooling)
    used = np.zeros(len(store.items.id), bool)
    used[items] = used[past] = used[samples.item] = True
    distinct = np.flatnonzero(used)
    node = np.empty(len(used), np.int64)
    node[distinct] = np.arange(len(distinct))
    arrays = (
        *(column[distinct] for column in store.items),
        node[samples.item],
        node[items],
        samples.neighbours >= 0,
        level,
        seconds,
        edges,
        node[past],
        surprise,
        store.users.id[samples.user],
        store.users.tokens[samples.user],
        samples.context,
        samples.statistics,
    )
    return Subgraphs(*(torch.from_numpy(array) for array in arrays))


@njit(cache=True, nogil=True)
def _edges(
    histories: Histories,
    target: Array,
    time: Array,
    end: Array,
    neighbours: Array,
    similarity: Array,
    statistics: Array,
) -> tuple[Array, Array, Array, Array]:
    rows, slots = neighbours.shape
    items, level = np.zeros((rows, slots), np.int32), np.zeros((rows, slots), np.int32)
    seconds, edges = np.zeros((rows, slots)), np.zeros((rows, slots, EDGE_NUMBERS), np.float32)
    for row in range(rows):
        for slot in range(slots):
            event = neighbours[row, slot]
            if event < 0:
                continue
            items[row, slot], level[row, slot] = histories.item[event], histories.level[event]
            gap = seconds[row, slot] = max(time[row] - histories.time[event], 0) / SECOND
            rating, quality = histories.rating[event], histories.expected[event]
            # Each is scaled to about unit size. The first is the surprise that the expert weighs items by.
            edges[row, slot, 0] = rating - quality - statistics[row, BIAS]
            edges[row, slot, 1] = rating
            edges[row, slot, 2] = 2 * histories.label[event] - 1
            edges[row, slot, 3] = 2 * quality
            edges[row, slot, 4] = 2 * abs(quality - statistics[row, QUALITY])
            edges[row, slot, 5] = np.log(np.float32(1 + gap)) / 4 - 2
            edges[row, slot, 6] = gap == 0
            edges[row, slot, 7] = np.log(np.float32(end[row] - event)) - 2
            edges[row, slot, 8] = 3 * similarity[row, slot]
            edges[row, slot, 9] = histories.item[event] == target[row]
    return items, level, seconds, edges


@njit(cache=True, nogil=True)
def _past(
    histories: Histories, user: Array, end: Array, statistics: Array, slots: int, level: float
) -> tuple[Array, Array]:
    items, weights = np.zeros((len(user), slots), np.int32), np.zeros((len(user), slots), np.float32)
    for row in range(len(user)):
        count = min(slots, end[row] - histories.start[user[row]])
        scale = 1 / np.sqrt(count + 16)  # The sum keeps about one size, and a short history says less.
        for slot in range(count):
            event = end[row] - 1 - slot
            surprise = histories.rating[event] - histories.expected[event] - statistics[row, BIAS]
            items[row, slot], weights[row, slot] = histories.item[event], scale * (surprise + level)
    return items, weights
