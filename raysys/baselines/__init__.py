"""The models that a run is compared against, and the variants that its studies need."""
