"""A subgraph against a case that is small enough to work out."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from raysys.data.schema import Column
from raysys.expert.dgl_engine import heterograph
from raysys.expert.paper import PaperExpert
from raysys.expert.settings import ExpertSettings
from raysys.features.settings import FeatureSettings
from raysys.features.subgraphs import subgraphs
from raysys.features.vocabulary import Vocabulary
from tests import logs

GENRES = {"1": "Action|Comedy", "2": "Drama", "3": "Comedy|Drama", "4": "Action"}


@pytest.fixture(scope="module")
def small(build):
    # Users and items have the same ids, and the catalog is in another order than the log.
    rows = [("1", "3", 5), ("2", "1", 2), ("1", "1", 1), ("1", "4", 4)]
    rows += [(str(n % 3 + 2), str(n % 4 + 1), n % 5 + 1) for n in range(24)]
    log = pd.DataFrame(rows, columns=["user", "item", "rating"])
    log["timestamp"] = logs.START + 100 * np.arange(len(log))
    items = pd.DataFrame(list(GENRES.items())[::-1], columns=["item", "genres"])
    built = build(log, items, shape=FeatureSettings(recent=3, retrieved=0))
    samples = built.samples()
    return built.store, subgraphs(built.store, samples[samples.position == 3])


def test_nodes_and_edges_are_those_of_the_log(small):
    store, graph = small
    (field,) = store.constants.items.fields

    def genres(node):
        return "|".join(sorted(field.values[token - 2] for token in graph.item_tokens_NT[node] if token))

    assert graph.present_BS.tolist() == [[True, True, False]]
    assert genres(graph.target_B[0]) == GENRES["4"]
    assert [genres(node) for node in graph.neighbours_BS[0, :2]] == [GENRES["1"], GENRES["3"]]
    assert [store.constants.levels[level] for level in graph.level_BS[0, :2]] == [1, 5]
    assert graph.seconds_BS[0, :2].tolist() == [100, 300]


def test_each_item_is_wired_to_its_user_and_its_own_features(small):
    store, graph = small
    wired = heterograph(PaperExpert(store.constants, ExpertSettings()).nodes(graph).present_BK)
    assert {
        name: list(zip(*(end.tolist() for end in wired.edges(etype=name)), strict=True))
        for name in wired.etypes
    } == {
        "interacted": [(0, 0), (0, 1), (0, 2)],
        "clicked_by": [(0, 0), (1, 0), (2, 0)],
        "belongs_to": [(0, 0), (1, 1), (2, 2)],
        "has_instance": [(0, 0), (1, 1), (2, 2)],
    }


def test_users_and_items_share_no_embedding_row(small):
    store, graph = small
    expert = PaperExpert(store.constants, ExpertSettings())
    before = expert.nodes(graph)
    expert.user_id.weight.data += 1
    after = expert.nodes(graph)
    assert after.items_BKD.equal(before.items_BKD)
    assert not after.user_BD.equal(before.user_BD)


def test_unseen_and_missing_values_take_their_own_fields_unknown_token():
    columns = [Column(name="size", kind="category"), Column(name="tags", kind="multi")]

    def table(sizes, tags):
        return pa.table({"column:size": sizes, "column:tags": tags})

    vocabulary = Vocabulary.fit(columns, table(["S", "S", "L", "L"], [["S", "x"], ["S"], ["x"], None]))
    tokens = vocabulary.encode(table(["S", "XXL", None], [["x", "S"], ["new"], None]))
    assert tokens.tolist() == [[3, 6, 5], [1, 4, 0], [1, 4, 0]]
    assert vocabulary.unknown.tolist() == [1, 4, 0]
