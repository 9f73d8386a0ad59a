"""How items' text becomes vectors."""

from pydantic import NonNegativeInt

from raysys.section import Section


class KnowledgeSettings(Section):
    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    """A sentence encoder or a causal model, as a hub id or a folder. `llm` is `llm.model` in `llm.bits`.
    `none` reads no text, which is quicker, but retrieves only recent items and knows less of new ones."""
    revision: str | None = None
    """The hub revision; by default the cached one, or else the latest."""
    dimensions: NonNegativeInt = 64
    """Principal components to keep; 0 keeps the whole hidden layer."""
