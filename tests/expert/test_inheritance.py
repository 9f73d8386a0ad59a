"""An expert's weights, carried over to a longer log."""

import numpy as np
import pandas as pd
import pytest
import torch

from raysys.expert.model import build_expert, inherited_weights, save_expert
from raysys.expert.settings import ExpertSettings
from raysys.features.build import fit_constants
from raysys.features.roster import Roster
from tests import logs


@pytest.mark.parametrize("architecture", ["extended", "paper"])
def test_inherited_rows_follow_their_ids_and_values(built, build, architecture, tmp_path):
    log, items, users = logs.planted()
    items = pd.concat(
        [items, pd.DataFrame({"item": ["0", "00"], "genres": "Aaa", "price": 1})], ignore_index=True
    )
    first = pd.DataFrame(
        {"user": "a", "item": ["0", "00"] * 4, "rating": 3, "timestamp": np.arange(8) + 10**9}
    )
    grown = build(pd.concat([first, log]), items, users)
    grown = logs.built_from(grown.log, fit_constants(grown.log, 8, logs.SHAPE, built.store.constants))
    rows = Roster.of(grown.store).rows_in(Roster.of(built.store))
    old, new = built.store, grown.store
    names = old.item_names["id"][1:]
    before, after = old.item_rows(names), new.item_rows(names)
    assert (new.items.id[after] != old.items.id[before]).all()
    np.testing.assert_array_equal(rows["item_id"][new.items.id[after]], old.items.id[before])
    np.testing.assert_array_equal(
        rows["item_fields.table"][new.items.tokens[after]], old.items.tokens[before]
    )
    assert rows["item_id"][new.items.id[new.item_row["00"]]] == 0
    assert (
        rows["item_fields.table"][new.items.tokens[new.item_row["00"], 0]] == old.constants.items.unknown[0]
    )

    settings = ExpertSettings(architecture=architecture)
    save_expert(earlier := build_expert(old.constants, settings), tmp_path / "expert")
    later = build_expert(new.constants, settings)
    assert not later.load_state_dict(
        inherited_weights(tmp_path / "expert", rows), strict=False
    ).unexpected_keys
    torch.testing.assert_close(
        later.item_id.weight[new.items.id[after]], earlier.item_id.weight[old.items.id[before]]
    )
