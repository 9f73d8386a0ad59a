"""Tiny random language models with tokenizers of their own, so that tests need no download."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    PreTrainedTokenizerFast,
)

from tests.logs import GENRES, WORDS

PHRASES = [
    "A user's ratings: liked? Yes No Answer: (rated 1 2 3 4 5) Title is Genres",
    "Earlier items of this user that are like the new one. The user's latest items, oldest first",
    "A graph network's summary of the user. The new item. Will the user like it? Answer Yes or No.",
    *WORDS,
    *(f" {word}" for word in WORDS + GENRES),
]
CHAT = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}<s>assistant\n\n"
_SMALL = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
CONFIGS = {
    "llama": _SMALL | {"num_key_value_heads": 2, "initializer_range": 0.1},
    "gpt2": {"n_embd": 64, "n_layer": 2, "n_head": 4, "initializer_range": 0.1},
    # A convolution mixes neighbouring tokens, whatever the mask says.
    "lfm2": _SMALL | {"num_key_value_heads": 2, "layer_types": ["conv", "full_attention"]},
    "bert": _SMALL | {"num_hidden_layers": 1, "initializer_range": 0.1},
    "t5": {
        "d_model": 32,
        "d_kv": 16,
        "d_ff": 64,
        "num_layers": 1,
        "num_heads": 2,
        "decoder_start_token_id": 0,
    },
}
KINDS = {"bert": AutoModel, "t5": AutoModelForSeq2SeqLM}


def save_backbone(architecture, folder):
    """Llama's tokenizer splits as SentencePiece does and has a chat template; the others are GPT-2's kind."""
    llama = architecture == "llama"
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace() if llama else pre_tokenizers.ByteLevel(False)
    tokenizer.decoder = decoders.Metaspace() if llama else decoders.ByteLevel()
    alphabet = [*map(chr, range(33, 127)), "\n"] if llama else pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=600,
        special_tokens=["<unk>", "<s>", "</s>"],
        initial_alphabet=alphabet,
        show_progress=False,
    )
    tokenizer.train_from_iterator(PHRASES, trainer)
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        bos_token="<s>" if llama else None,
        eos_token="</s>",
        chat_template=CHAT if llama else None,
    ).save_pretrained(folder)
    config = AutoConfig.for_model(
        architecture, vocab_size=600, bos_token_id=1, eos_token_id=2, **CONFIGS[architecture]
    )
    torch.manual_seed(0)
    KINDS.get(architecture, AutoModelForCausalLM).from_config(config).save_pretrained(folder)
    return str(folder)
