"""Imputing a prepared dataset's items or users. The imputer sees their table alone: no event, no label."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from raysys.data.schema import Column
from raysys.impute.fields import Field
from raysys.impute.filler import Filler, Fills, filled
from raysys.impute.markers import blank_markers


def features_of(
    entities: pa.Table, columns: list[Column], missing: list[str], fields: Sequence[Field] = ()
) -> pa.Table:
    """The feature columns under their own names, then any title."""
    titles = ["title"] * ("title" in entities.column_names)
    table = entities.select([column.key for column in columns] + titles)
    return blank_markers(
        table.rename_columns([column.name for column in columns] + titles), missing, fields
    ).table


def fill_entities(
    entities: pa.Table,
    columns: list[Column],
    filler: Filler,
    fill: Callable[[pa.Table], dict[int, Fills]] | None = None,
) -> pa.Table:
    """A row that tells nothing stays empty, for the model's own idea of an unknown one.

    `fill` stands in for the filler's own `fills`.
    """
    table = features_of(entities, columns, filler.settings.missing, filler.fields)
    rows = np.flatnonzero(np.any([column.is_valid() for column in table.columns], 0))
    fills = {
        entities.column_names.index(columns[place].key): found._replace(rows=rows[found.rows])
        for place, found in (fill or filler.fills)(table.take(rows)).items()
    }
    return filled(entities, fills)
