"""The `study` commands."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from raysys.cli import options as o
from raysys.cli.output import print_table

study = Typer(help="Compare methods on your data.", no_args_is_help=True)


@study.command()
def imputation(
    task: Annotated[Literal["classify", "rank", "regress"], Argument(metavar="classify|rank|regress")],
    data: Annotated[str, Argument(metavar="DATA", help="A table for classify; else a log of ratings.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, or an earlier study's.")],
    label: Annotated[str | None, Option(help="For classify. The default is the last column.")] = None,
    preset: o.Preset = "cpu",
    config: o.Config = None,
    assignments: o.Assignments = None,
) -> None:
    """Remove cells, fill them with each method, and measure a DLRM that is trained on the result."""
    from raysys.pipeline.display import Display
    from raysys.pipeline.settings import Settings, parse_assignments
    from raysys.studies.imputation import study_imputation

    settings, display = Settings.resolve(preset, config, parse_assignments(assignments or [])), Display()
    with display.stage("study"):
        results = study_imputation(task, data, out, label, settings, display)["results"]
    names = list(dict.fromkeys(name for metrics in results.values() for name in metrics))
    rows = [[method, *(_cell(**metrics[name]) for name in metrics)] for method, metrics in results.items()]
    print_table(["method", *names], rows)
    print(f"\n± is a 95% interval over seeds. Each seed's figures are in {out / f'{task}.json'}.")


def _cell(mean: float, margin: float | None) -> str:
    return f"{mean:.3f}" + ("" if margin is None else f" ± {margin:.3f}")
