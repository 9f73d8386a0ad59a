"""Filling the holes in a table, with a language model and with classical methods."""
