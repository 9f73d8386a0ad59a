"""From a log to a trained model: the stages of ELCoRec, in order."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import pyarrow.parquet as pq
import tomli_w

from raysys.ctr.folder import EncoderCard, LlmCard
from raysys.data.schema import ITEMS, Split, Summary
from raysys.errors import InputError, suggestion
from raysys.files import full_disk_explained
from raysys.knowledge.texts import describe_items
from raysys.pipeline.cluster import Cluster
from raysys.pipeline.display import Display
from raysys.pipeline.earlier import Earlier, first_new, read_roster
from raysys.pipeline.export import Parts, export_model
from raysys.pipeline.holdout import Holdout
from raysys.pipeline.results import publish_results
from raysys.pipeline.run_folder import RunFolder
from raysys.pipeline.sample_set import SampleSet
from raysys.pipeline.settings import Settings
from raysys.pipeline.stages import Stages
from raysys.storage import Place

type Until = Literal["embeddings", "samples", "expert"]

UNTIL = ("embeddings", "samples", "expert")


@dataclass(frozen=True)
class Run:
    """A finished run. It can stand for its path, as in `Predictor.load(run)`."""

    path: Path | str
    """A URI is text."""
    metrics: dict[str, Any]
    """The content of `metrics.json`; empty where the run stopped before the expert."""
    seconds: dict[str, float]
    """How long each stage took that was not skipped."""

    def __fspath__(self) -> str:
        return str(self.path)


def train(
    data: str | Path,
    out: str | Path,
    *,
    preset: str = "cpu",
    config: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    until: Until | None = None,
    impute: bool = False,
    refit: bool = False,
    start_from: str | PathLike[str] | None = None,
    address: str | None = None,
    quiet: bool = False,
    **data_settings: Any,
) -> Run:
    """Train on `data` into the run folder `out`, skipping the stages that are up to date.

    `settings` is like `--set`: `{"expert.epochs": 5}`. Other keywords are settings of the `data` section,
    such as `items`, `users`, `columns` and `positive_above`. `start_from` is `--from`.
    """
    overrides = {**(settings or {}), **_in_data(data_settings)} | (
        {"features.impute": True} if impute else {}
    )
    resolved = Settings.resolve(preset, config, overrides)
    if until is not None and until not in UNTIL:
        raise InputError(f"A run cannot stop at {until}. {suggestion(until, UNTIL)}")
    if refit and until in ("embeddings", "samples"):
        raise InputError(f"--refit needs an expert, and --until {until} stops before it. Leave one out.")
    earlier = None if start_from is None else Earlier.open(start_from)
    resolved = earlier.pinned(resolved) if earlier else resolved
    with (
        full_disk_explained(),
        RunFolder.claim(out, Display(quiet=quiet)) as run,
        Cluster(address, resolved.ray, run.place / "ray.log", run.display) as cluster,
    ):
        cluster.require_shared(run.place, written=True)
        if cluster.joined:
            run.before_work = cluster.connect  # What is wrong with a cluster is said before any work is done.
        metrics = _run_stages(str(data), Stages(run, cluster, resolved), until, earlier, refit)
        run.prune()
    return Run(os.fspath(run.place) if run.place.remote else Path(run.place), metrics, run.seconds)


def _run_stages(
    source: str, stages: Stages, until: Until | None, earlier: Earlier | None, refit: bool
) -> dict[str, Any]:
    run, settings = stages.run, stages.settings
    data = stages.data(source)
    summary = Summary.load(data.fetch())
    for note in summary.notes:
        run.display.say(f"  {note}")
    # What would fail late is tried first.
    backbone = None if until else stages.pretrained("llm")
    if settings.expert.engine == "dgl":
        from raysys.expert.dgl_engine import require_dgl

        require_dgl()

    if settings.features.impute:
        data = stages.impute(data)
    texts = describe_items(pq.read_table(data.fetch() / ITEMS), summary.columns.item_columns)
    encoder, start = stages.encoder(texts), None
    if earlier:
        earlier.check(read_roster(start := stages.earlier(earlier)), summary.columns, settings, encoder)
    embeddings = stages.embeddings(texts, encoder, start)
    samples = None if until == "embeddings" else stages.samples(data, embeddings, start)
    if samples is None or until == "samples":
        if not (run.place / "model").exists():  # Otherwise the file goes on describing that model.
            _write_config(run.place, settings, encoder, None)
        return {}

    found = SampleSet(samples)
    since = first_new(read_roster(start), found.store) if start else 0
    holdout = Holdout.of(settings, len(found.rows(Split.TRAIN, since)), since)
    expert = stages.expert(samples, holdout, start)
    made, llm = {"samples": samples, "expert": expert}, None
    if backbone:
        adapter = start if earlier and earlier.has_adapter(backbone, settings) else None
        if start and not adapter:
            run.display.say("  The model of --from has no language model like this one, which starts afresh.")
        if not adapter and 0 < holdout.samples < settings.llm.train_samples:
            run.display.say(
                f"  The language model trains on {holdout.samples:,} of the {settings.llm.train_samples:,} "
                "samples asked for: the expert gives up at most a tenth of its own."
            )
        llm = stages.llm(samples, expert, backbone, holdout, adapter)
        made["llm"] = llm[0]
        if llm[1].settings.layout != settings.llm.layout:
            run.display.say(
                f"  {settings.llm.model} does not obey attention masks, so it reads flat prompts."
            )
    evaluation, picks = stages.evaluation(samples, expert, llm), stages.picks(samples, expert)

    parts = Parts(data, embeddings, samples, expert, picks, llm, encoder)
    parts = stages.refit(parts) if refit else parts
    run.check_lock()
    export_model(run.place / "model", parts, settings.expert)
    _write_config(run.place, settings, encoder, llm[1] if llm else None)
    return publish_results(run.place, summary.model_dump(mode="json"), made | {"evaluation": evaluation})


def _in_data(options: Mapping[str, Any]) -> dict[str, Any]:
    return {f"data.{key}": value for key, value in options.items() if value is not None}


def _write_config(run: Place, settings: Settings, encoder: EncoderCard | None, llm: LlmCard | None) -> None:
    """The resolved settings, with the models' revisions, in the form that `--config` reads."""
    values = settings.model_dump(mode="json", exclude_none=True)
    encoder_section = "llm" if settings.knowledge.model == "llm" else "knowledge"
    for section, card in ((encoder_section, encoder), ("llm", llm)):
        if card and card.source.revision:
            values[section]["revision"] = card.source.revision
    (run / "config.toml").write(tomli_w.dumps(values).encode())
