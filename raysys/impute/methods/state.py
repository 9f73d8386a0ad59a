"""What a method has learned: named arrays and texts, so that saving it needs no pickle."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from raysys.arrays import Array
from raysys.impute.fields import Field

type State = dict[str, Any]

_SPARSE = ("data", "indices", "indptr")


def pack_sparse(name: str, matrix: csr_array) -> State:
    return {f"{name}.{part}": getattr(matrix, part) for part in _SPARSE}


def unpack_sparse(name: str, state: State, width: int) -> csr_array:
    parts = tuple(state[f"{name}.{part}"] for part in _SPARSE)
    return csr_array(parts, shape=(len(parts[2]) - 1, width))


def widened(frequent: Array, prior: Array, field: Field) -> Array:
    """A belief from estimates for the field's frequent values. The others share the rest by their prior."""
    if field.numeric:
        return frequent
    count, belief = frequent.shape[1], np.tile(prior, (len(frequent), 1))
    belief[:, :count] = frequent.clip(1e-4, 1)
    if field.kind != "multi":
        left = (1 - belief[:, :count].sum(1, keepdims=True)).clip(1e-4)
        belief[:, count:] *= left / max(prior[count:].sum(), 1e-12)
        belief /= belief.sum(1, keepdims=True)
    return belief
