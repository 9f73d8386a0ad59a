"""Measurements behind docs/results.md. Each is a module to run with `python -m`."""
