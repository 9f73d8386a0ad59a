"""Named arrays in a safetensors file, read without copying."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

type Array = NDArray[Any]

_DTYPES = {"F64": "<f8", "F32": "<f4", "I64": "<i8", "I32": "<i4", "I8": "i1"}


def save_arrays(arrays: Mapping[str, Array], path: Path) -> None:
    save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, path)


def map_arrays(path: Path) -> dict[str, Array]:
    """Memory-map each array; safetensors' own NumPy reader copies them.

    The map is copy-on-write, since numba compiles a function anew for read-only arguments.
    """
    file = np.asarray(np.memmap(path, mode="c"))
    start = 8 + int(file[:8].view("<u8")[0])
    return {
        name: file[start:][slice(*entry["data_offsets"])]
        .view(_DTYPES[entry["dtype"]])
        .reshape(entry["shape"])
        for name, entry in json.loads(file[8:start].tobytes()).items()
    }


def run_starts(values: Array) -> Array:
    """Where each run of equal neighbours starts."""
    return np.flatnonzero(np.r_[True, values[1:] != values[:-1]][: len(values)])


def rank_in_run(values: Array) -> Array:
    """For each element, how many equal ones come directly before it."""
    starts = run_starts(values)
    ranks: Array = np.arange(len(values)) - np.repeat(starts, np.diff(starts, append=len(values)))
    return ranks
