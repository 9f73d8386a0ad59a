"""Measurements behind the docs. Each is a module to run with `python -m`."""
