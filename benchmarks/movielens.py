"""MovieLens 1M's ratings as a peer's user would read them, in the order of the benchmark protocol."""

import pyarrow.csv as csv

EARLIER_EVENTS = 5


def read_ratings(folder):
    """Sorted by user and then time. `position` is the place in the log, and `seen` that in the user's."""
    names = ["user", "a", "item", "b", "rating", "c", "time"]  # A single colon is the quicker separator.
    options = csv.ReadOptions(column_names=names), csv.ParseOptions(delimiter=":")
    log = csv.read_csv(folder / "ratings.dat", *options).select(names[::2]).to_pandas()
    log = log.sort_values(["time", "user", "item"], ignore_index=True).reset_index(names="position")
    log = log.sort_values("user", kind="stable", ignore_index=True)
    return log.assign(seen=log.groupby("user").cumcount())
