"""The stages of a run, on Ray Data and Ray Train."""
