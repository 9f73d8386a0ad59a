"""The shape of a sample's subgraph."""

from pydantic import Field

from raysys.section import Section


class FeatureSettings(Section):
    impute: bool = False
    """Fill the holes in the items' and users' tables first, as the `impute` section says."""
    recent: int = Field(30, ge=1, le=500)
    """How many of the user's latest events a sample holds."""
    retrieved: int = Field(15, ge=0, le=500)
    """How many earlier items nearest to the target it holds."""
    pooled: int = Field(256, ge=1, le=5000)
    """How many of the latest events the extended expert sums into the user's taste."""
    liked: int = Field(10, ge=0, le=500)
    """How many of the latest positive events it also holds, where under 20% of events are positive."""
