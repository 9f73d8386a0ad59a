"""The commands that judge a model: compare, evaluate and report."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from raysys.cli import options as o
from raysys.cli.output import plain, print_table

if TYPE_CHECKING:
    from raysys.report.publishing import Findings

Run = Annotated[str, Argument(metavar="RUN", help="A finished run.")]


def compare(
    run: Run,
    models: Annotated[
        str | None,
        Option(metavar="NAME,...", help="Baselines, or quick, classical, text or all. The default is quick."),
    ] = None,
    studies: Annotated[
        str | None,
        Option(metavar="NAME,...", help="Of rap, numbers, embeddings, cost, efficiency and layout; or all."),
    ] = None,
    assignments: o.Assignments = None,
    address: o.Address = None,
) -> None:
    """Train baselines and run studies on a run's own samples. Those that are up to date are skipped."""
    from raysys.pipeline.settings import parse_assignments
    from raysys.studies.compare import compare

    found = compare(run, models, studies, settings=parse_assignments(assignments or []), address=address)
    _print_findings(found.findings, run)
    if found.failures:
        sys.exit(plain("\n".join(f"Error: {name} failed. {cause}" for name, cause in found.failures.items())))


def report(run: Run) -> None:
    """Write a run's report.html again, and print its verdict and tables."""
    from raysys.report.publishing import publish_report
    from raysys.storage import Place

    _print_findings(publish_report(Place.of(run)), run)


def evaluate(
    run: o.RunPath,
    log: Annotated[str, Argument(metavar="LOG", help="Later events, in the form of the training log.")],
    against: Annotated[
        str | None, Option(metavar="COLUMN", help="The scores that your ranker logged.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    items: o.Items = None,
    users: o.Users = None,
    assignments: o.Assignments = None,
) -> None:
    """Measure a model on a later log, without training."""
    from raysys.pipeline.settings import parse_assignments
    from raysys.studies.later_log import evaluate

    found = evaluate(
        run, log, against, items=items, users=users, settings=parse_assignments(assignments or [])
    )
    if as_json:
        print(json.dumps(found, indent=2))
        return
    rows = [row for part in ("test", "llm_rows") if part in found for row in _score_rows(found[part])]
    print_table(["scorer", "rows", "AUC", "log loss", "accuracy", "per-user AUC"], rows)
    print(plain("\n".join(["\nBrackets are 95% intervals from resampling users.", *found["notes"]])))


def _score_rows(part: dict[str, Any]) -> list[list[object]]:
    from raysys.metrics.intervals import spelt
    from raysys.metrics.scores import METRICS

    lines = [(name, found, "") for name, found in part["scorers"].items()]
    lines += [(f"{name} - {part['base']}", found, "+") for name, found in part["gains"].items()]
    return [
        [
            name,
            f"{part['rows']:,}",
            *(spelt(found[m], sign) if m in found else "" for m in METRICS),
            found.get("user_auc"),
        ]
        for name, found, sign in lines
    ]


def _print_findings(findings: Findings, run: str) -> None:
    for table in [*findings.boards, *findings.studies.values()]:
        print(f"\n{table.title}")
        print_table(table.headings, table.rows)
    print(f"\n{findings.verdict}\nThe report is {plain(run).rstrip('/')}/report.html.")
