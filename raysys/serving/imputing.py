"""What a replica of the imputer does."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from ray import serve

from raysys.data.records import Records
from raysys.errors import InputError
from raysys.impute.filler import Filler, Gaps, fills_by_row
from raysys.impute.folder import load_filler, open_imputer
from raysys.impute.markers import blank_markers
from raysys.impute.parsing import find_column
from raysys.serving import metrics
from raysys.serving.calls import column_names
from raysys.serving.schemas import Impute, ImputerCard
from raysys.serving.worker import Refusal, Worker, attempt, refusal, together
from raysys.storage import Place

# A long request takes turns with the others, this many rows at a time, and stops when its caller has gone.
ROWS = 64
_LITERAL = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?|true|false", re.IGNORECASE)


class Imputing:
    def __init__(self, path: Place, worker: Worker) -> None:
        self.filler, self.version = load_filler(path).load(), open_imputer(path).version
        self.worker, self.metrics = worker, metrics.Work()

    def card(self) -> ImputerCard:
        return ImputerCard(version=self.version, columns={f.name: f.kind for f in self.filler.fields})

    async def answer(self, call: Impute) -> dict[str, Any] | Refusal:
        job = await self.worker.run(lambda: attempt(lambda: Job(self.filler, call.rows)))
        if isinstance(job, Exception):
            return refusal(job)
        for part in job.parts:
            if isinstance(outcome := await self._fill(part), Exception):
                return refusal(outcome)
        found = await self.worker.run(lambda: attempt(job.answer))
        return refusal(found) if isinstance(found, Exception) else found | {"version": self.version}

    @serve.batch(
        max_batch_size=4 * ROWS,
        batch_wait_timeout_s=0,
        batch_size_fn=lambda parts: sum(len(part.rows) for part in parts),
    )
    async def _fill(self, parts: list[Gaps]) -> list[Gaps | Exception]:
        self.metrics.batch("imputer", [len(part.rows) for part in parts])
        return await self.worker.run(lambda: together(self.filler.guess, parts))


class Job:
    """One caller's rows. A key that a row lacks is unknown to the imputer too, but is not added."""

    def __init__(self, filler: Filler, rows: list[dict[str, Any]]) -> None:
        self.filler, self.names = filler, column_names(rows, "rows")
        self.fields = {find_column(self.names, field): field for field in filler.fields}
        if self.names and self.fields.keys() == {None}:
            columns = ", ".join(field.name for field in filler.fields)
            raise InputError(f"rows: no key is one of the imputer's columns, which are {columns}.")
        self.records = Records([json.dumps(row) for row in rows])
        table = self.records.table
        if markers := filler.settings.missing:
            table = blank_markers(table, markers).table
        present = np.array([[name in row for name in self.names] for row in rows], bool)
        self.gaps = filler.gaps(table, present)
        self.parts = self.gaps.split(ROWS)

    def answer(self) -> dict[str, Any]:
        fills = self.filler.spelt(self.gaps, self.parts)
        changes = fills_by_row(fills)
        for place, cells in changes.items():
            # Where no cell shows the caller's type, codes such as 0 and 1 are sent as numbers.
            spellings, unshown = self.fields[place].spellings, self.records.table[place].type == pa.null()
            if unshown and spellings and all(map(_LITERAL.fullmatch, spellings)):
                changes[place] = {row: json.loads(str(cell).lower()) for row, cell in cells.items()}
        rows = [json.loads(line) for line in self.records.lines(changes)]
        confidence: list[dict[str, float]] = [{} for _ in rows]
        for place, found in fills.items():
            for row, chance in zip(found.rows.tolist(), found.confidence.tolist(), strict=True):
                confidence[row][self.names[place]] = chance
        return {"rows": rows, "confidence": confidence, "warnings": list(self._warnings(rows))}

    def _warnings(self, filled: list[dict[str, Any]]) -> Iterator[str]:
        unknown = [name for place, name in enumerate(self.names) if place not in self.fields]
        if unknown:
            yield f"The imputer has no column {' or '.join(unknown)}, and passes it over."
        for name in self.names:
            if name not in unknown and any(row.get(name, "") is None for row in filled):
                yield f"The imputer learned no values for {name}, so nulls there stay."
        for target, field in enumerate(self.filler.fields):
            if field.numeric and (grid := self.gaps.grid):
                for row in np.setdiff1d(np.flatnonzero(grid.filled[:, target]), grid.known(target))[:1]:
                    yield f"rows[{self.gaps.rows[row]}].{field.name} is not a {field.kind}, and went unused."
