"""Writing `report.html` and `compare.parquet`."""

from importlib import resources
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from jinja2 import Environment, StrictUndefined

from raysys.files import digest
from raysys.report.evidence import Evidence
from raysys.report.leaderboard import Table, as_table, boards, standing
from raysys.report.slices import slices
from raysys.report.studies import study_tables, untuned
from raysys.report.verdict import Verdict, verdict
from raysys.storage import Place

REPORT, TABLE = "report.html", "compare.parquet"


class Findings(NamedTuple):
    verdict: Verdict
    boards: list[Table]
    studies: dict[str, Table]
    table: pa.Table


def is_current(run: Place) -> bool:
    return (run / REPORT).exists() and _key(Evidence.of(run)).encode() in (run / REPORT).read()


def publish_report(run: Place) -> Findings:
    from raysys.report.charts import draw_charts  # Matplotlib takes a second to import.

    evidence = Evidence.of(run)
    standings = {name: standing(evidence, scorer) for name, scorer in evidence.scorers.items()}
    studied = untuned(evidence, standings)
    found = Findings(
        verdict(evidence, standings),
        boards(evidence, standings),
        study_tables(evidence, studied),
        as_table(standings),
    )
    template = (resources.files(__package__) / "report.html.jinja").read_text("utf-8")
    page = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True).from_string(template)
    html = page.render(
        found._asdict(),
        key=_key(evidence),
        name=run.name,
        data=evidence.metrics["data"],
        charts=draw_charts(evidence, studied),
        slices=slices(evidence),
        examples=evidence.examples,
    )
    if evidence.trials:
        with (run / TABLE).published() as draft:
            pq.write_table(found.table, draft)
    else:
        (run / TABLE).remove()
    (run / REPORT).write(html.encode())
    return found


def _key(evidence: Evidence) -> str:
    return digest(evidence.metrics, [kept.record.model_dump_json() for kept in evidence.trials])
