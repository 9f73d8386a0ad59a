"""The costliest step of the paper's expert: the second layer's attention over the first one's item nodes.

Autograd would keep every node's state, and pass over them all a dozen times. So on a CPU a compiled loop
makes one sample's states at a time, and makes them again for the backward pass.

Shapes: B samples, K item nodes, N distinct items, E the width of all heads.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import njit
from torch import Tensor

from raysys.arrays import Array
from raysys.expert.base import lookup

SLOPE = 0.2
# Sums may be regrouped, which vectorises them. They still repeat exactly.
_FAST = {"reassoc", "contract", "nsz"}


def pool(
    sent_NE: Tensor, user_BE: Tensor, query_E: Tensor, offset_BK: Tensor, items_BK: Tensor
) -> tuple[Tensor, Tensor]:
    """The states' weighted mean, and the weights."""
    if user_BE.is_cpu:
        found: tuple[Tensor, Tensor] = _Compiled.apply(sent_NE, user_BE, query_E, offset_BK, items_BK)
        return found
    return plain_pool(sent_NE, user_BE, query_E, offset_BK, items_BK)


def plain_pool(
    sent_NE: Tensor, user_BE: Tensor, query_E: Tensor, offset_BK: Tensor, items_BK: Tensor
) -> tuple[Tensor, Tensor]:
    states_BKE = F.relu(lookup(sent_NE, items_BK) + user_BE[:, None])
    weight_BK = F.leaky_relu(states_BKE @ query_E + offset_BK, SLOPE).softmax(-1)
    return (weight_BK[:, None] @ states_BKE)[:, 0], weight_BK


class _Compiled(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        context.save_for_backward(*inputs)
        mean_BE, weight_BK = map(torch.from_numpy, _forward(*_arrays(*inputs)))
        context.mark_non_differentiable(weight_BK)
        return mean_BE, weight_BK

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return *map(torch.from_numpy, _backward(*_arrays(*context.saved_tensors, gradients[0]))), None


def _arrays(*tensors: Tensor) -> list[Array]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


@njit(cache=True, fastmath=_FAST)
def _attend(
    sent_NE: Array, user_E: Array, query_E: Array, offset_K: Array, items_K: Array, states_KE: Array
) -> tuple[Array, Array]:
    """Fill in one sample's states. Returns their weights, and the slope at each one's match."""
    weight_K, slope_K = np.empty_like(offset_K), np.empty_like(offset_K)
    for k, item in enumerate(items_K):
        match = np.float32(0)
        for e in range(len(user_E)):
            states_KE[k, e] = state = max(sent_NE[item, e] + user_E[e], np.float32(0))
            match += state * query_E[e]
        slope_K[k] = 1 if match + offset_K[k] > 0 else SLOPE
        weight_K[k] = slope_K[k] * (match + offset_K[k])
    weight_K = np.exp(weight_K - weight_K.max())
    return weight_K / weight_K.sum(), slope_K


@njit(cache=True, nogil=True, fastmath=_FAST)
def _forward(
    sent_NE: Array, user_BE: Array, query_E: Array, offset_BK: Array, items_BK: Array
) -> tuple[Array, Array]:
    mean_BE, weight_BK = np.zeros_like(user_BE), np.empty_like(offset_BK)
    states_KE = np.empty((items_BK.shape[1], len(query_E)), np.float32)
    for b in range(len(user_BE)):
        weight_K, _ = _attend(sent_NE, user_BE[b], query_E, offset_BK[b], items_BK[b], states_KE)
        for k, weight in enumerate(weight_K):
            weight_BK[b, k] = weight
            for e in range(len(query_E)):
                mean_BE[b, e] += weight * states_KE[k, e]
    return mean_BE, weight_BK


@njit(cache=True, nogil=True, fastmath=_FAST)
def _backward(
    sent_NE: Array, user_BE: Array, query_E: Array, offset_BK: Array, items_BK: Array, by_mean_BE: Array
) -> tuple[Array, Array, Array, Array]:
    """A name that starts with `by` is the gradient by that array."""
    by_sent_NE, by_user_BE = np.zeros_like(sent_NE), np.zeros_like(user_BE)
    by_query_E, by_match_BK = np.zeros_like(query_E), np.zeros_like(offset_BK)
    states_KE, by_weight_K = np.empty((items_BK.shape[1], len(query_E)), np.float32), by_match_BK[0].copy()
    for b in range(len(user_BE)):
        weight_K, slope_K = _attend(sent_NE, user_BE[b], query_E, offset_BK[b], items_BK[b], states_KE)
        for k in range(len(weight_K)):
            total = np.float32(0)
            for e in range(len(query_E)):
                total += states_KE[k, e] * by_mean_BE[b, e]
            by_weight_K[k] = total
        usual = (weight_K * by_weight_K).sum()
        for k, item in enumerate(items_BK[b]):
            weight = weight_K[k]
            by_match_BK[b, k] = by_match = weight * slope_K[k] * (by_weight_K[k] - usual)
            for e in range(len(query_E)):
                by_state = (weight * by_mean_BE[b, e] + by_match * query_E[e]) * np.float32(
                    states_KE[k, e] > 0
                )
                by_sent_NE[item, e] += by_state
                by_user_BE[b, e] += by_state
                by_query_E[e] += by_match * states_KE[k, e]
    return by_sent_NE, by_user_BE, by_query_E, by_match_BK
