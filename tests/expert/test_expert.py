import dgl
import numpy as np
import pytest
import torch
from scipy.special import expit

from raysys.expert.dgl_engine import DglExpert, heterograph
from raysys.expert.model import consult, load_expert, save_expert
from raysys.expert.paper import PaperExpert, time_encoding
from raysys.expert.pooling import plain_pool
from raysys.expert.settings import ExpertSettings
from raysys.expert.training import train_expert
from raysys.features.subgraphs import subgraphs
from raysys.metrics.scores import measure_all
from raysys.training.monitor import Monitor
from tests import logs

PAPER = ExpertSettings(architecture="paper", average_epochs=0, weight_decay=0, epochs=6)


def outputs_and_gradients(expert, graphs):
    expert.zero_grad()
    opinion = expert(graphs)
    (opinion.logit_B * torch.linspace(-1, 2, len(opinion.logit_B))).sum().backward()
    gradients = {
        name: torch.zeros_like(weight) if weight.grad is None else weight.grad
        for name, weight in expert.named_parameters()
    }
    return {"logit": opinion.logit_B, "token": opinion.token_BD, **gradients}


@pytest.fixture
def engines(built):
    torch.manual_seed(0)
    dense, on_dgl = (kind(built.store.constants, PAPER) for kind in (PaperExpert, DglExpert))
    on_dgl.load_state_dict(dense.state_dict())
    graphs = subgraphs(built.store, built.samples()[:200])
    assert {0, 2, 10} <= set(graphs.present_BS.sum(1).tolist())
    return outputs_and_gradients(dense, graphs), on_dgl, graphs


def test_dense_equals_dgl_in_outputs_and_gradients(engines):
    expected, on_dgl, graphs = engines
    assert expected["layers.0.attend_item_HD"].any()
    torch.testing.assert_close(outputs_and_gradients(on_dgl, graphs), expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("relation", ["interacted", "clicked_by", "belongs_to", "has_instance"])
def test_dense_differs_from_a_rewired_graph(engines, relation):
    expected, on_dgl, graphs = engines

    def rewired(present_BK):
        graph = heterograph(present_BK)
        edges = {kind: graph.edges(etype=kind) for kind in graph.canonical_etypes}
        sources, targets = edges[kind := graph.to_canonical_etype(relation)]
        return dgl.heterograph(edges | {kind: (sources.flip(0), targets)})

    on_dgl.graph = rewired
    assert not torch.allclose(on_dgl(graphs).logit_B, expected["logit"], atol=1e-3)


def test_the_compiled_pooling_equals_the_plain_one_that_a_gpu_gets(built, engines, monkeypatch):
    expected, on_dgl, graphs = engines
    monkeypatch.setattr("raysys.expert.paper.pool", plain_pool)
    (plain := PaperExpert(built.store.constants, PAPER)).load_state_dict(on_dgl.state_dict())
    torch.testing.assert_close(outputs_and_gradients(plain, graphs), expected, atol=1e-4, rtol=1e-3)


def test_time_encoding_is_the_papers_sinusoid():
    seconds, place = np.array([0.0, 61.0, 4e8]), np.arange(8)
    angles = seconds[:, None] / 10_000 ** (place / 8)
    expected = np.where(place % 2, np.cos(angles), np.sin(angles))
    np.testing.assert_allclose(time_encoding(torch.tensor(seconds)[None], 8)[0], expected, atol=1e-5)


@pytest.mark.parametrize(("settings", "least"), [(ExpertSettings(epochs=4), 0.85), (PAPER, 0.7)])
def test_a_planted_signal_is_learned_and_saved(built, tmp_path, settings, least):
    train, validation, test = built.splits()
    trained, _ = train_expert(built.store, train, validation, settings, 0, Monitor())
    logits = consult(trained, built.store, test).logit
    assert measure_all(test.label, expit(logits))["auc"] > least
    save_expert(trained, tmp_path / "expert")
    loaded = load_expert(tmp_path / "expert", built.store.constants, settings)
    np.testing.assert_array_equal(consult(loaded, built.store, test).logit, logits)


def test_seeds_differ_and_each_repeats(built):
    train, validation, test = built.splits()

    def logits(seed):
        trained, _ = train_expert(built.store, train, validation, ExpertSettings(epochs=1), seed, Monitor())
        return consult(trained, built.store, test).logit.tolist()

    assert logits(0) == logits(0) != logits(1)


def test_a_score_does_not_depend_on_its_batch(built, expert):
    samples = built.samples()[:40]
    alone = [consult(expert, built.store, samples[row : row + 1]).logit[0] for row in range(40)]
    np.testing.assert_allclose(consult(expert, built.store, samples).logit, alone, atol=1e-5)


def test_taste_is_learned_from_positives_and_ids_alone(build):
    built = build(logs.clustered())
    built.store.items.vectors[:] = 0
    train, validation, test = built.splits()
    trained, _ = train_expert(built.store, train, validation, ExpertSettings(), 0, Monitor())
    assert measure_all(test.label, expit(consult(trained, built.store, test).logit))["auc"] > 0.85
