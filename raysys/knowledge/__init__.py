"""Item text, its embeddings, and search over the catalog."""
