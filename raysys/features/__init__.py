"""From a history to retrieved items, running statistics and a subgraph."""
