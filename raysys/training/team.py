"""The workers that train one model together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from raysys.arrays import Array


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @classmethod
    def current(cls) -> Self:
        return cls(dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else cls()

    def add_up(self, parameters: Sequence[Tensor], numbers: Tensor) -> Tensor:
        """Sum the gradients in place, and `numbers`, over all workers in one exchange.

        DistributedDataParallel would need each worker to run as many backward passes as the others.
        """
        for parameter in parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        if self.size > 1:
            parts = [numbers, *(parameter.grad for parameter in parameters if parameter.grad is not None)]
            flat = torch.cat([part.flatten() for part in parts])
            dist.all_reduce(flat)
            for part, total in zip(parts, flat.split([part.numel() for part in parts]), strict=True):
                part.copy_(total.view_as(part))
        return numbers

    def map_rows(self, work: Callable[[Array], Array], count: int) -> Array:
        """Share rows `0..count` out in order, none dropped, and give every worker all the results."""
        mine = work(np.array_split(np.arange(count), self.size)[self.rank])
        if self.size == 1:
            return mine
        parts: list[Any] = [None] * self.size
        dist.all_gather_object(parts, mine)
        return np.concatenate(parts)
