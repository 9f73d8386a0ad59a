"""Attention that skips the empty parts of a masked pack's mask.

Most of a pack is lines, and a line reads only the header and itself. So the lines are cut into short blocks,
each with the few keys that it can see, and only the questions attend over the whole pack.

Shapes: T tokens, H heads, D head width, N blocks, L tokens in a block, K keys of a block, Q question tokens.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from raysys.arrays import Array

NAME = "raysys_blocks"
BLOCK = 32
# cuDNN's kernel is left out: it builds a plan for each shape, and no two packs have the same.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def additive(visible: Array, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Eager attention adds its mask, so a boolean one would hide nothing."""
    hidden = torch.from_numpy(~visible).to(device)
    return torch.zeros(hidden.shape, dtype=dtype, device=device).masked_fill_(hidden, torch.finfo(dtype).min)


class Blocks(NamedTuple):
    keys_NK: Tensor
    mask_N1LK: Tensor

    @classmethod
    def of(cls, visible_TT: Array, tokens: int, dtype: torch.dtype, device: torch.device) -> Self | None:
        """Blocks for as many of the mask's first `tokens` rows as fill whole blocks."""
        if not (count := tokens // BLOCK):
            return None
        visible_NLT = visible_TT[: count * BLOCK].reshape(count, BLOCK, -1)
        needed_NT = visible_NLT.any(1)
        keys_NK = np.argsort(~needed_NT, axis=1, kind="stable")[:, : needed_NT.sum(1).max()]
        visible_NLK = np.take_along_axis(visible_NLT, keys_NK[:, None], 2)
        return cls(torch.from_numpy(keys_NK.copy()).to(device), additive(visible_NLK[:, None], dtype, device))


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    blocks: Blocks | None = None,
    with_cached: Callable[[nn.Module, Tensor, Tensor], list[Tensor]] | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if with_cached:
        key, value = with_cached(module, key, value)
    with sdpa_kernel(KERNELS) if query.is_cuda else nullcontext():
        return _by_blocks(module, query, key, value, attention_mask, blocks, **options)


def _by_blocks(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    blocks: Blocks | None,
    **options: Any,
) -> tuple[Tensor, None]:
    if blocks is None or attention_mask is None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    count = len(blocks.keys_NK)

    def gathered(tensor_1HTD: Tensor) -> Tensor:
        rows = tensor_1HTD[0].transpose(0, 1).index_select(0, blocks.keys_NK.flatten())
        return rows.view(count, -1, *rows.shape[1:]).transpose(1, 2)

    lines_THD, rest_QHD = query[0].transpose(0, 1).split([count * BLOCK, query.shape[2] - count * BLOCK])
    lines_NHLD, rest_1HQD = (
        lines_THD.unflatten(0, (count, BLOCK)).transpose(1, 2),
        rest_QHD.transpose(0, 1)[None],
    )
    attend = _by_matmul if query.is_cpu and query.dtype == torch.bfloat16 else sdpa_attention_forward
    lines, _ = attend(module, lines_NHLD, gathered(key), gathered(value), blocks.mask_N1LK, **options)
    rest, _ = attend(module, rest_1HQD, key, value, attention_mask[:, :, count * BLOCK :], **options)
    return torch.cat([lines.flatten(0, 1)[None], rest], 1), None


def _by_matmul(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    **options: Any,
) -> tuple[Tensor, None]:
    """On a CPU in bfloat16, plain products beat the fused kernel about twofold at these shapes."""
    if attention_mask is None or any(options.get(name) is not None for name in ("softcap", "position_bias")):
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    rows, heads, length, width = query.shape
    # The heads that share keys are stacked, so that the keys need no copies.
    stacked = (query * (options.get("scaling") or width**-0.5)).reshape(rows, key.shape[1], -1, width)
    match = (stacked @ key.mT).view(rows, heads, length, -1).add_(attention_mask)
    weight = torch.dropout(match.softmax(-1), options.get("dropout", 0.0), train=True)
    return (weight.view(*stacked.shape[:3], -1) @ value).view(rows, heads, length, -1).transpose(1, 2), None


AttentionInterface.register(NAME, _attend)
AttentionMaskInterface.register(NAME, sdpa_mask)
