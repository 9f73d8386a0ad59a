"""Does a backbone obey a masked pack? One that does not would leak labels between questions."""

import numpy as np
import torch
from torch import Tensor

from raysys.llm.backbone import Backbone
from raysys.llm.pack import Question, Tokens, masked_pack

LINE = 12
# The largest relative change of the hidden state that rounding explains.
EXACT, ROUNDED = 1e-3, 0.1


@torch.no_grad()
def obeys_mask(backbone: Backbone) -> bool:
    """Changing hidden lines must not move an answer at all, and alone must equal packed.

    Convolutions and recurrences fail the first test. Models that take positions from a token's index, or
    that limit attention to a window of indices, fail the second.
    """
    text = backbone.tokenizer("One may like this film, and another that book, for 2 or 3 reasons.")[
        "input_ids"
    ]
    random = np.random.default_rng(0)
    header, mine, question, *others = (random.choice(text, LINE).tolist() for _ in range(3 + 32))
    vector_1D = backbone.embeddings(torch.tensor(text[-1:], device=backbone.device))

    def answer(hidden: list[Tokens]) -> Tensor:
        half = len(hidden) // 2
        lines = [*hidden[:half], mine, *hidden[half:]]
        pack = masked_pack(header, lines, [Question(question, 1, [half])], LINE)
        hidden_1D: Tensor = backbone(pack, vector_1D)
        return hidden_1D.float()

    try:
        alone, packed, changed = answer([]), answer(others[:16]), answer(others[16:])
    except RuntimeError, TypeError, ValueError, IndexError:
        return False  # It takes no 4-D mask or no positions.
    tolerance = EXACT if backbone.dtype == torch.float32 and not backbone.quantised else ROUNDED
    size = alone.norm()
    return bool((changed - packed).norm() <= 1e-6 * size and (packed - alone).norm() <= tolerance * size)
