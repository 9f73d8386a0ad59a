"""The packed forward pass against one question at a time, and against plain Transformers."""

from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM

from raysys.knowledge.pretrained import Pretrained
from raysys.llm.backbone import Backbone
from raysys.llm.mask_check import obeys_mask
from raysys.llm.pack import Question, flat_pack, masked_pack
from raysys.llm.settings import BackboneSettings
from raysys.training.hardware import best_device

HEADER, SPAN = [5, 6, 7], 9
TOKENS = st.lists(st.integers(3, 300), min_size=2, max_size=SPAN)
LINES = np.random.default_rng(0).integers(3, 300, (30, 6)).tolist()
QUESTIONS = [Question([9, 8, 0, 7], 2, [0, 3, 29]), Question([4, 0, 7], 1, [3, 10, 11]), Question([0, 7], 0)]
VECTORS = torch.randn(4, 64, generator=torch.Generator().manual_seed(0)).to(best_device()) / 10


@pytest.fixture(scope="module")
def load(backbone):
    @cache
    def load(architecture, precision="float32"):
        settings = BackboneSettings(precision=precision, lora_targets=["q_proj"] * (architecture == "lfm2"))
        return Backbone(Pretrained.find(backbone(architecture), None, "model"), settings, training=True)

    return load


@pytest.fixture(scope="module", params=["llama", "gpt2"])
def model(request, load):
    return load(request.param)


@torch.no_grad()
def answers(model, lines, questions, **changes):
    pack = masked_pack(HEADER, lines, questions, SPAN)
    return model(
        pack._replace(**{name: change(pack) for name, change in changes.items()}), VECTORS[: len(questions)]
    )


@given(st.data())
def test_packed_equals_one_at_a_time(model, data):
    lines = data.draw(st.lists(TOKENS, min_size=1, max_size=25))
    reads = st.lists(st.integers(0, len(lines) - 1), max_size=6, unique=True)
    questions = data.draw(
        st.lists(st.builds(Question, TOKENS, st.integers(0, 1), reads), min_size=1, max_size=4)
    )
    packed = answers(model, lines, questions)
    for row, question in enumerate(questions):
        own = [lines[line] for line in question.lines]
        pack = masked_pack(HEADER, own, [question._replace(lines=range(len(own)))], SPAN)
        torch.testing.assert_close(model(pack, VECTORS[row : row + 1])[0], packed[row], atol=1e-4, rtol=0)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_changing_a_hidden_line_moves_no_score(load, architecture, precision):
    model, changed = load(architecture, precision), [[1] * 6, *LINES[1:]]
    moved = (answers(model, changed, QUESTIONS) != answers(model, LINES, QUESTIONS)).any(1)
    assert moved.tolist() == [True, False, False]

    unmasked = {"visible_TT": lambda pack: np.tril(np.ones_like(pack.visible_TT))}
    moved = answers(model, changed, QUESTIONS, **unmasked) != answers(model, LINES, QUESTIONS, **unmasked)
    assert moved.any(1).all()


def by_transformers(source, ids, slots, vectors, **layout):
    """Computed on the CPU."""
    plain = AutoModelForCausalLM.from_pretrained(source, attn_implementation="eager").base_model
    inputs = plain.get_input_embeddings()(torch.tensor(ids)).index_copy(0, torch.tensor(slots), vectors.cpu())
    return plain(inputs_embeds=inputs[None], **layout)[0][0].to(vectors)


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_block_attention_equals_eager_attention_in_outputs_and_gradients(load, backbone, architecture):
    pack, vectors = masked_pack(HEADER, LINES, QUESTIONS, SPAN), VECTORS[:3].clone().requires_grad_()
    mask = torch.tensor(np.where(pack.visible_TT, 0, -1e9), dtype=torch.float32)[None, None]
    layout = {"attention_mask": mask, "position_ids": torch.tensor(pack.positions_T)[None]}
    plain = by_transformers(backbone(architecture), pack.ids_BT[0], pack.slots_Q, vectors, **layout)
    sides = [load(architecture)(pack, vectors), plain[pack.answers_Q]]
    ours, theirs = ([side, *torch.autograd.grad((side * VECTORS[3]).sum(), vectors)] for side in sides)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "lfm2"])
def test_padded_flat_prompts_equal_plain_transformers(load, backbone, architecture):
    batched = load(architecture)(flat_pack(QUESTIONS), VECTORS[:3])
    for row, (tokens, slot, _) in enumerate(QUESTIONS):
        alone = by_transformers(backbone(architecture), tokens, [slot], VECTORS[row : row + 1])
        torch.testing.assert_close(batched[row], alone[-1], atol=1e-4, rtol=0)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_mask_check_tells_attention_from_convolution(load, precision):
    assert [obeys_mask(load(name, precision)) for name in ("llama", "gpt2", "lfm2")] == [True, True, False]
