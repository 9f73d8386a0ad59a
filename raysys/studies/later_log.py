"""`raysys evaluate`: a trained model on a later log, beside the scores that another ranker logged."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from raysys.arrays import Array
from raysys.ctr.predictor import Predictor
from raysys.data.prepare import prepare
from raysys.data.roles import matching
from raysys.data.schema import Column, Split
from raysys.data.tables import read_table
from raysys.errors import InputError
from raysys.features.build import Log
from raysys.features.samples import draw_runs
from raysys.metrics.intervals import estimate, paired_gain
from raysys.metrics.scores import user_auc
from raysys.pipeline.settings import Settings
from raysys.storage import Location


def evaluate(
    run: Location,
    log: Location,
    against: str | None = None,
    *,
    items: Location | None = None,
    users: Location | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Score each row of `log` with the history before it, and measure that. `against` names logged scores."""
    predictor = Predictor.load(run)
    predictor = predictor.knowing(
        items=read_table(str(items)) if items else None, users=read_table(str(users)) if users else None
    )
    later = _read(predictor, str(log), against, settings or {})
    if later.items["title"].null_count < len(later.items):
        names = ["item", "title", *(column.name for column in later.summary.columns.item_columns)]
        predictor = predictor.knowing(items=later.items.rename_columns(names))
    events, notes = later.events, [*later.summary.notes]
    table = pa.table(
        {
            "user": later.users["id"].take(events["user"] - 1),
            "item": later.items["id"].take(events["item"] - 1),
        }
    )
    timed, store = predictor.store.constants.columns.timed, predictor.store
    new = events["time"] > store.clock.time[-1] if timed else ~_known(predictor, table)
    if events["sampled"].any():
        new &= ~(events["sampled"] & _known(predictor, table))
    rows = np.flatnonzero(new & (events["split"] >= Split.TRAIN))
    if old := int((~new & ~events["sampled"]).sum()):
        notes.append(
            f"Left out {old:,} events of the {'period' if timed else 'log'} that the run was made from."
        )
    logged = later.context[_key(later, against)].to_numpy() if against else None
    if logged is not None and (blank := np.isnan(logged[rows])).any():
        notes.append(f"Left out {blank.sum():,} rows that have no {against}.")
        rows = rows[~blank]
    if not len(rows):
        raise InputError(f"{log} has nothing to evaluate on. {notes[-1]} Give a log of later events.")
    if timed:
        history = table.append_column("rating", [events["rating"]])
        history = history.append_column("timestamp", [pa.array(events["time"], pa.timestamp("us", "UTC"))])
        predictor = predictor.knowing(history=history.filter(new & ~events["sampled"]))
    # A row is asked about at the moment its request was opened.
    pairs = table.append_column(
        "time", [pa.array(events["time"][events["horizon"]], mask=np.full(len(new), not timed))]
    )
    for column in store.constants.columns.context_columns:
        pairs = pairs.append_column(column.key, later.context[_key(later, column.name)])

    def measured(rows: Array, *scorers: Any) -> dict[str, Any]:
        scores = {scorer: predictor.score_pairs(pairs.take(rows), scorer) for scorer in scorers}
        scores |= {} if logged is None else {"logged": logged[rows]}
        return _measured(events["label"][rows], events["user"][rows], scores)

    result = {"model": predictor.version, "test": measured(rows, "expert"), "notes": notes}
    if llm := predictor.llm_for(None):
        rows, own = rows[np.argsort(events["user"][rows], kind="stable")], llm.card.settings
        result["llm_rows"] = measured(
            rows[draw_runs(events["user"][rows], own.test_samples, own.run_length, 0)], "expert", "llm"
        )
    return result


def _read(predictor: Predictor, log: str, against: str | None, overrides: Mapping[str, Any]) -> Log:
    """By the rules of the training log. The logged scores come along as one more column of context."""
    schema = predictor.store.constants.columns
    if against and schema.feedback == "positives":
        raise InputError(
            "This model's negatives are sampled, so they have no logged scores. Leave --against out."
        )
    context = {column.name: column.kind for column in schema.context_columns}
    if against and any(context[name] != "number" for name in matching(list(context), [against])):
        raise InputError(f"{against} is context of this model, and not a number. Name the column of scores.")
    context |= {against: "number"} if against else {}
    # A log of positives has no label, whatever its columns are called.
    off = ["rating", "event"] * (schema.feedback == "positives") + ["timestamp"] * (not schema.timed)
    rules = {
        "context": list(context),
        "kinds": context,
        "protocol": "production",
        "positive": [kind for kind, positive in schema.events.items() if positive],
        "positive_above": schema.positive_above if schema.feedback == "ratings" else None,
        "columns": dict.fromkeys(off, ""),
    }
    resolved = Settings.resolve(overrides={"data": rules} | dict(overrides)).data
    with TemporaryDirectory(prefix="raysys-") as folder:
        prepare(log, resolved, Path(folder), schema)
        return Log.read(Path(folder))


def _key(log: Log, name: str) -> str:
    (found, *_) = matching([column.name for column in log.summary.columns.context_columns], [name])
    return Column(name=found, kind="number").key


def _known(predictor: Predictor, pairs: pa.Table) -> Array:
    store, width = predictor.store, len(predictor.store.item_names)
    owners = np.repeat(np.arange(len(store.user_names)), np.diff(store.histories.start))
    asked = store.user_rows(pairs["user"]).astype(np.int64) * width + store.item_rows(pairs["item"])
    return np.isin(asked, owners * width + store.histories.item)


def _measured(label: Array, user: Array, scorers: dict[str, Array]) -> dict[str, Any]:
    """Each scorer's metrics, and its paired gains over the logged scores, or else over the expert."""
    base = "logged" if "logged" in scorers else "expert"
    # A ranker's scores need not be probabilities, and then only their order means anything.
    odds = bool(((scorers[base] >= 0) & (scorers[base] <= 1)).all())

    def kept(name: str, found: dict[str, Any]) -> dict[str, Any]:
        return found if odds or name != base else {"auc": found["auc"]}

    return {
        "rows": len(label),
        "users": len(np.unique(user)),
        "scorers": {
            name: kept(name, estimate(label, scores, user))
            | {"user_auc": None if np.isnan(auc := user_auc(label, scores, user)) else auc}
            for name, scores in scorers.items()
        },
        "base": base,
        "gains": {
            name: kept(base, paired_gain(label, scores, scorers[base], user))
            for name, scores in scorers.items()
            if name != base
        },
    }
