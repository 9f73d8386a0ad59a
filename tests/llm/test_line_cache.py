from concurrent.futures import ThreadPoolExecutor
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
import torch

from raysys.knowledge.pretrained import Pretrained
from raysys.llm.backbone import Backbone
from raysys.llm.pack import Question, masked_pack
from raysys.llm.settings import BackboneSettings
from raysys.training.hardware import best_device
from raysys.training.weights import trainable

VECTORS = torch.randn(2, 64, generator=torch.Generator().manual_seed(0)).to(best_device()) / 10


def pack(seed):
    """Few distinct tokens, so that lines start alike, within a pack and across packs."""
    random = np.random.default_rng(seed)
    lines = [random.integers(3, 7, random.integers(1, 8)).tolist() for _ in range(random.integers(40))]
    reads = [np.flatnonzero(random.random(len(lines)) < 0.4) for _ in VECTORS]
    return masked_pack([5, 3 + seed % 2], lines, [Question([4, 0, 7], 1, some) for some in reads], 8)


@pytest.fixture(scope="module", params=["llama", "gpt2"])
def frozen(request, backbone):
    @cache
    def frozen(cache_mib):
        source = Pretrained.find(backbone(request.param), None, "model")
        model = Backbone(source, BackboneSettings(), training=False)
        model.freeze(cache_mib)
        return model

    return frozen


@torch.inference_mode()
def answer(model, seed):
    return model(pack(seed), VECTORS)


def test_a_cache_that_overflows_changes_no_answer(frozen):
    cached, sizes = frozen(1), []
    for seed in range(160):
        torch.testing.assert_close(answer(cached, seed), answer(frozen(0), seed), atol=1e-4, rtol=0)
        sizes.append(len(cached.cache))
    assert min(np.diff(sizes)) < 0 == len(frozen(0).cache)
    assert cached.cache.nbytes == 2**20


def test_a_line_is_computed_once(frozen):
    answer(frozen(2), 3)
    with frozen(2).cache.visit(pack(3), best_device()) as visit:
        assert len(visit.fresh_F) == 6 < pack(3).first_question


def test_an_interrupted_pass_leaves_nothing_half_written(frozen):
    cached = frozen(3)
    with patch.object(cached, "_hidden", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        answer(cached, 3)
    torch.testing.assert_close(answer(cached, 3), answer(frozen(0), 3), atol=1e-4, rtol=0)


def test_threads_can_share_a_cache(frozen):
    cached, plain = frozen(1), frozen(0)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda seed: answer(cached, seed), range(24)))
    torch.testing.assert_close(found, [answer(plain, seed) for seed in range(24)], atol=1e-4, rtol=0)


@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_training_on_cached_lines_has_the_gradients_of_one_plain_pass(backbone, architecture, checkpointing):
    def gradients(cache_mib, plain_lines=True):
        torch.manual_seed(0)
        source = Pretrained.find(backbone(architecture), None, "model")
        settings = BackboneSettings(precision="float32", gradient_checkpointing=checkpointing)
        model = Backbone(source, settings, training=True, plain_lines=plain_lines)
        model.start_cache(cache_mib * plain_lines)
        weights, found = list(trainable(model).values()), []
        model.train(architecture == "llama")  # GPT-2 has dropout.
        for seed in (3, 4, 3, 5):
            with torch.no_grad():
                for weight in weights:
                    weight.normal_(0, 0.1)
            hidden = model(pack(seed), VECTORS)
            found += [hidden, *torch.autograd.grad((hidden * VECTORS).sum(), weights), answer(model, seed)]
        assert bool(len(model.cache)) == bool(cache_mib and plain_lines)
        return found

    cached = gradients(1)
    torch.testing.assert_close(cached, gradients(0), atol=1e-4, rtol=1e-3)
    assert not torch.allclose(cached[0], gradients(1, plain_lines=False)[0], atol=1e-2)
