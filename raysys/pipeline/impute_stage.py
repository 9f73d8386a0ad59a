"""The impute stage: a copy of the prepared dataset with the items' and users' holes filled."""

import shutil
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from raysys.ctr.folder import IMPUTERS
from raysys.data.schema import ITEMS, USERS, Summary
from raysys.impute.entities import features_of, fill_entities
from raysys.impute.folder import load_filler
from raysys.pipeline.imputing import Imputing
from raysys.pipeline.settings import Settings


def impute_features(data: Path, settings: Settings, imputing: Imputing, out: Path) -> None:
    shutil.copytree(data, out, dirs_exist_ok=True)
    schema = Summary.load(data).columns
    for role, file, columns in (("item", ITEMS, schema.item_columns), ("user", USERS, schema.user_columns)):
        # A made-up description would only mislead the embeddings.
        if only := [place for place, column in enumerate(columns) if column.kind != "text"]:
            entities, folder = pq.read_table(data / file), out / IMPUTERS / role
            own = settings.impute.model_copy(
                update={"kinds": {column.name: column.kind for column in columns}}
            )
            imputing.fit(features_of(entities, columns, own.missing), own, settings.data.seed, only, folder)
            whole = fill_entities(entities, columns, load_filler(folder), partial(imputing.fills, folder))
            pq.write_table(whole, out / file)
