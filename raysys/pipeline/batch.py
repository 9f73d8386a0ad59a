"""Scoring and recommending in bulk: in this process when the job is small, else on Ray Data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.ctr.predictor import Predictor, Scorer
from raysys.data.pairs import parse_pairs
from raysys.data.tables import read_table
from raysys.errors import InputError
from raysys.pipeline.blocks import Work, map_blocks
from raysys.pipeline.cluster import Cluster
from raysys.pipeline.display import Display
from raysys.pipeline.settings import RaySettings
from raysys.storage import Place

# Costs are in pairs that the expert scores. Ray is worth its start from a minute or so of work.
LLM_COST = 2_000
RECOMMEND_COST = 500
BLOCK_COST = 250_000
LARGE = 5_000_000

type Step = Callable[[Predictor, Scorer | None, pa.Table], pa.Table]


@dataclass(frozen=True)
class Job:
    """What a worker needs to open the same predictor."""

    model: Place
    scorer: Scorer | None = None
    items: pa.Table | None = None
    users: pa.Table | None = None
    history: pa.Table | None = None

    def predictor(self) -> Predictor:
        return Predictor.load(self.model).knowing(items=self.items, users=self.users, history=self.history)


@dataclass
class Batch:
    job: Job
    address: str | None
    settings: RaySettings
    log: Place
    display: Display

    def predict(self, path: str) -> pa.Table:
        """The file's own rows, in their order, plus `score`."""
        table, predictor = read_table(path), self.job.predictor()
        if "score" in table.column_names:
            raise InputError(f"{path} already has a score column, which would be lost. Rename or remove it.")
        pairs, store = parse_pairs(table, predictor.store.constants.columns, path), predictor.store
        for role, rows in (
            ("user", store.user_rows(pairs["user"])),
            ("item", store.item_rows(pairs["item"])),
        ):
            if len(new := np.flatnonzero(rows == 0)):
                example = pairs[role][new[0]].as_py()
                self.display.say(
                    f"{len(new):,} of {len(pairs):,} rows have a new {role}, such as {example!r}."
                )
        # One user's rows share their history and their prompt lines.
        pairs = pairs.append_column("row", pa.array(np.arange(len(pairs)))).sort_by("user")
        scores = self._run("predict", _score, pairs, predictor, 1 + self._llm_cost(predictor))
        return table.append_column("score", scores["score"])

    def recommend(self, k: int, user: str | None = None) -> pa.Table:
        """The best `k` items for one user, or else for each that the model knows."""
        predictor = self.job.predictor()
        users = pa.table({"user": predictor.store.user_names["id"][1:] if user is None else [user]})
        users = users.append_column("row", pa.array(np.arange(len(users))))
        card = predictor.manifest.llm
        cascade = max(card.settings.cascade, k if card.weight is None else 0) if card else 0
        cost = RECOMMEND_COST + cascade * self._llm_cost(predictor)
        return self._run("recommend", partial(_recommend, k), users, predictor, cost).drop_columns("row")

    def _llm_cost(self, predictor: Predictor) -> int:
        return LLM_COST if predictor.llm_for(self.job.scorer) else 0

    def _run(self, title: str, step: Step, rows: pa.Table, predictor: Predictor, cost: int) -> pa.Table:
        size = max(1, BLOCK_COST // cost)
        blocks = [rows.slice(start, size) for start in range(0, max(len(rows), 1), size)]
        settings = self.settings
        if settings.gpus == "auto" and not self._llm_cost(predictor):  # The expert is not worth a GPU node.
            settings = settings.model_copy(update={"gpus": 0})
        with (
            self.display.stage(title),
            Cluster(self.address, settings, self.log, self.display) as cluster,
        ):
            if on_ray := bool(len(rows) and (cluster.address or len(rows) * cost >= LARGE)):
                cluster.require_shared(self.job.model, written=False)
            work = partial(_work, step, self.job, None if on_ray else predictor)
            results = list(map_blocks(title, work, blocks, cluster, on_ray=on_ray))
        table = pa.concat_tables(results)
        return table.take(pc.sort_indices(table["row"]))


def _work(step: Step, job: Job, opened: Predictor | None) -> Work:
    return partial(step, opened or job.predictor(), job.scorer)


def _score(predictor: Predictor, scorer: Scorer | None, pairs: pa.Table) -> pa.Table:
    return pa.table({"row": pairs["row"], "score": predictor.score_pairs(pairs, scorer)})


def _recommend(k: int, predictor: Predictor, scorer: Scorer | None, users: pa.Table) -> pa.Table:
    text, number = pa.string(), pa.float64()
    schema = pa.schema(
        {
            "row": pa.int64(),
            "user": text,
            "rank": pa.int64(),
            "item": text,
            "title": text,
            "score": number,
            "like": number,
        }
    )
    tables = []
    for user in users.to_pylist():
        best = predictor.recommend(user["user"], k, scorer)
        best = best.assign(rank=np.arange(1, len(best) + 1), **user)
        tables.append(pa.Table.from_pandas(best, schema, preserve_index=False))
    return pa.concat_tables(tables).replace_schema_metadata()
