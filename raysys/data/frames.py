"""Tables that come from Python."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from raysys.errors import InputError

type Frame = pd.DataFrame | pa.Table | Mapping[str, Any]


def arrow_table(frame: Frame) -> pa.Table:
    """In a dict of columns, a single value stands for every row."""
    if isinstance(frame, pa.Table):
        return frame
    if not isinstance(frame, pd.DataFrame | Mapping):
        raise InputError(
            f"Give a pandas data frame, an Arrow table or a dict of columns, not a {type(frame).__name__}."
        )
    names = [str(name) for name in frame]
    columns = [_column(cells) if pd.api.types.is_list_like(cells) else cells for _, cells in frame.items()]
    lengths = {len(column) for column in columns if isinstance(column, pa.Array | pa.ChunkedArray)} or {1}
    if len(lengths) > 1:
        raise InputError(f"The columns {', '.join(names)} differ in length. Give each a cell for every row.")
    rows = lengths.pop()
    return pa.table([c if pd.api.types.is_list_like(c) else _column([c] * rows) for c in columns], names)


def _column(cells: Any) -> pa.Array | pa.ChunkedArray:
    try:
        return pa.array(cells, from_pandas=True)
    except pa.ArrowException, OverflowError:  # Arrow has no column of mixed numbers and text.
        return pa.array(pd.Series(cells, dtype=object).astype("string"))
