"""Experiments that compare methods on your data."""
