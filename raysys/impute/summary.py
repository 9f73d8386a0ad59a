"""What an imputer does for each column, as a table."""

import pandas as pd

from raysys.impute.fields import Field
from raysys.impute.filler import Filler, Plan

DAY = 86_400e6


def summarise(filler: Filler) -> pd.DataFrame:
    """`error` is on held-out cells, and `mean_error` is that of the mean or the most frequent value."""
    rows = [_row(field, filler.plans.get(place)) for place, field in enumerate(filler.fields)]
    return pd.DataFrame(rows, columns=["column", "kind", "method", "measure", "error", "mean_error"])


def _row(field: Field, plan: Plan | None) -> tuple[object, ...]:
    if plan is None:
        return field.name, "empty" if field.empty else field.kind, None, None, None, None
    shares = sorted(plan.weights.items(), key=lambda share: -share[1])
    method = ", ".join(f"{name} {weight:.0%}" for name, weight in shares) if len(shares) > 1 else shares[0][0]
    measure = {"number": "RMSE", "date": "RMSE in days", "multi": "1 - F1"}.get(field.kind, "share wrong")
    errors = (
        error and error / (DAY if field.kind == "date" else 1) for error in (plan.error, plan.mean_error)
    )
    return field.name, field.kind, method, measure, *errors
