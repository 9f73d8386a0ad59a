"""Imputing a prepared dataset's items or users. The imputer sees their table alone: no event, no label."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from raysys.data.schema import Column
from raysys.impute.filler import Fills, filled
from raysys.impute.markers import blank_markers


def features_of(entities: pa.Table, columns: list[Column]) -> pa.Table:
    """The feature columns under their own names, then any title."""
    titles = ["title"] * ("title" in entities.column_names)
    table = entities.select([column.key for column in columns] + titles)
    return blank_markers(table.rename_columns([column.name for column in columns] + titles), []).table


def fill_entities(
    entities: pa.Table, columns: list[Column], fill: Callable[[pa.Table], dict[int, Fills]]
) -> pa.Table:
    """A row that tells nothing stays empty, for the model's own idea of an unknown one."""
    table = features_of(entities, columns)
    rows = np.flatnonzero(np.any([column.is_valid() for column in table.columns], 0))
    fills = {
        entities.column_names.index(columns[place].key): found._replace(rows=rows[found.rows])
        for place, found in fill(table.take(rows)).items()
    }
    return filled(entities, fills)
