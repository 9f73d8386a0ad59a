"""The commands that read a log: inspect, train and demo."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from typer import Option

from raysys.cli import options as o
from raysys.cli.output import plain, print_table

# Half the preset's, which keeps the demo under 8 minutes on two slow cores.
_DEMO_BUDGET = "llm.train_samples=256"
_DATA_OPTIONS = (
    "items", "users", "columns", "names", "item_names", "user_names", "positive_above", "positive", "context",
)  # fmt: skip


def inspect(
    data: o.Data,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    items: o.Items = None,
    users: o.Users = None,
    columns: o.Columns = None,
    names: o.Names = None,
    item_names: o.Names = None,
    user_names: o.Names = None,
    positive_above: o.PositiveAbove = None,
    positive: o.Positive = None,
    context: o.Context = None,
    preset: o.Preset = "cpu",
    config: o.Config = None,
    assignments: o.Assignments = None,
) -> None:
    """Show how the files are read, without training."""
    from raysys.data.prepare import prepare
    from raysys.pipeline.settings import Settings

    settings = Settings.resolve(preset, config, _overrides(locals()))
    with TemporaryDirectory(prefix="raysys-") as folder:
        summary = prepare(data, settings.data, Path(folder))
    if as_json:
        print(summary.model_dump_json(indent=2))
        return
    schema = summary.columns
    features = {"item": schema.item_columns, "user": schema.user_columns, "context": schema.context_columns}
    facts = {
        "layout": f"{summary.layout}, {summary.protocol} protocol",
        "columns": ", ".join(f"{role}={header}" for role, header in schema.roles.items()),
        "interactions": f"{summary.interactions:,} of {summary.users:,} users with {summary.items:,} items",
        "times": f"{summary.first} to {summary.last}" if summary.first else "none",
        "label": f"{summary.label} ({summary.positive_rate:.1%} positive)",
        "samples": ", ".join(f"{count:,} {split}" for split, count in summary.samples.items()),
        **{
            f"{of} features": ", ".join(f"{c.name} ({c.kind})" for c in found)
            for of, found in features.items()
        },
        "ignored": ", ".join(summary.ignored),
    }
    print_table(["", ""], [fact for fact in facts.items() if fact[1]])
    for note in summary.notes:
        print(plain(note))


def train(
    data: o.Data,
    out: Annotated[str, Option(metavar="RUN", help="The run folder: new, empty, or an earlier run.")],
    until: o.Until = None,
    impute: Annotated[
        bool, Option("--impute", help="Fill the items' and users' missing features first.")
    ] = False,
    refit: Annotated[
        bool, Option("--refit", help="After the evaluation, carry the model on to the end of the log.")
    ] = False,
    start_from: Annotated[
        str | None, Option("--from", metavar="RUN", help="Start from this run on a shorter log.")
    ] = None,
    items: o.Items = None,
    users: o.Users = None,
    columns: o.Columns = None,
    names: o.Names = None,
    item_names: o.Names = None,
    user_names: o.Names = None,
    positive_above: o.PositiveAbove = None,
    positive: o.Positive = None,
    context: o.Context = None,
    preset: o.Preset = "cpu",
    config: o.Config = None,
    assignments: o.Assignments = None,
    address: o.Address = None,
) -> None:
    """Train a model on a log. Stages that are up to date are skipped."""
    from raysys.pipeline import results
    from raysys.pipeline.train import train
    from raysys.storage import Place

    run = train(
        data,
        out,
        preset=preset,
        config=config,
        settings=_overrides(locals()),
        until=until,
        impute=impute,
        refit=refit,
        start_from=start_from,
        address=address,
    )
    if run.metrics:
        print()
        print_table(results.HEADINGS, results.score_rows(run.metrics))
        print(f"\nBrackets are 95% intervals from resampling users.\n{results.verdict(run.metrics)}")
        place = Place.of(out)
        shown = str(place) if place.remote else out
        print(f"The model is in {shown.rstrip('/')}/model, with report.html beside it.")


def demo(
    out: Annotated[str, Option(metavar="RUN", help="The run folder.")] = "runs/demo",
    until: o.Until = None,
    preset: o.Preset = "cpu",
    config: o.Config = None,
    assignments: o.Assignments = None,
    address: o.Address = None,
) -> None:
    """Train and evaluate on a sample of 100,004 MovieLens ratings."""
    if preset == "cpu" and config is None:
        assignments = [_DEMO_BUDGET, *(assignments or [])]
    train("demo", out, until, preset=preset, config=config, assignments=assignments, address=address)


def _overrides(arguments: dict[str, Any]) -> dict[str, Any]:
    """Each data option is the setting of the same name."""
    from raysys.pipeline.settings import parse_assignments

    given = {f"data.{name}": arguments[name] for name in _DATA_OPTIONS if arguments[name] is not None}
    return given | parse_assignments(arguments["assignments"] or [])
