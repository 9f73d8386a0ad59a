"""`raysys compare`: baselines and studies on a finished run's own samples."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from raysys.baselines import catalog
from raysys.baselines.catalog import EMBEDDINGS, ENTRIES, MODELS, STUDIES
from raysys.baselines.records import FOLDER, Terms
from raysys.errors import InputError
from raysys.files import full_disk_explained, recover
from raysys.knowledge.pretrained import Pretrained
from raysys.pipeline.cluster import Cluster
from raysys.pipeline.display import Display
from raysys.pipeline.run_folder import RunFolder
from raysys.pipeline.settings import Settings
from raysys.pipeline.stages import Stages
from raysys.report.evidence import Evidence
from raysys.report.publishing import Findings, publish_report
from raysys.storage import Location, Place
from raysys.studies.attempts import attempt_in_turn
from raysys.studies.orders import Order, budget_of

if TYPE_CHECKING:
    import pandas as pd

# On so few, the trials end before Ray would have started.
SMALL_SAMPLES = 10_000
_CHANGEABLE = ("compare", "ray", "llm")


@dataclass(frozen=True)
class Comparison:
    findings: Findings
    failures: dict[str, str]
    """The cause of each failure, by model."""

    @property
    def table(self) -> pd.DataFrame:
        """The content of `compare.parquet`."""
        return self.findings.table.to_pandas()


def compare(
    run: Location,
    models: str | Iterable[str] | None = None,
    studies: str | Iterable[str] | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    address: str | None = None,
    quiet: bool = False,
) -> Comparison:
    """Train what the run has no result for yet, and write its `compare.parquet` and `report.html`.

    With neither `models` nor `studies`, a quick set runs. `settings` is like `--set`.
    """
    asked = catalog.chosen(studies or [], STUDIES, {"all": list(STUDIES)}, "study")
    tuned = catalog.chosen(models or ([] if asked else ["quick"]), MODELS, catalog.MODEL_GROUPS, "model")
    names = [
        *tuned,
        *(name for study in asked for name in STUDIES[study]),
        *[EMBEDDINGS] * (EMBEDDINGS in asked),
    ]
    events = Evidence.of(place := Place.of(run)).metrics["data"]["interactions"]
    resolved, terms = _settings(place, settings or {})
    with (
        full_disk_explained(),
        RunFolder.claim(place, Display(quiet=quiet)) as folder,
        Cluster(address, resolved.ray, place / "ray.log", folder.display) as cluster,
    ):
        cluster.require_shared(place, written=True)
        if not place.remote:
            recover(Path(place / FOLDER))
        terms.save(place)
        trials = {name: resolved.compare.trials if name in tuned and name != "bias" else 1 for name in names}
        failures = _run_trials(trials, Stages(folder, cluster, resolved, events))
        folder.check_lock()
        return Comparison(publish_report(place), failures)


def _settings(run: Place, overrides: Mapping[str, Any]) -> tuple[Settings, Terms]:
    """The run's settings, then the last comparison's, then these. Tuning is asked for each time."""
    with TemporaryDirectory(prefix="raysys-") as scratch:
        (config := Path(scratch, "config.toml")).write_bytes((run / config.name).read())
        before = Settings.resolve(config=config)
        after = Settings.resolve(config=config, overrides={**Terms.of(run).settings, **overrides})
    if fixed := [key for key, value in after if key not in _CHANGEABLE and value != getattr(before, key)]:
        raise InputError(
            f"The run has settled the settings of {fixed[0]}. Set those of {', '.join(_CHANGEABLE)}."
        )
    if after.llm.model != before.llm.model and after.llm.revision == before.llm.revision:
        after = after.model_copy(update={"llm": after.llm.model_copy(update={"revision": None})})
    changed = {
        f"{section}.{key}": value
        for section in ("compare", "llm")
        for key, value in getattr(after, section)
        if value != getattr(getattr(before, section), key) and key != "trials"
    }
    return after, Terms(
        settings=changed, budgets={name: budget_of(name, after) for name in (*ENTRIES, EMBEDDINGS)}
    )


def _run_trials(trials: dict[str, int], stages: Stages) -> dict[str, str]:
    run, display = stages.run.place, stages.run.display
    evidence, failures, orders = Evidence.of(run), {}, []
    for name, count in trials.items():
        try:
            source = _pretrained(name, stages)
        except InputError as error:
            failures[name] = str(error)
            continue
        wanted = [Order.of(name, n, run, evidence.stages, stages.settings, source) for n in range(count)]
        own = [kept.record for kept in evidence.trials if kept.record.name == name]
        done = {record.trial for record in own if record.source == wanted[0].record.source}
        if not (lacking := [order for order in wanted if order.record.trial not in done]):
            display.say(f"{name}: up to date")
        orders += lacking
    if not orders:
        return failures
    samples = evidence.metrics["data"]["samples"]["train"]
    brief = samples <= SMALL_SAMPLES and not any(order.pretrained for order in orders)
    with display.stage("compare"):
        if (brief or len(orders) == 1) and not stages.on_ray:
            return failures | attempt_in_turn(orders, display)
        from raysys.studies.tuner import run_orders

        return failures | run_orders(orders, stages.cluster, stages.run.checkpoints("compare", []))


def _pretrained(name: str, stages: Stages) -> Pretrained | None:
    if not (kind := name in ENTRIES and ENTRIES[name].pretrained):
        return None
    if kind == "llm":
        return stages.pretrained("llm")
    return stages.reachable(Pretrained.find(getattr(stages.settings.compare, kind), None, f"compare.{kind}"))
