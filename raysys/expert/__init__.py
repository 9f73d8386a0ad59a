"""The graph attention networks."""
