import numpy as np
import pyarrow as pa
import pytest
import torch
from transformers import AutoModel

from raysys.data.schema import Column
from raysys.errors import InputError
from raysys.knowledge.encoder import TextEncoder
from raysys.knowledge.index import CatalogIndex
from raysys.knowledge.pretrained import Pretrained
from raysys.knowledge.reduction import Reduction
from raysys.knowledge.texts import describe_items


def test_an_item_is_described_by_the_features_that_it_has():
    items = pa.table(
        {"title": ["Heat", None], "column:tags": [["a", "b"], None], "column:year": [1995.0, None]}
    )
    columns = [Column(name="tags", kind="multi"), Column(name="year", kind="number")]
    assert describe_items(items, columns) == ["Title is Heat. Tags is a, b. Year is 1995.", ""]


def test_an_embedding_is_the_mean_of_the_last_hidden_layer(backbone):
    source, texts = Pretrained.find(backbone("llama"), None, "model"), ["Night", "Iron Storm", "Glass River"]
    model, tokenizer = AutoModel.from_pretrained(source.name), source.tokenizer()
    with torch.no_grad():
        alone = [model(torch.tensor([tokenizer.encode(text)]))[0][0].mean(0) for text in texts]
    np.testing.assert_allclose(TextEncoder(source, 0)(texts), torch.stack(alone), atol=1e-4)


def test_a_model_loads_without_kernels_from_the_hub(backbone):
    source = Pretrained.find(backbone("llama"), None, "model")
    assert AutoModel.from_pretrained(source.name).use_kernels
    assert not TextEncoder(source, 0).model.use_kernels


def test_reduction_keeps_the_main_directions_at_unit_length():
    random = np.random.default_rng(0)
    plane = random.normal(size=(50, 2))
    plane -= plane.mean(0)
    raw = (plane @ np.linalg.qr(random.normal(size=(9, 2)))[0].T + 5).astype(np.float32)
    reduced = Reduction.fit(raw, 2)(raw, np.r_[False, np.ones(50, bool)])
    plane /= np.linalg.norm(plane, axis=1, keepdims=True)
    assert not reduced[0].any()
    np.testing.assert_allclose(reduced[1:] @ reduced[1:].T, plane @ plane.T, atol=2e-3)


def test_the_index_equals_a_sort():
    vectors, rows = np.random.default_rng(0).normal(size=(60, 8)).astype(np.float32), np.arange(0, 60, 2)
    found, _ = CatalogIndex(vectors, rows).search(vectors[:5], 99)
    np.testing.assert_array_equal(found, rows[np.argsort(-vectors[:5] @ vectors[rows].T)])


@pytest.mark.parametrize("name", ["", "no/such/folder"])
def test_a_wrong_model_names_its_setting(tmp_path, name):
    with pytest.raises(InputError, match=r"^llm\.model: "):
        Pretrained.find(name or str(tmp_path), None, "llm.model")
