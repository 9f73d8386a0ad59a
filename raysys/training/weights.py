"""Saving and strictly loading the weights that training changes."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from raysys.errors import InputError


def trainable(model: nn.Module) -> dict[str, Tensor]:
    return {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}


def snapshot(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}


@torch.no_grad()
def assign(tensors: Mapping[str, Tensor], saved: Mapping[str, Tensor]) -> None:
    """Copy `saved` into `tensors`. A missing, extra or reshaped one is an error, never a warning."""
    wanted, found = ({(name, value.shape) for name, value in side.items()} for side in (tensors, saved))
    if odd := sorted(wanted ^ found):
        raise InputError(
            f"The saved weights do not fit the model, starting at {odd[0][0]}. "
            "Restore the model or train again."
        )
    for name, tensor in tensors.items():
        tensor.copy_(saved[name])
