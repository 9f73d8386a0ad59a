"""The device and the number format to compute in."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from raysys.training.settings import Precision

# oneDNN and PyTorch each keep a compiled kernel for 1,024 shapes, which comes to most of a GiB. Few packs
# have the same length, so only the layers of one pass share any. Both read this at their first kernel.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")


def best_device() -> torch.device:
    return (
        torch.device("cuda", torch.cuda.current_device())
        if torch.cuda.is_available()
        else torch.device("cpu")
    )


def device_time() -> tuple[float, str]:
    """A clock that counts the seconds of each core in use, or else of the GPU, and its unit."""
    if (device := best_device()).type == "cuda":
        torch.cuda.synchronize(device)
        return time.perf_counter(), "GPU-seconds"
    return time.perf_counter() * torch.get_num_threads(), "core-seconds"


@contextmanager
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def number_format(precision: Precision, device: torch.device) -> torch.dtype:
    """`auto` is bfloat16 where the hardware multiplies it natively; emulated, it is slower than float32."""
    if precision == "auto":
        if device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        return torch.bfloat16 if native else torch.float32
    return torch.bfloat16 if precision == "bfloat16" else torch.float32


def use_fast_linears(model: nn.Module) -> None:
    """Run a frozen model's float32 linear layers through oneDNN, for inference on x86.

    PyTorch gives float32 to MKL, which uses AVX-512 on Intel's processors only, and is slow on few rows.
    """
    if not (torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2")):
        return
    for layer in model.modules():
        if type(layer) is nn.Linear and layer.weight.dtype == torch.float32 and layer.weight.is_cpu:
            layer.__class__ = _OneDnnLinear


class _OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")
        return output
